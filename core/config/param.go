package config

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"tutti/core/diag"
)

// Param is a setting's value, as the ncclParam calls give it.
type Param struct {
	// Text is empty for a setting that is unset or cannot be read, unless it is one of the log's.
	Text string
	// Raw is the value in the type that NCCL has for it. Where it has none, it is the text and a NUL.
	Raw []byte
	// Number holds the value if IsNumber.
	Number   int64
	IsNumber bool
}

// Find returns a setting's place in the Table, or -1.
func Find(name string) int {
	return slices.IndexFunc(Table, func(setting Setting) bool { return setting.Name == name })
}

// Param returns the value of a setting in the Table.
func (s *Settings) Param(name string) Param {
	switch name {
	case "NCCL_DEBUG":
		return numbered(diag.LevelNames[s.Log.Level], uint32(s.Log.Level))
	case "NCCL_DEBUG_SUBSYS":
		set := Set(s.Log.Subsystems) & (1<<len(diag.SubsystemNames) - 1)
		return numbered(namesOf(set, diag.SubsystemNames), uint64(set))
	case "NCCL_DEBUG_TIMESTAMP_LEVELS":
		set := Set(s.Log.StampedLevels()) & (1<<len(diag.LevelNames) - 1) &^ (1 << diag.Silent)
		return numbered(namesOf(set, diag.LevelNames), uint32(set))
	case "NCCL_DEBUG_TIMESTAMP_FORMAT":
		return spelled(cmp.Or(s.Log.StampFormat, diag.DefaultStampFormat))
	}
	for _, variable := range s.Used {
		if value, isIt := strings.CutPrefix(variable, name+"="); isIt {
			return spelled(value)
		}
	}
	return spelled("")
}

func numbered[T uint32 | uint64](text string, number T) Param {
	raw, _ := binary.Append(nil, binary.NativeEndian, number)
	return Param{text, raw, int64(number), true}
}

func spelled(text string) Param {
	number, err := strconv.ParseInt(text, 0, 64)
	if isOn := false; err != nil && flag(&isOn, text) == nil {
		if err = nil; isOn {
			number = 1
		}
	}
	return Param{text, []byte(text + "\x00"), number, err == nil}
}

func namesOf(set Set, names []string) string {
	var chosen []string
	for i, name := range names {
		if set.Has(i) {
			chosen = append(chosen, name)
		}
	}
	return strings.Join(chosen, ",")
}
