package tuner

import (
	"fmt"
	"slices"
	"testing"

	"tutti/core/coll"
	"tutti/core/config"
	"tutti/tests/plugins"
)

var original = [7][3]float32{{10, 11, 12}, {20, 21, 22}, {-1, -1, -1}, {-1, -1, -1}, {-1, -1, 50}, {-1, -1, -1}, {-1, -1, 70}}

func TestEachVersionEditsTheCosts(t *testing.T) {
	for version := kind.Oldest; version <= kind.Newest; version++ {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			ledger := t.TempDir()
			for name, value := range map[string]string{"LEDGER": ledger, "ALGORITHM": "1", "PROTOCOL": "2", "LANES": "6"} {
				t.Setenv(plugins.Prefix+name, value)
			}
			tuner, err := Open(config.Plugins{Tuner: plugins.Build(t, plugins.Versions{Tuner: version})}, 77, 9, 2)
			if err != nil {
				t.Fatal(err)
			}
			expect := func(what string, kind coll.Kind, want [7][3]float32, wantLanes int) {
				costs := original
				if lanes := tuner.Tune(kind, 1<<33, &costs); costs != want || lanes != wantLanes {
					t.Errorf("%s gives %v and %d lanes", what, costs, lanes)
				}
			}
			favoured := original
			favoured[1][2] = 0
			expect("a favourite", coll.ReduceScatter, favoured, 6)
			expect("a call that NCCL does not tune", coll.Gather, original, 0)
			t.Setenv(plugins.Prefix+"FAIL_TUNE", "1")
			expect("a failure", coll.AllReduce, original, 0)
			t.Setenv(plugins.Prefix+"FAIL_TUNE", "")
			t.Setenv(plugins.Prefix+"ALGORITHM", "3")
			expect("an unusable favourite", coll.AllReduce, original, 6)
			tuner.Close()
			expect("a closed tuner", coll.AllReduce, original, 0)

			entries := plugins.ReadLedger(t, ledger)
			if first := entries.Of("tuned")[0]; first.Amount != 1<<33 || !slices.Equal(first.Details, []string{"3", "9", "2"}) ||
				len(entries.Of("finalized")) != 1 || version >= 5 && entries[0].Amount != 77 {
				t.Errorf("the plugin has seen %v", entries)
			}
		})
	}
}

func TestOpenWithoutATuner(t *testing.T) {
	if tuner, err := Open(config.Plugins{Tuner: "none"}, 0, 2, 1); tuner != nil || err != nil {
		t.Errorf("none gives %v and %v", tuner, err)
	}
	t.Setenv(plugins.Prefix+"FAIL_INIT", "1")
	if tuner, err := Open(config.Plugins{Tuner: plugins.Build(t, plugins.Versions{Tuner: 5})}, 0, 2, 1); tuner != nil || err == nil {
		t.Errorf("a failed init gives %v and %v", tuner, err)
	}
}
