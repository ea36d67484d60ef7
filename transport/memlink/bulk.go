package memlink

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"tutti/core/fault"
	"tutti/device"
	"tutti/transport/fifo"
)

// Bulk is the bulks of the inboxes on GPUs. Their addresses are fixed at the start, and their memory comes
// when a call first needs it. A home allocates its arena when any rank asks, whatever its application is
// doing, and hands it to all that use it.
type Bulk struct {
	options Options
	device  device.Exporter
	space   device.Mapping
	// arenas is indexed by home, and has nil for those that this rank has no part in.
	arenas []*arena
	links  []fifo.Link
	// epoch counts the calls of Release, so that what is late from before one is dropped.
	epoch atomic.Int32
	// isClosed and the start of workers are guarded by starting. allocating is held while this rank's arena is made.
	starting, allocating sync.Mutex
	isClosed             bool
	workers              sync.WaitGroup
	ownBytes             atomic.Int64
	// multicast, unless nil, has memory whenever this rank's arena has. It is guarded by allocating.
	multicast *MulticastSlots
}

type arena struct {
	inboxes []pair
	address uintptr
	bytes   int
	// given is what has come from the home, or nil.
	given atomic.Pointer[gift]
	// unmap is nil while there is no memory. wasMapped says that there has been.
	unmap     func()
	wasMapped bool
}

// gift is an arena's memory, or why there is none.
type gift struct {
	Epoch   int32
	Trouble *fault.Error
	file    *os.File
}

const (
	requestTopic = "bulk request"
	giftTopic    = "bulk"
)

func (c *connector) reserveBulk() (err error) {
	b := &Bulk{options: c.Options, device: c.Device.(device.Exporter), arenas: make([]*arena, len(c.Routes)), links: c.To}
	total := 0
	for home, inboxes := range c.arenas(device.OnDevice) {
		if home == c.me && len(inboxes) > 0 || slices.ContainsFunc(inboxes, involving(c.me)) {
			b.arenas[home] = &arena{inboxes: inboxes, address: uintptr(total), bytes: roundUp(len(inboxes)*c.Geometry.BulkBytes(), device.Granule)}
			total += b.arenas[home].bytes
		}
	}
	if total == 0 {
		return nil
	}
	if b.space, err = b.device.Reserve(uint64(total)); err != nil {
		return err
	}
	for _, a := range b.arenas {
		if a == nil {
			continue
		}
		a.address += b.space.Address
		for i, inbox := range a.inboxes {
			if address := a.address + uintptr(i*c.Geometry.BulkBytes()); inbox.to == c.me {
				c.To[inbox.from].Incoming = address
			} else if inbox.from == c.me {
				c.To[inbox.to].Outgoing = address
			}
		}
	}
	c.Bulk = b
	return nil
}

// Serve starts to answer the other ranks. It is called once the links are final.
func (b *Bulk) Serve() {
	b.options.Mesh.Handle(requestTopic, func(_ int, message json.RawMessage) {
		b.starting.Lock()
		defer b.starting.Unlock()
		var epoch int32
		if json.Unmarshal(message, &epoch) == nil && !b.isClosed && b.arenas[b.options.Mesh.Rank()] != nil {
			b.workers.Go(func() { b.allocate(epoch) })
		}
	})
	b.options.Mesh.HandleWith(giftTopic, func(home int, message json.RawMessage, file *os.File) {
		g, a := &gift{file: file}, b.arenas[home]
		if json.Unmarshal(message, g) != nil || a == nil || g.Epoch != b.epoch.Load() || !a.given.CompareAndSwap(nil, g) {
			_ = file.Close()
		}
	})
}

// allocate makes this rank's arena, unless it has, and hands it out.
func (b *Bulk) allocate(epoch int32) {
	b.allocating.Lock()
	defer b.allocating.Unlock()
	mesh := b.options.Mesh
	own, g := b.arenas[mesh.Rank()], &gift{Epoch: epoch}
	if own.given.Load() != nil || epoch != b.epoch.Load() {
		return
	}
	err := fault.Guard(func() (err error) { g.file, err = b.takeMemory(own.bytes); return err })
	for rank := range b.arenas {
		if rank == mesh.Rank() || !slices.ContainsFunc(own.inboxes, involving(rank)) {
			continue
		}
		if err == nil {
			err = mesh.NotifyWith(rank, giftTopic, g, g.file)
		}
		if err != nil {
			cause := fault.Remote.Errorf("%s has no memory for large calls: %v", mesh.Describe(mesh.Rank()), err)
			mesh.Notify(rank, giftTopic, gift{Epoch: g.Epoch, Trouble: fault.Blaming(cause, mesh.Locate(mesh.Rank()).Rank)})
		}
	}
	if err != nil {
		g.Trouble = fault.Flatten(err)
	}
	own.given.Store(g)
}

