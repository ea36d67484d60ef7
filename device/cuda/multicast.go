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

func (t *team) Bind() (ownView, allView uintptr, err error) {
	own, err := t.create(t.bytes, []int32{t.Ordinal}, func(m memory, _ uintptr) error {
		return multicast.MulticastBindMem(t.handle, 0, m, 0, t.bytes, 0).of("MulticastBindMem")
	})
	if err != nil {
		return 0, 0, err
	}
	t.undo = append(t.undo, own.Unmap, func() { multicast.MulticastUnbind(t.handle, t.Ordinal, 0, t.bytes) })
	var all device.Mapping
	err = t.Within(func() (err error) {
		if all, err = t.mapFor(t.handle, t.bytes, []int32{t.Ordinal}); err == nil {
			t.undo = append(t.undo, all.Unmap)
		}
		return err
	})
	return own.Address, all.Address, err
}

func (t *team) Close() {
	_ = t.Within(func() error {
		for _, step := range slices.Backward(t.undo) {
			step()
		}
		return nil
	})
}
