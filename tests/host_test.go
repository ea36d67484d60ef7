package tests

// The library as a guest in a C program: its signals, its exit, its loader and its profilers.

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	settings "tutti/core/config"
)

func compileHost(t *testing.T) string {
	return compile(t, "gcc", "host.c", append(linkFlags(), "-O1", "-pthread", "-rdynamic", "-ldl")...)
}

func compileLibrary(t *testing.T, source string, flags ...string) string {
	return compile(t, "gcc", source, append(flags, "-shared", "-fPIC")...)
}

// play runs a scene of host.c, on host memory unless the variables say otherwise.
func play(t *testing.T, program, scene string, env ...string) string {
	t.Helper()
	output := runProgram(t, append([]string{"TUTTI_DEVICE=host"}, env...), program, scene)
	if _, why, isSkipped := strings.Cut(output, "skip: "); isSkipped {
		t.Skip(why)
	}
	wantMatches(t, output, "^done$")
	return output
}

func TestHostKeepsItsSignals(t *testing.T) {
	t.Parallel()
	program := compileHost(t)
	for name, env := range map[string][]string{
		"before": {"BEFORE=1"}, "before, on a signal stack": {"BEFORE=1", "ONSTACK=1"},
		"after": nil, "after, on a signal stack": {"ONSTACK=1"},
	} {
		t.Run("handlers installed "+name, func(t *testing.T) { play(t, program, "handlers", env...) })
	}
	t.Run("signals in each thread's first call", func(t *testing.T) { play(t, program, "first_calls") })
	t.Run("signals while a plugin's threads log", func(t *testing.T) {
		output := play(t, program, "first_calls", "NCCL_TUNER_PLUGIN=STATIC_PLUGIN", "NCCL_DEBUG=INFO")
		equal("the lines logged", strings.Count(output, "a plugin's own thread"), 200)
	})
	t.Run("signals that it waits for", func(t *testing.T) { play(t, program, "waits") })
}

func TestHostExitsWithoutDestroy(t *testing.T) {
	t.Parallel()
	program := compileHost(t)
	for scene, want := range map[string]string{
		"work": "done\n", "exit_in_handler": "done\n", "destroy_at_exit": "done\ndestroy gave 0\ndestroy gave 0\n",
	} {
		if output := play(t, program, scene); output != want {
			t.Errorf("%s prints %q, want %q", scene, output, want)
		}
	}
}

func TestSimulatedExitAfterDeviceReset(t *testing.T) {
	t.Parallel()
	env, program := append(simulate(t, fleet("h100", 2)).Env(), "TUTTI_DEVICE=cuda"), compileHost(t)
	if output := play(t, program, "reset_then_exit", env...); output != "done\n" {
		t.Errorf("it prints %q", output)
	}
	wantMatches(t, play(t, program, "reset_then_exit", append(env, "DESTROY=1")...), `\Adone\ndestroy gave 0\ndestroy gave 0\n\z`)
}

func TestHostLoadsTheInstalledCore(t *testing.T) {
	t.Parallel()
	wantMatches(t, play(t, compileHost(t), "waits", "LD_DEBUG=files"), `calling init: .*/lib/tutti/core-\w+\.so`)
}

// A library that has been copied alone unpacks its own core.
func TestHostLoadsWithoutProcOrMemfd(t *testing.T) {
	t.Parallel()
	program, alone := compileHost(t), filepath.Join(t.TempDir(), "libnccl.so.2")
	runProgram(t, nil, "cp", libraryPath(), alone)
	preload := "LD_PRELOAD=" + alone
	wantMatches(t, play(t, program, "waits", preload, "LD_DEBUG=files"), `calling init: /proc/\d+/fd/`)
	for _, scene := range []string{"without_proc", "without_memfd"} {
		t.Run(scene, func(t *testing.T) {
			folder := t.TempDir()
			wantMatches(t, play(t, program, scene, preload, "TMPDIR="+folder, "LD_DEBUG=files"), "calling init: "+folder+"/libtutti-")
			if left := must(os.ReadDir(folder)); len(left) > 0 {
				t.Errorf("%v is left behind", left)
			}
			play(t, program, scene, preload, "TMPDIR="+filepath.Join(folder, "absent"))
		})
	}
}

