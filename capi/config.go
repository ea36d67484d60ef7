package main

import (
	"encoding/binary"
	"math"

	"tutti/core/comm"
	"tutti/core/fault"
)

var defaultConfig = comm.Config{IsBlocking: true}

// configHeader starts every layout of ncclConfig_t.
type configHeader struct {
	size           uint64
	magic, version uint32
}

// configField is a field of ncclConfig_t, and the first NCCL version that had it.
type configField struct{ offset, size, since int }

var (
	fieldBlocking = configField{16, 4, 21400}
	fieldMinCTAs  = configField{24, 4, 21700}
	fieldMaxCTAs  = configField{28, 4, 21700}
	fieldCommName = configField{48, 8, 22700}
)

// in returns the field's bytes, or nil if the caller's layout lacks it.
func (f configField) in(config word) []byte {
	if header := at[configHeader](config); uint64(f.offset+f.size) > header.size || int(header.version) < f.since {
		return nil
	}
	return sliceAt[byte](config+word(f.offset), f.size)
}

func (f configField) number(config word) (value int, isSet bool) {
	if bytes := f.in(config); bytes != nil {
		value = int(int32(binary.NativeEndian.Uint32(bytes)))
		return value, value != math.MinInt32
	}
	return 0, false
}

// readConfig reads an ncclConfig_t of any version. NULL gives the fallback.
func readConfig(config word, fallback comm.Config) (comm.Config, error) {
	if config == 0 {
		return fallback, nil
	}
	c := defaultConfig
	if at[configHeader](config).magic != 0xcafebeef {
		return c, fault.InvalidArgument.Errorf("config has the wrong magic: start from NCCL_CONFIG_INITIALIZER")
	}
	if blocking, isSet := fieldBlocking.number(config); isSet {
		if c.IsBlocking = blocking == 1; blocking != 0 && blocking != 1 {
			return c, fault.InvalidArgument.Errorf("config.blocking %d is not 0 or 1", blocking)
		}
	}
	least, hasLeast := fieldMinCTAs.number(config)
	most, hasMost := fieldMaxCTAs.number(config)
	if hasLeast && least < 1 || hasMost && most < 1 || hasLeast && hasMost && least > most {
		return c, fault.InvalidArgument.Errorf("config.minCTAs and config.maxCTAs must be positive, and in that order")
	}
	c.MinBlocks, c.MaxBlocks = max(least, 0), max(most, 0)
	if name := fieldCommName.in(config); name != nil {
		c.Name = stringAt(word(binary.NativeEndian.Uint64(name)))
	}
	return c, nil
}
