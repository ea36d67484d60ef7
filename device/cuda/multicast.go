package cuda

import (
	"os"
	"slices"
	"syscall"

	"tutti/device"
)

// hasMulticast is set if the driver has the entry points below, which came with CUDA 12.1.
var hasMulticast bool

var multicast struct {
	MulticastCreate    func(*memory, *multicastProperties) result
	MulticastAddDevice func(m memory, ordinal int32) result
	MulticastBindMem   func(m memory, offset uint64, bound memory, boundOffset, bytes, flags uint64) result
	MulticastUnbind    func(m memory, ordinal int32, offset, bytes uint64) result
}

// multicastProperties is a CUmulticastObjectProp.
type multicastProperties struct {
	members               uint32
	bytes, handleKinds, _ uint64
}

// NewTeam implements device.Multicaster.
func (d *Device) NewTeam(members, bytes int) (file *os.File, err error) {
	err = d.Within(func() error {
		var m memory
		properties := &multicastProperties{members: uint32(members), bytes: rounded(uint64(bytes)), handleKinds: handleFile}
		if err := multicast.MulticastCreate(&m, properties).of("MulticastCreate"); err != nil {
			return err
		}
		defer cu.MemRelease(m)
		file, err = export(m)
		return err
	})
	return file, err
}

func export(m memory) (*os.File, error) {
	var fd int32
	if err := cu.MemExportToShareableHandle(&fd, m, handleFile, 0).of("MemExportToShareableHandle"); err != nil {
		return nil, err
	}
	syscall.CloseOnExec(int(fd))
	return os.NewFile(uintptr(fd), "GPU memory"), nil
}

type team struct {
	*Device
	handle memory
	bytes  uint64
	// undo holds what Close does, last first.
	undo []func()
}

// JoinTeam implements device.Multicaster.
func (d *Device) JoinTeam(file *os.File, bytes int) (device.Team, error) {
	t := &team{Device: d, bytes: rounded(uint64(bytes))}
	err := d.Within(func() error {
		if err := cu.MemImportFromShareableHandle(&t.handle, file.Fd(), handleFile).of("MemImportFromShareableHandle"); err != nil {
			return err
		}
		t.undo = append(t.undo, func() { cu.MemRelease(t.handle) })
		return multicast.MulticastAddDevice(t.handle, d.Ordinal).of("MulticastAddDevice")
	})
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (t *team) MapAll() (address uintptr, err error) {
	err = t.Within(func() error {
		all, err := t.mapFor(t.handle, t.bytes, []int32{t.Ordinal})
		if err == nil {
			address, t.undo = all.Address, append(t.undo, all.Unmap)
		}
		return err
	})
	return address, err
}

func (t *team) BindAt(offset uint64, bound device.Allocation) (func(), error) {
	a := bound.(*allocation)
	return t.bind(offset, a.handle, a.bytes)
}

func (t *team) bind(offset uint64, m memory, bytes uint64) (unbind func(), err error) {
	unbind = t.Undoing(func() { multicast.MulticastUnbind(t.handle, t.Ordinal, offset, bytes) })
	return unbind, t.Within(func() error {
		return multicast.MulticastBindMem(t.handle, offset, m, 0, bytes, 0).of("MulticastBindMem")
	})
}

func (t *team) BindNew(address uintptr) (func(), error) {
	var unbind func()
	err := t.withNew(t.bytes, func(m memory) (err error) {
		if unbind, err = t.bind(0, m, t.bytes); err != nil {
			return err
		}
		if err = t.mapAt(address, m, t.bytes, []int32{t.Ordinal}); err != nil {
			unbind()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return t.Undoing(func() { unbind(); cu.MemUnmap(address, t.bytes) }), nil
}

func (t *team) Close() {
	_ = t.Within(func() error {
		for _, step := range slices.Backward(t.undo) {
			step()
		}
		return nil
	})
}
