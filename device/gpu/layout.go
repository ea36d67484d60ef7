// Package gpu turns batches into kernel parameters. It knows no vendor's driver.
//
// The types here are twins of those in kernels/layout.h.
package gpu

import (
	"tutti/core/coll"
	"tutti/core/status"
	"tutti/device"
	"tutti/device/program"
	"tutti/graph/plan"
	"tutti/transport/fifo"
)

// Limits of the kernels.
const (
	MinThreads = 128
	MaxThreads = 512
	// InlineBytes is the largest batch that travels in a Launch. Others are uploaded to the State first.
	InlineBytes = 896
	// MaxCallBytes is the largest batch of collectives, and TableBytes of transfers.
	MaxCallBytes = 4096
	TableBytes   = 513 << 10
	UploadBytes  = 4064
	// WaveCalls and WaveRows bound a Wave.
	WaveCalls = 112
	WaveRows  = fifo.RingRows / 2
	// PageSeats is the number of seats in each of a State's Pages.
	PageSeats = 512
	Pages     = (program.MaxSeats + 1) / PageSeats
)

// Call is a device.Call. A batch starts with its calls.
type Call struct {
	Input, Output     uintptr
	Bytes, ChunkBytes uint64
	Scalar, Count     uint64
	What, Signature   uint32
	SliceBytes        uint32
	// CodeAt is where the batch holds the call's program.Set, or with IsResident its address.
	CodeAt uint16
	// DirectAt is where it holds the call's Direct, or Declines, or 0 for a call that is always staged.
	DirectAt uint16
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
	// Rows is the number that a tiny burst takes of the ring, and otherwise 0.
	Rows       uint8
	IsResident bool
	// OnlyTick, if not 0, is the one tick to run, counted from 1.
	OnlyTick uint32
}

// Declines is the DirectAt of a rank whose buffers the others cannot reach.
const Declines = 1

