package window

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"tutti/core/fault"
	"tutti/device"
	"tutti/device/host"
)

const (
	// maxAwaited keeps counts far from half their range, where comparing them goes wrong.
	maxAwaited = 1 << 24
	// maxAwaitedInGraph bounds the nodes of one wait.
	maxAwaitedInGraph = 1024
)

// Call is a one-sided call that has been checked: a signal, after a copy if it has bytes, or a wait.
type Call struct {
	Stream device.Stream
	// link is the board's.
	link int
	// count is the number of signals to wait for, or 0.
	count uint32
	// copy writes to region.
	copy   device.Step
	region *region
}

// IsWait reports whether the call waits for signals.
func (c *Call) IsWait() bool { return c.count > 0 }

// Channel names the signals between this rank and a peer that are counted together.
type Channel struct{ Peer, Index, Context int32 }

// Signal returns the call that sends a signal.
func (s *Set) Signal(to Channel, stream device.Stream) (Call, error) {
	lsaRank, isNear, err := s.lsaRankOf(to.Peer)
	switch {
	case err != nil:
	case !isNear:
		err = fault.InvalidUsage.Errorf("peer %d is outside this rank's LSA team: one-sided calls do not cross the network", to.Peer)
	case to.Index < 0 || to.Index >= signalIndices:
		err = fault.InvalidArgument.Errorf("sigIdx %d is not from 0 to %d", to.Index, signalIndices-1)
	case to.Context < 0 || to.Context >= contexts:
		err = fault.InvalidArgument.Errorf("ctx %d is not from 0 to %d", to.Context, contexts-1)
	}
	return Call{Stream: stream, link: int(lsaRank*channels + to.Context*signalIndices + to.Index)}, err
}

// Put returns the call that copies to a peer's window, and then sends a signal.
func (s *Set) Put(to Channel, stream device.Stream, source uintptr, bytes uint64, handle uintptr, offset uint64) (Call, error) {
	c, err := s.Signal(to, stream)
	if err != nil {
		return c, err
	}
	w, err := s.Window("peerWin", handle)
	if err != nil {
		return c, err
	}
	c.copy, c.region = device.Step{Action: device.Copy, Source: source, Value: bytes}, w.region
	c.copy.Address, err = w.LSAAddress(int32(c.link/channels), offset, bytes)
	return c, err
}

// Wait returns the call that waits for the next signals.
func (s *Set) Wait(from Channel, stream device.Stream, count int32) (Call, error) {
	c, err := s.Signal(from, stream)
	if c.count = uint32(count); err == nil && (count < 1 || count > maxAwaited) {
		err = fault.InvalidArgument.Errorf("opCnt %d is not from 1 to %d", count, maxAwaited)
	}
	return c, err
}

// mailbox queues a rank's one-sided calls. Outside graphs they run in order, whatever their streams.
type mailbox struct {
	board
	set *Set
	// interruption is failure, as a value that is made once.
	interruption func() error
	// issued is what the board's count of finished batches will reach.
	issued atomic.Uint64
	// awaited holds, for each link, the total of signals that calls outside graphs have waited for.
	awaited []atomic.Uint32

	// mutex is held while calls are queued, and guards the rest.
	mutex      sync.Mutex
	sent       []uint32
	lastStream uint64
	steps      []device.Step
}

func (s *Set) shareMailbox(ctx context.Context) (_ *mailbox, trouble, err error) {
	links := s.LSA.Ranks * channels
	m := &mailbox{ranks: int(s.LSA.Ranks), set: s, awaited: make([]atomic.Uint32, links), sent: make([]uint32, links)}
	m.interruption = m.failure
	trouble, err = m.share(ctx, s)
	return m, trouble, err
}

func (m *mailbox) failure() error {
	return cmp.Or(context.Cause(m.set.ctx), m.set.options.Health.Err())
}

func (m *mailbox) own(w word) word { return m.header(m.set.LSA.Rank, w) }

func (m *mailbox) inbox(link int, l lane) word { return m.lane(m.set.LSA.Rank, link, l) }

// outbox is the peer's inbox for this rank.
func (m *mailbox) outbox(link int, l lane) word {
	return m.lane(int32(link/channels), int(m.set.LSA.Rank)*channels+link%channels, l)
}

func (m *mailbox) graphsAt() uintptr { return m.onHost.Address + uintptr(m.own(liveGraphs)) }

func (m *mailbox) isCaptured() bool { return host.At[atomic.Int64](m.graphsAt()).Load() > 0 }

// hasFinished reports whether a batch has ended.
func (m *mailbox) hasFinished(batch uint64) bool {
	done := m.at(m.own(finished)).Load()
	issued := m.issued.Load()
	return batch <= issued-uint64(uint32(issued)-done)
}

