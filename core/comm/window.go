package comm

import (
	"context"
	"slices"
	"sync"

	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/core/window"
	"tutti/device"
	"tutti/device/detect"
	"tutti/enqueue"
	"tutti/graph/topo"
)

// windows is the memory that the application has registered.
type windows struct {
	// set is nil until the communicator is ready, and exposures unless calls can run between registered buffers.
	set       *window.Set
	exposures *window.Exposures
	// registrations holds, for the handle of each buffer and window, the function that ends its exposure.
	registrations sync.Map
}

// openWindows works out what windows may use, from what all ranks know of the machine.
func (s *creation) openWindows() {
	p := s.made
	options := window.Options{
		World: p.mesh, Node: p.node, Homes: make([]int, s.ranks), Device: s.device, Health: p.monitor, Log: s.log,
		Stride: s.settings.Windows.Stride, CanMulticast: s.machine.CanMulticast,
	}
	if !s.settings.Windows.Enable {
		options.Refusal = fault.InvalidUsage.Errorf("NCCL_WIN_ENABLE is 0")
	}
	for home, node := range s.nodes {
		for _, rank := range node {
			options.Homes[rank] = home
		}
	}
	for from, sender := range p.nodeRanks {
		for to, receiver := range p.nodeRanks {
			if options.Refusal == nil && from != to && s.inside.System != nil && !s.inside.System.Peer(from, to).Direct {
				options.Refusal = fault.InvalidUsage.Errorf("ranks %d and %d have no peer access", sender, receiver)
			}
		}
	}
	p.windows.set = window.NewSet(p.ctx, options)
	if _, canExport := s.device.(device.Exporter); canExport && s.machine.CanRunDirect() {
		p.windows.exposures = p.windows.set.ServeExposures()
	}
}

// Windows returns the communicator's windows, once it is ready. It works on a failed communicator.
func (c *Comm) Windows() (*window.Set, error) {
	if _, err := c.Queue(); err != nil {
		return nil, err
	}
	return c.parts.Load().windows.set, nil
}

// Register returns the handle of a buffer, which calls then use without a copy where they can.
func (c *Comm) Register(address uintptr, bytes uint64) (uintptr, error) {
	if isWanted, err := c.checkRegistration(address, bytes); !isWanted {
		return 0, err
	}
	handle := window.NewHandle()
	c.expose(handle, address, bytes, !c.settings.Windows.DisableLocal)
	return handle, nil
}

func (c *Comm) expose(handle, address uintptr, bytes uint64, isAllowed bool) {
	w, undo := &c.parts.Load().windows, func() {}
	if w.exposures != nil && isAllowed {
		var err error
		if undo, err = w.exposures.Expose(address, bytes); err != nil {
			c.log.Info(diag.Reg, "calls will stage the buffer at %#x: %v", address, err)
		} else {
			c.log.Info(diag.Reg, "the other ranks have been given the %d bytes at %#x", bytes, address)
		}
	}
	w.registrations.Store(handle, undo)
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
		undo, isKnown := c.parts.Load().windows.registrations.LoadAndDelete(handle)
		if isKnown {
			undo.(func())()
		}
		if set.Deregister(handle) || isKnown {
			return nil
		}
	}
	return fault.InvalidUsage.Errorf("%s %#x is not registered with this communicator", argument, handle)
}

// OpenWindows is Windows for a call that a finalized, revoked or suspended communicator refuses.
func (c *Comm) OpenWindows() (*window.Set, error) {
	if refusal := c.refusal.Load(); refusal != nil {
		return nil, *refusal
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
	return []enqueue.Job{c.exchanging(func(ctx context.Context) (refusal, err error) {
		handle, refusal, err := set.Register(ctx, address, bytes, flags)
		if handle != 0 {
			c.expose(handle, address, bytes, c.settings.Windows.Enable)
		}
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
	return c.exchanging(func(ctx context.Context) (refusal, err error) {
		made, refusal, err := set.CreateDevComm(ctx, plan)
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
	return c.exchanging(func(ctx context.Context) (refusal, err error) {
		if err := set.Prepare(ctx); err != nil {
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
