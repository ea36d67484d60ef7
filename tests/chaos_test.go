package tests

// Random jobs with a random fault each, on host memory. A failing job replays with
//
//	go test ./tests -seed SEED -jobs JOBS -run 'TestChaos/^NUMBER_'
//
// The seed fixes the job and its fault, but not how the operating system interleaves the ranks.

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"tutti/client/job"
	"tutti/client/nccl"
	"tutti/core/coll"
)

var chaosJobs = flag.Int("jobs", 27, "the number of jobs in TestChaos")

// mishap is one job and its fault, which strikes the victim some time after it has begun a step.
type mishap struct {
	number       uint64
	kind         *harm
	ranks, steps int
	nodes        nodeSizes
	victim, step int
	delay, lasts time.Duration
}

func drawMishap(number int) mishap {
	random := rand.New(rand.NewPCG(*seed, uint64(number)))
	m := mishap{number: uint64(number), kind: &harms[number%len(harms)], ranks: 2 + random.IntN(5), steps: 3 + random.IntN(10)}
	if m.kind.needsNetwork || random.IntN(2) == 0 {
		for range 2 + random.IntN(2) {
			m.nodes = append(m.nodes, 1+random.IntN(3))
		}
	}
	// The first step is init, and the last Destroy. Each gets more than its share.
	m.victim, m.step = random.IntN(m.ranks), min(max(random.IntN(m.steps+3)-2, 0), m.steps-1)
	m.delay, m.lasts = time.Duration(random.IntN(1<<random.IntN(15)))*time.Microsecond, time.Duration(random.IntN(1500))*time.Millisecond
	if m.kind.name == "mismatch" {
		m.step = 1 + random.IntN(m.steps-2)
	}
	return m
}

func TestChaos(t *testing.T) {
	if onGPU() || nodes != nil && !job.InRank() {
		t.Skip("brings its own nodes, on host memory")
	}
	t.Parallel()
	for number := range *chaosJobs {
		m := drawMishap(number)
		t.Run(fmt.Sprint(number, " ", m.kind.name), func(t *testing.T) {
			s := setup{ranks: m.ranks, layout: processes, nodes: m.nodes, arena: 16 << 20, crowded: true, slow: true}
			if m.kind.name == "kill" {
				s.mortal = []int{m.victim}
			}
			if m.kind.mayGoUnseen {
				s.env = []string{"TUTTI_TIMEOUT=3"}
			}
			t.Logf("%d ranks on nodes %v, %d steps; rank %d is struck %v into step %d", m.ranks, m.nodes, m.steps, m.victim, m.delay, m.step)
			output := s.run(t, func(r *rank) { (&ordeal{rank: r, mishap: m}).undergo() })
			if isFelt := strings.Contains(output, "has met:"); isFelt {
				t.Log("the fault was felt")
			} else if m.kind.name == "mismatch" {
				t.Errorf("no rank has reported the mismatch:\n%s", output)
			}
		})
	}
}

// ordeal is one rank's part in a mishap.
type ordeal struct {
	*rank
	mishap
	processes []int64
	world     *comm
	hasJoined bool
	// made has each communicator as soon as it can be aborted.
	made chan *comm
	// struck is closed when the victim's fault has come.
	struck chan struct{}
}

func (o *ordeal) undergo() {
	o.processes, o.made, o.struck = o.Gather(int64(os.Getpid())), make(chan *comm, 2*o.steps), make(chan struct{})
	id := o.sharedID()
	err := o.work(id)
	if o.Index == o.victim {
		o.strikeBy(o.steps)
		<-o.struck
	}
	if err != nil {
		fmt.Println("has met:", err)
		o.judge(err)
	}
	for len(o.made) > 0 {
		if c := <-o.made; !c.ended {
			c.abort()
		}
	}
	o.comms = nil
	o.Note("waiting for the other ranks to end")
	o.mark(fmt.Sprint("done", o.Index), "")
	if o.kind.name == "stop" {
		eventually(func() bool { return o.marks("done*") >= o.Size-1 })
		eventually(func() bool {
			_ = syscall.Kill(int(o.processes[o.victim]), syscall.SIGCONT)
			return o.marks("done*") == o.Size
		})
	}
}

// mark leaves a file for the job's other ranks. It takes no descriptor.
func (o *ordeal) mark(name, text string) {
	check(os.Symlink("."+text, filepath.Join(os.TempDir(), name)))
}

func (o *ordeal) marks(pattern string) int {
	return len(must(filepath.Glob(filepath.Join(os.TempDir(), pattern))))
}

// strikeBy sets the victim's fault going, once, if its step has come.
func (o *ordeal) strikeBy(step int) {
	if o.Index == o.victim && o.step >= 0 && step >= o.step {
		o.step = -1
		time.AfterFunc(o.delay, func() {
			defer close(o.struck)
			o.kind.strike(o)
		})
	}
}

