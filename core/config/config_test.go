package config

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"tutti/core/diag"
	"tutti/core/fault"
)

// environment holds NAME=VALUE for each variable.
type environment []string

func (e *environment) Variables() []string { return *e }

func (e *environment) SetDefault(name, value string) { *e = append(*e, name+"="+value) }

func (e *environment) load(t *testing.T) (*Settings, error) {
	t.Helper()
	if _, err := os.Stat("/etc/nccl.conf"); err == nil {
		t.Skip("this machine's /etc/nccl.conf would add settings")
	}
	return Load(e)
}

func load(t *testing.T, variables ...string) *Settings {
	t.Helper()
	s, err := (*environment)(&variables).load(t)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// values returns the settings without the record of how they were read.
func values(s *Settings) Settings {
	bare := *s
	bare.Used, bare.Ignored, bare.Warnings = nil, nil, nil
	return bare
}

func expectList(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

// expectWarning checks that there is one warning, and that it holds each of the parts.
func expectWarning(t *testing.T, s *Settings, parts ...string) {
	t.Helper()
	if len(s.Warnings) != 1 || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(s.Warnings[0], part) }) {
		t.Errorf("the warnings are %q, want one with %q", s.Warnings, parts)
	}
}

func TestDefaults(t *testing.T) {
	s := load(t)
	if s.Device != "" || s.Timeout != 0 || s.Invariant || s.Blocking.IsSet || s.CheckPointers || !s.GraphMixing || !s.NVLS ||
		s.MinBlocks != 0 || s.MaxBlocks != 0 || s.DisableP2P || s.DisableSHM || s.StreamQueues != 8 ||
		s.Algorithms != everything() || s.Protocols != everything() ||
		s.Log.Level != diag.Silent || s.Log.Subsystems != diag.Init|diag.Bootstrap|diag.Env {
		t.Errorf("the defaults are %+v", s)
	}
	expectList(t, "the notes", slices.Concat(s.Used, s.Ignored, s.Warnings))
}

