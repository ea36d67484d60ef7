package tcp

import (
	"sync"
	"sync/atomic"
	"time"

	"tutti/core/fault"
	"tutti/transport"
	"tutti/transport/bell"
)

// event is a frame that a bulk socket has sent or received, or the end of the socket.
type event struct {
	transport.Frame
	from       *bulk
	hasArrived bool
	failure    error
}

// bulk is a socket that a carrier reads and writes. It is the transport.Sink of that thread.
type bulk struct {
	*socket
	link    *link
	carrier *carrier
	queue   chan transport.Frame
	// unsent counts the frames not yet reported as sent. It is the link's own.
	unsent int
}

func (b *bulk) Sent(f *transport.Frame)    { b.report(event{Frame: *f, from: b}) }
func (b *bulk) Arrived(f *transport.Frame) { b.report(event{Frame: *f, hasArrived: true}) }

func (b *bulk) report(e event) {
	select {
	case b.link.events <- e:
		b.link.wake()
	case <-b.link.stop:
	}
}

// carrier is a thread that serves one bulk socket, or a few, of each link.
type carrier struct {
	bell   *bell.Bell
	lender *lender
	// mutex is held while the thread moves data. served is keyed by descriptor.
	mutex     sync.Mutex
	served    map[int]*bulk
	next      transport.Frame
	isStopped atomic.Bool
	stopped   chan struct{}
}

func startCarrier() (*carrier, error) {
	b, err := bell.New()
	if err != nil {
		return nil, err
	}
	c := &carrier{bell: b, lender: newLender(), served: map[int]*bulk{}, stopped: make(chan struct{})}
	go c.run()
	return c, nil
}

func (c *carrier) stop() {
	c.isStopped.Store(true)
	c.bell.Ring()
	<-c.stopped
	c.bell.Close()
	c.lender.close()
}

func (c *carrier) add(b *bulk) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	b.carrier, b.lender, c.served[b.fd] = c, c.lender, b
	return c.bell.Watch(b.fd, b.fd)
}

func (c *carrier) remove(b *bulk) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.bell.Ignore(b.fd)
	delete(c.served, b.fd)
}

// A carrier spins for busyTime after anything has moved, since waking takes as long as a message does.
const busyTime = 500 * time.Microsecond

func (c *carrier) run() {
	defer close(c.stopped)
	bell.OwnThread()
	var hasMoved, isBlocked bool
	poll := func() error { hasMoved, isBlocked = c.poll(); return nil }
	for lastMoved := (time.Time{}); !c.isStopped.Load(); {
		if err := fault.Guard(poll); err != nil {
			c.fail(err)
			return
		}
		switch idle := time.Since(lastMoved); {
		case hasMoved:
			lastMoved = time.Now()
		case idle < busyTime:
			bell.Yield()
		case isBlocked:
			c.bell.Await(min(idle/8, 10*time.Millisecond))
		default:
			c.bell.Await(time.Hour)
		}
	}
}

func (c *carrier) fail(err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, b := range c.served {
		b.report(event{failure: err})
	}
}

// poll also reports whether some socket has no room for what it must send.
func (c *carrier) poll() (hasMoved, isBlocked bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, b := range c.served {
		for hasMoved = b.flush(b) || hasMoved; b.isFree() && len(b.queue) > 0; hasMoved = true {
			c.next = <-b.queue
			b.send(&c.next)
			b.flush(b)
		}
		isBlocked = isBlocked || !b.isFree()
	}
	for _, ready := range c.bell.Readable() {
		b := c.served[int(ready.Fd)]
		if b == nil {
			continue
		}
		if hasMoved = b.read(b) || hasMoved; b.failure != nil {
			c.bell.Ignore(b.fd)
			b.report(event{failure: b.failure})
		}
	}
	return hasMoved, isBlocked
}
