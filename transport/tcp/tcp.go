// Package tcp is the network that every machine has.
//
// A link has one express socket, which the proxy itself reads and writes, so that a small message costs one
// system call at each end. Longer messages go to whichever of the link's sockets has least to send. The
// others are bulk sockets, which a few carrier threads serve, so that the copying is spread over CPUs.
package tcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"tutti/core/fault"
	"tutti/core/inherit"
	"tutti/transport"
	"tutti/transport/fifo"
)

// MaxSockets bounds the bulk sockets of a link.
const MaxSockets = 64

// Options describes one rank's network.
type Options struct {
	// Carriers is the most threads to start, and Sockets the bulk sockets that this end wants for each link.
	Carriers, Sockets int
	// ExpressBytes is the longest message that always takes the express socket.
	ExpressBytes int
	// HasProxyThread says that only a thread of bell.OwnThread uses the links.
	HasProxyThread bool
}

// Network implements transport.Network.
type Network struct {
	Options
	mutex sync.Mutex
	// The first link starts these. lender is the proxy's.
	carriers []*carrier
	lender   *lender
	// sockets counts the bulk sockets, which go to the carriers in turn.
	sockets int
}

// Name implements transport.Network.
func (*Network) Name() string { return "Socket" }

// Ports implements transport.Network.
func (*Network) Ports() []transport.Port { return []transport.Port{{Name: "tcp"}} }

// Close implements transport.Network.
func (n *Network) Close() {
	for _, c := range n.carriers {
		c.stop()
	}
	n.lender.close()
}

// Connect implements transport.Network.
func (n *Network) Connect(ctx context.Context, end transport.End) (transport.Link, error) {
	first, err := end.Open(ctx, 0)
	if err != nil {
		return nil, err
	}
	count, err := n.agreeOnSockets(ctx, first)
	if err != nil {
		inherit.Close(first)
		return nil, err
	}
	sockets, errs := make([]*socket, 1+count), make([]error, 1+count)
	sockets[0], errs[0] = newSocket(first, end.Slots)
	var opening sync.WaitGroup
	for i := 1; i <= count; i++ {
		opening.Go(func() {
			errs[i] = fault.Guard(func() error {
				stream, err := end.Open(ctx, i)
				if err == nil {
					sockets[i], err = newSocket(stream, end.Slots)
				}
				return err
			})
		})
	}
	opening.Wait()
	slots := end.Slots.Lanes * fifo.SimpleDepth
	l := &link{
		expressBytes: n.ExpressBytes, sockets: sockets, express: sockets[0], wake: end.Wake,
		events: make(chan event, 2*slots), stop: make(chan struct{}),
	}
	if err = cmp.Or(errs...); err == nil {
		err = n.serve(l, slots)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// serve gives a link's bulk sockets to the carriers.
func (n *Network) serve(l *link, slots int) error {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.HasProxyThread && n.lender == nil {
		n.lender = newLender()
	}
	l.express.lender = n.lender
	for _, s := range l.sockets[1:] {
		if len(n.carriers) < max(n.Carriers, 1) {
			c, err := startCarrier()
			if err != nil {
				return err
			}
			n.carriers = append(n.carriers, c)
		}
		b := &bulk{socket: s, link: l, queue: make(chan transport.Frame, slots)}
		l.bulk = append(l.bulk, b)
		if err := n.carriers[n.sockets%len(n.carriers)].add(b); err != nil {
			return err
		}
		n.sockets++
	}
	return nil
}

// agreeOnSockets returns the larger of the two ends' wishes.
func (n *Network) agreeOnSockets(ctx context.Context, stream transport.Stream) (int, error) {
	defer context.AfterFunc(ctx, func() { inherit.Close(stream) })()
	mine, theirs := []byte{byte(min(n.Sockets, MaxSockets))}, []byte{0}
	_, err := stream.Write(mine)
	if err == nil {
		_, err = io.ReadFull(stream, theirs)
	}
	if err != nil {
		return 0, errors.Join(context.Cause(ctx), err)
	}
	if theirs[0] > MaxSockets {
		return 0, fmt.Errorf("the peer asks for %d sockets, and the limit is %d", theirs[0], MaxSockets)
	}
	return int(max(mine[0], theirs[0])), nil
}
