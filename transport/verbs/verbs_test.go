package verbs

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tutti/core/config"
	"tutti/core/fault"
	"tutti/core/inherit"
	"tutti/transport"
	"tutti/transport/fifo"
	"tutti/transport/transporttest"
	"tutti/transport/verbs/ibv"
)

var onRig = flag.Bool("rig", false, "run the tests that need the devices of tests/softroce")

type environment []string

func (e environment) Variables() []string  { return e }
func (environment) SetDefault(_, _ string) {}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// settingsOf takes variables between spaces.
func settingsOf(t *testing.T, variables string) *config.Verbs {
	settings, err := config.Load(environment(strings.Fields(variables)))
	check(t, err)
	return &settings.Verbs
}

func open(t *testing.T, variables string) transport.Network {
	if !*onRig {
		t.Skip("needs RDMA devices: make softroce runs it")
	}
	network, err := Open(*settingsOf(t, variables), -1, 0)
	check(t, err)
	return network
}

// asIfOnGPU takes the flush's way with host memory.
type asIfOnGPU struct{ transport.Network }

func (n asIfOnGPU) Connect(ctx context.Context, end transport.End) (transport.Link, error) {
	end.Slots.IsOnGPU = true
	return n.Network.Connect(ctx, end)
}

func TestContract(t *testing.T) {
	for _, c := range []struct {
		name, variables string
		isOnGPU         bool
	}{
		{"OneQP", "", false},
		{"FourQPsInTurn", "NCCL_IB_QPS_PER_CONNECTION=4 NCCL_IB_FIFO_TC=32 NCCL_IB_TC=104 NCCL_IB_SL=1 NCCL_IB_PCI_RELAXED_ORDERING=0", false},
		{"FourQPsSplitAndFlushed", "NCCL_IB_QPS_PER_CONNECTION=4 NCCL_IB_SPLIT_DATA_ON_QPS=1", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			open(t, c.variables).Close()
			transporttest.Run(t, func(t *testing.T) transport.Network {
				if c.isOnGPU {
					return asIfOnGPU{open(t, c.variables)}
				}
				return open(t, c.variables)
			})
		})
	}
}

func TestAbsence(t *testing.T) {
	for _, variable := range []string{"NCCL_IB_DISABLE=1", "NCCL_IB_HCA==none"} {
		if _, err := Open(*settingsOf(t, variable), -1, 0); !errors.Is(err, ErrAbsent) {
			t.Errorf("%s gives the error %v", variable, err)
		}
	}
}

func TestPortsAreDescribed(t *testing.T) {
	if all := open(t, "").Ports(); len(all) != 2 || all[1].Dev != 1 || all[0].GUID == all[1].GUID {
		t.Errorf("the ports are %+v", all)
	}
	ports := open(t, "NCCL_IB_HCA=^rxe0").Ports()
	if p := ports[0]; len(ports) != 1 || p.Name != "rxe1" || p.Port != 1 || p.Megabits < 1000 || len(p.GUID) != 18 || p.GDR || p.TakesDMABuf {
		t.Errorf("the ports are %+v", ports)
	}
}

const slotBytes = 64 << 10

// couple is a link from rxe0 to rxe1, and the sink of both its ends.
type couple struct {
	t             *testing.T
	from, to      *link
	sent, arrived int
}

func (c *couple) Sent(*transport.Frame)    { c.sent++ }
func (c *couple) Arrived(*transport.Frame) { c.arrived++ }

func connect(t *testing.T, ends [2]transport.End, from, to string) *couple {
	networks := [2]transport.Network{open(t, "NCCL_IB_HCA=rxe0 "+from), open(t, "NCCL_IB_HCA=rxe1 "+to)}
	links, err := transporttest.Connect(t.Context(), networks, ends)
	check(t, err)
	c := &couple{t: t, from: links[0].(*link), to: links[1].(*link)}
	t.Cleanup(func() {
		if c.from != nil {
			c.from.Close()
		}
		c.to.Close()
	})
	return c
}

