package topo

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// PathType is the worst kind of hop on a path. Lower is better, and the numbers are NCCL's.
type PathType int

// The path types.
const (
	LOC PathType = iota // within one GPU
	NVL                 // NVLink or xGMI
	NVB                 // NVLink through one other GPU
	C2C                 // chip-to-chip, between a GPU and its CPU
	PIX                 // one PCIe switch
	PXB                 // several PCIe switches
	P2C                 // GPU to NIC by C2C, then PCIe
	PXN                 // GPU to NIC through a neighbouring GPU
	PHB                 // through a CPU
	SYS                 // between CPUs
	NET                 // over the network
	DIS                 // no path
)

var pathTypeNames = [...]string{"LOC", "NVL", "NVB", "C2C", "PIX", "PXB", "P2C", "PXN", "PHB", "SYS", "NET", "DIS"}

func (t PathType) String() string {
	if t < LOC || t > DIS {
		return "PathType(" + strconv.Itoa(int(t)) + ")"
	}
	return pathTypeNames[t]
}

// Level is the farthest type of path on which something is allowed. The zero Level asks for the default.
type Level struct {
	farthest PathType
	set      bool
}

// UpTo returns the level that allows a type and all better ones. NCCL_P2P_DISABLE=1 means UpTo(LOC).
func UpTo(farthest PathType) Level { return Level{farthest, true} }

// ParseLevel parses NCCL_P2P_LEVEL or NCCL_NET_GDR_LEVEL: a path type in any case, or a legacy number.
// An empty string gives the default, and so does an error.
func ParseLevel(text string) (Level, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return Level{}, nil
	}
	names := pathTypeNames[:SYS+1]
	if i := slices.Index(names, strings.ToUpper(text)); i >= 0 {
		return UpTo(PathType(i)), nil
	}
	if number, err := strconv.ParseUint(text, 10, 64); err == nil {
		legacy := []PathType{LOC, PIX, PXB, PHB, SYS}
		return UpTo(legacy[min(number, uint64(len(legacy)-1))]), nil
	}
	return Level{}, fmt.Errorf("%q is not one of %s, or a number from 0 to 4", text, strings.Join(names, ", "))
}

func (l Level) or(fallback PathType) PathType {
	if l.set {
		return l.farthest
	}
	return fallback
}
