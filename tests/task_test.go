package tests

import (
	"fmt"

	"tutti/client/native"
	"tutti/client/nccl"
	"tutti/client/oracle"
	"tutti/client/platform"
	"tutti/core/coll"
)

// call is a call, with what may differ from rank to rank.
type call struct {
	oracle.Call
	inPlace                bool
	sendOffset, recvOffset int  // in elements, from an aligned address
	otherName              bool // ncclBcast, which needs inPlace, or ncclAllToAll
	residence              nccl.Residence
}

// region is a buffer between guard bytes.
type region struct {
	address uintptr
	size    int
}

const guardSize = 64

// task is a call with its buffers.
type task struct {
	call
	comm          *comm
	input, output region // the same region for a call in place
	send, recv    uintptr
	scalar        uintptr
}

func (t *task) String() string {
	return fmt.Sprintf("%v (in place %v, offsets %d and %d, other name %v, residence %d)",
		t.Call, t.inPlace, t.sendOffset, t.recvOffset, t.otherName, t.residence)
}

// plain describes a call with a fresh seed. All ranks must ask for their calls in the same order.
func (c *comm) plain(kind coll.Kind, datatype coll.Type, count int) call {
	c.calls++
	return call{Kind: kind, Type: datatype, Count: count, Ranks: c.size, Seed: c.calls, AnyOrder: !isInRankOrder()}
}

// floats prepares a float32 call: a sum if it reduces, with root 0 if it has one.
func (c *comm) floats(kind coll.Kind, count int) *task {
	return c.prepare(c.plain(kind, coll.Float32, count))
}

// transferCall describes this rank's side of a Send or Recv. The tag pairs the two.
func (c *comm) transferCall(kind coll.Kind, peer, bytes int, tag uint64) call {
	return call{Kind: kind, Type: coll.Uint8, Count: bytes, Root: peer, Ranks: c.size, Seed: tag}
}

// transfer prepares a transferCall.
func (c *comm) transfer(kind coll.Kind, peer, bytes int, tag uint64) *task {
	return c.prepare(c.transferCall(kind, peer, bytes, tag))
}

// ring prepares a send to the next rank and a receive from the previous one.
func (c *comm) ring(bytes int) (send, recv *task) {
	c.calls++
	return c.transfer(coll.Send, (c.rank+1)%c.size, bytes, c.calls),
		c.transfer(coll.Recv, (c.rank+c.size-1)%c.size, bytes, c.calls)
}

// prepare takes and fills a call's buffers. Out of place, an unused or empty buffer is NULL.
func (c *comm) prepare(spec call) *task {
	t := &task{call: spec, comm: c, scalar: c.take(8)}
	c.team.Note("filling the buffers of %v", t)
	inputSize, outputSize := t.Sizes(c.rank)
	if t.inPlace {
		t.input = c.newRegion(max(inputSize, outputSize), t.sendOffset*t.Type.Size())
		t.output = t.input
		send, recv := t.InPlace(c.rank)
		t.send, t.recv = t.input.address+uintptr(send), t.input.address+uintptr(recv)
	} else {
		if inputSize > 0 {
			t.input = c.newRegion(inputSize, t.sendOffset*t.Type.Size())
		}
		if outputSize > 0 {
			t.output = c.newRegion(outputSize, t.recvOffset*t.Type.Size())
		}
		t.send, t.recv = t.input.address, t.output.address
	}
	t.fill()
	return t
}

func (c *comm) newRegion(size, offset int) region {
	r := region{c.take(256+offset+size+guardSize) + uintptr(256+offset), size}
	for _, address := range r.guards() {
		c.write(address, c.guard(address))
	}
	return r
}

func (r region) guards() [2]uintptr {
	return [2]uintptr{r.address - guardSize, r.address + uintptr(r.size)}
}

// guard differs by place and rank, so that copying one guard over another shows.
func (c *comm) guard(address uintptr) oracle.Stripe {
	return oracle.Call{Kind: coll.Send, Type: coll.Uint64, Seed: uint64(address)}.InputPart(c.rank, 0, guardSize/8)
}

func (t *task) fill() {
	c := t.comm
	if inputSize, outputSize := t.Sizes(c.rank); !t.inPlace || inputSize < outputSize {
		c.write(t.recv, oracle.Poison(outputSize))
	}
	c.write(t.send, t.Input(c.rank))
	if t.Op == coll.PreMulSum && t.residence == nccl.ScalarDevice {
		c.write(t.scalar, oracle.Repeat(t.Type, 1, t.Scalar(c.rank)))
	}
}

// refill gives the task fresh inputs, for another replay.
func (t *task) refill() {
	t.Seed += 1 << 32
	t.fill()
}

func (t *task) move(stream platform.Stream) nccl.Move {
	return nccl.Move{
		Kind: t.Kind, Send: t.send, Recv: t.recv, Count: t.Count, Type: int32(t.Type), Op: int32(t.Op),
		Root: t.Root, Stream: stream,
	}
}

