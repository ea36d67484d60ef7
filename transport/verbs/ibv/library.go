package ibv

import (
	"errors"
	"sync"
	"syscall"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

type function struct {
	name    string
	address uintptr
}

var library struct {
	forkInit, getDeviceList, openDevice, closeDevice, allocPD, queryPort, queryGID function
	createCompChannel, destroyCompChannel, createCQ, destroyCQ                     function
	getCQEvent, ackCQEvents, wcStatusStr                                           function
	createQP, modifyQP, destroyQP, regMR, deregMR                                  function
	// Older libraries lack these.
	regMRIOVA2, regDMABufMR function
}

func load() error {
	handle, err := purego.Dlopen("libibverbs.so.1", purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return err
	}
	l := &library
	for name, f := range map[string]*function{
		"ibv_fork_init": &l.forkInit, "ibv_get_device_list": &l.getDeviceList, "ibv_open_device": &l.openDevice,
		"ibv_close_device": &l.closeDevice, "ibv_alloc_pd": &l.allocPD, "ibv_query_port": &l.queryPort, "ibv_query_gid": &l.queryGID,
		"ibv_create_comp_channel": &l.createCompChannel, "ibv_destroy_comp_channel": &l.destroyCompChannel,
		"ibv_create_cq": &l.createCQ, "ibv_destroy_cq": &l.destroyCQ, "ibv_get_cq_event": &l.getCQEvent,
		"ibv_ack_cq_events": &l.ackCQEvents, "ibv_wc_status_str": &l.wcStatusStr, "ibv_create_qp": &l.createQP,
		"ibv_modify_qp": &l.modifyQP, "ibv_destroy_qp": &l.destroyQP, "ibv_reg_mr": &l.regMR, "ibv_dereg_mr": &l.deregMR,
		"ibv_reg_mr_iova2": &l.regMRIOVA2, "ibv_reg_dmabuf_mr": &l.regDMABufMR,
	} {
		f.name = name
		if f.address, err = purego.Dlsym(handle, name); err != nil && f != &l.regMRIOVA2 && f != &l.regDMABufMR {
			return err
		}
	}
	// On kernels before 5.12 this keeps the providers' queues from a forked child. It fails if the host has
	// registered memory already.
	_ = do(l.forkInit)
	return nil
}

// Device is an RDMA card.
type Device struct {
	// Path is its directory in sysfs.
	Name, Path string
	// Open returns the same domain each time. It is never closed.
	Open func() (*Domain, error)
}

// Devices loads the library and lists the InfiniBand and RoCE cards, once.
var Devices = sync.OnceValues(func() (devices []Device, err error) {
	if err := load(); err != nil {
		return nil, err
	}
	list, err := listDevices()
	for _, d := range list {
		if d.transportType == transportIB {
			open := sync.OnceValues(func() (*Domain, error) { return openDomain(d) })
			devices = append(devices, Device{unix.ByteSliceToString(d.name[:]), unix.ByteSliceToString(d.ibdevPath[:]), open})
		}
	}
	return devices, err
})

// Domain is an open device with a protection domain. Any goroutine may use it.
type Domain struct {
	context *context
	pd      uintptr
	// TakesDMABuf is set if the library, the kernel and the card can all register a DMA-BUF.
	TakesDMABuf bool
}

func openDomain(device *device) (*Domain, error) {
	handle, err := create(library.openDevice, addressOf(device))
	if err != nil {
		return nil, err
	}
	d := &Domain{context: at[context](handle)}
	if d.pd, err = create(library.allocPD, handle); err != nil {
		return nil, errors.Join(err, do(library.closeDevice, handle))
	}
	if library.regDMABufMR.address != 0 {
		// Only those who know the call get as far as to refuse the descriptor.
		_, err = d.RegisterDMABuf(-1, 0, 0, 0)
		d.TakesDMABuf = !errors.Is(err, syscall.EOPNOTSUPP) && !errors.Is(err, syscall.EPROTONOSUPPORT)
	}
	return d, nil
}

// MR is registered memory.
type MR struct {
	handle     uintptr
	LKey, RKey uint32
}

func newMR(handle uintptr, err error) (MR, error) {
	if err != nil {
		return MR{}, err
	}
	return MR{handle, at[mr](handle).lkey, at[mr](handle).rkey}, nil
}

// Register pins memory outside the Go heap. AccessRelaxedOrdering is a wish.
func (d *Domain) Register(address uintptr, bytes int, access Access) (MR, error) {
	if library.regMRIOVA2.address == 0 {
		return newMR(create(library.regMR, d.pd, address, uintptr(bytes), uintptr(access&^AccessRelaxedOrdering)))
	}
	return newMR(create(library.regMRIOVA2, d.pd, address, uintptr(bytes), address, uintptr(access)))
}

// RegisterDMABuf registers the first bytes of a DMA-BUF, to be known by an address. It needs TakesDMABuf.
func (d *Domain) RegisterDMABuf(descriptor int, address uintptr, bytes int, access Access) (MR, error) {
	return newMR(create(library.regDMABufMR, d.pd, 0, uintptr(bytes), address, uintptr(descriptor), uintptr(access)))
}

// Close does nothing to a zero MR.
func (m MR) Close() {
	if m.handle != 0 {
		_ = do(library.deregMR, m.handle)
	}
}
