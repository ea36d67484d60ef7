package main

import (
	"encoding/binary"
	"fmt"
	"math"

	"tutti/core/comm"
	"tutti/core/fault"
)

var defaultConfig = comm.Config{IsBlocking: true, TrafficClass: -1}

// configHeader starts every layout of ncclConfig_t.
type configHeader struct {
	size           uint64
	magic, version uint32
}

// configField is a field of ncclConfig_t, and the first NCCL version that had it.
type configField struct{ offset, size, since int }

// numberFields lists those that hold an int. Those with no effect have no apply.
var numberFields = []struct {
	configField
	name, label string
	least, most int
	apply       func(c *comm.Config, value int)
}{
	{configField{16, 4, 21400}, "blocking", "Blocking", 0, 1, func(c *comm.Config, v int) { c.IsBlocking = v == 1 }},
	{configField{20, 4, 21700}, "cgaClusterSize", "CGA cluster size", 0, math.MaxInt32, nil},
	{configField{24, 4, 21700}, "minCTAs", "Min CTAs", 1, math.MaxInt32, func(c *comm.Config, v int) { c.MinBlocks = v }},
	{configField{28, 4, 21700}, "maxCTAs", "Max CTAs", 1, math.MaxInt32, func(c *comm.Config, v int) { c.MaxBlocks = v }},
	{configField{40, 4, 21800}, "splitShare", "Split share", 0, 1, nil},
	{configField{44, 4, 22500}, "trafficClass", "Traffic class", -1, math.MaxInt32, func(c *comm.Config, v int) { c.TrafficClass = v }},
	{configField{56, 4, 22700}, "collnetEnable", "CollNet", 0, 1, func(c *comm.Config, v int) { c.UsesCollNet = v == 1 }},
	{configField{60, 4, 22700}, "CTAPolicy", "CTA policy", 0, 3, func(c *comm.Config, v int) { c.IsFrugal = v != 0 }},
	{configField{64, 4, 22700}, "shrinkShare", "Shrink share", 0, 1, nil},
	{configField{68, 4, 22700}, "nvlsCTAs", "NVLS CTAs", 1, math.MaxInt32, func(c *comm.Config, v int) { c.MaxMulticastBlocks = v }},
	{configField{72, 4, 22800}, "nChannelsPerNetPeer", "Channels per net peer", 1, math.MaxInt32, nil},
	{configField{76, 4, 22800}, "nvlinkCentricSched", "NVLink-centric scheduling", 0, 1, nil},
	{configField{80, 4, 22900}, "graphUsageMode", "Graph usage mode", 0, 2, nil},
	{configField{88, 4, 23000}, "maxP2pPeers", "Max P2P peers", 1, math.MaxInt32, nil},
	{configField{96, 4, 23100}, "launchOrderImplicit", "Implicit launch order", 0, 1, func(c *comm.Config, v int) { c.OrdersLaunches = v == 1 }},
}

var (
	fieldNetName  = configField{32, 8, 21700}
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

func (f configField) text(config word) string {
	if bytes := f.in(config); bytes != nil {
		return stringAt(word(binary.NativeEndian.Uint64(bytes)))
	}
	return ""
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
	for _, field := range numberFields {
		value, isSet := field.number(config)
		switch {
		case !isSet:
		case value < field.least || value > field.most:
			return c, fault.InvalidArgument.Errorf("config.%s %d is not from %d to %d", field.name, value, field.least, field.most)
		case field.apply == nil:
			c.Remarks = append(c.Remarks, fmt.Sprintf("config: %s has no effect, and is set to %d", field.label, value))
		default:
			field.apply(&c, value)
			c.Remarks = append(c.Remarks, fmt.Sprintf("config: %s set to %d", field.label, value))
		}
	}
	if c.MaxBlocks > 0 && c.MinBlocks > c.MaxBlocks {
		return c, fault.InvalidArgument.Errorf("config.minCTAs %d is more than config.maxCTAs %d", c.MinBlocks, c.MaxBlocks)
	}
	if c.Name, c.Network = fieldCommName.text(config), fieldNetName.text(config); c.Network != "" {
		c.Remarks = append(c.Remarks, "config: Using network "+c.Network+" between nodes")
	}
	return c, nil
}
