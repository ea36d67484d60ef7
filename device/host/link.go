package host

import (
	"tutti/core/status"
	"tutti/transport/fifo"
)

// pipe is one Simple FIFO from or to a peer.
type pipe struct {
	*link
	class  fifo.Class
	isSend bool
	// slots is the address of the first slot, and next the number of the next message.
	slots     uintptr
	slotBytes int
	next      uint32
	// credit is the last count seen of the messages that the peer has consumed.
	credit uint32
}

// link is this rank's side of a pair of inboxes.
type link struct {
	seat          int
	isRemote      bool
	inbox, outbox *fifo.Header
	// Each traffic's pipes are indexed by 1 for receiving. On a remote link, only one traffic's are used.
	collective, exchange [2]pipe
	sends, receives      uint32
	receiveNotes         *status.Notes
}

func (l *link) pipes(class fifo.Class, incoming, outgoing uintptr, slotBytes int) [2]pipe {
	return [2]pipe{
		{link: l, class: class, isSend: true, slots: outgoing, slotBytes: slotBytes},
		{link: l, class: class, slots: incoming, slotBytes: slotBytes},
	}
}

func localLink(seat int, addresses fifo.Link, geometry fifo.Geometry) *link {
	l := &link{seat: seat, inbox: At[fifo.Header](addresses.Inbox), outbox: At[fifo.Header](addresses.Outbox), receiveNotes: new(status.Notes)}
	pipes := func(traffic fifo.Class) [2]pipe {
		class := traffic.With(fifo.Simple)
		offset := uintptr(geometry.Offset(class))
		return l.pipes(class, addresses.Incoming+offset, addresses.Outgoing+offset, geometry.SlotBytes[class])
	}
	l.collective, l.exchange = pipes(fifo.Collective), pipes(fifo.Exchange)
	return l
}

func remoteLink(seat int, remote fifo.Remote) *link {
	inbox, outbox := remote.Boxes(0)
	incoming, outgoing := remote.SlotsOf(0)
	l := &link{seat: seat, isRemote: true, inbox: At[fifo.Header](inbox), outbox: At[fifo.Header](outbox)}
	l.collective = l.pipes(fifo.RemoteClass, incoming, outgoing, remote.SlotBytes)
	l.exchange, l.receiveNotes = l.collective, &l.outbox.Calls
	return l
}

// message is one message of a call.
type message struct {
	*pipe
	number uint32
	flag   uint64
}

// take returns the next message, of the call with this hash and number.
func (p *pipe) take(hash, call uint32) message {
	p.next++
	return message{p, p.next - 1, fifo.Flag(p.next-1, hash, call)}
}

func (m message) ready(header *fifo.Header) *fifo.Ready {
	return &header.Ready[m.class][m.number%fifo.SimpleDepth]
}

func (m message) slot(bytes int) []byte {
	return bytesAt(m.slots+uintptr(int(m.number%fifo.SimpleDepth)*m.slotBytes), bytes)
}

// fill writes a send's data.
func (m message) fill(data []byte) {
	if slot := m.slot(len(data)); !m.isRemote && len(data) >= minStreamedMessage {
		stream(slot, data)
	} else {
		copy(slot, data)
	}
}

// isReady reports whether a send has a free slot, or a receive has arrived.
func (m message) isReady() bool {
	if !m.isSend {
		return m.ready(m.inbox).Flag.Load() == m.flag
	}
	if int32(m.number-m.credit) >= fifo.SimpleDepth {
		m.credit = uint32(m.inbox.Consumed[m.class].Load())
	}
	return int32(m.number-m.credit) < fifo.SimpleDepth
}

// signal tells the peer that this rank is done with the slot.
func (e *executor) signal(m message, label fifo.Label) {
	word, value := &m.outbox.Consumed[m.class], uint64(m.number+1)
	if m.isSend {
		word, value = &m.ready(m.outbox).Flag, m.flag
	}
	if !m.isRemote {
		status.Publish(word, value)
		return
	}
	if m.isSend {
		m.outbox.Labels[m.number%fifo.SimpleDepth] = label
		e.remoteSends++
	}
	// The look at whether the proxy sleeps must not pass this.
	word.Store(value)
}
