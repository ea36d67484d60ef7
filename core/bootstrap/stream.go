package bootstrap

import (
	"cmp"
	"context"
	"slices"

	"tutti/core/bootstrap/switchboard"
	"tutti/core/fault"
	"tutti/core/inherit"
)

// Stream is a connection whose descriptor may also be used directly.
type Stream = switchboard.Stream

// parkedStream waits for the call of Open that claims it.
type parkedStream struct {
	label string
	conn  *switchboard.Conn
}

const (
	// maxParked bounds the streams from one peer that this rank has not asked for yet.
	maxParked     = 4096
	maxLabelBytes = 1024
)

func (p *peer) park(label string, c *switchboard.Conn) {
	p.parked = append(p.parked, parkedStream{label, c})
	p.signal()
}

// claim returns nil if no stream has the label.
func (p *peer) claim(label string) *switchboard.Conn {
	i := slices.IndexFunc(p.parked, func(s parkedStream) bool { return s.label == label })
	if i < 0 {
		return nil
	}
	c := p.parked[i].conn
	p.parked = slices.Delete(p.parked, i, i+1)
	return c
}

// Open returns a fresh stream to the rank's own call of Open with this label, which may come earlier
// or later, and which it need not wait for. The stream is a *net.UnixConn on one machine, a
// *net.TCPConn between two, and under TLS a local socket of another type. It outlives the mesh: the
// caller gives it to inherit.Close. Two calls for this rank itself get the two ends of one stream.
func (m *Mesh) Open(ctx context.Context, rank int, label string) (Stream, error) {
	if len(label) > maxLabelBytes {
		return nil, fault.Internal.Errorf("a stream's label has %d bytes, and the limit is %d", len(label), maxLabelBytes)
	}
	var c *switchboard.Conn
	var err error
	switch rank = m.real(rank); {
	case rank == m.rank:
		c, err = m.openToSelf(label)
	case rank > m.rank:
		c, err = m.dialStream(ctx, rank, label)
	default:
		err = m.await(ctx, rank, m.patience.start("connecting", 0), func(p *peer) bool { c = p.claim(label); return c != nil })
	}
	if err != nil {
		return nil, err
	}
	return c.Stream()
}

func (n *node) openToSelf(label string) (*switchboard.Conn, error) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.isClosing {
		return nil, errClosed
	}
	p := n.peer(n.rank)
	if c := p.claim(label); c != nil {
		return c, nil
	}
	one, other, err := inherit.Pair()
	if err != nil {
		return nil, err
	}
	p.park(label, switchboard.NewConn(other))
	return switchboard.NewConn(one), nil
}

// dialStream calls in the background, so that the peer's departure and the patience can end the wait.
func (n *node) dialStream(ctx context.Context, rank int, label string) (*switchboard.Conn, error) {
	calling, stop := context.WithCancel(ctx)
	var caller switchboard.Workers
	var c *switchboard.Conn
	var failure error
	n.watch(rank)
	caller.Go(func() {
		// A peer that declines has left, or has too many streams to claim first.
		made, err := n.call(calling, rank, greeting{Label: &label})
		for made == nil && err == nil {
			if err = switchboard.Pause(calling, rumourLimit); err == nil {
				made, err = n.call(calling, rank, greeting{Label: &label})
			}
		}
		n.locked(func() {
			// If the peer has gone, its departure says why.
			if c = made; !hasGone(err) && calling.Err() == nil {
				failure = explain(err, n.cards[rank].describe(rank))
			}
			n.peer(rank).signal()
		})
	})
	err := n.await(ctx, rank, n.patience.start("connecting", 0), func(*peer) bool { return c != nil || failure != nil })
	stop()
	caller.Wait()
	if c != nil {
		return c, nil
	}
	return nil, cmp.Or(err, failure)
}
