package config

import (
	"slices"
	"strings"

	"tutti/core/diag"
)

// Insight is the settings of profilers, tracing and reports.
type Insight struct {
	// NVTXTool is the path of the library that takes NVTX ranges.
	NVTXTool                                           string
	DisableNVTX                                        bool
	DisableStatus                                      bool
	FailureDirectory, TimelineDirectory, MarkDirectory string
}

var defaultInsight = Insight{}

var insightTable = []Setting{
	{"TUTTI_FAILURE_DIR", "A directory in which each rank that fails leaves a JSON file: the error, the ranks at fault, and its latest calls", false,
		func(s *Settings, v string) error { s.Insight.FailureDirectory = v; return nil }},
	{"TUTTI_TIMELINE_DIR", "A directory in which each rank writes a [timeline](insight.md#timeline) of its calls", false,
		func(s *Settings, v string) error { s.Insight.TimelineDirectory = v; return nil }},
	{"TUTTI_RUN_DIR", "Set by `tutti run`: where a process that makes a communicator says so", false,
		func(s *Settings, v string) error { s.Insight.MarkDirectory = v; return nil }},
	{"NCCL_RAS_ENABLE", "0 keeps `tutti status` from seeing the process. That uses a local socket, and never `NCCL_RAS_ADDR`", false,
		func(s *Settings, v string) error { return inverse(&s.Insight.DisableStatus, v) }},
	{"NCCL_DEBUG_TIMESTAMP_LEVELS", "The levels whose lines start with the time, or `ALL`; a leading `^` inverts. Unset: `WARN`", false, readStampedLevels},
	{"NCCL_DEBUG_TIMESTAMP_FORMAT", "The time's format, for `strftime`, with `%3f` for 3 digits of the second and `_` for a space. Unset: `[%F_%T]_`", false,
		func(s *Settings, v string) error { s.Log.StampFormat = v; return nil }},
	{"NVTX_INJECTION64_PATH", "The library that takes an NVTX range for each call. Profilers set it", false,
		func(s *Settings, v string) error { s.Insight.NVTXTool = v; return nil }},
	{"NCCL_NVTX_DISABLE", "1 turns those ranges off", false,
		func(s *Settings, v string) error { return flag(&s.Insight.DisableNVTX, v) }},
}

func readStampedLevels(s *Settings, value string) error {
	set, err := readSetOrAll(value, diag.LevelNames)
	if err == nil {
		s.Log.Stamped = diag.Levels(set) | 1<<diag.Silent
	}
	return err
}

// readSetOrAll is readSet with one more name, ALL, for every bit.
func readSetOrAll(value string, names []string) (Set, error) {
	set, err := readSet(value, append(slices.Clone(names), "ALL"))
	switch isInverted := strings.HasPrefix(value, "^"); {
	case set.Has(len(names)) == isInverted:
		return set, err
	case isInverted:
		return 0, err
	}
	return ^Set(0), err
}
