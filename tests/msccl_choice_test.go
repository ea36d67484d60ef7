package tests

// The settings and the plugin that choose an algorithm file for an ordinary call.

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"tutti/client/job"
	"tutti/client/nccl"
	"tutti/core/coll"
	"tutti/graph/msccl/msccltest"
)

var logsChoices = []string{"NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=INIT,TUNING"}

// stockFiles has the first rank write files in the job's directory, which becomes the current one.
// The ring serves 1,024 to 4,096 bytes in place, and the wide ring all sizes.
func (r *rank) stockFiles() {
	if ring := msccltest.Own("ring"); r.Index == 0 {
		for name, text := range map[string]string{
			"dir/a-ring.xml": ring, "dir/b-wide.XML": strings.Replace(ring, `minBytes="1024" maxBytes="4096"`, "", 1),
			"dir/pairs.xml": msccltest.Own("pairs"), "dir/shift.xml": msccltest.Own("shift"), "dir/README": "Not a file of ours.",
			"saved.xml": "\ufeff" + strings.ReplaceAll(ring, "\n", "\r\n"), "wrong.xml": strings.Replace(ring, "rrcs", "rcs", 1),
			"dir/config": `<msccl_algos><load path="a-ring.xml" minbytes="8000" maxbytes="9000" proto="Simple"/></msccl_algos>`,
			"bad-config": `<msccl_algos><load path="saved.xml" proto="Fast"/></msccl_algos>`,
		} {
			keep(name, text)
		}
	}
	check(os.Chdir(os.TempDir()))
	r.Barrier()
}

// withSettings makes settings for the time of body.
func (r *rank) withSettings(settings string, body func()) {
	r.setenv(strings.Fields(settings)...)
	body()
	r.setenv(regexp.MustCompile(`\w+=`).FindAllString(settings, -1)...)
}

func (c *comm) sum(kind coll.Kind, bytes int, inPlace bool) *task {
	spec := c.plain(kind, coll.Float32, bytes/4)
	spec.inPlace, spec.AnyOrder = inPlace, true
	return c.prepare(spec)
}

// wantFile fails unless all calls of a size ran by a file, or with "" by a built-in plan.
func wantFile(t *testing.T, log string, bytes int, file string) {
	t.Helper()
	lines := regexp.MustCompile(fmt.Sprintf(` of %d bytes: .*`, bytes)).FindAllString(log, -1)
	for _, line := range lines {
		if strings.Contains(line, "MSCCL") != (file != "") || !regexp.MustCompile(file).MatchString(line) {
			t.Errorf("want the file %q for a call%s", file, line)
		}
	}
	if lines == nil {
		t.Errorf("no call has %d bytes in:\n%s", bytes, log)
	}
}

func TestChoiceOfAlgorithmFile(t *testing.T) {
	type choice struct {
		kind    coll.Kind
		bytes   int
		inPlace bool
		file    string
	}
	cases := []struct {
		settings string
		choices  []choice
	}{
		{"MSCCL_ALGO_DIR=dir", []choice{
			{coll.AllReduce, 1024, true, "a-ring"}, {coll.AllReduce, 4096, true, "a-ring"}, {coll.AllReduce, 1020, true, "b-wide"},
			{coll.AllReduce, 4100, true, "b-wide"}, {coll.AllReduce, 2000, false, ""}, {coll.AllGather, 2004, true, ""},
			{coll.ReduceScatter, 2008, false, "pairs"}, {coll.ReduceScatter, 2012, true, ""},
		}},
		{"MSCCL_CONFIG=dir/config MSCCL_XML_FILES=dir/pairs.xml:saved.xml", []choice{
			{coll.AllReduce, 8000, true, "Simple .*a-ring"}, {coll.AllReduce, 9000, true, ""}, {coll.AllReduce, 2016, true, "saved"},
		}},
		{"MSCCL_ALGO_DIR=dir NCCL_ALGO=^MSCCL;allreduce:MSCCL,Ring", []choice{{coll.AllReduce, 2020, true, "a-ring"}, {coll.ReduceScatter, 2024, false, ""}}},
		{"MSCCL_ALGO_DIR=dir TUTTI_INVARIANT=1", []choice{{coll.AllReduce, 2028, true, ""}, {coll.ReduceScatter, 2032, false, "pairs"}}},
		{"MSCCL_XML_FILES=wrong.xml RCCL_MSCCL_ENABLE=0", []choice{{coll.AllReduce, 2036, true, ""}}},
	}[:scaled(5, 1)]
	log := setup{ranks: 3, env: logsChoices}.run(t, func(r *rank) {
		r.stockFiles()
		for _, each := range cases {
			r.withSettings(each.settings, func() {
				c := r.connect()
				var tasks []*task
				for _, choice := range each.choices {
					tasks = append(tasks, c.sum(choice.kind, choice.bytes, choice.inPlace))
				}
				performGroup(tasks...)
				c.destroy()
			})
		}
	})
	for _, each := range cases {
		for _, choice := range each.choices {
			wantFile(t, log, choice.bytes, choice.file)
		}
	}
}

