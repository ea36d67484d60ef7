package fifo

import "tutti/core/coll"

// RemoteClass is the one FIFO of each lane of a Remote. Its slots hold data in the form of any
// protocol, but its flags and credits are Simple's.
const RemoteClass = Collective + Class(Simple)

// Remote is a link to a rank on another node, as an executor sees it. The proxy stands in for the peer:
// it reads the outbox and writes the inbox. Collectives and transfers never share a Remote, and the
// executor keeps its notes of receives in the outbox's Calls.
type Remote struct {
	// Headers is the address of an inbox's and an outbox's Header for each lane.
	Headers uintptr
	// Slots is the address of the outgoing slots by lane, which the incoming ones follow.
	Slots            uintptr
	Lanes, SlotBytes int
	// IsFar is set if the slots are not in the memory of this rank's GPU.
	IsFar bool
}

// Use names a Remote. Its two ends differ only in Peer.
type Use struct {
	Peer       int
	IsExchange bool
	Lanes      int
}

// Switch is the Peer of the link to a switch that reduces.
const Switch = -1

// HeadersBytes is the size of the headers.
func (r Remote) HeadersBytes() int { return 2 * r.Lanes * HeaderBytes }

// Boxes returns the addresses of a lane's headers.
func (r Remote) Boxes(lane int) (inbox, outbox uintptr) {
	inbox = r.Headers + uintptr(2*lane*HeaderBytes)
	return inbox, inbox + HeaderBytes
}

// SlotsOf returns the addresses of a lane's first slots.
func (r Remote) SlotsOf(lane int) (incoming, outgoing uintptr) {
	outgoing = r.Slots + uintptr(lane*SimpleDepth*r.SlotBytes)
	return outgoing + uintptr(r.Lanes*SimpleDepth*r.SlotBytes), outgoing
}

// Label is what the proxy must know of a message. The executor writes it before the flag.
type Label uint64

// MakeLabel returns the label of a message with some bytes of data.
func MakeLabel(bytes int, p Protocol, elements coll.Type, fold coll.Op, nextLane int) Label {
	return Label(bytes) | Label(p)<<32 | Label(elements)<<36 | Label(fold)<<40 | Label(nextLane)<<48
}

// Bytes is the part of the slot that the message takes.
func (l Label) Bytes() int { return Protocol(l >> 32 & 15).WireBytes(int(uint32(l))) }

// Arithmetic is that of the message's call.
func (l Label) Arithmetic() (coll.Type, coll.Op) {
	return coll.Type(l >> 36 & 15), coll.Op(l >> 40 & 15)
}

// NextLane is the lane of the call's next slice, or 0 after the last.
func (l Label) NextLane() int { return int(l >> 48) }
