package bootstrap

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"tutti/core/config"
	"tutti/core/fault"
	"tutti/core/inherit"
)

// patient ends a wait that would hang.
var patient = Patience{Timeout: 30 * time.Second}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// resources counts what a rank could leave behind.
type resources struct{ goroutines, descriptors, deniedWords int }

func inUse() resources {
	r := resources{goroutines: runtime.NumGoroutine(), descriptors: len(must(os.ReadDir("/proc/self/fd")))}
	for i := range inherit.Descriptors {
		if inherit.Descriptors[i].Load() != 0 {
			r.deniedWords++
		}
	}
	return r
}

// job is ranks in this process, spread over machines in turn.
type job struct {
	t        *testing.T
	ids      []ID
	machines int
	// adjust changes one rank's settings.
	adjust func(rank int, settings *config.Sockets)
}

// newJob returns a job for a test, which fails if it leaves a goroutine or a descriptor behind.
func newJob(t *testing.T, machines int) *job {
	// A finalizer would close a descriptor that was leaked.
	percent := debug.SetGCPercent(-1)
	j := &job{t: t, machines: machines, adjust: func(int, *config.Sockets) {}}
	before := inUse()
	t.Cleanup(func() {
		defer debug.SetGCPercent(percent)
		closeBoards()
		eventually(t, "all is given back", func() bool {
			now := inUse()
			return now.goroutines <= before.goroutines && now.descriptors <= before.descriptors && now.deniedWords == 0
		})
	})
	j.ids = []ID{must(NewID(j.settings(0)))}
	return j
}

func closeBoards() {
	boards.Lock()
	defer boards.Unlock()
	for _, board := range boards.open {
		board.Close()
	}
	clear(boards.open)
}

func (j *job) settings(rank int) *config.Sockets {
	s := &config.Sockets{RetryCount: 34, RetrySleep: 100 * time.Millisecond}
	s.Interfaces, s.HostID = "lo", fmt.Sprint("machine ", rank%j.machines)
	j.adjust(rank, s)
	return s
}

// eachWire runs a test on one machine, over TCP, and over TLS.
func eachWire(t *testing.T, test func(*testing.T, *job)) {
	t.Run("local", func(t *testing.T) { test(t, newJob(t, 1)) })
	t.Run("TCP", func(t *testing.T) { test(t, newJob(t, 5)) })
	t.Run("TLS", func(t *testing.T) {
		j := newJob(t, 5)
		j.adjust = func(_ int, s *config.Sockets) { s.TLS = true }
		test(t, j)
	})
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patient.Timeout); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never happened that %s; in use: %+v", what, inUse())
		}
	}
}

// joining waits for the outcome of a Join.
type joining func() (*Mesh, error)

func inBackground(join joining) joining {
	wait := sync.OnceValues(join)
	go func() { _, _ = wait() }()
	return wait
}

func (j *job) start(rank, ranks int) joining { return j.startWith(j.t.Context(), rank, ranks, patient) }

func (j *job) startWith(ctx context.Context, rank, ranks int, patience Patience) joining {
	settings := j.settings(rank)
	ids := must(Resolve(j.ids, settings))
	patience.Rank = rank
	return inBackground(func() (*Mesh, error) { return Join(ctx, ids, rank, ranks, settings, patience) })
}

// finish waits for joins that must succeed, and closes the meshes at the end of the test.
func (j *job) finish(joins ...joining) []*Mesh {
	j.t.Helper()
	meshes := make([]*Mesh, len(joins))
	for i, wait := range joins {
		var err error
		if meshes[i], err = wait(); err != nil {
			j.t.Fatalf("rank %d: %v", i, err)
		}
		j.t.Cleanup(meshes[i].Close)
	}
	return meshes
}

func (j *job) join(ranks int) []*Mesh {
	j.t.Helper()
	joins := make([]joining, ranks)
	for rank := range joins {
		joins[rank] = j.start(rank, ranks)
	}
	return j.finish(joins...)
}

func expectError(t *testing.T, err error, code fault.Code, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if fault.CodeOf(err) != code || !strings.Contains(err.Error(), text) {
			t.Errorf("the error is %q with code %d, want %q with code %d", err, fault.CodeOf(err), text, code)
		}
	}
}

func (wait joining) expectError(t *testing.T, code fault.Code, texts ...string) {
	t.Helper()
	_, err := wait()
	expectError(t, err, code, texts...)
}

func onAll(meshes []*Mesh, work func(*Mesh)) {
	var all sync.WaitGroup
	for _, mesh := range meshes {
		all.Go(func() { work(mesh) })
	}
	all.Wait()
}

// expectGather checks that the meshes form one communicator.
func expectGather(t *testing.T, meshes []*Mesh) {
	t.Helper()
	onAll(meshes, func(mesh *Mesh) {
		got, err := AllGather(t.Context(), mesh, 100+mesh.Rank())
		for rank := range meshes {
			if err != nil || len(got) != len(meshes) || got[rank] != 100+rank || mesh.ID() != meshes[0].ID() {
				t.Errorf("rank %d gathered %v, %v", mesh.Rank(), got, err)
				return
			}
		}
	})
}

func (m *Mesh) connections() (count int) {
	m.locked(func() {
		for _, p := range m.peers {
			if p.conn != nil {
				count++
			}
		}
	})
	return count
}
