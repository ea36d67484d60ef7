package comm

import (
	"fmt"
	"slices"

	"tutti/core/fault"
	"tutti/device"
	"tutti/graph/choice"
	"tutti/transport/memlink"
)

// survey describes the machine to the cost model, and says where each inbox is to lie.
func (s *creation) survey() error {
	s.machine = &choice.Machine{Profile: choice.SharedGPU, Rings: [][]int{choice.InOrder(s.ranks)}}
	for _, m := range s.members {
		first := slices.IndexFunc(s.members, func(other member) bool { return other.Device.UUID == m.Device.UUID })
		s.machine.Memories = append(s.machine.Memories, first)
		if first != 0 {
			s.machine.Profile = choice.NVLink
		}
	}
	place := device.OnDevice
	if !s.device.Info().IsGPU() {
		s.machine.Profile, place = choice.Host, device.OnHost
	} else if s.terms.disableP2P {
		place = device.OnHost
	}
	if place == device.OnHost && s.terms.disableSHM && s.ranks > 1 {
		return fault.InvalidUsage.Errorf("NCCL_SHM_DISABLE leaves the ranks no way to each other")
	}
	for range s.ranks {
		routes := make([]memlink.Route, s.ranks)
		for to := range routes {
			routes[to] = memlink.Route{Place: place, Home: to}
		}
		s.routes = append(s.routes, routes)
	}
	return nil
}

func (s *creation) describeLinks() string {
	var peers [2][]int
	for peer, route := range s.routes[s.rank] {
		if peer != s.rank {
			peers[route.Place] = append(peers[route.Place], peer)
		}
	}
	return fmt.Sprintf("ranks %v via P2P, %v via SHM", peers[device.OnDevice], peers[device.OnHost])
}
