package config

import (
	"slices"
	"testing"
)

func TestRCCLHasConfFilesOfItsOwn(t *testing.T) {
	s := &Settings{RCCL: RCCL{IsLibrary: true}}
	if got, want := s.confFiles(map[string]string{"HOME": "/h"}), []string{"/h/.rccl.conf", "/etc/rccl.conf"}; !slices.Equal(got, want) {
		t.Errorf("reads %v, want %v", got, want)
	}
}

func init() {
	effects["RCCL_ALLTOALL_KERNEL_DISABLE=1"] = func(s *Settings) { s.RCCL.AsTransfers = true }
	effects["GPU_MAX_HW_QUEUES=16"] = func(s *Settings) { s.RCCL.StreamQueues = 16 }
}
