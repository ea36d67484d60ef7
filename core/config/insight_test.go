package config

import (
	"maps"

	"tutti/core/diag"
)

func init() {
	maps.Copy(effects, map[string]func(*Settings){
		"NCCL_DEBUG_TIMESTAMP_LEVELS=info,TRACE": func(s *Settings) { s.Log.Stamped = 1<<diag.Silent | 1<<diag.Info | 1<<diag.Trace },
		"NCCL_DEBUG_TIMESTAMP_LEVELS=ALL":        func(s *Settings) { s.Log.Stamped = ^diag.Levels(0) },
		"NCCL_DEBUG_TIMESTAMP_LEVELS=^ALL":       func(s *Settings) { s.Log.Stamped = 1 << diag.Silent },
		"NCCL_DEBUG_TIMESTAMP_FORMAT=%T.%3f_":    func(s *Settings) { s.Log.StampFormat = "%T.%3f_" },
		"NVTX_INJECTION64_PATH=/opt/tool.so":     func(s *Settings) { s.Insight.NVTXTool = "/opt/tool.so" },
		"TUTTI_TIMELINE_DIR=/a":                  func(s *Settings) { s.Insight.TimelineDirectory = "/a" },
		"TUTTI_RUN_DIR=/a":                       func(s *Settings) { s.Insight.MarkDirectory = "/a" },
		"NCCL_NVTX_DISABLE=1":                    func(s *Settings) { s.Insight.DisableNVTX = true },
	})
}
