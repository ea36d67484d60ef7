package plugin

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"tutti/core/diag"
	"tutti/tests/plugins"
)

var tuner = Kind{"tuner", "ncclTunerPlugin", 2, 6}

// keepLog returns a function that reads all that has been logged since.
func keepLog(t *testing.T, subsystems diag.Subsystem) func() string {
	path := filepath.Join(t.TempDir(), "log")
	diag.Configure(diag.Options{Level: diag.Info, Subsystems: subsystems, File: path})
	t.Cleanup(func() { diag.Configure(diag.Options{}) })
	return func() string {
		text, _ := os.ReadFile(path)
		return string(text)
	}
}

// The loader reads LD_LIBRARY_PATH only when a process starts.
func TestNamesOnTheLibraryPath(t *testing.T) {
	const inChild = "TUTTI_TEST_PLUGINS_ON_PATH"
	if os.Getenv(inChild) == "" {
		path := plugins.Build(t, plugins.Versions{Net: 10})
		if err := os.Symlink(path, filepath.Join(filepath.Dir(path), "libnccl-net.so")); err != nil {
			t.Fatal(err)
		}
		child := exec.Command(os.Args[0], "-test.run", t.Name())
		child.Env = append(os.Environ(), inChild+"=1", "LD_LIBRARY_PATH="+filepath.Dir(path))
		if output, err := child.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, output)
		}
		return
	}
	for name, exists := range map[string]bool{"": true, "test": true, "libnccl-net-test.so": true, "NONE": false, "./test": false, "Test": false} {
		if table, isFound := Net.Find(name); isFound != exists || isFound && (table.Version != 10 || table.Name() != "Test") {
			t.Errorf("%q gives %+v", name, table)
		}
	}
}

func TestFailuresAreExplainedOnce(t *testing.T) {
	log := keepLog(t, 0)
	text := filepath.Join(t.TempDir(), "text.so")
	if err := os.WriteFile(text, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	if _, isFound := (Kind{"absent", "absent", 1, 1}).Find(""); isFound || log() != "" {
		t.Errorf("an absent default logs %q", log())
	}
	for name, cause := range map[string]string{
		"absent": "no library is found as absent or libnccl-net-absent.so",
		text:     "file too short",
		plugins.Build(t, plugins.Versions{Tuner: 3}): "exports none of ncclNetPlugin_v8 to v11",
	} {
		Net.Find(name)
		if _, isFound := Net.Find(name); isFound || strings.Count(log(), cause) != 1 {
			t.Errorf("the log does not say %q once:\n%s", cause, log())
		}
	}
}

func TestSharingAndLogging(t *testing.T) {
	path := plugins.Build(t, plugins.Versions{Net: 8, Tuner: 4})
	if table, isFound := tuner.FindOrShare("", []string{"none", path}); !isFound || table.Version != 4 {
		t.Errorf("the net's library gives %+v", table)
	}
	if _, isFound := tuner.FindOrShare("none", []string{path}); isFound {
		t.Error("none gives a tuner")
	}
	log := keepLog(t, diag.Net)
	net, _ := Net.Find(path)
	if err := net.Function(0).Call(Logger()).Of("init"); err != nil || !strings.Contains(log(), "NET/Test: version 8, latency 2.5") {
		t.Errorf("init gives %v, and logs %q", err, log())
	}
	if err := net.Function(0).Call(Logger()).Of("init"); err == nil || !strings.Contains(err.Error(), "init is called again") {
		t.Errorf("the second init gives %v", err)
	}
	if err := net.Function(16).Call().Of("getDeviceMr"); err == nil {
		t.Error("a function that is left out succeeds")
	}
}
