package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"tutti/core/diag"
)

// Setting is one variable that has an effect.
type Setting struct {
	Name, Help string
	// isStrict makes a value that cannot be read fail init. Otherwise it gets a warning, as in NCCL.
	isStrict bool
	read     func(s *Settings, value string) error
}

// Table lists the settings.
var Table = slices.Concat(generalTable, launchTable, socketsTable, networkTable, verbsTable, pluginsTable, insightTable, windowsTable, featuresTable, mscclTable, rcclTable)

var generalTable = []Setting{
	{"TUTTI_DEVICE", "`cuda`, `hip` or `host`: where buffers lie. Unset: the driver that finds a GPU, else `host`", true,
		func(s *Settings, v string) error { return oneOf(&s.Device, v, "cuda", "hip", "host") }},
	{"TUTTI_TIMEOUT", "Seconds that init or a call waits for a live peer. Unset or 0: no limit, and a warning after 60 s names the late ranks", true,
		func(s *Settings, v string) error { return seconds(&s.Timeout, v) }},
	{"TUTTI_INVARIANT", "1 allows only algorithms that reduce in one step, in rank order: an element's bits then do not depend on size, offset or transport", true,
		func(s *Settings, v string) error { return flag(&s.Invariant, v) }},

	{"NCCL_CONF_FILE", "The conf file to read in place of `~/.nccl.conf`, or with `librccl.so.1` of `~/.rccl.conf`", false,
		func(*Settings, string) error { return nil }},
	{"NCCL_DEBUG", "`VERSION`, `WARN`, `INFO`, `ABORT` or `TRACE`: what to log. `ABORT` is `INFO`, and `TRACE` adds each call if `CALL` is among the subsystems. Unset: only failures and long waits, on standard error", false, readLevel},
	{"NCCL_DEBUG_SUBSYS", "The subsystems to log at `INFO`, of `" + strings.Join(diag.SubsystemNames, "`, `") + "` and `ALL`; a leading `^` inverts. Unset: `INIT,BOOTSTRAP,ENV`", false, readSubsystems},
	{"NCCL_DEBUG_FILE", "The log's path, with `%h` for the host and `%p` for the process. Unset: standard output", false,
		func(s *Settings, v string) error { s.Log.File = v; return nil }},

	{"NCCL_COMM_BLOCKING", "0 or 1 overrides the `blocking` field of `ncclConfig_t`", false,
		func(s *Settings, v string) error { return s.Blocking.read(v) }},
	{"NCCL_CHECK_POINTERS", "1 refuses a buffer that is invalid or on another GPU", false,
		func(s *Settings, v string) error { return flag(&s.CheckPointers, v) }},
	{"NCCL_GRAPH_MIXING_SUPPORT", "0 leaves it to the program to order a communicator's graph replays with its other work, and keeps event nodes out of graphs", false,
		func(s *Settings, v string) error { return flag(&s.GraphMixing, v) }},

	{"NCCL_ALGO", "The algorithms to choose from, of `" + strings.Join(AlgorithmNames, "`, `") + "`, in NCCL's syntax, as in `^Ring` or `Tree;broadcast:Ring`. A call that none of them serves takes any", true,
		func(s *Settings, v string) error { return s.Algorithms.read(v, AlgorithmNames) }},
	{"NCCL_PROTO", "The protocols to choose from, of `LL`, `LL128` and `Simple`, in the same syntax", true,
		func(s *Settings, v string) error { return s.Protocols.read(v, ProtocolNames) }},
	{"TUTTI_TUNING_FILE", "A [file](performance.md#tuning) of the best algorithm for each size, as `tutti bench --tune` writes it. All ranks need the same", true, readTuning},
	{"NCCL_MIN_NRINGS", "The oldest name of `NCCL_MIN_CTAS`", false, readMinBlocks},
	{"NCCL_MIN_NCHANNELS", "An older name of `NCCL_MIN_CTAS`", false, readMinBlocks},
	{"NCCL_MIN_CTAS", "The fewest thread blocks that a large call uses, where they fit. Overrides `minCTAs`", false, readMinBlocks},
	{"NCCL_MAX_NRINGS", "The oldest name of `NCCL_MAX_CTAS`", false, readMaxBlocks},
	{"NCCL_MAX_NCHANNELS", "An older name of `NCCL_MAX_CTAS`", false, readMaxBlocks},
	{"NCCL_MAX_CTAS", "The most thread blocks that a call uses. Overrides `maxCTAs`", false, readMaxBlocks},
	{"NCCL_P2P_DISABLE", "1 keeps ranks out of each other's GPU memory: data goes through pinned host memory", false,
		func(s *Settings, v string) error { return flag(&s.DisableP2P, v) }},
	{"NCCL_SHM_DISABLE", "1 keeps data out of shared host memory. Ranks with no peer access then use the network", false,
		func(s *Settings, v string) error { return flag(&s.DisableSHM, v) }},
	{"NCCL_NVB_DISABLE", "1 stops two GPUs that have no NVLink between them from talking through the memory of a third", false,
		func(s *Settings, v string) error { return flag(&s.DisableNVB, v) }},
	{"NCCL_NVLS_ENABLE", "0 turns multicast through the NVSwitch off", false,
		func(s *Settings, v string) error { return flag(&s.NVLS, v) }},
	{"NCCL_P2P_LEVEL", "The farthest path on which GPUs use peer access: `LOC`, `NVL`, `NVB`, `PIX`, `PXB`, `PHB`, `SYS` or a legacy digit", false,
		func(s *Settings, v string) error { s.Topology.P2PLevel = v; return nil }},
	{"NCCL_NET_GDR_LEVEL", "The farthest path on which a NIC may use GPU memory, in the same terms", false,
		func(s *Settings, v string) error { s.Topology.GDRLevel = v; return nil }},
	{"NCCL_IGNORE_CPU_AFFINITY", "1 takes host memory from the GPU's NUMA node even if the process may not run there", false,
		func(s *Settings, v string) error { return flag(&s.Topology.IgnoreAffinity, v) }},

	{"NCCL_TOPO_FILE", "A description of the machine, whole or partial. Rank 0 reads it", false,
		func(s *Settings, v string) error { s.Topology.File = v; return nil }},
	{"NCCL_TOPO_DUMP_FILE", "Where to write the description that a communicator works from", false,
		func(s *Settings, v string) error { s.Topology.DumpFile = v; return nil }},
	{"NCCL_TOPO_DUMP_FILE_RANK", "The rank that writes it. Unset: 0", false,
		func(s *Settings, v string) error { return whole(&s.Topology.DumpRank, v, 0) }},
	{"NCCL_GRAPH_FILE", "Rings and trees to use in place of the search. Rank 0 reads it", false,
		func(s *Settings, v string) error { s.Topology.GraphFile = v; return nil }},
	{"NCCL_GRAPH_DUMP_FILE", "Where rank 0 writes the rings and trees in use", false,
		func(s *Settings, v string) error { s.Topology.GraphDumpFile = v; return nil }},
	{"TUTTI_SYSFS", "Where sysfs is mounted. Unset: `/sys`", false,
		func(s *Settings, v string) error { s.Topology.Sysfs = v; return nil }},

	{"CUDA_DEVICE_MAX_CONNECTIONS", "CUDA's number of independent streams. One process can have no more ranks than that on one GPU", false,
		func(s *Settings, v string) error { return count(&s.StreamQueues, v) }},
}

