package tests

// The tutti command, as users run it.

import (
	"bufio"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"tutti/client/nccl"
	"tutti/core/coll"
	"tutti/core/timeline"
)

var onHostMemory = []string{"TUTTI_DEVICE=host"}

func tool() string { return filepath.Join(build, "bin", "tutti") }

func TestToolRunPassesEverythingOn(t *testing.T) {
	t.Parallel()
	output, err := tryProgram(t, []string{"LD_PRELOAD=libm.so.6"}, tool(), "run", "sh", "-c", `printf '[%s]' "$@" $LD_PRELOAD $VLLM_NCCL_SO_PATH $SGLANG_NCCL_SO_PATH; exit 7`, "sh", "--help", "a b")
	wantMatches(t, output, `\[--help\]\[a b\]\[/\S+/lib.ccl.so.\d:libm.so.6\](\[/\S+/lib.ccl.so.\d\]){2}`, "Tutti has served no call")
	if exit, _ := errors.AsType[*exec.ExitError](err); exit == nil || exit.ExitCode() != 7 {
		t.Errorf("it ends with %v", err)
	}
	if _, err = tryProgram(t, nil, tool(), "run", "no-such-command"); !strings.HasSuffix(err.Error(), "status 127") {
		t.Errorf("a missing command gives %v", err)
	}
	for script, want := range map[string]string{"trap 'exit 9' TERM;": "exit status 9", "": "signal: terminated"} {
		command := exec.CommandContext(t.Context(), tool(), "run", "--", "sh", "-c", script+"echo; while sleep 0.05; do :; done")
		started := bufio.NewScanner(must(command.StdoutPipe()))
		check(command.Start())
		started.Scan()
		check(command.Process.Signal(syscall.SIGTERM))
		if err := command.Wait(); fmt.Sprint(err) != want {
			t.Errorf("after %q it ends with %v", script, err)
		}
	}
}

func TestToolRunSaysWhoHasServed(t *testing.T) {
	t.Parallel()
	wantNoLines(t, runProgram(t, onHostMemory, tool(), "run", compile(t, "gcc", "header.c", linkFlags()...)), "tutti run:")
	wantMatches(t, runProgram(t, nil, tool(), "run", "sh", "-c", "printf 'NCCL Service  0' >/proc/$$/comm; sleep 1; :"), `another NCCL has served process \d+`)
}

func TestToolDoctor(t *testing.T) {
	output := runProgram(t, []string{"NCCL_P2P_DISABEL=1", "NCCL_MAX_CTAS=many"}, tool(), "doctor")
	wantMatches(t, output, `^warn +settings +"NCCL_P2P_DISABEL=1" has no effect\n +-> Did you mean NCCL_P2P_DISABLE\?`, `^warn .*NCCL_MAX_CTAS="many"`, "^ok +host memory", "^ok +TCP")
	if onGPU() {
		wantMatches(t, output, "^ok +kernels", "^ok +through host")
	}
	output, err := tryProgram(t, []string{"NCCL_ALGO=Rign"}, tool(), "doctor", "--json")
	if wantMatches(t, output, `"check": "settings",\s+"verdict": "FAIL"`, `"check": "host memory",\s+"verdict": "FAIL",\s+"text": ".*Rign`); err == nil {
		t.Error("the exit status is 0")
	}
}

func TestToolBenchKeepsLabelsAsText(t *testing.T) {
	t.Parallel()
	const label = `=<b>"&'`
	table, chart := filepath.Join(t.TempDir(), "t.csv"), filepath.Join(t.TempDir(), "c.svg")
	var report struct{ Jobs []struct{ Library string } }
	check(json.Unmarshal([]byte(runProgram(t, onHostMemory, tool(), "bench", "--ranks=2", "--max=4K", "--lib=,label="+label, "--json", "--csv", table, "--chart", chart)), &report))
	equal("the label in JSON", report.Jobs[0].Library, label)
	wantMatches(t, string(must(os.ReadFile(table))), `^"'=<b>""&'",2,allreduce,eager,4096,true,[\d.]+$`)
	var picture struct {
		Texts []string `xml:"g>text"`
	}
	check(xml.Unmarshal(must(os.ReadFile(chart)), &picture))
	equal("whether the chart has the label", slices.Contains(picture.Texts, label+", eager"), true)
}

