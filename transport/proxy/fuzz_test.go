package proxy

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	"tutti/core/bootstrap"
	"tutti/core/config"
	"tutti/core/status"
	"tutti/device"
	"tutti/device/host"
	"tutti/transport"
	"tutti/transport/fifo"
)

// withoutMemory is a device that fails a test if it is asked for too much, and gives nothing.
type withoutMemory struct {
	device.Device
	t *testing.T
}

func (withoutMemory) Info() device.Info { return device.Info{} }

func (d withoutMemory) refuse(bytes int) error {
	if bytes <= 0 || bytes > maxLoanBytes {
		d.t.Errorf("the proxy asks for %d bytes", bytes)
	}
	return errors.New("there is no memory")
}

func (d withoutMemory) Pin(bytes int) (device.Pinned, error) { return device.Pinned{}, d.refuse(bytes) }

func (d withoutMemory) Share(_ device.Place, bytes int) (*os.File, error) {
	return nil, d.refuse(bytes)
}

// The message comes both as the notice of a link and as the request for a loan.
func FuzzNotices(f *testing.F) {
	f.Add([]byte(`{"Peer":9,"IsExchange":true,"Lanes":2,"Label":"loan","Bytes":4096}`))
	f.Add([]byte(`{"Lanes":1000000,"Bytes":2000000000}`))
	f.Add([]byte(`{"Lanes":-1,"Bytes":-1}`))
	f.Fuzz(func(t *testing.T, message []byte) {
		if !json.Valid(message) {
			return
		}
		mesh, err := bootstrap.Join(t.Context(), []bootstrap.ID{bootstrap.LoneID()}, 0, 1, &config.Sockets{}, bootstrap.Patience{})
		if err != nil {
			t.Fatal(err)
		}
		defer mesh.Close()
		p, err := Start(Options{Mesh: mesh, Device: withoutMemory{t: t}, SlotBytes: 512, Route: func(int) Route { return Route{Home: OnHost} }})
		if err != nil {
			t.Fatal(err)
		}
		defer p.Close()
		handled := make(chan bool, 1)
		mesh.Handle("last", func(int, json.RawMessage) { handled <- true })
		for _, topic := range []string{linkTopic, loanTopic, "last"} {
			mesh.Notify(0, topic, json.RawMessage(message))
		}
		<-handled
		p.workers.Wait()
		for use := range p.links {
			if use.Peer != 0 || use.Lanes < 1 || use.Lanes > status.MaxLanes {
				t.Errorf("%s opens %+v", message, use)
			}
		}
		if l := p.broken.Load(); l != nil && l.Peer == fifo.Switch {
			t.Errorf("%s gives %v", message, l.ending.Load().cause)
		}
	})
}

// A frame that fits the slots changes only its own lane's inbox and the notes, and takes no credit back.
func FuzzArrival(f *testing.F) {
	const lanes, credit = 2, 1<<32 - 2
	f.Add(uint16(1), uint16(1), uint32(5), uint32(1), uint64(6<<32), uint64(1<<48), uint64(1<<32))
	f.Add(uint16(0), uint16(0), uint32(0), uint32(credit-1), uint64(0), uint64(0), uint64(0))
	f.Fuzz(func(t *testing.T, lane, hasMessage uint16, number, granted uint32, flag, first, second uint64) {
		frame := &transport.Frame{Lane: lane, HasMessage: hasMessage, Number: number, Credit: granted, Flag: flag, Note: [2]uint64{first, second}}
		if (transport.Slots{Lanes: lanes, SlotBytes: 512}).Check(frame) != nil {
			return
		}
		pinned, err := host.Memory{}.Pin(fifo.Remote{Lanes: lanes}.HeadersBytes())
		if err != nil {
			t.Fatal(err)
		}
		defer pinned.Unmap()
		l := &link{Lanes: lanes}
		l.attach(&memory{pinned: pinned})
		own, other := &l.lanes[lane], &l.lanes[1-lane]
		own.credit = credit
		l.Arrived(frame)
		*l.heard() = status.Notes{}
		if blank := new(fifo.Header); *own.outbox != *blank || *other.inbox != *blank || *other.outbox != *blank || int32(own.credit-credit) < 0 {
			t.Errorf("%+v writes elsewhere, or leaves the credit at %d", frame, own.credit)
		}
	})
}
