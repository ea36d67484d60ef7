package gpu

import (
	"math/bits"
	"slices"

	"tutti/core/coll"
	"tutti/device"
	"tutti/device/program"
	"tutti/transport/fifo"
)

// Kernel is one of the kernels.
type Kernel int

// The kernels, and their number.
const (
	KernelRun Kernel = iota
	KernelUpload
	KernelBurst2
	KernelBurst4
	KernelBurst8
	Kernels
)

// Name is the kernel's symbol.
func (k Kernel) Name() string {
	return [Kernels]string{"tuttiRun", "tuttiUpload", "tuttiBurst2", "tuttiBurst4", "tuttiBurst8"}[k]
}

// Launcher launches kernels in one stream. It copies the parameter before it returns.
type Launcher interface {
	Launch(kernel Kernel, blocks, threads int, parameter []byte) error
}

// Encoder holds one communicator's parameters, and reuses their memory from batch to batch.
type Encoder struct {
	// Each parameter is an object of its own, as C may be given none that holds a Go pointer.
	launch *Launch
	burst  *BurstLaunch
	upload *Upload
	// The launch being encoded.
	data            []byte
	sets            []placedSet
	blocks, threads int
}

type placedSet struct {
	*program.Set
	at int
}

// NewEncoder returns the Encoder for a State.
func NewEncoder(state uintptr, w device.Wiring) *Encoder {
	g := w.Geometry
	comm := Communicator{
		State: state, Burst: Shape{uint32(g.Offset(fifo.Classes)), uint32(g.BurstSlotBytes)},
		Rank: uint32(w.Rank), Ranks: uint32(len(w.Links)), LaneBytes: uint32(g.LaneBytes()),
	}
	e := &Encoder{launch: &Launch{Communicator: comm}, burst: &BurstLaunch{Communicator: comm}, upload: new(Upload)}
	for class := range fifo.Classes {
		e.launch.Shapes[class] = Shape{uint32(g.Offset(class)), uint32(g.SlotBytes[class])}
	}
	for peer, link := range w.Links[:min(len(w.Links), fifo.MaxBurstRanks)] {
		e.burst.Inboxes[peer], e.burst.Outboxes[peer] = link.Inbox, link.Outbox
	}
	return e
}

// Half of the table is for the transfers, which must all be in one launch; the rest is for calls.
const (
	callsPerLaunch = 1024
	callBytesLimit = TableBytes/2 - 1<<16 - 2*coll.MaxRanks*8
	_              = uint(TableBytes/2 - device.MaxTransfers*32)
)

// Encode launches a batch: once, unless it has very many calls. With isCounted, the blocks of every
// kernel but KernelUpload count themselves in the State when they end.
func (e *Encoder) Encode(batch *device.Batch, isCounted bool, to Launcher) error {
	if e.launch.IsCounted = 0; isCounted {
		e.launch.IsCounted = 1
	}
	if len(batch.Calls) == 1 && len(batch.Transfers) == 0 && batch.Calls[0].Burst != 0 {
		if e.burst.Call = encodeCall(&batch.Calls[0]); !e.burst.Call.IsMisaligned && e.burst.Call.Bytes%8 == 0 {
			return e.launchBurst(to)
		}
	}
	for calls := batch.Calls; ; {
		e.blocks, e.threads, e.launch.Queues = 1, MinThreads, 0
		calls = e.addCalls(calls)
		if len(calls) == 0 && len(batch.Transfers) > 0 {
			e.addTransfers(batch.Transfers)
		}
		if err := e.flush(to); err != nil || len(calls) == 0 {
			return err
		}
	}
}

func encodeCall(c *device.Call) Call {
	alignment := uint64(16)
	if c.Protocol == fifo.LL {
		alignment = 8
	}
	return Call{
		Input: c.Input, Output: c.Output, Bytes: c.Bytes, ChunkBytes: c.ChunkBytes, Scalar: c.Scalar,
		Count: c.Signature.Count, What: c.Signature.What(), Signature: c.Signature.Hash(),
		SliceBytes: uint32(c.SliceBytes), Lanes: uint16(c.Lanes), Programs: uint8(len(c.Programs.Programs)),
		Protocol: c.Protocol, Type: c.Signature.Type, Fold: c.Fold, Scaling: c.Scaling, IsLocal: c.IsLocal,
		IsMisaligned: (uint64(c.Input|c.Output)|c.ChunkStride())%alignment != 0, Burst: c.Burst,
		IsRooted: c.Signature.Kind.Rooted() && !c.IsLocal,
	}
}

