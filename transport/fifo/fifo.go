// Package fifo lays out the memory through which two ranks talk.
//
// Each rank has an inbox for each peer, which only that peer writes. For each lane it has a Header and
// one FIFO of slots for each Class. Messages in a FIFO are numbered from 0, and message n uses slot n
// modulo the depth. A sender may fill a slot once the receiver's count of consumed messages shows it free.
//
// The inbox has two parts. The core is all that small calls need: the ring of tiny bursts, and then by
// lane the Header, the LL slots of sends, and the slots of other bursts. The bulk has the other slots, by lane.
//
// With Simple, the sender writes the slot and then releases a flag, which the receiver acquires.
// With LL, every 8 bytes hold 4 of data and a flag, so the receiver polls the data and nobody fences.
// With LL128, the last 8 of every 128 bytes are the flag, which is safe only where such lines stay whole.
// Each flag holds the message's number and a hash of its call's signature and number. A message
// of another call therefore never looks ready: the receiver stalls, and the notes tell why.
package fifo

import (
	"math/bits"
	"sync/atomic"

	"tutti/core/status"
)

// Protocol is a way to tell that a message has arrived.
type Protocol uint8

// The protocols, and their number.
const (
	LL Protocol = iota
	Simple
	LL128
	Protocols
)

func (p Protocol) String() string { return [...]string{"LL", "Simple", "LL128"}[p] }

// RowBytes is the unit of a slot's size: what a warp moves at once.
const RowBytes = 512

// Payload is the data that fits in a slot of a size.
func (p Protocol) Payload(slotBytes int) int {
	return slotBytes / RowBytes * [...]int{LL: 256, Simple: 512, LL128: 480}[p]
}

// WireBytes is the part of a slot that some data takes.
func (p Protocol) WireBytes(bytes int) int {
	if p == Simple {
		return bytes
	}
	row := p.Payload(RowBytes)
	return (bytes + row - 1) / row * RowBytes
}

// WireFactor is the bytes that a link carries for each byte of data.
func (p Protocol) WireFactor() float64 { return RowBytes / float64(p.Payload(RowBytes)) }

// Depth is the number of slots in a FIFO.
func (p Protocol) Depth() int {
	if p == LL {
		return LLDepth
	}
	return SimpleDepth
}

// Class tells a lane's FIFOs apart. Sends have FIFOs of their own, since two ranks need not order
// them alike with respect to collectives.
type Class uint8

const (
	// Collective is the first class of collectives, which have one for each protocol.
	Collective Class = 0
	// Exchange is the first class of sends, which have LL and Simple.
	Exchange = Collective + Class(Protocols)
	// Summed and Spread are Simple classes whose slots lie in multicast memory, not in the inbox. All
	// ranks' Summed messages to one rank share an address, and so do one rank's Spread messages to all.
	Summed = Exchange + 2
	Spread = Summed + 1
	// Classes is their number.
	Classes = Spread + 1
)

// With returns the class of this traffic for a protocol.
func (c Class) With(p Protocol) Class { return c + Class(p) }

// Protocol returns the class's protocol.
func (c Class) Protocol() Protocol {
	return [Classes]Protocol{LL, Simple, LL128, LL, Simple, Simple, Simple}[c]
}

// Sizes of the rings.
const (
	SimpleDepth = 4
	LLDepth     = 8
	BurstDepth  = 2
)

// MaxLLMessages bounds a lane's messages in a send with LL. Two such sends fit in its FIFO.
const MaxLLMessages = LLDepth / 2

// MaxBurstRanks is the size of the largest communicator that has bursts.
const MaxBurstRanks = 8

// BurstSlotBytes is the slot that one block can fill with a line a thread, or 0 if there are no bursts.
func BurstSlotBytes(ranks int) int {
	if ranks > MaxBurstRanks {
		return 0
	}
	return 8 << 10
}

// StreamRowBytes is the data in a row of a stream's slot, whose lines of 128 bytes each carry 112.
const StreamRowBytes = RowBytes / 128 * 112

// StreamRows is the number of rows that a warp of a stream takes at once.
func StreamRows(ranks int) int { return MaxBurstRanks >> bits.Len(uint(ranks-1)) }

// A burst of one round whose chunks are tiny takes whole rows of a ring, which its first lane counts. A
// rank has at most half of them under way, and hears from every peer in each call, so they need no credits.
const (
	TinyBytes    = 1 << 10
	TinyRowBytes = RowBytes / 2
	RingRows     = 256
)