// effects gives, for a variable, all that it changes in the defaults.
var effects = map[string]func(s *Settings){
	"TUTTI_DEVICE=host":        func(s *Settings) { s.Device = "host" },
	"TUTTI_DEVICE=CUDA":        func(s *Settings) { s.Device = "cuda" },
	"TUTTI_TIMEOUT=90":         func(s *Settings) { s.Timeout = 90 * time.Second },
	"TUTTI_TIMEOUT=0.25":       func(s *Settings) { s.Timeout = 250 * time.Millisecond },
	"TUTTI_TIMEOUT=0":          func(*Settings) {},
	"TUTTI_INVARIANT=1":        func(s *Settings) { s.Invariant = true },
	"TUTTI_INVARIANT=True":     func(s *Settings) { s.Invariant = true },
	"TUTTI_INVARIANT=FALSE":    func(*Settings) {},
	"NCCL_CONF_FILE=/dev/null": func(*Settings) {},
	"NCCL_DEBUG=NONE":          func(*Settings) {},
	"NCCL_DEBUG=VERSION":       func(s *Settings) { s.Log.Level = diag.Version },
	"NCCL_DEBUG=warn":          func(s *Settings) { s.Log.Level = diag.Warn },
	"NCCL_DEBUG=INFO":          func(s *Settings) { s.Log.Level = diag.Info },
	"NCCL_DEBUG=Abort":         func(s *Settings) { s.Log.Level = diag.Abort },
	"NCCL_DEBUG=TRACE":         func(s *Settings) { s.Log.Level = diag.Trace },
	"NCCL_DEBUG_SUBSYS=SHM,NET,ALLOC,CALL,PROXY,NVLS,BOOTSTRAP,REG,PROFILE,RAS,DESTROY,ALLOC_HOST": func(s *Settings) { s.Log.Subsystems = 0x3ff18 },
	"NCCL_MIN_NRINGS=2":              func(s *Settings) { s.MinBlocks = 2 },
	"NCCL_MAX_NRINGS=2":              func(s *Settings) { s.MaxBlocks = 2 },
	"NCCL_DEBUG_SUBSYS=coll, P2P":    func(s *Settings) { s.Log.Subsystems = diag.Coll | diag.P2P },
	"NCCL_DEBUG_SUBSYS=GRAPH,TUNING": func(s *Settings) { s.Log.Subsystems = diag.Graph | diag.Tuning },
	"NCCL_DEBUG_SUBSYS=^INIT,ENV":    func(s *Settings) { s.Log.Subsystems = ^(diag.Init | diag.Env) },
	"NCCL_DEBUG_SUBSYS=INIT,ALL":     func(s *Settings) { s.Log.Subsystems = ^diag.Subsystem(0) },
	"NCCL_DEBUG_SUBSYS=^ALL":         func(s *Settings) { s.Log.Subsystems = 0 },
	"NCCL_DEBUG_FILE=a=b.%h.%p":      func(s *Settings) { s.Log.File = "a=b.%h.%p" },
	"NCCL_COMM_BLOCKING=0":           func(s *Settings) { s.Blocking = Switch{IsSet: true} },
	"NCCL_COMM_BLOCKING=1":           func(s *Settings) { s.Blocking = Switch{IsSet: true, IsOn: true} },
	"NCCL_CHECK_POINTERS=2":          func(s *Settings) { s.CheckPointers = true },
	"NCCL_GRAPH_MIXING_SUPPORT=0":    func(s *Settings) { s.GraphMixing = false },
	"NCCL_ALGO=Ring":                 func(s *Settings) { s.Algorithms = forAll(setOf(AlgorithmNames, "Ring")) },
	"NCCL_PROTO=Simple":              func(s *Settings) { s.Protocols = forAll(setOf(ProtocolNames, "Simple")) },
	"NCCL_MIN_NCHANNELS=3":           func(s *Settings) { s.MinBlocks = 3 },
	"NCCL_MIN_CTAS=4":                func(s *Settings) { s.MinBlocks = 4 },
	"NCCL_MAX_NCHANNELS=5":           func(s *Settings) { s.MaxBlocks = 5 },
	"NCCL_MAX_CTAS=0x10":             func(s *Settings) { s.MaxBlocks = 16 },
	"NCCL_P2P_DISABLE=1":             func(s *Settings) { s.DisableP2P = true },
	"NCCL_SHM_DISABLE=1":             func(s *Settings) { s.DisableSHM = true },
	"NCCL_NVB_DISABLE=1":             func(s *Settings) { s.DisableNVB = true },
	"NCCL_NVLS_ENABLE=0":             func(s *Settings) { s.NVLS = false },
	"NCCL_NVLS_ENABLE=2":             func(s *Settings) { s.NVLS = true },
	"NCCL_P2P_LEVEL=NVL":             func(s *Settings) { s.Topology.P2PLevel = "NVL" },
	"NCCL_NET_GDR_LEVEL=PHB":         func(s *Settings) { s.Topology.GDRLevel = "PHB" },
	"NCCL_IGNORE_CPU_AFFINITY=1":     func(s *Settings) { s.Topology.IgnoreAffinity = true },
	"NCCL_TOPO_FILE=a.xml":           func(s *Settings) { s.Topology.File = "a.xml" },
	"NCCL_TOPO_DUMP_FILE=b.xml":      func(s *Settings) { s.Topology.DumpFile = "b.xml" },
	"NCCL_TOPO_DUMP_FILE_RANK=0":     func(*Settings) {},
	"NCCL_TOPO_DUMP_FILE_RANK=3":     func(s *Settings) { s.Topology.DumpRank = 3 },
	"NCCL_GRAPH_FILE=c.xml":          func(s *Settings) { s.Topology.GraphFile = "c.xml" },
	"NCCL_GRAPH_DUMP_FILE=d.xml":     func(s *Settings) { s.Topology.GraphDumpFile = "d.xml" },
	"TUTTI_SYSFS=/host/sys":          func(s *Settings) { s.Topology.Sysfs = "/host/sys" },
	"CUDA_DEVICE_MAX_CONNECTIONS=32": func(s *Settings) { s.StreamQueues = 32 },
}

func TestEachSettingHasItsEffectAndNoOther(t *testing.T) {
	tested := map[string]bool{}
	for variable, effect := range effects {
		name, value, _ := strings.Cut(variable, "=")
		tested[name] = true
		want, got := load(t), load(t, name+"= "+value+"\r")
		if effect(want); !reflect.DeepEqual(values(got), values(want)) {
			t.Errorf("%s gives\n%+v, want\n%+v", variable, values(got), values(want))
		}
		expectList(t, "the settings used", got.Used, variable)
	}
	for _, setting := range Table {
		if !tested[setting.Name] {
			t.Errorf("%s has no entry in effects", setting.Name)
		}
	}
}

