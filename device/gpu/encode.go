package gpu

import (
	"cmp"
	"math/bits"
	"slices"
	"sync/atomic"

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
	KernelExchange
	KernelUpload
	KernelArrive
	KernelBurst2
	KernelBurst4
	KernelBurst8
	KernelStream2
	KernelStream4
	KernelStream8
	KernelWave
	KernelSwap
	Kernels
)

// Name is the kernel's symbol.
func (k Kernel) Name() string {
	return [Kernels]string{
		"tuttiRun", "tuttiExchange", "tuttiUpload", "tuttiArrive", "tuttiBurst2", "tuttiBurst4", "tuttiBurst8",
		"tuttiStream2", "tuttiStream4", "tuttiStream8", "tuttiWave", "tuttiSwap",
	}[k]
}

// RunsCalls reports whether the kernel's blocks are lanes.
func (k Kernel) RunsCalls() bool { return k != KernelUpload && k != KernelArrive }

// Launcher launches kernels in one stream. It copies the parameter before it returns.
type Launcher interface {
	Launch(kernel Kernel, blocks, threads int, parameter []byte) error
	// AwaitGate makes the stream wait until the word at an address is 1.
	AwaitGate(address uintptr) error
}

// Encoder holds one communicator's parameters, and reuses their memory from batch to batch.
type Encoder struct {
	// Each parameter is an object of its own, as C may be given none that holds a Go pointer.
	launch  *Launch
	burst   *BurstLaunch
	stream  *StreamLaunch
	wave    *Wave
	swap    *Swap
	upload  *Upload
	arrival *Arrival
	crowd   *atomic.Int32
	store   *Store
	links   []fifo.Link
	// mostThreads is the size of the current batch's largest block, which threadLimit bounds.
	lanes, threadLimit, mostThreads int
	// The launch being encoded.
	data, code      []byte
	sets            []placedSet
	blocks, threads int
}

type placedSet struct {
	*program.Set
	at int
}

// ThreadLimit is the largest block within a bound, of which 0 is none.
func ThreadLimit(bound int) int {
	return max(min(cmp.Or(bound, MaxThreads), MaxThreads)&^(MinThreads-1), MinThreads)
}

// NewEncoder returns the Encoder for a State.
func NewEncoder(store *Store, w device.Wiring) *Encoder {
	g := w.Geometry
	comm := Communicator{
		State: store.Address, Burst: Shape{uint32(g.BurstOffset()), uint32(g.BurstSlotBytes)},
		Rank: uint32(w.Rank), Ranks: uint32(len(w.Links)), LaneBytes: uint32(g.LaneBytes()),
		Peers: (1<<len(w.Links) - 1) &^ (1 << w.Rank),
	}
	if slices.ContainsFunc(w.Links, func(l fifo.Link) bool { return l.IsFar }) {
		comm.ReadsFar = 1
	}
	e := &Encoder{
		launch: &Launch{Communicator: comm, OwnView: w.OwnView, AllView: w.AllView, Seats: comm.Ranks, JobRanks: uint32(w.JobRanks)},
		burst:  &BurstLaunch{Communicator: comm}, upload: new(Upload), arrival: &Arrival{comm, w.Turnstile},
		crowd: cmp.Or(w.Crowd, new(atomic.Int32)), store: store, links: w.Links,
		lanes: g.Lanes, threadLimit: ThreadLimit(w.MaxThreads),
	}
	if w.Proxy != nil {
		e.launch.RemoteStatus = store.record
	}
	for class := range fifo.Classes {
		e.launch.Shapes[class] = Shape{uint32(g.Offset(class)), uint32(g.SlotBytes[class])}
		if class >= fifo.Summed {
			e.launch.Shapes[class].Offset = uint32(g.MulticastOffset(class, len(w.Links)))
		}
	}
	for peer, link := range w.Links[:min(len(w.Links), fifo.MaxBurstRanks)] {
		e.burst.Inboxes[peer], e.burst.Outboxes[peer] = link.Inbox, link.Outbox
	}
	e.stream = newStreamLaunch(e.burst, w)
	e.wave = &Wave{Communicator: comm, Inboxes: e.burst.Inboxes, Outboxes: e.burst.Outboxes}
	e.swap = &Swap{Communicator: comm, Slots: e.launch.Shapes[fifo.Exchange.With(fifo.LL)]}
	return e
}

