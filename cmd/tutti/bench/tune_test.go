package bench

import (
	"fmt"
	"testing"

	"tutti/core/coll"
)

func TestRulesCoverTheSizesWhereACandidateClearlyWins(t *testing.T) {
	s := &session{workload: workload{Calls: []coll.Kind{coll.AllReduce}, Sizes: []int{100, 400, 1600}}, libraries: candidates(library{})}
	r := round{ranks: 4, results: make([]result, len(s.libraries))}
	for library, times := range map[int][]float64{1: {9.9, 5, 0}, 2: {11, 6, 7}, len(s.libraries) - 1: {10, 10, 10}} {
		r.results[library] = result{startup: &startup{Nodes: 2}, times: map[cell]float64{}}
		for i, time := range times {
			r.results[library].times[cell{coll.AllReduce, eager, s.workload.Sizes[i]}] = time
		}
	}
	if got, want := fmt.Sprint(s.bestRules([]round{r})), "{1 [{AllReduce {4 2 201 800} OneShot Simple} {AllReduce {4 2 801 1600} OneShot LL128}]}"; got != want {
		t.Errorf("the rules are %s, want %s", got, want)
	}
}
