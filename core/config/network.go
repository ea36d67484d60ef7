package config

// Network is the settings of which network links use, and how.
type Network struct {
	// Name is NCCL_NET.
	Name string
	// Threads and SocketsPerThread are 0 if unset.
	Threads, SocketsPerThread   int
	GDRRead, DMABuf, DisablePXN bool
	// CrossNIC is 0 if both ends of a link must use the same NIC of their nodes.
	CrossNIC int
}

var defaultNetwork = Network{GDRRead: true, DMABuf: true, CrossNIC: 2}

var networkTable = []Setting{
	{"NCCL_NET", "The network between nodes: `IB`, `Socket`, or a plugin's name. Unset: the first of a plugin, `IB` and `Socket` that all ranks have", false,
		func(s *Settings, v string) error { s.Network.Name = v; return nil }},
	{"NCCL_SOCKET_NTHREADS", "The threads that help a rank's proxy to move long messages over TCP. Unset: up to 4, as the rank's share of the processors allows", false,
		func(s *Settings, v string) error { return count(&s.Network.Threads, v) }},
	{"NCCL_NSOCKS_PERTHREAD", "The sockets of a link that each of them serves, up to 64 in all. Unset: 1", false,
		func(s *Settings, v string) error { return count(&s.Network.SocketsPerThread, v) }},
	{"NCCL_NET_GDR_READ", "0 keeps NICs from reading GPU memory. As a link's slots lie in one place, they then do not write it either", false,
		func(s *Settings, v string) error { return flag(&s.Network.GDRRead, v) }},
	{"NCCL_DMABUF_ENABLE", "0 leaves GPUDirect to the peer-memory module", false,
		func(s *Settings, v string) error { return flag(&s.Network.DMABuf, v) }},
	{"NCCL_PXN_DISABLE", "1 keeps a rank from reaching a NIC through the memory of another rank's GPU", false,
		func(s *Settings, v string) error { return flag(&s.Network.DisablePXN, v) }},
	{"NCCL_CROSS_NIC", "0 makes both ends of a link use the same NIC of their nodes, for networks whose rails are not joined. With 1 or 2, each uses its nearest", false,
		func(s *Settings, v string) error { return whole(&s.Network.CrossNIC, v, 0) }},
}