// Seat implements device.Executor.
func (e *Encoder) Seat(remote fifo.Remote) (int, error) {
	seat, err := e.store.seat(remote)
	if e.launch.Seats = uint32(min(e.store.seats, coll.MaxRanks)); remote.IsFar {
		e.launch.ReadsFar = 1
	}
	return seat, err
}

// Any one call fits in a launch, and so do a batch's transfers.
const (
	maxCodeBytes = MaxCallBytes - callBytes - maxDirectBytes
	// maxDirectBytes holds a Direct, and a program with two links to each peer or an operation for each.
	maxDirectBytes = 1 << 10
	maxQueues      = program.MaxOps
	_              = uint(TableBytes - device.MaxTransfers*transferBytes - maxQueues*queueBytes)
)

// Encode launches a batch's collectives, as many at a time as fit, and then its transfers. With
// isCounted, the blocks of the kernels that run calls count themselves in the State when they end.
func (e *Encoder) Encode(batch *device.Batch, isCounted bool, to Launcher) error {
	if e.launch.IsCounted = 0; isCounted {
		e.launch.IsCounted = 1
	}
	// A full block fills a multiprocessor. Smaller ones let up to four communicators be resident at
	// once, where part of each could otherwise keep the rest of all from starting.
	e.mostThreads = min(ThreadLimit(MaxThreads/int(max(e.crowd.Load(), 1))), e.threadLimit)
	for i := range batch.Calls {
		if err := e.store.keep(batch.Calls[i].Programs); err != nil {
			return err
		}
	}
	for calls := batch.Calls; len(calls) > 0; {
		count, err := e.launchSome(calls, to)
		if err != nil {
			return err
		}
		calls = calls[count:]
	}
	for transfers := batch.Transfers; len(transfers) > 0; {
		count, queues := firstRound(transfers)
		if err := e.launchTransfers(transfers[:count], queues, to); err != nil {
			return err
		}
		transfers = transfers[count:]
	}
	return nil
}

// launchSome returns the number of calls that it has launched.
func (e *Encoder) launchSome(calls []device.Call, to Launcher) (int, error) {
	if startsWave(calls, 2) {
		return e.launchWave(calls, to)
	}
	if calls[0].IsStream() {
		return 1, e.launchStream(calls[:1], to)
	}
	count := e.placePrograms(calls)
	return count, e.launchInTurns(calls[:count], to)
}

func encodeCall(c *device.Call) Call {
	alignment := uint64(16)
	if c.Protocol != fifo.Simple && !c.IsStream() {
		alignment = 8
	}
	return Call{
		Input: c.Input, Output: c.Output, Bytes: c.Bytes, ChunkBytes: c.ChunkBytes, Scalar: c.Scalar,
		Count: c.Signature.Count, What: c.Signature.What(), Signature: c.Signature.Hash(),
		SliceBytes: uint32(c.SliceBytes), Lanes: uint16(c.Lanes), Programs: uint8(len(c.Programs.Programs)),
		Protocol: c.Protocol, Type: c.Signature.Type, Fold: c.Fold, Scaling: c.Scaling, IsLocal: c.IsLocal,
		IsMisaligned: (uint64(c.Input|c.Output)|c.ChunkStride())%alignment != 0, Burst: c.Burst,
		IsResident: c.Programs.ResidentAt != 0, Rows: uint8(rowsOf(c)),
	}
}

// forRanks returns the first of three kernels, for up to 2, 4 and 8 ranks, that serves the communicator.
func (e *Encoder) forRanks(first Kernel) Kernel { return first + Kernel(bits.Len32(e.burst.Ranks-1)-1) }

