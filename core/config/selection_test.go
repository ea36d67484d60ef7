package config

import (
	"slices"
	"strings"
	"testing"

	"tutti/core/coll"
)

func setOf(names []string, members ...string) (set Set) {
	for _, member := range members {
		set |= 1 << slices.Index(names, member)
	}
	return set
}

func forAll(set Set) (selection Selection) {
	for kind := range selection {
		selection[kind] = set
	}
	return selection
}

func (s Selection) but(kind coll.Kind, set Set) Selection {
	s[kind] = set
	return s
}

func TestSelectionSyntax(t *testing.T) {
	ring, tree := setOf(AlgorithmNames, "Ring"), setOf(AlgorithmNames, "Tree")
	ll, ll128, simple := setOf(ProtocolNames, "LL"), setOf(ProtocolNames, "LL128"), setOf(ProtocolNames, "Simple")
	for variable, want := range map[string]Selection{
		"NCCL_ALGO=RING,tree":                                forAll(ring | tree),
		"NCCL_ALGO=ring,ring,;":                              forAll(ring),
		"NCCL_ALGO=^Tree":                                    forAll(^tree),
		"NCCL_ALGO=^Ring,Tree":                               forAll(^(ring | tree)),
		"NCCL_ALGO=NVLSTree,CollnetDirect":                   forAll(setOf(AlgorithmNames, "NVLSTree", "CollNetDirect")),
		"NCCL_ALGO=allreduce:tree":                           everything().but(coll.AllReduce, tree),
		"NCCL_ALGO=reduce:tree;reduce:ring":                  everything().but(coll.Reduce, ring),
		"NCCL_ALGO=ring;allreduce:^ring;broadcast:tree,ring": forAll(ring).but(coll.AllReduce, ^ring).but(coll.Broadcast, ring|tree),
		"NCCL_ALGO=ring , tree ; AllToAll : ^ tree":          forAll(ring|tree).but(coll.AlltoAll, ^tree),
		"NCCL_PROTO=ll":                                      forAll(ll),
		"NCCL_PROTO=^LL128":                                  forAll(^ll128),
		"NCCL_PROTO=LL,Simple;allreduce:^LL":                 forAll(ll|simple).but(coll.AllReduce, ^ll),
	} {
		s := load(t, variable)
		got := s.Algorithms
		if strings.HasPrefix(variable, "NCCL_PROTO") {
			got = s.Protocols
		}
		if got != want {
			t.Errorf("%s gives %x, want %x", variable, got, want)
		}
	}
}

func TestSelectionErrorsNameTheCause(t *testing.T) {
	for value, want := range map[string]string{
		"ring,star":           `"star" is not one of OneShot, TwoShot, Ring`,
		"ring tree":           `"ring tree" is not one of`,
		"ring,^tree":          `"^tree" is not one of`,
		"barrier:ring":        `"barrier" is not one of AllReduce`,
		"send:ring":           `"send" is not one of AllReduce`,
		"allreduce:ring:tree": `"ring:tree" is not one of`,
		"allreduce:ring;tree": "only the first clause",
	} {
		variables := environment{"NCCL_ALGO=" + value}
		if _, err := variables.load(t); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives the error %v, want one with %s", variables[0], err, want)
		}
	}
}
