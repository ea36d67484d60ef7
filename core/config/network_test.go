package config

import "maps"

func init() {
	maps.Copy(effects, map[string]func(s *Settings){
		"NCCL_NET=AWS Libfabric":  func(s *Settings) { s.Network.Name = "AWS Libfabric" },
		"NCCL_SOCKET_NTHREADS=2":  func(s *Settings) { s.Network.Threads = 2 },
		"NCCL_NSOCKS_PERTHREAD=8": func(s *Settings) { s.Network.SocketsPerThread = 8 },
		"NCCL_NET_GDR_READ=0":     func(s *Settings) { s.Network.GDRRead = false },
		"NCCL_DMABUF_ENABLE=0":    func(s *Settings) { s.Network.DMABuf = false },
		"NCCL_PXN_DISABLE=1":      func(s *Settings) { s.Network.DisablePXN = true },
		"NCCL_CROSS_NIC=0":        func(s *Settings) { s.Network.CrossNIC = 0 },
	})
}
