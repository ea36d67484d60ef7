package enqueue

import (
	"math/rand/v2"
	"strings"
	"testing"

	"tutti/core/coll"
	"tutti/graph/msccl"
	"tutti/graph/msccl/msccltest"
)

func TestSteadyCallOfAFileAllocatesNothing(t *testing.T) {
	file, err := msccl.Read(strings.NewReader(msccltest.Random(rand.New(rand.NewPCG(1, 1)), coll.AllReduce, ranks, 0, 5).String()))
	if err != nil {
		t.Fatal(err)
	}
	algorithm, err := file.Compile()
	if err != nil {
		t.Fatal(err)
	}
	q, fake := newFake("files")
	q.options.Files = Files{Shelf: msccl.Shelf{algorithm}, Find: func(int32) (*msccl.Algorithm, error) { return algorithm, nil }}
	for _, c := range []struct {
		kind     coll.Kind
		handle   int32
		runsFile bool
	}{{coll.AllReduce, 0, true}, {coll.AllReduce, 1, true}, {coll.AllGather, 0, false}} {
		allocations := testing.AllocsPerRun(10, func() {
			call := callOf(c.kind, 1000, 0)
			call.File = c.handle
			err = q.Run(&call)
		})
		if allocations != 0 || err != nil || fake.last.Calls[0].Signature.RunsFile() != c.runsFile {
			t.Errorf("%+v: %v allocations, error %v, signature %+v", c, allocations, err, fake.last.Calls[0].Signature)
		}
	}
}