func oneOf(into *string, value string, names ...string) error {
	i, err := indexOf(names, value)
	if err == nil {
		*into = names[i]
	}
	return err
}

func indexOf(names []string, value string) (int, error) {
	value = strings.TrimSpace(value)
	i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, value) })
	if i < 0 {
		return 0, fmt.Errorf("%q is not one of %s", value, strings.Join(names, ", "))
	}
	return i, nil
}

// flag reads a number as NCCL does, and also true and false.
func flag(into *bool, value string) error {
	number, err := strconv.ParseInt(value, 0, 64)
	isOn := number != 0
	if err != nil {
		if isOn, err = strconv.ParseBool(strings.ToLower(value)); err != nil {
			return errors.New("it is not 0 or 1")
		}
	}
	*into = isOn
	return nil
}

func whole(into *int, value string, least int64) error {
	number, err := strconv.ParseInt(value, 0, 32)
	if err != nil || number < least {
		return fmt.Errorf("it is not a whole number from %d up", least)
	}
	*into = int(number)
	return nil
}

func count(into *int, value string) error { return whole(into, value, 1) }

func seconds(into *time.Duration, value string) error {
	number, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(number) || number < 0 || number > 1e9 {
		return errors.New("it is not a number of seconds from 0 to 1e9")
	}
	*into = time.Duration(number * float64(time.Second))
	return nil
}

// Of several names for one limit, the tightest holds.
func readMinBlocks(s *Settings, value string) error {
	blocks := 0
	err := count(&blocks, value)
	s.MinBlocks = max(s.MinBlocks, blocks)
	return err
}

func readMaxBlocks(s *Settings, value string) error {
	blocks := 0
	err := count(&blocks, value)
	s.MaxBlocks = TighterLimit(s.MaxBlocks, blocks)
	return err
}

// TighterLimit returns the lower of two limits, of which 0 is none.
func TighterLimit(a, b int) int {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

func readLevel(s *Settings, value string) error {
	i, err := indexOf(diag.LevelNames, value)
	s.Log.Level = diag.Level(i)
	return err
}

func readSubsystems(s *Settings, value string) error {
	set, err := readSetOrAll(value, diag.SubsystemNames)
	if err == nil {
		s.Log.Subsystems = diag.Subsystem(set)
	}
	return err
}
