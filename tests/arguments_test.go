package tests

import (
	"cmp"
	"errors"
	"fmt"
	"testing"

	"tutti/client/native"
	"tutti/client/nccl"
	"tutti/core/coll"
)

// badCalls has rank 0 alone make the calls, since threads share the last error. Afterwards the
// communicator must work as if they had not been made.
func badCalls(t *testing.T, body func(r *rank, c, other *comm)) {
	setup{ranks: 2}.run(t, func(r *rank) {
		c, other := r.connect(), r.connect()
		if r.Index == 0 {
			body(r, c, other)
		}
		r.Barrier()
		c.exercise()
	})
}

func (c *comm) validMove(kind coll.Kind) nccl.Move {
	m := nccl.Move{Kind: kind, Send: c.take(1024), Recv: c.take(1024), Count: 8, Type: int32(coll.Float32), Stream: c.stream}
	if kind >= coll.Collectives {
		m.Root = 1
	}
	return m
}

// refuses changes one argument of a valid call.
func (c *comm) refuses(kind coll.Kind, argument string, spoil func(*nccl.Move)) {
	m := c.validMove(kind)
	spoil(&m)
	c.team.Note("%v with a bad %s: %+v", kind, argument, m)
	refused(c.Issue(m), nccl.InvalidArgument, "nccl"+kind.String(), argument)
}

func TestBadTypeRootAndPeer(t *testing.T) {
	badCalls(t, func(r *rank, c, _ *comm) {
		for kind := range coll.Recv + 1 {
			for _, datatype := range []int32{-1, int32(coll.Types), 256 + int32(coll.Float32)} {
				c.refuses(kind, "datatype", func(m *nccl.Move) { m.Type = datatype })
			}
			for _, rank := range []int{-1, c.size, 1 << 16} {
				if kind.Rooted() {
					c.refuses(kind, "root", func(m *nccl.Move) { m.Root = rank })
				} else if kind >= coll.Collectives {
					c.refuses(kind, "peer", func(m *nccl.Move) { m.Root = rank })
				}
			}
		}
		buffer := c.take(1024)
		refused(r.lib.Call("ncclBcast", buffer, 8, 0, 2, c.Handle(), c.stream), nccl.InvalidArgument, "ncclBcast", "root")
		refused(r.lib.Call("ncclAllToAll", buffer, buffer+512, 8, 12, c.Handle(), c.stream), nccl.InvalidArgument,
			"ncclAllToAll", "datatype")
	})
}

func TestBadOperators(t *testing.T) {
	badCalls(t, func(_ *rank, c, other *comm) {
		scalar := native.Address(native.New(float64(2)))
		create := func(owner *comm, datatype coll.Type) int32 {
			return must(owner.CreatePreMulSum(scalar, datatype, nccl.ScalarHostImmediate))
		}
		// This communicator has an operator too, so that a foreign one cannot pass by its position.
		own, foreign := create(c, coll.Float32), create(other, coll.Float32)
		otherType, destroyed := create(c, coll.Float64), create(c, coll.Float32)
		check(c.DestroyOp(destroyed))
		for _, kind := range reducingKinds {
			for _, op := range []int32{-1, 1 << 30, otherType, foreign, destroyed} {
				c.refuses(kind, "op", func(m *nccl.Move) { m.Op = op })
			}
		}
		for _, op := range []int32{int32(coll.Sum), -1, foreign, destroyed} {
			refused(c.DestroyOp(op), nccl.InvalidArgument, "ncclRedOpDestroy", "op")
		}
		check(c.DestroyOp(own))

		const name = "ncclRedOpCreatePreMulSum"
		_, err := c.CreatePreMulSum(scalar, coll.Types, nccl.ScalarHostImmediate)
		refused(err, nccl.InvalidArgument, name, "datatype")
		_, err = c.CreatePreMulSum(0, coll.Float32, nccl.ScalarHostImmediate)
		refused(err, nccl.InvalidArgument, name, "scalar")
		_, err = c.CreatePreMulSum(scalar, coll.Float32, 2)
		refused(err, nccl.InvalidArgument, name, "residence")
	})
}

var queries = []string{"ncclCommCount", "ncclCommUserRank", "ncclCommCuDevice", "ncclCommGetAsyncError"}

func TestBadHandles(t *testing.T) {
	badCalls(t, func(r *rank, c, other *comm) {
		other.destroy()
		r.connectFirst(1) // could take the place of the one destroyed
		rubbish := native.Address(native.New([512]byte{}))
		for _, handle := range []uintptr{0, other.Handle(), rubbish} {
			bad := r.lib.Adopt(handle)
			for kind := range coll.Recv + 1 {
				refused(bad.Issue(c.validMove(kind)), nccl.InvalidArgument, "nccl"+kind.String(), "comm")
			}
			for _, name := range queries {
				_, err := bad.Query(name)
				refused(err, nccl.InvalidArgument, name, "comm")
			}
			_, err := bad.Split(0, 0, 0)
			refused(err, nccl.InvalidArgument, "ncclCommSplit", "comm")
			_, err = bad.CreatePreMulSum(rubbish, coll.Float32, nccl.ScalarHostImmediate)
			refused(err, nccl.InvalidArgument, "ncclRedOpCreatePreMulSum", "comm")
			for _, name := range []string{"ncclCommRegister", "ncclCommWindowRegister"} {
				refused(bad.Call(name, c.arena, 4096, rubbish, 0), nccl.InvalidArgument, name, "comm")
			}
			if handle != 0 {
				for _, name := range []string{"ncclCommFinalize", "ncclCommDestroy", "ncclCommAbort"} {
					refused(bad.Call(name), nccl.InvalidArgument, name, "comm")
				}
			}
		}
	})
}

