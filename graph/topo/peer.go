package topo

import "slices"

// Peer says how one rank sends to another. With neither Direct nor Via, it goes through host memory.
type Peer struct {
	// Direct is set if each rank may map the other's memory.
	Direct bool
	// Read is set if the receiver had better load the data than the sender store it.
	Read bool
	// Via is a rank that both have peer access to and whose memory holds the data on the way, or Unset.
	Via int
	// LL128 is set if the route is known to keep a 128-byte store whole.
	LL128 bool
}

type pair struct {
	path, route Path
	peer        Peer
}

// Path returns the best path between the GPUs of two ranks, whether or not peer access is used on it.
func (s *System) Path(from, to int) Path { return s.pairs[from][to].path }

// Route returns what data between two ranks really loads: Path where peer access is used, and otherwise
// the way to host memory on the sender's NUMA node and on from there.
func (s *System) Route(from, to int) Path { return s.pairs[from][to].route }

// Peer returns how a rank sends to another. Direct is the same in both directions.
func (s *System) Peer(from, to int) Peer { return s.pairs[from][to].peer }

func (s *System) connectPairs() {
	s.pairs = make([][]pair, len(s.ranks))
	for a, from := range s.ranks {
		s.pairs[a] = make([]pair, len(s.ranks))
		for b, to := range s.ranks {
			s.pairs[a][b] = pair{path: s.through(from.node, to.node), peer: Peer{Via: Unset}}
		}
	}
	level := s.peerLevel()
	s.eachPair(func(a, b int, p *pair) { p.peer.Direct = s.mayMap(a, b, level) })
	if !s.options.NVBDisable && level >= NVB {
		s.eachPair(s.findRelay)
	}
	s.eachPair(func(a, b int, p *pair) {
		from, to := s.ranks[a], s.ranks[b]
		if !p.peer.Direct && p.peer.Via == Unset {
			p.route = s.through(from.node, from.host, to.node)
			return
		}
		p.route = p.path
		p.peer.Read = p.path.Type == NVL && s.SM(a) == 80 && s.SM(b) == 80
		p.peer.LL128 = s.keepsLinesWhole(p.path, s.SM(a), s.SM(b))
	})
}

func (s *System) eachPair(visit func(a, b int, p *pair)) {
	for a := range s.pairs {
		for b := range s.pairs[a] {
			visit(a, b, &s.pairs[a][b])
		}
	}
}

// peerLevel returns the farthest path for peer access. AMD CPUs carry it well between two GPUs, and
// AMD's GPUs route it over xGMI where they have no link of their own.
func (s *System) peerLevel() PathType {
	if !slices.ContainsFunc(s.gpus, func(n *node) bool { return n.gpu.linkKind() != XGMI || len(n.gpu.Links) == 0 }) {
		return s.options.P2PLevel.or(SYS)
	}
	if n := len(s.gpus); n > 0 && n <= 2 && s.gpus[0].host.cpu.madeBy(VendorAMD) {
		return s.options.P2PLevel.or(SYS)
	}
	return s.options.P2PLevel.or(PXB)
}

func (s *System) mayMap(a, b int, level PathType) bool {
	x, y := s.ranks[a], s.ranks[b]
	switch denied := s.options.PeerDenied; {
	case a == b:
		return true
	case denied != nil && (denied(a, b) || denied(b, a)):
		return false
	case x.mig || y.mig:
		return x.node == y.node && x.uuid == y.uuid
	}
	return max(s.Path(a, b).Type, s.Path(b, a).Type) <= level
}

// findRelay replaces a path that leaves NVLink by the widest one over two NVLinks and another rank's GPU.
func (s *System) findRelay(a, b int, p *pair) {
	if min(p.path.Type, s.Path(b, a).Type) <= NVL {
		return
	}
	isOneLink := func(leg pair) bool { return leg.peer.Direct && leg.path.Type == NVL && len(leg.path.Links) == 1 }
	for via := range s.ranks {
		in, out := s.pairs[a][via], s.pairs[via][b]
		if !isOneLink(in) || !isOneLink(out) || !isOneLink(s.pairs[b][via]) || !isOneLink(s.pairs[via][a]) {
			continue
		}
		relayed := s.pathOver(in.path.Links[0], out.path.Links[0])
		relayed.Type = NVB
		if p.peer.Via == Unset || relayed.Bandwidth > p.path.Bandwidth {
			p.path, p.peer = relayed, Peer{Via: via}
		}
	}
}

// keepsLinesWhole is the allow-list for LL128: NVLink alone, between two V100s, two A100s,
// or GPUs from Hopper on.
func (s *System) keepsLinesWhole(path Path, smA, smB int) bool {
	throughCPU := slices.ContainsFunc(path.Links, func(i int) bool { return s.links[i].to.kind == cpuNode })
	knownGPUs := min(smA, smB) >= 90 || (smA == smB && (smA == 70 || smA == 80))
	return path.Type <= NVB && !throughCPU && knownGPUs
}
