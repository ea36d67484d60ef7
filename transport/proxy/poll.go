package proxy

import (
	"time"

	"tutti/transport/bell"
)

// The proxy spins for busyTime after anything has moved. Then it sleeps for a share of the time that it
// has been idle, which bounds what it adds to a graph replay, the one thing that cannot wake it.
const (
	busyTime     = 2 * time.Millisecond
	sleepShare   = 32
	longestSleep = 4 * time.Millisecond
)

// fewWays is as many as it pays to poll one by one, rather than to ask which have something.
const fewWays = 8

// Wake implements device.Proxy.
func (p *Proxy) Wake() { p.bell.Ring() }

// Poll implements device.Proxy.
func (p *Proxy) Poll() (hasMoved bool) {
	if !p.polling.TryLock() {
		return false
	}
	defer p.polling.Unlock()
	hasMoved = p.send(false)
	isThrifty := !p.options.IsPollFree && len(p.ways) > fewWays
	if isThrifty {
		for _, event := range p.bell.Readable() {
			if event.Fd >= 0 {
				p.ways[event.Fd].isDue.Store(true)
			}
		}
	}
	return p.progress(isThrifty) || hasMoved
}

func (p *Proxy) send(isIdle bool) (hasMoved bool) {
	for _, l := range p.connected {
		hasMoved = l.send(isIdle) || hasMoved
	}
	return hasMoved
}

func (p *Proxy) progress(isThrifty bool) (hasMoved bool) {
	for _, l := range p.connected {
		if l.ending.Load() == nil {
			moved, err := l.progress(p.bell, isThrifty)
			if hasMoved = hasMoved || moved; err != nil {
				p.end(l, err)
				l.abandon(p.bell)
			}
		}
	}
	return hasMoved
}

// Flush implements device.Proxy.
func (p *Proxy) Flush() {
	p.flush(false)
}

func (p *Proxy) flush(isIdle bool) {
	if p.polling.TryLock() {
		defer p.polling.Unlock()
		p.send(isIdle)
	}
}

// Sleep implements device.Proxy. It ends with a look at every way, since some may have more to write.
func (p *Proxy) Sleep(limit time.Duration) {
	if p.flush(true); !p.bell.Await(limit) && p.polling.TryLock() {
		defer p.polling.Unlock()
		p.progress(false)
	}
}

func (p *Proxy) serve() error {
	bell.OwnThread()
	// A plugin may call the driver.
	if p.options.IsPollFree {
		leave, err := p.options.Device.Enter()
		if err != nil {
			return err
		}
		defer leave()
	}
	for lastMoved := time.Now(); p.ctx.Err() == nil; {
		if wasRung := p.bell.Take(); p.Poll() || wasRung {
			lastMoved = time.Now()
		} else if idle := time.Since(lastMoved); idle < busyTime {
			bell.Yield()
		} else {
			p.Sleep(min(idle/sleepShare, longestSleep))
		}
	}
	return nil
}

// attend polls now and then between calls on host memory, since a plugin's peer may need an answer.
func (p *Proxy) attend() error {
	for ticker := time.NewTicker(4 * longestSleep); ; {
		select {
		case <-p.ctx.Done():
			return nil
		case <-ticker.C:
			for p.Poll() {
			}
		}
	}
}
