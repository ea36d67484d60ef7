package proxy

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"tutti/transport"
)

// arrivals is a transport.Sink that counts.
type arrivals int

func (*arrivals) Sent(*transport.Frame)      {}
func (a *arrivals) Arrived(*transport.Frame) { *a++ }

// ProveRoute returns why the route's ports cannot use slots on its GPU, or nil. Some machines register
// the memory and then lose the data, so each port sends a message to itself.
func (p *Proxy) ProveRoute(route Route) error {
	leave, err := p.options.Device.Enter()
	if err != nil {
		return err
	}
	defer leave()
	m, err := p.allocate(1, route)
	if err != nil {
		return err
	}
	defer m.free()
	if !m.slots.IsOnGPU {
		return errors.New("there is no GPU memory for the slots")
	}
	for _, port := range route.Ports {
		if err := p.provePort(port, m.slots); err != nil {
			return fmt.Errorf("through %s: %w", p.options.Ports[port].Name, err)
		}
	}
	return nil
}

func (p *Proxy) provePort(port int, slots transport.Slots) error {
	const limit, testBytes = 2 * time.Second, 4096
	ends, err := p.connectWays([]int{port, port}, slots, p.options.Mesh.Rank(), func(end int) (string, bool) { return fmt.Sprint("test ", port), end == 0 })
	if err != nil {
		return err
	}
	defer closeWays(ends)
	f, sent, got := &transport.Frame{HasMessage: 1, Bytes: testBytes}, make([]byte, testBytes), make([]byte, testBytes)
	rand.Read(sent)
	if err := p.options.Device.Write(slots.Address+uintptr(slots.Outgoing(f)), sent); err != nil {
		return err
	}
	var count arrivals
	for start, isSent := time.Now(), false; count == 0; time.Sleep(time.Since(start) / 8) {
		isSent = isSent || ends[0].Send(f)
		_, sendErr := ends[0].Progress(&count)
		_, receiveErr := ends[1].Progress(&count)
		if err := cmp.Or(sendErr, receiveErr, context.Cause(p.ctx)); err != nil {
			return err
		}
		if count == 0 && time.Since(start) > limit {
			return fmt.Errorf("a test message did not arrive in %v", limit)
		}
	}
	if err := p.options.Device.Read(got, slots.Address+uintptr(slots.Incoming(f))); err != nil || bytes.Equal(got, sent) {
		return err
	}
	return errors.New("a test message arrived with other bytes")
}
