package nccl

import (
	"sync/atomic"

	"tutti/client/native"
	"tutti/core/coll"
)

// Comm is an ncclComm_t. The handle lives in C memory that is never freed, because the library may
// write it after the creating call has returned: at the end of a group, or from another thread.
type Comm struct {
	lib    *Library
	handle *uintptr
}

// Adopt wraps a handle, valid or not.
func (l *Library) Adopt(handle uintptr) Comm { return Comm{l, native.New(handle)} }

// Handle is the ncclComm_t as it stands now.
func (c Comm) Handle() uintptr { return atomic.LoadUintptr(c.handle) }

// InitRank calls ncclCommInitRank, or ncclCommInitRankConfig if config, the address of an
// ncclConfig_t, is not zero.
func (l *Library) InitRank(ranks int, id UniqueID, rank int, config uintptr) (Comm, error) {
	name := "ncclCommInitRank"
	if config != 0 {
		name = "ncclCommInitRankConfig"
	}
	c, f := l.Adopt(0), l.lookup(name)
	if f.missing != nil {
		return c, f.missing
	}
	result := f.address.CallWithBlock(native.Address(c.handle), uintptr(ranks), id, uintptr(rank), config)
	return c, l.explain(name, Result(result))
}

// InitRankScalable calls ncclCommInitRankScalable, with count ids at an address.
func (l *Library) InitRankScalable(ranks, rank, count int, ids, config uintptr) (Comm, error) {
	c := l.Adopt(0)
	return c, l.Call("ncclCommInitRankScalable", native.Address(c.handle), uintptr(ranks), uintptr(rank), uintptr(count), ids, config)
}

// NoColor is NCCL_SPLIT_NOCOLOR.
const NoColor = -1

// Unwritten is the handle of a split's result until the library has written it.
const Unwritten = ^uintptr(0)

// Split calls ncclCommSplit.
func (c Comm) Split(color, key int, config uintptr) (Comm, error) {
	child := c.lib.Adopt(Unwritten)
	return child, c.Call("ncclCommSplit", uintptr(color), uintptr(key), native.Address(child.handle), config)
}

// Call calls a function whose first argument is the communicator.
func (c Comm) Call(name string, args ...uintptr) error {
	return c.lib.Call(name, append([]uintptr{c.Handle()}, args...)...)
}

// Query calls a function that reports one int of the communicator, such as ncclCommCount.
func (c Comm) Query(name string) (int, error) {
	value, err := native.Out[int32](func(out uintptr) error { return c.Call(name, out) })
	return int(value), err
}

// AsyncError is the state that ncclCommGetAsyncError reports, or the failure of that call.
func (c Comm) AsyncError() error {
	state, err := c.Query("ncclCommGetAsyncError")
	if err != nil {
		return err
	}
	return c.lib.explain("ncclCommGetAsyncError", Result(state))
}

// Finalize calls ncclCommFinalize.
func (c Comm) Finalize() error { return c.Call("ncclCommFinalize") }

// Destroy calls ncclCommDestroy.
func (c Comm) Destroy() error { return c.Call("ncclCommDestroy") }

// Abort calls ncclCommAbort.
func (c Comm) Abort() error { return c.Call("ncclCommAbort") }

// Residence is ncclScalarResidence_t.
type Residence int32

// Where a scalar is, and so when it is read: as the collective runs, or at once.
const (
	ScalarDevice Residence = iota
	ScalarHostImmediate
)

// CreatePreMulSum calls ncclRedOpCreatePreMulSum.
func (c Comm) CreatePreMulSum(scalar uintptr, datatype coll.Type, residence Residence) (int32, error) {
	return native.Out[int32](func(out uintptr) error {
		return c.lib.Call("ncclRedOpCreatePreMulSum", out, scalar, uintptr(datatype), uintptr(residence), c.Handle())
	})
}

// DestroyOp calls ncclRedOpDestroy.
func (c Comm) DestroyOp(op int32) error {
	return c.lib.Call("ncclRedOpDestroy", uintptr(op), c.Handle())
}

// Move holds the arguments of a call that moves data. They are not checked, and those that the kind
// does not take are ignored.
type Move struct {
	Kind       coll.Kind
	Send, Recv uintptr
	Count      int
	Type, Op   int32
	Root       int // or the peer
	Stream     uintptr
}

// Issue makes the call. It does not allocate unless the call fails.
func (c Comm) Issue(m Move) error {
	l, f, comm := c.lib, c.lib.moves[m.Kind], c.Handle()
	count, datatype, op, root := uintptr(m.Count), uintptr(m.Type), uintptr(m.Op), uintptr(m.Root)
	switch m.Kind {
	case coll.Send:
		return l.invoke(f, m.Send, count, datatype, root, comm, m.Stream)
	case coll.Recv:
		return l.invoke(f, m.Recv, count, datatype, root, comm, m.Stream)
	case coll.Reduce:
		return l.invoke(f, m.Send, m.Recv, count, datatype, op, root, comm, m.Stream)
	case coll.AllReduce, coll.ReduceScatter:
		return l.invoke(f, m.Send, m.Recv, count, datatype, op, comm, m.Stream)
	case coll.Broadcast, coll.Gather, coll.Scatter:
		return l.invoke(f, m.Send, m.Recv, count, datatype, root, comm, m.Stream)
	default:
		return l.invoke(f, m.Send, m.Recv, count, datatype, comm, m.Stream)
	}
}

// Shrink calls ncclCommShrink.
func (c Comm) Shrink(excluded []int, isAborting bool, config uintptr) (Comm, error) {
	child, list, flags := c.lib.Adopt(Unwritten), native.New([coll.MaxRanks]int32{}), uintptr(0)
	defer native.Free(list)
	for i, rank := range excluded {
		list[i] = int32(rank)
	}
	if isAborting {
		flags = 1
	}
	return child, c.Call("ncclCommShrink", native.Address(list), uintptr(len(excluded)), native.Address(child.handle), config, flags)
}

// Grow calls ncclCommGrow. The handle may be NULL, and the id nil.
func (c Comm) Grow(ranks int, id *UniqueID, rank int, config uintptr) (Comm, error) {
	grown, pointer := c.lib.Adopt(0), uintptr(0)
	if id != nil {
		held := native.New(*id)
		defer native.Free(held)
		pointer = native.Address(held)
	}
	return grown, c.Call("ncclCommGrow", uintptr(ranks), pointer, uintptr(rank), native.Address(grown.handle), config)
}