func (e *Encoder) launchBurst(to Launcher) error {
	e.burst.IsCounted = e.launch.IsCounted
	// A warp more than the slice needs posts the notes, and so holds up no data.
	warps := (min(uint64(e.burst.Call.SliceBytes), e.burst.Call.ChunkBytes) + 255) / 256
	threads := min(32*int(warps+1), int(e.burst.Burst.SlotBytes/16))
	kernel := KernelBurst2 + Kernel(bits.Len32(e.burst.Ranks-1)-1)
	return to.Launch(kernel, int(e.burst.Call.Lanes), threads, bytesOf(e.burst))
}

// reserve adds room to the batch at a multiple of 16 bytes, and returns where.
func (e *Encoder) reserve(bytes int) int {
	at := len(e.data)
	e.data = slices.Grow(e.data, bytes+15)[:(at+bytes+15)&^15]
	return at
}

// addCalls starts a launch with as many calls as fit, and returns the rest.
func (e *Encoder) addCalls(calls []device.Call) []device.Call {
	e.data, e.sets = e.data[:0], e.sets[:0]
	room, count := min(len(calls), callsPerLaunch), 0
	e.reserve(room * sizeOf[Call]())
	for ; count < room && len(e.data) < callBytesLimit; count++ {
		c := &calls[count]
		encoded, ops := encodeCall(c), 1
		if c.Burst == 0 {
			encoded.CodeAt, ops = uint32(e.place(c.Programs)), c.Programs.Width
		}
		copy(e.data[count*sizeOf[Call]():], bytesOf(&encoded))
		e.fit(c.Cut, ops)
	}
	e.launch.Calls = uint32(count)
	return calls[count:]
}

// place returns where the batch holds a set's code, which calls share.
func (e *Encoder) place(set *program.Set) int {
	for _, placed := range e.sets {
		if placed.Set == set {
			return placed.at
		}
	}
	at := e.reserve(len(set.Code))
	copy(e.data[at:], set.Code)
	e.sets = append(e.sets, placedSet{set, at})
	return at
}

// fit widens the launch for a number of operations at once. Small launches start sooner.
func (e *Encoder) fit(cut device.Cut, ops int) {
	e.blocks = max(e.blocks, cut.Lanes)
	threads := MaxThreads
	if cut.Protocol == fifo.LL {
		threads = cut.SliceBytes / 8 * max(1, ops/2)
	}
	e.threads = min(max(e.threads, threads), MaxThreads)
}

func (e *Encoder) addTransfers(transfers []device.Transfer) {
	var counts, next [2 * coll.MaxRanks]int
	queues := 0
	for i := range transfers {
		if counts[transfers[i].Queue()]++; counts[transfers[i].Queue()] == 1 {
			queues++
		}
	}
	queuesAt := e.reserve(queues * sizeOf[Queue]())
	e.launch.QueuesAt = uint32(queuesAt)
	for i := range transfers {
		t := &transfers[i]
		at := &next[t.Queue()]
		if *at == 0 {
			*at = e.reserve(counts[t.Queue()] * sizeOf[Transfer]())
			queue := Queue{uint32(*at), uint16(counts[t.Queue()]), uint8(t.Peer), t.IsSend}
			copy(e.data[queuesAt+int(e.launch.Queues)*sizeOf[Queue]():], bytesOf(&queue))
			e.launch.Queues++
		}
		signature := t.Signature()
		*at += copy(e.data[*at:], bytesOf(&Transfer{
			t.Buffer, t.Bytes, signature.What(), signature.Hash(), uint32(t.SliceBytes), uint16(t.Lanes), t.Protocol,
		}))
		e.fit(t.Cut, queues)
	}
}

func (e *Encoder) flush(to Launcher) error {
	e.launch.BatchBytes = uint32(len(e.data))
	if len(e.data) <= InlineBytes {
		copy(e.launch.Batch[:], e.data)
		return to.Launch(KernelRun, e.blocks, e.threads, bytesOf(e.launch))
	}
	// Kernels carry the batch to the table, so that it needs no memory that must outlive a graph.
	for at := 0; at < len(e.data); at += UploadBytes {
		e.upload.To = e.launch.State + tableAt + uintptr(at)
		e.upload.Bytes = uint32(copy(e.upload.Data[:], e.data[at:]))
		if err := to.Launch(KernelUpload, 1, MaxThreads/2, bytesOf(e.upload)); err != nil {
			return err
		}
	}
	return to.Launch(KernelRun, e.blocks, e.threads, bytesOf(e.launch))
}
