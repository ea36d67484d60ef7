package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"tutti/core/coll"
	"tutti/core/fault"
)

func TestRanksArriveInAnyOrder(t *testing.T) {
	for seed, ranks := range []int{1, 2, 2, 3, 3, 3, 5, 8, 8, coll.MaxRanks} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			id, joins := newID(t), make([]func() (*Mesh, error), ranks)
			for _, rank := range random.Perm(ranks) {
				joins[rank] = startJoin(t.Context(), id, rank, ranks)
				time.Sleep(time.Duration(random.IntN(3)) * time.Millisecond)
			}
			expectGather(t, finish(t, joins...))
		})
	}
}

func TestStrangersNeitherDelayNorBreakAJoin(t *testing.T) {
	const ranks = 2
	for name, behave := range map[string]func(t *testing.T, c *conn){
		"silent":   func(*testing.T, *conn) {},
		"hangs up": func(_ *testing.T, c *conn) { c.close() },
		"not JSON": func(_ *testing.T, c *conn) { must(c.Write([]byte("hello?"))) },
		"stops after its hello": func(_ *testing.T, c *conn) {
			must(c.Write([]byte(`{"Rank":1,"Ranks":2}`)))
		},
		"wrong secret": func(t *testing.T, c *conn) {
			if other := NewID(); c.handshake(&other, hello{Rank: 1, Ranks: ranks}) == nil {
				t.Error("a handshake between different secrets succeeded")
			}
			if _, err := c.receive(new(packet)); err == nil {
				t.Error("the rank went on talking")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			id := newID(t)
			first := startJoin(t.Context(), id, 0, ranks)
			behave(t, call(t, id, 0))
			expectGather(t, finish(t, first, startJoin(t.Context(), id, 1, ranks)))
		})
	}
}

func TestSecondCallerOfARankIsRefused(t *testing.T) {
	id := newID(t)
	first := startJoin(t.Context(), id, 1, 2)
	call(t, id, 1)
	_, err := Join(t.Context(), id, 1, 2, patient)
	expectError(t, err, fault.InvalidUsage, "rank 1 of this commId is taken")
	expectGather(t, finish(t, startJoin(t.Context(), id, 0, 2), first))
}

func TestDifferentSizesFailBothRanks(t *testing.T) {
	for _, sizes := range [][2]int{{2, 3}, {3, 2}, {3, 4}} {
		id := newID(t)
		joins := []func() (*Mesh, error){startJoin(t.Context(), id, 0, sizes[0]), startJoin(t.Context(), id, 1, sizes[1])}
		for rank, wait := range joins {
			_, err := wait()
			expectError(t, err, fault.InvalidUsage,
				fmt.Sprintf("rank %d passed nranks %d, but rank %d passed %d", rank, sizes[rank], 1-rank, sizes[1-rank]))
		}
	}
}

func TestTimeoutNamesTheMissingRanks(t *testing.T) {
	_, err := Join(t.Context(), newID(t), 1, 4, Patience{Timeout: 10 * time.Millisecond, Rank: 1})
	expectError(t, err, fault.Remote, "rank 1 waited 10ms (TUTTI_TIMEOUT) in init for rank 0, rank 2, rank 3")
}

func TestCancelledJoinFreesItsRank(t *testing.T) {
	id, aborted := newID(t), errors.New("aborted")
	ctx, cancel := context.WithCancelCause(t.Context())
	wait := startJoin(ctx, id, 1, 2)
	call(t, id, 1)
	cancel(aborted)
	if _, err := wait(); !errors.Is(err, aborted) {
		t.Errorf("the error is %v, want the cause of the cancellation", err)
	}
	expectGather(t, finish(t, startJoin(t.Context(), id, 0, 2), startJoin(t.Context(), id, 1, 2)))
}

func TestRankThatDiesFailsTheJoin(t *testing.T) {
	id := newID(t)
	wait := startJoin(t.Context(), id, 0, 3)
	c := call(t, id, 0)
	if err := c.handshake(&id, hello{Rank: 2, Ranks: 3, Process: 1234}); err != nil {
		t.Fatal(err)
	}
	c.close()
	_, err := wait()
	expectError(t, err, fault.Remote, "rank 2 (process 1234 on ")
}

func TestForeignIDs(t *testing.T) {
	id := NewID()
	if err := id.Check(); err != nil {
		t.Fatal(err)
	}
	zero, newer, remote := ID{}, id, id
	newer[len(magic)-1]++
	remote.machine()[0] ^= 1
	expectError(t, zero.Check(), fault.InvalidArgument, "not made by Tutti")
	expectError(t, newer.Check(), fault.InvalidUsage, "wire version")
	expectError(t, remote.Check(), fault.InvalidUsage, "another machine")
}

func TestCommunicatorsDoNotMeet(t *testing.T) {
	parent := newID(t)
	ids := []ID{parent, parent.Derive("a"), parent.Derive("b"), NewID()}
	if again := parent.Derive("a"); again != ids[1] || again.Check() != nil {
		t.Error("one label does not give one usable id")
	}
	var waiting []func() (*Mesh, error)
	for _, id := range ids {
		if strings.Contains(fmt.Sprintf("%x", id), id.Name()) {
			t.Errorf("the name %s shows part of the id", id.Name())
		}
		waiting = append(waiting, startJoin(t.Context(), id, 0, 2))
	}
	for i, id := range ids {
		expectGather(t, finish(t, waiting[i], startJoin(t.Context(), id, 1, 2)))
	}
}
