package gpu

import (
	"slices"

	"tutti/core/coll"
	"tutti/device"
	"tutti/device/program"
	"tutti/transport/fifo"
)

// Launcher launches the kernels in one stream. It copies the parameters before it returns.
type Launcher interface {
	Upload(parameter *Upload) error
	Run(parameter *Launch, blocks, threads int) error
}

// Encoder holds one communicator's parameters, and reuses their memory from batch to batch.
type Encoder struct {
	launch Launch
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
	e := &Encoder{launch: Launch{State: state, Rank: uint8(w.Rank), Ranks: uint8(len(w.Links))}}
	for class := range fifo.Classes {
		e.launch.Shapes[class] = Shape{uint32(w.Geometry.Offset(class)), uint32(w.Geometry.SlotBytes[class])}
	}
	return e
}

// Half of the table is for the transfers, which must all be in one launch; the rest is for calls.
const (
	callsPerLaunch = 1024
	callBytesLimit = TableBytes/2 - 1<<16 - 2*coll.MaxRanks*8
	_              = uint(TableBytes/2 - device.MaxTransfers*32)
)

// Encode launches a batch: once, unless it has very many calls.
func (e *Encoder) Encode(batch *device.Batch, to Launcher) error {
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
		addresses := uint64(c.Input|c.Output) | c.ChunkBytes
		encoded := Call{
			Input: c.Input, Output: c.Output, Bytes: c.Bytes, ChunkBytes: c.ChunkBytes, Scalar: c.Scalar,
			Count: c.Signature.Count, What: c.Signature.What(), Signature: c.Signature.Hash(),
			SliceBytes: uint32(c.SliceBytes), CodeAt: uint32(e.place(c.Programs)), Lanes: uint16(c.Lanes),
			Programs: uint8(len(c.Programs.Programs)), Protocol: c.Protocol, Type: c.Signature.Type, Fold: c.Fold,
			Scaling: c.Scaling, IsLocal: c.IsLocal, IsMisaligned: addresses%16 != 0,
		}
		copy(e.data[count*sizeOf[Call]():], bytesOf(encoded))
		e.fit(c.Cut, c.Programs.Width)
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
			copy(e.data[queuesAt+int(e.launch.Queues)*sizeOf[Queue]():], bytesOf(queue))
			e.launch.Queues++
		}
		signature := t.Signature()
		*at += copy(e.data[*at:], bytesOf(Transfer{
			t.Buffer, t.Bytes, signature.What(), signature.Hash(), uint32(t.SliceBytes), uint16(t.Lanes), t.Protocol,
		}))
		e.fit(t.Cut, queues)
	}
}

func (e *Encoder) flush(to Launcher) error {
	e.launch.BatchBytes = uint32(len(e.data))
	if len(e.data) <= InlineBytes {
		copy(e.launch.Batch[:], e.data)
		return to.Run(&e.launch, e.blocks, e.threads)
	}
	// Kernels carry the batch to the table, so that it needs no memory that must outlive a graph.
	if e.upload == nil {
		e.upload = new(Upload)
	}
	for at := 0; at < len(e.data); at += UploadBytes {
		e.upload.To = e.launch.State + tableAt + uintptr(at)
		e.upload.Bytes = uint32(copy(e.upload.Data[:], e.data[at:]))
		if err := to.Upload(e.upload); err != nil {
			return err
		}
	}
	return to.Run(&e.launch, e.blocks, e.threads)
}
