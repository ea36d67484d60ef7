// Package coll names the calls, element types and operators of the NCCL API.
package coll

import "fmt"

// MaxRanks is the size of the largest communicator.
const MaxRanks = 32

// Kind is a call that moves data.
type Kind uint8

// The collectives come first, then the two point-to-point calls.
const (
	AllReduce Kind = iota
	Reduce
	ReduceScatter
	Broadcast
	AllGather
	Gather
	Scatter
	AlltoAll
	Send
	Recv
)

// Collectives is the number of kinds that every rank of a communicator calls together.
const Collectives = AlltoAll + 1

var kindNames = []string{
	"AllReduce", "Reduce", "ReduceScatter", "Broadcast", "AllGather", "Gather", "Scatter", "AlltoAll", "Send", "Recv",
}

func (k Kind) String() string { return name(kindNames, k) }

// Reduces reports whether the call does arithmetic. The others only copy bytes.
func (k Kind) Reduces() bool { return k <= ReduceScatter }

// Rooted reports whether the call takes a root.
func (k Kind) Rooted() bool { return k == Reduce || k == Broadcast || k == Gather || k == Scatter }

// Extent gives the sizes of a rank's input and output in multiples of the call's count.
// Zero means that the rank does not use the buffer.
func (k Kind) Extent(ranks int, isRoot bool) (input, output int) {
	atRoot := 0
	if isRoot {
		atRoot = 1
	}
	switch k {
	case Reduce:
		return 1, atRoot
	case ReduceScatter:
		return ranks, 1
	case Broadcast:
		return atRoot, 1
	case AllGather:
		return 1, ranks
	case Gather:
		return 1, atRoot * ranks
	case Scatter:
		return atRoot * ranks, 1
	case AlltoAll:
		return ranks, ranks
	case Send:
		return 1, 0
	case Recv:
		return 0, 1
	default:
		return 1, 1
	}
}

// Type is an element type, numbered as ncclDataType_t.
type Type uint8

// The element types, and their number.
const (
	Int8 Type = iota
	Uint8
	Int32
	Uint32
	Int64
	Uint64
	Float16
	Float32
	Float64
	Bfloat16
	Float8E4M3
	Float8E5M2
	Types
)

var (
	typeNames = []string{
		"int8", "uint8", "int32", "uint32", "int64", "uint64",
		"float16", "float32", "float64", "bfloat16", "float8e4m3", "float8e5m2",
	}
	typeSizes = [Types]uint8{1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1}
)

func (t Type) String() string { return name(typeNames, t) }

// Size is the size of one element in bytes.
func (t Type) Size() int { return int(typeSizes[t]) }

// IsFloat reports whether t is a floating-point type.
func (t Type) IsFloat() bool { return t >= Float16 }

// Op is a reduction operator. Up to Avg it is numbered as ncclRedOp_t.
type Op uint8

// The operators, and their number.
const (
	Sum Op = iota
	Prod
	Max
	Min
	Avg
	PreMulSum
	Ops
)

var opNames = []string{"sum", "prod", "max", "min", "avg", "premulsum"}

func (o Op) String() string { return name(opNames, o) }

func name[T ~uint8](names []string, value T) string {
	if int(value) < len(names) {
		return names[value]
	}
	return fmt.Sprintf("%T(%d)", value, uint8(value))
}
