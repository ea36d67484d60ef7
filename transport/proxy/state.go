package proxy

import (
	"errors"
	"io"
	"time"

	"tutti/core/fault"
	"tutti/core/health"
	"tutti/core/status"
	"tutti/transport/fifo"
)

// ending is why and when a link has ended. Nothing arrives after that.
type ending struct {
	cause error
	at    time.Time
}

func (p *Proxy) end(l *link, cause error) {
	isClosed := errors.Is(cause, io.EOF)
	if isClosed {
		cause = fault.Remote.Errorf("%s has closed its link", p.options.Mesh.Describe(l.Peer))
	} else if l.isConnected.Load() && l.Peer != fifo.Switch {
		cause = fault.Remote.Errorf("the link to %s has failed: %v", p.options.Mesh.Describe(l.Peer), cause)
	}
	if l.ending.CompareAndSwap(nil, &ending{cause, time.Now()}) && !isClosed {
		p.broken.CompareAndSwap(nil, l)
	}
}

func (l *link) state() health.Link {
	state := health.Link{Peer: l.Peer}
	if e := l.ending.Load(); e != nil {
		state.Ending, state.EndedAt = e.cause, e.at
	}
	return state
}

// Link implements health.Links.
func (p *Proxy) Link(seat int) (health.Link, bool) {
	p.directory.Lock()
	defer p.directory.Unlock()
	l := p.seated[seat]
	if seat == status.ProxySeat {
		return p.firstBusy()
	}
	if l == nil {
		return health.Link{}, false
	}
	state := l.state()
	if state.Mine, state.Theirs = &l.lanes[0].outbox.Calls, l.heard(); !l.IsExchange {
		state.Mine = &l.record.Load().Calls
	}
	return state, true
}

// firstBusy returns a link that has a message to send. The caller holds directory.
func (p *Proxy) firstBusy() (health.Link, bool) {
	p.polling.Lock()
	defer p.polling.Unlock()
	for _, l := range p.seated {
		if l.isBusy() {
			return l.state(), true
		}
	}
	return health.Link{}, false
}

// LastCall implements health.Links.
func (p *Proxy) LastCall(rank int) (last status.Words) {
	p.directory.Lock()
	defer p.directory.Unlock()
	for _, l := range p.seated {
		if l.Peer == rank && !l.IsExchange && l.heard().Newest().IsAfter(last) {
			last = l.heard().Newest()
		}
	}
	return last
}

// Broken implements health.Links.
func (p *Proxy) Broken() (health.Link, bool) {
	if l := p.broken.Load(); l != nil {
		return l.state(), true
	}
	return health.Link{}, false
}

// IsDrained reports whether every message that the executor has written has reached its peer's machine,
// or never can.
func (p *Proxy) IsDrained() bool {
	if !p.hasThread {
		p.Poll()
	}
	p.directory.Lock()
	defer p.directory.Unlock()
	p.polling.Lock()
	defer p.polling.Unlock()
	for _, l := range p.seated {
		if p.ctx.Err() == nil && l.Peer != fifo.Switch && l.ending.Load() == nil && p.options.Mesh.DepartureOf(l.Peer) == nil && !l.isDrained() {
			return false
		}
	}
	return true
}

func (l *link) isDrained() bool {
	isDrained := !l.isBusy()
	// What the peer has consumed, it has got.
	for i := range l.lanes {
		if l.lanes[i].credit != l.lanes[i].taken {
			for _, w := range l.ways {
				isDrained = isDrained && w.IsDrained()
			}
			break
		}
	}
	return isDrained
}