func TestInitRefusesWrongOrDifferentAlgorithmFiles(t *testing.T) {
	setup{ranks: 3, layout: processes, onHost: true}.run(t, func(r *rank) {
		r.stockFiles()
		const usual = "MSCCL_XML_FILES=dir/a-ring.xml"
		for _, c := range []struct{ ofLastRank, want string }{
			{"MSCCL_XML_FILES=dir/b-wide.XML", "different MSCCL files.*rank 2 has 1"},
			{"MSCCL_XML_FILES=saved.xml", ""},
			{"MSCCL_XML_FILES=", "different MSCCL files.*rank 2 has none"},
			{"MSCCL_XML_FILES=wrong.xml", "rank 2: .*wrong.xml.*GPU 0, block 0, step 2"},
			{"MSCCL_ALGO_DIR=absent", "rank 2: MSCCL_ALGO_DIR.*no such file"},
			{"MSCCL_CONFIG=bad-config", "MSCCL_CONFIG.*line 1.*Fast"},
		}[:scaled(6, 1)] {
			r.withSettings([]string{usual, usual, c.ofLastRank}[r.Index], func() {
				if c.want == "" {
					r.connect().exercise()
					return
				}
				_, err := r.lib.InitRank(r.Size, r.sharedID(), r.Index, 0)
				refused(err, nccl.InvalidUsage, c.want)
			})
		}
	})
}

func TestRanksThatChooseDifferentFilesGetAnError(t *testing.T) {
	setup{ranks: 3, layout: processes, env: []string{"MSCCL_ALGO_DIR=dir"}}.run(t, func(r *rank) {
		r.stockFiles()
		c := r.connect()
		refused(c.sum(coll.AllReduce, 2048, c.rank != 1).failure(), nccl.InvalidUsage, "MSCCL file", "placement")
		r.Barrier()
		c.abandon()
	})
}

func TestAlgorithmFilesBesideTheLibrary(t *testing.T) {
	prefix := t.TempDir()
	if !job.InRank() {
		check(os.MkdirAll(filepath.Join(prefix, "lib"), 0o700))
		// Ranks on host memory load this one, also beside AMD's GPUs.
		check(os.Symlink(filepath.Join(build, "lib/libnccl.so.2"), filepath.Join(prefix, "lib/libnccl.so.2")))
		check(os.CopyFS(filepath.Join(prefix, "share/rccl/msccl-algorithms"), os.DirFS(filepath.Dir(saved(t, "ring.xml", msccltest.Own("ring"))))))
	}
	settings := []string{"", "RCCL_MSCCL_FORCE_ENABLE=1", "RCCL_MSCCL_FORCE_ENABLE=1 RCCL_MSCCL_ENABLE_SINGLE_PROCESS=0"}
	log := setup{ranks: 3, layout: threads, onHost: true, env: append(logsChoices, "TUTTI_BUILD="+prefix)}.run(t, func(r *rank) {
		for i, setting := range settings {
			r.withSettings(setting, func() { perform(r.connect().sum(coll.AllReduce, 2000+4*i, true)) })
		}
	})
	for i, file := range []string{"", "share/rccl/msccl-algorithms/ring.xml", ""} {
		wantFile(t, log, 2000+4*i, file)
	}
}

func TestSchedulerPlugin(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles a plugin")
	}
	plugin := filepath.Join(t.TempDir(), "scheduler.so")
	if !job.InRank() {
		runProgram(t, nil, "cc", "-shared", "-fPIC", "-Wall", "-DTUTTI_WITHOUT_CUDA", "-I"+filepath.Join(build, "include"), "testdata/scheduler.c", libraryPath(), "-o", plugin)
	}
	env := append(logsChoices, "MSCCL_SCHEDULER="+plugin, "SCHEDULED_FILE=saved.xml", "MSCCL_XML_FILES=wrong.xml")
	log := setup{ranks: 3, layout: processes, env: env}.run(t, func(r *rank) {
		r.stockFiles()
		c := r.connect()
		perform(c.sum(coll.AllReduce, 40, false), c.sum(coll.AllReduce, 44, true), c.sum(coll.AllGather, 48, true))
		refused(c.sum(coll.AllReduce, 28, true).try(c.stream), nccl.SystemError, "scheduler", "selectAlgo")
		perform(c.sum(coll.AllReduce, 1200, false))
	})
	wantFile(t, log, 40, "saved")
	wantFile(t, log, 44, "")
	wantFile(t, log, 48, "")
	wantMatches(t, log, `using the MSCCL scheduler "evens"`, "teardown unloads with result 0")
}
