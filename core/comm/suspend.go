package comm

import (
	"context"

	"tutti/core/fault"
	"tutti/enqueue"
)

var errSuspended = fault.InvalidUsage.Errorf("comm is suspended: call ncclCommResume first")

// Suspend returns the job that completes the queued calls and gives back the slots of large ones. All ranks run it together.
func (c *Comm) Suspend() (enqueue.Job, error) {
	if _, err := c.OpenWindows(); err != nil {
		return enqueue.Job{}, err
	}
	p := c.parts.Load()
	return c.exchanging(func(ctx context.Context) (refusal, err error) {
		c.refuse(errSuspended)
		if err := p.complete(ctx); err != nil {
			return nil, err
		}
		if refusal, err = p.findUnreceived(ctx); refusal != nil || err != nil {
			c.refuse(context.Cause(ctx))
			return refusal, err
		}
		if c.isSuspended.Store(true); p.links.Bulk != nil {
			p.links.Bulk.Release()
		}
		return nil, nil
	}, func(error) {}), nil
}

// findUnreceived waits until all ranks are idle, and refuses if that has left a message in the slots.
func (p *parts) findUnreceived(ctx context.Context) (refusal, err error) {
	if _, err := pollIn(ctx, p.mesh, true); err != nil {
		return nil, err
	}
	receiver := -1
	if p.links.Bulk != nil {
		if receiver, err = p.links.Bulk.Unreceived(); err != nil {
			return nil, err
		} else if receiver >= 0 {
			receiver = p.nodeRanks[receiver]
		}
	}
	receivers, err := pollIn(ctx, p.mesh, receiver)
	for _, v := range receivers {
		if v.Value >= 0 {
			return fault.InvalidUsage.Errorf("rank %d has yet to receive what rank %d has sent it", v.Value, v.Rank), nil
		}
	}
	return nil, err
}

// Resume returns the job that undoes Suspend. All ranks run it together.
func (c *Comm) Resume() (enqueue.Job, error) {
	if _, err := c.Queue(); err != nil {
		return enqueue.Job{}, err
	}
	p := c.parts.Load()
	return c.exchanging(func(ctx context.Context) (refusal, err error) {
		if !c.isSuspended.Load() || c.isFinalized.Load() {
			return fault.InvalidUsage.Errorf("comm is not suspended"), nil
		}
		if _, err = pollIn(ctx, p.mesh, true); err == nil && p.links.Bulk != nil {
			err = p.links.Bulk.Restore(ctx)
		}
		if err == nil {
			c.isSuspended.Store(false)
			c.refuse(nil)
		}
		return nil, err
	}, func(error) {}), nil
}

// Memory is what a rank has allocated on its GPU for a communicator's calls, in bytes.
type Memory struct {
	// Suspendable is what Suspend gives back, or has.
	Persistent, Suspendable uint64
	IsSuspended             bool
}

// Memory works on a failed communicator too.
func (c *Comm) Memory() (Memory, error) {
	if _, err := c.Queue(); err != nil {
		return Memory{}, err
	}
	p := c.parts.Load()
	m := Memory{Persistent: uint64(p.meter.Load()) + uint64(p.links.OwnBytes), IsSuspended: c.isSuspended.Load()}
	if p.links.Bulk != nil {
		m.Suspendable = uint64(p.links.Bulk.OwnBytes())
	}
	return m, nil
}
