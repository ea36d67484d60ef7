package netplugin

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"tutti/core/fault"
	"tutti/core/plugin"
	"tutti/transport"
)

// greeting is all that the ends tell each other. Its size is fixed.
type greeting struct {
	Handles [channels]handle
	IsOnGPU bool
}

type greetings struct{ mine, theirs greeting }

func (n *network) Connect(ctx context.Context, end transport.End) (transport.Link, error) {
	if err := n.check(end.Port, end.Slots); err != nil {
		return nil, err
	}
	room, err := mapMailroom()
	if err != nil {
		return nil, err
	}
	if err := n.setUp.do(func() error { return n.admit(end.Port) }); err != nil {
		room.unmap()
		return nil, err
	}
	l := &link{network: n, port: end.Port, slots: end.Slots, mailroom: room, greetings: plugin.New[greetings]()}
	for channel := range channels {
		l.out[channel] = queue{session: n.session, operations: n.sends, isGated: channel == forData}
		l.in[channel] = queue{session: n.session, operations: n.receives}
	}
	if end.Slots.IsOnGPU {
		l.in[forData].operations = n.gpuReceives
	}
	if err := l.connect(ctx, end); err != nil {
		l.Close()
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return nil, fmt.Errorf("connecting through %s of %s: %w", n.devices[end.Port].Name, n.Name(), err)
	}
	return l, nil
}

func (l *link) connect(ctx context.Context, end transport.End) error {
	if err := l.openStream(ctx, end); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = l.stream.SetDeadline(time.Unix(1, 0)) })()

	n, mine, theirs := l.network, &l.greetings.mine, &l.greetings.theirs
	var listeners [channels]uintptr
	defer n.setUp.run(func() {
		for _, listener := range listeners {
			if listener != 0 {
				n.call(netCloseListen, listener)
			}
		}
	})
	err := n.setUp.do(func() (err error) {
		for channel := 0; channel < channels && err == nil; channel++ {
			listeners[channel], err = n.listen(l.port, &mine.Handles[channel])
		}
		return err
	})
	if err != nil {
		return err
	}
	mine.IsOnGPU = l.slots.IsOnGPU
	if err := l.swap(mine, theirs); err != nil {
		return err
	}
	l.encloses = !mine.IsOnGPU && !theirs.IsOnGPU
	if err := l.meet(ctx, listeners); err != nil {
		return err
	}
	if err := n.setUp.do(l.register); err != nil {
		return err
	}
	l.expectEnvelopes()
	frames := &l.in[forFrames]
	if err := l.retry(ctx, func() (bool, error) { err := frames.start(); return frames.posted >= leastRoom, err }); err != nil {
		return err
	}
	// Neither end has a link unless both have.
	l.told[forFrames] = frames.posted
	return l.swap(frames.posted, &l.room)
}

// leastRoom is the fewest receives for envelopes with which a receipt does not call for another.
const leastRoom = 4

func (l *link) openStream(ctx context.Context, end transport.End) error {
	stream, err := end.Open(ctx, 0)
	if err != nil {
		return err
	}
	l.stream = stream
	raw, err := stream.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(func(fd uintptr) { l.watched[0] = unix.PollFd{Fd: int32(fd), Events: unix.POLLRDHUP} })
}

var errGivenUp = fault.Remote.Errorf("the peer has given up")

func (l *link) swap(mine, theirs any) error {
	err := binary.Write(l.stream, binary.LittleEndian, mine)
	if err == nil {
		err = binary.Read(l.stream, binary.LittleEndian, theirs)
	}
	if errors.Is(err, io.EOF) {
		return errGivenUp
	}
	return err
}

// meet retries all connects and accepts together, since each may need the peer to retry another.
func (l *link) meet(ctx context.Context, listeners [channels]uintptr) error {
	return l.retry(ctx, func() (bool, error) {
		isMet := true
		for channel, listener := range listeners {
			if err := l.tryChannel(channel, listener); err != nil {
				return false, err
			}
			isMet = isMet && l.out[channel].comm != 0 && l.in[channel].comm != 0
		}
		return isMet, nil
	})
}

// retry runs a step on the set-up thread until it is done.
func (l *link) retry(ctx context.Context, step func() (isDone bool, err error)) error {
	for pause := 10 * time.Microsecond; ; pause = min(2*pause, time.Millisecond) {
		var isDone bool
		err := l.network.setUp.do(func() (err error) {
			isDone, err = step()
			return err
		})
		switch {
		case err != nil || isDone:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case l.hasStreamEnded():
			return errGivenUp
		}
		time.Sleep(pause)
	}
}

func (l *link) tryChannel(channel int, listener uintptr) (err error) {
	n, out, in := l.network, &l.out[channel], &l.in[channel]
	if out.comm == 0 {
		args := n.inContext(uintptr(l.port))
		if n.connectTakesConfig {
			args = append(args, plugin.Address(&n.shared.trafficClass))
		}
		out.comm, err = n.create("connect", fnConnect, append(args, plugin.Address(&l.greetings.theirs.Handles[channel]))...)
	}
	if in.comm == 0 && err == nil {
		in.comm, err = n.create("accept", netAccept, listener)
	}
	return err
}

func (l *link) register() error {
	for _, queues := range []*[channels]queue{&l.out, &l.in} {
		if err := queues[forFrames].register(l.network.session, plugin.Address(l.mailroom), mailroomBytes, hostMemory); err != nil {
			return err
		}
		if err := queues[forData].registerSlots(l.network.session, l.port, l.slots); err != nil {
			return err
		}
	}
	return nil
}
