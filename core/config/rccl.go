package config

// RCCL is the settings that belong to RCCL and HIP.
type RCCL struct {
	// IsLibrary holds in librccl.so.1, whose conf files and plugins have RCCL's names.
	IsLibrary bool
	// AsTransfers runs Gather, Scatter and AlltoAll as sends and receives.
	AsTransfers bool
	// StreamQueues is the number of streams of one priority that HIP keeps independent.
	StreamQueues int
}

// RCCLEnvironment is an Environment that knows the library's name.
type RCCLEnvironment interface{ IsRCCL() bool }

var rcclTable = []Setting{
	{"RCCL_ALLTOALL_KERNEL_DISABLE", "1 on any rank runs Gather, Scatter and AlltoAll as sends and receives", false,
		func(s *Settings, v string) error { return flag(&s.RCCL.AsTransfers, v) }},
	{"GPU_MAX_HW_QUEUES", "HIP's number of independent streams, 4 if unset. One process can have no more ranks than that on one GPU", false,
		func(s *Settings, v string) error { return count(&s.RCCL.StreamQueues, v) }},
}

func defaultRCCL(environment Environment) RCCL {
	named, ok := environment.(RCCLEnvironment)
	return RCCL{IsLibrary: ok && named.IsRCCL(), StreamQueues: 4}
}
