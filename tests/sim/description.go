package sim

import (
	"cmp"
	"fmt"
	"slices"
)

// description returns the machine as engine/machine.cc reads it.
func (h *hardware) description() []byte {
	text := fmt.Appendln(nil, "machine", h.Seed, h.Patience.Milliseconds(), digit(h.MPS || h.isAMD()), h.multicastSupport())
	for i, g := range h.gpus {
		name := fmt.Sprintf(`"Simulated %s"`, cmp.Or(g.GPU.GCN, fmt.Sprint("sm_", g.GPU.SM)))
		text = fmt.Appendln(text, "gpu", g.BusID, g.uuid, g.boardUUID, name, g.capability(), h.Multiprocessors, g.GPU.C2C.Count)
		for _, link := range g.GPU.Links {
			for range link.Count {
				text = fmt.Appendln(text, "nvlink", link.Target, digit(isToSwitch(link)))
			}
		}
		for j, peer := range h.gpus {
			text = fmt.Appendln(text, "peer", j, h.pathBetween(g, peer), digit(slices.Contains(h.DropWrites, [2]int{i, j})))
		}
	}
	return text
}

// multicastSupport returns the engine's MulticastSupport.
func (h *hardware) multicastSupport() int {
	const none, working, broken = 0, 1, 2
	isIncapable := func(g *gpu) bool { return g.GPU.SM < 90 || !g.isOnSwitch() }
	switch {
	case len(h.gpus) < 2 || h.NoPeerAccess || slices.ContainsFunc(h.gpus, isIncapable):
		return none
	case h.BrokenMulticast:
		return broken
	}
	return working
}

func digit(isSet bool) int {
	if isSet {
		return 1
	}
	return 0
}
