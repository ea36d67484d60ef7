package comm

import (
	"errors"

	"tutti/core/config"
	"tutti/core/fault"
	"tutti/device"
	"tutti/device/cuda"
	"tutti/device/host"
)

// Driver returns the driver that the settings ask for.
func Driver(settings *config.Settings) (device.Driver, error) {
	switch settings.Device {
	case "host":
		return host.Memory{}, nil
	case "hip":
		return nil, fault.InvalidUsage.Errorf("TUTTI_DEVICE=hip is not supported")
	}
	driver, err := cuda.Load()
	if !errors.Is(err, cuda.ErrAbsent) {
		return driver, err
	}
	if settings.Device == "cuda" {
		return nil, fault.Driver.Errorf("TUTTI_DEVICE=cuda: %v", err)
	}
	return host.Memory{}, nil
}