// Each process has the variables that a launcher would give it.
func TestToolBenchUnderALauncher(t *testing.T) {
	setup{ranks: 3, layout: processes, onHost: true, oneNode: true}.run(t, func(r *rank) {
		root := fmt.Sprint("--root=127.0.0.1:", r.freePort("127.0.0.1"))
		for _, names := range [][2]string{{"RANK", "WORLD_SIZE"}, {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"}, {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}} {
			command := exec.Command(tool(), "bench", root, "--max=4K", "--node-size=2", "--lib=,label=a", "--lib=,label=b")
			command.Env, command.Stderr = append(os.Environ(), fmt.Sprint(names[0], "=", r.Index), names[1]+"=3"), os.Stderr
			output := string(must(command.Output()))
			equal("whether the rank prints", strings.Contains(output, "3 ranks as") && strings.Contains(output, "Every result was checked"), r.Index == 0)
			r.Barrier()
		}
	})
}

func TestToolTuningFile(t *testing.T) {
	log := setup{ranks: 2, layout: processes, oneNode: true, env: tuningLog}.run(t, func(r *rank) {
		stored := string(must(os.ReadFile("testdata/tuning-v1.json")))
		use := func(text string) {
			path := filepath.Join(os.TempDir(), fmt.Sprint("tuning", r.Index))
			check(os.WriteFile(path, []byte(text), 0o600))
			r.setenv("TUTTI_TUNING_FILE=" + path)
		}
		use([]string{stored, "\ufeff" + strings.ReplaceAll(strings.ToLower(stored), "\n", "\r\n")}[r.Index])
		c := r.connect()
		perform(c.sum(coll.AllReduce, 400, false), c.sum(coll.AllReduce, 404, false), c.sum(coll.AllReduce, 2000, false))
		for change, cause := range map[[2]string]string{{`"version": 1`, `"version": 2`}: "version 2", {"Tree", "Bush"}: "rule 2: .Bush", {"minBytes", "least"}: "least"} {
			use(strings.Replace(stored, change[0], change[1], 1))
			_, err := r.lib.InitRank(1, nccl.UniqueID{}, 0, 0)
			refused(err, nccl.InvalidUsage, "TUTTI_TUNING_FILE", cause)
		}
		use(strings.Replace(stored, "400", fmt.Sprint(400+r.Index), 1))
		_, err := r.lib.InitRank(2, r.sharedID(), r.Index, 0)
		refused(err, nccl.InvalidUsage, "different rules")
	})
	wantMatches(t, log, "of 400 bytes: Ring Simple", "of 404 bytes: Tree Simple", "of 2000 bytes: (One|Two)Shot")
}

func TestToolBenchWritesATuningFile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "tuning.json")
	runProgram(t, onHostMemory, tool(), "bench", "--ranks=2", "--threads", "--max=4K", "--tune", path)
	wantMatches(t, string(must(os.ReadFile(path))), `"version": 1`)
	runProgram(t, append(onHostMemory, "TUTTI_TUNING_FILE="+path), tool(), "bench", "--ranks=2", "--max=4K")
}

func TestToolTimelineNamesTheLateRank(t *testing.T) {
	setup{ranks: 3, layout: processes}.run(t, func(r *rank) {
		directory := filepath.Join(os.TempDir(), "traces")
		r.setenv("TUTTI_TIMELINE_DIR=" + directory)
		c := r.connect()
		for range 3 {
			work := c.floats(coll.AllReduce, 1000)
			if r.Barrier(); r.Index == 1 {
				time.Sleep(200 * time.Millisecond)
			}
			perform(work)
		}
		performGroup(c.ring(100))
		c.destroy()
		if r.Barrier(); r.Index > 0 {
			return
		}
		joined := filepath.Join(os.TempDir(), "joined.json")
		wantText(errors.New(string(must(exec.Command(tool(), "timeline", directory, "-o", joined).Output()))), `in calls\n \w+ +1 +4 +3 `)
		var events []timeline.Event
		check(json.Unmarshal(must(os.ReadFile(joined)), &events))
		counts := map[string]int{}
		for _, e := range events {
			if counts[e.Name]++; e.Name == "AllReduce" {
				equal("the call", e.Details.Calls[0].Text, "ncclAllReduce(count 1000, float32, sum)")
				equal("whether it has an algorithm and the time of day", e.Details.Calls[0].Algorithm != "" && time.Since(time.UnixMicro(int64(e.Start))).Abs() < time.Hour, true)
			}
		}
		equal("the events", fmt.Sprint(counts["AllReduce"], counts["group of 2"], counts["waits for rank 1"]), "9 3 6")
	})
}
