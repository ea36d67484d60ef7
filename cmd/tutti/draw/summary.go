package draw

import "tutti/graph/search"

// Summary is a View for programs. GPUs are numbered as in Text.
type Summary struct {
	Name  string  `json:"name"`
	GPUs  int     `json:"gpus"`
	Paths []Path  `json:"paths"`
	Rings [][]int `json:"rings"`
	Trees [][]int `json:"trees"`
}

// Path is the way from one GPU to another.
type Path struct {
	From          int     `json:"from"`
	To            int     `json:"to"`
	Type          string  `json:"type"`
	Bandwidth     float64 `json:"gigabytesASecond"`
	HasPeerAccess bool    `json:"peerAccess"`
}

// Summary returns the paths and the channels.
func (v View) Summary(graphs search.Graphs) Summary {
	s := Summary{Name: v.Machine.Name, GPUs: len(v.Ranks), Paths: []Path{}, Rings: ordersOf(graphs.Ring), Trees: ordersOf(graphs.Tree)}
	for from := range s.GPUs {
		for to := range s.GPUs {
			if route := v.System.Route(from, to); from != to {
				s.Paths = append(s.Paths, Path{from, to, route.Type.String(), route.Bandwidth, v.System.Peer(from, to).Direct})
			}
		}
	}
	return s
}

func ordersOf(g search.Graph) [][]int {
	orders := [][]int{}
	for _, channel := range g.Channels {
		orders = append(orders, channel.Ranks)
	}
	return orders
}
