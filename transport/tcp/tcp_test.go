package tcp

import (
	"bytes"
	"testing"

	"golang.org/x/sys/unix"

	"tutti/device/host"
	"tutti/transport"
	"tutti/transport/transporttest"
)

func TestContract(t *testing.T) {
	for name, options := range map[string]Options{
		"both kinds of socket": {Carriers: 2, Sockets: 3, ExpressBytes: 4 << 10, HasProxyThread: true},
		"express":              {HasProxyThread: true},
		"one bulk socket":      {Carriers: 1, Sockets: 1},
	} {
		t.Run(name, func(t *testing.T) {
			transporttest.Run(t, func(*testing.T) transport.Network { return &Network{Options: options} })
		})
	}
}

// checker is a transport.Sink that wants every frame to fit.
type checker struct {
	*testing.T
	slots transport.Slots
}

func (checker) Sent(*transport.Frame) {}

func (c checker) Arrived(f *transport.Frame) {
	if err := c.slots.Check(f); err != nil {
		c.Error(err)
	}
}

// Whatever the wire brings, only incoming slots are written.
func FuzzSocket(f *testing.F) {
	f.Add(append(frameBytes(&transport.Frame{Lane: 1, HasMessage: 1, Number: 7, Bytes: 5}), "hello"...))
	f.Add(frameBytes(&transport.Frame{Lane: 2, HasMessage: 1}))
	f.Add(frameBytes(&transport.Frame{HasMessage: 1, Bytes: 513}))
	slots := transport.Slots{Lanes: 2, SlotBytes: 512}
	memory, err := host.Memory{}.Pin(2 * slots.Bytes())
	if err != nil {
		f.Fatal(err)
	}
	slots.Address = memory.Address
	f.Fuzz(func(t *testing.T, wire []byte) {
		ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer unix.Close(ends[0])
		_, _ = unix.Write(ends[1], wire)
		_ = unix.Close(ends[1])
		e := &socket{fd: ends[0], slots: slots}
		for e.unread = frameBytes(&e.incoming); e.failure == nil; {
			e.read(checker{t, slots})
		}
		all := make([]byte, 2*slots.Bytes())
		_ = host.Memory{}.Read(all, slots.Address)
		if outside := append(all[:slots.Bytes()/2], all[slots.Bytes():]...); bytes.Count(outside, []byte{0}) != len(outside) {
			t.Error("memory outside the incoming slots was written")
		}
	})
}
