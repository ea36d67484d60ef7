package config

import (
	"errors"
	"strconv"
)

// Windows is the settings of registered buffers and windows.
type Windows struct {
	Enable, DisableLocal bool
	// Stride is the room for each rank's windows in bytes, or 0 for the size of its device's memory.
	Stride uint64
}

var defaultWindows = Windows{Enable: true}

var windowsTable = []Setting{
	{"NCCL_WIN_ENABLE", "0 keeps windows from being mapped by other ranks, which turns the one-sided calls and the device API off", false,
		func(s *Settings, v string) error { return flag(&s.Windows.Enable, v) }},
	{"NCCL_LOCAL_REGISTER", "0 keeps the buffers of `ncclCommRegister` from being mapped by other ranks, so calls stage them", false,
		func(s *Settings, v string) error { return inverse(&s.Windows.DisableLocal, v) }},
	{"NCCL_WIN_STRIDE", "The bytes of addresses for each rank's windows, rounded up to 4 GiB. Unset or -1: the size of the GPU's memory", false, readStride},
}

func readStride(s *Settings, value string) error {
	bytes, err := strconv.ParseInt(value, 0, 64)
	if err != nil || bytes < -1 || bytes > 1<<44 {
		return errors.New("it is not -1 or a number of bytes up to 16 TiB")
	}
	s.Windows.Stride = uint64(max(bytes, 0))
	return nil
}
