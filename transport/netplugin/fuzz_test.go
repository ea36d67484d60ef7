package netplugin

import (
	"bytes"
	"encoding/binary"
	"io"
	"testing"

	"tutti/transport/transporttest"
)

// The handles are the plugin's to parse. They must reach it unchanged, and nothing after them be read.
func FuzzGreeting(f *testing.F) {
	size := binary.Size(greeting{})
	f.Add(bytes.Repeat([]byte{7}, size+1))
	f.Add(make([]byte, size-1))
	f.Fuzz(func(t *testing.T, wire []byte) {
		wire = wire[:min(len(wire), 2*size)]
		l, theirs := &link{stream: transporttest.Hearing(t, wire)}, new(greeting)
		err := l.swap(new(greeting), theirs)
		rest, _ := io.ReadAll(l.stream)
		if (err == nil) != (len(wire) >= size) || err == nil && (len(rest) != len(wire)-size || theirs.Handles[forFrames] != handle(wire)) {
			t.Errorf("%x leaves %d bytes, with the error %v", wire, len(rest), err)
		}
	})
}
