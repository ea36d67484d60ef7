package config

import (
	"maps"
	"testing"
)

func init() {
	maps.Copy(effects, map[string]func(*Settings){
		"NCCL_CUMEM_ENABLE=0":      func(s *Settings) { s.Features.DisableCuMem, s.Windows.Enable = true, false },
		"NCCL_CUMEM_ENABLE=1":      func(*Settings) {},
		"NCCL_CUMEM_HOST_ENABLE=0": func(*Settings) {},
		"NCCL_RAS_ENABLE=0":        func(s *Settings) { s.Insight.DisableStatus = true },
		"NCCL_MNNVL_ENABLE=0":      func(*Settings) {},
	})
}

func TestPermissionForWhatTuttiLacksHasNoEffect(t *testing.T) {
	variables := []string{"NCCL_CUMEM_HOST_ENABLE=1", "NCCL_GRAPH_REGISTER=1", "NCCL_MNNVL_ENABLE=2", "NCCL_RAS_ADDR=localhost:1"}
	s := load(t, variables...)
	expectList(t, "the variables ignored", s.Ignored, variables...)
	expectList(t, "the other notes", append(s.Used, s.Warnings...))
}

func TestWindowsNeedCuMem(t *testing.T) {
	if load(t, "NCCL_WIN_ENABLE=1", "NCCL_CUMEM_ENABLE=0").Windows.Enable {
		t.Error("windows are on")
	}
}
