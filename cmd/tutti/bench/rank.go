package bench

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"time"

	"tutti/client/job"
	"tutti/client/nccl"
	"tutti/client/oracle"
	"tutti/client/platform"
	"tutti/core/coll"
)

// worker is one rank of a job.
type worker struct {
	order
	rank    job.Rank
	records *json.Encoder
	device  platform.Device
	stream  platform.Stream
	stager  *oracle.Stager
	buffers [2]uintptr // each as large as the largest cell, and misaligned as ordered
	lib     *nccl.Library
	comm    nccl.Comm
}

func (o order) serve(rank job.Rank) error {
	records, err := os.OpenFile(o.Records, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer records.Close()
	w := &worker{order: o, rank: rank, records: json.NewEncoder(records)}
	if w.lib, err = nccl.Open(o.Library); err != nil {
		return err
	}
	if err := w.openDevice(); err != nil {
		return err
	}
	if err := w.connect(); err != nil {
		return err
	}
	for _, mode := range w.Modes {
		for _, call := range w.Calls {
			for _, size := range w.Sizes {
				if err := w.runCell(cell{call, mode, size}); err != nil {
					return err
				}
			}
		}
	}
	rank.Note("ncclCommDestroy")
	return w.comm.Destroy()
}

func (w *worker) openDevice() (err error) {
	if w.device, err = platform.Open(w.rank.Index); err != nil {
		return err
	}
	switch _, onGPU := w.device.(*platform.GPU); {
	case !onGPU && slices.Contains(w.Modes, graph):
		return errors.New("graph mode needs a GPU")
	case len(w.Modes) == 0 && onGPU:
		w.Modes = []mode{eager, graph}
	case len(w.Modes) == 0:
		w.Modes = []mode{eager}
	}
	if w.stream, err = w.device.NewStream(); err != nil {
		return err
	}
	offset := w.Offset * w.Type.Size()
	for i := range w.buffers {
		base, err := w.device.Alloc(offset + max(slices.Max(w.Sizes), w.rank.Size*w.Type.Size()))
		if err != nil {
			return err
		}
		w.buffers[i] = base + uintptr(offset)
	}
	w.stager, err = oracle.NewStager(w.device, w.stream)
	return err
}

// connect creates the communicator, and times that and a first, small all-reduce.
func (w *worker) connect() error {
	w.rank.Note("init")
	initTime, err := w.time(func() error {
		id, err := w.rank.FromFirst(w.lib.UniqueID)
		if err == nil {
			w.comm, err = w.lib.InitRank(w.rank.Size, id, w.rank.Index, 0)
		}
		return err
	})
	if err != nil {
		return err
	}
	w.rank.OnStop(func() { _ = w.comm.Abort() })
	w.rank.Note("the first call")
	first := nccl.Move{
		Kind: coll.AllReduce, Send: w.buffers[0], Recv: w.buffers[1], Count: 1, Type: int32(w.Type), Stream: w.stream,
	}
	firstTime, err := w.time(func() error { return w.comm.Issue(first) })
	if err != nil || w.rank.Index != 0 {
		return err
	}
	return w.records.Encode(record{Startup: &startup{w.device.String(), initTime, firstTime}})
}

// time starts all ranks together, and returns how long the slowest took to submit and finish.
func (w *worker) time(submit func() error) (time.Duration, error) {
	w.rank.Barrier() // wakes the ranks that slept
	w.rank.Barrier()
	start := time.Now()
	if err := submit(); err != nil {
		return 0, err
	}
	if err := w.device.Sync(w.stream); err != nil {
		return 0, err
	}
	return time.Duration(slices.Max(w.rank.Gather(int64(time.Since(start))))), nil
}
