package proxy

import (
	"errors"
	"io"
	"sync/atomic"

	"tutti/core/status"
	"tutti/device/host"
	"tutti/transport"
	"tutti/transport/bell"
	"tutti/transport/fifo"
)

// way is a link's connection through one port.
type way struct {
	transport.Link
	// isWatched says that the bell has its descriptor. isDue asks for a Progress.
	isWatched bool
	isDue     atomic.Bool
	hasEnded  bool
}

// link is the proxy's side of a fifo.Remote.
type link struct {
	fifo.Use
	// hasMemory is closed once memory and lanes are set, or the link has ended without them.
	hasMemory   chan struct{}
	memory      *memory
	lanes       []lane
	isConnected atomic.Bool
	ending      atomic.Pointer[ending]
	// record is the executor's. It is set before the first message.
	record atomic.Pointer[status.Record]

	// The rest is the polling thread's. A link has either ways or a team.
	ways []*way
	team transport.Team
	// frame is the one being sent, and turn counts the messages, which take the ways in turn.
	frame transport.Frame
	turn  uint
	// unsent counts the messages that are not yet reported as sent. isBlocked says that a frame was refused.
	unsent    int
	isBlocked bool
	// noted is the last note that was sent. nextLane is the team's.
	noted    status.Words
	nextLane int
}

// lane holds counts of messages. They wrap, so only their differences mean anything.
type lane struct {
	inbox, outbox *fifo.Header
	// taken were given to the network, which has reported sent of them. credit were consumed by the peer.
	taken, sent, credit uint32
	// arrived have come. told is the count of consumed ones that the peer was last given.
	arrived, told uint32
	// isStreaming says that the latest one was long, so that more are likely to wait for its slot.
	isStreaming bool
}

const streamingBytes = 32 << 10

func (l *link) attach(m *memory) {
	l.memory, l.lanes = m, make([]lane, l.Lanes)
	onHost := fifo.Remote{Headers: m.pinned.OnHost}
	for i := range l.lanes {
		inbox, outbox := onHost.Boxes(i)
		l.lanes[i].inbox, l.lanes[i].outbox = host.At[fifo.Header](inbox), host.At[fifo.Header](outbox)
	}
}

func (n *lane) consumed() uint32 { return uint32(n.outbox.Consumed[fifo.RemoteClass].Load()) }

// peek describes a message if the executor has released it.
func (n *lane) peek(number uint32, f *transport.Frame) (label fifo.Label, isReady bool) {
	ready := &n.outbox.Ready[fifo.RemoteClass][number%fifo.SimpleDepth]
	flag := ready.Flag.Load()
	if uint32(flag>>32) != number+1 {
		return 0, false
	}
	label = n.outbox.Labels[number%fifo.SimpleDepth]
	f.HasMessage, f.Number, f.Bytes, f.Flag, f.Scale = 1, number, uint32(label.Bytes()), flag, ready.Scale
	return label, true
}

// isCreditDue reports whether a credit should travel alone. Most ride on a message, so that a small
// call takes one send each way. The peer's next step may need any number of slots, so an idle proxy owes none.
func (n *lane) isCreditDue(consumed uint32, isIdle bool) bool {
	return consumed != n.told && (isIdle || n.isStreaming || n.arrived-n.told >= fifo.SimpleDepth-1)
}

// send passes on what the executor has written: one frame of each lane, so that none starves.
func (l *link) send(isIdle bool) (hasMoved bool) {
	if l.isBlocked = false; l.ending.Load() != nil {
		return l.discard()
	} else if l.team != nil {
		return l.reduce()
	}
	for i := range l.lanes {
		n, f := &l.lanes[i], &l.frame
		*f = transport.Frame{Lane: uint16(i), Credit: n.consumed()}
		if _, isReady := n.peek(n.taken, f); !isReady && !n.isCreditDue(f.Credit, isIdle) {
			continue
		}
		if f.HasMessage != 0 {
			f.Note = l.nextNote(i)
		}
		if w := l.ways[l.turn%uint(len(l.ways))]; w.hasEnded || !w.Send(f) {
			l.isBlocked = true
			continue
		}
		n.told, n.taken, hasMoved = f.Credit, n.taken+uint32(f.HasMessage), true
		l.turn, l.unsent = l.turn+uint(f.HasMessage), l.unsent+int(f.HasMessage)
		if f.Note != (status.Words{}) {
			l.noted = f.Note
		}
	}
	return hasMoved
}

