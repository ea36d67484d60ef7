package verbs

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"tutti/core/fault"
	"tutti/core/inherit"
	"tutti/transport"
	"tutti/transport/verbs/ibv"
)

// The descriptor is made to wait for the next completion only once a link has been quiet for a while. Until then it
// stays readable, so a busy link costs no interrupt and no system call.
const (
	quietTime    = 200 * time.Microsecond
	pollsPerLook = 8 // at the clock
)

type link struct {
	// name describes both ends.
	name      string
	slots     transport.Slots
	region    *region
	peerSlots ibv.Remote
	frames    *frames

	cq         *ibv.CQ
	idlePolls  int
	quietSince time.Time
	wake       func()

	// queues holds all that were made. Of these, data carry messages, and control, unless nil, the other frames.
	queues, data []*queue
	control      *queue
	turn         int
	splits       bool
	// parts holds, for each slot, how many parts of a split message have yet to complete.
	parts []uint8
	flush flush

	// These count sends, each of which is a frame or one part of it.
	posted, completed, received uint64
	// failure is the first. It is held back until all that came before it has been reported, and then isOver.
	failure error
	isOver  bool

	stream   transport.Stream
	watcher  sync.WaitGroup
	farewell atomic.Pointer[farewell]
}

// farewell is how the peer's stream ended.
type farewell struct {
	// sends have reached this machine, though their completions may still be on the way.
	sends uint64
	err   error
}

// watch listens for the peer's end, of which a queue pair that only receives would never learn.
func (l *link) watch() {
	l.watcher.Go(func() {
		f := &farewell{err: io.EOF}
		_ = fault.Guard(func() error {
			err := binary.Read(l.stream, binary.LittleEndian, &f.sends)
			if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
				f.err = l.blame(fault.Remote.Errorf("the peer is lost: %v", err))
			}
			l.farewell.Store(f)
			l.wake()
			return nil
		})
	})
}

func (l *link) blame(err error) error { return fmt.Errorf("RDMA link from %s: %w", l.name, err) }

func (l *link) fail(err error) {
	if err != nil && l.failure == nil {
		l.failure = l.blame(err)
	}
}

func (l *link) Progress(sink transport.Sink) (hasMoved bool, err error) {
	if l.isOver {
		return false, l.failure
	}
	farewell := l.farewell.Load() // before the poll, which then finds all that the peer's end followed
	isArming := l.isQuiet()
	if isArming {
		l.fail(l.cq.Rearm())
	}
	completions, err := l.cq.Poll()
	l.fail(err)
	for i := range completions {
		l.complete(&completions[i], sink)
	}
	l.startFlush()
	switch {
	case len(completions) > 0:
		if l.idlePolls = 0; isArming || farewell != nil {
			l.wake() // The descriptor may not tell of what is left.
		}
		return true, nil
	case l.flush.covered > 0 && err == nil:
		return false, nil
	case farewell != nil && l.received >= farewell.sends:
		l.failure = farewell.err // Sends fail once the peer has gone, which is not the network's fault.
	}
	l.isOver = l.failure != nil
	return false, l.failure
}

// isQuiet counts a poll. It is true once in each quietTime without a completion.
func (l *link) isQuiet() bool {
	if l.idlePolls++; l.idlePolls%pollsPerLook != 0 {
		return false
	}
	now, isFirstLook := time.Now(), l.idlePolls == pollsPerLook
	if !isFirstLook && now.Sub(l.quietSince) < quietTime {
		return false
	}
	l.quietSince = now
	return !isFirstLook
}

func (l *link) complete(c *ibv.WC, sink transport.Sink) {
	w := workOf(c.WRID)
	if c.Status != ibv.WCSuccess && l.failure == nil {
		l.fail(fault.Remote.Errorf("a %s failed: %v (status %d, vendor's error %#x)", kindNames[w.kind], c.Status, c.Status, c.VendorErr))
	}
	switch {
	case w.kind == flushing:
		l.endFlush(c.Status == ibv.WCSuccess, sink)
	case c.Status != ibv.WCSuccess:
	case w.kind == sending:
		l.endSend(w, sink)
	default:
		l.receive(w, c, sink)
	}
}

// isWhole counts a part of the message in the slot at an offset, and reports whether it was the last.
func (l *link) isWhole(offset, parts int) bool {
	if parts == 1 {
		return true
	}
	left := l.partsAt(offset)
	*left = cmp.Or(*left, uint8(parts)) - 1
	return *left == 0
}

func (l *link) partsAt(offset int) *uint8 { return &l.parts[offset/l.slots.SlotBytes] }

func (l *link) IsDrained() bool { return l.completed == l.posted }

func (l *link) Descriptor() int { return l.cq.Descriptor() }

func (l *link) Close() {
	// The peer hears this before its sends fail. It cannot block: the stream's buffer is empty.
	_ = binary.Write(l.stream, binary.LittleEndian, l.completed)
	l.free()
	inherit.Close(l.stream)
	l.watcher.Wait()
}

// free also takes a link that was only partly made.
func (l *link) free() {
	for _, q := range l.queues {
		q.Close()
	}
	if l.flush.qp != nil {
		l.flush.qp.Close()
	}
	if l.cq != nil {
		l.cq.Close()
	}
	if l.frames != nil {
		l.frames.close()
	}
	if l.region != nil {
		regions.release(l.region)
	}
}
