package config

import "strings"

// Launch is the settings of what a communicator takes of its GPU.
type Launch struct {
	IsFrugal, KeepsOrder Switch
	// These are 0 if unset.
	MaxThreads, MaxMulticastBlocks, BufferBytes int
	ConnectsAtInit, NeedsOwnGPU                 bool
}

var launchTable = []Setting{
	{"NCCL_CTA_POLICY", "1 or `EFFICIENCY` gives up a little speed for fewer thread blocks, and so does 2 or `ZERO`. Overrides `CTAPolicy`", false, readBlockPolicy},
	{"NCCL_NVLS_NCHANNELS", "The most thread blocks that a multicast call uses. Overrides `nvlsCTAs`", false,
		func(s *Settings, v string) error { return count(&s.Launch.MaxMulticastBlocks, v) }},
	{"NCCL_NTHREADS", "The most threads of a block, rounded down to 128, 256, 384 or 512", false,
		func(s *Settings, v string) error { return count(&s.Launch.MaxThreads, v) }},
	{"NCCL_BUFFSIZE", "The most bytes of Simple slots that a block has for a peer. Slots are never larger than Tutti's own choice", false,
		func(s *Settings, v string) error { return count(&s.Launch.BufferBytes, v) }},
	{"NCCL_RUNTIME_CONNECT", "0 gives every communicator its slots for large calls at init, and not only a GPU's first. Links between nodes are always made on first use", false,
		func(s *Settings, v string) error { return inverse(&s.Launch.ConnectsAtInit, v) }},
	{"NCCL_LAUNCH_ORDER_IMPLICIT", "1 starts the calls of a GPU's communicators in the order issued. Overrides `launchOrderImplicit`", false,
		func(s *Settings, v string) error { return s.Launch.KeepsOrder.read(v) }},
	{"NCCL_MULTI_RANK_GPU_ENABLE", "0 makes init fail if two ranks are on one GPU", false,
		func(s *Settings, v string) error { return inverse(&s.Launch.NeedsOwnGPU, v) }},
}

func readBlockPolicy(s *Settings, value string) error {
	isFrugal := false
	for part := range strings.SplitSeq(value, "|") {
		i, err := indexOf([]string{"DEFAULT", "0", "EFFICIENCY", "ZERO", "1", "2", "3"}, part)
		if err != nil {
			return err
		}
		isFrugal = isFrugal || i > 1
	}
	s.Launch.IsFrugal = Switch{true, isFrugal}
	return nil
}
