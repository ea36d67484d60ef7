package hip

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"tutti/core/fault"
	"tutti/core/inherit"
	"tutti/device"
	"tutti/device/accel"
	"tutti/device/host"
)

const (
	// Ordinary memory is coherent only between kernels. What a running kernel shares with another GPU,
	// a NIC or the host must be uncached.
	mallocDefault, mallocUncached = 0, 3
	// granularity keeps an allocation out of a block that the runtime shares out, and would export whole.
	granularity = 2 << 20
)

// memoryHandle is a hipIpcMemHandle_t.
type memoryHandle struct{ Reserved [64]byte }

// ticket is what a rank needs to map shared memory.
type ticket struct {
	Process [16]byte
	Address uint64
	Ordinal int32
	// Failure is why there is no Handle. The memory then serves the ranks of its own process only.
	Failure accel.Result
	Handle  memoryHandle
}

var thisProcess = sync.OnceValue(func() (id [16]byte) {
	_, _ = rand.Read(id[:])
	return id
})

// allocate returns memory whose Unmap waits for all the GPU's streams.
func (d *Device) allocate(bytes uint64, flags uint32) (device.Mapping, error) {
	var address uintptr
	err := d.Within(func() error {
		return api.Check(runtime.ExtMallocWithFlags(&address, bytes, flags), "ExtMallocWithFlags")
	})
	if err != nil {
		return device.Mapping{}, fmt.Errorf("allocating %d bytes on GPU %d: %w", bytes, d.Ordinal, err)
	}
	return device.Mapping{Address: address, Unmap: d.Undoing(func() { runtime.Free(address) })}, nil
}

// Allocate implements device.Device. As with RCCL, the application enables peer access to it.
func (d *Device) Allocate(bytes uint64) (device.Mapping, error) {
	return d.allocate(bytes, mallocDefault)
}

// Zeroed implements accel.Vendor.
func (d *Device) Zeroed(bytes int) (device.Mapping, error) {
	mapping, err := d.allocate(uint64(bytes+granularity-1)&^(granularity-1), mallocUncached)
	if err != nil {
		return mapping, err
	}
	free := mapping.Unmap
	mapping.Unmap = func() { d.Release(free) }
	if err = d.Zero(mapping.Address, bytes); err != nil {
		mapping.Unmap()
	}
	return mapping, err
}

// Share implements device.Device. HIP shares memory through a handle, and forbids freeing it while
// another process has it open. So the file is a socket that holds a ticket, which nobody takes out. Each
// mapping keeps the socket open, and the memory is freed when its other end finds it closed.
func (d *Device) Share(place device.Place, bytes int) (*os.File, error) {
	if place == device.OnHost {
		return host.Memory{}.Share(place, bytes)
	}
	own, lent, err := inherit.Pair()
	if err != nil {
		return nil, err
	}
	defer inherit.Close(lent)
	mapping, err := d.Zeroed(bytes)
	if err != nil {
		inherit.Close(own)
		return nil, err
	}
	go func() {
		_, _ = own.Read(make([]byte, 1))
		inherit.Close(own)
		mapping.Unmap()
	}()
	t := ticket{Process: thisProcess(), Address: uint64(mapping.Address), Ordinal: d.Ordinal}
	err = d.Within(func() error {
		t.Failure = runtime.IpcGetMemHandle(&t.Handle, mapping.Address)
		return binary.Write(own, binary.LittleEndian, t)
	})
	if err != nil {
		return nil, err
	}
	return lent.File()
}

// Map implements device.Device.
func (d *Device) Map(place device.Place, file *os.File, total, offset, bytes int) (device.Mapping, error) {
	if place == device.OnHost {
		return d.MapHost(file, total, offset, bytes)
	}
	t, claim, err := readTicket(file)
	if err != nil {
		return device.Mapping{}, err
	}
	address, unmap := uintptr(t.Address), func() { inherit.Close(claim) }
	if t.Process == thisProcess() {
		err = d.reach(t.Ordinal)
	} else if address, err = d.open(t); err == nil {
		unmap = func() {
			d.Release(func() {
				d.Undoing(func() { runtime.IpcCloseMemHandle(address) })()
				inherit.Close(claim)
			})
		}
	}
	if err != nil {
		unmap()
		return device.Mapping{}, err
	}
	return device.Mapping{Address: address + uintptr(offset), Unmap: unmap}, nil
}

// readTicket also returns a socket that keeps the memory from being freed.
func readTicket(file *os.File) (t ticket, claim *net.UnixConn, err error) {
	conn, err := net.FileConn(file)
	if err != nil {
		return t, nil, fault.Driver.Errorf("the memory is not that of an AMD GPU: %v", err)
	}
	claim = conn.(*net.UnixConn)
	inherit.Deny(claim)
	text := make([]byte, binary.Size(t))
	length, _, err := unix.Recvfrom(int(file.Fd()), text, unix.MSG_PEEK|unix.MSG_DONTWAIT)
	if err == nil {
		_, err = binary.Decode(text[:length], binary.LittleEndian, &t)
	}
	if err != nil {
		inherit.Close(claim)
		return t, nil, fault.System.Errorf("reading the handle of shared GPU memory: %v", err)
	}
	return t, claim, nil
}

// reach lets this GPU use the memory of another in the same process, whose handles HIP does not open.
func (d *Device) reach(peer int32) error {
	if peer == d.Ordinal {
		return nil
	}
	return d.Within(func() error {
		r := runtime.DeviceEnablePeerAccess(peer, 0)
		if err := api.Check(r, "DeviceEnablePeerAccess"); r != errorPeerAccessIsEnabled {
			return err
		}
		return nil
	})
}

func (d *Device) open(t ticket) (address uintptr, err error) {
	err = d.Within(func() (err error) {
		if err = api.Check(t.Failure, "IpcGetMemHandle"); err == nil {
			address, err = openHandle(&t.Handle)
		}
		return err
	})
	return address, err
}
