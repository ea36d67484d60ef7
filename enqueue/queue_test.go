package enqueue

import (
	"cmp"
	"errors"
	"slices"
	"testing"

	"tutti/core/coll"
	"tutti/core/config"
	"tutti/core/fault"
	"tutti/device"
	"tutti/graph/choice"
)

// fakeRank is the device, the executor and the health of one rank. It allocates nothing.
type fakeRank struct {
	device.Device
	device.Executor
	starts, joins int
	// last shares the memory of the latest batch, until the queue's next call.
	last              device.Batch
	startErr, failure error
}

func (*fakeRank) Info() device.Info { return device.Info{UUID: "a GPU"} }
func (f *fakeRank) Err() error      { return f.failure }
func (f *fakeRank) Fail(err error)  { f.failure = err }

func (f *fakeRank) Start(batch *device.Batch, _ bool) error {
	f.starts, f.last = f.starts+1, *batch
	return f.startErr
}

func (f *fakeRank) Join(*device.Batch) error {
	f.joins++
	return nil
}

const (
	ranks, me     = 4, 1
	input, output = 1 << 32, 2 << 32
)

func newFake(name string) (*Queue, *fakeRank) {
	var all config.Selection
	for kind := range all {
		all[kind] = ^config.Set(0)
	}
	f, machine, limits := new(fakeRank), choice.OnHost(ranks), choice.Limits{Algorithms: all, Protocols: all}
	return NewQueue(Options{
		Name: name, Rank: me, Ranks: ranks, IsBlocking: true,
		Device: f, Executor: f, Health: f, Chooser: choice.New(machine, machine.Geometry(limits, 1), limits),
	}), f
}

func callOf(kind coll.Kind, count uint64, rank int32) Call {
	call := Call{Kind: kind, Send: input, Recv: output, Count: count, Type: int32(coll.Float32), Rank: rank}
	switch kind {
	case coll.Send:
		call.Recv = 0
	case coll.Recv:
		call.Send = 0
	}
	return call
}

// everyCall returns each kind of call, small and large, with each kind of operator.
func everyCall(t *testing.T, q *Queue) (calls []Call) {
	const onDevice = 0
	preMulSum, err := q.CreatePreMulSum(input, int32(coll.Float32), onDevice)
	if err != nil {
		t.Fatal(err)
	}
	for kind := range coll.Recv + 1 {
		for i, op := range []int32{int32(coll.Sum), int32(coll.Avg), preMulSum} {
			call := callOf(kind, 1<<(12*i), 0)
			call.Op, call.Stream = op, device.Stream(2+i)
			calls = append(calls, call)
		}
	}
	return calls
}

func runGroup(g *Group, calls []Call, queues ...*Queue) error {
	for i := range calls {
		for _, q := range queues {
			g.Fail(g.Add(q, &calls[i]))
		}
	}
	return g.End()
}

func TestSteadyCallAllocatesNothing(t *testing.T) {
	q, f := newFake("a")
	for _, call := range everyCall(t, q) {
		var err error
		f.starts = 0
		// AllocsPerRun first makes one more run, which it does not count.
		allocations := testing.AllocsPerRun(10, func() { err = cmp.Or(err, q.Run(&call)) })
		if err != nil || allocations > 0 || f.starts != 11 {
			t.Errorf("%+v: %v allocations, %d starts in 11 runs, error %v", call, allocations, f.starts, err)
		}
	}
}

func TestSteadyGroupAllocatesNothing(t *testing.T) {
	a, _ := newFake("a")
	b, f := newFake("b")
	calls := append(everyCall(t, a), callOf(coll.Send, 5, me), callOf(coll.Recv, 5, me))
	b.operators = a.operators
	var g Group
	var err error
	if allocations := testing.AllocsPerRun(10, func() { err = cmp.Or(err, runGroup(&g, calls, b, a)) }); err != nil || allocations > 0 || f.starts != 11 {
		t.Errorf("%v allocations, %d starts in 11 runs, error %v", allocations, f.starts, err)
	}
}

func TestGroupStartsOneBatchForEachCommunicator(t *testing.T) {
	a, first := newFake("a")
	b, second := newFake("b")
	calls := []Call{
		callOf(coll.Send, 1, 2), callOf(coll.AllReduce, 2, 0), callOf(coll.Recv, 3, me), callOf(coll.Gather, 0, 0),
		callOf(coll.Broadcast, 4, 3), callOf(coll.Send, 3, me), callOf(coll.Recv, 5, 0),
	}
	calls[4].Stream = 7
	if err := runGroup(new(Group), calls, a, b); err != nil {
		t.Fatal(err)
	}
	for _, f := range []*fakeRank{first, second} {
		var counts []uint64
		for _, call := range f.last.Calls {
			counts = append(counts, call.Bytes/4)
		}
		for _, transfer := range f.last.Transfers {
			counts = append(counts, transfer.Bytes/4)
		}
		// The collectives that are not empty, the copy within the rank, then the transfers.
		if f.starts != 1 || f.joins != 1 || !slices.Equal(counts, []uint64{2, 4, 3, 1, 5}) || !slices.Equal(f.last.Streams, []device.Stream{0, 7}) {
			t.Errorf("%d starts and %d joins, of the counts %v on the streams %v", f.starts, f.joins, counts, f.last.Streams)
		}
	}
}

func TestBadCallDropsOnlyItsGroup(t *testing.T) {
	q, f := newFake("a")
	var g Group
	calls := []Call{callOf(coll.AllReduce, 1, 0), callOf(coll.Reduce, 1, ranks)}
	if err := runGroup(&g, calls, q); fault.CodeOf(err) != fault.InvalidArgument || f.starts != 0 {
		t.Errorf("the group gives %v after %d starts", err, f.starts)
	}
	if err := runGroup(&g, calls[:1], q); err != nil || len(f.last.Calls) != 1 {
		t.Errorf("the next group gives %v and starts %d calls", err, len(f.last.Calls))
	}
}

func TestOnlyARefusedStartLeavesTheQueueUsable(t *testing.T) {
	cause, call := errors.New("no launch"), callOf(coll.AllReduce, 1, 0)
	for startErr, wantNext := range map[error]error{device.Refusal{Cause: cause}: nil, cause: cause} {
		q, f := newFake("a")
		f.startErr = startErr
		err := q.Run(&call)
		f.startErr = nil
		if next := q.Run(&call); !errors.Is(err, cause) || !errors.Is(next, wantNext) {
			t.Errorf("%T gives %v, and the next call %v", startErr, err, next)
		}
	}
}
