package bench

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"tutti/client/native"
	"tutti/client/nccl"
	"tutti/client/oracle"
	"tutti/client/platform"
	"tutti/core/coll"
)

const (
	batches        = 5
	batchDuration  = 3 * time.Millisecond
	minBatch       = 3
	maxBatch       = 200
	maxPausedBatch = 10
)

// trial is one rank's part in a cell.
type trial struct {
	*worker
	cell
	source, result oracle.Call // what this rank sends and receives: one call, except for sendRecv
	move           nccl.Move
	inPlace        bool
}

func (w *worker) runCell(c cell) error {
	w.member.Note("%v", c)
	t := w.newTrial(c)
	if c.Call.Reduces() && w.Op == coll.PreMulSum {
		scalar := native.New(t.source.Scalar(w.rank))
		defer native.Free(scalar)
		op, err := w.comm.CreatePreMulSum(native.Address(scalar), w.Type, nccl.ScalarHostImmediate)
		if err != nil {
			return err
		}
		defer func() { _ = w.comm.DestroyOp(op) }()
		t.move.Op = op
	}
	microseconds, err := t.measure()
	if err != nil {
		return err
	}
	err, isWrong := t.check(), int64(0)
	if mismatch, ok := errors.AsType[*oracle.Mismatch](err); ok {
		err, isWrong = w.records.Encode(record{Cell: c, Wrong: fmt.Sprintf("rank %d has a %v", w.rank, mismatch)}), 1
	}
	if err != nil {
		return err
	}
	verdicts, err := w.gather(isWrong)
	if rank := slices.Index(verdicts, 1); rank >= 0 {
		return cmp.Or(err, w.record(record{Cell: c, Wrong: fmt.Sprintf("rank %d has a wrong value", rank)}))
	}
	return cmp.Or(err, w.record(record{Cell: c, Microseconds: microseconds}))
}

func (w *worker) newTrial(c cell) *trial {
	rank, ranks := w.rank, w.ranks
	call := oracle.Call{Kind: c.Call, Type: w.Type, Op: w.Op, Ranks: ranks, Seed: uint64(c.Size), AnyOrder: true}
	inputs, outputs := c.Call.Extent(ranks, true)
	call.Count = max(c.Size/w.Type.Size()/max(inputs, outputs), 1)
	t := &trial{worker: w, cell: c, source: call, result: call}
	t.move = nccl.Move{
		Kind: c.Call, Send: w.buffers[0], Recv: w.buffers[1], Count: call.Count,
		Type: int32(w.Type), Op: int32(w.Op), Stream: w.stream,
	}
	switch {
	case c.Call == sendRecv:
		t.move.Root = (rank + 1) % ranks
		t.result.Kind, t.result.Root = coll.Recv, (rank+ranks-1)%ranks
	case w.InPlace && c.Call != coll.AlltoAll:
		input, output := call.InPlace(rank)
		t.move.Send, t.move.Recv, t.inPlace = w.buffers[0]+uintptr(input), w.buffers[0]+uintptr(output), true
	}
	return t
}

func (t *trial) fill() error {
	_, outputSize := t.result.Sizes(t.rank)
	if err := t.stager.Write(t.move.Recv, oracle.Poison(outputSize)); err != nil {
		return err
	}
	return t.stager.Write(t.move.Send, t.source.Input(t.rank))
}

// issue makes the call, or the group of them, a number of times.
func (t *trial) issue(times int) (err error) {
	receive := t.move
	receive.Kind, receive.Root = t.result.Kind, t.result.Root
	isGrouped := t.Group > 0 || t.Call == sendRecv
	for ; times > 0 && err == nil; times-- {
		if isGrouped {
			err = t.lib.GroupStart()
		}
		for range max(t.Group, 1) {
			if err = cmp.Or(err, t.comm.Issue(t.move)); t.Call == sendRecv {
				err = cmp.Or(err, t.comm.Issue(receive))
			}
		}
		if isGrouped {
			err = cmp.Or(err, t.lib.GroupEnd())
		}
	}
	return err
}

// timeCaller returns how long the calls keep their thread, with or without a pause before each.
func (t *trial) timeCaller(m mode, calls int) (total time.Duration, err error) {
	const pause = 2 * time.Millisecond
	for ; calls > 0 && err == nil; calls-- {
		if m == paused {
			time.Sleep(pause)
		}
		start := time.Now()
		err = t.issue(1)
		total += time.Since(start)
	}
	return total, cmp.Or(err, t.device.Sync(t.stream))
}

// timeBatches runs a batch of calls a number of times, and returns how long each run took.
func (t *trial) timeBatches(m mode, calls, runs int) (times []time.Duration, err error) {
	submit := func() error { return t.issue(calls) }
	if m == graph {
		// No rank has work in flight until the barrier that starts a run, so this cannot stall one.
		captured, err := t.device.(*platform.GPU).Capture(t.stream, platform.CaptureThreadLocal, submit, func() {})
		if err != nil {
			return nil, err
		}
		defer func() { _ = captured.Destroy() }()
		submit = func() error { return captured.Launch(t.stream) }
	}
	times = make([]time.Duration, runs)
	for i := range times {
		if m == issue || m == paused {
			times[i], err = t.slowest(func() (time.Duration, error) { return t.timeCaller(m, calls) })
		} else {
			times[i], err = t.time(submit)
		}
		if err != nil {
			return nil, err
		}
	}
	return times, nil
}

// measure returns the microseconds that one call takes.
func (t *trial) measure() (float64, error) {
	if err := t.fill(); err != nil {
		return 0, err
	}
	probes, err := t.timeBatches(eager, minBatch, 2) // the first may pay for lazy set-up
	if err != nil {
		return 0, err
	}
	calls := min(max(int(minBatch*batchDuration/slices.Min(probes)), minBatch), maxBatch)
	if t.Mode == paused {
		calls = min(calls, maxPausedBatch)
	}
	if err := t.fill(); err != nil { // so that the check sees what the timed calls wrote
		return 0, err
	}
	times, err := t.timeBatches(t.Mode, calls, 1+batches)
	if err != nil {
		return 0, err
	}
	times = times[1:] // the warm-up
	slices.Sort(times)
	return times[batches/2].Seconds() * 1e6 / float64(calls), nil
}

func (t *trial) check() error {
	if t.inPlace { // the timed calls have overwritten their input
		if err := t.fill(); err != nil {
			return err
		}
		if _, err := t.timeBatches(t.Mode, 1, 1); err != nil {
			return err
		}
	}
	return t.stager.Compare(t.move.Recv, t.result.Output(t.rank)...)
}
