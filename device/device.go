// Package device is what the library asks of the place where a rank's buffers lie.
package device

import (
	"os"
	"sync/atomic"
	"time"

	"tutti/core/coll"
	"tutti/core/status"
	"tutti/device/program"
	"tutti/graph/plan"
	"tutti/transport/fifo"
)

// Driver gives access to one kind of device.
type Driver interface {
	// Current returns the calling thread's device.
	Current() (Device, error)
	// Open returns the device with an ordinal.
	Open(ordinal int) (Device, error)
}

// Info describes a device to the other ranks.
type Info struct {
	Ordinal int
	// UUID tells GPUs, and the MIG instances of one GPU, apart. It is empty for host memory.
	UUID, BusID, Name string
	// Capability is ten times the major compute capability, plus the minor.
	Capability int
	// Lanes is the number of lanes that run at once if one rank has the device to itself.
	Lanes int
	// IsConcurrent holds if kernels of several processes run at once, rather than in turns.
	IsConcurrent bool
	CanMulticast bool
}

// IsGPU reports whether calls are queued on streams. On host memory they are complete on return.
func (i Info) IsGPU() bool { return i.UUID != "" }

// Place is a kind of memory that ranks can share.
type Place uint8

const (
	// OnDevice is a GPU's own memory.
	OnDevice Place = iota
	// OnHost is anonymous shared memory, pinned if a GPU uses it.
	OnHost
)

// Mapping is memory at an address that the device's executors can use.
type Mapping struct {
	Address uintptr
	// Unmap ends the mapping. The memory lasts while any process maps it or holds its file.
	Unmap func()
}

// Granule is a multiple of the unit in which any GPU allocates and maps memory.
const Granule = 2 << 20

// Span is some memory that another owns.
type Span struct {
	Address uintptr
	Bytes   int
}

// Pinned is zeroed host memory that the device's executors can use too. A forked child does not get it.
type Pinned struct {
	OnHost uintptr
	Mapping
}

// Device is one GPU in one context, or host memory. Any goroutine may use it.
type Device interface {
	Info() Info
	// Share returns a file that stands for new, zeroed memory.
	Share(place Place, bytes int) (*os.File, error)
	// Map maps part of such memory, whichever rank made it. On the host, the offset is a multiple of 64 KiB.
	Map(place Place, file *os.File, total, offset, bytes int) (Mapping, error)
	Pin(bytes int) (Pinned, error)
	// Enter makes the device current on the calling thread, for other libraries, until leave is called.
	Enter() (leave func(), err error)
	// Write and Read copy to and from a Mapping, and wait for no stream of the application.
	Write(address uintptr, data []byte) error
	Read(data []byte, address uintptr) error
	// Allocate returns memory for the application that the machine's other devices can reach.
	Allocate(bytes uint64) (Mapping, error)
	// CheckPointer returns why this device cannot use a buffer, or nil.
	CheckPointer(address uintptr) error
	// NewExecutor returns the executor of one communicator.
	NewExecutor(Wiring) (Executor, error)
}

// Loader is a Device whose first executor must wait for its kernels to load.
type Loader interface {
	// LoadEarly does that ahead of time. After a failure, NewExecutor tries again.
	LoadEarly()
}

// Lender is a Device whose memory a NIC may be able to use.
type Lender interface {
	// DMABuf returns a file that stands for a Mapping of memory on this device.
	DMABuf(address uintptr, bytes int) (*os.File, error)
}

// Multicaster is a Device whose Info may say that it can multicast.
type Multicaster interface {
	Exporter
	// NewTeam returns a file that stands for memory which a number of GPUs will each hold a copy of.
	NewTeam(members, bytes int) (*os.File, error)
	// JoinTeam adds this GPU.
	JoinTeam(file *os.File, bytes int) (Team, error)
	// NewStream returns a stream for a self-test, and the function that destroys it.
	NewStream() (Stream, func(), error)
}

// Team is one GPU's membership of multicast memory.
type Team interface {
	// MapAll returns the address through which a store reaches every member's copy and a load sums them. It waits until all
	// have joined, and so do the calls that bind.
	MapAll() (uintptr, error)
	// BindAt makes an allocation this GPU's copy from an offset on.
	BindAt(offset uint64, a Allocation) (unbind func(), err error)
	// BindNew makes new memory this GPU's whole copy, and maps it at a reserved address.
	BindNew(address uintptr) (free func(), err error)
	Close()
}

// Wiring is what an executor knows of its communicator.
type Wiring struct {
	// Rank is this rank's place in its node, and JobRanks the size of the communicator.
	Rank, JobRanks int
	Geometry       fifo.Geometry
	// Links has an entry for each rank of the node. This rank's own is unused.
	Links []fifo.Link
	// Proxy is nil if there is only one node.
	Proxy Proxy
	// OwnView and AllView are the addresses of this GPU's copy of multicast memory and of all copies, if there is any.
	OwnView, AllView uintptr
	// OwnCalls counts the collectives that init makes. They take the numbers before the application's first.
	OwnCalls uint32
	// Turnstile is the address of a status.Turnstile, if calls may have turns.
	Turnstile uintptr
	// Crowd counts the communicators, this one included, whose ranks fill this GPU between them. It
	// changes as they come and go.
	Crowd *atomic.Int32
	// OrderReplays keeps graph replays in order with the communicator's other work.
	OrderReplays bool
	// MaxThreads bounds a block, unless it is 0.
	MaxThreads int
	// Spare is zeroed memory on the device that the executor may use. Meter counts the bytes that it allocates there.
	Spare Span
	Meter *atomic.Int64
}