func (m *mailbox) isIdle() bool { return m.hasFinished(m.issued.Load()) }

func (m *mailbox) isDoneWith(r *region) bool {
	return m.hasFinished(r.lastPut) && (!r.isCaptured || !m.isCaptured())
}

// isDead reports whether the GPU's context has failed or is gone, so that nothing runs in it.
func (m *mailbox) isDead() bool {
	_, err := m.set.device.Capacity()
	return err != nil
}

// Run queues calls in order. The Set must be prepared.
func (s *Set) Run(calls []Call) error {
	g := s.ground.Load()
	if g.refusal != nil {
		return g.refusal
	}
	m := g.mailbox
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for len(calls) > 0 {
		n := 1
		for n < len(calls) && calls[n].Stream == calls[0].Stream {
			n++
		}
		if err := m.runBatch(calls[0].Stream, calls[:n]); err != nil {
			return err
		}
		calls = calls[n:]
	}
	return nil
}

func (m *mailbox) runBatch(stream device.Stream, calls []Call) error {
	if err := m.failure(); err != nil {
		return err
	}
	id, isCaptured, err := m.set.device.Inspect(stream)
	if err == nil {
		err = m.admit(calls, isCaptured)
	}
	if err != nil {
		return err
	}
	m.steps = m.steps[:0]
	if isCaptured {
		err = m.capture(stream, calls)
	} else {
		err = m.issue(stream, id, calls)
	}
	// After a batch that was queued in part, the counts are out of step for good.
	if err != nil && m.set.ctx.Err() == nil {
		m.set.options.Health.Fail(err)
	}
	return err
}

// admit keeps the regions that a batch writes to from being released.
func (m *mailbox) admit(calls []Call, isCaptured bool) error {
	m.set.mutex.Lock()
	defer m.set.mutex.Unlock()
	for _, c := range calls {
		if isCaptured && c.count > maxAwaitedInGraph {
			return fault.InvalidArgument.Errorf("opCnt %d is more than %d, the most in a graph", c.count, maxAwaitedInGraph)
		}
		if c.region == nil {
			continue
		}
		if err := c.region.checkHeld(); err != nil {
			return err
		}
		if isCaptured {
			c.region.isCaptured = true
		} else {
			c.region.lastPut = m.issued.Load() + 1
		}
	}
	return nil
}

func (m *mailbox) add(action device.Action, w word, value uint32) {
	m.steps = append(m.steps, m.step(action, w, value))
}

func (m *mailbox) addCopy(c *Call) {
	if c.copy.Value > 0 {
		m.steps = append(m.steps, c.copy)
	}
}

func (m *mailbox) issue(stream device.Stream, id uint64, calls []Call) error {
	if id != m.lastStream && !m.isIdle() {
		m.add(device.Await, m.own(finished), uint32(m.issued.Load()))
	}
	m.lastStream = id
	for i := range calls {
		if c := &calls[i]; c.IsWait() {
			m.add(device.Await, m.inbox(c.link, arrived), m.awaited[c.link].Add(c.count))
		} else {
			m.sent[c.link]++
			m.addCopy(c)
			m.add(device.Store, m.outbox(c.link, arrived), m.sent[c.link])
		}
	}
	err := fault.Guard(func() error { return m.set.device.Queue(stream, m.steps, m.interruption) })
	// Even part of a batch is counted, since it may be running.
	m.steps = m.steps[:0]
	m.add(device.Store, m.own(finished), uint32(m.issued.Add(1)))
	if endErr := m.set.device.Queue(stream, m.steps, m.interruption); endErr != nil {
		m.issued.Add(^uint64(0))
		return cmp.Or(err, endErr)
	}
	return err
}

func (m *mailbox) capture(stream device.Stream, calls []Call) error {
	if err := m.set.device.CountGraph(stream, m.graphsAt()); err != nil {
		return err
	}
	for i := range calls {
		c := &calls[i]
		for range c.count {
			m.addTaking(m.inbox(c.link, pending))
			m.add(device.Store, m.outbox(c.link, vacant), 1)
		}
		if !c.IsWait() {
			m.addTaking(m.inbox(c.link, vacant))
			m.addCopy(c)
			m.add(device.Store, m.outbox(c.link, pending), 1)
		}
	}
	return m.set.device.Queue(stream, m.steps, m.interruption)
}

// addTaking waits for a word to be set, and clears it. It is 0 and named as awaited only during the wait.
func (m *mailbox) addTaking(w word) {
	m.add(device.Store, m.own(replayAwaits), uint32(w))
	m.add(device.Await, w, 1)
	m.add(device.Store, m.own(replayAwaits), 0)
	m.add(device.Store, w, 0)
}
