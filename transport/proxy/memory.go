package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"tutti/core/diag"
	"tutti/core/inherit"
	"tutti/device"
	"tutti/transport"
	"tutti/transport/fifo"
)

// memory is a link's headers, which lie in host memory, and its slots, which may lie on a GPU.
type memory struct {
	// remote is the executor's view, and slots the network's.
	remote fifo.Remote
	slots  transport.Slots
	pinned device.Pinned
	onGPU  device.Mapping
	// label says in the log where the slots are.
	label string
}

func (m *memory) free() {
	if m.slots.IsOnGPU {
		_ = m.slots.DMABuf.Close()
		m.onGPU.Unmap()
	}
	if m.pinned.Unmap != nil {
		m.pinned.Unmap()
	}
}

func (p *Proxy) allocate(lanes int, route Route) (_ *memory, err error) {
	const pageBytes = 64 << 10
	m := &memory{
		remote: fifo.Remote{Lanes: lanes, SlotBytes: p.options.SlotBytes, IsFar: route.Home != p.options.Mesh.Rank()},
		slots:  transport.Slots{Lanes: lanes, SlotBytes: p.options.SlotBytes},
	}
	if route.Home != OnHost {
		// A relay may have left, and host memory only costs time.
		if err := p.placeOnGPU(m, route); err != nil {
			p.options.Mesh.Patience().Log.Info(diag.Net, "a link's slots lie in host memory: %v", err)
		}
	}
	headersBytes, slotsBytes := (m.remote.HeadersBytes()+pageBytes-1)&^(pageBytes-1), m.slots.Bytes()
	if m.slots.IsOnGPU {
		slotsBytes = 0
	}
	if m.pinned, err = p.options.Device.Pin(headersBytes + slotsBytes); err != nil {
		m.pinned.Unmap = nil
		m.free()
		return nil, err
	}
	if m.remote.Headers = m.pinned.Address; !m.slots.IsOnGPU {
		m.remote.Slots, m.slots.Address = m.pinned.Address+uintptr(headersBytes), m.pinned.OnHost+uintptr(headersBytes)
		m.remote.IsFar = true
	}
	return m, nil
}

// loan asks a rank of this node for memory on its GPU, which the borrower may not be able to see.
type loan struct {
	Label  string
	Bytes  int
	DMABuf bool
}

const (
	loanTopic    = "loan"
	maxLoanBytes = 1 << 30
)

var loansMade atomic.Uint64

func (p *Proxy) placeOnGPU(m *memory, route Route) (err error) {
	request := loan{fmt.Sprint("loan ", p.options.Mesh.Rank(), loansMade.Add(1)), m.slots.Bytes(), true}
	for _, port := range route.Ports {
		request.DMABuf = request.DMABuf && p.options.Ports[port].TakesDMABuf
	}
	var files []*os.File
	if route.Home == p.options.Mesh.Rank() {
		files, err = p.share(request)
		m.label = "/GDRDMA"
	} else {
		files, err = p.borrow(route.Home, request)
		m.label = fmt.Sprintf("/GDRDMA through rank %d", route.Home)
	}
	if err == nil {
		m.onGPU, err = p.options.Device.Map(device.OnDevice, files[0], request.Bytes, 0, request.Bytes)
	}
	if err != nil {
		m.label = ""
	} else if m.slots.IsOnGPU, m.slots.Address, m.remote.Slots = true, m.onGPU.Address, m.onGPU.Address; len(files) > 1 {
		m.slots.DMABuf, files = files[1], files[:1]
	}
	closeFiles(files)
	return err
}

func closeFiles(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// share returns a file for new memory on this GPU, and a DMA-BUF of it if that is asked for and can be had.
func (p *Proxy) share(request loan) ([]*os.File, error) {
	file, err := p.options.Device.Share(device.OnDevice, request.Bytes)
	if err != nil {
		return nil, err
	}
	p.options.Meter.Add(int64(request.Bytes))
	if lender, canLend := p.options.Device.(device.Lender); canLend && request.DMABuf {
		if mapping, err := p.options.Device.Map(device.OnDevice, file, request.Bytes, 0, request.Bytes); err == nil {
			defer mapping.Unmap()
			if dmaBuf, err := lender.DMABuf(mapping.Address, request.Bytes); err == nil {
				return []*os.File{file, dmaBuf}, nil
			}
		}
	}
	return []*os.File{file}, nil
}

func (p *Proxy) borrow(home int, request loan) ([]*os.File, error) {
	p.options.Mesh.Notify(home, loanTopic, request)
	var files []*os.File
	err := p.withLender(home, request, func(socket *net.UnixConn) error {
		control := make([]byte, unix.CmsgSpace(2*4))
		_, controlBytes, _, _, err := socket.ReadMsgUnix(make([]byte, 1), control)
		messages, _ := unix.ParseSocketControlMessage(control[:controlBytes])
		for _, message := range messages {
			fds, _ := unix.ParseUnixRights(&message)
			for _, fd := range fds {
				files = append(files, os.NewFile(uintptr(fd), "a relay's memory"))
			}
		}
		return err
	})
	if len(files) == 0 {
		return nil, errors.Join(fmt.Errorf("rank %d has lent no memory", home), err)
	}
	return files, nil
}

func (p *Proxy) handleLoan(from int, message json.RawMessage) {
	var request loan
	if json.Unmarshal(message, &request) != nil || request.Bytes <= 0 || request.Bytes > maxLoanBytes {
		return
	}
	p.directory.Lock()
	defer p.directory.Unlock()
	p.spawn(func() error {
		// A borrower that gets nothing uses host memory.
		_ = p.withLender(from, request, func(socket *net.UnixConn) error {
			files, err := p.share(request)
			defer closeFiles(files)
			var fds []int
			for _, file := range files {
				fds = append(fds, int(file.Fd()))
			}
			if err == nil {
				_, _, err = socket.WriteMsgUnix([]byte{0}, unix.UnixRights(fds...), nil)
			}
			return err
		})
		return nil
	})
}

// withLender runs one end of a loan's conversation.
func (p *Proxy) withLender(other int, request loan, talk func(*net.UnixConn) error) error {
	stream, err := p.options.Mesh.Open(p.ctx, other, request.Label)
	if err != nil {
		return err
	}
	defer inherit.Close(stream)
	defer context.AfterFunc(p.ctx, func() { inherit.Close(stream) })()
	return talk(stream.(*net.UnixConn))
}