// Proxy moves the messages of each fifo.Remote.
type Proxy interface {
	// Wake says that a kernel which may send is about to start.
	Wake()
	// On host memory the executor lends its own thread. Flush sends what is ready. Poll also receives, and
	// reports whether anything moved. Sleep returns early if something may have come.
	Flush()
	Poll() bool
	Sleep(limit time.Duration)
}

// Executor runs one communicator's batches, in the order in which it is given them. Only Status
// may be used while another method runs.
type Executor interface {
	// Start runs a batch after what is in its streams. With isAside it keeps out of those streams
	// until Join, so that other ranks' batches, which it may need, can be started in them.
	Start(batch *Batch, isAside bool) error
	// Join makes the batch's streams wait for it.
	Join(batch *Batch) error
	// Seat gives a link the next seat: see program.MaxSeats.
	Seat(fifo.Remote) (int, error)
	Status() *status.Record
	// IsIdle reports whether every batch and replay started so far has ended.
	IsIdle() bool
	// IsCaptured reports whether a graph that could still replay a batch exists.
	IsCaptured() bool
	// Close frees what the executor holds. It must be idle, and not captured.
	Close()
}

// Refusal is an error of Start that has changed nothing, so the communicator stays usable.
type Refusal struct{ Cause error }

func (r Refusal) Error() string { return r.Cause.Error() }
func (r Refusal) Unwrap() error { return r.Cause }

// Stream is a cudaStream_t.
type Stream uintptr

// MaxTransfers is the most transfers that a batch may hold.
const MaxTransfers = 16384

// Batch is a group's work for one communicator: its collectives in order, then all its transfers at once.
type Batch struct {
	Streams []Stream
	Calls   []Call
	// Transfers are sorted by their Queue.
	Transfers []Transfer
}

// Scaling is what a sum does besides adding.
type Scaling uint8

const (
	// Unscaled does nothing more.
	Unscaled Scaling = iota
	// ByFactor multiplies each input by Scalar, a float32 or for float64 a float64, alike on all ranks.
	ByFactor
	// ByElement multiplies this rank's input by the element in Scalar.
	ByElement
	// ByElementAt multiplies it by the element at the address in Scalar, read when the call runs.
	ByElementAt
	// Divided divides an integer sum by the number of ranks.
	Divided
)

// Cut says how bytes are dealt to lanes: slice i goes to lane i modulo Lanes.
type Cut struct {
	Protocol          fifo.Protocol
	SliceBytes, Lanes int
}

// Call is a collective, or a copy within this rank.
type Call struct {
	Input, Output uintptr
	// Bytes is the size of the call's count, and ChunkBytes of each chunk of its plans.
	Bytes, ChunkBytes uint64
	Cut
	Programs *program.Set
	// Burst, if set, describes the programs, and the call runs from it instead.
	Burst     plan.Stages
	Signature status.Signature
	// Turns, if not 0, is the number of ticks, between which all ranks meet at the turnstile.
	Turns int
	// IsLocal marks a call that no other rank takes part in. It gets no number.
	IsLocal bool
	// NeedsEarlier is set if the call reads what the batch's earlier calls write. Otherwise only each lane keeps their order.
	NeedsEarlier bool
	// Fold is Sum, Prod, Max or Min. The type is the signature's.
	Fold    coll.Op
	Scaling Scaling
	Scalar  uint64
	// Direct, if set, makes the ranks agree whether to run that instead. Exposure says whether this one can.
	Direct *Direct
	Exposure
}

// Direct is a way to run a call straight between the ranks' buffers.
type Direct struct {
	Programs   *program.Set
	ChunkBytes uint64
	SliceBytes int
}

// Exposure locates a call's buffers for the other ranks. Each maps a seat's at Base + seat * Stride of its own,
// plus the offset that the seat gives. With a Base of 0 they cannot be reached.
type Exposure struct {
	Base              uintptr
	Stride            uint64
	InputAt, OutputAt uint64
}

// IsStream reports whether the call runs as a stream of bursts.
func (c *Call) IsStream() bool { return c.Burst != 0 && c.Protocol == fifo.LL128 }

// ChunkStride is the distance between the call's chunks, or 0 if its buffers are one chunk each.
func (c *Call) ChunkStride() uint64 {
	if input, output := c.Signature.Kind.Extent(2, true); input+output == 2 && c.ChunkBytes == c.Bytes {
		return 0
	}
	return c.ChunkBytes
}

// Transfer is a send to, or a receive from, another rank.
type Transfer struct {
	Buffer     uintptr
	Bytes      uint64
	Peer, Seat int
	// Distance is the receiver's rank less the sender's, modulo the number of ranks.
	Distance int
	IsSend   bool
	Cut
}

// Signature returns what both ends must agree on.
func (t *Transfer) Signature() status.Signature {
	return status.Signature{Kind: coll.Send, Count: t.Bytes}
}

// Queue returns the number that the transfers of one peer and direction share.
func (t *Transfer) Queue() int {
	if t.IsSend {
		return 2 * t.Distance
	}
	return 2*t.Distance + 1
}

// FirstQueue returns the length of the first queue in some of a Batch's transfers.
func FirstQueue(transfers []Transfer) (length int) {
	for length < len(transfers) && transfers[length].Queue() == transfers[0].Queue() {
		length++
	}
	return length
}
