package tests

import (
	"testing"

	"tutti/client/nccl"
	"tutti/core/coll"
)

func TestGroups(t *testing.T) {
	setup{ranks: several(), arena: defaultArena + several()*(8<<20)}.run(t, func(r *rank) {
		a, b := r.connect(), r.connect()
		for _, body := range []func(a, b *comm){
			emptyAndUnmatchedGroups, nestedGroups, errorDropsTheGroup, groupOfTwoCommunicators,
			groupOfTwoStreams, transfersProgressTogether, sendToSelf, inPlaceExchangesFinish,
		} {
			body(a, b)
			a.exercise()
			r.recycle()
		}
	})
}

func emptyAndUnmatchedGroups(c, _ *comm) {
	check(grouped(c.lib, func() {}))
	refused(c.lib.GroupEnd(), nccl.InvalidUsage)
	if c.rank == 0 { // an empty collective takes no part in the sequence of calls
		check(c.Issue(nccl.Move{Kind: coll.AllReduce, Stream: c.stream}))
	}
}

func nestedGroups(c, _ *comm) {
	inner := c.floats(coll.AllReduce, 100)
	send, recv := c.ring(scaled(8<<20, 1<<18))
	check(grouped(c.lib, func() {
		issueGroup(inner, send)
		inner.verifyUntouched()
		issue(recv)
	}))
	verify(inner, send, recv)
}

func errorDropsTheGroup(a, b *comm) {
	before, other, after := a.floats(coll.AllReduce, 100), b.floats(coll.AllGather, 100), a.floats(coll.AllReduce, 7)
	bad := before.move(a.stream)
	bad.Kind, bad.Root = coll.Broadcast, a.size
	refused(grouped(a.lib, func() {
		issue(before, other)
		refused(a.Issue(bad), nccl.InvalidArgument)
		_ = after.try(a.stream) // it may be accepted or refused, but must not run
	}), nccl.InvalidArgument)
	for _, t := range []*task{before, other, after} {
		t.verifyUntouched()
	}
	b.exercise()
}

func groupOfTwoCommunicators(a, b *comm) {
	performGroup(a.floats(coll.AllReduce, 5000), b.floats(coll.AllGather, 70000), a.floats(coll.Broadcast, 9),
		b.floats(coll.ReduceScatter, 33))
}

// Each stream that a group names must wait for its calls.
func groupOfTwoStreams(a, b *comm) {
	for _, second := range []*comm{a, b} {
		onMain, onSide := a.floats(coll.AllReduce, 40000), second.floats(coll.AlltoAll, 3000)
		check(grouped(a.lib, func() {
			check(onSide.try(a.side))
			issue(onMain)
		}))
		onSide.verifyFrom(a.side)
		verify(onSide, onMain)
	}
}

// Every rank names a send first, of more than any buffer holds, and on each communicator in turn.
func transfersProgressTogether(a, b *comm) {
	bytes := scaled(12<<20, 1<<18)
	sendA, recvA := a.ring(bytes)
	sendB, recvB := b.ring(bytes)
	performGroup(sendA, sendB, recvB, recvA)
}

func sendToSelf(c, _ *comm) {
	send, recv := c.transfer(coll.Send, c.rank, 3000, 1), c.transfer(coll.Recv, c.rank, 3000, 1)
	refused(send.try(c.stream), nccl.InvalidUsage)
	refused(grouped(c.lib, func() { issue(recv) }), nccl.InvalidUsage)
	performGroup(recv, send)
	recv.recv = send.send
	performGroup(send, recv)
}

// NCCL leaves these results undefined, yet nccl-tests makes the calls.
func inPlaceExchangesFinish(c, _ *comm) {
	for _, count := range []int{100, scaled(1<<20, 1<<14)} {
		all := c.floats(coll.AlltoAll, count)
		send, recv := c.ring(count)
		all.recv, recv.recv = all.send, send.send
		issue(all)
		issueGroup(send, recv)
		c.sync(c.stream)
		all.verifyGuards()
		send.verifyGuards()
	}
}

func TestGroupsBelongToTheirThread(t *testing.T) {
	setup{ranks: 1}.run(t, func(r *rank) {
		a, b := r.connect(), r.connect()
		mine, theirs := a.floats(coll.AllReduce, 10), b.floats(coll.AllReduce, 10)
		check(grouped(r.lib, func() {
			issue(mine)
			inBackground(func() {
				refused(r.lib.GroupEnd(), nccl.InvalidUsage)
				perform(theirs)
			})()
			mine.verifyUntouched()
		}))
		verify(mine)
	})
}

// Each rank names the two communicators in another order, so neither init can wait for the other.
func TestInitsInAGroup(t *testing.T) {
	setup{ranks: 2}.run(t, func(r *rank) {
		ids := [2]nccl.UniqueID{r.sharedID(), r.sharedID()}
		var comms [2]*comm
		check(grouped(r.lib, func() {
			for _, i := range []int{r.Index, 1 - r.Index} {
				comms[i] = r.adopt(must(r.lib.InitRank(r.Size, ids[i], r.Index, 0)), r.Index, r.Size)
			}
		}))
		for _, c := range comms {
			c.expectIdentity()
			c.exercise()
		}
	})
}
