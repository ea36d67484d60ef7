package sim

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"

	"tutti/tests/sim/cu"
)

const (
	nvswitchFile = "../machines/h100-nvswitch.xml"
	cubeMeshFile = "../machines/v100-cubemesh.xml"
	pcieFile     = "../machines/a40-pcie.xml"
)

var (
	twoOnNVLink = Options{Topology: nvswitchFile, GPUs: 2}
	twoOnPCIe   = Options{Topology: pcieFile, GPUs: 2}
)

// roleVariable is set in the processes that a test starts, each of which runs that test again.
const roleVariable = "SIM_TEST_ROLE"

var buildPlanted = sync.OnceValues(func() (string, error) { return build("planted") })

func plantedMachine(t *testing.T, options Options) *Machine {
	t.Helper()
	out, err := buildPlanted()
	if err != nil {
		t.Fatal(err)
	}
	m, err := New(t.TempDir(), filepath.Join(out, "planted")+":"+out, options)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// process prepares to run the current test again on a machine.
func process(t *testing.T, m *Machine, role string, environment ...string) *exec.Cmd {
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	command := exec.CommandContext(t.Context(), os.Args[0], "-test.timeout=1m", "-test.run="+pattern)
	command.Env = append(append(os.Environ(), m.Env()...), append(environment, roleVariable+"="+role)...)
	return command
}

// play runs body and ends the test, if this process was started for the role.
func play(t *testing.T, role string, body func(gpus)) {
	if os.Getenv(roleVariable) == role {
		body(gpus{cu.Start(t)})
		t.SkipNow()
	}
}

// succeed runs a process to its end.
func succeed(t *testing.T, command *exec.Cmd) {
	t.Helper()
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

// passes runs body in a process on a new machine.
func passes(t *testing.T, options Options, body func(gpus), environment ...string) *Machine {
	t.Helper()
	play(t, "only", body)
	m := plantedMachine(t, options)
	succeed(t, process(t, m, "only", environment...))
	return m
}

// violates checks that a process fails, and that both it and the machine give the reason.
func violates(t *testing.T, m *Machine, command *exec.Cmd, reason string) {
	t.Helper()
	output, err := command.CombinedOutput()
	if err == nil || !strings.Contains(string(output), reason) || !strings.Contains(m.Violations(), reason) {
		t.Errorf("want a violation with %q; got %v, with the log %q and the output\n%s", reason, err, m.Violations(), output)
	}
}

// gpus launches the kernels of testdata/planted.cu.
type gpus struct{ cu.Driver }

type arguments struct {
	data, flag, result uintptr
	mode               uint32
}

type launchAttribute struct {
	id, _ int32
	value [8]uint64
}

// launchConfig is a CUlaunchConfig.
type launchConfig struct {
	grid, block    [3]uint32
	_              uint32
	stream         uintptr
	attributes     *launchAttribute
	attributeCount uint32
}

const (
	threads    = 128
	blockBytes = 16 * threads
)

func blocks(count uint32) launchConfig {
	return launchConfig{grid: [3]uint32{count, 1, 1}, block: [3]uint32{threads, 1, 1}}
}

func (c launchConfig) in(stream uintptr) launchConfig {
	c.stream = stream
	return c
}

func (c launchConfig) overlapping() launchConfig {
	const programmaticSerialization = 6
	c.attributes, c.attributeCount = &launchAttribute{id: programmaticSerialization, value: [8]uint64{1}}, 1
	return c
}

func (g gpus) function(name string) uintptr {
	return g.Get("cuModuleGetFunction", g.Get("cuModuleLoadData", "image"), name)
}

func (g gpus) launchFunction(function uintptr, config launchConfig, a arguments) {
	g.Helper()
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&a)
	pinner.Pin(config.attributes)
	g.Do("cuLaunchKernelEx", &config, function, new(&a), nil)
}

// launch starts a kernel on the current GPU.
func (g gpus) launch(name string, config launchConfig, a arguments) {
	g.Helper()
	g.launchFunction(g.function(name), config, a)
}

// run runs one block of a kernel to its end.
func (g gpus) run(name string, a arguments) {
	g.Helper()
	g.launch(name, blocks(1), a)
	g.Do("cuCtxSynchronize")
}

// zeroed returns memory on a GPU that it and some others can access, and makes that GPU current.
func (g gpus) zeroed(owner int, others ...int) uintptr {
	g.Helper()
	g.Use(owner)
	address := g.Map(g.Create(owner), append(others, owner)...)
	g.Do("cuMemsetD8", address, 0, cu.Granularity)
	g.Do("cuCtxSynchronize")
	return address
}
