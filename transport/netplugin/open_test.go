package netplugin

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tutti/core/config"
	"tutti/core/fault"
	"tutti/tests/plugins"
	"tutti/transport"
	"tutti/transport/transporttest"
)

func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("the error is %v, want one with %q", err, part)
	}
}

// keepLedger returns a function that reads what the plugins have done since.
func keepLedger(t *testing.T) func(event string) plugins.Ledger {
	dir := t.TempDir()
	t.Setenv(plugins.Prefix+"LEDGER", dir)
	return func(event string) plugins.Ledger { return plugins.ReadLedger(t, dir).Of(event) }
}

func connect(ctx context.Context, network transport.Network, ends [2]transport.End) ([2]transport.Link, error) {
	return transporttest.Connect(ctx, [2]transport.Network{network, network}, ends)
}

func TestEachVersionIsToldAndHeard(t *testing.T) {
	t.Setenv(plugins.Prefix+"DEVICES", "a,25000,;b,400000,/sys/devices/pci0000:10/0000:10:00.0")
	t.Setenv(plugins.Prefix+"MEMORY", "7")
	eachVersion(t, func(t *testing.T, version int, settings config.Plugins) {
		entries := keepLedger(t)
		var entered, left atomic.Int32
		network, err := Open(settings, Options{CommID: 1 << 40, TrafficClass: 5, Name: "tEST", Enter: func() func() {
			entered.Add(1)
			return func() { left.Add(1) }
		}})
		check(t, err)
		want := transport.Port{
			Name: "b", Dev: 1, Megabits: 400000, Port: 1, Latency: 2.5, GUID: "0xa1", MaxConn: 65536, GDR: true,
			PCIPath: "/sys/devices/pci0000:10/0000:10:00.0", TakesDMABuf: true,
		}
		if ports := network.Ports(); network.Name() != "Test" || len(ports) != 2 || ports[0].PCIPath != "" || ports[1] != want {
			t.Errorf("%s has the ports %+v", network.Name(), ports)
		}

		ends := transporttest.Ends(t, 1, 4096)
		ends[1].Port, ends[1].Slots.IsOnGPU = 1, true
		ends[1].Slots.DMABuf, err = os.Open(os.DevNull)
		check(t, err)
		defer ends[1].Slots.DMABuf.Close()
		links, err := connect(t.Context(), network, ends)
		check(t, err)
		links[0].Close()
		links[1].Close()
		network.Close()

		registered := entries("registered")
		if !slices.ContainsFunc(registered, func(e plugins.Entry) bool { return e.Device == "b" && e.Details[0] == "dmabuf" }) ||
			len(registered) != len(entries("released")) {
			t.Errorf("%v was registered, and %v released", registered, entries("released"))
		}
		if classed := entries("classed"); version >= 10 && (len(classed) != 4 || classed[0].Amount != 5) {
			t.Errorf("the traffic classes are %v", classed)
		}
		if opened := entries("opened"); version >= 11 && (len(opened) != 2 || opened[1].Amount != 1<<40 || len(entries("finalized")) != 1) {
			t.Errorf("%v was opened, and %v finalized", opened, entries("finalized"))
		}
		if entered.Load() == 0 || entered.Load() != left.Load() {
			t.Errorf("the context was entered %d times and left %d", entered.Load(), left.Load())
		}
	})
}

