// Package home finds the libraries that were installed with the command.
package home

import (
	"fmt"
	"os"
	"path/filepath"
)

// Version is the release's. The Makefile reads it here.
const Version = "0.1.0"

// The libraries.
const (
	NCCL = "libnccl.so.2"
	RCCL = "librccl.so.1"
)

// Prefix is the directory that holds bin, lib and include. A link to the command may lie elsewhere.
func Prefix() (string, error) {
	program, err := os.Executable()
	return filepath.Dir(filepath.Dir(program)), err
}

// Library returns the path of one.
func Library(name string) (string, error) {
	prefix, err := Prefix()
	path := filepath.Join(prefix, "lib", name)
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		return "", fmt.Errorf("the library is not installed beside the command: %w", err)
	}
	return path, nil
}

// ForThisMachine names the library that this machine's programs use.
func ForThisMachine() string {
	_, noAMD := os.Stat("/dev/kfd")
	_, noNVIDIA := os.Stat("/dev/nvidiactl")
	if device := os.Getenv("TUTTI_DEVICE"); device == "hip" || device == "" && noAMD == nil && noNVIDIA != nil {
		return RCCL
	}
	return NCCL
}

// Environment implements config.Environment. No tool needs what the conf files would add to it.
type Environment struct{}

// Variables implements config.Environment.
func (Environment) Variables() []string { return os.Environ() }

// SetDefault implements config.Environment.
func (Environment) SetDefault(_, _ string) {}

// IsRCCL implements config.RCCLEnvironment.
func (Environment) IsRCCL() bool { return ForThisMachine() == RCCL }
