package bench

import (
	"cmp"
	"encoding/json"
	"errors"
	"hash/crc32"
	"os"
	"slices"
	"time"

	"tutti/client/job"
	"tutti/client/native"
	"tutti/client/nccl"
	"tutti/client/oracle"
	"tutti/client/platform"
	"tutti/core/coll"
)

// worker is one rank of a job.
type worker struct {
	order
	member      job.Rank
	rank, ranks int
	records     *json.Encoder
	device      platform.Device
	stream      platform.Stream
	stager      *oracle.Stager
	buffers     [2]uintptr // each as large as the largest cell, and misaligned as ordered
	// exchange and exchanged are gather's, on the device and on the host.
	exchange  uintptr
	exchanged []byte
	lib       *nccl.Library
	comm      nccl.Comm
}

func (o order) serve(member job.Rank) error {
	records, err := os.OpenFile(o.Records, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer records.Close()
	w := &worker{order: o, member: member, rank: member.Index, ranks: member.Size, records: json.NewEncoder(records)}
	ordinal := w.rank
	if o.World != nil {
		w.rank, w.ranks, ordinal = o.World.Rank, o.World.Size, o.World.LocalRank
	}
	if w.lib, err = nccl.Open(o.Library); err != nil {
		return err
	}
	if err := w.openDevice(ordinal); err != nil {
		return err
	}
	before := w.freeBytes()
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
	if err := w.recordMemory(before - w.freeBytes()); err != nil {
		return err
	}
	member.Note("ncclCommDestroy")
	return w.comm.Destroy()
}

func (w *worker) bufferBytes() int {
	return w.Offset*w.Type.Size() + max(slices.Max(w.Sizes), w.ranks*w.Type.Size())
}

func (w *worker) openDevice(ordinal int) (err error) {
	if w.device, err = platform.Open(ordinal); err != nil {
		return err
	}
	switch _, onGPU := w.device.(*platform.GPU); {
	case !onGPU && slices.ContainsFunc(w.Modes, func(m mode) bool { return m != eager }):
		return errors.New(modeNames[slices.Max(w.Modes)] + " mode needs a GPU")
	case len(w.Modes) == 0 && onGPU:
		w.Modes = []mode{eager, graph}
	case len(w.Modes) == 0:
		w.Modes = []mode{eager}
	}
	allocate := w.device.Alloc
	if w.Memory != plain {
		allocate = w.lib.MemAlloc
	}
	var errs [6]error
	w.stream, errs[0] = w.device.NewStream()
	w.buffers[0], errs[1] = allocate(w.bufferBytes())
	w.buffers[1], errs[2] = allocate(w.bufferBytes())
	w.exchange, errs[3] = w.device.Alloc(8 * w.ranks)
	w.exchanged, errs[4] = w.device.AllocPinned(8 * w.ranks)
	w.stager, errs[5] = oracle.NewStager(w.device, w.stream)
	return cmp.Or(errs[:]...)
}

// connect creates the communicator, and times that and a first, small all-reduce.
func (w *worker) connect() error {
	w.member.Note("init")
	s := startup{Device: w.device.String(), Cells: len(w.Modes) * len(w.Calls) * len(w.Sizes)}
	var err error
	s.Init, err = w.time(func() error {
		id, err := w.member.FromFirst(w.lib.UniqueID)
		if err == nil {
			w.comm, err = w.lib.InitRank(w.ranks, id, w.rank, 0)
		}
		return err
	})
	if err != nil {
		return err
	}
	w.member.OnStop(func() { _ = w.comm.Abort() })
	w.member.Note("the first call")
	first := nccl.Move{
		Kind: coll.AllReduce, Send: w.buffers[0], Recv: w.buffers[1], Count: 1, Type: int32(w.Type), Stream: w.stream,
	}
	if s.FirstCall, err = w.time(func() error { return w.comm.Issue(first) }); err != nil {
		return err
	}
	host, _ := os.Hostname()
	hosts, err := w.gather(int64(crc32.ChecksumIEEE([]byte(host + os.Getenv("NCCL_HOSTID")))))
	s.Nodes = len(slices.Compact(slices.Sorted(slices.Values(hosts))))
	return cmp.Or(err, w.register(), w.record(record{Startup: &s}))
}

func (w *worker) register() (err error) {
	for i, buffer := range w.buffers {
		if w.Memory == window && err == nil {
			_, err = w.comm.RegisterWindow(buffer, w.bufferBytes())
		} else if w.Memory == registered && err == nil {
			_, err = native.Out[uintptr](func(out uintptr) error { return w.comm.Call("ncclCommRegister", buffer, uintptr(w.bufferBytes()), out) })
		}
		w.buffers[i] += uintptr(w.Offset * w.Type.Size())
	}
	return err
}

// record writes what only the first rank tells.
func (w *worker) record(r record) error {
	if w.rank != 0 {
		return nil
	}
	return w.records.Encode(r)
}

// freeBytes is 0 on host memory.
func (w *worker) freeBytes() (free int) {
	if gpu, onGPU := w.device.(*platform.GPU); onGPU && w.barrier() == nil {
		free, _ = gpu.FreeBytes()
		_ = w.barrier()
	}
	return free
}

// recordMemory shares what the first rank's GPU has lost among the ranks on it.
func (w *worker) recordMemory(taken int) error {
	if machine, _ := platform.Probe(); machine.GPUs > 0 && w.World == nil {
		taken /= (w.ranks + machine.GPUs - 1) / machine.GPUs
	}
	return w.record(record{GPUBytes: &taken})
}

// time starts all ranks together, and returns how long the slowest took to submit and finish.
func (w *worker) time(submit func() error) (time.Duration, error) {
	return w.slowest(func() (time.Duration, error) {
		start := time.Now()
		err := submit()
		if err == nil {
			err = w.device.Sync(w.stream)
		}
		return time.Since(start), err
	})
}

func (w *worker) slowest(measure func() (time.Duration, error)) (time.Duration, error) {
	if err := w.barrier(); err != nil {
		return 0, err
	}
	own, err := measure()
	if err != nil {
		return 0, err
	}
	all, err := w.gather(int64(own))
	return time.Duration(slices.Max(all)), err
}
