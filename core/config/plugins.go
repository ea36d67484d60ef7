package config

import (
	"errors"
	"strings"
)

// Plugins is the settings of net, CollNet, tuner and profiler plugins.
type Plugins struct {
	// Net lists the net plugins to try in turn. An empty name, here or in the next two, means the default one.
	Net             []string
	Tuner, Profiler string
	// CollNet allows a switch to reduce, in communicators of at least CollNetNodes nodes.
	CollNet      Switch
	CollNetNodes int
}

var defaultPlugins = Plugins{Net: []string{""}, CollNetNodes: 2}

var pluginsTable = []Setting{
	{"NCCL_NET_PLUGIN", "The net plugins to try in turn, with commas between them: each a library, or the X of `libnccl-net-X.so`. `none` loads none. Unset: `libnccl-net.so`", false, readNetPlugins},
	{"NCCL_TUNER_PLUGIN", "The tuner: a library, the X of `libnccl-tuner-X.so`, or `none`. Unset: `libnccl-tuner.so`, or else a tuner in the net plugin's library", false,
		func(s *Settings, v string) error { s.Plugins.Tuner = v; return nil }},
	{"NCCL_PROFILER_PLUGIN", "The profiler, which is found as the tuner is", false,
		func(s *Settings, v string) error { s.Plugins.Profiler = v; return nil }},
	{"NCCL_COLLNET_ENABLE", "1 lets the net plugin's CollNet reduce between nodes. Overrides `collnetEnable`", false,
		func(s *Settings, v string) error { return s.Plugins.CollNet.read(v) }},
	{"NCCL_COLLNET_NODE_THRESHOLD", "The fewest nodes for which CollNet is used. Unset: 2", false,
		func(s *Settings, v string) error { return whole(&s.Plugins.CollNetNodes, v, 0) }},
}

func readNetPlugins(s *Settings, value string) error {
	var names []string
	for name := range strings.SplitSeq(value, ",") {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	if names == nil {
		return errors.New("it names no plugin")
	}
	s.Plugins.Net = names
	return nil
}
