package enqueue

import (
	"cmp"
	"testing"

	"tutti/core/coll"
)

func TestSteadyCallWithOptionsAllocatesNothing(t *testing.T) {
	q, f := newFake("a")
	var err error
	allocations := testing.AllocsPerRun(10, func() {
		call := callOf(coll.AllReduce, 1<<20, 0)
		call.Options = &CallOptions{MaxBlocks: 1, Selection: "ring", IsForced: true}
		err = cmp.Or(err, q.Run(&call))
	})
	if err != nil || allocations > 0 || f.starts != 11 || q.algorithmOf(&f.last.Calls[0]) != "Ring" {
		t.Errorf("%v allocations, %d starts in 11 runs, error %v", allocations, f.starts, err)
	}
}
