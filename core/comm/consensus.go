package comm

import (
	"cmp"
	"context"
	"slices"

	"tutti/core/bootstrap"
)

// voice is a value, and the lowest rank that holds it.
type voice[T comparable] struct {
	Rank  int
	Value T
}

// poll gives every rank the distinct values of all, by their lowest ranks. It is a barrier of log n rounds.
// Ranks mostly agree, so unlike an all-gather its cost does not grow with the job.
func poll[T comparable](s *creation, mine T) ([]voice[T], error) {
	return pollIn(s.ctx, s.made.mesh, mine)
}

func pollIn[T comparable](ctx context.Context, mesh *bootstrap.Mesh, mine T) ([]voice[T], error) {
	rank, ranks := mesh.Rank(), mesh.Ranks()
	known := []voice[T]{{rank, mine}}
	for distance := 1; distance < ranks; distance *= 2 {
		var heard []voice[T]
		if err := mesh.Send((rank+ranks-distance)%ranks, known, nil); err != nil {
			return nil, err
		}
		if _, err := mesh.Receive(ctx, (rank+distance)%ranks, &heard); err != nil {
			return nil, err
		}
		known = append(known, heard...)
		slices.SortFunc(known, func(a, b voice[T]) int { return cmp.Compare(a.Rank, b.Rank) })
		isSeen := map[T]bool{}
		known = slices.DeleteFunc(known, func(v voice[T]) bool {
			wasSeen := isSeen[v.Value]
			isSeen[v.Value] = true
			return wasSeen
		})
	}
	return known, nil
}

// firstTrouble gives every rank the trouble of the lowest rank that has one, or an empty Value.
func firstTrouble(s *creation, mine string) (voice[string], error) {
	troubles, err := poll(s, mine)
	if i := slices.IndexFunc(troubles, func(v voice[string]) bool { return v.Value != "" }); i >= 0 {
		return troubles[i], err
	}
	return voice[string]{}, err
}

// textOf is empty for no error.
func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
