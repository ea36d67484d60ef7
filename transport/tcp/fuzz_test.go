package tcp

import (
	"bytes"
	"testing"

	"tutti/transport"
	"tutti/transport/transporttest"
)

// The wire is the peer's wish for sockets, and then what comes on a bulk socket.
func FuzzWishAndBulk(f *testing.F) {
	f.Add(byte(0), append(frameBytes(&transport.Frame{Lane: 1, HasMessage: 1, Number: 7, Bytes: 5}), "hello"...))
	f.Add(byte(MaxSockets), frameBytes(&transport.Frame{Lane: 2, HasMessage: 1}))
	f.Add(byte(MaxSockets+1), frameBytes(&transport.Frame{HasMessage: 1, Bytes: 513}))
	f.Fuzz(func(t *testing.T, wish byte, wire []byte) {
		stream := transporttest.Hearing(t, append([]byte{wish}, wire...))
		if sockets, err := (Network{}).agreeOnSockets(t.Context(), stream, 2); (err == nil) != (sockets >= 1 && sockets <= MaxSockets) {
			t.Errorf("a wish for %d sockets gives %d, and the error %v", wish, sockets, err)
		}
		slots := transporttest.NewSlots(t, 2, 512)
		outgoing := transporttest.Memory(slots)[:slots.Bytes()/2]
		before, woken := bytes.Clone(outgoing), make(chan bool, 1+len(wire))
		b := startBulk([]transport.Stream{stream}, transport.End{Slots: slots, Wake: func() { woken <- true }})
		defer b.close()
		for b.failure == nil {
			<-woken
			b.progress(checker{t, slots})
		}
		if !bytes.Equal(outgoing, before) {
			t.Error("the outgoing slots were written")
		}
	})
}
