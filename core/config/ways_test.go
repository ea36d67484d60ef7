package config

import (
	"slices"
	"strings"
	"testing"
)

func waysOf(names ...string) (ways Ways) {
	for _, name := range names {
		algorithm, protocol, _ := strings.Cut(name, " ")
		ways |= Way(slices.Index(AlgorithmNames, algorithm), slices.Index(ProtocolNames, protocol))
	}
	return ways
}

func TestReadWays(t *testing.T) {
	for text, want := range map[string]Ways{
		" ":                      0,
		"ring":                   waysOf("Ring LL", "Ring LL128", "Ring Simple"),
		"RING_LL":                waysOf("Ring LL"),
		"ring + ^ring_ll,,PAT_S": waysOf("Ring LL128", "Ring Simple", "PAT Simple"),
		"COLLNET_CHAIN_SIMPLE":   waysOf("CollNetChain Simple"),
		"^tree_ll128":            ^waysOf("Tree LL128"),
		"SYMK_AGxLL_R":           symmetricKernels,
	} {
		if got, err := ReadWays(text); got != want || err != nil {
			t.Errorf("%q gives %#x and %v, want %#x", text, got, err, want)
		}
	}
	for _, text := range []string{"^", "+", "ring+tree", "ring,rnig", "ring;tree", "simple"} {
		if got, err := ReadWays(text); err == nil {
			t.Errorf("%q gives %#x", text, got)
		}
	}
}
