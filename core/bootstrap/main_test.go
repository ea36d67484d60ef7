package bootstrap

import (
	"context"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"tutti/core/fault"
	"tutti/core/inherit"
)

// patient ends a wait that would hang, well before a stranger's handshake would time out.
var patient = Patience{Timeout: handshakeLimit / 2}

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

// newID returns an id for a test, which fails if it leaves a goroutine or a descriptor behind.
func newID(t *testing.T) ID {
	// A finalizer would close a descriptor that was leaked.
	percent := debug.SetGCPercent(-1)
	before := inUse()
	t.Cleanup(func() {
		defer debug.SetGCPercent(percent)
		eventually(t, "all is given back", func() bool {
			now := inUse()
			return now.goroutines <= before.goroutines && now.descriptors <= before.descriptors && now.deniedWords == 0
		})
	})
	return NewID()
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patient.Timeout); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never happened that %s; in use: %+v", what, inUse())
		}
	}
}

// startJoin joins in the background. The result waits for the outcome.
func startJoin(ctx context.Context, id ID, rank, ranks int) func() (*Mesh, error) {
	wait := sync.OnceValues(func() (*Mesh, error) { return Join(ctx, id, rank, ranks, patient) })
	go func() { _, _ = wait() }()
	return wait
}

// finish waits for joins that must succeed, and closes the meshes that the test has not set to nil.
func finish(t *testing.T, joins ...func() (*Mesh, error)) []*Mesh {
	t.Helper()
	meshes := make([]*Mesh, len(joins))
	t.Cleanup(func() {
		for _, mesh := range meshes {
			if mesh != nil {
				mesh.Close()
			}
		}
	})
	for i, wait := range joins {
		var err error
		if meshes[i], err = wait(); err != nil {
			t.Fatalf("rank %d: %v", i, err)
		}
	}
	return meshes
}

func joinAll(t *testing.T, ranks int) []*Mesh {
	t.Helper()
	id, joins := newID(t), make([]func() (*Mesh, error), ranks)
	for rank := range joins {
		joins[rank] = startJoin(t.Context(), id, rank, ranks)
	}
	return finish(t, joins...)
}

// call connects to a rank once it listens, and says nothing.
func call(t *testing.T, id ID, rank int) *conn {
	t.Helper()
	c := new(conn)
	eventually(t, "the rank listens", func() bool {
		var err error
		c.UnixConn, err = net.DialUnix(network, nil, &net.UnixAddr{Name: id.address(rank)})
		return err == nil
	})
	t.Cleanup(c.close)
	return c
}

func expectError(t *testing.T, err error, code fault.Code, text string) {
	t.Helper()
	if fault.CodeOf(err) != code || !strings.Contains(err.Error(), text) {
		t.Errorf("the error is %q with code %d, want %q with code %d", err, fault.CodeOf(err), text, code)
	}
}

// expectGather checks that the meshes form one communicator.
func expectGather(t *testing.T, meshes []*Mesh) {
	t.Helper()
	var all sync.WaitGroup
	for _, mesh := range meshes {
		all.Go(func() {
			got, err := AllGather(t.Context(), mesh, 100+mesh.Rank())
			for rank := range meshes {
				if err != nil || len(got) != len(meshes) || got[rank] != 100+rank {
					t.Errorf("rank %d gathered %v, %v", mesh.Rank(), got, err)
					return
				}
			}
		})
	}
	all.Wait()
}