// burstThreads sizes the block of a burst kernel, and reports whether one can run the call.
func (e *Encoder) burstThreads() (int, bool) {
	c := &e.burst.Call
	// A warp more than the slice needs posts the notes, and so holds up no data.
	warps := (min(uint64(c.SliceBytes), c.ChunkBytes) + 255) / 256
	threads := min(32*int(warps+1), int(e.burst.Burst.SlotBytes/16))
	return threads, threads <= e.mostThreads
}

// start starts a batch of a size, with a number of calls or queues.
func (e *Encoder) start(bytes, count int) {
	e.data = slices.Grow(e.data[:0], aligned(bytes))[:aligned(bytes)]
	e.launch.BatchBytes, e.launch.Count = uint32(len(e.data)), uint32(count)
	e.blocks, e.threads = 1, MinThreads
}

func aligned(bytes int) int { return (bytes + 15) &^ 15 }

// placePrograms gathers the code of as many calls as fit in a launch, and returns their number.
func (e *Encoder) placePrograms(calls []device.Call) int {
	e.code, e.sets = e.code[:0], e.sets[:0]
	directs := 0
	for i := range calls {
		c, before := &calls[i], len(e.code)
		// A launch of their own pays for this many tiny calls.
		if i > 0 && (c.NeedsEarlier || c.Turns > 0 || calls[0].Turns > 0 || c.IsStream() || startsWave(calls[i:], 4)) {
			return i
		}
		if c.Burst == 0 {
			e.place(c.Programs)
		}
		if c.Base != 0 {
			e.place(c.Direct.Programs)
			directs++
		}
		if i > 0 && (i+1)*callBytes+directs*sizeOf[Direct]()+len(e.code) > MaxCallBytes {
			e.code = e.code[:before]
			return i
		}
	}
	return len(calls)
}

func (e *Encoder) place(set *program.Set) {
	if _, isPlaced := e.placeOf(set); isPlaced {
		return
	}
	code := set.Code
	if set.ResidentAt != 0 {
		code = bytesOf(&set.ResidentAt)
	}
	e.sets, e.code = append(e.sets, placedSet{set, len(e.code)}), append(e.code, code...)
	e.code = slices.Grow(e.code, 16)[:aligned(len(e.code))]
}

func (e *Encoder) placeOf(set *program.Set) (int, bool) {
	for _, placed := range e.sets {
		if placed.Set == set {
			return placed.at, true
		}
	}
	return 0, false
}

// launchInTurns gives each tick of a call that has turns its own launch, with the turnstile between.
func (e *Encoder) launchInTurns(calls []device.Call, to Launcher) error {
	turns := calls[0].Turns
	for tick := min(turns, 1); ; tick++ {
		if err := e.launchCalls(calls, tick, to); err != nil || tick == turns {
			return err
		}
		if err := to.Launch(KernelArrive, 1, 1, bytesOf(e.arrival)); err != nil {
			return err
		}
		if err := to.AwaitGate(e.arrival.Turnstile + GateAt(int(e.arrival.Rank))); err != nil {
			return err
		}
	}
}

