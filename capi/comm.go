package main

// #include <stdint.h>
import "C"

import (
	"sync/atomic"

	"tutti/core/bootstrap"
	"tutti/core/comm"
	"tutti/core/config"
	"tutti/core/fault"
	"tutti/device"
	"tutti/enqueue"
)

var comms table[comm.Comm]

// commTag makes handles unlike small numbers and real addresses.
const commTag = 0x7077 << 32

func handleFor(c *comm.Comm) uintptr { return uintptr(comms.add(c) + commTag) }

func keyOf(handle word) uint64 { return uint64(handle) - commTag }

func commOf(handle word) (*comm.Comm, error) {
	if c := comms.get(keyOf(handle)); c != nil {
		return c, nil
	}
	return nil, errStale(handle)
}

func errStale(handle word) error {
	if handle == 0 {
		return fault.InvalidArgument.Errorf("comm is NULL")
	}
	return fault.InvalidArgument.Errorf("comm %#x was destroyed or aborted, or was not made by Tutti", uint64(handle))
}

func queueOf(handle word) (*enqueue.Queue, error) {
	c, err := commOf(handle)
	if err != nil {
		return nil, err
	}
	return c.Queue()
}

//export tuttiGetUniqueId
func tuttiGetUniqueId(pointer word) C.int {
	return run("ncclGetUniqueId", func() error {
		id, err := required[bootstrap.ID]("uniqueId", pointer)
		if err != nil {
			return err
		}
		// Settings that cannot be read are for init to report.
		settings, _ := config.Load(cEnvironment{})
		*id, err = bootstrap.NewID(&settings.Sockets)
		return err
	})
}

//export tuttiCommInitRank
func tuttiCommInitRank(thread, out word, ranks C.int, id word, rank C.int) C.int {
	return runInGroup("ncclCommInitRank", thread, func(group *enqueue.Group) error {
		return initRank(group, out, int(ranks), sliceAt[bootstrap.ID](id, 1), int(rank), 0)
	})
}

//export tuttiCommInitRankConfig
func tuttiCommInitRankConfig(thread, out word, ranks C.int, id word, rank C.int, configuration word) C.int {
	return runInGroup("ncclCommInitRankConfig", thread, func(group *enqueue.Group) error {
		return initRank(group, out, int(ranks), sliceAt[bootstrap.ID](id, 1), int(rank), configuration)
	})
}

//export tuttiCommInitRankScalable
func tuttiCommInitRankScalable(thread, out word, ranks, rank, count C.int, ids, configuration word) C.int {
	return runInGroup("ncclCommInitRankScalable", thread, func(group *enqueue.Group) error {
		if _, err := required[bootstrap.ID]("commIds", ids); err != nil {
			return err
		}
		if count < 1 || count > max(ranks, 1) {
			return fault.InvalidArgument.Errorf("nId %d is not from 1 to nranks, which is %d", count, ranks)
		}
		return initRank(group, out, int(ranks), sliceAt[bootstrap.ID](ids, int(count)), int(rank), configuration)
	})
}

func checkRanks(argument string, ranks int) error {
	if ranks < 1 || ranks > bootstrap.MaxRanks {
		return fault.InvalidArgument.Errorf("%s %d is not from 1 to %d, the most ranks that Tutti connects", argument, ranks, bootstrap.MaxRanks)
	}
	return nil
}

func initRank(group *enqueue.Group, out word, ranks int, ids []bootstrap.ID, rank int, configuration word) error {
	handle, err := required[uintptr]("comm", out)
	if err != nil {
		return err
	}
	*handle = 0
	if err := checkRanks("nranks", ranks); err != nil {
		return err
	}
	if rank < 0 || rank >= ranks {
		return fault.InvalidArgument.Errorf("rank %d is not from 0 to %d", rank, ranks-1)
	}
	cfg, err := readConfig(configuration, defaultConfig)
	if err != nil {
		return err
	}
	settings, on, err := currentDevice()
	if err != nil {
		return err
	}
	applyEncryption(&settings.Sockets)
	if ranks == 1 {
		ids = []bootstrap.ID{bootstrap.LoneID()}
	} else if ids, err = bootstrap.Resolve(ids, &settings.Sockets); err != nil {
		return err
	}
	return submit(group, create(handle, ids, rank, ranks, on, cfg, settings))
}

func create(handle *uintptr, ids []bootstrap.ID, rank, ranks int, on device.Device, cfg comm.Config, settings *config.Settings) enqueue.Job {
	c := comm.New(ids[0], rank, ranks, on, cfg, settings)
	c.MeetAt(ids)
	return connect(handle, c, func() {})
}

// connect gives out the handle at once, so that another thread can abort the init. A blocking init
// that fails takes it back.
func connect(handle *uintptr, c *comm.Comm, done func()) enqueue.Job {
	given := handleFor(c)
	atomic.StoreUintptr(handle, given)
	return c.Create(func(err error) {
		if done(); err != nil && c.Config().IsBlocking {
			comms.remove(keyOf(word(given)))
			atomic.StoreUintptr(handle, 0)
		}
	})
}

