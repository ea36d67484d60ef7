package bootstrap

import (
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"tutti/core/bootstrap/switchboard"
	"tutti/core/fault"
)

// The kinds of frame on a pair's connection.
const (
	kindMessage = iota
	kindNotice
	kindRumour
	kindFarewell
	// kindFarewellHeard tells a rank on another machine that closing will lose nothing that it has sent.
	kindFarewellHeard
)

// maxFrameBytes leaves room for the lengths in an AllGather.
const maxFrameBytes = MaxMessageBytes + 4*MaxRanks

// peer is what a node knows of one rank, which may be its own. The node's mutex guards it, and the
// node's methods that take a peer need that held, except those that run as workers.
type peer struct {
	rank int
	// conn is set once. A peer that has left may still have it.
	conn          *switchboard.Conn
	inbox, outbox queue
	parked        []parkedStream
	departure     *Departure

	isDialing, isWriting bool
	// isDeaf is set when nothing more can be written.
	isDeaf bool
	// hasFarewell is set once this rank's farewell is queued, and hasHeard once the peer has read it.
	hasFarewell, hasHeard bool
	changed               chan struct{}
}

func (n *node) peer(rank int) *peer {
	if n.peers[rank] == nil {
		n.peers[rank] = &peer{rank: rank}
	}
	return n.peers[rank]
}

// nextChange returns a channel that the next signal closes.
func (p *peer) nextChange() <-chan struct{} {
	if p.changed == nil {
		p.changed = make(chan struct{})
	}
	return p.changed
}

func (p *peer) signal() {
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

// isFlushed reports whether all that was queued is with the kernel, or never will be.
func (p *peer) isFlushed() bool { return p.isDeaf || !p.isWriting && len(p.outbox.frames) == 0 }

func (p *peer) deafen() {
	p.isDeaf = true
	p.outbox.discard()
	p.signal()
}

// connect starts to dial, if that is needed and can be done. During Join a card may not be known yet.
func (n *node) connect(p *peer) {
	if p.conn == nil && !p.isDialing && p.departure == nil && p.rank != n.rank && n.cards[p.rank].process != nil && !n.isClosing {
		p.isDialing = true
		n.workers.Go(func() { n.dial(p) })
	}
}

// dial is a worker. A peer that declines is calling this rank, but may die before it gets through.
func (n *node) dial(p *peer) {
	for pause, isDone := time.Millisecond, false; !isDone; pause = min(2*pause, time.Second) {
		c, err := n.call(n.ctx, p.rank, greeting{})
		var departure *Departure
		if child := n.joining.Load(); child != nil && errors.Is(err, switchboard.ErrNoService) && child.mayStillCome(n.ctx, p.rank) {
			err, pause = nil, min(pause, 50*time.Millisecond)
		}
		if err != nil {
			departure = n.absence(p.rank, err)
		}
		var changed <-chan struct{}
		n.locked(func() {
			switch {
			case c != nil && (p.conn != nil || n.isClosed):
				c.Close()
			case c != nil:
				n.adopt(p, c)
			case err != nil && p.conn == nil:
				p.deafen()
				n.depart(p, departure)
			}
			isDone, changed = err != nil || p.conn != nil || n.isClosed, p.nextChange()
			p.isDialing = !isDone
		})
		if !isDone {
			select {
			case <-changed:
			case <-time.After(pause):
			}
		}
	}
}

func (n *node) adopt(p *peer, c *switchboard.Conn) {
	p.conn = c
	n.workers.Go(func() { n.read(p, c) })
	if n.firstLeaver != nil {
		n.post(p, n.firstLeaver.frame())
	}
	n.bidFarewell(p)
	n.startWriting(p)
	p.signal()
}

// post queues a frame, and takes over its file.
func (n *node) post(p *peer, f switchboard.Frame) {
	if p.isDeaf || n.isClosed || n.farewell != nil && (p.hasFarewell || p.conn == nil && !p.isDialing) || p.departure != nil {
		_ = f.File.Close()
		return
	}
	if !p.outbox.push(f) {
		n.cutOff(p, fault.Remote.Errorf("%s does not take its messages", n.cards[p.rank].describe(p.rank)))
	}
	n.connect(p)
	n.startWriting(p)
}

func (n *node) startWriting(p *peer) {
	if !p.isWriting && !p.isFlushed() && (p.conn != nil || p.rank == n.rank) && !n.isClosed {
		p.isWriting = true
		n.workers.Go(func() { n.write(p) })
	}
}

// write is a worker that empties the outbox. If the peer has gone, read finds out, after what that had sent.
func (n *node) write(p *peer) {
	for {
		var f switchboard.Frame
		var hasNext bool
		n.locked(func() {
			f, hasNext = p.outbox.pop()
			if p.isWriting = hasNext; !hasNext {
				p.signal()
			}
		})
		if !hasNext {
			return
		}
		var err error
		if p.rank == n.rank {
			err = n.dispatch(p, f)
		} else {
			err = p.conn.Write(f)
			_ = f.File.Close()
		}
		if isDisconnected(err) {
			n.locked(p.deafen)
		} else if err != nil {
			n.locked(func() { n.cutOff(p, fmt.Errorf("sending to rank %d: %w", p.rank, err)) })
		}
	}
}

func isDisconnected(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.ETIMEDOUT) || errors.Is(err, net.ErrClosed)
}