func (e *Encoder) launchCalls(calls []device.Call, onlyTick int, to Launcher) error {
	if len(calls) == 1 && calls[0].Burst != 0 && !calls[0].IsStream() {
		e.burst.Call, e.burst.IsCounted = encodeCall(&calls[0]), e.launch.IsCounted
		if threads, fits := e.burstThreads(); fits {
			return to.Launch(e.forRanks(KernelBurst2), calls[0].Lanes, threads, bytesOf(e.burst))
		}
	}
	codeAt := len(calls) * callBytes
	directAt := codeAt + len(e.code)
	bytes := directAt
	for i := range calls {
		if calls[i].Base != 0 {
			bytes += sizeOf[Direct]()
		}
	}
	e.start(bytes, len(calls))
	copy(e.data[codeAt:], e.code)
	for i := range calls {
		c := &calls[i]
		encoded, ops := encodeCall(c), 1
		if encoded.OnlyTick = uint32(onlyTick); c.Burst == 0 {
			at, _ := e.placeOf(c.Programs)
			encoded.CodeAt, ops = uint16(codeAt+at), c.Programs.Width
		}
		if c.Base != 0 {
			at, _ := e.placeOf(c.Direct.Programs)
			encoded.DirectAt = uint16(directAt)
			directAt += copy(e.data[directAt:], bytesOf(&Direct{
				c.Base, c.Stride, c.InputAt, c.OutputAt, c.Direct.ChunkBytes, uint32(c.Direct.SliceBytes), uint32(codeAt + at),
			}))
			e.fit(device.Cut{Protocol: fifo.Simple}, 1)
		} else if c.Direct != nil {
			encoded.DirectAt = Declines
		}
		copy(e.data[i*callBytes:], bytesOf(&encoded))
		e.fit(c.Cut, ops)
	}
	return e.flush(KernelRun, to)
}

// fit widens the launch for a number of operations at once. Small launches start sooner.
func (e *Encoder) fit(cut device.Cut, ops int) {
	e.blocks = max(e.blocks, cut.Lanes)
	threads := MaxThreads
	if cut.Protocol == fifo.LL {
		threads = cut.SliceBytes / 8 * max(1, ops/2)
	}
	e.threads = min(max(e.threads, threads), e.mostThreads)
}

// firstRound returns the transfers that one launch takes, and their queues. Where that is not all, it is
// all up to some distance. Every rank then goes through the distances in order, so none waits for ever.
func firstRound(transfers []device.Transfer) (count, queues int) {
	for count < len(transfers) && (queues < maxQueues-1 || transfers[count].Distance == transfers[count-1].Distance) {
		count, queues = count+device.FirstQueue(transfers[count:]), queues+1
	}
	return count, queues
}

func encodeTransfer(t *device.Transfer) Transfer {
	signature := t.Signature()
	return Transfer{t.Buffer, t.Bytes, signature.What(), signature.Hash(), uint32(t.SliceBytes), uint16(t.Lanes), t.Protocol}
}

func (e *Encoder) launchTransfers(transfers []device.Transfer, queues int, to Launcher) error {
	if e.fitsSwap(transfers, queues) {
		return e.launchSwap(transfers, to)
	}
	at := queues * queueBytes
	e.start(at+len(transfers)*transferBytes, queues)
	for q := range queues {
		queue := Queue{TransfersAt: uint32(at), Transfers: uint32(device.FirstQueue(transfers)), Seat: uint32(transfers[0].Seat)}
		if transfers[0].IsSend {
			queue.IsSend = 1
		}
		copy(e.data[q*queueBytes:], bytesOf(&queue))
		for i := range queue.Transfers {
			encoded := encodeTransfer(&transfers[i])
			at += copy(e.data[at:], bytesOf(&encoded))
			e.fit(transfers[i].Cut, queues)
		}
		transfers = transfers[queue.Transfers:]
	}
	return e.flush(KernelExchange, to)
}

func (e *Encoder) flush(kernel Kernel, to Launcher) error {
	if len(e.data) <= InlineBytes {
		copy(e.launch.Batch[:], e.data)
		return to.Launch(kernel, e.blocks, e.threads, bytesOf(e.launch))
	}
	// Kernels carry the batch to the table, so that it needs no memory that must outlive a graph.
	for at := 0; at < len(e.data); at += UploadBytes {
		e.upload.To = e.launch.State + tableAt + uintptr(at)
		e.upload.Bytes = uint32(copy(e.upload.Data[:], e.data[at:]))
		if err := to.Launch(KernelUpload, 1, MaxThreads/2, bytesOf(e.upload)); err != nil {
			return err
		}
	}
	return to.Launch(kernel, e.blocks, e.threads, bytesOf(e.launch))
}
