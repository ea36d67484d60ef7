package verbs

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"syscall"
	"time"

	"tutti/core/config"
	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/core/inherit"
	"tutti/transport"
	"tutti/transport/fifo"
	"tutti/transport/verbs/ibv"
)

const (
	// A link's queue pairs share linkDepth frames in each direction, but each has at least minDepth.
	linkDepth, minDepth = 256, 32
	// resolveTries is how often a peer's address is asked for. Each try takes about a second.
	resolveTries = 10
)

// setup is a link that is being made.
type setup struct {
	*link
	settings *config.Verbs
	port     *port
	mine     hello
}

func (n *network) Connect(ctx context.Context, end transport.End) (transport.Link, error) {
	stream, err := end.Open(ctx, 0)
	if err != nil {
		return nil, err
	}
	s := &setup{link: &link{slots: end.Slots, stream: stream, wake: end.Wake}, settings: &n.settings, port: n.ports[end.Port]}
	s.name = s.port.String()
	stop := context.AfterFunc(ctx, func() { _ = stream.SetDeadline(time.Now()) })
	if err = s.allocate(); err == nil {
		err = s.meet(ctx)
	}
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		s.free()
		inherit.Close(stream)
		return nil, s.blame(err)
	}
	s.watch()
	n.log.Info(diag.Net, "NET/IB : Connected %s with %d queue pairs", s.name, len(s.data))
	return s.link, nil
}

// allocate makes all that needs no peer, and describes it in mine.
func (s *setup) allocate() (err error) {
	address, err := s.port.gid()
	if err != nil {
		return err
	}
	attr := &s.port.attr
	s.mine = hello{Mark: helloMark, Lanes: uint32(s.slots.Lanes), SlotBytes: uint32(s.slots.SlotBytes), PSN: rand.Uint32N(maxNumber), Endpoint: endpoint{
		GID: address.raw, GIDIndex: uint8(address.index), LID: attr.LID, Port: uint8(s.port.Net.Port), Layer: attr.LinkLayer, Flags: attr.Flags, MTU: attr.ActiveMTU,
	}}
	copy(s.mine.Endpoint.Card[:], s.port.Name)

	access := ibv.AccessLocalWrite | ibv.AccessRemoteWrite | ibv.AccessRemoteRead
	if s.settings.RelaxesOrdering {
		access |= ibv.AccessRelaxedOrdering
	}
	if s.region, err = regions.acquire(s.port.domain, s.slots, access); err != nil {
		return err
	}
	s.mine.Slots = ibv.Remote{RemoteAddr: uint64(s.slots.Address), RKey: s.region.RKey}
	s.parts = make([]uint8, s.slots.Bytes()/s.slots.SlotBytes)
	s.splits = s.settings.SplitsMessages
	return s.allocateQueues()
}

func (s *setup) allocateQueues() (err error) {
	count := s.settings.QueuePairs
	shape := ibv.QPShape{
		Port: s.port.Net.Port, PKeyIndex: s.settings.PKeyIndex, Depth: max(minDepth, linkDepth/count), SendBytes: transport.FrameBytes, Access: ibv.AccessRemoteWrite,
	}
	if s.settings.ControlClass >= 0 {
		count++
	}
	// The flush has the last frame, and one completion.
	if s.frames, err = newFrames(s.port.domain, 2*count*shape.Depth+1); err != nil {
		return err
	}
	if s.cq, err = s.port.domain.NewCQ(count*shape.Completions() + 1); err != nil {
		return err
	}
	for i := range count {
		qp, err := s.port.domain.NewQP(s.cq, shape)
		if err != nil {
			return err
		}
		s.queues = append(s.queues, &queue{QP: qp, index: i, depth: shape.Depth, frames: s.frames.all[2*i*shape.Depth:][:2*shape.Depth]})
		if i < s.settings.QueuePairs {
			s.mine.QPs[i] = qp.Number()
			s.mine.Count++
		} else {
			s.mine.Control = qp.Number()
		}
	}
	if s.slots.IsOnGPU && !s.settings.DisableFlush {
		shape.Depth, shape.Access = 1, ibv.AccessRemoteRead
		s.flush.landed = make([]transport.Frame, 0, s.slots.Lanes*fifo.SimpleDepth)
		s.flush.qp, err = s.port.domain.NewQP(s.cq, shape)
	}
	return err
}

// meet connects the queue pairs that both ends have. It returns once the peer's can receive.
func (s *setup) meet(ctx context.Context) error {
	if err := binary.Write(s.stream, binary.LittleEndian, &s.mine); err != nil {
		return fault.Remote.Errorf("the peer has left: %v", err)
	}
	peer, err := readHello(s.stream, &s.mine)
	if err != nil {
		return err
	}
	s.name = fmt.Sprintf("%v to %v at %v", &s.mine.Endpoint, &peer.Endpoint, s.stream.RemoteAddr())
	s.peerSlots, s.data = peer.Slots, s.queues[:min(s.mine.Count, peer.Count)]
	for i, q := range s.data {
		if err := s.start(ctx, q, peer, peer.QPs[i], s.settings.TrafficClass); err != nil {
			return err
		}
	}
	if s.mine.Control != 0 && peer.Control != 0 {
		s.control = s.queues[s.mine.Count]
		if err := s.start(ctx, s.control, peer, peer.Control, s.settings.ControlClass); err != nil {
			return err
		}
	}
	if qp := s.flush.qp; qp != nil {
		if err := s.connect(ctx, qp, &s.mine, qp.Number(), s.settings.TrafficClass); err != nil {
			return err
		}
	}
	ready := []byte{0}
	if _, err = s.stream.Write(ready); err == nil {
		_, err = io.ReadFull(s.stream, ready)
	}
	if err != nil {
		return fault.Remote.Errorf("the peer could not connect its end: %v", err)
	}
	return nil
}

func (s *setup) start(ctx context.Context, q *queue, peer *hello, number uint32, trafficClass int) error {
	for place := range q.depth {
		if err := s.expect(q, place); err != nil {
			return err
		}
	}
	return s.connect(ctx, q.QP, peer, number, trafficClass)
}

func (s *setup) connect(ctx context.Context, qp *ibv.QP, peer *hello, number uint32, trafficClass int) error {
	path := ibv.Path{
		Address: route(&s.mine.Endpoint, &peer.Endpoint, s.settings.ServiceLevel, trafficClass), MTU: min(s.mine.Endpoint.MTU, peer.Endpoint.MTU),
		PeerQP: number, PeerPSN: peer.PSN, PSN: s.mine.PSN, Timeout: uint8(s.settings.Timeout), Retries: uint8(s.settings.Retries),
	}
	for try := 1; ; try++ {
		if err := qp.Connect(path); !errors.Is(err, syscall.ETIMEDOUT) || try == resolveTries || ctx.Err() != nil {
			return err
		}
	}
}
