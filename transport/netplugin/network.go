package netplugin

import (
	"sync"
	"time"

	"tutti/core/fault"
	"tutti/core/plugin"
)

// network is a session with a net plugin.
type network struct {
	*session
	sends, receives, gpuReceives operations
	isend, irecv, iflush         plugin.Function

	// links counts those that are open or being made, and retired holds the closed ones that still have
	// connections. Both belong to the set-up thread.
	links   int
	retired []*link
}

func newNetwork(s *session) *network {
	function := s.table.Function
	n := &network{session: s, isend: function(netIsend), irecv: function(netIrecv), iflush: function(netIflush)}
	n.sends = operations{post: n.send, test: function(netTest)}
	n.receives = operations{post: n.receive, test: function(netTest)}
	if consumed := function(netIrecvConsumed); consumed != 0 {
		n.receives.finish = func(c *connection, t *transfer) error { return consumed.Call(c.comm, 1, t.request).Of("irecvConsumed") }
	}
	n.gpuReceives = n.receives
	n.gpuReceives.flush = n.flush
	return n
}

func (n *network) Close() { n.close() }

func (n *network) send(c *connection, t *transfer) error {
	const tag, noProfile = 0, 0
	request := plugin.Address(&n.shared.request)
	if n.hasProfiler {
		return n.isend.Call(c.comm, t.address, uintptr(t.bytes), tag, c.region, noProfile, request).Of("isend")
	}
	return n.isend.Call(c.comm, t.address, uintptr(t.bytes), tag, c.region, request).Of("isend")
}

// group lays a transfer out as a group of one, and returns its arrays.
func (n *network) group(c *connection, t *transfer) (data, sizes, regions uintptr) {
	s := n.shared
	s.data, s.size, s.region, s.tag, s.profile = t.address, uintptr(t.bytes), c.region, 0, 0
	return plugin.Address(&s.data), plugin.Address(&s.size), plugin.Address(&s.region)
}

func (n *network) receive(c *connection, t *transfer) error {
	data, sizes, regions := n.group(c, t)
	tags, request := plugin.Address(&n.shared.tag), plugin.Address(&n.shared.request)
	if n.hasProfiler {
		return n.irecv.Call(c.comm, 1, data, sizes, tags, regions, plugin.Address(&n.shared.profile), request).Of("irecv")
	}
	return n.irecv.Call(c.comm, 1, data, sizes, tags, regions, request).Of("irecv")
}

func (n *network) flush(c *connection, t *transfer) error {
	data, sizes, regions := n.group(c, t)
	return n.iflush.Call(c.comm, 1, data, sizes, regions, plugin.Address(&n.shared.request)).Of("iflush")
}

// connectionsOfLink counts both directions.
const connectionsOfLink = 2 * channels

type portKey struct {
	table plugin.Table
	port  int
}

// inUse counts the process's connections.
var inUse = struct {
	sync.Mutex
	connections map[portKey]int
}{connections: map[portKey]int{}}

// admit counts a new link. It runs on the set-up thread.
func (n *network) admit(port int) error {
	inUse.Lock()
	defer inUse.Unlock()
	key, d := portKey{n.table, port}, n.devices[port]
	if d.MaxConn > 0 && inUse.connections[key]+connectionsOfLink > d.MaxConn {
		return fault.System.Errorf("%s of %s allows %d connections, and each link takes %d", d.Name, n.Name(), d.MaxConn, connectionsOfLink)
	}
	inUse.connections[key] += connectionsOfLink
	n.links++
	return nil
}

// retire ends a link. It runs on the set-up thread.
//
// Receives cannot be cancelled, and AWS's plugin fails all of a thread's connections if one is closed with
// requests in flight. So those for frames, which never touch the slots, stay until no link is left.
func (n *network) retire(l *link) {
	l.out[forData].close(n.session, netCloseSend)
	l.in[forData].close(n.session, netCloseRecv)
	n.retired = append(n.retired, l)
	if n.links--; n.links > 0 {
		return
	}
	time.Sleep(lingering)
	for _, old := range n.retired {
		old.out[forFrames].close(n.session, netCloseSend)
		old.in[forFrames].close(n.session, netCloseRecv)
		old.mailroom.unmap()
		plugin.Free(old.greetings)
		inUse.Lock()
		inUse.connections[portKey{n.table, old.port}] -= connectionsOfLink
		inUse.Unlock()
	}
	n.retired = nil
}
