package config

import "maps"

func init() {
	maps.Copy(effects, map[string]func(*Settings){
		"NCCL_CTA_POLICY=efficiency|zero": func(s *Settings) { s.Launch.IsFrugal = Switch{true, true} },
		"NCCL_CTA_POLICY=0":               func(s *Settings) { s.Launch.IsFrugal = Switch{true, false} },
		"NCCL_NVLS_NCHANNELS=4":           func(s *Settings) { s.Launch.MaxMulticastBlocks = 4 },
		"NCCL_NTHREADS=256":               func(s *Settings) { s.Launch.MaxThreads = 256 },
		"NCCL_BUFFSIZE=65536":             func(s *Settings) { s.Launch.BufferBytes = 65536 },
		"NCCL_RUNTIME_CONNECT=0":          func(s *Settings) { s.Launch.ConnectsAtInit = true },
		"NCCL_LAUNCH_ORDER_IMPLICIT=1":    func(s *Settings) { s.Launch.KeepsOrder = Switch{true, true} },
		"NCCL_MULTI_RANK_GPU_ENABLE=0":    func(s *Settings) { s.Launch.NeedsOwnGPU = true },
		"NCCL_LOCAL_REGISTER=0":           func(s *Settings) { s.Windows.DisableLocal = true },
		"NCCL_GRAPH_REGISTER=0":           func(*Settings) {},
		"NCCL_PROFILER_PLUGIN=own":        func(s *Settings) { s.Plugins.Profiler = "own" },
		"TUTTI_FAILURE_DIR=/a b":          func(s *Settings) { s.Insight.FailureDirectory = "/a b" },
	})
}