// run returns the first error of some links, or nil once a goal is reached.
func (c *couple) run(goal func() bool, links ...*link) error {
	for start := time.Now(); !goal(); time.Sleep(100 * time.Microsecond) {
		for _, l := range links {
			if _, err := l.Progress(c); err != nil {
				return err
			}
		}
		if time.Since(start) > 20*time.Second {
			c.t.Fatalf("stuck with %d frames sent and %d arrived", c.sent, c.arrived)
		}
	}
	return nil
}

func never() bool { return false }

var fullFrame = transport.Frame{HasMessage: 1, Bytes: slotBytes}

func (c *couple) send(f transport.Frame) {
	if !c.from.Send(&f) {
		c.t.Fatal("an idle link refuses a frame")
	}
}

// transfer sends a slot full of one byte.
func (c *couple) transfer(value byte) {
	c.t.Helper()
	message, goal := bytes.Repeat([]byte{value}, slotBytes), c.sent+c.arrived+2
	copy(transporttest.Memory(c.from.slots), message)
	c.send(fullFrame)
	check(c.t, c.run(func() bool { return c.sent+c.arrived == goal }, c.from, c.to))
	if !bytes.HasPrefix(transporttest.Memory(c.to.slots)[c.to.slots.Incoming(&fullFrame):], message) {
		c.t.Errorf("the message of %d's is not in the slot", value)
	}
}

func expectError(t *testing.T, err error, code fault.Code, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || fault.CodeOf(err) != code || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with the code %d and %q", err, code, part)
		}
	}
}

func TestFailedCompletionNamesBothEnds(t *testing.T) {
	c := connect(t, transporttest.Ends(t, 1, slotBytes), "", "")
	c.from.peerSlots.RKey++
	c.send(fullFrame)
	expectError(t, c.run(never, c.from), fault.Remote,
		"from rxe0:1 (GID 1, ::ffff:192.0.2.1) to rxe1:1 (GID 1, ::ffff:192.0.2.2)", "a send failed: remote access error")
}

func TestFrameThatDoesNotFitIsRefused(t *testing.T) {
	c := connect(t, transporttest.Ends(t, 1, slotBytes), "", "")
	c.send(transport.Frame{Lane: 1})
	expectError(t, c.run(func() bool { return c.arrived > 0 }, c.to), fault.Remote, "lane 1 does not fit")
}

func TestEmptyGIDIndexFailsBothEnds(t *testing.T) {
	networks := [2]transport.Network{open(t, "NCCL_IB_GID_INDEX=9"), open(t, "")}
	_, err := transporttest.Connect(t.Context(), networks, transporttest.Ends(t, 1, slotBytes))
	expectError(t, err, fault.InvalidUsage, ":1: it has no address at NCCL_IB_GID_INDEX=9")
}

func TestQueuePairsShareTheLoad(t *testing.T) {
	for variables, messages := range map[string]int{"NCCL_IB_SPLIT_DATA_ON_QPS=1": 1, "NCCL_IB_FIFO_TC=8": 3} {
		c := connect(t, transporttest.Ends(t, 1, slotBytes), "NCCL_IB_QPS_PER_CONNECTION=5 "+variables, "NCCL_IB_QPS_PER_CONNECTION=3")
		for i := range messages {
			c.transfer(byte(1 + i))
		}
		for i, q := range c.from.queues {
			if isUsed := i < 3; isUsed != (q.completed == 1) {
				t.Errorf("with %s, queue pair %d made %d sends", variables, i, q.completed)
			}
		}
	}
}

func TestSlotIsReusedBeforeItsSplitMessageIsReportedSent(t *testing.T) {
	const variables = "NCCL_IB_QPS_PER_CONNECTION=4 NCCL_IB_SPLIT_DATA_ON_QPS=1"
	c := connect(t, transporttest.Ends(t, 1, slotBytes), variables, variables)
	c.send(fullFrame)
	check(t, c.run(func() bool { return c.arrived == 1 }, c.to))
	next := &transport.Frame{HasMessage: 1, Number: fifo.SimpleDepth, Bytes: 3 * minPartBytes}
	check(t, c.run(func() bool { return c.from.Send(next) }, c.from))
	check(t, c.run(func() bool { return c.arrived == 2 && c.from.IsDrained() }, c.from, c.to))
	if c.sent != 2 {
		t.Errorf("%d of 2 messages were reported as sent", c.sent)
	}
}

