package proxy

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/transport"
	"tutti/transport/fifo"
)

// connect makes a link: first its memory, which is all that the executor needs, and then its ways.
func (p *Proxy) connect(l *link) {
	mesh, route := p.options.Mesh, p.options.Route(l.Peer)
	if !p.furnish(l, route) {
		return
	}
	ways, err := p.connectWays(route.Ports, l.memory.slots, l.Peer, func(way int) (string, bool) {
		return fmt.Sprint("link ", l.IsExchange, l.Lanes, way), mesh.Rank() < l.Peer
	})
	if err != nil {
		p.end(l, fault.CodeOf(err).Errorf("%s could not make its link to %s: %v", mesh.Describe(mesh.Rank()), mesh.Describe(l.Peer), err))
		p.adopt(l, nil, nil)
		return
	}
	mesh.Patience().Log.Info(diag.Net, "rank %d has a link of %d lanes to rank %d via NET/%s/%v%s",
		mesh.Rank(), l.Lanes, l.Peer, p.options.Network.Name(), route.Ports, l.memory.label)
	p.adopt(l, ways, nil)
}

// furnish gives a link its memory, or ends it.
func (p *Proxy) furnish(l *link, route Route) bool {
	defer close(l.hasMemory)
	memory, err := p.allocate(l.Lanes, route)
	if err != nil {
		p.end(l, fmt.Errorf("%s could not make a link to another node: %w", p.options.Mesh.Describe(p.options.Mesh.Rank()), err))
		return false
	}
	l.attach(memory)
	return true
}

// connectWays connects through several ports at once. role gives a way's name, and transport.End's IsFirst.
func (p *Proxy) connectWays(ports []int, slots transport.Slots, peer int, role func(way int) (string, bool)) ([]*way, error) {
	ways, errs := make([]*way, len(ports)), make([]error, len(ports))
	var connecting sync.WaitGroup
	for i, port := range ports {
		w := new(way)
		name, isFirst := role(i)
		end := transport.End{
			Port: port, Slots: slots, IsFirst: isFirst,
			Open: func(ctx context.Context, index int) (transport.Stream, error) {
				return p.options.Mesh.Open(ctx, peer, fmt.Sprint(name, " ", index))
			},
			Wake: func() { w.isDue.Store(true); p.Wake() },
		}
		ways[i] = w
		connecting.Go(func() {
			errs[i] = fault.Guard(func() (err error) { w.Link, err = p.options.Network.Connect(p.ctx, end); return err })
		})
	}
	connecting.Wait()
	if err := cmp.Or(errs...); err != nil {
		closeWays(ways)
		return nil, err
	}
	return ways, nil
}

func closeWays(ways []*way) {
	for _, w := range ways {
		if w.Link != nil {
			w.Close()
		}
	}
}

// adopt lets a link move data.
func (p *Proxy) adopt(l *link, ways []*way, team transport.Team) {
	p.polling.Lock()
	defer p.polling.Unlock()
	l.ways, l.team = ways, team
	for _, w := range ways {
		w.isWatched = w.Descriptor() >= 0 && p.bell.Watch(w.Descriptor(), len(p.ways)) == nil
		p.ways = append(p.ways, w)
	}
	p.connected = append(p.connected, l)
	l.isConnected.Store(true)
	p.Wake()
}

// JoinSwitch makes the link to a switch. All members call it together, and before any Seat for it.
// Each call's first message is in firstLane.
func (p *Proxy) JoinSwitch(ctx context.Context, through transport.Switch, member transport.Member, lanes, firstLane int, route Route) error {
	l := &link{Peer: fifo.Switch, Lanes: lanes, nextLane: firstLane, hasMemory: make(chan struct{})}
	p.directory.Lock()
	p.links[l.Use] = l
	p.directory.Unlock()
	if !p.furnish(l, route) {
		return l.ending.Load().cause
	}
	member.Port, member.Slots = route.Ports[0], l.memory.slots
	team, err := through.Join(ctx, member)
	if err == nil {
		p.adopt(l, nil, team)
	}
	return err
}
