package netplugin

import (
	"fmt"
	"sync"

	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/core/plugin"
	"tutti/transport"
)

const maxDevices = 1024

// session is one communicator's use of a net or CollNet plugin.
type session struct {
	dialect
	table    plugin.Table
	isSwitch bool
	options  Options
	devices  []device

	setUp thread
	// dataLock is held around each call of the data path.
	dataLock sync.Mutex
	shared   *shared
}

// shared is what the plugin reads and writes.
type shared struct {
	context      uintptr
	trafficClass int32

	// These belong to the set-up thread.
	number     int32
	properties properties

	// These are under dataLock.
	request, data, size, region, profile uintptr
	tag, isDone                          int32
	sizes                                [8]int32
}

func newSession(table plugin.Table, isSwitch bool, options Options) *session {
	s := &session{dialect: dialects[table.Version], table: table, isSwitch: isSwitch, options: options}
	s.shared, s.setUp = plugin.New[shared](), startThread(options.Enter)
	s.shared.trafficClass = int32(max(options.TrafficClass, -1))
	return s
}

// openSession needs a plugin that has been started.
func openSession(table plugin.Table, isSwitch bool, options Options) (*session, error) {
	s := newSession(table, isSwitch, options)
	if s.hasContexts {
		startLock.Lock()
		err := s.setUp.do(s.init)
		startLock.Unlock()
		if err != nil {
			s.release()
			return nil, err
		}
	}
	if err := s.setUp.do(s.listDevices); err != nil {
		s.close()
		return nil, err
	}
	for _, d := range s.devices {
		diag.Log(0).Info(diag.Net, "%s has the device %s: %d Mb/s, GPUDirect %t", s.Name(), d.Name, d.Megabits, d.GDR)
	}
	return s, nil
}

func (s *session) start() error {
	if err := s.init(); err != nil {
		return err
	}
	return s.listDevices()
}

// call reads the table afresh, since some plugins fill it in as they start.
func (s *session) call(function int, args ...uintptr) plugin.Result {
	return s.table.Function(function).Call(args...)
}

// create calls a function with one more argument, through which it returns an object.
func (s *session) create(name string, function int, args ...uintptr) (uintptr, error) {
	// Connect and accept have yet another, which asks for no offload by pointing to NULL.
	out := plugin.New[struct{ object, offload uintptr }]()
	defer plugin.Free(out)
	if err := s.call(function, append(args, plugin.Address(&out.object), plugin.Address(&out.offload))...).Of(name); err != nil {
		return 0, err
	}
	return out.object, nil
}

// inContext puts the context before the arguments, if there is one.
func (s *session) inContext(args ...uintptr) []uintptr {
	if s.hasContexts {
		return append([]uintptr{s.shared.context}, args...)
	}
	return args
}

func (s *session) init() error {
	var args []uintptr
	if s.hasContexts {
		args = append(args, plugin.Address(&s.shared.context), uintptr(s.options.CommID))
		if !s.isSwitch {
			args = append(args, plugin.Address(&s.shared.trafficClass))
		}
	}
	return s.call(fnInit, append(args, plugin.Logger(), plugin.EventSink())...).Of("init")
}

func (s *session) listDevices() error {
	s.shared.number = 0
	if err := s.call(fnDevices, plugin.Address(&s.shared.number)).Of("devices"); err != nil {
		return err
	}
	count := int(s.shared.number)
	if count < 1 || count > maxDevices {
		return fault.System.Errorf("it has %d devices", count)
	}
	for index := range count {
		s.shared.properties = properties{}
		if err := s.call(fnGetProperties, uintptr(index), plugin.Address(&s.shared.properties)).Of("getProperties"); err != nil {
			return err
		}
		d := s.shared.properties.device(index, s.dialect)
		if d.isUnpacked {
			return fault.InvalidUsage.Errorf("its device %s needs kernels to unpack what it receives (device type UNPACK), which Tutti's do not", d.Name)
		}
		s.devices = append(s.devices, d)
	}
	return nil
}

func (s *session) Name() string { return s.table.Name() }

func (s *session) Ports() []transport.Port {
	ports := make([]transport.Port, len(s.devices))
	for i, d := range s.devices {
		ports[i] = d.Port
	}
	return ports
}

// check refuses slots that a port cannot serve.
func (s *session) check(port int, slots transport.Slots) error {
	if port < 0 || port >= len(s.devices) {
		return fault.Internal.Errorf("%s has no device %d", s.Name(), port)
	}
	d := s.devices[port]
	limit := d.maxBytes
	if s.isSwitch {
		limit = d.maxReduced
	}
	switch {
	case slots.IsOnGPU && !d.GDR:
		return fault.InvalidUsage.Errorf("%s of %s cannot reach GPU memory", d.Name, s.Name())
	case uint64(slots.SlotBytes) > limit:
		return fault.InvalidUsage.Errorf("%s of %s moves at most %d bytes at once, and a slot has %d", d.Name, s.Name(), limit, slots.SlotBytes)
	}
	return nil
}

func (s *session) listen(port int, into *handle) (uintptr, error) {
	return s.create("listen", fnListen, s.inContext(uintptr(port), plugin.Address(into))...)
}

func (s *session) close() {
	if s.hasContexts {
		finalize := netFinalize
		if s.isSwitch {
			finalize = collFinalize
		}
		startLock.Lock()
		s.setUp.run(func() { s.call(finalize, s.shared.context) })
		startLock.Unlock()
	}
	s.release()
}

func (s *session) release() {
	s.setUp.stop()
	plugin.Free(s.shared)
}

// connection is a plugin's send, receive or collective comm, and the one region registered with it. Its
// methods run on a set-up thread.
type connection struct {
	comm, region uintptr
	isRegistered bool
}

func (c *connection) register(s *session, address uintptr, bytes int, kind uintptr) (err error) {
	c.region, err = s.create("regMr", fnRegMr, c.comm, address, uintptr(bytes), kind)
	c.isRegistered = err == nil
	return err
}

func (c *connection) registerSlots(s *session, port int, slots transport.Slots) (err error) {
	switch {
	case !slots.IsOnGPU:
		err = c.register(s, slots.Address, slots.Bytes(), hostMemory)
	case slots.DMABuf == nil || !s.devices[port].TakesDMABuf:
		err = c.register(s, slots.Address, slots.Bytes(), gpuMemory)
	default:
		c.region, err = s.create("regMrDmaBuf", fnRegMrDmaBuf, c.comm, slots.Address, uintptr(slots.Bytes()), gpuMemory, 0, slots.DMABuf.Fd())
		c.isRegistered = err == nil
	}
	if err != nil {
		return fmt.Errorf("registering %d bytes with %s: %w", slots.Bytes(), s.devices[port].Name, err)
	}
	return nil
}

// close may be repeated.
func (c *connection) close(s *session, function int) {
	if c.isRegistered {
		s.call(fnDeregMr, c.comm, c.region)
	}
	if c.comm != 0 {
		s.call(function, c.comm)
	}
	*c = connection{}
}
