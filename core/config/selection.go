package config

import (
	"errors"
	"strings"

	"tutti/core/coll"
)

// The values of NCCL_ALGO and NCCL_PROTO. A Set has a bit for each, in this order.
var (
	AlgorithmNames = []string{"OneShot", "TwoShot", "Ring", "Tree", "PAT", "NVLS", "NVLSTree", "CollNetDirect", "CollNetChain", "Halving", "MSCCL"}
	ProtocolNames  = []string{"LL", "Simple", "LL128"}
)

// Set has bit i set for name i of a list.
type Set uint32

// Has reports whether name i is in the set.
func (s Set) Has(i int) bool { return s>>i&1 != 0 }

// Selection is a Set for each collective.
type Selection [coll.Collectives]Set

func everything() (all Selection) {
	for kind := range all {
		all[kind] = ^Set(0)
	}
	return all
}

// read reads clauses such as "ring,tree;broadcast:^tree". One without a call's name is for all calls.
func (s *Selection) read(value string, names []string) error {
	kinds := make([]string, coll.Collectives)
	for kind := range coll.Collectives {
		kinds[kind] = kind.String()
	}
	for i, clause := range strings.FieldsFunc(value, func(r rune) bool { return r == ';' }) {
		call, list, isForOne := strings.Cut(clause, ":")
		if !isForOne {
			list = call
		}
		set, err := readSet(list, names)
		switch {
		case err != nil:
			return err
		case isForOne:
			kind, err := indexOf(kinds, call)
			if err != nil {
				return err
			}
			s[kind] = set
		case i > 0:
			return errors.New("only the first clause may go without a call's name")
		default:
			for kind := range s {
				s[kind] = set
			}
		}
	}
	return nil
}

// readSet reads names between commas. A leading ^ gives all but those.
func readSet(list string, names []string) (Set, error) {
	list, isInverted := strings.CutPrefix(strings.TrimSpace(list), "^")
	var set Set
	for _, name := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' }) {
		i, err := indexOf(names, name)
		if err != nil {
			return 0, err
		}
		set |= 1 << i
	}
	if isInverted {
		set = ^set
	}
	return set, nil
}
