package comm

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"tutti/core/bootstrap"
	"tutti/enqueue"
	"tutti/graph/algo"
)

// turn is a call's place among those that all ranks make together. A group's jobs run at once, but use
// the mesh in the order of the calls.
type turn struct {
	// come is closed when the earlier calls are done with the mesh. passOn says that this one is.
	come   <-chan struct{}
	passOn func()
	// number counts the calls that make a child, and so is the same on all ranks.
	number int
}

func (c *Comm) takeTurn(makesChild bool) turn {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	previous, done := c.lastTurn, make(chan struct{})
	if c.lastTurn = done; makesChild {
		c.children++
	}
	return turn{previous, sync.OnceFunc(func() { go func() { <-previous; close(done) }() }), c.children}
}

// exchanging returns the job of a call that all ranks make together. All get the work's refusal alike; after its
// error they are out of step.
func (c *Comm) exchanging(work func(context.Context) (refusal, err error), finish func(error)) enqueue.Job {
	t := c.takeTurn(false)
	return c.job(func() error {
		<-t.come
		p := c.parts.Load()
		if err := p.monitor.Err(); err != nil {
			return err
		}
		refusal, err := work(p.ctx)
		return cmp.Or(p.failOn(err), refusal)
	}, func(err error) {
		finish(err)
		t.passOn()
	})
}

// failOn makes an error the communicator's, unless that has ended.
func (p *parts) failOn(err error) error {
	if err == nil || p.ctx.Err() != nil {
		return err
	}
	p.monitor.Fail(err)
	return p.monitor.Err()
}

// consult runs work with all ranks, in its turn. A rank that is revoked has left the mesh, so they meet anew.
func (c *Comm) consult(t turn, work func(*bootstrap.Mesh) error) error {
	<-t.come
	defer t.passOn()
	p := c.parts.Load()
	if !c.isRevoked.Load() {
		if err := p.monitor.Err(); err != nil {
			return err
		}
		return p.failOn(work(p.mesh))
	}
	mesh, err := p.mesh.NewChild(fmt.Sprint("reunion ", t.number)).Gather(c.ctx, algo.InOrder(c.ranks), p.mesh.Patience())
	if err != nil {
		return err
	}
	defer mesh.Close()
	return work(mesh)
}