func TestBadArgumentsOfOtherCalls(t *testing.T) {
	badCalls(t, func(r *rank, c, _ *comm) {
		for _, name := range queries {
			refused(c.Call(name, 0), nccl.InvalidArgument, name)
		}
		for _, name := range []string{"ncclGetUniqueId", "ncclMemAlloc", "ncclCommInitAll"} {
			refused(r.lib.Call(name, 0, 1, 0), nccl.InvalidArgument, name)
		}
		refused(r.lib.Call("ncclGetVersion", 0), nccl.InvalidArgument)

		id := must(r.lib.UniqueID())
		init := func(ranks, rank int, config *config) error {
			_, err := r.lib.InitRank(ranks, id, rank, native.Address(config))
			return err
		}
		refused(init(0, 0, nil), nccl.InvalidArgument, "ncclCommInitRank", "nranks")
		refused(init(2, 2, nil), nccl.InvalidArgument, "ncclCommInitRank", "rank")
		refused(init(2, -1, nil), nccl.InvalidArgument, "ncclCommInitRank", "rank")
		config := newConfig(22809, 80, 80)
		config.blocking = 2
		refused(init(1, 0, config), nccl.InvalidArgument, "ncclCommInitRankConfig", "blocking")
		config.blocking, config.magic = 1, 0xdeadbeef
		refused(init(1, 0, config), nccl.InvalidArgument, "ncclCommInitRankConfig", "config")
		id = nccl.UniqueID{}
		refused(init(2, 1, nil), nccl.InvalidArgument, "ncclCommInitRank", "commId")
	})
}

func TestCheckPointers(t *testing.T) {
	const unmapped = 0x1000
	setup{ranks: 2, env: []string{"NCCL_CHECK_POINTERS=1"}}.run(t, func(r *rank) {
		bad := []uintptr{0, unmapped}
		if machine.GPUs > 1 {
			bad = append(bad, newSeat(r.Index+1, 4096).arena)
			r.bind()
		}
		c := r.connect()
		for kind := range coll.Recv + 1 {
			for _, pointer := range bad {
				if r.Index == 0 && kind != coll.Recv {
					c.refuses(kind, "sendbuff", func(m *nccl.Move) { m.Send = pointer })
				}
				if r.Index == 0 && kind != coll.Send {
					c.refuses(kind, "recvbuff", func(m *nccl.Move) { m.Recv = pointer })
				}
			}
		}
		for kind := range coll.Collectives {
			for _, count := range []int{0, 100} {
				work := c.floats(kind, count)
				m := work.move(c.stream)
				m.Send, m.Recv = cmp.Or(m.Send, unmapped), cmp.Or(m.Recv, unmapped) // those that this rank does not use
				r.Note("%v", work)
				check(c.Issue(m))
				verify(work)
			}
		}
	})
}

func TestUnsupportedCallsSaySo(t *testing.T) {
	badCalls(t, func(r *rank, c, _ *comm) {
		scratch := native.Address(native.New([1024]byte{}))
		for _, name := range []string{
			"ncclGinBarrierCreateRequirement", "ncclGinInboxA2ACreateRequirement", "ncclGinOutboxCreateRequirement",
			"ncclGetCftDeviceLeInfo", "ncclGetMultimemDeviceLeInfo", "ncclGetPeerDeviceLeInfo",
		} {
			refused(c.Call(name, scratch, 0, scratch), nccl.InvalidUsage, name)
		}
		for _, name := range []string{"ncclTeamCft", "ncclTeamCftMultimem"} {
			equal("the ranks of "+name, callWide(name, c.Handle()), 0)
			wantText(errors.New(r.lib.LastError()), name+": .*not supported")
		}
	})
}

func TestVersionAndErrorTexts(t *testing.T) {
	setup{ranks: 1, onHost: true}.run(t, func(r *rank) {
		equal("the version", must(r.lib.Version()), 22809)
		equal("the last error at the start", r.lib.LastError(), "")
		seen := map[string]bool{"": true}
		for result := range nccl.InProgress + 1 {
			text := r.lib.ErrorString(result)
			equal(fmt.Sprintf("whether %q, the text of result %d, is new", text, result), !seen[text], true)
			seen[text] = true
		}
		for _, unknown := range []nccl.Result{-1, 1000} {
			equal("whether an unknown result has a text", r.lib.ErrorString(unknown) != "", true)
		}
		refused(r.lib.GroupEnd(), nccl.InvalidUsage, "ncclGroupEnd")
		last := r.lib.LastError()
		r.connect().exercise()
		inBackground(func() { equal("the last error, later and on another thread", r.lib.LastError(), last) })()
	})
}
