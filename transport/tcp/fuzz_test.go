package tcp

import (
	"testing"

	"tutti/transport/transporttest"
)

func FuzzWish(f *testing.F) {
	f.Add(byte(0))
	f.Add(byte(MaxSockets))
	f.Add(byte(MaxSockets + 1))
	f.Fuzz(func(t *testing.T, wish byte) {
		network := &Network{Sockets: 2}
		if sockets, err := network.agreeOnSockets(t.Context(), transporttest.Hearing(t, []byte{wish})); (err == nil) != (sockets >= 2 && sockets <= MaxSockets) {
			t.Errorf("a wish for %d sockets gives %d, and the error %v", wish, sockets, err)
		}
	})
}
