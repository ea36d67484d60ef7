package transporttest

import (
	"testing"

	"tutti/core/inherit"
	"tutti/transport"
)

// Hearing returns a stream on which the start of these bytes arrives, and then its end.
func Hearing(t *testing.T, wire []byte) transport.Stream {
	const fitsInSocket = 32 << 10
	near, far, err := inherit.Pair()
	check(t, err)
	t.Cleanup(func() { inherit.Close(near); inherit.Close(far) })
	_, err = far.Write(wire[:min(len(wire), fitsInSocket)])
	check(t, err)
	check(t, far.CloseWrite())
	return near
}