func (b *Bulk) takeMemory(bytes int) (file *os.File, err error) {
	total := bytes
	if m := b.multicast; m != nil {
		if err = m.fill(); err != nil {
			return nil, err
		}
		total += m.Bytes
	}
	if file, err = b.device.Share(device.OnDevice, bytes); err == nil {
		b.ownBytes.Store(int64(total))
	}
	return file, err
}

// Adopt ties multicast slots to this rank's arena, once both have memory. Every rank must use every arena, so that one
// which has furnished all its links knows that all have their copies.
func (b *Bulk) Adopt(slots *MulticastSlots) {
	b.allocating.Lock()
	defer b.allocating.Unlock()
	b.multicast = slots
	b.ownBytes.Add(int64(slots.Bytes))
}

// Everyone stands for all peers, as enqueue.AllSeats does.
const Everyone = -1

// Furnish gives the link to a peer its bulks, unless it has them. One goroutine at a time calls it, Release and Restore.
func (b *Bulk) Furnish(ctx context.Context, peer int) error {
	me, routes := b.options.Mesh.Rank(), b.options.Routes
	return b.furnish(ctx, func(home int) bool {
		return peer == Everyone || routes[me][peer].Home == home || routes[peer][me].Home == home
	})
}

func (b *Bulk) furnish(ctx context.Context, isNeeded func(home int) bool) error {
	mesh := b.options.Mesh
	isMissing := func(home int) bool { return b.arenas[home] != nil && b.arenas[home].unmap == nil && isNeeded(home) }
	for home, a := range b.arenas {
		if isMissing(home) && home != mesh.Rank() && a.given.Load() == nil {
			mesh.Notify(home, requestTopic, b.epoch.Load())
		}
	}
	if isMissing(mesh.Rank()) {
		b.allocate(b.epoch.Load())
	}
	for i := range b.arenas {
		if home := (mesh.Rank() + i) % len(b.arenas); isMissing(home) {
			if err := b.attach(ctx, home); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *Bulk) attach(ctx context.Context, home int) error {
	a := b.arenas[home]
	if err := b.options.Mesh.Await(ctx, home, "the first large call", func() bool { return a.given.Load() != nil }); err != nil {
		return err
	}
	g := a.given.Load()
	if g.Trouble != nil {
		return g.Trouble
	}
	defer g.file.Close()
	unmap, err := b.device.MapAt(a.address, g.file, uint64(a.bytes))
	if err == nil {
		a.unmap, a.wasMapped = unmap, true
	}
	return err
}

// OwnBytes is the size of this rank's arena and adopted slots, once they have been allocated, and also while they are released.
func (b *Bulk) OwnBytes() int64 { return b.ownBytes.Load() }

// Unreceived returns a peer that has yet to receive what this rank has put in a bulk, or -1. No call may be running.
func (b *Bulk) Unreceived() (int, error) {
	class := fifo.Exchange.With(fifo.Simple)
	for peer, link := range b.links {
		if peer == b.options.Mesh.Rank() {
			continue
		}
		var in, out fifo.Header
		if err := cmp.Or(b.device.Read(in.Bytes(), link.Inbox), b.device.Read(out.Bytes(), link.Outbox)); err != nil {
			return -1, err
		}
		next := uint32(in.Consumed[class].Load())
		if uint32(out.Ready[class][next%fifo.SimpleDepth].Flag.Load()>>32) == next+1 {
			return peer, nil
		}
	}
	return -1, nil
}

// Release gives the memory back. All ranks call it together, when no message is in it.
func (b *Bulk) Release() {
	b.allocating.Lock()
	defer b.allocating.Unlock()
	if b.epoch.Add(1); b.multicast != nil {
		b.multicast.Release()
	}
	for _, a := range b.arenas {
		if a == nil {
			continue
		}
		if g := a.given.Swap(nil); g != nil {
			_ = g.file.Close()
		}
		if a.unmap != nil {
			a.unmap()
			a.unmap = nil
		}
	}
}

// Reset is Release, and also forgets that there has been memory.
func (b *Bulk) Reset() {
	b.Release()
	b.ownBytes.Store(0)
	for _, a := range b.arenas {
		if a != nil {
			a.wasMapped = false
		}
	}
}

// Restore undoes Release, once all ranks have done that. The addresses are the same, so graphs stay valid.
func (b *Bulk) Restore(ctx context.Context) error {
	return b.furnish(ctx, func(home int) bool { return b.arenas[home].wasMapped })
}

func (b *Bulk) close() {
	b.starting.Lock()
	b.isClosed = true
	b.starting.Unlock()
	b.workers.Wait()
	b.Release()
	b.space.Unmap()
}
