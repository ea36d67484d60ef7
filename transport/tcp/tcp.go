// Package tcp is the network that every machine has.
//
// A link has one express socket, which the proxy itself reads and writes without ever blocking, so that
// a small message costs one system call at each end. Longer messages go to whichever of several bulk
// sockets is free. Each of those has a goroutine for each direction, which spreads the copying over CPUs.
package tcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"tutti/core/fault"
	"tutti/core/inherit"
	"tutti/graph/topo"
	"tutti/transport"
)

// MaxSockets bounds the bulk sockets of a link.
const MaxSockets = 64

// Network implements transport.Network.
type Network struct {
	// Sockets is the number of bulk sockets that this end wants for each link. Zero leaves it open.
	Sockets int
	// ExpressBytes is the longest message that takes the express socket.
	ExpressBytes int
}

// Name implements transport.Network.
func (Network) Name() string { return "Socket" }

// Ports implements transport.Network.
func (Network) Ports() []transport.Port {
	return []transport.Port{{Net: topo.Net{Name: "tcp"}}}
}

// Close implements transport.Network.
func (Network) Close() {}

// Connect implements transport.Network.
func (n Network) Connect(ctx context.Context, end transport.End) (transport.Link, error) {
	first, err := end.Open(ctx, 0)
	if err != nil {
		return nil, err
	}
	sockets, err := n.agreeOnSockets(ctx, first, end.Slots.Lanes)
	if err != nil {
		inherit.Close(first)
		return nil, err
	}
	l := &link{expressBytes: n.ExpressBytes}
	if l.express, err = newExpress(first, end.Slots); err != nil {
		return nil, err
	}
	streams, errs := make([]transport.Stream, sockets), make([]error, sockets)
	var opening sync.WaitGroup
	for i := range streams {
		opening.Go(func() {
			errs[i] = fault.Guard(func() (err error) { streams[i], err = end.Open(ctx, 1+i); return err })
		})
	}
	opening.Wait()
	l.bulk = startBulk(streams, end)
	for _, err := range errs {
		if err != nil {
			l.Close()
			return nil, err
		}
	}
	return l, nil
}

// agreeOnSockets returns the larger of the two ends' wishes, or if neither has one what suits the lanes.
func (n Network) agreeOnSockets(ctx context.Context, stream transport.Stream, lanes int) (int, error) {
	defer context.AfterFunc(ctx, func() { inherit.Close(stream) })()
	mine, theirs := []byte{byte(min(n.Sockets, MaxSockets))}, []byte{0}
	_, err := stream.Write(mine)
	if err == nil {
		_, err = io.ReadFull(stream, theirs)
	}
	switch sockets := int(max(mine[0], theirs[0])); {
	case err != nil:
		return 0, errors.Join(context.Cause(ctx), err)
	case sockets > MaxSockets:
		return 0, fmt.Errorf("the peer asks for %d sockets, and the limit is %d", sockets, MaxSockets)
	case sockets > 0:
		return sockets, nil
	}
	return min(max(lanes, 2), 4), nil
}

// descriptorOf returns -1 for a stream that is closed.
func descriptorOf(stream transport.Stream) int {
	descriptor := -1
	if raw, err := stream.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { descriptor = int(fd) })
	}
	return descriptor
}

type link struct {
	expressBytes int
	express      *express
	bulk         *bulk
}

func (l *link) Send(f *transport.Frame) bool {
	if int(f.Bytes) > l.expressBytes {
		return l.bulk.send(f)
	}
	return l.express.send(f)
}

func (l *link) Progress(sink transport.Sink) (bool, error) {
	hasMoved := l.bulk.progress(sink)
	hasMoved = l.express.progress(sink) || hasMoved
	for _, err := range [...]error{l.express.failure, l.bulk.failure} {
		if err != nil && !errors.Is(err, io.EOF) {
			return hasMoved, err
		}
	}
	if l.express.failure != nil && l.bulk.failure != nil {
		return hasMoved, io.EOF
	}
	return hasMoved, nil
}

func (l *link) IsDrained() bool { return l.express.isDrained() && l.bulk.isDrained() }

func (l *link) Descriptor() int { return l.express.fd }

func (l *link) Close() {
	inherit.Close(l.express.socket)
	l.bulk.close()
}
