package plan

import (
	"fmt"
	"math/bits"
)

// rankSet is some ranks, as their number and the sum of their weights. In a plan of up to 64 ranks a
// weight is one bit, and the set is exact. In a larger one it is a hash.
type rankSet struct {
	sum      uint64
	count    int32
	isHashed bool
}

// setOf returns the set of one rank among a number of them.
func setOf(rank, ranks int) rankSet {
	if ranks > 64 {
		return rankSet{scramble(uint64(rank)), 1, true}
	}
	return rankSet{1 << rank, 1, false}
}

func (s rankSet) plus(t rankSet) rankSet {
	return rankSet{s.sum + t.sum, s.count + t.count, t.isHashed}
}

// scramble is SplitMix64.
func scramble(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// value is one slice of one input chunk, reduced over a set of ranks. With no ranks it is undefined.
type value struct {
	ranks        rankSet
	chunk, slice int
	// expression is a hash of the tree of reductions that gave it.
	expression uint64
	// isScaled marks one rank's input to which its factor has been applied.
	isScaled bool
}

// isRaw reports whether the value is one rank's input as it stands.
func (v value) isRaw() bool { return v.ranks.count == 1 && !v.isScaled }

// fits reports whether a value can be the next source of a reduction that has given v so far. A rank
// that is counted twice in a hashed set shows only in the result.
func (v value) fits(next value) bool {
	return next.ranks.count > 0 && next.slice == v.slice &&
		(v.ranks.count == 0 || next.chunk == v.chunk && (v.ranks.isHashed || v.ranks.sum&next.ranks.sum == 0))
}

// with adds the next of an operation's sources.
func (v value) with(next value, sources int) value {
	switch sources {
	case 1:
		return next
	case 2:
		v.expression += scramble(next.expression)
	default:
		v.expression = scramble(v.expression + scramble(next.expression))
	}
	v.ranks, v.chunk = v.ranks.plus(next.ranks), next.chunk
	return v
}

func (v value) String() string {
	switch {
	case v.ranks.count == 0:
		return "nothing"
	case v.ranks.isHashed:
		return fmt.Sprintf("slice %d of in[%d] of %d ranks with the hash %#x", v.slice, v.chunk, v.ranks.count, v.ranks.sum)
	}
	var ranks []int
	for rest := v.ranks.sum; rest != 0; rest &= rest - 1 {
		ranks = append(ranks, bits.TrailingZeros64(rest))
	}
	return fmt.Sprintf("slice %d of in[%d] of ranks %v", v.slice, v.chunk, ranks)
}
