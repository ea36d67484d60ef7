package netplugin

import (
	"fmt"

	"tutti/transport"
)

// maxEnclosed is the longest message that shares a send with its frame.
const maxEnclosed = 4096

// The purposes of an envelope.
const (
	// enclosing brings a frame and all of its message.
	enclosing = iota
	// announcing brings a frame whose message is the next on the connection for data.
	announcing
	// asking wants a receipt once all earlier frames have arrived.
	asking
	// receipt brings only the counts.
	receipt
)

type header struct {
	frame   transport.Frame
	purpose uint32
	// arrived counts the frames that the sender has received, with their messages.
	arrived uint32
	// posted counts the receives that it has posted on each connection.
	posted [channels]uint32
}

// envelope is sent as it lies in memory, up to the end of what it encloses.
type envelope struct {
	header
	enclosed [maxEnclosed]byte
}

func (h *header) bytes() int {
	if h.purpose == enclosing {
		return headerBytes + int(h.frame.Bytes)
	}
	return headerBytes
}

// check refuses a header that came in a receive of so many bytes, at most envelopeBytes.
func (h *header) check(bytes int, slots transport.Slots) error {
	switch {
	case h.purpose > receipt || bytes != h.bytes() || bytes > envelopeBytes:
		return fmt.Errorf("an envelope of %d bytes has the purpose %d and a message of %d", bytes, h.purpose, h.frame.Bytes)
	case h.purpose == enclosing && h.frame.Bytes > 0 && slots.IsOnGPU, h.purpose == announcing && h.frame.Bytes == 0:
		return fmt.Errorf("a message of %d bytes has come the wrong way", h.frame.Bytes)
	}
	return slots.Check(&h.frame)
}
