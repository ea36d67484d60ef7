package verbs

import (
	"encoding/binary"
	"fmt"
	"io"
	"net/netip"

	"golang.org/x/sys/unix"

	"tutti/core/config"
	"tutti/core/fault"
	"tutti/transport/verbs/ibv"
)

// On its stream each end sends a hello, then a byte once its queue pairs are connected, and at Close the count of
// its sends that have completed.

// helloMark changes with anything that the ends must agree on.
var helloMark = [8]byte{'t', 'u', 't', 't', 'i', 'I', 'B', 1}

// maxNumber is the highest number of a queue pair or a packet.
const maxNumber = 1<<24 - 1

// endpoint is a port with the address that it uses.
type endpoint struct {
	Card                         [64]byte
	GID                          [16]byte
	LID                          uint16
	Port, GIDIndex, Layer, Flags uint8
	MTU                          uint32
}

func (e *endpoint) String() string {
	text := fmt.Sprintf("%s:%d (GID %d, %v", unix.ByteSliceToString(e.Card[:]), e.Port, e.GIDIndex, netip.AddrFrom16(e.GID))
	if e.Layer == ibv.LinkLayerInfiniband {
		text += fmt.Sprintf(", LID %d", e.LID)
	}
	return text + ")"
}

// hello is what an end tells the other. It has a fixed size.
type hello struct {
	Mark             [8]byte
	Endpoint         endpoint
	Lanes, SlotBytes uint32
	Slots            ibv.Remote
	PSN              uint32
	// Control is the number of the queue pair for frames without a message, or 0.
	Control uint32
	Count   uint32
	QPs     [config.MaxQueuePairs]uint32
}

// readHello refuses a peer with which mine cannot make a link.
func readHello(stream io.Reader, mine *hello) (*hello, error) {
	h := new(hello)
	if err := binary.Read(stream, binary.LittleEndian, h); err != nil {
		return nil, fault.Remote.Errorf("the peer did not describe its end: %v", err)
	}
	switch peer := &h.Endpoint; {
	case h.Mark != helloMark:
		return nil, fault.InvalidUsage.Errorf("the peer uses another network, or another version of Tutti")
	case h.Count == 0 || h.Count > config.MaxQueuePairs || h.PSN > maxNumber || peer.MTU < ibv.MTU256 || peer.MTU > ibv.MTU4096:
		return nil, fault.Remote.Errorf("the peer's description of its end is damaged")
	case h.Lanes != mine.Lanes || h.SlotBytes != mine.SlotBytes:
		return nil, fault.Internal.Errorf("the peer has %d lanes of %d bytes, not %d of %d", h.Lanes, h.SlotBytes, mine.Lanes, mine.SlotBytes)
	case peer.Layer != mine.Endpoint.Layer:
		return nil, fault.InvalidUsage.Errorf("the peer's %v is not %s; choose cards of one kind with NCCL_IB_HCA", peer, layerName(mine.Endpoint.Layer))
	}
	return h, nil
}
