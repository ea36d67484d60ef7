package window

import (
	"cmp"
	"context"
	"encoding/json"
	"math/bits"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tutti/core/diag"
	"tutti/device"
)

// Exposures lets the ranks of a node map each other's registered buffers, so that collectives need no slots.
// Unlike a window, a buffer is exposed by one rank alone: it picks an offset in its own stride, and the
// others map it there whatever their applications are doing. Like a region, it stays mapped until it is freed.
type Exposures struct {
	set *Set
	// space holds a stride for each seat. It is nil until some rank exposes a buffer.
	space   atomic.Pointer[device.Mapping]
	stride  uint64
	prepare func() error
	// listed holds the exposures that are registered, and that every peer has mapped.
	listed atomic.Pointer[[]*exposure]
	wake   chan struct{}
	// borrowed is the worker's. It holds what peers have exposed, by seat and number.
	borrowed map[[2]int]*region

	// mutex is never held across a driver call. It guards the rest, and what changes in an exposure.
	mutex     sync.Mutex
	own       []*exposure
	made      int
	tasks     []task
	isWorking bool
}

type exposure struct {
	*region
	number int
	// mappedBy has a bit for each seat that has it, and answeredBy for each that has said whether it does.
	mappedBy   uint64
	answeredBy atomic.Uint64
}

// piece is one allocation of an exposure. With no bytes, it withdraws all of them.
type piece struct {
	Number        int
	Offset, Bytes uint64
	IsLast        bool
}

type task struct {
	piece
	seat int
	file *os.File
}

type receipt struct {
	Number   int
	IsMapped bool
}

const (
	pieceTopic   = "exposed"
	receiptTopic = "mapped"
)

// ServeExposures starts to map what the node's other ranks expose.
func (s *Set) ServeExposures() *Exposures {
	e := &Exposures{set: s, wake: make(chan struct{}, 1), borrowed: map[[2]int]*region{}}
	e.prepare = sync.OnceValue(e.reserve)
	e.listed.Store(new([]*exposure))
	s.exposures.Store(e)
	s.options.Node.HandleWith(pieceTopic, func(seat int, message json.RawMessage, file *os.File) {
		t := task{seat: seat, file: file}
		e.mutex.Lock()
		defer e.mutex.Unlock()
		if json.Unmarshal(message, &t.piece) != nil || !e.startWorking() {
			_ = file.Close()
			return
		}
		e.tasks = append(e.tasks, t)
	})
	s.options.Node.Handle(receiptTopic, func(seat int, message json.RawMessage) {
		var r receipt
		if json.Unmarshal(message, &r) == nil {
			e.change(func(x *exposure) {
				if x.number == r.Number && r.IsMapped {
					x.mappedBy |= 1 << seat
				}
				if x.number == r.Number {
					x.answeredBy.Or(1 << seat)
				}
			})
		}
	})
	return e
}

func (e *Exposures) reserve() error {
	capacity, err := e.set.device.Capacity()
	if err != nil {
		return err
	}
	e.stride = roundUp(cmp.Or(e.set.options.Stride, capacity), granule)
	space, err := e.set.device.Reserve(uint64(e.set.options.Node.Ranks()) * e.stride)
	if err == nil {
		e.space.Store(&space)
	}
	return err
}

// Space implements enqueue.Exposer.
func (e *Exposures) Space() (base uintptr, stride uint64) {
	if space := e.space.Load(); space != nil {
		return space.Address, e.stride
	}
	return 0, 0
}

// Locate implements enqueue.Exposer.
func (e *Exposures) Locate(address uintptr, bytes uint64) (offset uint64, isExposed bool) {
	for _, x := range *e.listed.Load() {
		if x.holds(address, bytes) {
			return x.offset + uint64(address-x.address), true
		}
	}
	return 0, false
}

// change applies something to each exposure, and lists them anew.
func (e *Exposures) change(apply func(*exposure)) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	var listed []*exposure
	for _, x := range e.own {
		if apply(x); x.windows > 0 && !x.isFreed && bits.OnesCount64(x.mappedBy) == e.set.options.Node.Ranks()-1 {
			listed = append(listed, x)
		}
	}
	e.listed.Store(&listed)
}

// Expose lets calls use a buffer without a copy until undo is called, which waits for nothing. An error only
// says why they will stage it.
func (e *Exposures) Expose(address uintptr, bytes uint64) (undo func(), err error) {
	e.set.mapping.Lock()
	e.sweep(address, bytes)
	var found *exposure
	e.change(func(x *exposure) {
		if x.holds(address, bytes) {
			found = x
		}
	})
	if found == nil {
		found, err = e.offer(address, bytes)
	}
	if e.set.mapping.Unlock(); err != nil {
		return func() {}, err
	}
	count := func(by int) {
		e.change(func(x *exposure) {
			if x == found {
				x.windows += by
			}
		})
	}
	// A capture may follow at once, so it pays to wait. A peer that is stopped only costs copies meanwhile.
	ctx, cancel := context.WithTimeout(e.set.ctx, 2*time.Second)
	defer cancel()
	for seat, mesh := 0, e.set.options.Node; seat < mesh.Ranks() && err == nil; seat++ {
		err = mesh.Await(ctx, seat, "a registration", func() bool { return seat == mesh.Rank() || found.answeredBy.Load()>>seat&1 != 0 })
	}
	count(1)
	return func() { count(-1) }, err
}

