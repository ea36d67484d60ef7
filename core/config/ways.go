package config

import (
	"errors"
	"fmt"
	"strings"
)

// Ways is a set of pairs of an algorithm and a protocol, by their places in AlgorithmNames and ProtocolNames.
type Ways uint64

// symmetricKernels stands for all of NCCL's names that start with SYMK. No call runs that way.
const symmetricKernels Ways = 1 << 63

// Way returns the set of one pair.
func Way(algorithm, protocol int) Ways { return 1 << (algorithm*len(ProtocolNames) + protocol) }

// ReadWays reads the algSelection of an ncclCollConfig_t, such as "ring+^ring_ll,pat". Commas unite,
// plus signs intersect, and ^ inverts. A blank text gives the empty set.
func ReadWays(text string) (Ways, error) {
	var union Ways
	text = strings.ToUpper(strings.Join(strings.Fields(text), ""))
	for _, term := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' }) {
		common := ^Ways(0)
		for factor := range strings.SplitSeq(term, "+") {
			tag, isInverted := strings.CutPrefix(factor, "^")
			ways := tagged(strings.ReplaceAll(tag, "_", ""))
			if ways == 0 {
				return 0, fmt.Errorf("%q does not start with one of %s", tag, strings.Join(AlgorithmNames, ", "))
			}
			if isInverted {
				ways = ^ways
			}
			common &= ways
		}
		if common == 0 {
			return 0, errors.New(term + " leaves no algorithm")
		}
		union |= common
	}
	return union, nil
}

// tagged returns the pair with a name such as RINGLL, or else those whose names start so.
func tagged(tag string) (ways Ways) {
	if strings.HasPrefix(tag, "SYMK") {
		return symmetricKernels
	}
	for a, algorithm := range AlgorithmNames {
		for p, protocol := range ProtocolNames {
			switch name := strings.ToUpper(algorithm + protocol); {
			case name == tag:
				return Way(a, p)
			case tag != "" && strings.HasPrefix(name, tag):
				ways |= Way(a, p)
			}
		}
	}
	return ways
}
