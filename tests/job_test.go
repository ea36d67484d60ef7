package tests

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tutti/client/job"
	"tutti/client/nccl"
	"tutti/client/platform"
)

// layout is how ranks are spread over processes.
type layout int

const (
	cheapest layout = iota // processes on host memory; threads on a GPU, where a process is slow to start
	processes
	threads
	oneThread // makes the calls of all ranks; only setup.draw can
	pairs     // two threads a process
)

var layoutNames = []string{"cheapest", "processes", "threads", "one-thread", "pairs"}

func (l layout) String() string { return layoutNames[l] }

// Set implements flag.Value.
func (l *layout) Set(name string) error {
	if *l = layout(slices.Index(layoutNames[:pairs], name)); *l < 0 {
		return fmt.Errorf("it is not one of %v", layoutNames[:pairs])
	}
	return nil
}

// onlyLayout, unless it is cheapest, selects the jobs that have or can take one layout.
var onlyLayout layout

// several is the size of a job that should have three ranks or more, and use every GPU and node.
func several() int { return max(3, machine.GPUs, len(nodes.turns())) }

// setup describes a job.
type setup struct {
	ranks  int
	layout layout
	env    []string
	onHost bool  // use host memory even where there is a GPU
	arena  int   // bytes of device memory for each rank, if not the default
	slow   bool  // one case may take four times as long as usual
	mortal []int // ranks that kill themselves
	// crowded lets any number of such jobs run at once.
	crowded bool
	// alone runs the job while no other does, since it measures the whole GPU.
	alone bool
	// visible gives each rank, which must be a process, its own CUDA_VISIBLE_DEVICES.
	visible []string
	// nodes takes the place of the flag. With oneNode, the test is of what only one node promises.
	nodes   nodeSizes
	oneNode bool
}

// jobSlots bounds the processes that are alive at once: an MPS server has room for few contexts.
var jobSlots = make(chan struct{}, 2)

// run runs body on every rank, in parallel with other tests, and returns what the ranks printed.
//
// Each rank process runs this test binary again, with only the calling test selected, and so
// arrives here with the same closure. A test or subtest can therefore run one job at most.
func (s setup) run(t *testing.T, body func(*rank)) string {
	t.Helper()
	if job.InRank() {
		job.Serve(func(member job.Rank) error { return catch(func() { s.serve(member, body) }) })
	}
	if s.nodes == nil {
		s.nodes = nodes
	} else if nodes != nil {
		t.Skip("has its own nodes")
	}
	if s.nodes != nil && s.layout == cheapest {
		s.layout = processes
	}
	if s.nodes != nil && (s.oneNode || s.layout == threads || s.layout == oneThread) {
		t.Skip("runs on one node only")
	}
	if s.layout == cheapest && !s.onHost && onlyLayout == threads {
		s.layout = threads
	} else if s.layout == cheapest && onlyLayout != cheapest {
		s.layout = processes
	}
	if onlyLayout != cheapest && onlyLayout != s.layout && (onlyLayout != processes || s.layout != pairs) {
		t.Skipf("does not run with -layout=%v", onlyLayout)
	}
	if !s.alone {
		t.Parallel()
	}
	if !s.crowded {
		jobSlots <- struct{}{}
		defer func() { <-jobSlots }()
	}
	var output strings.Builder
	spec := job.Spec{
		Ranks: s.ranks, PerProcess: s.perProcess(), Mortal: s.mortal, Output: &output, Timeout: *stallTimeout,
		Args: []string{
			"-test.run=" + exactly(t), fmt.Sprint("-test.short=", testing.Short()), fmt.Sprint("-seed=", *seed), fmt.Sprint("-layout=", onlyLayout),
			fmt.Sprint("-probe=", s.visible == nil), fmt.Sprint("-jobs=", *chaosJobs), fmt.Sprint("-soak=", *soakTime),
		},
		Env:   append([]string{"TMPDIR=" + t.TempDir(), nodesVariable + "=" + s.nodes.String()}, s.env...),
		Place: func(first int) job.Place { return s.nodes.place(first / s.perProcess()) },
	}
	if s.slow {
		spec.Timeout *= 4
	}
	if s.onHost {
		spec.Env = append(spec.Env, "TUTTI_DEVICE=host")
	}
	if err := job.Run(spec); err != nil {
		t.Fatalf("%v\n%s", err, &output)
	}
	if strings.Count(output.String(), rankFinished) != s.ranks-len(s.mortal) {
		t.Fatalf("not every rank ran the test to its end:\n%s", &output)
	}
	return output.String()
}

