package transporttest

import (
	"context"
	"io"
	"sync"
	"testing"

	"tutti/core/inherit"
	"tutti/transport"
)

// direct is the plainest network that keeps the contract: it copies within the process.
type direct struct {
	mutex sync.Mutex
	// byAddress holds the links by the local address of their stream.
	byAddress map[string]*directLink
	// spoil, if not nil, makes each delivery go wrong.
	spoil func(to *directLink, f *transport.Frame)
}

type directLink struct {
	*direct
	slots    transport.Slots
	stream   transport.Stream
	peerAt   string
	sent     []transport.Frame
	arrived  []transport.Frame
	isClosed bool
}

func (*direct) Name() string            { return "Direct" }
func (*direct) Ports() []transport.Port { return make([]transport.Port, 2) }
func (*direct) Close()                  {}

func (d *direct) Connect(ctx context.Context, end transport.End) (transport.Link, error) {
	stream, err := end.Open(ctx, 0)
	if err != nil {
		return nil, err
	}
	near, far := stream.LocalAddr().String(), stream.RemoteAddr().String()
	l := &directLink{direct: d, slots: end.Slots, stream: stream, peerAt: far + near,
		sent: make([]transport.Frame, 0, 64), arrived: make([]transport.Frame, 0, 64)}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.byAddress[near+far] = l
	return l, nil
}

func (l *directLink) Send(f *transport.Frame) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	peer := l.byAddress[l.peerAt]
	if peer.isClosed || len(peer.arrived) >= 60 {
		return false
	}
	if f.HasMessage == 1 {
		copy(Memory(peer.slots)[l.slots.Incoming(f):], Memory(l.slots)[l.slots.Outgoing(f):][:f.Bytes])
		l.sent = append(l.sent, *f)
	}
	peer.arrived = append(peer.arrived, *f)
	if l.spoil != nil {
		l.spoil(peer, &peer.arrived[len(peer.arrived)-1])
	}
	return true
}

func (l *directLink) Progress(sink transport.Sink) (hasMoved bool, err error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for i := range l.sent {
		sink.Sent(&l.sent[i])
	}
	for i := range l.arrived {
		sink.Arrived(&l.arrived[len(l.arrived)-1-i])
	}
	hasMoved = len(l.sent)+len(l.arrived) > 0
	l.sent, l.arrived = l.sent[:0], l.arrived[:0]
	if l.byAddress[l.peerAt].isClosed {
		err = io.EOF
	}
	return hasMoved, err
}

func (*directLink) IsDrained() bool { return true }
func (*directLink) Descriptor() int { return -1 }

func (l *directLink) Close() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.isClosed = true
	inherit.Close(l.stream)
}

func TestSoundNetworkPasses(t *testing.T) {
	d := &direct{byAddress: map[string]*directLink{}}
	Run(t, func(*testing.T) transport.Network { return d })
}

func TestFaultsAreSeen(t *testing.T) {
	for name, spoil := range map[string]func(*directLink, *transport.Frame){
		"changed frame":  func(_ *directLink, f *transport.Frame) { f.Note[1]++ },
		"repeated frame": func(to *directLink, f *transport.Frame) { to.arrived = append(to.arrived, *f) },
		"wrong byte":     func(to *directLink, f *transport.Frame) { Memory(to.slots)[to.slots.Incoming(f)+int(f.Bytes/2)]++ },
		"stray write":    func(to *directLink, _ *transport.Frame) { Memory(to.slots)[to.slots.Bytes()-1] = 0 },
	} {
		d := &direct{byAddress: map[string]*directLink{}, spoil: spoil}
		if connected(t, [2]transport.Network{d, d}, 2, 1<<10).exchange(8, 0) == nil {
			t.Errorf("a %s passes", name)
		}
	}
}
