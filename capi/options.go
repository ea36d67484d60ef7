package main

import (
	"math"

	"tutti/core/config"
	"tutti/core/fault"
	"tutti/enqueue"
)

// collConfig is the ncclCollConfig_t of NCCL 2.31. The launch event follows it from 2.32 on.
type collConfig struct {
	configHeader
	// The extensions are other libraries'.
	_                                          word
	minCTAs, maxCTAs, nvlsCTAs, cgaClusterSize int32
	algSelection                               word
	forceAlgSelection, ctaPolicy               int32
	// The tag is for profilers of a later version than any that Tutti loads.
	_ uint64
}

const collConfigBytes, wordBytes = 64, 8

// readCallOptions reads an ncclCollConfig_t. As in NCCL, a count of blocks that is not positive is unset.
// The options borrow the caller's text.
func readCallOptions(pointer word, into *enqueue.CallOptions) error {
	const allPolicies = 3
	if header := at[configHeader](pointer); header.magic != 0xcafebeef || header.size < collConfigBytes {
		return fault.InvalidArgument.Errorf("config has the wrong magic or size: start from NCCL_COLLCONFIG_INITIALIZER")
	}
	c := at[collConfig](pointer)
	hasPolicy := c.ctaPolicy != math.MinInt32
	if c.forceAlgSelection != 0 && c.forceAlgSelection != 1 {
		return fault.InvalidArgument.Errorf("config.forceAlgSelection %d is not 0 or 1", c.forceAlgSelection)
	}
	if hasPolicy && c.ctaPolicy&^allPolicies != 0 {
		return fault.InvalidArgument.Errorf("config.CTAPolicy %d is not made of the NCCL_CTA_POLICY bits", c.ctaPolicy)
	}
	into.Tuning = enqueue.Tuning{
		MinBlocks: int(max(c.minCTAs, 0)), MaxBlocks: int(max(c.maxCTAs, 0)), MaxMulticastBlocks: int(max(c.nvlsCTAs, 0)),
		ClusterSize: int(max(c.cgaClusterSize, 0)), IsForced: c.forceAlgSelection == 1,
		Frugal: config.Switch{IsSet: hasPolicy, IsOn: c.ctaPolicy > 0},
	}
	if c.algSelection != 0 {
		into.Selection = borrowString(c.algSelection)
	}
	if c.size >= collConfigBytes+wordBytes {
		into.LaunchEvent = *at[uintptr](pointer + collConfigBytes)
	}
	return nil
}
