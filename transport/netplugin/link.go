package netplugin

import (
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"tutti/core/fault"
	"tutti/core/inherit"
	"tutti/core/plugin"
	"tutti/transport"
)

// Each direction has two connections. A plugin matches receives to sends by their order alone, so frames go
// to receives that are always posted, and tell the receiver which slot to post for each message.
//
// Nothing is sent before its receive has been posted. libfabric's TCP provider keeps early messages in one list
// for all of a process's endpoints, so that one communicator could get another's.
const (
	forFrames = iota
	forData
	channels
)

const (
	// watchPeriod is how often a link looks whether its peer has gone.
	watchPeriod = 2 * time.Millisecond
	// lingering is how long connections outlast the stream, so that the peer has stopped sending to them. A
	// plugin may blame a failed send on any connection that shares its completion queue.
	lingering = 5 * watchPeriod
	// grace is how long news by one way waits for news by the other: a plugin's error for the stream's end,
	// which would explain it, and that for the last messages.
	grace = 50 * time.Millisecond
)

type link struct {
	network *network
	port    int
	slots   transport.Slots
	// encloses is set if both ends' slots are in host memory.
	encloses  bool
	out, in   [channels]queue
	mailroom  *mailroom
	greetings *greetings

	// Counts of frames: those that Send has taken, how many it had when a receipt was last asked for, how
	// many of them the peer has confirmed, and those reported as Arrived.
	taken, asked, confirmed, arrived uint32
	owesReceipt                      bool
	// room counts the receives that the peer has posted for envelopes, and told is the last header's posted.
	room uint32
	told [channels]uint32

	// stream carries nothing once the link is made. Its end tells of the peer's, which a plugin may not.
	stream              transport.Stream
	watched             [1]unix.PollFd
	lastWatch, endsFrom time.Time
	hasPeerGone         bool
	// After a failure the plugin is not called again. The verdict is what Progress returns.
	failure, verdict error
}

func (l *link) Descriptor() int { return -1 }

func (l *link) Send(f *transport.Frame) bool {
	isEnclosed := f.Bytes == 0 || l.encloses && f.Bytes <= maxEnclosed
	data := &l.out[forData]
	if !l.canMail() || !isEnclosed && data.isFull() {
		return false
	}
	l.taken++
	if isEnclosed {
		l.mail(enclosing, f)
	} else if l.mail(announcing, f) {
		data.push(transfer{frame: *f, address: l.slots.Address + uintptr(l.slots.Outgoing(f)), bytes: int(f.Bytes)})
	}
	return true
}

// canMail keeps the last of the peer's receives for an envelope that gives it room to answer.
func (l *link) canMail() bool {
	frames := &l.out[forFrames]
	room := int32(l.room - frames.taken)
	return !frames.isFull() && (room > 1 || room == 1 && l.in[forFrames].posted != l.told[forFrames])
}

// isPeerWaiting reports whether the peer has yet to hear of a receive for data, or of half of those for envelopes.
func (l *link) isPeerWaiting() bool {
	frames := &l.in[forFrames]
	untold, unused := frames.posted-l.told[forFrames], l.told[forFrames]-frames.popped
	return l.in[forData].posted != l.told[forData] || untold > 0 && untold >= unused
}

// mail needs canMail. It returns false if the link is ending.
func (l *link) mail(purpose uint32, f *transport.Frame) bool {
	if l.isEnding() {
		return false
	}
	frames := &l.out[forFrames]
	e := &l.mailroom.out[frames.taken%maxRequests]
	l.told = [channels]uint32{l.in[forFrames].posted, l.in[forData].posted}
	e.header = header{frame: *f, purpose: purpose, arrived: l.arrived, posted: l.told}
	t := transfer{address: plugin.Address(e), bytes: e.bytes()}
	if purpose == enclosing {
		t.frame = *f
		if f.Bytes > 0 {
			copy(e.enclosed[:], hostBytes(l.slots, l.slots.Outgoing(f), f))
		}
	}
	frames.push(t)
	l.failure = frames.start()
	return l.failure == nil
}

// IsDrained asks the peer, since a plugin may call a send complete while it is still in this machine.
func (l *link) IsDrained() bool {
	if l.confirmed == l.taken {
		return true
	}
	if l.asked != l.taken && l.canMail() {
		l.asked = l.taken
		l.mail(asking, &transport.Frame{})
	}
	return false
}

