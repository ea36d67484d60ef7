package switchboard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"testing"

	"tutti/transport/transporttest"
)

func hearing(t *testing.T, wire []byte) *Conn { return NewConn(transporttest.Hearing(t, wire)) }

func wireOf(messages ...any) (wire []byte) {
	for _, message := range messages {
		wire = must(binary.Append(wire, binary.BigEndian, message))
	}
	return wire
}

func FuzzAddress(f *testing.F) {
	f.Add(Address{}.Append(nil))
	f.Add(withIPs(Address{Board: 1, Port: 2}, "10.0.0.1", "fe80::1", "::ffff:1.2.3.4", "::1", "::2").Append(nil))
	f.Fuzz(func(t *testing.T, wire []byte) {
		address, rest, err := ParseAddress(wire)
		if again := address.Append(nil); err == nil && (len(again) > MaxAddressBytes || !bytes.Equal(append(again, rest...), wire)) {
			t.Errorf("%x was read as %+v", wire, address)
		}
	})
}

func FuzzHandshake(f *testing.F) {
	f.Add(wireOf(ourPreamble, hello{}, proof{}))
	f.Add(wireOf(ourPreamble, hello{IsEncrypted: true}, []byte("\x16\x03\x01\x00\x04\x01\x00\x00\x00")))
	f.Add(wireOf(ourPreamble, hello{Service: 1}))
	f.Add(wireOf(ourPreamble, challenge{}, proof{}))
	f.Add(wireOf(preamble{ourPreamble.Magic, Version + 1}))
	b := new(Board).start(echo{})
	defer b.Close()
	f.Fuzz(func(t *testing.T, wire []byte) {
		if _, _, err := b.screen(hearing(t, wire)); err == nil {
			t.Errorf("a board accepted %x", wire)
		}
		if call := callTo(Address{}); hearing(t, wire).introduce(&call) == nil {
			t.Errorf("a caller accepted %x", wire)
		}
	})
}

func FuzzFrames(f *testing.F) {
	const limit = 100
	f.Add([]byte("\x01\x00\x00\x00\x02hi\x02\x00\x00\x00\x00"))
	f.Add([]byte("\x00\xff\xff\xff\xff"))
	f.Add([]byte("\x00\x00\x00\x00\x09short"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		for c := hearing(t, wire); ; {
			frame, err := c.Read(limit)
			if isTooLong := len(wire) >= headerBytes && binary.BigEndian.Uint32(wire[1:]) > limit; errors.Is(err, ErrMalformed) && !isTooLong {
				t.Errorf("%x gives %v", wire, err)
			}
			if err != nil {
				return
			}
			read := wireOf(frame.Kind, uint32(len(frame.Body)), frame.Body)
			if len(frame.Body) > limit || !bytes.HasPrefix(wire, read) {
				t.Fatalf("%x was read as %+v", wire, frame)
			}
			wire = wire[len(read):]
		}
	})
}
