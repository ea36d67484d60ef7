// Package gpu turns batches into kernel parameters. It knows no vendor's driver.
//
// The types here are twins of those in kernels/layout.h.
package gpu

import (
	"tutti/core/coll"
	"tutti/core/status"
	"tutti/device"
	"tutti/graph/plan"
	"tutti/transport/fifo"
)

// Limits of the kernels.
const (
	MinThreads = 128
	MaxThreads = 512
	// InlineBytes is the largest batch that travels in a Launch. Others are uploaded to the State first.
	InlineBytes = 912
	// MaxCallBytes is the largest batch of collectives, and TableBytes of transfers.
	MaxCallBytes = 4608
	TableBytes   = 1 << 20
	UploadBytes  = 4064
)

// Call is a device.Call. A batch starts with its calls.
type Call struct {
	Input, Output     uintptr
	Bytes, ChunkBytes uint64
	Scalar, Count     uint64
	What, Signature   uint32
	SliceBytes        uint32
	// CodeAt is where the batch holds the call's program.Set.
	CodeAt   uint32
	Lanes    uint16
	Programs uint8
	Protocol fifo.Protocol
	Type     coll.Type
	Fold     coll.Op
	Scaling  device.Scaling
	IsLocal  bool
	// IsMisaligned is set if some chunk is not aligned to the protocol's packs.
	IsMisaligned bool
	Burst        plan.Stages
	IsRooted     bool
	// OnlyTick, if not 0, is the one tick to run, counted from 1.
	OnlyTick uint32
}

// Transfer is a device.Transfer.
type Transfer struct {
	Buffer                      uintptr
	Bytes                       uint64
	What, Signature, SliceBytes uint32
	Lanes                       uint16
	Protocol                    fifo.Protocol
}

// Queue locates in a batch the transfers of one peer and direction.
type Queue struct {
	TransfersAt uint32
	Transfers   uint16
	Peer        uint8
	IsSend      bool
}

// Peer is what one lane knows of one peer.
type Peer struct {
	Inbox, Outbox uintptr
	// Sent and Received count messages. Credit is the last value seen of the peer's count of consumed ones.
	Sent, Received, Credit [fifo.Classes]uint32
	// Sends and Receives count the transfers that have used the lane.
	Sends, Receives uint32
	Pulls           uint32
}

// Lane is the sequence state of one block, which it loads when it starts and stores when it ends.
type Lane struct {
	// Calls counts the collectives that have used the lane, and Bursts its rounds of burst messages.
	Calls, Bursts uint32
	_             [2]uint32
	Peers         [coll.MaxRanks]Peer
}

// State is a communicator's private memory on its GPU.
type State struct {
	// FinishedBlocks counts the blocks of counted launches that have ended.
	FinishedBlocks uint32
	// IsAborted is set once a wait has been released. Later launches then do nothing.
	IsAborted uint32
	// Status is the address of the status.Record.
	Status uintptr
	// Calls and Receives are this rank's side of the notes in a fifo.Header.
	Calls    [fifo.NoteDepth]status.Note
	Receives [coll.MaxRanks][fifo.NoteDepth]status.Note
	Table    [TableBytes]byte
	// Lanes has as many entries as the communicator has lanes. They are followed by a fifo.Header for
	// each, through which this rank signals itself.
	Lanes [1]Lane
}

// Shape locates a class's slots within a lane of an inbox, or in multicast memory.
type Shape struct{ Offset, SlotBytes uint32 }

// Communicator starts the parameter of each kernel that runs calls.
type Communicator struct {
	State                  uintptr
	Burst                  Shape
	Rank, Ranks, LaneBytes uint32
	// IsCounted, if 1, makes each block count itself in State.FinishedBlocks.
	IsCounted uint16
	// ReadsFar is 1 if some link is fifo.Link.IsFar.
	ReadsFar uint16
}

// Launch is the parameter of tuttiRun and tuttiExchange.
type Launch struct {
	Communicator
	// OwnView and AllView are device.Wiring's.
	OwnView, AllView uintptr
	Shapes           [fifo.Classes]Shape
	// Count is the number of calls or queues that start the batch.
	BatchBytes, Count uint32
	Batch             [InlineBytes]byte
}

// BurstLaunch is the parameter of the tuttiBurst kernels. The boxes are those of the first lane.
type BurstLaunch struct {
	Communicator
	Call              Call
	Inboxes, Outboxes [fifo.MaxBurstRanks]uintptr
}

// Arrival is the parameter of tuttiArrive.
type Arrival struct {
	Communicator
	Turnstile uintptr
}

// Upload is the parameter of tuttiUpload.
type Upload struct {
	To    uintptr
	Bytes uint32
	_     uint32
	Data  [UploadBytes]byte
}