//export tuttiCommInitAll
func tuttiCommInitAll(thread, out word, count C.int, ordinals word) C.int {
	return runInGroup("ncclCommInitAll", thread, func(group *enqueue.Group) error {
		if _, err := required[uintptr]("comm", out); err != nil || count == 0 {
			return err
		}
		if err := checkRanks("ndev", int(count)); err != nil {
			return err
		}
		settings, driver, err := openDriver()
		if err != nil {
			return err
		}
		devices := make([]device.Device, count)
		for rank := range devices {
			ordinal := rank
			if ordinals != 0 {
				ordinal = int(sliceAt[int32](ordinals, len(devices))[rank])
			}
			if devices[rank], err = driver.Open(ordinal); err != nil {
				return fault.CodeOf(err).Errorf("devlist[%d]: %v", rank, err)
			}
		}
		// These ranks need nobody else, so they leave NCCL_COMM_ID's port alone.
		settings.Sockets.RootHost = ""
		applyEncryption(&settings.Sockets)
		id := bootstrap.LoneID()
		if count > 1 {
			if id, err = bootstrap.NewID(&settings.Sockets); err != nil {
				return err
			}
		}
		handles, jobs := sliceAt[uintptr](out, len(devices)), make([]enqueue.Job, count)
		for rank, on := range devices {
			jobs[rank] = create(&handles[rank], []bootstrap.ID{id}, rank, len(devices), on, defaultConfig, settings)
		}
		return submit(group, jobs...)
	})
}

// runJob makes a call that is one job of a communicator.
func runJob(name string, thread, handle word, prepare func(*comm.Comm) (enqueue.Job, error)) C.int {
	return runInGroup(name, thread, func(group *enqueue.Group) error {
		c, err := commOf(handle)
		if err != nil {
			return err
		}
		job, err := prepare(c)
		if err != nil {
			return err
		}
		return submit(group, job)
	})
}

//export tuttiCommFinalize
func tuttiCommFinalize(thread, handle word) C.int {
	if handle == 0 {
		return 0
	}
	return runJob("ncclCommFinalize", thread, handle, (*comm.Comm).Finalize)
}

//export tuttiCommRevoke
func tuttiCommRevoke(thread, handle word, flags C.int) C.int {
	if handle == 0 {
		return 0
	}
	return runJob("ncclCommRevoke", thread, handle, func(c *comm.Comm) (enqueue.Job, error) {
		if flags != 0 {
			return enqueue.Job{}, fault.InvalidArgument.Errorf("revokeFlags %d is not NCCL_REVOKE_DEFAULT", flags)
		}
		return c.Revoke()
	})
}

//export tuttiCommSuspend
func tuttiCommSuspend(thread, handle word, flags C.int) C.int {
	return runJob("ncclCommSuspend", thread, handle, func(c *comm.Comm) (enqueue.Job, error) {
		if flags != 1 {
			return enqueue.Job{}, fault.InvalidArgument.Errorf("flags %d is not NCCL_SUSPEND_MEM", flags)
		}
		return c.Suspend()
	})
}

//export tuttiCommResume
func tuttiCommResume(thread, handle word) C.int {
	return runJob("ncclCommResume", thread, handle, (*comm.Comm).Resume)
}

//export tuttiCommMemStats
func tuttiCommMemStats(handle word, stat C.int, out word) C.int {
	return answer("ncclCommMemStats", "value", out, func() (uintptr, error) {
		c, err := commOf(handle)
		if err != nil {
			return 0, err
		}
		m, err := c.Memory()
		stats := []uint64{m.Suspendable, 0, m.Persistent, m.Suspendable + m.Persistent}
		if m.IsSuspended {
			stats[1] = 1
		}
		if stat < 0 || int(stat) >= len(stats) {
			return 0, fault.InvalidArgument.Errorf("stat %d is not one of 0 to %d", stat, len(stats)-1)
		}
		return uintptr(stats[stat]), err
	})
}

//export tuttiCommDestroy
func tuttiCommDestroy(thread, handle word) C.int {
	return runInGroup("ncclCommDestroy", thread, func(group *enqueue.Group) error {
		if handle == 0 {
			return nil
		}
		c, err := commOf(handle)
		if err != nil {
			return err
		}
		// The handle stays valid while the queued calls complete, so that they can still be aborted.
		destroy := func() error {
			defer comms.remove(keyOf(handle))
			return c.Destroy()
		}
		if group != nil {
			group.Defer(destroy)
			return nil
		}
		return destroy()
	})
}

//export tuttiCommAbort
func tuttiCommAbort(handle word) C.int {
	return run("ncclCommAbort", func() error {
		if c := comms.remove(keyOf(handle)); c != nil {
			c.Abort()
		} else if handle != 0 {
			return errStale(handle)
		}
		return nil
	})
}

// query answers a question about a communicator with an int.
func query(name string, handle word, argument string, out word, answer func(*comm.Comm) int) C.int {
	return run(name, func() error {
		c, err := commOf(handle)
		if err != nil {
			return err
		}
		value, err := required[C.int](argument, out)
		if err == nil {
			*value = C.int(answer(c))
		}
		return err
	})
}

//export tuttiCommGetAsyncError
func tuttiCommGetAsyncError(handle, out word) C.int {
	return query("ncclCommGetAsyncError", handle, "asyncError", out, func(c *comm.Comm) int {
		err := c.Err()
		code := fault.CodeOf(err)
		if code != fault.Success && code != fault.InProgress {
			rememberError(err.Error())
		}
		return int(code)
	})
}

//export tuttiCommCount
func tuttiCommCount(handle, out word) C.int {
	return query("ncclCommCount", handle, "count", out, (*comm.Comm).Ranks)
}

//export tuttiCommCuDevice
func tuttiCommCuDevice(handle, out word) C.int {
	return query("ncclCommCuDevice", handle, "device", out, (*comm.Comm).Ordinal)
}

//export tuttiCommUserRank
func tuttiCommUserRank(handle, out word) C.int {
	return query("ncclCommUserRank", handle, "rank", out, (*comm.Comm).Rank)
}
