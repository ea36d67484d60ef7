package nccl

import (
	"math"

	"github.com/ebitengine/purego"

	"tutti/client/native"
)

// CollConfig is ncclCollConfig_t.
type CollConfig struct {
	Size                                    uint64
	Magic, Version                          uint32
	Extensions                              uintptr
	MinCTAs, MaxCTAs, NVLSCTAs, ClusterSize int32
	Selection                               uintptr
	ForceSelection, CTAPolicy               int32
	ProfilerTag                             uint64
	LaunchEvent                             uintptr
}

// NewCollConfig returns what NCCL_COLLCONFIG_INITIALIZER gives.
func NewCollConfig() CollConfig {
	const unset = math.MinInt32
	return CollConfig{
		Size: 72, Magic: 0xcafebeef, Version: 23203,
		MinCTAs: unset, MaxCTAs: unset, NVLSCTAs: unset, ClusterSize: unset, ForceSelection: 1, CTAPolicy: unset,
	}
}

// IssueWith makes the Config form of a collective. A nil config is passed as NULL.
func (c Comm) IssueWith(m Move, config *CollConfig) error {
	f := c.lib.lookup("nccl" + m.Kind.String() + "Config")
	if f.missing != nil {
		return f.missing
	}
	args := []uintptr{m.Send, m.Recv, uintptr(m.Count), uintptr(m.Type)}
	if m.Kind.Reduces() {
		args = append(args, uintptr(m.Op))
	}
	if m.Kind.Rooted() {
		args = append(args, uintptr(m.Root))
	}
	if config != nil {
		config = native.New(*config)
		defer native.Free(config)
	}
	result, _, _ := purego.SyscallN(uintptr(f.address), append(args, c.Handle(), m.Stream, native.Address(config))...)
	return c.lib.explain(f.name, Result(result))
}

// SimInfo is ncclSimInfo_t.
type SimInfo struct {
	Size           uint64
	Magic, Version uint32
	Microseconds   float32
}

// GroupSimulateEnd calls ncclGroupSimulateEnd, and returns its estimate.
func (l *Library) GroupSimulateEnd() (microseconds float32, err error) {
	info := native.New(SimInfo{Size: 24, Magic: 0x74685283, Version: 22809, Microseconds: -1})
	defer native.Free(info)
	err = l.Call("ncclGroupSimulateEnd", native.Address(info))
	return info.Microseconds, err
}