func TestHostWithSecondNCCLIsWarnedOnce(t *testing.T) {
	t.Parallel()
	program := compileHost(t)
	// It wraps some of the API, as profilers do, and is no NCCL.
	wrapper := saved(t, "libnccl-wrapper.so", string(must(os.ReadFile(compileLibrary(t, "faulty.c", append([]string{"-Wl,--no-as-needed"}, linkFlags()...)...)))))
	second := saved(t, "libnccl-1a2b.so.2", string(must(os.ReadFile(libraryPath()))))
	wantNoLines(t, play(t, program, "beside_others", "LIBRARIES="+wrapper), "WARN")
	output := play(t, program, "beside_others", "LIBRARIES="+wrapper+":"+second)
	if wantMatches(t, output, "NCCL WARN .*also loaded "+second); strings.Count(output, "WARN") != 1 {
		t.Errorf("want one warning:\n%s", output)
	}
}

func TestHostNVTXRanges(t *testing.T) {
	t.Parallel()
	program, tool := compileHost(t), "NVTX_INJECTION64_PATH="+compileLibrary(t, "nvtx.c")
	want := ""
	for name := range strings.FieldsSeq("CommInitAll GroupStart AllReduce AllReduce GroupEnd") {
		want += "push NCCL:nccl" + name + "\npop NCCL\n"
	}
	wantMatches(t, play(t, program, "work", tool), `\A`+want+`done\n\z`)
	wantMatches(t, play(t, program, "work", tool, "NCCL_NVTX_DISABLE=1"), `\Adone\n\z`)
	for _, path := range []string{filepath.Join(t.TempDir(), "absent.so"), libraryPath()} {
		wantMatches(t, play(t, program, "work", "NVTX_INJECTION64_PATH="+path), "WARN .*NVTX_INJECTION64_PATH="+path+" is ignored: .+")
	}
}

func TestHostReadsSettings(t *testing.T) {
	t.Parallel()
	conf := saved(t, "nccl.conf", "NCCL_ALGO = Ring\r\n")
	env := []string{"NCCL_CONF_FILE=" + conf, "NCCL_MAX_CTAS=0xc8", "NCCL_P2P_DISABLE=true", "NCCL_MIN_CTAS=few", "NCCL_DEBUG=version", "NCCL_DEBUG_SUBSYS=net,init", "NCCL_P2P_LEVEL=-200"}
	want := []string{
		`NCCL_MAX_CTAS '0xc8' in 5 bytes from 48: - 200 200 200 200 200 200 200`,
		`NCCL_P2P_DISABLE 'true' in 5 bytes from 116: 1 1 1 1 1 1 1 1`,
		`NCCL_P2P_LEVEL '-200' in 5 bytes from 45: - - -200 - -200 - -200 -`,
		`NCCL_ALGO 'Ring' in 5 bytes from 82: - - - - - - - -`,
		`NCCL_MIN_CTAS '' in 1 bytes from 0: - - - - - - - -`,
		`NCCL_DEBUG 'VERSION' in 4 bytes from 1: 1 1 1 1 1 1 1 1`,
		`NCCL_DEBUG_SUBSYS 'INIT,NET' in 8 bytes from 17: 17 17 17 17 17 17 17 17`,
		`NCCL_DEBUG_TIMESTAMP_LEVELS 'WARN' in 4 bytes from 4: 4 4 4 4 4 4 4 4`,
		`NCCL_DEBUG_TIMESTAMP_FORMAT '\[%F %T\] ' in 9 bytes from 91: - - - - - - - -`,
	}
	keys := []string{"NCCL_NO_SUCH_KEY"}
	for _, line := range want {
		keys = append(keys, strings.Fields(line)[0])
	}
	output := runProgram(t, env, compile(t, "gcc", "params.c", linkFlags()...), keys...)
	wantMatches(t, output, slices.Concat(want, []string{`^refused: .*"NCCL_NO_SUCH_KEY"`, `^bad arguments: 4 4 4 4 4$`, `^NCCL_ALGO=Ring  # The algorithms`})...)
	for _, setting := range settings.Table {
		wantMatches(t, output, "^key "+setting.Name+"$", "^"+setting.Name+"=")
	}
}
