package health

import (
	"strings"
	"testing"

	"tutti/core/coll"
	"tutti/core/status"
)

// Whatever a neighbour says of its calls, a difference from this rank's can be put into words.
func FuzzGossip(f *testing.F) {
	f.Add([]byte(`[[281474976710657,4294967296]]`))
	f.Add([]byte(`[[281474976710657,8589934591],[0,0]]`))
	f.Add([]byte(`[[281474976710657,5368709119]]`))
	f.Fuzz(func(t *testing.T, message []byte) {
		var g gossip
		var mine status.Notes
		mine.At(1).Store(1, status.Signature{Kind: coll.AllReduce, Count: 5})
		g.hear(0, message)
		if d, differs := status.FirstDisagreement(&mine, &g.heard); differs {
			if err := describe(d, map[int]status.Signature{0: d.Theirs, 1: d.Mine}); strings.Contains(err.Message, "%!") {
				t.Errorf("%s gives %v", message, err)
			}
		}
	})
}
