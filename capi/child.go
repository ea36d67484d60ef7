package main

// #include <stdint.h>
import "C"
import (
	"cmp"
	"sync/atomic"

	"tutti/core/bootstrap"
	"tutti/core/comm"
	"tutti/core/fault"
	"tutti/enqueue"
)

// runChildJob makes a call whose job delivers a child of a communicator, or nil.
func runChildJob(name string, thread, parent, out, configuration word, prepare func(*comm.Comm, comm.Config, func(*comm.Comm)) (enqueue.Job, error)) C.int {
	return runJob(name, thread, parent, func(c *comm.Comm) (enqueue.Job, error) {
		handle, cfg, err := childArguments(c, out, configuration)
		if err != nil {
			return enqueue.Job{}, err
		}
		return prepare(c, cfg, func(child *comm.Comm) {
			if child != nil {
				atomic.StoreUintptr(handle, handleFor(child))
			}
		})
	})
}

func childArguments(parent *comm.Comm, out, configuration word) (handle *uintptr, cfg comm.Config, err error) {
	if handle, err = required[uintptr]("newcomm", out); err == nil {
		*handle = 0
		cfg, err = readConfig(configuration, parent.Config())
	}
	return handle, cfg, err
}

//export tuttiCommSplit
func tuttiCommSplit(thread, parent word, color, key C.int, out, configuration word) C.int {
	return runChildJob("ncclCommSplit", thread, parent, out, configuration, func(c *comm.Comm, cfg comm.Config, deliver func(*comm.Comm)) (enqueue.Job, error) {
		return c.Split(int(color), int(key), cfg, deliver)
	})
}

//export tuttiCommShrink
func tuttiCommShrink(thread, parent, list word, count C.int, out, configuration word, flags C.int) C.int {
	return runChildJob("ncclCommShrink", thread, parent, out, configuration, func(c *comm.Comm, cfg comm.Config, deliver func(*comm.Comm)) (enqueue.Job, error) {
		const abort = 1
		switch {
		case list == 0:
			return enqueue.Job{}, fault.InvalidArgument.Errorf("excludeRanksList is NULL")
		case count < 1 || count > bootstrap.MaxRanks:
			return enqueue.Job{}, fault.InvalidArgument.Errorf("excludeRanksCount %d is not from 1 to %d", count, bootstrap.MaxRanks)
		case flags&^abort != 0:
			return enqueue.Job{}, fault.InvalidArgument.Errorf("shrinkFlags %d is neither NCCL_SHRINK_DEFAULT nor NCCL_SHRINK_ABORT", flags)
		}
		var excluded []int
		for _, rank := range sliceAt[int32](list, int(count)) {
			excluded = append(excluded, int(rank))
		}
		return c.Shrink(excluded, flags == abort, cfg, deliver)
	})
}

//export tuttiCommGetUniqueId
func tuttiCommGetUniqueId(handle, pointer word) C.int {
	return run("ncclCommGetUniqueId", func() error {
		c, err := commOf(handle)
		if err != nil {
			return err
		}
		id, err := required[bootstrap.ID]("uniqueId", pointer)
		if err == nil {
			*id, err = c.NewID()
		}
		return err
	})
}

//export tuttiCommGrow
func tuttiCommGrow(thread, parent word, ranks C.int, pointer word, rank C.int, out, configuration word) C.int {
	return runInGroup("ncclCommGrow", thread, func(group *enqueue.Group) error {
		var id *bootstrap.ID
		if pointer != 0 {
			id = new(*at[bootstrap.ID](pointer))
		}
		switch {
		case parent == 0 && id == nil:
			return fault.InvalidArgument.Errorf("uniqueId is NULL, and so is comm")
		case parent == 0:
			return initRank(group, out, int(ranks), []bootstrap.ID{*id}, int(rank), configuration)
		case rank != -1:
			return fault.InvalidArgument.Errorf("rank %d is not -1, which a rank of comm must pass", rank)
		}
		c, err := commOf(parent)
		if err != nil {
			return err
		}
		handle, cfg, err := childArguments(c, out, configuration)
		if err = cmp.Or(err, checkRanks("nRanks", int(ranks))); err != nil {
			return err
		}
		grown, done, err := c.Grow(int(ranks), id, cfg)
		if err != nil {
			return err
		}
		return submit(group, connect(handle, grown, done))
	})
}
