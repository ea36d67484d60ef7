package config

import "maps"

func init() {
	maps.Copy(effects, map[string]func(s *Settings){
		"NCCL_NET_PLUGIN=ofi , /opt/Net.so,": func(s *Settings) { s.Plugins.Net = []string{"ofi", "/opt/Net.so"} },
		"NCCL_TUNER_PLUGIN=Example":          func(s *Settings) { s.Plugins.Tuner = "Example" },
		"NCCL_COLLNET_ENABLE=1":              func(s *Settings) { s.Plugins.CollNet = Switch{IsSet: true, IsOn: true} },
		"NCCL_COLLNET_ENABLE=0":              func(s *Settings) { s.Plugins.CollNet = Switch{IsSet: true} },
		"NCCL_COLLNET_NODE_THRESHOLD=4":      func(s *Settings) { s.Plugins.CollNetNodes = 4 },
	})
}
