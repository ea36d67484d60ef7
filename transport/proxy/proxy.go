// Package proxy stands in for the ranks of other nodes. It watches the outboxes that an executor writes,
// sends their messages and credits over a network, and writes what arrives to the inboxes.
//
// It needs nothing from the host thread, so a graph replay is like a call. Once a link is made, it calls
// no driver and allocates nothing.
package proxy

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"

	"tutti/core/bootstrap"
	"tutti/core/fault"
	"tutti/core/status"
	"tutti/device"
	"tutti/transport"
	"tutti/transport/bell"
	"tutti/transport/fifo"
)

// Options describes one rank's proxy.
type Options struct {
	Mesh    *bootstrap.Mesh
	Device  device.Device
	Network transport.Network
	// Ports is the network's, less what the settings forbid.
	Ports []transport.Port
	// IsPollFree says that a link's Progress makes no system call when nothing has come.
	IsPollFree bool
	SlotBytes  int
	// Meter counts the bytes that the proxy allocates on its GPU.
	Meter *atomic.Int64
	// Route says how to reach a peer.
	Route func(peer int) Route
}

// Route is this rank's side of the way to a peer.
type Route struct {
	// Ports gives the port of each of the link's ways. The peer has as many.
	Ports []int
	// Home is the rank of this node whose GPU holds the slots, or OnHost.
	Home int
}

// OnHost is the Home of slots in host memory.
const OnHost = -1

// Proxy serves one rank of one communicator.
type Proxy struct {
	options Options
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	bell    *bell.Bell
	// hasThread is set on a GPU. On host memory the calls themselves do the polling.
	hasThread bool

	// directory guards links and seated, and the start of workers.
	directory sync.Mutex
	links     map[fifo.Use]*link
	seated    map[int]*link
	// broken is the first link that has failed, and not just been closed by its peer.
	broken atomic.Pointer[link]

	// polling is held by the thread that moves data, and guards the rest.
	polling sync.Mutex
	// connected holds the links that move data, and ways their ways by the keys that the bell knows.
	connected []*link
	ways      []*way
}

const linkTopic = "link"

// Start starts a proxy. It makes no link yet.
func Start(options Options) (*Proxy, error) {
	b, err := bell.New()
	if err != nil {
		return nil, err
	}
	options.Meter = cmp.Or(options.Meter, new(atomic.Int64))
	p := &Proxy{options: options, bell: b, links: map[fifo.Use]*link{}, seated: map[int]*link{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	if p.hasThread = options.Device.Info().IsGPU(); p.hasThread {
		p.spawn(p.serve)
	} else if options.IsPollFree {
		p.spawn(p.attend)
	}
	// A peer's first send completes without this rank, as within a node.
	options.Mesh.Handle(linkTopic, func(from int, message json.RawMessage) {
		var use fifo.Use
		if json.Unmarshal(message, &use) == nil && use.Lanes > 0 && use.Lanes <= status.MaxLanes {
			use.Peer = from
			p.open(use)
		}
	})
	options.Mesh.Handle(loanTopic, p.handleLoan)
	return p, nil
}

// spawn starts a goroutine that Stop joins, unless Stop has begun. Its error shows as a broken link.
// The caller holds directory, or is Start.
func (p *Proxy) spawn(work func() error) {
	if p.ctx.Err() == nil {
		p.workers.Go(func() {
			if err := fault.Guard(work); err != nil {
				p.end(&link{Peer: fifo.Switch}, err)
			}
		})
	}
}

// open returns a link, which it starts to make if it is new.
func (p *Proxy) open(use fifo.Use) *link {
	p.directory.Lock()
	defer p.directory.Unlock()
	l := p.links[use]
	if l == nil {
		l = &link{Use: use, hasMemory: make(chan struct{})}
		p.links[use] = l
		p.spawn(func() error { p.connect(l); return nil })
	}
	return l
}

// Seat returns the seat of a link in an executor. It waits for no other node. The caller keeps the
// result, and calls it once for each use.
func (p *Proxy) Seat(use fifo.Use, executor device.Executor) (int, error) {
	l := p.open(use)
	if use.Peer != fifo.Switch {
		p.options.Mesh.Notify(use.Peer, linkTopic, use)
	}
	select {
	case <-l.hasMemory:
	case <-p.ctx.Done():
		return 0, fault.InvalidUsage.Errorf("the communicator has ended")
	}
	if l.memory == nil {
		return 0, l.ending.Load().cause
	}
	l.record.Store(executor.Status())
	seat, err := executor.Seat(l.memory.remote)
	if err == nil {
		p.directory.Lock()
		defer p.directory.Unlock()
		p.seated[seat] = l
	}
	return seat, err
}

// Stop ends all traffic. The memory stays, for kernels that still run.
func (p *Proxy) Stop() {
	p.directory.Lock()
	p.cancel()
	p.directory.Unlock()
	p.Wake()
	p.workers.Wait()
	p.polling.Lock()
	defer p.polling.Unlock()
	for _, l := range p.connected {
		l.disconnect()
	}
	p.connected, p.ways = nil, nil
}

// Close frees the memory, which no executor may still use.
func (p *Proxy) Close() {
	p.Stop()
	for _, l := range p.links {
		if l.memory != nil {
			l.memory.free()
		}
	}
	p.bell.Close()
}
