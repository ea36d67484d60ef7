package transporttest

import (
	"context"
	"errors"
	"net"
	"sync"
	"testing"

	"tutti/core/inherit"
	"tutti/transport"
)

func check(t *testing.T, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// Ends returns the two ends of a link on port 0, each with slots of its own. Their streams are on loopback.
func Ends(t *testing.T, lanes, slotBytes int) (ends [2]transport.End) {
	s := &streams{unclaimed: map[int]transport.Stream{}}
	t.Cleanup(s.close)
	for i := range ends {
		ends[i] = transport.End{Slots: NewSlots(t, lanes, slotBytes), IsFirst: i == 0, Open: s.open, Wake: func() {}}
	}
	return ends
}

// Connect connects both ends at once, each through its network.
func Connect(ctx context.Context, networks [2]transport.Network, ends [2]transport.End) (links [2]transport.Link, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var failures [2]error
	var both sync.WaitGroup
	for i := range ends {
		both.Go(func() {
			if links[i], failures[i] = networks[i].Connect(ctx, ends[i]); failures[i] != nil {
				cancel()
			}
		})
	}
	both.Wait()
	err = errors.Join(failures[:]...)
	for i, link := range links {
		if err != nil && failures[i] == nil {
			link.Close()
		}
	}
	return links, err
}

// streams makes a pair when one end opens an index, and keeps the other half for the other end.
type streams struct {
	mutex     sync.Mutex
	unclaimed map[int]transport.Stream
}

func (s *streams) open(_ context.Context, index int) (transport.Stream, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if stream, isMade := s.unclaimed[index]; isMade {
		delete(s.unclaimed, index)
		return stream, nil
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	near, err := net.DialTCP("tcp4", nil, listener.Addr().(*net.TCPAddr))
	if err != nil {
		return nil, err
	}
	far, err := listener.AcceptTCP()
	if err != nil {
		near.Close()
		return nil, err
	}
	inherit.Deny(near)
	inherit.Deny(far)
	s.unclaimed[index] = far
	return near, nil
}

func (s *streams) close() {
	for _, stream := range s.unclaimed {
		inherit.Close(stream)
	}
}