// Direct is a device.Direct with its device.Exposure.
type Direct struct {
	Base                                  uintptr
	Stride, InputAt, OutputAt, ChunkBytes uint64
	SliceBytes, CodeAt                    uint32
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
type Queue struct{ TransfersAt, Transfers, Seat, IsSend uint32 }

// Peer is what one lane knows of one seat.
type Peer struct {
	Inbox, Outbox uintptr
	// Sent and Received count messages. Credit is the last value seen of the peer's count of consumed ones.
	Sent, Received, Credit [fifo.Classes]uint32
	// Sends and Receives count the transfers that have used the lane.
	Sends, Receives uint32
	Pulls           uint16
	// Offers counts those made to the seat.
	Offers uint16
	// Incoming and Outgoing are the lane's part of the bulks, or the slots of a fifo.Remote.
	Incoming, Outgoing uintptr
}

// Lane is the sequence state of one block, which it loads when it starts and stores when it ends.
type Lane struct {
	// Calls counts the collectives that have used the lane, Bursts its rounds of burst messages, and Rows
	// the ring's.
	Calls        uint32
	Bursts, Rows uint16
	// IsAborted is set on all lanes once a wait has been released. Later launches then do nothing. It lies
	// beside the counts so that one trip to the cache fetches both.
	IsAborted uint32
	// StreamRounds counts the rounds of the lane's streams, and RemoteSends its messages to other nodes.
	StreamRounds, RemoteSends uint32
	// HasRunDirect tells a stream that the launch before it has done its work.
	HasRunDirect uint32
	// ScaledCalls counts the bursts and streams in which each rank has had a factor of its own.
	ScaledCalls uint32
	_           uint32
	Peers       [coll.MaxRanks]Peer
}

// State is a communicator's private memory on its GPU.
type State struct {
	// FinishedBlocks counts the blocks of counted launches that have ended.
	FinishedBlocks uint32
	LaneCount      uint32
	// WaveBlocks counts the blocks of a Wave that are done with the first lane's counts.
	WaveBlocks uint64
	// Rank and Ranks are the Communicator's.
	Rank, Ranks uint32
	// Status is the address of the status.Record.
	Status uintptr
	// Pages locates the seats for which a Lane has no room. A page holds a Peer by lane, then by seat.
	Pages [Pages]uintptr
	// Calls and Receives are this rank's side of the notes in a fifo.Header.
	Calls    status.Notes
	Receives [coll.MaxRanks]status.Notes
	Table    [TableBytes]byte
	// Lanes has LaneCount entries. They are followed by a fifo.Header for
	// each, through which this rank signals itself.
	Lanes [1]Lane
}

// Shape locates a class's slots within a lane of an inbox, or in multicast memory.
type Shape struct{ Offset, SlotBytes uint32 }

// Communicator starts the parameter of each kernel that runs calls. Its ranks are those of the node.
type Communicator struct {
	State                  uintptr
	Burst                  Shape
	Rank, Ranks, LaneBytes uint32
	// IsCounted, if 1, makes each block count itself in State.FinishedBlocks.
	IsCounted uint8
	// ReadsFar is 1 if some link is fifo.Link.IsFar.
	ReadsFar uint8
	// Peers has a bit for each other rank, as far as bursts go.
	Peers uint16
}

// Launch is the parameter of tuttiRun and tuttiExchange.
type Launch struct {
	Communicator
	// OwnView and AllView are device.Wiring's.
	OwnView, AllView uintptr
	Shapes           [fifo.Classes]Shape
	// Count is the number of calls or queues that start the batch.
	BatchBytes, Count uint32
	// Seats is the number of a Lane's peers that are in use. Later ones may be written meanwhile.
	Seats, JobRanks uint32
	// RemoteStatus is the address of the status.Record, if there are several nodes.
	RemoteStatus uintptr
	Batch        [InlineBytes]byte
}

// BurstLaunch is the parameter of the tuttiBurst kernels. The boxes are those of the first lane.
type BurstLaunch struct {
	Communicator
	Call              Call
	Inboxes, Outboxes [fifo.MaxBurstRanks]uintptr
}

// StreamLaunch is the parameter of the tuttiStream kernels.
type StreamLaunch struct {
	Burst BurstLaunch
	// Incoming and Outgoing are the bulks, whose lanes are LaneBytes apart.
	Incoming, Outgoing [fifo.MaxBurstRanks]uintptr
	Slots              Shape
	LaneBytes, _       uint32
}

// TinyCall is as much of a Call as a tiny burst needs.
type TinyCall struct {
	Input, Output   uintptr
	What, Signature uint32
	Bytes, Count    uint16
	Burst           plan.Stages
	Type            coll.Type
	Fold            coll.Op
	Scaling         device.Scaling
}

// Wave is the parameter of tuttiWave: consecutive tiny bursts, whose rows all run at once.
type Wave struct {
	Communicator
	Inboxes, Outboxes [fifo.MaxBurstRanks]uintptr
	// Factors holds the Scalar of a ByFactor call: for float64 second, and for the other types first.
	Factors             [2]uint64
	Count, Rows, Blocks uint32
	_                   uint32
	// CallOf gives each row's call, and FirstRow each call's first row.
	CallOf   [WaveRows]uint8
	FirstRow [WaveCalls]uint8
	Calls    [WaveCalls]TinyCall
}

// SwapParcels bounds a Swap.
const SwapParcels = 8

// Parcel is a transfer of a Swap, with the first lane's boxes of its peer.
type Parcel struct {
	Transfer      Transfer
	Inbox, Outbox uintptr
	Seat, IsSend  uint32
	_             uint64
}

// Swap is the parameter of tuttiSwap.
type Swap struct {
	Communicator
	Slots Shape
	// Couriers is the number of threads for each parcel.
	Couriers uint32
	_        uint32
	Parcels  [SwapParcels]Parcel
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
