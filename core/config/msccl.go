package config

import "path/filepath"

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