// offer sends the allocations that hold a range to every peer. The set's mapping is held.
func (e *Exposures) offer(address uintptr, bytes uint64) (_ *exposure, err error) {
	if _, err := e.set.device.Capacity(); err != nil {
		return nil, err
	}
	r, err := e.set.retain(address, bytes)
	x := &exposure{region: r}
	if err == nil {
		err = e.prepare()
	}
	if err == nil {
		err = e.adopt(x)
	}
	if err != nil {
		r.release()
		return nil, err
	}
	for i, a := range r.allocations {
		start, size := a.Extent()
		file, err := a.Export()
		if err == nil {
			err = e.tellPeers(piece{x.number, r.offset + uint64(start-r.address), size, i == len(r.allocations)-1}, file)
		}
		if _ = file.Close(); err != nil {
			e.drop(func(other *region) bool { return other == r })
			return nil, err
		}
	}
	return x, nil
}

func (e *Exposures) adopt(x *exposure) (err error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	var taken []span
	for _, other := range e.own {
		taken = append(taken, other.span)
	}
	if !e.startWorking() {
		return context.Cause(e.set.ctx)
	} else if x.span, err = place(taken, roundUp(x.bytes, granule)/granule, e.stride/granule); err != nil {
		return err
	}
	e.made++
	x.number, x.offset, e.own = e.made, x.span[0]*granule, append(e.own, x)
	return nil
}

func (e *Exposures) tellPeers(p piece, file *os.File) (err error) {
	for seat, mesh := 0, e.set.options.Node; seat < mesh.Ranks(); seat++ {
		if seat != mesh.Rank() {
			err = cmp.Or(err, mesh.NotifyWith(seat, pieceTopic, p, file))
		}
	}
	return err
}

// drop withdraws the exposures that match. Their memory is freed, so every call on it has ended on all ranks.
func (e *Exposures) drop(matches func(*region) bool) {
	var dropped []*exposure
	e.change(func(x *exposure) {
		if !x.isFreed && matches(x.region) {
			x.isFreed, dropped = true, append(dropped, x)
		}
	})
	for _, x := range dropped {
		_ = e.tellPeers(piece{Number: x.number}, nil)
		x.release()
	}
	// Only now may their offsets be given out again.
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.own = slices.DeleteFunc(e.own, func(x *exposure) bool { return slices.Contains(dropped, x) })
}

// sweep is Set.sweep for exposures.
func (e *Exposures) sweep(address uintptr, bytes uint64) {
	var asked []*region
	e.change(func(x *exposure) {
		if x.mayBeFreed(address, bytes) {
			asked = append(asked, x.region)
		}
	})
	asked = slices.DeleteFunc(asked, func(r *region) bool { return slices.ContainsFunc(r.allocations, device.Allocation.IsMapped) })
	e.drop(func(r *region) bool { return slices.Contains(asked, r) })
}

// startWorking needs the mutex. It wakes the worker, and reports false once the communicator has ended.
func (e *Exposures) startWorking() bool {
	if e.set.ctx.Err() != nil {
		return false
	}
	if !e.isWorking {
		e.isWorking = true
		e.set.work(e.work)
	}
	select {
	case e.wake <- struct{}{}:
	default:
	}
	return true
}

func (e *Exposures) work() {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-e.set.ctx.Done():
			return
		case <-ticker.C:
			if e.set.mapping.TryLock() {
				e.sweep(0, 0)
				e.set.mapping.Unlock()
			}
		case <-e.wake:
			for _, t := range e.takeTasks() {
				e.do(t)
			}
		}
	}
}

func (e *Exposures) takeTasks() (tasks []task) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	tasks, e.tasks = e.tasks, nil
	return tasks
}

// do maps a peer's piece, or unmaps its exposure.
func (e *Exposures) do(t task) {
	defer t.file.Close()
	key := [2]int{t.seat, t.Number}
	if e.borrowed[key] == nil {
		e.borrowed[key] = new(region)
	}
	r := e.borrowed[key]
	if t.Bytes == 0 {
		r.release()
		delete(e.borrowed, key)
		return
	}
	var unmap func()
	err := e.prepare()
	if base, stride := e.Space(); err == nil && t.file != nil && t.Offset < stride && t.Bytes <= stride-t.Offset {
		unmap, err = e.set.device.MapAt(base+uintptr(uint64(t.seat)*stride+t.Offset), t.file, t.Bytes)
	}
	if unmap != nil && err == nil {
		r.undo = append(r.undo, unmap)
	} else {
		r.isFreed = true
		e.set.options.Log.Info(diag.Reg, "calls will stage a buffer of rank %d, which cannot be mapped here: %v", e.set.options.Node.Locate(t.seat).Rank, err)
	}
	if t.IsLast {
		e.set.options.Node.Notify(t.seat, receiptTopic, receipt{t.Number, !r.isFreed})
	}
}

// close follows the worker's end, and that of every kernel.
func (e *Exposures) close() {
	for _, t := range e.takeTasks() {
		_ = t.file.Close()
	}
	e.drop(func(*region) bool { return true })
	for _, r := range e.borrowed {
		r.release()
	}
	if space := e.space.Load(); space != nil {
		space.Unmap()
	}
}
