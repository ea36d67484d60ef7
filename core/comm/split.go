package comm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"tutti/core/bootstrap"
	"tutti/enqueue"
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
	// A group's splits run at once, but use the parent's mesh in the order of the calls.
	c.mutex.Lock()
	c.splits++
	number, previous, done := c.splits, c.lastSplit, make(chan struct{})
	c.lastSplit = done
	c.mutex.Unlock()
	ctx, passOn := context.WithCancel(context.Background())
	context.AfterFunc(ctx, func() { <-previous; close(done) })

	var child *Comm
	return c.job(func() error {
		<-previous
		p := c.parts.Load()
		if err := p.monitor.Err(); err != nil {
			return err
		}
		// The all-gather then tells each member that the others take calls.
		place := p.mesh.NewChild(fmt.Sprint("split ", number))
		defer place.Close()
		choices, err := bootstrap.AllGather(c.ctx, p.mesh, splitChoice{color, key})
		passOn()
		if err != nil || color == NoColor {
			return err
		}
		order := orderOf(choices, color)
		made := New(c.id, slices.Index(order, c.rank), len(order), c.device, cfg, c.settings)
		made.meeting = meeting{place: place, members: order}
		defer context.AfterFunc(c.ctx, func() { made.cancel(context.Cause(c.ctx)) })()
		if err = made.create(); err == nil {
			child = made
		}
		return err
	}, func(error) {
		passOn()
		deliver(child)
	}), nil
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
