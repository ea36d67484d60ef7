package nccl

import (
	"testing"

	"tutti/client/native"
	"tutti/core/coll"
)

// Timings are fair only if the binding adds no allocation to a call.
func TestIssueDoesNotAllocate(t *testing.T) {
	libc, err := native.Open("libc.so.6")
	if err != nil {
		t.Fatal(err)
	}
	l := &Library{handle: libc}
	l.moves[coll.Reduce] = l.lookup("labs") // returns its first argument: 0, for success
	c := l.Adopt(0)
	allocations := testing.AllocsPerRun(100, func() { err = c.Issue(Move{Kind: coll.Reduce}) })
	if allocations != 0 || err != nil {
		t.Errorf("%v allocations, error %v", allocations, err)
	}
}