const rankFinished = "finished the test"

// runEach runs one job for each layout, as subtests.
func (s setup) runEach(t *testing.T, layouts []layout, body func(*rank)) {
	s.eachLayout(t, layouts, func(t *testing.T, variant setup) { variant.run(t, body) })
}

func (s setup) eachLayout(t *testing.T, layouts []layout, test func(*testing.T, setup)) {
	t.Parallel()
	for _, layout := range layouts {
		variant := s
		variant.layout = layout
		t.Run(layout.String(), func(t *testing.T) { test(t, variant) })
	}
}

var bothLayouts = []layout{processes, threads}

func (s setup) perProcess() int {
	switch {
	case s.layout == pairs:
		return 2
	case s.layout == threads, s.layout == cheapest && onGPU() && !s.onHost:
		return s.ranks
	default:
		return 1
	}
}

// exactly is the -run pattern that selects the test alone.
func exactly(t *testing.T) string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
}

func (s setup) serve(member job.Rank, body func(*rank)) {
	if s.visible != nil {
		check(os.Setenv("CUDA_VISIBLE_DEVICES", s.visible[member.Index]))
		machine = must(platform.Probe())
	}
	r := &rank{Rank: member, seat: newSeat(member.Index, s.arena), lib: must(nccl.Open(libraryPath()))}
	if onGPU() && r.Index == 0 {
		r.waitForGPU()
	}
	r.Barrier()
	r.Note("the start of the test")
	body(r)
	r.Note("destroying the communicators that are left")
	for _, c := range r.comms {
		if !c.ended {
			c.destroy()
		}
	}
	fmt.Println(rankFinished)
}

// waitForGPU takes a lock that lasts until the process ends. Jobs start up side by side, but use the
// GPU one at a time: each budgets its blocks as if the GPU were its own. Each simulated machine has its own lock.
func (r *rank) waitForGPU() {
	lock := must(unix.Open(cmp.Or(os.Getenv("TUTTI_SIM_MACHINE"), must(os.Executable())), unix.O_RDONLY|unix.O_CLOEXEC, 0))
	eventually(func() bool {
		r.Note("waiting for the GPU")
		return !errors.Is(unix.Flock(lock, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
	})
}

// Code that runs in a rank has no testing.T. It reports a failure by panicking with one of these.
type failure struct{ error }

func failf(format string, args ...any) {
	var where strings.Builder
	for depth := 1; ; depth++ {
		_, file, line, ok := runtime.Caller(depth)
		if !ok {
			break
		}
		if name := filepath.Base(file); strings.HasSuffix(name, "_test.go") && name != "job_test.go" {
			fmt.Fprintf(&where, " %s:%d", name, line)
		}
	}
	panic(failure{fmt.Errorf("%s\n  from%s", fmt.Sprintf(format, args...), &where)})
}

func catch(body func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause
		default:
			panic(cause)
		}
	}()
	body()
	return nil
}

func check(err error) {
	if err != nil {
		failf("%v", err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func equal[T comparable](what string, got, want T) {
	if got != want {
		failf("%s is %v, want %v", what, got, want)
	}
}

// refused wants a result code, and a message in which each regular expression matches whole words.
func refused(err error, want nccl.Result, patterns ...string) {
	if nccl.ResultOf(err) != want {
		failf("want result %d, got: %v", want, err)
	}
	refusal, _ := errors.AsType[*nccl.Error](err)
	for _, pattern := range patterns {
		if !regexp.MustCompile(`(?i)\b(` + pattern + `)\b`).MatchString(refusal.Message) {
			failf("the message does not name %q: %v", pattern, err)
		}
	}
}

// eventually polls until the condition holds. The job's timeout ends the wait.
func eventually(condition func() bool) {
	for !condition() {
		time.Sleep(time.Millisecond)
	}
}

// inBackground runs body on another thread, and returns a function that waits for it.
func inBackground(body func()) (wait func()) {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- catch(body)
	}()
	return func() { check(<-done) }
}
