package config

import "errors"

// Features is the settings of NCCL's features that Tutti has in another form, or lacks.
type Features struct {
	DisableCuMem bool
}

var featuresTable = []Setting{
	{"NCCL_CUMEM_ENABLE", "0 acts as `NCCL_WIN_ENABLE=0`, since windows need cuMem. The links between GPUs and `ncclMemAlloc` use cuMem whatever it says", false,
		func(s *Settings, v string) error { return inverse(&s.Features.DisableCuMem, v) }},
	{"NCCL_CUMEM_HOST_ENABLE", "Always 0: host memory never comes from cuMem", false, alwaysOff(errNoEffect)},
	{"NCCL_GRAPH_REGISTER", "Always 0: a graph's buffers are mapped by other ranks only if they are registered", false, alwaysOff(errNoEffect)},
	{"NCCL_MNNVL_ENABLE", "Always 0: NVLink is not used between nodes. 1 gets a warning", false,
		func(s *Settings, v string) error {
			const automatic = "2"
			if v == automatic {
				return errNoEffect
			}
			return alwaysOff(errors.New("NVLink is not used between nodes"))(s, v)
		}},
}

// errNoEffect is for a value that can be read, and that only permits what Tutti does not do.
var errNoEffect = errors.New("it has no effect")

// alwaysOff reads a flag of which only 0 holds.
func alwaysOff(whenOn error) func(*Settings, string) error {
	return func(_ *Settings, value string) error {
		isOn := false
		if err := flag(&isOn, value); !isOn {
			return err
		}
		return whenOn
	}
}

func inverse(isOff *bool, value string) error {
	isOn := !*isOff
	err := flag(&isOn, value)
	*isOff = !isOn
	return err
}