// judge fails unless the error is one that the fault explains, and names the right rank.
func (o *ordeal) judge(err error) {
	culprits := []int{o.victim}
	if other, err := os.Readlink(filepath.Join(os.TempDir(), "other end")); err == nil {
		culprits = append(culprits, int(other[1]-'0'))
	}
	switch {
	case o.kind.isHarmless:
		failf("a job without a fault has failed: %v", err)
	case o.kind.name == "mismatch":
		wantText(err, `ranks disagree on the count of collective call \d+: .*`+fmt.Sprintf(`\brank %d called ncclAllReduce\(count 701\b`, o.victim))
	case nccl.ResultOf(err) == nccl.InternalError:
		failf("%v", err)
	case !slices.Contains(culprits, o.Index):
		// A rank's number differs between communicators. Its process is known only once init has begun.
		var names []string
		for _, rank := range culprits {
			names = append(names, fmt.Sprintf(`process %d\b`, o.processes[rank]), fmt.Sprintf(`in init for (rank \d+, )*rank %d(,|$)`, rank))
		}
		// A rank that comes to init after the others have failed and exited finds nobody to tell it why.
		if slices.Contains(culprits, 0) || !o.hasJoined {
			names = append(names, "the process that made commId")
		}
		wantText(err, strings.Join(names, "|"))
	}
}

func wantText(err error, pattern string) {
	if !regexp.MustCompile(pattern).MatchString(err.Error()) {
		failf("the error does not match %q: %v", pattern, err)
	}
}

// work runs the job until its first error. Every call that succeeds is checked.
func (o *ordeal) work(id nccl.UniqueID) (err error) {
	mismatchAt := o.step
	o.strikeBy(0)
	// An init can be aborted only if it does not block.
	config := uintptr(0)
	if o.kind.name == "abort" || o.number%4 == 0 {
		config = nonBlocking()
	}
	o.Note("init")
	handle, err := o.lib.InitRank(o.Size, id, o.Index, config)
	if o.world, err = o.finish(handle, o.Index, o.Size, err); err != nil {
		return err
	}
	o.hasJoined = true
	g := newGenerator(o.world, o.number)
	g.maxBytes = 1 << 20
	for step := 1; step < o.steps-1 && err == nil; step++ {
		o.strikeBy(step)
		if o.kind.name == "mismatch" && step == mismatchAt {
			err = attempt(o.world.floats(coll.AllReduce, map[bool]int{false: 700, true: 701}[o.Index == o.victim]))
		} else {
			err = o.takeStep(g)
		}
		o.recycle()
	}
	if o.strikeBy(o.steps - 1); err != nil {
		return err
	}
	o.world.ended = true
	return o.world.Destroy()
}

// finish takes a communicator whose init has begun with a result, and waits for that to end.
func (o *ordeal) finish(handle nccl.Comm, rank, size int, err error) (*comm, error) {
	if handle.Handle() == 0 || handle.Handle() == nccl.Unwritten {
		return nil, err
	}
	c := o.adopt(handle, rank, size)
	o.made <- c
	return c, c.settle(err)
}

func (o *ordeal) takeStep(g *generator) (err error) {
	switch g.shared.IntN(6) {
	case 0:
		for _, group := range g.transfers(1+g.shared.IntN(2*g.size), g.maxBytes/6) {
			if err == nil {
				err = attempt(group...)
			}
		}
		return err
	case 1:
		return attempt(g.mixture(2+g.shared.IntN(4), g.maxBytes/4)...)
	case 2:
		return o.splitAndUse(1+g.shared.IntN(2), g.shared.Uint64()>>8)
	}
	return attempt(g.collective(g.maxBytes))
}

func (o *ordeal) splitAndUse(colors int, stream uint64) error {
	o.Note("split")
	handle, err := o.world.Split(o.Index%colors, 0, 0)
	if err = o.world.settle(err); err != nil {
		return err
	}
	child, err := o.finish(handle, o.Index/colors, (o.Size+colors-1-o.Index%colors)/colors, nil)
	if err == nil {
		err = attempt(newGenerator(child, stream).collective(256 << 10))
	}
	if err != nil {
		return err
	}
	child.ended = true
	return child.Destroy()
}

// attempt is performGroup for calls that may fail.
func attempt(tasks ...*task) (err error) {
	c := tasks[0].comm
	end := grouped(c.lib, func() {
		for _, t := range tasks {
			// Making an operator can fail too.
			var tried error
			crash := catch(func() { tried = t.try(c.stream) })
			err = cmp.Or(err, tried, crash)
		}
	})
	if err = cmp.Or(err, c.settle(end)); err == nil {
		verify(tasks...)
	}
	for _, t := range tasks {
		t.verifyGuards()
	}
	return err
}
