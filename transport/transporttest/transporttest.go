// Package transporttest is the contract suite that every transport passes.
package transporttest

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tutti/core/inherit"
	"tutti/transport"
	"tutti/transport/fifo"
)

var cases = []struct {
	name string
	run  func(*testing.T, [2]transport.Network)
}{
	// The first case also opens what a process keeps for good, and so is not checked for leaks.
	{"EveryPort", everyPort},
	{"RandomSizes", randomSizes},
	{"Flood", flood},
	{"LinkToItself", linkToItself},
	{"SeveralLinks", severalLinks},
	{"Signals", signals},
	{"NoAllocation", noAllocation},
	{"DrainThenClose", func(t *testing.T, n [2]transport.Network) { drainThenClose(t, n, 0) }},
	{"DrainThenCloseWhilePeerSends", func(t *testing.T, n [2]transport.Network) { drainThenClose(t, n, 64) }},
	{"CloseInFlight", closeInFlight},
	{"CloseWithStalledPeer", closeWithStalledPeer},
	{"ConnectWithoutPeer", connectWithoutPeer},
}

// Run tests a transport, with both ends of each link in this process. It opens a network for each end of each
// case, and closes it. Since it counts the process's descriptors and goroutines, no other test may run beside it.
func Run(t *testing.T, open func(*testing.T) transport.Network) {
	for i, c := range cases {
		before, hasRun := takeCensus(t), false
		hasPassed := t.Run(c.name, func(t *testing.T) {
			watchdog := time.AfterFunc(4*patience, func() {
				debug.SetTraceback("all")
				panic(t.Name() + " is blocked")
			})
			t.Cleanup(func() { watchdog.Stop() })
			var networks [2]transport.Network
			for i := range networks {
				networks[i] = open(t)
				t.Cleanup(networks[i].Close)
			}
			c.run(t, networks)
			hasRun = true
		})
		if hasRun && hasPassed && i > 0 {
			expectNoLeak(t, c.name, before)
		}
	}
}

type census struct {
	// descriptors holds what each stands for. denied counts those that are Tutti's own sockets.
	descriptors        []string
	denied, goroutines int
}

func takeCensus(t *testing.T) census {
	descriptors, err := os.ReadDir("/proc/self/fd")
	check(t, err)
	c := census{goroutines: runtime.NumGoroutine()}
	for _, entry := range descriptors {
		target, _ := os.Readlink("/proc/self/fd/" + entry.Name())
		c.descriptors = append(c.descriptors, entry.Name()+"="+target)
	}
	for i := range inherit.Descriptors {
		c.denied += bits.OnesCount64(inherit.Descriptors[i].Load())
	}
	return c
}

func expectNoLeak(t *testing.T, name string, before census) {
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		after := takeCensus(t)
		if len(after.descriptors) <= len(before.descriptors) && after.denied <= before.denied && after.goroutines <= before.goroutines {
			return
		}
		if time.Since(start) > 2*time.Second {
			t.Errorf("%s leaks: the process had %+v, and has %+v", name, before, after)
			return
		}
	}
}

func scaled(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

func everyPort(t *testing.T, networks [2]transport.Network) {
	ports := len(networks[0].Ports())
	if ports == 0 || networks[0].Name() == "" {
		t.Fatalf("the network %q has %d ports", networks[0].Name(), ports)
	}
	for port := range ports {
		for shift := range min(ports, 2) {
			p := newPair(t, 2, 4<<10, uint64(port))
			p.ends[0].Port, p.ends[1].Port = port, (port+shift)%ports
			check(t, p.connect(t.Context(), networks))
			check(t, p.exchange(8, 8))
		}
	}
}

func randomSizes(t *testing.T, networks [2]transport.Network) {
	for _, shape := range []struct{ lanes, slotBytes, messages int }{
		{1, 128, scaled(400, 40)},
		{3, 32 << 10, scaled(200, 16)},
		{32, 2 << 10, scaled(40, 6)},
		{2, scaled(maxSlotBytes, 256<<10), scaled(24, 6)},
	} {
		t.Run(fmt.Sprintf("%dx%d", shape.lanes, shape.slotBytes), func(t *testing.T) {
			check(t, connected(t, networks, shape.lanes, shape.slotBytes).exchange(shape.messages, shape.messages))
		})
	}
}

// One end floods a peer that does not listen yet. Then both flood, with messages in between.
func flood(t *testing.T, networks [2]transport.Network) {
	p, frames := connected(t, networks, 2, 1<<10), scaled(20000, 700)
	p.a.plan(0, frames)
	check(t, p.a.linger())
	check(t, p.exchange(16, frames))
}

func linkToItself(t *testing.T, networks [2]transport.Network) {
	check(t, connected(t, [2]transport.Network{networks[0], networks[0]}, 2, 8<<10).exchange(8, 8))
}

func severalLinks(t *testing.T, networks [2]transport.Network) {
	failures := make([]error, scaled(6, 3))
	var all sync.WaitGroup
	for i := range failures {
		p := newPair(t, 1+i, 8<<10, uint64(i))
		p.ends[0].Port = i % len(networks[0].Ports())
		p.ends[1].Port = p.ends[0].Port
		all.Go(func() {
			if failures[i] = p.connect(t.Context(), networks); failures[i] == nil {
				failures[i] = p.exchange(scaled(40, 8), 20)
			}
		})
	}
	all.Wait()
	check(t, errors.Join(failures...))
}

// The receiver sleeps as the proxy does: after a Progress that moved nothing, until it is signalled.
func signals(t *testing.T, networks [2]transport.Network) {
	p := connected(t, networks, 2, 128<<10)
	descriptor := p.b.link.Descriptor()
	if descriptor == -1 {
		t.Skip("the link must be polled")
	}
	isSignalled := func() bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(descriptor), Events: unix.POLLIN}}, 0)
		return p.b.isWoken.Swap(false) || ready > 0
	}
	for round := range scaled(24, 6) {
		if round%3 != 2 {
			if err := p.until(func() bool { return !p.b.progress() && !isSignalled() }, p.a.step); err != nil {
				t.Fatalf("an idle link keeps signalling: %v", err)
			}
		}
		p.a.plan(round%2, 1-round%2)
		check(t, p.until(p.a.isDone, func() bool {
			hasMoved := p.a.step()
			for isAwake := isSignalled(); isAwake && p.b.progress(); {
				hasMoved = true
			}
			return hasMoved
		}))
	}
}