func TestChoice(t *testing.T) {
	good, bad := build(t, 11).Net[0], build(t, 9).Net[0]
	t.Setenv(plugins.Prefix+"FAIL_INIT", "1")
	_, err := Open(config.Plugins{Net: []string{bad}}, Options{})
	if expectError(t, err, "told to fail with 100% certainty"); errors.Is(err, ErrNone) || fault.CodeOf(err) != fault.System {
		t.Errorf("a failed init gives %v", err)
	}
	t.Setenv(plugins.Prefix+"FAIL_INIT", "")
	if list := (config.Plugins{Net: []string{good + ".absent", bad, good}}); !Load(list, Options{}) {
		t.Error("the list does not reach the plugin that works")
	}
	for name, options := range map[string]Options{"None": {}, good: {Name: "Other"}} {
		if _, err := Open(config.Plugins{Net: []string{name}}, options); !errors.Is(err, ErrNone) {
			t.Errorf("%s with %+v gives %v", name, options, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	settings := build(t, 11)
	open(t, settings).Close()
	for _, c := range []struct{ variable, value, cause string }{
		{"DEVICE_TYPE", "1", "UNPACK"},
		{"DEVICES", "none", "0 devices"},
		{"MAX_BYTES", "1000", "at most 1000 bytes"},
		{"MAX_COMMS", "3", "allows 3 connections"},
		{"MEMORY", "2", "cannot register"},
		{"NEVER_ACCEPT", "1", context.DeadlineExceeded.Error()},
	} {
		t.Run(c.variable, func(t *testing.T) {
			t.Setenv(plugins.Prefix+c.variable, c.value)
			network, err := Open(settings, Options{})
			if err == nil {
				defer network.Close()
				ctx, cancel := context.WithCancel(t.Context())
				if c.variable == "NEVER_ACCEPT" {
					ctx, cancel = context.WithTimeout(ctx, 100*time.Millisecond)
				}
				defer cancel()
				_, err = connect(ctx, network, transporttest.Ends(t, 1, 4096))
			}
			expectError(t, err, c.cause)
		})
	}
}

// tally is a Sink.
type tally struct{ sent, arrived int }

func (c *tally) Sent(*transport.Frame)    { c.sent++ }
func (c *tally) Arrived(*transport.Frame) { c.arrived++ }

// drive makes links progress until one fails, or the goal is reached.
func drive(t *testing.T, sink transport.Sink, goal func() bool, links ...transport.Link) error {
	for start := time.Now(); !goal(); time.Sleep(50 * time.Microsecond) {
		for _, link := range links {
			if _, err := link.Progress(sink); err != nil {
				return err
			}
		}
		if time.Since(start) > 30*time.Second {
			t.Fatal("nothing comes of it")
		}
	}
	return nil
}

func never() bool { return false }

func TestEndsOfALink(t *testing.T) {
	network := open(t, build(t, 11))
	defer network.Close()
	ends := transporttest.Ends(t, 2, 4096)
	ends[1].Slots.Lanes = 1
	unequal, err := connect(t.Context(), network, ends)
	check(t, err)
	defer unequal[0].Close()
	defer unequal[1].Close()

	// The plugin says nothing of this close, since the other link keeps its connections open.
	links, err := connect(t.Context(), network, transporttest.Ends(t, 1, 4096))
	check(t, err)
	defer links[1].Close()
	var heard tally
	links[0].Send(&transport.Frame{HasMessage: 1, Bytes: 8})
	check(t, drive(t, &heard, links[0].IsDrained, links[:]...))
	links[0].Close()
	if err := drive(t, &heard, never, links[1]); !errors.Is(err, io.EOF) || heard != (tally{1, 1}) {
		t.Errorf("a close gives %v after %+v", err, heard)
	}

	unequal[0].Send(&transport.Frame{Lane: 1})
	expectError(t, drive(t, &heard, never, unequal[:]...), "does not fit")
}

func TestNothingIsSentBeforeItsReceiveIsPosted(t *testing.T) {
	const frames = 10 * maxRequests
	network := open(t, build(t, 11))
	defer network.Close()
	links, err := connect(t.Context(), network, transporttest.Ends(t, 1, 2*maxEnclosed))
	check(t, err)
	defer links[0].Close()
	defer links[1].Close()
	from, to := links[0].(*link), links[1].(*link)
	var heard tally
	sent, turns := 0, 0
	// The sender has ten turns for each of the receiver's.
	check(t, drive(t, &heard, func() bool {
		f := transport.Frame{}
		if sent%100 == 0 {
			f = transport.Frame{HasMessage: 1, Number: uint32(sent / 100), Bytes: maxEnclosed + 1}
		}
		if sent < frames && from.Send(&f) {
			sent++
		}
		for channel := range channels {
			if out, in := from.out[channel].posted, to.in[channel].posted; out > in {
				t.Fatalf("connection %d has had %d sends, and %d receives", channel, out, in)
			}
		}
		if turns++; turns%10 == 0 {
			_, err := to.Progress(&heard)
			check(t, err)
		}
		return heard.arrived == frames
	}, from))
}

func FuzzEnvelope(f *testing.F) {
	f.Add(uint32(enclosing), uint16(1), uint16(1), uint32(100), headerBytes+100, false)
	f.Add(uint32(announcing), uint16(0), uint16(1), uint32(8192), headerBytes, true)
	f.Fuzz(func(t *testing.T, purpose uint32, lane, hasMessage uint16, length uint32, received int, isOnGPU bool) {
		slots := transport.Slots{Lanes: 2, SlotBytes: 8192, IsOnGPU: isOnGPU}
		h := header{purpose: purpose, frame: transport.Frame{Lane: lane, HasMessage: hasMessage, Bytes: length, Number: length}}
		if h.check(received, slots) != nil {
			return
		}
		isCopied := purpose == enclosing && length > 0
		if slots.Incoming(&h.frame)+int(length) > slots.Bytes() || received < headerBytes ||
			isCopied && (isOnGPU || length > maxEnclosed || int(length) > received-headerBytes) {
			t.Errorf("%+v in %d bytes is let through", h, received)
		}
	})
}
