package comm

import (
	"cmp"
	"context"
	"time"

	"tutti/core/bootstrap"
	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/core/health"
	"tutti/enqueue"
)

var (
	errFinalized = fault.InvalidArgument.Errorf("comm was finalized")
	errDestroyed = fault.InvalidArgument.Errorf("comm was destroyed")
	errAborted   = fault.InvalidUsage.Errorf("comm was aborted")
	errRevoked   = fault.InvalidUsage.Errorf("comm was revoked")
)

// Finalize returns the job that completes this rank's queued calls. It takes no more after that.
func (c *Comm) Finalize() (enqueue.Job, error) {
	if _, err := c.Queue(); err != nil {
		return enqueue.Job{}, err
	}
	if c.isFinalized.Swap(true) {
		return enqueue.Job{}, errFinalized
	}
	return c.job(func() error { return c.drain(errFinalized) }, func(error) {}), nil
}

// Revoke ends this rank's calls at once, and returns the job that waits for them to leave their streams. The
// communicator can then be split, shrunk or destroyed.
func (c *Comm) Revoke() (enqueue.Job, error) {
	if _, err := c.Queue(); err != nil {
		return enqueue.Job{}, err
	}
	if c.isFinalized.Swap(true) {
		return enqueue.Job{}, fault.InvalidArgument.Errorf("comm was finalized or revoked")
	}
	c.revoke(errRevoked, "has revoked its communicator")
	return c.job(func() error { return c.drain(errRevoked) }, func(error) {}), nil
}

func (c *Comm) revoke(cause error, deed string) {
	p := c.parts.Load()
	c.isRevoked.Store(true)
	c.jobFailure.Store(nil)
	p.stop(cause, deed)
	c.refuse(cause)
}

// stop ends every wait, and tells the peers.
func (p *parts) stop(cause error, deed string) {
	p.cancel(cause)
	p.monitor.Stop(cause)
	p.mesh.Leave(bootstrap.Departure{Cause: health.BlameEnding(p.mesh, deed)})
}

// refuse gives later calls an error, or with nil takes them again.
func (c *Comm) refuse(refusal error) {
	if refusal == nil {
		c.refusal.Store(nil)
	} else {
		c.refusal.Store(&refusal)
	}
	c.parts.Load().queue.Refuse(refusal)
}

// drain waits for this rank's calls, which needs the peers only as far as those calls do.
func (c *Comm) drain(refusal error) error {
	p := c.parts.Load()
	if p == nil {
		return nil
	}
	if c.refuse(refusal); !c.isRevoked.Load() {
		return p.complete(c.ctx)
	}
	waitUntil(func() bool { return p.isIdle() || c.ctx.Err() != nil })
	return context.Cause(c.ctx)
}

func (p *parts) isIdle() bool {
	return p.executor.IsIdle() && (p.windows.set == nil || p.windows.set.IsIdle())
}

// complete waits until the executor is idle and its messages have left, or returns why it may never be.
func (p *parts) complete(ctx context.Context) error {
	waitUntil(func() bool {
		return p.isIdle() && (p.proxy == nil || p.proxy.IsDrained()) || p.monitor.HasFailed() || ctx.Err() != nil
	})
	return cmp.Or(p.monitor.Err(), context.Cause(ctx))
}

func waitUntil(holds func() bool) {
	for pause := 50 * time.Microsecond; !holds(); pause = min(pause*5/4, 100*time.Millisecond) {
		time.Sleep(pause)
	}
}

// Destroy completes this rank's queued calls, and ends the communicator. It is no barrier. It
// returns a failure that it finds while it waits, as the application has then not heard of it.
func (c *Comm) Destroy() error {
	known := c.Err()
	waitUntil(func() bool { return c.pending.Load() == 0 })
	err := c.drain(errDestroyed)
	c.end(errDestroyed, "has destroyed its communicator")
	c.log.Info(diag.Init, "comm %s rank %d nranks %d - Destroy COMPLETE", c.label(), c.rank, c.ranks)
	if code := fault.CodeOf(known); code != fault.Success && code != fault.InProgress {
		return nil
	}
	return err
}

// Abort ends the communicator in any state, from any thread, and frees its streams. It needs no peer.
func (c *Comm) Abort() {
	c.end(errAborted, "has aborted its communicator")
	c.log.Info(diag.Init, "comm %s rank %d nranks %d - Abort COMPLETE", c.label(), c.rank, c.ranks)
}

// freeLimit is how long the end waits for its memory to be freed. It then goes on in the background.
const freeLimit = 500 * time.Millisecond

func (c *Comm) end(cause error, deed string) {
	c.cancel(cause)
	if p := c.parts.Load(); p != nil {
		p.monitor.Stop(cause)
	}
	freed := make(chan struct{})
	go func() {
		if err := fault.Guard(func() error { c.dismantle(cause, deed, freed); return nil }); err != nil {
			c.log.Warn("ending a communicator: %v", err)
		}
	}()
	select {
	case <-freed:
	case <-time.After(freeLimit):
	}
}

// dismantle frees memory only when no kernel or graph can touch it. It closes done when all that
// is left is to wait for the application's graphs.
func (c *Comm) dismantle(cause error, deed string, done chan struct{}) {
	c.running.Lock()
	defer c.running.Unlock()
	p := c.parts.Load()
	if p == nil {
		close(done)
		return
	}
	p.stop(cause, deed)
	if p.proxy != nil {
		senders.Delete(p)
		p.proxy.Stop()
	}
	p.mesh.Close()
	neighbours.set(c, 0)
	p.queue.Close(cause)
	waitUntil(p.executor.IsIdle)
	if p.executor.IsCaptured() {
		close(done)
		waitUntil(func() bool { return !p.executor.IsCaptured() })
	} else {
		defer close(done)
	}
	p.free()
}

func (p *parts) free() {
	if p.timeline != nil {
		p.timeline.Close()
	}
	if p.windows.set != nil {
		p.windows.set.Close()
	}
	if p.executor != nil {
		p.executor.Close()
	}
	if p.turnstile != nil {
		p.turnstile.onDevice.Unmap()
		p.turnstile.onHost.Unmap()
	}
	if p.links != nil {
		p.links.Close()
	}
	if p.multicast != nil {
		p.multicast.Close()
	}
	if p.proxy != nil {
		p.proxy.Close()
	}
	if p.collNet != nil {
		p.collNet.Close()
	}
	if p.network != nil {
		p.network.Close()
	}
	if p.tuner != nil {
		p.tuner.Close()
	}
	p.files.close()
}
