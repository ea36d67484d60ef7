package bootstrap

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sort"
	"time"

	"tutti/core/bootstrap/switchboard"
	"tutti/core/config"
	"tutti/core/fault"
)

// Join returns once all ranks have come, and this one has their cards. ids is what Resolve returned,
// and no more than there are ranks: each one's root serves a block of them.
func Join(ctx context.Context, ids []ID, rank, ranks int, settings *config.Sockets, patience Patience) (*Mesh, error) {
	id := ids[0]
	n := newNode(*settings, meshKey(&id, settings), switchboard.RandomNumber())
	if ranks == 1 {
		alone := newCard(switchboard.Address{Machine: switchboard.ThisMachine(settings.HostID)}, n.service)
		return n.seat(id, 0, []card{alone}, patience), nil
	}
	var fixedRoot []netip.Addr
	if address, _ := id.address(); id[kindAt] == rootInRank0 {
		fixedRoot = address.IPs
	}
	board, err := boardFor(settings, fixedRoot)
	if err != nil {
		return nil, err
	}
	cards := make([]card, ranks)
	cards[rank] = newCard(board.Address(), n.service)
	m := n.seat(id, rank, cards, patience)
	n.listen(board)

	next, err := n.rendezvous(ctx, ids)
	if err == nil {
		err = m.gather(ctx, [][]byte{n.card(rank).wire(), next}, n.learn)
	}
	if err != nil && (next != nil || len(ids) > 1) {
		// This rank's card may have been handed out. Whoever has it must still hear why.
		m.Leave(Departure{Cause: m.passedOn(err)})
		_ = switchboard.Pause(ctx, 2*rumourLimit)
	}
	if err != nil {
		return nil, m.abandon(err)
	}
	// An id may be used again, and NCCL_COMM_ID's always is.
	n.id = id.derive(n.card(0).service)
	return m, nil
}

// meshKey is what ranks prove to each other. A root asks only for the id's secret, so that it can tell
// all ranks when they disagree on encryption.
func meshKey(id *ID, settings *config.Sockets) []byte {
	return sign(id.secret(), "mesh", settings.TLS, settings.PresharedKey)
}

// abandon ends a mesh whose init has failed, and returns the error.
func (m *Mesh) abandon(err error) error {
	m.Leave(Departure{Cause: m.passedOn(err)})
	m.Close()
	return err
}

// passedOn returns what other ranks are told of this one's failure in init. If it has its cause
// elsewhere, they get that first cause.
func (n *node) passedOn(err error) *fault.Error {
	if _, isVerdict := errors.AsType[verdict](err); isVerdict || fault.CodeOf(err) == fault.Remote {
		return clipped(fault.Flatten(err))
	}
	return clipped(&fault.Error{Code: fault.Remote, Message: n.describe(n.rank) + " failed in init: " + err.Error()})
}

// visitsFor returns the visit to the root of this rank's block. The first rank of a block also visits
// the root before, whose last rank needs its card.
func (n *node) visitsFor(ids []ID) (visits []*visit) {
	ranks := len(n.cards)
	own := sort.Search(len(ids), func(root int) bool { return firstOfBlock(root+1, ranks, len(ids)) > n.rank })
	roots := []int{own}
	if len(ids) > 1 && n.rank == firstOfBlock(own, ranks, len(ids)) {
		roots = append(roots, (own+len(ids)-1)%len(ids))
	}
	for _, root := range roots {
		visits = append(visits, &visit{node: n, id: ids[root], missing: make(chan []int, 1), arrival: arrival{
			Rank: n.rank, Ranks: ranks, Root: root, Roots: len(ids), Card: n.card(n.rank).wire(), Process: processName(),
			TLS: n.settings.TLS, KeyCheck: sign(n.key, "check"),
		}})
	}
	return visits
}

// rendezvous waits at the roots, and returns the next rank's card.
func (n *node) rendezvous(ctx context.Context, ids []ID) (next []byte, err error) {
	visits := n.visitsFor(ids)
	visiting, stop := context.WithCancel(ctx)
	results := make(chan error, len(visits))
	var visitors switchboard.Workers
	for i, v := range visits {
		visitors.Go(func() {
			results <- fault.Guard(func() error {
				wire, err := v.run(visiting)
				if err != nil || i > 0 {
					return err
				}
				// Connected at once, the next rank hears if this one fails at its other root.
				next = wire
				defer n.watch((n.rank + 1) % len(n.cards))
				return n.learn((n.rank+1)%len(n.cards), wire)
			})
		})
	}
	err = n.awaitRoots(ctx, visits, results)
	stop()
	visitors.Wait()
	failure := exited(n.describe(n.rank))
	if err != nil {
		failure = n.passedOn(err)
	}
	for _, v := range visits {
		v.end(failure)
	}
	return next, err
}

func (n *node) awaitRoots(ctx context.Context, visits []*visit, results <-chan error) (err error) {
	clock := n.patience.start("init", 0)
	defer clock.stop()
	for left := len(visits); left > 0 && err == nil; {
		select {
		case err = <-results:
			left--
		case <-clock.timer.C:
			var late []int
			overdue := time.Now().Add(lingerLimit)
			for _, v := range visits {
				late = append(late, v.late(ctx)...)
			}
			// A root that has just spoken its last word does not answer, and that word may be on its way.
			for len(late) == 0 && len(results) == 0 && time.Now().Before(overdue) {
				time.Sleep(time.Millisecond)
			}
			if len(late) == 0 && len(results) > 0 {
				clock.timer.Reset(lingerLimit)
			} else {
				late = slices.Compact(slices.Sorted(slices.Values(late)))
				err = clock.expire(listRanks(late), late...)
			}
		}
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
