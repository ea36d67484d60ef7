package msccltest

import (
	"math/rand/v2"
	"strings"

	"tutti/core/coll"
)

// spot is a chunk of a rank's buffer.
type spot struct {
	rank   int
	buffer string
	offset int
}

// writer gives each step a block, which waits for the GPU's previous one, and each message a channel.
type writer struct {
	*rand.Rand
	Algo
	// channels counts the messages of each pair of ranks.
	channels map[[2]int]int
}

func newWriter(random *rand.Rand, name string, ranks, chunks, inputs, outputs int) *writer {
	w := &writer{random, Algo{Coll: name, Ranks: ranks, Chunks: chunks, InPlace: 1, OutOfPlace: 1}, map[[2]int]int{}}
	w.Protocol = words["proto"][w.IntN(3)]
	for rank := range ranks {
		w.GPUs = append(w.GPUs, GPU{ID: rank, Inputs: inputs, Outputs: outputs})
	}
	return w
}

func (w *writer) add(rank int, b Block, kind string, from, to spot) {
	g := &w.GPUs[rank]
	b.ID = len(g.Blocks)
	b.Steps = []Step{{0, kind, from.buffer, from.offset, to.buffer, to.offset, 1, b.ID - 1, 0, 1}}
	g.Blocks = append(g.Blocks, b)
}

func (w *writer) local(kind string, from, to spot) {
	w.add(to.rank, Block{Send: -1, Recv: -1}, kind, from, to)
}

func (w *writer) fresh(rank int) spot {
	w.GPUs[rank].Scratch++
	return spot{rank, "s", w.GPUs[rank].Scratch - 1}
}

// bring returns a copy of a chunk on a rank, which may have come by way of others.
func (w *writer) bring(from spot, rank int) spot {
	if w.IntN(4) == 0 {
		from = w.bring(from, w.IntN(w.Ranks))
	}
	to := w.fresh(rank)
	if from.rank == rank {
		w.local("cpy", from, to)
		return to
	}
	pair := [2]int{from.rank, rank}
	w.add(from.rank, Block{Send: rank, Recv: -1, Channel: w.channels[pair]}, "s", from, to)
	w.add(rank, Block{Send: -1, Recv: from.rank, Channel: w.channels[pair]}, "r", from, to)
	w.channels[pair]++
	return to
}

// reduce folds chunks along a random tree.
func (w *writer) reduce(parts []spot) spot {
	for parts = append([]spot{}, parts...); len(parts) > 1; parts = parts[1:] {
		w.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
		rank := parts[1].rank
		if w.IntN(4) == 0 {
			rank = w.IntN(w.Ranks)
		}
		parts[1] = w.bring(parts[1], rank)
		w.local("re", w.bring(parts[0], rank), parts[1])
	}
	return parts[0]
}

// finish writes the outputs last, which is safe in place.
func (w *writer) finish(results [][2]spot) Algo {
	for _, r := range results {
		w.local("cpy", r[0], r[1])
	}
	return w.Algo
}

// Random returns a right file in which each of a count's chunks takes a way of its own, with detours,
// and with reductions on any rank.
func Random(random *rand.Rand, kind coll.Kind, ranks, root, perCount int) Algo {
	inputs, outputs := kind.Extent(ranks, true)
	chunks := perCount
	if !kind.Rooted() {
		chunks *= max(inputs, outputs)
	}
	w := newWriter(random, strings.ToLower(kind.String()), ranks, chunks, inputs*perCount, outputs*perCount)
	var results [][2]spot
	copies := map[spot][]spot{}
	for rank := range ranks {
		_, outputs := kind.Extent(ranks, rank == root)
		for chunk := range outputs * perCount {
			origin := spot{chunk / perCount, "i", chunk % perCount}
			if inputs > 1 {
				origin.offset += rank * perCount
			}
			if kind == coll.Broadcast || kind == coll.Scatter {
				origin.rank = root
			}
			known := copies[origin]
			if !kind.Reduces() {
				known = append(known, origin)
			} else if known == nil || w.IntN(6) == 0 {
				parts := make([]spot, ranks)
				for owner := range parts {
					parts[owner] = spot{owner, "i", origin.offset}
				}
				known = append(known, w.reduce(parts))
			}
			result := w.bring(known[w.IntN(len(known))], rank)
			copies[origin], results = append(known, result), append(results, [2]spot{result, {rank, "o", chunk}})
		}
	}
	return w.finish(results)
}

// RandomCustom returns a custom collective in which most chunks of each output are a sum of any chunks.
func RandomCustom(random *rand.Rand, ranks, chunks int) Algo {
	w := newWriter(random, "custom", ranks, chunks, chunks, chunks)
	var known []spot
	for i := range ranks * chunks {
		known = append(known, spot{i / chunks, "i", i % chunks})
	}
	var results [][2]spot
	for _, target := range known {
		if w.IntN(6) == 0 {
			continue
		}
		parts := []spot{{target.rank, "i", w.IntN(chunks)}, known[w.IntN(len(known))], known[w.IntN(len(known))]}
		first := w.IntN(len(parts))
		result := w.bring(w.reduce(parts[first:][:1+w.IntN(len(parts)-first)]), target.rank)
		known, results = append(known, result), append(results, [2]spot{result, {target.rank, "o", target.offset}})
	}
	return w.finish(results)
}
