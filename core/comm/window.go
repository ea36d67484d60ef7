package comm

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"tutti/core/fault"
	"tutti/core/window"
	"tutti/device/detect"
	"tutti/enqueue"
	"tutti/graph/topo"
)

// windows is the memory that the application has registered.
type windows struct {
	registrations sync.Map
	// homes, refusal and canMulticast are window.Options's.
	homes        []int
	refusal      error
	canMulticast bool
	// set is made at first use, and never after close.
	once sync.Once
	set  atomic.Pointer[window.Set]
}

// isIdle reports whether the one-sided calls have ended.
func (w *windows) isIdle() bool {
	set := w.set.Load()
	return set == nil || set.IsIdle()
}

func (w *windows) close() {
	if w.once.Do(func() {}); w.set.Load() != nil {
		w.set.Load().Close()
	}
}

// surveyWindows notes what windows may use, from what all ranks know of the machine.
func (s *creation) surveyWindows() {
	w := &s.made.windows
	w.canMulticast = s.machine.CanMulticast
	if !s.settings.Windows.Enable {
		w.refusal = fault.InvalidUsage.Errorf("NCCL_WIN_ENABLE is 0")
	}
	w.homes = make([]int, s.ranks)
	for home, node := range s.nodes {
		for _, rank := range node {
			w.homes[rank] = home
		}
	}
	for from, sender := range s.made.nodeRanks {
		for to, receiver := range s.made.nodeRanks {
			if w.refusal == nil && from != to && s.inside.System != nil && !s.inside.System.Peer(from, to).Direct {
				w.refusal = fault.InvalidUsage.Errorf("ranks %d and %d have no peer access", sender, receiver)
			}
		}
	}
}

// Windows returns the communicator's windows, once it is ready. It works on a failed communicator.
func (c *Comm) Windows() (*window.Set, error) {
	if _, err := c.Queue(); err != nil {
		return nil, err
	}
	p := c.parts.Load()
	p.windows.once.Do(func() {
		p.windows.set.Store(window.NewSet(c.ctx, window.Options{
			World: p.mesh, Node: p.node, Homes: p.windows.homes, Device: c.device, Health: p.monitor, Log: c.log,
			Stride: c.settings.Windows.Stride, Refusal: p.windows.refusal, CanMulticast: p.windows.canMulticast,
		}))
	})
	if set := p.windows.set.Load(); set != nil {
		return set, nil
	}
	return nil, context.Cause(c.ctx)
}

// Register records a buffer, and returns its handle. Calls stage all buffers alike, so nothing is mapped.
func (c *Comm) Register(address uintptr, bytes uint64) (uintptr, error) {
	if isWanted, err := c.checkRegistration(address, bytes); !isWanted {
		return 0, err
	}
	handle := window.NewHandle()
	c.parts.Load().windows.registrations.Store(handle, nil)
	return handle, nil
}

func (c *Comm) checkRegistration(address uintptr, bytes uint64) (isWanted bool, err error) {
	q, err := c.Queue()
	if err != nil || address == 0 || bytes == 0 {
		return false, err
	}
	err = q.CheckBuffer("buff", address)
	return err == nil, err
}

// Deregister forgets a registration or a window. It waits for nothing, and works on a failed communicator.
func (c *Comm) Deregister(argument string, handle uintptr) error {
	if handle == 0 {
		return nil
	}
	if set, err := c.Windows(); err == nil {
		if _, isKnown := c.parts.Load().windows.registrations.LoadAndDelete(handle); isKnown || set.Deregister(handle) {
			return nil
		}
	}
	return fault.InvalidUsage.Errorf("%s %#x is not registered with this communicator", argument, handle)
}

// exchanging returns the job of a call that all ranks make together. It has the mesh to itself, after
// the calls before it. All ranks get the work's refusal alike; after its error they are out of step.
func (c *Comm) exchanging(work func() (refusal, err error), finish func(error)) enqueue.Job {
	c.mutex.Lock()
	previous, done := c.lastSplit, make(chan struct{})
	c.lastSplit = done
	c.mutex.Unlock()
	return c.job(func() error {
		<-previous
		monitor := c.parts.Load().monitor
		if err := monitor.Err(); err != nil {
			return err
		}
		refusal, err := work()
		if err != nil && c.ctx.Err() == nil {
			monitor.Fail(err)
		}
		return cmp.Or(err, refusal)
	}, func(err error) {
		finish(err)
		go func() { <-previous; close(done) }()
	})
}

// OpenWindows is Windows for a call that a finalized communicator refuses.
func (c *Comm) OpenWindows() (*window.Set, error) {
	if c.isFinalized.Load() {
		return nil, errFinalized
	}
	return c.Windows()
}

// RegisterWindow returns the job that makes a window and delivers its handle, or none for an empty buffer.
func (c *Comm) RegisterWindow(address uintptr, bytes uint64, flags int32, deliver func(uintptr)) ([]enqueue.Job, error) {
	set, err := c.OpenWindows()
	if err != nil {
		return nil, err
	}
	if isWanted, err := c.checkRegistration(address, bytes); !isWanted {
		return nil, err
	}
	return []enqueue.Job{c.exchanging(func() (refusal, err error) {
		handle, refusal, err := set.Register(c.ctx, address, bytes, flags)
		deliver(handle)
		return refusal, err
	}, func(error) {})}, nil
}

// CreateDevComm returns the job that makes and delivers a device communicator.
func (c *Comm) CreateDevComm(request window.Request, deliver func(*window.Plan, window.DevComm) error) (enqueue.Job, error) {
	set, err := c.OpenWindows()
	if err != nil {
		return enqueue.Job{}, err
	}
	plan, err := set.PlanDevComm(request)
	if err != nil {
		return enqueue.Job{}, err
	}
	return c.exchanging(func() (refusal, err error) {
		made, refusal, err := set.CreateDevComm(c.ctx, plan)
		if refusal == nil && err == nil {
			refusal = deliver(plan, made)
		}
		return refusal, err
	}, func(error) {}), nil
}

// OneSidedJob returns a job that runs work once the set is prepared. A communicator with no window yet
// needs all ranks for that, as in NCCL.
func (c *Comm) OneSidedJob(set *window.Set, work func() error, finish func(error)) enqueue.Job {
	if set.IsPrepared() {
		return c.job(work, finish)
	}
	return c.exchanging(func() (refusal, err error) {
		if err := set.Prepare(c.ctx); err != nil {
			return nil, err
		}
		return work(), nil
	}, finish)
}

// Name is the same on all ranks, and differs between communicators.
func (c *Comm) Name() string { return c.id.Name() }

// MachineOrdinal is the device's number among all of the machine's, visible or not.
func (c *Comm) MachineOrdinal() int {
	id, err := topo.ParseBusID(c.device.Info().BusID)
	if err != nil || !c.device.Info().IsGPU() {
		return c.Ordinal()
	}
	known, _ := detectors.LoadOrStore(c.settings.Topology.Sysfs, detect.New(c.settings.Topology.Sysfs))
	gpus := slices.CompactFunc(known.(*detect.Detector).GPUs(), func(a, b topo.Device) bool { return a.BusID == b.BusID })
	if i := slices.IndexFunc(gpus, func(d topo.Device) bool { return d.BusID == id }); i >= 0 {
		return i
	}
	return c.Ordinal()
}
