package ibv

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// CQ is a completion queue with a channel of its own. One goroutine at a time uses it, and only errors allocate.
type CQ struct {
	ops             *contextOps
	handle, channel uintptr
	pinner          runtime.Pinner
	found           *[32]WC
	event           *[2]uintptr
}

// NewCQ returns a queue that is armed: the next completion makes its descriptor readable.
func (d *Domain) NewCQ(entries int) (*CQ, error) {
	c := &CQ{ops: &d.context.ops, found: new([32]WC), event: new([2]uintptr)}
	var err error
	if c.channel, err = create(library.createCompChannel, addressOf(d.context)); err != nil {
		return nil, err
	}
	c.pinner.Pin(c.found)
	c.pinner.Pin(c.event)
	if err = unix.SetNonblock(c.Descriptor(), true); err == nil {
		c.handle, err = create(library.createCQ, addressOf(d.context), uintptr(entries), 0, c.channel, 0)
	}
	if err == nil {
		err = c.arm()
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Descriptor stays readable from a completion until Rearm.
func (c *CQ) Descriptor() int { return int(at[compChannel](c.channel).fd) }

func (c *CQ) arm() error {
	return failure("ibv_req_notify_cq", callQuickly(c.ops.reqNotifyCQ, c.handle, 0, 0))
}

// Rearm takes the queue's event, if it has one, and asks for the next. A Poll must follow, since completions that
// came before it make no event. It costs a system call.
func (c *CQ) Rearm() error {
	if callQuickly(library.getCQEvent.address, c.channel, addressOf(&c.event[0]), addressOf(&c.event[1])) != 0 {
		return nil
	}
	callQuickly(library.ackCQEvents.address, c.handle, 1, 0)
	return c.arm()
}

// Poll returns some completions, which last until the next call.
func (c *CQ) Poll() ([]WC, error) {
	count := callQuickly(c.ops.pollCQ, c.handle, uintptr(len(c.found)), addressOf(c.found))
	return c.found[:max(count, 0)], failure("ibv_poll_cq", min(count, 0))
}

// Close follows that of the queue pairs.
func (c *CQ) Close() {
	if c.handle != 0 {
		_ = do(library.destroyCQ, c.handle)
	}
	_ = do(library.destroyCompChannel, c.channel)
	c.pinner.Unpin()
}