// try makes the call. A PreMulSum operator and its host scalar are gone when it returns.
func (t *task) try(stream platform.Stream) error {
	c, m := t.comm, t.move(stream)
	c.team.Note("call %d: %v", uint32(t.Seed), t)
	switch {
	case t.otherName && t.Kind == coll.Broadcast:
		return c.lib.Call("ncclBcast", m.Recv, uintptr(m.Count), uintptr(m.Type), uintptr(m.Root), c.Handle(), stream)
	case t.otherName && t.Kind == coll.AlltoAll:
		return c.lib.Call("ncclAllToAll", m.Send, m.Recv, uintptr(m.Count), uintptr(m.Type), c.Handle(), stream)
	case t.Op == coll.PreMulSum:
		m.Op = t.createOp()
		defer func() { check(c.DestroyOp(m.Op)) }()
	}
	return c.Issue(m)
}

func (t *task) createOp() int32 {
	if t.residence == nccl.ScalarDevice {
		return must(t.comm.CreatePreMulSum(t.scalar, t.Type, t.residence))
	}
	scalar := native.New(t.Scalar(t.comm.rank))
	defer func() {
		*scalar = 0
		native.Free(scalar)
	}()
	return must(t.comm.CreatePreMulSum(native.Address(scalar), t.Type, t.residence))
}

// issue makes the calls, each on its communicator's main stream.
func issue(tasks ...*task) {
	for _, t := range tasks {
		check(t.comm.settle(t.try(t.comm.stream)))
	}
}

// issueSlice makes the call on some bytes of its buffers.
func (t *task) issueSlice(offset, bytes int) {
	m := t.move(t.comm.stream)
	m.Send, m.Recv, m.Count = m.Send+uintptr(offset), m.Recv+uintptr(offset), bytes/t.Type.Size()
	check(t.comm.Issue(m))
}

// keepUp follows each call of a long run. A thread that blocks on a full launch queue could keep its peer from launching.
func (c *comm) keepUp(call int) {
	if call%128 == 0 {
		c.team.Note("call %d", call)
		c.sync(c.stream)
	}
}

// issueGroup makes the calls in one group.
func issueGroup(tasks ...*task) {
	c := tasks[0].comm
	check(c.settle(grouped(c.lib, func() { issue(tasks...) })))
}

// verify waits for the main streams, then checks the outputs, and that nothing else was written.
func verify(tasks ...*task) {
	for _, t := range tasks {
		c := t.comm
		c.sync(c.stream)
		c.expect(labelled{"the output of", t}, t.recv, t.Output(c.rank)...)
		t.verifyInput()
		t.verifyGuards()
	}
}

type labelled struct {
	part string
	task *task
}

func (l labelled) String() string { return fmt.Sprint(l.part, " ", l.task) }

func (t *task) verifyInput() {
	c, size := t.comm, t.Type.Size()
	inputSize, outputSize := t.Sizes(c.rank)
	var before, after int // the output covers the input from one to the other
	if t.inPlace {
		if inputSize <= outputSize {
			return
		}
		_, before = t.InPlace(c.rank)
		after = before + outputSize
	}
	what := labelled{"the input of", t}
	c.expect(what, t.send, t.InputPart(c.rank, 0, before/size))
	c.expect(what, t.send+uintptr(after), t.InputPart(c.rank, after/size, (inputSize-after)/size))
}

func (t *task) verifyGuards() {
	for _, r := range []region{t.input, t.output} {
		for i, address := range r.guards() {
			if r.address != 0 {
				t.comm.expect(labelled{[...]string{"the guard before", "the guard after"}[i], t}, address, t.comm.guard(address))
			}
		}
	}
}

// verifyFrom checks the output as it is once a stream has finished, waiting for no other stream.
func (t *task) verifyFrom(stream platform.Stream) {
	c := t.comm
	snapshot := c.take(t.output.size)
	c.sync(stream)
	check(c.device.Copy(snapshot, t.recv, t.output.size, stream))
	c.sync(stream)
	c.expect(labelled{"as another stream saw it, the output of", t}, snapshot, t.Output(c.rank)...)
}

// verifyUntouched checks that a call out of place wrote nothing.
func (t *task) verifyUntouched() {
	t.comm.sync(t.comm.stream)
	t.comm.expect(labelled{"the dropped", t}, t.recv, oracle.Poison(t.output.size))
}

// perform makes the calls one after another, and checks them.
func perform(tasks ...*task) {
	issue(tasks...)
	verify(tasks...)
}

// performGroup makes the calls in one group, and checks them.
func performGroup(tasks ...*task) {
	issueGroup(tasks...)
	verify(tasks...)
}

// exercise shows that the communicator works.
func (c *comm) exercise() {
	perform(c.floats(coll.AllReduce, 300))
	performGroup(c.ring(1000))
	check(c.AsyncError())
}

// capture records a graph. The barriers keep the other threads' calls out of a global capture, and
// their kernels away from an instantiation, which may wait for them.
func (c *comm) capture(stream platform.Stream, mode platform.CaptureMode, record func()) platform.Graph {
	c.meet()
	graph := must(c.gpu.Capture(stream, mode, func() error { return catch(record) }, c.meet))
	c.meet()
	return graph
}

func (c *comm) discard(graphs ...platform.Graph) {
	c.meet()
	for _, graph := range graphs {
		check(graph.Destroy())
	}
	c.meet()
}

// replay captures what record issues, and replays it twice with different inputs.
func (c *comm) replay(mode platform.CaptureMode, record func(), tasks ...*task) {
	graph := c.capture(c.stream, mode, record)
	for range 2 {
		for _, t := range tasks {
			t.refill()
		}
		check(graph.Launch(c.stream))
		c.yield()
		verify(tasks...)
	}
	c.discard(graph)
}