// read is a worker that lasts as long as the connection. It never waits for the rank's own code.
func (n *node) read(p *peer, c *switchboard.Conn) {
	var refusal error
	err := fault.Guard(func() error {
		for refusal == nil {
			f, err := c.Read(maxFrameBytes)
			if err != nil {
				return err
			}
			refusal = n.dispatch(p, f)
		}
		return refusal
	})
	who := n.describe(p.rank)
	switch {
	case refusal != nil || errors.Is(err, switchboard.ErrMalformed) || errors.Is(err, switchboard.ErrNoDescriptor) || fault.CodeOf(err) == fault.Internal:
		err = fmt.Errorf("reading from %s: %w", who, err)
	case errors.Is(err, syscall.ETIMEDOUT) || errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH):
		err = fault.Remote.Errorf("%s is out of reach: its machine has not answered for %v", who, switchboard.SilenceLimit)
	default:
		err = exited(who)
	}
	n.locked(func() { n.cutOff(p, err) })
}

// cutOff ends all traffic with a peer. The error is its departure, unless it has one.
func (n *node) cutOff(p *peer, err error) {
	if p.deafen(); p.conn != nil {
		// Closing waits for a read or write to return, which neither needs the mutex for.
		p.conn.Close()
	}
	n.depart(p, &Departure{Cause: fault.Flatten(err)})
}

var errOverflow = errors.New("too many of its messages are unread")

// dispatch acts on a frame, and takes over its file. It is called without the mutex.
func (n *node) dispatch(p *peer, f switchboard.Frame) (err error) {
	if f.Kind == kindNotice {
		defer n.locked(p.signal)
		return n.notices.deliver(p.rank, f)
	}
	if f.Kind != kindMessage {
		_ = f.File.Close()
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	defer p.signal()
	switch f.Kind {
	case kindMessage:
		if !p.inbox.push(f) {
			return errOverflow
		}
	case kindRumour, kindFarewell:
		return n.hearOfLeaving(p, f)
	case kindFarewellHeard:
		p.hasHeard = true
	default:
		return switchboard.ErrMalformed
	}
	return nil
}

// queue holds a bounded number of frames, and owns their files.
type queue struct {
	frames []switchboard.Frame
	bytes  int
}

const (
	maxQueuedFrames = 1 << 18
	maxQueuedBytes  = 4 * maxFrameBytes
)

func (q *queue) push(f switchboard.Frame) bool {
	if len(q.frames) == maxQueuedFrames || q.bytes+len(f.Body) > maxQueuedBytes {
		_ = f.File.Close()
		return false
	}
	q.frames, q.bytes = append(q.frames, f), q.bytes+len(f.Body)
	return true
}

func (q *queue) pop() (f switchboard.Frame, isThere bool) {
	if len(q.frames) == 0 {
		return f, false
	}
	f, q.frames[0] = q.frames[0], f
	q.frames, q.bytes = q.frames[1:], q.bytes-len(f.Body)
	return f, true
}

func (q *queue) discard() {
	for _, f := range q.frames {
		_ = f.File.Close()
	}
	*q = queue{}
}