func noAllocation(t *testing.T, networks [2]transport.Network) {
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("code that is built for the race detector allocates more")
	}
	p, rounds := connected(t, networks, 2, 16<<10), scaled(50, 10)
	check(t, p.exchange(8, 8))
	for _, s := range []*side{p.a, p.b} {
		s.bare = append(make([]flight, 0, len(s.bare)+2*(rounds+1)), s.bare...)
	}
	if count := testing.AllocsPerRun(rounds, func() { check(t, p.exchange(2, 2)) }); count > 0 {
		t.Errorf("a round of 12 frames allocates %v times", count)
	}
}

// The peer listens only when the sender is stuck, so that as much as possible is unreported at the close.
func drainThenClose(t *testing.T, networks [2]transport.Network, answers int) {
	p := connected(t, networks, 3, scaled(256<<10, 32<<10))
	p.a.plan(fifo.SimpleDepth, 20)
	stuck := 0
	check(t, p.until(func() bool { return p.a.hasSentAll() && p.a.link.IsDrained() }, func() bool {
		if p.a.step() {
			return true
		}
		stuck++
		return stuck%64 == 0 && p.b.progress()
	}))
	p.b.plan(0, answers)
	p.b.send()
	p.a.close()
	discard(t, p.a.memory)
	p.b.plan(0, answers)
	check(t, p.until(func() bool { return p.a.onWay == 0 }, p.b.step))
	check(t, p.b.linger())
}

func closeInFlight(t *testing.T, networks [2]transport.Network) {
	p := connected(t, networks, 3, scaled(512<<10, 64<<10))
	p.a.plan(1000, 100)
	p.b.plan(1000, 100)
	check(t, p.until(func() bool { return min(p.a.lanes[0].next, p.b.lanes[0].next) > fifo.SimpleDepth }, p.step))
	p.a.send()
	p.b.send()
	p.a.close()
	discard(t, p.a.memory)
	p.b.plan(0, 2000)
	check(t, p.b.linger())
	if !isAll(p.a.memory, []byte{0}) {
		t.Error("the slots were written after Close")
	}
}

func closeWithStalledPeer(t *testing.T, networks [2]transport.Network) {
	p := connected(t, networks, 4, scaled(maxSlotBytes, 64<<10))
	p.a.plan(fifo.SimpleDepth, scaled(20000, 700))
	check(t, p.a.linger())
	check(t, p.a.failure)
	p.a.close()
	discard(t, p.a.memory)
	check(t, p.b.linger())
}

func connectWithoutPeer(t *testing.T, networks [2]transport.Network) {
	for _, peer := range []struct {
		name string
		// open replaces the end's Open. If it is nil the streams open, which is all that some links need.
		open func(context.Context, int) (transport.Stream, error)
	}{
		{"absent", func(ctx context.Context, _ int) (transport.Stream, error) { <-ctx.Done(); return nil, ctx.Err() }},
		{"unreachable", func(context.Context, int) (transport.Stream, error) { return nil, unix.ECONNREFUSED }},
		{"silent", nil},
	} {
		for i, network := range networks {
			end := Ends(t, 1, 4<<10)[i]
			if peer.open != nil {
				end.Open = peer.open
			}
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(moment, cancel)
			if link, err := network.Connect(ctx, end); err == nil {
				link.Close()
				if peer.open != nil {
					t.Errorf("Connect succeeds with a peer that is %s", peer.name)
				}
			}
		}
	}
	check(t, connected(t, networks, 1, 4<<10).exchange(4, 4))
}

// discard does to memory's pages what unmapping does, and leaves zeros in their place.
func discard(t *testing.T, memory []byte) { check(t, unix.Madvise(memory, unix.MADV_DONTNEED)) }