// nextNote returns what rides on a lane's message, or zeros: the next transfer's note, or the latest collective's.
func (l *link) nextNote(lane int) (next status.Words) {
	if l.IsExchange {
		// Each transfer has a message in the first lane, and its note is written before that.
		if note := l.lanes[0].outbox.Sends.At(l.noted.Number() + 1).Words(); lane == 0 && note.Number() == l.noted.Number()+1 {
			return note
		}
		return next
	}
	for last := l.noted; ; next = last {
		note := l.record.Load().Calls.At(last.Number() + 1).Words()
		if !note.IsAfter(last) {
			return next
		}
		last = note
	}
}

// heard returns the peer's notes of the link's traffic.
func (l *link) heard() *status.Notes {
	if l.IsExchange {
		return &l.lanes[0].inbox.Sends
	}
	return &l.lanes[0].inbox.Calls
}

// reduce hands the switch a call's slices in their order, which is the same on every node.
func (l *link) reduce() (hasMoved bool) {
	// Once its result is consumed, both of a message's slots are free.
	for i := range l.lanes {
		l.lanes[i].grant(l.lanes[i].consumed())
	}
	for ; ; hasMoved = true {
		n, f := &l.lanes[l.nextLane], &l.frame
		*f = transport.Frame{Lane: uint16(l.nextLane)}
		label, isReady := n.peek(n.taken, f)
		if !isReady {
			return hasMoved
		}
		if elements, fold := label.Arithmetic(); f.Bytes == 0 {
			l.Sent(f)
			l.Arrived(f)
		} else if l.isBlocked = !l.team.Reduce(f, elements, fold); l.isBlocked {
			return hasMoved
		}
		n.taken, l.unsent, l.nextLane = n.taken+1, l.unsent+1, label.NextLane()
	}
}

// discard counts the messages of a link that has ended as sent. As within a node, a call then fails
// only if it waits for the peer.
func (l *link) discard() (hasMoved bool) {
	for i := range l.lanes {
		n, f := &l.lanes[i], &l.frame
		if _, isReady := n.peek(n.taken, f); isReady {
			n.taken, l.unsent = n.taken+1, l.unsent+1
		}
		for f.Lane = uint16(i); n.sent != n.taken; hasMoved = true {
			l.Sent(f)
		}
	}
	return hasMoved
}

// abandon stops the ways of a link that has ended from ringing the bell.
func (l *link) abandon(b *bell.Bell) {
	for _, w := range l.ways {
		w.abandon(b)
	}
}

func (w *way) abandon(b *bell.Bell) {
	if w.isWatched {
		b.Ignore(w.Descriptor())
	}
	w.isWatched, w.hasEnded = false, true
}

func (n *lane) grant(credit uint32) {
	if int32(credit-n.credit) > 0 {
		n.credit = credit
		n.inbox.Consumed[fifo.RemoteClass].Store(uint64(credit))
	}
}

// Sent implements transport.Sink.
func (l *link) Sent(f *transport.Frame) {
	l.unsent, l.lanes[f.Lane].sent = l.unsent-1, l.lanes[f.Lane].sent+1
	l.record.Load().Sent[f.Lane].Add(1)
}

// Arrived implements transport.Sink.
func (l *link) Arrived(f *transport.Frame) {
	n := &l.lanes[f.Lane]
	if l.team == nil {
		n.grant(f.Credit)
	}
	if f.Note != (status.Words{}) {
		l.heard().Put(f.Note)
	}
	if f.HasMessage != 0 {
		n.arrived, n.isStreaming = n.arrived+1, f.Bytes >= streamingBytes
		ready := &n.inbox.Ready[fifo.RemoteClass][f.Number%fifo.SimpleDepth]
		ready.Scale = f.Scale
		ready.Flag.Store(f.Flag)
	}
}

// progress polls the ways. With isThrifty it leaves out those that the bell would have named. An error
// ends the link.
func (l *link) progress(b *bell.Bell, isThrifty bool) (hasMoved bool, err error) {
	if l.team != nil {
		return l.team.Progress(l)
	}
	isOpen := false
	for _, w := range l.ways {
		isDue := w.isDue.Load() && w.isDue.Swap(false)
		if !w.hasEnded && (isDue || !isThrifty || !w.isWatched || l.unsent > 0 || l.isBlocked) {
			moved, err := w.Progress(l)
			if hasMoved = hasMoved || moved; errors.Is(err, io.EOF) {
				w.abandon(b)
			} else if err != nil {
				return hasMoved, err
			}
		}
		isOpen = isOpen || !w.hasEnded
	}
	if !isOpen {
		return hasMoved, io.EOF
	}
	return hasMoved, nil
}

// isBusy reports whether something that the executor has written has not been sent.
func (l *link) isBusy() bool {
	for i := range l.lanes {
		if _, isReady := l.lanes[i].peek(l.lanes[i].taken, &l.frame); isReady {
			return true
		}
	}
	return l.unsent > 0
}

func (l *link) disconnect() {
	if closeWays(l.ways); l.team != nil {
		l.team.Close()
	}
}
