package host

import (
	"encoding/binary"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"tutti/core/coll"
	"tutti/core/fault"
	"tutti/core/status"
	"tutti/device"
	"tutti/device/host/arith"
	"tutti/device/program"
	"tutti/transport/fifo"
)

var errReleased = fault.InvalidUsage.Errorf("the communicator was aborted during the call")

// executor runs programs on one lane, with the Simple protocol.
type executor struct {
	jobRanks int
	// links is indexed by seat, and neighbours lists those within the node.
	links, neighbours []*link
	proxy             device.Proxy
	record            status.Record
	calls             uint32
	fence             atomic.Uint32
	// remoteSends counts the messages to other nodes.
	remoteSends uint64

	// Room for one step and one exchange, so that a call allocates nothing.
	messages [program.MaxLinks]message
	sources  [coll.MaxRanks]arith.Source
	queues   []queue
	// scratch grows to the most that a call has needed.
	scratch []byte
}

// NewExecutor implements device.Device.
func (Memory) NewExecutor(w device.Wiring) (device.Executor, error) {
	e := &executor{jobRanks: w.JobRanks, links: make([]*link, len(w.Links)), proxy: w.Proxy}
	for seat, addresses := range w.Links {
		if seat != w.Rank {
			e.links[seat] = localLink(seat, addresses, w.Geometry)
			e.neighbours = append(e.neighbours, e.links[seat])
		}
	}
	return e, nil
}

func (e *executor) Seat(remote fifo.Remote) (int, error) {
	e.links = append(e.links, remoteLink(len(e.links), remote))
	return len(e.links) - 1, nil
}

func (e *executor) Status() *status.Record   { return &e.record }
func (e *executor) Join(*device.Batch) error { return nil }
func (e *executor) IsIdle() bool             { return true }
func (e *executor) IsCaptured() bool         { return false }
func (e *executor) Close()                   {}

// Start returns when the batch is complete. A bad buffer is an error, not a crash.
func (e *executor) Start(batch *device.Batch, _ bool) error {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	return fault.Guard(func() error {
		for i := range batch.Calls {
			if !e.runCall(&batch.Calls[i]) {
				return errReleased
			}
		}
		if len(batch.Transfers) > 0 && !e.exchange(batch.Transfers) || e.proxy != nil && !e.awaitProxy() {
			return errReleased
		}
		return nil
	})
}

// running is a call in progress.
type running struct {
	*device.Call
	hash     uint32
	isScaled bool
	scale    arith.Scale
	// isStreamed sends the output around the caches. A result is then formed in one more cell of scratch.
	isStreamed bool
	// tick is the number of the newest slice.
	tick, slices int
}

func (e *executor) runCall(call *device.Call) bool {
	if !call.IsLocal {
		e.calls++
		e.record.Calls.At(e.calls).Store(e.calls, call.Signature)
		for _, l := range e.neighbours {
			l.outbox.Calls.At(e.calls).Store(e.calls, call.Signature)
		}
	}
	r := running{Call: call, hash: call.Signature.Hash(), slices: int((call.ChunkBytes-1)/uint64(call.SliceBytes)) + 1}
	r.scale, r.isScaled = scaleOf(call)
	cells := call.Programs.Cells
	if r.isStreamed = canStream && call.Bytes >= minStreamedCall; r.isStreamed {
		cells++
	}
	if needed := cells * call.SliceBytes; needed > len(e.scratch) {
		e.scratch = make([]byte, needed)
	}
	p := call.Programs.Programs[0]
	for ; r.tick < r.slices+p.MaxLag; r.tick++ {
		if call.Programs.Rotates {
			p = call.Programs.Programs[r.tick%len(call.Programs.Programs)]
		}
		for i := range p.Steps {
			if !e.runStep(&r, &p.Steps[i]) {
				return false
			}
		}
	}
	if call.Signature.Kind.Rooted() && !call.IsLocal {
		e.checkNotes()
	}
	return true
}

// checkNotes finds ranks that disagree on a root, which may all send and none wait.
func (e *executor) checkNotes() {
	// Of two such ranks, one then sees the other's note.
	e.fence.Add(1)
	for _, l := range e.neighbours {
		e.showMismatch(l)(status.Compare(e.record.Calls.At(e.calls), l.inbox.Calls.At(e.calls)))
	}
}

func scaleOf(call *device.Call) (scale arith.Scale, isScaled bool) {
	switch call.Scaling {
	case device.ByFactor:
		return arith.Scale(call.Scalar), true
	case device.ByElement:
		return arith.ScaleOf(call.Signature.Type, call.Scalar), true
	case device.ByElementAt:
		var element [8]byte
		copy(element[:], bytesAt(uintptr(call.Scalar), call.Signature.Type.Size()))
		return arith.ScaleOf(call.Signature.Type, binary.LittleEndian.Uint64(element[:])), true
	}
	return 0, false
}

