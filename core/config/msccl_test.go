package config

import "maps"

func init() {
	maps.Copy(effects, map[string]func(*Settings){
		"MSCCL_ALGO_DIR=/a b":                func(s *Settings) { s.MSCCL.Directory = "/a b" },
		"MSCCL_XML_FILES=a.xml: b.xml::":     func(s *Settings) { s.MSCCL.Files = []string{"a.xml", "b.xml"} },
		"MSCCL_CONFIG=c.xml":                 func(s *Settings) { s.MSCCL.Config = "c.xml" },
		"MSCCL_SCHEDULER=libs.so":            func(s *Settings) { s.MSCCL.Scheduler = "libs.so" },
		"RCCL_MSCCL_ENABLE=0":                func(s *Settings) { s.MSCCL.IsDisabled = true },
		"RCCL_MSCCL_ENABLE_SINGLE_PROCESS=0": func(s *Settings) { s.MSCCL.NeedsOwnProcess = true },
		"RCCL_MSCCL_FORCE_ENABLE=1":          func(s *Settings) { s.MSCCL.IsForced = true },
	})
}
