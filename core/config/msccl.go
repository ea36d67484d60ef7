package config

import (
	"path/filepath"
	"strings"
)

// MSCCL is the settings of algorithm files.
type MSCCL struct {
	Directory, Config, Scheduler string
	Files                        []string
	// IsDisabled turns all of those off, and NeedsOwnProcess does so where ranks share a process.
	IsDisabled, NeedsOwnProcess bool
	// IsForced reads the directories near the library, whose own is LibraryDirectory.
	IsForced         bool
	LibraryDirectory string
}

var mscclTable = []Setting{
	{"MSCCL_ALGO_DIR", "A directory of [algorithm files](msccl.md), which are tried in the order of their names", false,
		func(s *Settings, v string) error { s.MSCCL.Directory = v; return nil }},
	{"MSCCL_XML_FILES", "Algorithm files, with colons between them. They are tried before the directory's", false, readAlgorithmFiles},
	{"MSCCL_CONFIG", "A list of algorithm files with sizes and protocols for them. They are tried first", false,
		func(s *Settings, v string) error { s.MSCCL.Config = v; return nil }},
	{"MSCCL_SCHEDULER", "A library that chooses algorithm files in place of those three settings. Unset: `libmsccl-scheduler.so`, if there is one", false,
		func(s *Settings, v string) error { s.MSCCL.Scheduler = v; return nil }},
	{"RCCL_MSCCL_ENABLE", "0 leaves algorithm files to `mscclRunAlgo` alone", false,
		func(s *Settings, v string) error { return inverse(&s.MSCCL.IsDisabled, v) }},
	{"RCCL_MSCCL_ENABLE_SINGLE_PROCESS", "0 does the same for communicators in which two ranks share a process", false,
		func(s *Settings, v string) error { return inverse(&s.MSCCL.NeedsOwnProcess, v) }},
	{"RCCL_MSCCL_FORCE_ENABLE", "1 lets `MSCCL_ALGO_DIR` default to `msccl-algorithms`, beside the library or in `../share/rccl` from there", false,
		func(s *Settings, v string) error { return flag(&s.MSCCL.IsForced, v) }},
}

func readAlgorithmFiles(s *Settings, value string) error {
	for path := range strings.SplitSeq(value, ":") {
		if path = strings.TrimSpace(path); path != "" {
			s.MSCCL.Files = append(s.MSCCL.Files, path)
		}
	}
	return nil
}

// Directories lists where to look for files. Only the first that exists counts.
func (m MSCCL) Directories() []string {
	const name = "msccl-algorithms"
	switch {
	case m.Directory != "":
		return []string{m.Directory}
	case m.IsForced && m.LibraryDirectory != "":
		return []string{filepath.Join(m.LibraryDirectory, name), filepath.Join(m.LibraryDirectory, "../share/rccl", name)}
	}
	return nil
}
