package window

import (
	"slices"
	"time"

	"tutti/core/bootstrap"
)

const checkInterval = 50 * time.Millisecond

// watch fails the communicator if a wait cannot end. When the communicator ends, it ends every wait.
func (m *mailbox) watch() {
	defer m.drain()
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	var s stall
	for m.set.pause(ticker) {
		if health := m.set.options.Health; !health.HasFailed() {
			if err := m.check(&s); err != nil {
				health.Fail(err)
			}
		}
	}
}

// stall is a wait for late ranks during which nothing has moved.
type stall struct {
	late      []int
	progress  uint64
	since     time.Time
	hasWarned bool
}

func (m *mailbox) check(s *stall) error {
	world, first := m.set.options.World, int(m.set.World.Rank-m.set.LSA.Rank)
	var late []int
	progress := uint64(m.at(m.own(finished)).Load())
	defer m.markReplay()
	for peer := range m.ranks {
		// What a peer has sent before it left is delivered, so its departure is read first.
		departure := world.DepartureOf(first + peer)
		isAwaited, arrivals := m.awaits(peer)
		if progress += arrivals; isAwaited && departure != nil {
			return departure.Cause
		} else if isAwaited {
			late = append(late, first+peer)
		}
	}
	if len(late) == 0 || progress != s.progress || !slices.Equal(late, s.late) {
		*s = stall{late: late, progress: progress, since: time.Now()}
		return nil
	}
	patience, waited := world.Patience(), time.Since(s.since)
	if patience.Timeout > 0 && waited >= patience.Timeout {
		return patience.Exceeded("a one-sided call", late)
	}
	if waited >= bootstrap.WarnAfter && !s.hasWarned {
		s.hasWarned = true
		patience.Warn("a one-sided call", late)
	}
	return nil
}

// awaits reports whether a call needs more from a peer, and sums the peer's counts.
func (m *mailbox) awaits(peer int) (isAwaited bool, arrivals uint64) {
	for link := peer * channels; link < (peer+1)*channels; link++ {
		count := m.at(m.inbox(link, arrived)).Load()
		isAwaited, arrivals = isAwaited || int32(count-m.awaited[link].Load()) < 0, arrivals+uint64(count)
	}
	w, isStuck := m.stuckReplay()
	return isAwaited || isStuck && m.linkOf(w)/channels == peer, arrivals
}

// seen is a bit of replayAwaits that each check sets. A replay that moves on overwrites it.
const seen = 1

func (m *mailbox) markReplay() { m.at(m.own(replayAwaits)).Or(seen) }

// stuckReplay returns the word that a replay has waited for since the last check.
func (m *mailbox) stuckReplay() (_ word, isStuck bool) {
	named := m.at(m.own(replayAwaits))
	value := named.Load()
	w := word(value &^ seen)
	return w, w != 0 && value&seen != 0 && m.at(w).Load() == 0 && named.Load() == value
}

// drain lets every wait pass until no call or graph is left. It goes on doing so, since peers may
// store older counts, and replays clear what they have waited for.
func (m *mailbox) drain() {
	const shortest = 20 * time.Microsecond
	for pause := shortest; ; pause = min(2*pause, checkInterval) {
		if m.at(m.own(replayAwaits)).Load() > seen {
			pause = shortest
		}
		m.releaseWaits()
		// A call that has the mutex may still queue a wait. Later ones see that the communicator has ended.
		if m.mutex.TryLock() {
			isOver := !m.isCaptured() && (m.isIdle() || pause == checkInterval && m.isDead())
			if m.mutex.Unlock(); isOver {
				return
			}
		}
		time.Sleep(pause)
	}
}

func (m *mailbox) releaseWaits() {
	// On host memory a wait ends with an error instead.
	if !m.set.device.Info().IsGPU() {
		return
	}
	for link := range m.awaited {
		m.at(m.inbox(link, arrived)).Store(m.awaited[link].Load())
		m.at(m.inbox(link, pending)).Store(1)
		m.at(m.inbox(link, vacant)).Store(1)
	}
}
