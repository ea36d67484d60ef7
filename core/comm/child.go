package comm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"tutti/core/bootstrap"
	"tutti/core/fault"
	"tutti/enqueue"
	"tutti/graph/algo"
)

// NoColor is the color of a rank that takes part in a split and joins no child.
const NoColor = -1

type splitChoice struct{ Color, Key int }

// Split returns the job that makes this rank's child. All ranks run it together. deliver gets the
// child, or nil, before the parent stops being in progress.
func (c *Comm) Split(color, key int, cfg Config, deliver func(*Comm)) (enqueue.Job, error) {
	if _, err := c.Queue(); err != nil {
		return enqueue.Job{}, err
	}
	t := c.takeTurn(true)
	var child *Comm
	return c.job(func() (err error) {
		// The all-gather then tells each member that the others take calls.
		place := c.parts.Load().mesh.NewChild(fmt.Sprint("split ", t.number))
		defer place.Close()
		var choices []splitChoice
		err = c.consult(t, func(mesh *bootstrap.Mesh) (err error) {
			choices, err = bootstrap.AllGather(c.ctx, mesh, splitChoice{color, key})
			return err
		})
		if err == nil && color != NoColor {
			child, err = c.bear(orderOf(choices, color), place.Join, cfg)
		}
		return err
	}, func(error) {
		t.passOn()
		deliver(child)
	}), nil
}

// bear makes the communicator of some of this one's ranks.
func (c *Comm) bear(members []int, join func(context.Context, []int, bootstrap.Patience) (*bootstrap.Mesh, error), cfg Config) (*Comm, error) {
	child := New(c.id, slices.Index(members, c.rank), len(members), c.device, cfg, c.settings)
	child.meeting = func(patience bootstrap.Patience) (*bootstrap.Mesh, error) { return join(child.ctx, members, patience) }
	defer context.AfterFunc(c.ctx, func() { child.cancel(context.Cause(c.ctx)) })()
	if err := child.create(); err != nil {
		return nil, err
	}
	return child, nil
}

// orderOf lists the parent's ranks of one color by key, and then by rank.
func orderOf(choices []splitChoice, color int) []int {
	var order []int
	for rank, choice := range choices {
		if choice.Color == color {
			order = append(order, rank)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(choices[a].Key, choices[b].Key) })
	return order
}

var errShrunk = fault.InvalidUsage.Errorf("comm was shrunk with NCCL_SHRINK_ABORT, and takes no more calls")

// Shrink is Split for the ranks that are not excluded, which alone call it. It needs nothing of the others, and
// works on a communicator that has failed. With isAborting it first ends the pending calls.
func (c *Comm) Shrink(excluded []int, isAborting bool, cfg Config, deliver func(*Comm)) (enqueue.Job, error) {
	if _, err := c.Queue(); err != nil {
		return enqueue.Job{}, err
	}
	isExcluded := make([]bool, c.ranks)
	for _, rank := range excluded {
		if rank < 0 || rank >= c.ranks || rank == c.rank {
			return enqueue.Job{}, fault.InvalidArgument.Errorf("excludeRanksList has %d, which is not another rank of 0 to %d", rank, c.ranks-1)
		}
		isExcluded[rank] = true
	}
	members := slices.DeleteFunc(algo.InOrder(c.ranks), func(rank int) bool { return isExcluded[rank] })
	if isAborting {
		c.revoke(errShrunk, "has shrunk its communicator, and ended its calls")
	}
	// Only these members are sure to have made the same earlier calls.
	c.mutex.Lock()
	list := digest(fmt.Sprint(members))
	c.shrinks[list]++
	label := fmt.Sprint("shrink ", list, c.shrinks[list])
	c.mutex.Unlock()
	var child *Comm
	return c.job(func() (err error) {
		place := c.parts.Load().mesh.NewChild(label)
		defer place.Close()
		child, err = c.bear(members, place.Gather, cfg)
		return err
	}, func(error) { deliver(child) }), nil
}

// NewID returns an id with which more ranks can join this one's. Grow needs it from only one of them.
func (c *Comm) NewID() (bootstrap.ID, error) {
	if _, err := c.Queue(); err != nil {
		return bootstrap.ID{}, err
	}
	sockets := c.settings.Sockets
	sockets.RootHost = ""
	id, err := bootstrap.NewID(&sockets)
	if err == nil {
		c.unusedID.Store(&id)
	}
	return id, err
}

// Grow returns a larger communicator, not yet connected, in which this rank keeps its number. The id may be nil.
// done must be called when its creation has ended, or been dropped.
func (c *Comm) Grow(ranks int, id *bootstrap.ID, cfg Config) (_ *Comm, done func(), err error) {
	if _, err := c.Queue(); err != nil {
		return nil, nil, err
	}
	if ranks <= c.ranks {
		return nil, nil, fault.InvalidArgument.Errorf("nRanks %d is not more than the %d that comm has", ranks, c.ranks)
	}
	t, made := c.takeTurn(true), c.unusedID.Swap(nil)
	grown := New(c.id, c.rank, ranks, c.device, cfg, c.settings)
	grown.meeting = func(patience bootstrap.Patience) (*bootstrap.Mesh, error) {
		type offer struct {
			IsPassed, IsMade bool
			ID               bootstrap.ID
		}
		mine, offers := offer{id != nil, made != nil, *cmp.Or(id, made, new(bootstrap.ID))}, []voice[offer]{}
		if err := c.consult(t, func(mesh *bootstrap.Mesh) (err error) { offers, err = pollIn(grown.ctx, mesh, mine); return err }); err != nil {
			return nil, err
		}
		i := slices.IndexFunc(offers, func(v voice[offer]) bool { return v.Value.IsPassed })
		if i < 0 {
			i = slices.IndexFunc(offers, func(v voice[offer]) bool { return v.Value.IsMade })
		}
		if i < 0 {
			return nil, fault.InvalidArgument.Errorf("uniqueId is NULL on every rank of comm, and none has called ncclCommGetUniqueId")
		}
		ids, err := bootstrap.Resolve([]bootstrap.ID{offers[i].Value.ID}, &c.settings.Sockets)
		if err != nil {
			return nil, err
		}
		return bootstrap.Join(grown.ctx, ids, c.rank, ranks, &c.settings.Sockets, patience)
	}
	return grown, t.passOn, nil
}
