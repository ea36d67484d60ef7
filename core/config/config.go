// Package config reads the settings, all of which are in one table.
package config

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"tutti/core/diag"
	"tutti/core/fault"
)

// Settings holds the value of each setting. The table says what they mean.
type Settings struct {
	Device    string
	Timeout   time.Duration
	Invariant bool

	Log diag.Options

	Blocking      Switch
	CheckPointers bool
	GraphMixing   bool

	Algorithms, Protocols        Selection
	Tuning                       []Rule
	MinBlocks, MaxBlocks         int
	DisableP2P                   bool
	DisableSHM, DisableNVB, NVLS bool
	Topology                     Topology

	Launch   Launch
	Sockets  Sockets
	Network  Network
	Verbs    Verbs
	Plugins  Plugins
	Insight  Insight
	Windows  Windows
	Features Features
	RCCL     RCCL
	MSCCL    MSCCL

	// StreamQueues is the number of streams that the CUDA driver keeps independent, until comm.Driver has chosen another.
	StreamQueues int

	// Reread, if not nil, reads the settings again, since a plugin may have set variables.
	Reread func() (*Settings, error)

	// Used holds NAME=VALUE for each setting that was read, and Ignored for each NCCL_, RCCL_, MSCCL_
	// or TUTTI_ variable that is not in the table, or whose value has no effect.
	Used, Ignored []string
	// Warnings describes the values and files that could not be read, and that NCCL also passes over.
	Warnings []string
}

// Topology is the settings that say what the machine is like.
type Topology struct {
	Sysfs, File, DumpFile    string
	DumpRank                 int
	GraphFile, GraphDumpFile string
	// P2PLevel and GDRLevel are for topo.ParseLevel.
	P2PLevel, GDRLevel string
	IgnoreAffinity     bool
}

// Switch is a flag that may be left to the program.
type Switch struct{ IsSet, IsOn bool }

func (s *Switch) read(value string) error {
	err := flag(&s.IsOn, value)
	s.IsSet = err == nil
	return err
}

// Or returns the flag, or what the program has said if it is not set.
func (s Switch) Or(programs bool) bool { return s.IsOn || !s.IsSet && programs }

// Environment is the process's environment as C code sees it, which Go's copy is not.
type Environment interface {
	// Variables returns NAME=VALUE for each variable.
	Variables() []string
	// SetDefault sets a variable that has no value yet.
	SetDefault(name, value string)
}

// Load reads the environment and the conf files. What the files add goes into the environment too,
// where clients and plugins expect it. On an error, the settings that could be read are still returned.
func Load(environment Environment) (*Settings, error) {
	s := &Settings{
		Log:         diag.Options{Subsystems: diag.Init | diag.Bootstrap | diag.Env},
		GraphMixing: true, NVLS: true, Algorithms: everything(), Protocols: everything(), StreamQueues: 8, RCCL: defaultRCCL(environment),
		Sockets: defaultSockets, Network: defaultNetwork, Verbs: defaultVerbs, Plugins: defaultPlugins, Insight: defaultInsight, Windows: defaultWindows,
	}
	values := map[string]string{}
	for _, variable := range environment.Variables() {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
	}
	for _, path := range s.confFiles(values) {
		s.readConfFile(path, path == values["NCCL_CONF_FILE"], func(name, value string) {
			if _, isSet := values[name]; !isSet {
				values[name] = value
				environment.SetDefault(name, value)
			}
		})
	}

	var failures []error
	for _, setting := range Table {
		value := strings.TrimSpace(values[setting.Name])
		delete(values, setting.Name)
		if value == "" {
			continue
		}
		switch err := setting.read(s, value); {
		case err == nil:
			s.Used = append(s.Used, setting.Name+"="+value)
		case errors.Is(err, errNoEffect):
			s.Ignored = append(s.Ignored, setting.Name+"="+value)
		case setting.isStrict:
			failures = append(failures, fault.InvalidUsage.Errorf("%s=%q: %v", setting.Name, value, err))
		default:
			s.warn("%s=%q is ignored: %v", setting.Name, value, err)
		}
	}
	s.Windows.Enable = s.Windows.Enable && !s.Features.DisableCuMem
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if isOurs(name) {
			s.Ignored = append(s.Ignored, name+"="+values[name])
		}
	}
	return s, errors.Join(failures...)
}

// isOurs reports whether a variable is meant for this library, whether or not it is in the table.
func isOurs(name string) bool {
	prefix, _, hasPrefix := strings.Cut(name, "_")
	return hasPrefix && slices.Contains([]string{"NCCL", "RCCL", "MSCCL", "TUTTI"}, prefix)
}