// runStep takes the operations one at a time, so that peers can start on the first ones' messages.
// That can only wait less than the whole step would.
func (e *executor) runStep(r *running, step *program.Step) bool {
	for _, op := range step.Ops {
		slice := r.tick - int(op.Flags>>program.LagShift)
		if slice < 0 || slice >= r.slices {
			continue
		}
		links := step.Links[op.FirstLink:][:op.Receives+op.Sends]
		messages := e.messages[:len(links)]
		for i, l := range links {
			if l.Multicast == program.Held {
				messages[i] = message{}
				continue
			}
			pipe := &e.links[l.Seat].collective[1]
			if l.IsSend {
				pipe = &e.links[l.Seat].collective[0]
			}
			if messages[i] = pipe.take(r.hash, e.calls); !e.await(messages[i]) {
				return false
			}
		}
		bytes := e.move(r, op, links, uint64(slice)*uint64(r.SliceBytes))
		for _, m := range messages {
			if m.pipe == nil {
				continue
			}
			if m.isSend && r.isScaled {
				m.ready(m.outbox).Scale = uint64(r.scale)
			}
			e.signal(m, fifo.MakeLabel(bytes, fifo.Simple, r.Signature.Type, r.Fold, 0))
		}
		if e.proxy != nil && op.Sends > 0 {
			e.proxy.Flush()
		}
	}
	return true
}

// move does an operation, whose messages are ready, on the slice at a position in its chunk.
// It returns the length of that slice.
func (e *executor) move(r *running, op program.Op, links []program.Link, position uint64) int {
	inBuffer := int64(r.Bytes - uint64(op.ExtentChunk)*r.ChunkBytes - position)
	bytes := int(min(inBuffer, int64(r.ChunkBytes-position), int64(r.SliceBytes)))
	if bytes <= 0 {
		return 0
	}
	cell := func(number uint16) []byte { return e.scratch[int(number)*r.SliceBytes:][:bytes] }
	local := func(buffer uintptr, chunk uint16, inScratch uint8) []byte {
		if op.Extras&inScratch != 0 {
			return cell(chunk)
		}
		return bytesAt(buffer+uintptr(uint64(chunk)*r.ChunkBytes+position), bytes)
	}
	slot := func(link int) []byte {
		if links[link].Multicast == program.Held {
			return cell(links[link].Seat)
		}
		return e.messages[link].slot(bytes)
	}
	sources, firstSend := e.sources[:0], int(op.Receives)
	for i, m := range e.messages[:op.Receives] {
		source := arith.Source{Data: slot(i), Scaled: r.isScaled && links[i].IsRaw}
		if source.Scaled {
			source.Scale = arith.Scale(m.ready(m.inbox).Scale)
		}
		sources = append(sources, source)
	}
	if op.Flags&program.ReadsOutput != 0 {
		sources = slices.Insert(sources, int(op.LocalPlace), arith.Source{Data: local(r.Output, op.SourceChunk, program.ReadsScratch)})
	} else if op.LocalPlace != program.NoSource {
		sources = slices.Insert(sources, int(op.LocalPlace), arith.Source{Data: local(r.Input, op.SourceChunk, 0), Scaled: r.isScaled, Scale: r.scale})
	}

	// Without a local destination, a result is formed in the first slot.
	result := sources[0].Data
	isReduction := len(sources) > 1 || r.isScaled && (r.IsLocal || op.Extras&program.Scales != 0)
	var streamed []byte
	switch writes := op.Flags&program.WritesOutput != 0; {
	case writes && r.isStreamed && op.Extras&program.WritesScratch == 0:
		if streamed = local(r.Output, op.OutputChunk, 0); isReduction {
			result = cell(uint16(r.Programs.Cells))
		}
	case writes:
		result = local(r.Output, op.OutputChunk, program.WritesScratch)
	case isReduction:
		result, firstSend = slot(firstSend), firstSend+1
	}
	if isReduction {
		divisor := 1
		if r.Scaling == device.Divided && op.Flags&program.Final != 0 {
			divisor = e.jobRanks
		}
		arith.Reduce(result, sources, r.Signature.Type, r.Fold, divisor)
	} else if &result[0] != &sources[0].Data[0] {
		copy(result, sources[0].Data)
	}
	if streamed != nil && &streamed[0] != &result[0] {
		stream(streamed, result)
	}
	for link := firstSend; link < len(links); link++ {
		if links[link].Multicast == program.Held {
			copy(slot(link), result)
		} else {
			e.messages[link].fill(result)
		}
	}
	return bytes
}