func TestEmptyValueIsUnset(t *testing.T) {
	for _, setting := range Table {
		if got := load(t, setting.Name+"="); !reflect.DeepEqual(got, load(t)) {
			t.Errorf("an empty %s gives %+v", setting.Name, got)
		}
	}
}

func TestUnreadableValueWarnsAndKeepsTheDefault(t *testing.T) {
	for _, variable := range []string{
		"NCCL_DEBUG=LOUD", "NCCL_DEBUG_SUBSYS=COLL,NOISE", "NCCL_DEBUG_SUBSYS=^NOISE", "NCCL_COMM_BLOCKING=maybe",
		"NCCL_CHECK_POINTERS=1.0", "NCCL_GRAPH_MIXING_SUPPORT=no", "NCCL_MIN_CTAS=-1", "NCCL_MIN_NCHANNELS=two",
		"NCCL_MAX_CTAS=0", "NCCL_MAX_NCHANNELS=99999999999", "NCCL_P2P_DISABLE=on", "NCCL_SHM_DISABLE=1,",
		"CUDA_DEVICE_MAX_CONNECTIONS=0", "NCCL_NVLS_ENABLE=off", "NCCL_TOPO_DUMP_FILE_RANK=-1",
		"NCCL_DEBUG_TIMESTAMP_LEVELS=INFO,LOUD", "NCCL_NVTX_DISABLE=yes", "NCCL_CUMEM_ENABLE=no", "NCCL_RAS_ENABLE=off", "NCCL_MNNVL_ENABLE=1",
	} {
		name, value, _ := strings.Cut(variable, "=")
		s := load(t, variable)
		expectWarning(t, s, name, value, "is ignored")
		if !reflect.DeepEqual(values(s), values(load(t))) || len(s.Used) > 0 {
			t.Errorf("%s gives %+v", variable, s)
		}
	}
}

func TestUnreadableStrictValuesAreAllNamedInTheError(t *testing.T) {
	for _, variables := range []environment{
		{"TUTTI_DEVICE=tpu"}, {"TUTTI_INVARIANT=yes"}, {"NCCL_ALGO=Rnig"}, {"NCCL_PROTO=LL64"},
		{"TUTTI_TIMEOUT=30s"}, {"TUTTI_TIMEOUT=-1"}, {"TUTTI_TIMEOUT=NaN"}, {"TUTTI_TIMEOUT=inf"}, {"TUTTI_TIMEOUT=1,5"},
		{"TUTTI_DEVICE=tpu", "NCCL_PROTO=Ring"},
	} {
		all := append(environment{"NCCL_DEBUG=WARN"}, variables...)
		s, err := all.load(t)
		if fault.CodeOf(err) != fault.InvalidUsage || s.Log.Level != diag.Warn {
			t.Errorf("%q gives the error %v and the log level %d", all, err, s.Log.Level)
			continue
		}
		for _, variable := range variables {
			if name, value, _ := strings.Cut(variable, "="); !strings.Contains(err.Error(), name+`="`+value+`"`) {
				t.Errorf("%q does not name %s", err, variable)
			}
		}
	}
}

func TestTighterOfTwoNamesHolds(t *testing.T) {
	for _, variables := range [][]string{
		{"NCCL_MIN_NCHANNELS=2", "NCCL_MIN_CTAS=4", "NCCL_MAX_NCHANNELS=8", "NCCL_MAX_CTAS=16"},
		{"NCCL_MIN_NCHANNELS=4", "NCCL_MIN_CTAS=2", "NCCL_MAX_NCHANNELS=16", "NCCL_MAX_CTAS=8"},
		{"NCCL_MIN_NCHANNELS=4", "NCCL_MIN_CTAS=x", "NCCL_MAX_NCHANNELS=8", "NCCL_MAX_CTAS=x"},
	} {
		if s := load(t, variables...); s.MinBlocks != 4 || s.MaxBlocks != 8 {
			t.Errorf("%q gives %d to %d blocks, want 4 to 8", variables, s.MinBlocks, s.MaxBlocks)
		}
	}
}

func TestVariablesWithoutEffectAreListed(t *testing.T) {
	s := load(t, "TUTTI_TYPO=1", "PATH=/bin", "RCCL_A=b=c", "NCCL_DEBUG=WARN", "NCCLX=1", "NCCL_NOTHING=", "MSCCL_A=1")
	expectList(t, "the variables ignored", s.Ignored, "MSCCL_A=1", "NCCL_NOTHING=", "RCCL_A=b=c", "TUTTI_TYPO=1")
	expectList(t, "the warnings", s.Warnings)
}
