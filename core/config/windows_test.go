package config

import "maps"

func init() {
	maps.Copy(effects, map[string]func(*Settings){
		"NCCL_WIN_ENABLE=0":           func(s *Settings) { s.Windows.Enable = false },
		"NCCL_WIN_STRIDE=0x200000000": func(s *Settings) { s.Windows.Stride = 8 << 30 },
		"NCCL_WIN_STRIDE=-1":          func(*Settings) {},
	})
}