func (l *link) Progress(sink transport.Sink) (hasMoved bool, err error) {
	if l.verdict != nil {
		return false, l.verdict
	}
	if l.failure == nil {
		before := l.steps()
		if err := l.move(sink); err != nil {
			l.failure = err
		}
		if l.steps() != before {
			l.endsFrom = time.Time{}
			return true, nil
		}
	}
	if l.verdict == nil && l.isEnding() {
		l.verdict = l.judge()
	}
	return false, l.verdict
}

// steps changes whenever a transfer moves on.
func (l *link) steps() (sum uint32) {
	for channel := range channels {
		out, in := &l.out[channel], &l.in[channel]
		sum += out.posted + out.popped + in.posted + in.landed + in.popped
	}
	return sum
}

func (l *link) move(sink transport.Sink) error {
	if err := l.openEnvelopes(sink); err != nil {
		return err
	}
	data := &l.in[forData]
	err := data.advance()
	for t := data.oldest(); t != nil; t = data.oldest() {
		if t.bytes != int(t.frame.Bytes) {
			return fault.Remote.Errorf("a message of %d bytes has come as %d", t.frame.Bytes, t.bytes)
		}
		l.arrived++
		sink.Arrived(&t.frame)
		data.pop()
	}
	if err != nil {
		return err
	}
	for channel := range l.out {
		out := &l.out[channel]
		if err := out.advance(); err != nil {
			return err
		}
		for t := out.oldest(); t != nil; t = out.oldest() {
			if t.frame.HasMessage != 0 {
				sink.Sent(&t.frame)
			}
			out.pop()
		}
	}
	if isAnswer := l.owesReceipt && data.isEmpty(); (isAnswer || l.isPeerWaiting()) && l.canMail() {
		l.owesReceipt = l.owesReceipt && !isAnswer
		l.mail(receipt, &transport.Frame{})
	}
	return nil
}

// expectEnvelopes queues a receive for each free place in the mailroom.
func (l *link) expectEnvelopes() {
	for frames := &l.in[forFrames]; !frames.isFull(); {
		frames.push(transfer{address: plugin.Address(&l.mailroom.in[frames.taken%maxRequests]), bytes: envelopeBytes})
	}
}

// openEnvelopes deals with those that have come, even if the plugin has failed after them.
func (l *link) openEnvelopes(sink transport.Sink) error {
	frames, data := &l.in[forFrames], &l.in[forData]
	l.expectEnvelopes()
	failure := frames.advance()
	for t := frames.oldest(); t != nil && !data.isFull(); t = frames.oldest() {
		e := &l.mailroom.in[frames.popped%maxRequests]
		if err := e.check(t.bytes, l.slots); err != nil {
			l.verdict = fault.Remote.Errorf("%v", err)
			return l.verdict
		}
		l.confirmed, l.room, l.out[forData].cleared = e.arrived, e.posted[forFrames], e.posted[forData]
		switch f := &e.frame; e.purpose {
		case enclosing:
			if f.Bytes > 0 {
				copy(hostBytes(l.slots, l.slots.Incoming(f), f), e.enclosed[:])
			}
			l.arrived++
			sink.Arrived(f)
		case announcing:
			data.push(transfer{frame: *f, address: l.slots.Address + uintptr(l.slots.Incoming(f)), bytes: int(f.Bytes)})
		case asking:
			l.owesReceipt = true
		}
		frames.pop()
	}
	return failure
}

func (l *link) isEnding() bool {
	if !l.hasPeerGone && time.Since(l.lastWatch) >= watchPeriod {
		l.lastWatch, l.hasPeerGone = time.Now(), l.hasStreamEnded()
	}
	return l.hasPeerGone || l.failure != nil
}

// judge says why a link on which nothing moves has ended, or nil if it is too early to say.
func (l *link) judge() error {
	if l.endsFrom.IsZero() {
		l.endsFrom = time.Now()
	}
	isClear := l.hasPeerGone && l.failure != nil
	switch {
	case !isClear && time.Since(l.endsFrom) < grace:
		return nil
	case l.hasPeerGone:
		return io.EOF
	}
	return fmt.Errorf("%s of %s: %w", l.network.devices[l.port].Name, l.network.Name(), l.failure)
}

func (l *link) hasStreamEnded() bool {
	count, err := unix.Poll(l.watched[:], 0)
	return err == nil && count > 0
}

func (l *link) Close() {
	if l.stream != nil {
		inherit.Close(l.stream)
	}
	// Plugins warn of the receives that are still posted.
	l.network.setUp.run(func() { plugin.Quietly(func() { l.network.retire(l) }) })
}