// Offer is how a rank agrees with a peer to run a call straight between their buffers.
type Offer struct {
	// Flag is the offer's number in the high half, and in the low its call's numbered hash, with whether the
	// rank can in the lowest bit. Input and Output locate its buffers. Done is the number of the last call
	// in which it has finished with the peer's.
	Flag, Input, Output, Done uint64
}

// Ready announces a Simple message.
type Ready struct {
	// Flag is the message's number plus one in the high half, and its numbered hash in the low.
	Flag atomic.Uint64
	// Scale is the factor by which the sender's own input is to be multiplied.
	Scale uint64
}

// Header starts each lane of an inbox.
type Header struct {
	// Consumed counts the messages of the inbox's owner that the peer has read.
	Consumed [Classes]atomic.Uint64
	Ready    [Classes][SimpleDepth]Ready
	// Labels describe the messages to a Remote.
	Labels [SimpleDepth]Label
	_      uint64
	Offer  Offer
	// Scale is an LL line with the peer's factor for a burst or stream.
	Scale struct{ First, Second uint64 }
	// Calls and Sends hold the peer's latest collectives, and its latest sends to the owner, by
	// number. Only the first lane's are used.
	Calls, Sends status.Notes
}

// HeaderBytes is the room for a Header.
const HeaderBytes = 4864

// Flag returns the flag of a Simple message of the call with this hash and number.
func Flag(message, hash, call uint32) uint64 {
	return uint64(message+1)<<32 | uint64(hash+call*0x9e3779b1)
}

// Geometry gives the size of an inbox. It is the same throughout a communicator.
type Geometry struct {
	Lanes int
	// SlotBytes is a multiple of RowBytes for each class, and 0 for one that is not used.
	SlotBytes [Classes]int
	// BurstSlotBytes and StreamSlotBytes size the slots of bursts and streams, which need no credits. They may be 0.
	BurstSlotBytes, StreamSlotBytes int
}

// InCore is the one class whose slots lie in the core.
const InCore = Exchange + Class(LL)

// Offset is where a class's slots start within a lane of its part.
func (g Geometry) Offset(class Class) (offset int) {
	if class == InCore {
		return HeaderBytes
	}
	for earlier := range min(class, Summed) {
		if earlier != InCore {
			offset += earlier.Protocol().Depth() * g.SlotBytes[earlier]
		}
	}
	return offset
}

// BurstOffset is Offset for the slots of bursts.
func (g Geometry) BurstOffset() int { return HeaderBytes + LLDepth*g.SlotBytes[InCore] }

// StreamOffset is Offset for the slots of streams.
func (g Geometry) StreamOffset() int { return g.Offset(Classes) }

// MulticastOffset is where a class's slots start in multicast memory: by lane, then by the rank that
// sums or spreads them. MulticastOffset(Classes, ranks) is the size of that memory.
func (g Geometry) MulticastOffset(class Class, ranks int) (offset int) {
	for earlier := Summed; earlier < class; earlier++ {
		offset += g.Lanes * ranks * SimpleDepth * g.SlotBytes[earlier]
	}
	return offset
}

// Payload is the most data that a message of a class holds.
func (g Geometry) Payload(class Class) int { return class.Protocol().Payload(g.SlotBytes[class]) }

// LaneBytes is the distance between lanes in the core.
func (g Geometry) LaneBytes() int { return g.BurstOffset() + BurstDepth*g.BurstSlotBytes }

// BulkLaneBytes is the distance between lanes in the bulk.
func (g Geometry) BulkLaneBytes() int { return g.StreamOffset() + BurstDepth*g.StreamSlotBytes }

// RingBytes is the size of the ring, which only a geometry with bursts has.
func (g Geometry) RingBytes() int { return min(g.BurstSlotBytes, 1) * RingRows * RowBytes }

// CoreBytes is the size of one inbox's core.
func (g Geometry) CoreBytes() int { return g.RingBytes() + g.Lanes*g.LaneBytes() }

// BulkBytes is the size of one inbox's bulk.
func (g Geometry) BulkBytes() int { return g.Lanes * g.BulkLaneBytes() }

// Link holds the addresses, as this rank's executor sees them, of the inbox that a peer writes to
// and of the peer's inbox for this rank.
type Link struct {
	// Inbox and Outbox are the first lanes' Headers, and Incoming and Outgoing the bulks.
	Inbox, Outbox, Incoming, Outgoing uintptr
	// Pulls swaps the Simple slots of the two: each rank fills its own memory, and the other reads it.
	Pulls bool
	// IsFar is set if the Simple slots that this rank reads are not in the memory of its own GPU.
	IsFar bool
}
