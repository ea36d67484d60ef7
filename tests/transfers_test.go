package tests

import (
	"testing"

	"tutti/core/coll"
)

// Each end of a transfer picks its kernel by its own buffer, so any two must understand each other.
func TestTransfersBetweenBuffersOfAnyAlignment(t *testing.T) {
	setup{ranks: 2, env: []string{"NCCL_MAX_CTAS=3"}}.run(t, func(r *rank) {
		c := r.connect()
		for bytes := 8; bytes < 48<<10; bytes += bytes/scaled(4, 1)&^7 + 8 {
			for offsets := range 4 {
				c.calls++
				end := func(kind coll.Kind) *task {
					spec, offset := c.transferCall(kind, 1-c.rank, bytes, c.calls), offsets>>c.rank&1
					spec.sendOffset, spec.recvOffset = offset, offset
					return c.prepare(spec)
				}
				performGroup(end(coll.Send), end(coll.Recv))
			}
		}
	})
}

// Each send here takes several slots at once, and so do those that are due to be wiped.
func TestLongRunOfMediumSends(t *testing.T) {
	if testing.Short() {
		t.Skip("makes 6,000 calls")
	}
	const calls, bytes = 6000, 5000
	setup{ranks: 2, env: []string{"NCCL_MAX_CTAS=1"}, arena: 3 * calls * bytes}.run(t, func(r *rank) {
		c := r.connect()
		send, recv := c.ring(calls * bytes)
		for i := range calls {
			check(grouped(r.lib, func() { send.issueSlice(i*bytes, bytes); recv.issueSlice(i*bytes, bytes) }))
			c.keepUp(i)
		}
		verify(send, recv)
	})
}
