package oracle

import "tutti/core/coll"

// hash mixes its arguments into 64 random-looking bits, with the finaliser of SplitMix64.
func hash(seed uint64, rank, index int) uint64 {
	x := seed*0x9e3779b97f4a7c15 + uint64(rank)<<32 + uint64(index)
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// everyRank stands for the rank in a draw that all ranks share.
const everyRank = -1

// element is one element of a rank's input.
func (c Call) element(rank, index int) uint64 {
	random := hash(c.Seed, rank, index)
	switch {
	case !c.Kind.Reduces():
		return random
	case !c.Type.IsFloat() && c.Op == coll.Prod && index%4 != 0:
		return random | 1 // products of even numbers soon wrap to zero
	case !c.Type.IsFloat():
		return random
	case c.AnyOrder:
		return Encode(c.Type, c.exactValue(rank, index, random))
	}
	f := formats[c.Type]
	choice, shared := hash(^c.Seed, rank, index)%32, hash(c.Seed, everyRank, index)%16
	switch {
	case shared == 0 || choice == 0:
		return f.special(random)
	case shared == 1:
		return random & (f.sign() | f.fraction()<<1 | 1) // around the subnormal numbers
	case shared == 2:
		return random & f.sign() // zeros
	case shared == 3 || choice == 1:
		return random & (f.sign() | f.nan())
	default:
		return f.ordinary(random)
	}
}

// special picks among the values at the edges of the format, with either sign.
func (f format) special(random uint64) uint64 {
	edges := [...]uint64{0, 1, f.fraction(), f.largest(), f.largest() + 1, min(f.largest()+2, f.nan()), f.nan()}
	return random&f.sign() | edges[random>>8%uint64(len(edges))]
}

// ordinary picks a value of magnitude 1/4 to 4, so that most sums must round.
func (f format) ordinary(random uint64) uint64 {
	exponent := uint64(f.bias()-2) + random>>60%4
	return random&(f.sign()|f.fraction()) | exponent<<f.fractionBits
}

// exactValue picks an integer such that no partial result needs rounding, whatever the order.
func (c Call) exactValue(rank, index int, random uint64) float64 {
	sign, turn := float64(1-2*int(random>>63)), (rank+index)%c.Ranks
	budget := 1 << min(formats[c.Type].fractionBits+1, 20) // every integer up to this is exact
	switch c.Op {
	case coll.Prod:
		if turn < 2 {
			return sign * float64(int(1+random%2)+turn)
		}
		return sign
	case coll.Avg:
		// The reciprocal of the rank count is inexact, so one rank alone holds a power of two.
		if turn > 0 {
			return 0
		}
		return sign * float64(int(4)<<(random%4))
	case coll.PreMulSum:
		budget /= 2
	}
	holders := min(c.Ranks, budget)
	if turn >= holders {
		return 0
	}
	return sign * float64(1+random%uint64(budget/holders))
}

// Scalar is a rank's factor for PreMulSum. It does not depend on the seed, so that a replay can
// bring fresh inputs to a scalar that was captured.
func (c Call) Scalar(rank int) uint64 {
	random := hash(uint64(c.Count), rank, int(c.Type))
	switch {
	case !c.Type.IsFloat():
		return random
	case c.AnyOrder:
		return Encode(c.Type, [...]float64{2, -1, 1, -2}[(rank+c.Count)%4])
	default:
		return formats[c.Type].ordinary(random)
	}
}
