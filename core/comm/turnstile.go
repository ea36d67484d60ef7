package comm

import (
	"os"

	"tutti/core/status"
	"tutti/device"
	"tutti/device/host"
	"tutti/transport/memlink"
)

// turnstile is a status.Turnstile, as the host and the GPU see it.
type turnstile struct{ onHost, onDevice device.Mapping }

// shareTurnstile lets processes that take turns on a GPU wait in their streams. A thread that drives
// several ranks could not: it may block on one rank's full stream before it has started the others.
func (s *creation) shareTurnstile() (err error) {
	if !s.terms.TakesTurns || s.terms.SharesProcess || s.spansNodes() {
		return nil
	}
	const bytes = 64 << 10
	var file *os.File
	if s.rank == 0 {
		if file, err = s.device.Share(device.OnHost, bytes); err != nil {
			return err
		}
	}
	file, err = memlink.PassOn(s.ctx, s.made.mesh, file)
	if file != nil {
		defer file.Close()
	}
	if err != nil {
		return err
	}
	t := &turnstile{}
	if t.onHost, err = (host.Memory{}).Map(device.OnHost, file, bytes, 0, bytes); err != nil {
		return err
	}
	if t.onDevice, err = s.device.Map(device.OnHost, file, bytes, 0, bytes); err != nil {
		t.onHost.Unmap()
		return err
	}
	s.made.turnstile, s.machine.HasTurnstile = t, true
	return nil
}

// record returns nil for a nil turnstile.
func (t *turnstile) record() *status.Turnstile {
	if t == nil {
		return nil
	}
	return host.At[status.Turnstile](t.onHost.Address)
}
