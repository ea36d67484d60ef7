package topo

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// CPUSet lists logical processors in rising order. It is empty where they are unknown.
type CPUSet []int

const maskWordBits = 32

// ParseCPUSet parses the kernel's mask format: 32-bit hexadecimal words between commas, highest first.
func ParseCPUSet(mask string) (CPUSet, error) {
	if mask == "" {
		return nil, nil
	}
	words := strings.Split(mask, ",")
	slices.Reverse(words)
	var set CPUSet
	for i, word := range words {
		bits, err := strconv.ParseUint(word, 16, maskWordBits)
		if err != nil {
			return nil, fmt.Errorf("%q is not a CPU mask such as 0000ffff,0000ffff", mask)
		}
		for bit := range maskWordBits {
			if bits>>bit&1 != 0 {
				set = append(set, i*maskWordBits+bit)
			}
		}
	}
	return set, nil
}

// String returns the set in the format that ParseCPUSet takes.
func (s CPUSet) String() string {
	if len(s) == 0 {
		return ""
	}
	bits := make([]uint32, slices.Max(s)/maskWordBits+1)
	for _, cpu := range s {
		bits[cpu/maskWordBits] |= 1 << (cpu % maskWordBits)
	}
	var words []string
	for _, word := range slices.Backward(bits) {
		words = append(words, fmt.Sprintf("%08x", word))
	}
	return strings.Join(words, ",")
}
