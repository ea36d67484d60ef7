package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tutti/client/nccl"
)

// The launcher puts the rank before each line.
const (
	origin    = `[^ :]+:\d+:\d+ \[-?\d+\]`
	infoLine  = origin + ` NCCL INFO `
	warnLines = `^rank 0 \| \n(rank 1 .*\n)*rank 0 \| \[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\] ` + origin + ` \S+:\d+ NCCL WARN `
)

func initAndMisuse(r *rank) {
	r.connect().exercise()
	refused(r.lib.GroupEnd(), nccl.InvalidUsage)
}

func wantNoLines(t *testing.T, output, text string) {
	t.Helper()
	if strings.Contains(output, text) {
		t.Errorf("%q appears in:\n%s", text, output)
	}
}

func TestSilentByDefault(t *testing.T) {
	wantNoLines(t, setup{ranks: 2, onHost: true, env: []string{"NCCL_DEBUG="}}.run(t, initAndMisuse), "NCCL")
}

func TestDebugWarn(t *testing.T) {
	output := setup{ranks: 2, onHost: true, env: []string{"NCCL_DEBUG=warn"}}.run(t, initAndMisuse)
	wantMatches(t, output, `\| NCCL version 2\.28\.9`, warnLines+`.*ncclGroupEnd`)
	wantNoLines(t, output, "NCCL INFO")
}

func TestDebugInfo(t *testing.T) {
	env := []string{"NCCL_DEBUG=INFO", "NCCL_CGA_CLUSTER_SIZE=2", "NCCL_NO_SUCH_SETTING=1", "NCCL_MAX_CTAS=4"}
	output := setup{ranks: 2, layout: processes, env: env}.run(t, initAndMisuse)
	for rank := range 2 {
		start := fmt.Sprintf(`^rank %d \| %s`, rank, infoLine)
		wantMatches(t, output, start+".*Tutti",
			start+fmt.Sprintf(`.*comm \S+ rank %d nranks 2 cudaDev -?\d+ .*busId \S+ .*Init COMPLETE$`, rank),
			start+".*NCCL_CGA_CLUSTER_SIZE.* has no effect", start+".*NCCL_NO_SUCH_SETTING.* has no effect")
	}
	for line := range strings.Lines(output) {
		if strings.Contains(line, "NCCL_DEBUG=") {
			wantNoLines(t, line, "has no effect")
		}
	}
}

func TestDebugTraceShowsCalls(t *testing.T) {
	t.Parallel()
	program := compileHost(t)
	output := play(t, program, "work", "NCCL_DEBUG=TRACE", "NCCL_DEBUG_SUBSYS=CALL")
	call := `[^ :]+:\d+:\d+ NCCL CALL nccl`
	wantMatches(t, output, "^"+call+`GroupStart\(\)\n(`+call+`AllReduce\(\w+,\w+,262144,2,0,0,0x\w+,0x0\)\n){2}`+call+`GroupEnd\(\)$`)
	wantNoLines(t, output, "NCCL INFO")
	wantNoLines(t, play(t, program, "work", "NCCL_DEBUG=TRACE"), "NCCL CALL")
	output = play(t, program, "work", "NCCL_DEBUG=ABORT", "NCCL_DEBUG_SUBSYS=ALL")
	wantMatches(t, output, "^"+infoLine+".*AllReduce: sendbuff")
	wantNoLines(t, output, "NCCL CALL")
}

func TestDebugTimestamps(t *testing.T) {
	output := setup{ranks: 2, onHost: true, env: []string{
		"NCCL_DEBUG=INFO", "NCCL_DEBUG_TIMESTAMP_LEVELS=^warn", "NCCL_DEBUG_TIMESTAMP_FORMAT=<%Z_%T.%4f_%%3f>", "TZ=ABC+3",
	}}.run(t, initAndMisuse)
	stamp := `\| <ABC \d\d:\d\d:\d\d\.\d{4} %3f>`
	wantMatches(t, output, stamp+"NCCL version", stamp+infoLine, `\| [\w-]+:\d+:\d+ \[0\] \S+ NCCL WARN`)
}

// The variables are set after the library was loaded, as Python programs set them.
func TestDebugFile(t *testing.T) {
	output := setup{ranks: 2, onHost: true}.run(t, func(r *rank) {
		check(os.Setenv("NCCL_DEBUG", "INFO"))
		check(os.Setenv("NCCL_DEBUG_FILE", filepath.Join(os.TempDir(), "%h-%p.log")))
		initAndMisuse(r)
		host, _, _ := strings.Cut(must(os.Hostname()), ".")
		log := string(must(os.ReadFile(filepath.Join(os.TempDir(), fmt.Sprintf("%s-%d.log", host, os.Getpid())))))
		if !strings.Contains(log, "Init COMPLETE") || !strings.Contains(log, "NCCL WARN") {
			failf("the log file lacks the end of init or the warning:\n%s", log)
		}
	})
	wantNoLines(t, output, "NCCL INFO")
}

func TestConfFile(t *testing.T) {
	output := setup{ranks: 2, onHost: true}.run(t, func(r *rank) {
		path := filepath.Join(os.TempDir(), fmt.Sprint("nccl.conf.", r.Index))
		check(os.WriteFile(path, []byte("# a comment\nNCCL_DEBUG=INFO\n\n#NCCL_DEBUG=WARN\n"), 0o600))
		check(os.Setenv("NCCL_CONF_FILE", path))
		check(os.Unsetenv("NCCL_DEBUG"))
		if r.Index == 1 {
			check(os.Setenv("NCCL_DEBUG", "WARN")) // the environment wins
		}
		initAndMisuse(r)
	})
	wantMatches(t, output, `^rank 0 \| `+infoLine+".*Init COMPLETE", `^rank 1 \| .*NCCL WARN`)
	wantNoLines(t, output, "rank 1 nranks 2")
}
