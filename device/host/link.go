package host

import (
	"time"

	"golang.org/x/sys/unix"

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
}

// link is this rank's side of a pair of inboxes.
type link struct {
	peer          int
	inbox, outbox *fifo.Header
	// pipes is indexed by traffic and then by 1 for receiving.
	collective, exchange [2]pipe
	sends, receives      uint32
	receiveNotes         [fifo.NoteDepth]status.Note
}

func (l *link) connect(peer int, addresses fifo.Link, geometry fifo.Geometry) {
	l.peer, l.inbox, l.outbox = peer, At[fifo.Header](addresses.Inbox), At[fifo.Header](addresses.Outbox)
	pipes := func(traffic fifo.Class) [2]pipe {
		class := traffic.With(fifo.Simple)
		offset, slotBytes := uintptr(geometry.Offset(class)), geometry.SlotBytes[class]
		return [2]pipe{
			{link: l, class: class, isSend: true, slots: addresses.Outbox + offset, slotBytes: slotBytes},
			{link: l, class: class, slots: addresses.Inbox + offset, slotBytes: slotBytes},
		}
	}
	l.collective, l.exchange = pipes(fifo.Collective), pipes(fifo.Exchange)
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

// isReady reports whether a send has a free slot, or a receive has arrived.
func (m message) isReady() bool {
	if m.isSend {
		return int32(m.number-uint32(m.inbox.Consumed[m.class].Load())) < fifo.SimpleDepth
	}
	return m.ready(m.inbox).Flag.Load() == m.flag
}

// signal tells the peer that this rank is done with the slot.
func (m message) signal() {
	if m.isSend {
		m.ready(m.outbox).Flag.Store(m.flag)
	} else {
		m.outbox.Consumed[m.class].Store(uint64(m.number + 1))
	}
}

// backOff pauses after a number of failed polls. It yields first, as the peer may need this CPU, and
// sleeps once the wait is long. It reports whether the wait is long enough to count as a stall.
func backOff(polls int) bool {
	const spins, yields = 200, 2000
	switch {
	case polls < spins:
	case polls < spins+yields:
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	default:
		_ = unix.Nanosleep(&unix.Timespec{Nsec: int64(min(polls-spins-yields, 1000)) * 1000}, nil)
		return true
	}
	return false
}

// stall is how long a wait has lasted.
type stall struct {
	since, reported time.Time
	departures      uint64
}

// persist follows each failed poll of a stalled wait, as its twin in the kernels does. False ends the wait.
func (e *executor) persist(s *stall, l *link) bool {
	now := time.Now()
	if s.since.IsZero() {
		*s = stall{since: now, reported: now}
	}
	if now.Sub(s.reported) >= status.ReportInterval {
		s.reported = now
		e.record.Report(l.peer, status.Wait{For: now.Sub(s.since), Departures: s.departures})
		e.compareNotes(l.peer, l.receiveNotes[:], l.inbox.Sends[:])
		e.compareNotes(l.peer, e.callNotes[:], l.inbox.Calls[:])
		s.departures = e.record.Departures.Load()
	}
	return e.record.Command() == status.Proceed
}

// compareNotes reports the oldest call on which two ranks disagree.
func (e *executor) compareNotes(peer int, mine, theirs []status.Note) {
	oldest := ^uint32(0)
	for i := range mine {
		if d, differs := status.Compare(&mine[i], &theirs[i]); differs && d.Number <= oldest {
			oldest = d.Number
			e.record.Mismatches[peer].Mine.Store(d.Number, d.Mine)
			e.record.Mismatches[peer].Theirs.Store(d.Number, d.Theirs)
		}
	}
}

func (e *executor) await(m message) bool {
	var s stall
	for polls := 0; !m.isReady(); polls++ {
		if backOff(polls) && !e.persist(&s, m.link) {
			return false
		}
	}
	return true
}