func TestMessageOnGPUArrivesOnlyAfterItsFlush(t *testing.T) {
	ends := transporttest.Ends(t, 1, slotBytes)
	ends[1].Slots.IsOnGPU = true
	c := connect(t, ends, "", "")
	c.send(fullFrame)
	check(t, c.run(func() bool { return c.to.received == 1 }, c.to))
	if c.arrived != 0 || c.to.flush.covered != 1 {
		t.Errorf("%d frames have arrived, and %d are being flushed", c.arrived, c.to.flush.covered)
	}
	check(t, c.run(func() bool { return c.arrived == 1 }, c.to))
}

func TestPeersEndIsSeenAfterItsFrames(t *testing.T) {
	for _, dies := range []bool{false, true} {
		ends, woken := transporttest.Ends(t, 1, slotBytes), make(chan bool, 64)
		ends[1].Wake = func() { woken <- true }
		c := connect(t, ends, "", "")
		c.send(fullFrame)
		check(t, c.run(c.from.IsDrained, c.from))
		if dies {
			inherit.Close(c.from.stream)
		}
		c.from.Close()
		c.from = nil
		<-woken
		if err := c.run(never, c.to); !errors.Is(err, io.EOF) || c.arrived != 1 {
			t.Errorf("%d frames arrived, and then the error %v", c.arrived, err)
		}
	}
}

// forkIdleChild returns in the parent only. The child has no runtime, and so makes nothing but raw system calls.
func forkIdleChild() (int, syscall.Errno) {
	child, _, errno := syscall.RawSyscall(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0)
	for child == 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_PPOLL, 0, 0, 0, 0, 0, 0)
	}
	return int(child), errno
}

func TestLinkSurvivesFork(t *testing.T) {
	c := connect(t, transporttest.Ends(t, 1, slotBytes), "", "")
	c.transfer(1)
	child, errno := forkIdleChild()
	if errno != 0 {
		t.Fatal(errno)
	}
	defer func() {
		check(t, unix.Kill(child, unix.SIGKILL))
		_, _ = unix.Wait4(child, nil, 0, nil)
	}()
	clear(transporttest.Memory(c.to.slots))
	c.transfer(2)
	// This kernel would have copied the pages. Older ones need the child not to have them.
	for _, address := range []uintptr{c.to.slots.Address, c.to.frames.piece(&c.to.frames.all[0]).Addr} {
		_, err := unix.ProcessVMReadv(child, []unix.Iovec{{Base: new(byte), Len: 1}}, []unix.RemoteIovec{{Base: address, Len: 1}}, 0)
		if !errors.Is(err, unix.EFAULT) {
			t.Errorf("reading the child's copy of %#x gives the error %v", address, err)
		}
	}
}

// replaceMemory frees the slots' pages, and puts new ones at their address.
func replaceMemory(t *testing.T, slots transport.Slots, sharing uintptr) {
	_, _, errno := unix.Syscall6(unix.SYS_MMAP, slots.Address, uintptr(slots.Bytes()), unix.PROT_READ|unix.PROT_WRITE,
		sharing|unix.MAP_ANONYMOUS|unix.MAP_FIXED, ^uintptr(0), 0)
	if errno != 0 {
		t.Fatal(errno)
	}
}

func TestRegistrationIsSharedUntilItsMemoryIsFreed(t *testing.T) {
	slots := transporttest.NewSlots(t, 1, slotBytes)
	again := func(value byte) ibv.MR {
		ends := transporttest.Ends(t, 1, slotBytes)
		ends[1].Slots = slots
		c := connect(t, ends, "", "")
		c.transfer(value)
		return c.to.region.MR
	}
	t.Cleanup(func() {
		if len(regions.shared) > 0 {
			t.Errorf("%d registrations outlive their links", len(regions.shared))
		}
	})
	replaceMemory(t, slots, unix.MAP_SHARED)
	first := again(1)
	if second := again(2); second != first {
		t.Errorf("the same slots are registered as %v and %v", first, second)
	}
	for i, sharing := range []uintptr{unix.MAP_SHARED, unix.MAP_PRIVATE, unix.MAP_PRIVATE} {
		replaceMemory(t, slots, sharing)
		again(byte(3 + i))
	}
}
