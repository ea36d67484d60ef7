package bench

import (
	"math"
	"slices"

	"tutti/core/coll"
	"tutti/core/config"
)

// candidates returns a library under each algorithm and protocol, and then as it is.
func candidates(lib library) (all []library) {
	for _, algorithm := range config.AlgorithmNames {
		for _, protocol := range config.ProtocolNames {
			// Those that use a switch have only Simple, and files are chosen by their own ranges.
			isPlain := slices.Contains([]string{"OneShot", "TwoShot", "Ring", "Tree", "PAT", "Halving"}, algorithm)
			if isPlain || protocol == "Simple" && algorithm != "MSCCL" {
				env := slices.Concat(lib.env, []string{"TUTTI_TUNING_FILE=", "NCCL_ALGO=" + algorithm, "NCCL_PROTO=" + protocol})
				all = append(all, library{algorithm + "/" + protocol, lib.path, env, [2]string{algorithm, protocol}})
			}
		}
	}
	return append(all, library{label: "model", path: lib.path, env: append(lib.env, "TUTTI_TUNING_FILE=")})
}

// bestRules has a rule wherever a candidate clearly beats the model's choice. It reaches halfway to the next sizes.
func (s *session) bestRules(rounds []round) config.TuningFile {
	file, sizes := config.TuningFile{Version: config.TuningVersion, Rules: []config.StoredRule{}}, s.workload.Sizes
	halfway := func(i int) uint64 { return uint64(math.Sqrt(float64(sizes[i]) * float64(sizes[i+1]))) }
	for _, r := range rounds {
		for _, call := range s.workload.Calls {
			for i, size := range sizes {
				best := r.fastest(call, size)
				if best < 0 || call >= coll.Collectives {
					continue
				}
				scope := config.Scope{Ranks: r.ranks, Nodes: r.results[best].startup.Nodes, MinBytes: uint64(size), MaxBytes: uint64(size)}
				if i > 0 {
					scope.MinBytes = halfway(i-1) + 1
				}
				if i+1 < len(sizes) {
					scope.MaxBytes = halfway(i)
				}
				forced := s.libraries[best].forced
				file.Rules = append(file.Rules, config.StoredRule{Call: call.String(), Scope: scope, Algorithm: forced[0], Protocol: forced[1]})
			}
		}
	}
	return file
}

// fastest returns the library that beats the last by more than noise does, in the sum of the modes, or -1.
func (r round) fastest(call coll.Kind, size int) int {
	const margin = 0.95
	last := r.results[len(r.results)-1]
	best, least := -1, margin
	for i, res := range r.results {
		var own, theirs float64
		for c, time := range last.times {
			if c.Call == call && c.Size == size {
				if own, theirs = own+res.times[c], theirs+time; res.times[c] == 0 {
					own = math.Inf(1)
				}
			}
		}
		if own/theirs < least {
			best, least = i, own/theirs
		}
	}
	return best
}
