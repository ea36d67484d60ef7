package tests

import (
	"testing"

	"golang.org/x/sys/unix"

	"tutti/core/coll"
)

func TestCountAbove32Bits(t *testing.T) {
	const count = 1<<32 + 12345
	if testing.Short() {
		t.Skip("moves 4 GiB")
	}
	var system unix.Sysinfo_t
	if check(unix.Sysinfo(&system)); !onGPU() && system.Totalram*uint64(system.Unit) < 3*count {
		t.Skip("needs 12 GiB of memory")
	}
	setup{ranks: 2, arena: count + 4096, slow: true}.run(t, func(r *rank) {
		c := r.connect()
		spec := c.plain(coll.AllReduce, coll.Uint8, count)
		spec.inPlace = true
		perform(c.prepare(spec))
	})
}

// On host memory such outputs are written by whole cache lines, and their ends apart.
func TestLargeOutputsAtOddAddresses(t *testing.T) {
	const count = 8<<20/2 + 37
	setup{ranks: 3, onHost: true, arena: 256 << 20}.run(t, func(r *rank) {
		c := r.connect()
		for i, kind := range []coll.Kind{coll.AllReduce, coll.AllReduce, coll.Broadcast, coll.Broadcast, coll.Reduce, coll.AllGather} {
			spec := c.plain(kind, coll.Float16, count)
			spec.inPlace, spec.sendOffset, spec.recvOffset = i%2 == 1, 1+i, 3+c.rank
			perform(c.prepare(spec))
		}
	})
}

// Flags that number the messages must wrap. Each call here reduces its own slice of one buffer, and
// the longer calls, which reach slots that the short ones leave stale, come 2^15 calls apart.
func TestSequenceNumbersWrap(t *testing.T) {
	if testing.Short() {
		t.Skip("makes 70,000 calls")
	}
	const calls, lap, short, long = 70_000, 1 << 15, 3, 1500
	countOf := func(i int) int {
		if i%lap < 2 {
			return long
		}
		return short
	}
	setup{ranks: 2}.run(t, func(r *rank) {
		c, total := r.connect(), 0
		for i := range calls {
			total += countOf(i)
		}
		whole := c.floats(coll.AllReduce, total)
		send, recv := c.ring(4 * total)
		for i, offset, bytes := 0, 0, 0; i < calls; i, offset = i+1, offset+bytes {
			bytes = 4 * countOf(i)
			whole.issueSlice(offset, bytes)
			check(grouped(r.lib, func() { send.issueSlice(offset, bytes); recv.issueSlice(offset, bytes) }))
			c.keepUp(i)
		}
		verify(whole, send, recv)
		newGenerator(c, 200).rounds(20)
	})
}
