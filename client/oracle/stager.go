package oracle

import (
	"bytes"
	"fmt"

	"tutti/client/native"
	"tutti/client/platform"
)

const stagingSize = 1 << 20

// Stager writes stripes to a device's memory and compares them, through one pinned buffer. It waits
// for its own stream only, so it is safe while ranks that share the GPU have calls in flight.
type Stager struct {
	device  platform.Device
	stream  platform.Stream
	staging []byte
}

// NewStager allocates the pinned buffer.
func NewStager(device platform.Device, stream platform.Stream) (*Stager, error) {
	if gpu, isGPU := device.(*platform.GPU); isGPU && gpu.IsFNUZ() {
		useFNUZ()
	}
	staging, err := device.AllocPinned(stagingSize)
	return &Stager{device, stream, staging}, err
}

// Write stores the stripes one after another, from the address on.
func (s *Stager) Write(address uintptr, stripes ...Stripe) error {
	for _, stripe := range stripes {
		if err := s.write(address, stripe); err != nil {
			return err
		}
		address += uintptr(stripe.Size)
	}
	return nil
}

// write uploads whole periods, then doubles them on the device.
func (s *Stager) write(address uintptr, stripe Stripe) error {
	if stripe.Size == 0 {
		return nil
	}
	done := s.chunk(stripe, 0)
	for filled := copy(s.staging[:done], stripe.Pattern); filled < done; {
		filled += copy(s.staging[filled:done], s.staging[:filled])
	}
	if err := s.device.Copy(address, native.Address(&s.staging[0]), done, s.stream); err != nil {
		return err
	}
	for ; done < stripe.Size; done *= 2 {
		if err := s.device.Copy(address+uintptr(done), address, min(done, stripe.Size-done), s.stream); err != nil {
			return err
		}
	}
	return s.device.Sync(s.stream)
}

// chunk is how much of a stripe to stage from an offset on: the rest of it, or whole periods.
func (s *Stager) chunk(stripe Stripe, offset int) int {
	return min(stripe.Size-offset, len(s.staging)-len(s.staging)%len(stripe.Pattern))
}

// Mismatch is the first place where memory differs from what it should hold.
type Mismatch struct {
	Offset    int // in bytes from the first stripe, rounded down to 8 within the pattern
	Got, Want []byte
}

func (m *Mismatch) Error() string {
	return fmt.Sprintf("wrong value at byte %d: got [% x], want [% x]", m.Offset, m.Got, m.Want)
}

// Compare returns a *Mismatch unless the memory from the address on holds the stripes.
func (s *Stager) Compare(address uintptr, stripes ...Stripe) error {
	start := 0
	for _, stripe := range stripes {
		for offset := 0; offset < stripe.Size; {
			got := s.staging[:s.chunk(stripe, offset)]
			if err := s.read(got, address+uintptr(start+offset)); err != nil {
				return err
			}
			if mismatch := firstMismatch(got, stripe.Pattern); mismatch != nil {
				mismatch.Offset += start + offset
				return mismatch
			}
			offset += len(got)
		}
		start += stripe.Size
	}
	return nil
}

func (s *Stager) read(into []byte, address uintptr) error {
	if err := s.device.Copy(native.Address(&into[0]), address, len(into), s.stream); err != nil {
		return err
	}
	return s.device.Sync(s.stream)
}

func firstMismatch(data, pattern []byte) *Mismatch {
	for offset := 0; offset < len(data); offset += len(pattern) {
		got := data[offset:min(offset+len(pattern), len(data))]
		if bytes.HasPrefix(pattern, got) {
			continue
		}
		first := 0
		for got[first] == pattern[first] {
			first++
		}
		first &^= 7
		end := min(first+16, len(got))
		return &Mismatch{offset + first, bytes.Clone(got[first:end]), pattern[first:end]}
	}
	return nil
}
