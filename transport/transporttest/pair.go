package transporttest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"tutti/transport"
)

const (
	// patience is how long nothing may move before a case fails.
	patience = 30 * time.Second
	// moment is how long a case watches for what must not happen.
	moment = 50 * time.Millisecond
)

// pair is both ends of a link. One goroutine drives them.
type pair struct {
	a, b *side
	ends [2]transport.End
}

func newPair(t *testing.T, lanes, slotBytes int, seed uint64) *pair {
	p := &pair{ends: Ends(t, lanes, slotBytes)}
	p.a, p.b = newSide(&p.ends[0], 2*seed), newSide(&p.ends[1], 2*seed+1)
	p.a.peer, p.b.peer = p.b, p.a
	t.Cleanup(p.a.close)
	t.Cleanup(p.b.close)
	return p
}

func (p *pair) connect(ctx context.Context, networks [2]transport.Network) error {
	links, err := Connect(ctx, networks, p.ends)
	if err == nil {
		p.a.link, p.b.link = links[0], links[1]
	}
	return err
}

func connected(t *testing.T, networks [2]transport.Network, lanes, slotBytes int) *pair {
	p := newPair(t, lanes, slotBytes, 0)
	check(t, p.connect(t.Context(), networks))
	return p
}

func (p *pair) step() bool {
	hasMoved := p.a.step()
	return p.b.step() || hasMoved
}

func (p *pair) isDone() bool { return p.a.isDone() && p.b.isDone() }

// until repeats a step until a goal is reached, and fails if a link does so first.
func (p *pair) until(goal func() bool, step func() bool) error {
	for lastMove := time.Now(); p.a.breach == nil && p.b.breach == nil && !goal(); {
		if err := errors.Join(p.a.failure, p.b.failure); err != nil {
			return fmt.Errorf("%w, with %s", err, p.describe())
		}
		if step() {
			lastMove = time.Now()
		} else if idle := time.Since(lastMove); idle > patience {
			return fmt.Errorf("nothing moves, with %s", p.describe())
		} else if idle > time.Millisecond {
			time.Sleep(100 * time.Microsecond)
		} else {
			runtime.Gosched()
		}
	}
	return errors.Join(p.a.breach, p.b.breach)
}

func (p *pair) describe() string {
	return fmt.Sprintf("%d and %d frames not yet Sent, and %d and %d not yet Arrived", p.a.unread, p.b.unread, p.a.onWay, p.b.onWay)
}

// exchange sends in both directions at once, until all has arrived and both links are drained.
func (p *pair) exchange(messages, bare int) error {
	p.a.plan(messages, bare)
	p.b.plan(messages, bare)
	err := p.until(func() bool { return p.isDone() && p.a.link.IsDrained() && p.b.link.IsDrained() }, p.step)
	if err == nil && (!p.a.isClean() || !p.b.isClean()) {
		return errors.New("the slots were written outside the messages")
	}
	return err
}

// linger lets one side run alone for a moment. Its link may fail.
func (s *side) linger() error {
	for start := time.Now(); time.Since(start) < moment; time.Sleep(100 * time.Microsecond) {
		s.step()
	}
	return s.breach
}
