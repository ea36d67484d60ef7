package comm

import (
	"errors"
	"slices"

	"tutti/core/config"
	"tutti/core/fault"
	"tutti/device"
	"tutti/device/cuda"
	"tutti/device/hip"
	"tutti/device/host"
)

// Driver returns the driver that the settings ask for, and fits them to it. On a machine with both
// vendors' GPUs, the library's name decides.
func Driver(settings *config.Settings) (device.Driver, error) {
	type vendor struct {
		name      string
		load      func() (device.Driver, error)
		errAbsent error
		queues    int
	}
	vendors := []vendor{{"cuda", cuda.Load, cuda.ErrAbsent, settings.StreamQueues}, {"hip", hip.Load, hip.ErrAbsent, settings.RCCL.StreamQueues}}
	if settings.RCCL.IsLibrary {
		slices.Reverse(vendors)
	}
	for _, v := range vendors {
		if settings.Device != "" && settings.Device != v.name {
			continue
		}
		driver, err := v.load()
		if !errors.Is(err, v.errAbsent) {
			settings.StreamQueues = v.queues
			return driver, err
		}
		if settings.Device == v.name {
			return nil, fault.Driver.Errorf("TUTTI_DEVICE=%s: %v", v.name, err)
		}
	}
	return host.Memory{}, nil
}

// LeaveDrivers stops Tutti's threads from calling a driver that is about to exit.
func LeaveDrivers() { hip.BeforeExit() }
