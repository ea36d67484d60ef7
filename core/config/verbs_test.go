package config

import (
	"maps"
	"net/netip"
	"reflect"
	"strings"
	"testing"
)

func init() {
	maps.Copy(effects, map[string]func(*Settings){
		"NCCL_IB_DISABLE=1":              func(s *Settings) { s.Verbs.Disable = true },
		"NCCL_IB_HCA=^=mlx5_0:2":         func(s *Settings) { s.Verbs.Cards = Cards{true, true, []cardEntry{{"mlx5_0", 2}}} },
		"NCCL_IB_GID_INDEX=3":            func(s *Settings) { s.Verbs.GIDIndex = 3 },
		"NCCL_IB_GID_INDEX=-1":           func(*Settings) {},
		"NCCL_IB_ADDR_FAMILY=af_inet6":   func(s *Settings) { s.Verbs.PrefersIPv6 = true },
		"NCCL_IB_ADDR_RANGE=10.1.0.0/16": func(s *Settings) { s.Verbs.Range = netip.MustParsePrefix("10.1.0.0/16") },
		"NCCL_IB_ROCE_VERSION_NUM=1":     func(s *Settings) { s.Verbs.RoCEVersion = 1 },
		"NCCL_IB_TC=106":                 func(s *Settings) { s.Verbs.TrafficClass = 106 },
		"NCCL_IB_TC=-1":                  func(*Settings) {},
		"NCCL_IB_FIFO_TC=0":              func(s *Settings) { s.Verbs.ControlClass = 0 },
		"NCCL_IB_SL=5":                   func(s *Settings) { s.Verbs.ServiceLevel = 5 },
		"NCCL_IB_PKEY=1":                 func(s *Settings) { s.Verbs.PKeyIndex = 1 },
		"NCCL_IB_TIMEOUT=22":             func(s *Settings) { s.Verbs.Timeout = 22 },
		"NCCL_IB_TIMEOUT=50":             func(s *Settings) { s.Verbs.Timeout = 0 },
		"NCCL_IB_RETRY_CNT=3":            func(s *Settings) { s.Verbs.Retries = 3 },
		"NCCL_IB_RETRY_CNT=13":           func(s *Settings) { s.Verbs.Retries = 7 },
		"NCCL_IB_QPS_PER_CONNECTION=4":   func(s *Settings) { s.Verbs.QueuePairs = 4 },
		"NCCL_IB_SPLIT_DATA_ON_QPS=1":    func(s *Settings) { s.Verbs.SplitsMessages = true },
		"NCCL_IB_PCI_RELAXED_ORDERING=0": func(s *Settings) { s.Verbs.RelaxesOrdering = false },
		"NCCL_IB_PCI_RELAXED_ORDERING=2": func(*Settings) {},
		"NCCL_GDR_FLUSH_DISABLE=1":       func(s *Settings) { s.Verbs.DisableFlush = true },
	})
}

func TestCardsAreChosenAsInNCCL(t *testing.T) {
	ports := []cardEntry{{"mlx5_1", 1}, {"mlx5_1", 2}, {"mlx5_10", 1}, {"roceP1s0", 1}}
	for value, want := range map[string]string{
		"":                      "++++",
		"mlx5":                  "+++-",
		"mlx5_1":                "+++-",
		"=mlx5_1":               "++--",
		"mlx5_1:1":              "+-+-",
		"^mlx5_1:2,roce":        "+-+-",
		"^=mlx5_1":              "--++",
		"=mlx5_1::0:1,roceP1s0": "++-+",
		"= MLX5_1 : 2:0:0, ,":   "-+--",
	} {
		cards, got := load(t, "NCCL_IB_HCA="+value).Verbs.Cards, ""
		for _, p := range ports {
			got += map[bool]string{true: "+", false: "-"}[cards.Allows(p.name, p.port)]
		}
		if got != want {
			t.Errorf("%q allows %s of %v, want %s", value, got, ports, want)
		}
	}
	for _, value := range []string{"mlx5_0:one", "mlx5_0:-1", ":1", "mlx5_0,^mlx5_1", "=^mlx5_0"} {
		if _, err := (&environment{"NCCL_IB_HCA=" + value}).load(t); err == nil || !strings.Contains(err.Error(), value) {
			t.Errorf("%q gives the error %v", value, err)
		}
	}
}

func TestVerbsValueOutOfRangeKeepsTheDefault(t *testing.T) {
	for _, variable := range []string{
		"NCCL_IB_GID_INDEX=256", "NCCL_IB_ADDR_FAMILY=ipv6", "NCCL_IB_ADDR_RANGE=10.0.0.0", "NCCL_IB_ROCE_VERSION_NUM=3", "NCCL_IB_TC=256",
		"NCCL_IB_SL=16", "NCCL_IB_TIMEOUT=-1", "NCCL_IB_RETRY_CNT=many", "NCCL_IB_QPS_PER_CONNECTION=0", "NCCL_IB_QPS_PER_CONNECTION=129",
	} {
		s := load(t, variable)
		expectWarning(t, s, strings.Split(variable, "=")...)
		if !reflect.DeepEqual(s.Verbs, defaultVerbs) {
			t.Errorf("%s gives %+v", variable, s.Verbs)
		}
	}
}
