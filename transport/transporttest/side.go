package transporttest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"tutti/transport"
	"tutti/transport/fifo"
)

// An incoming slot that is free holds blank, and an outgoing one stale. So a copy that is too long, too early or
// too late shows.
var blank, stale = []byte{0xa5}, []byte{0x5a}

const (
	maxSlotBytes = 1 << 20
	noiseStarts  = 1 << 12
)

// noise is what messages are cut from.
var noise = func() []byte {
	noise := make([]byte, maxSlotBytes+noiseStarts)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	return noise
}()

func messageOf(f *transport.Frame) []byte { return noise[f.Flag%noiseStarts:][:f.Bytes] }

func fill(memory, with []byte) {
	for done := copy(memory, with); done < len(memory); done *= 2 {
		copy(memory[done:], memory[:done])
	}
}

func isAll(memory, with []byte) bool { return bytes.Count(memory, with) == len(memory) }

// flight is the last message of a slot.
type flight struct {
	frame             transport.Frame
	isUnread, isOnWay bool
}

type lane struct {
	next, last uint32
	flights    [fifo.SimpleDepth]flight
}

// side plays the proxy at one end of a link, and checks all that the link reports. Unless that is wrong, it
// allocates nothing.
type side struct {
	link   transport.Link
	peer   *side
	slots  transport.Slots
	memory []byte
	random *rand.Rand
	lanes  []lane
	// bare holds the frames without a message. Each has its index as its Credit.
	bare     []flight
	nextBare int
	// unread and onWay count the frames that still lack their Sent, and their Arrived at the peer.
	unread, onWay int
	// offered is given to Send, and spoilt after it.
	offered transport.Frame
	isWoken atomic.Bool
	// failure is the link's error, and breach its first offence against the contract.
	failure, breach error
}

func newSide(end *transport.End, seed uint64) *side {
	s := &side{slots: end.Slots, memory: Memory(end.Slots), random: rand.New(rand.NewPCG(seed, 1)), lanes: make([]lane, end.Slots.Lanes)}
	end.Wake = func() { s.isWoken.Store(true) }
	fill(s.memory[:len(s.memory)/2], stale)
	fill(s.memory[len(s.memory)/2:], blank)
	return s
}

// plan adds messages to each lane, and frames without one.
func (s *side) plan(messages, bare int) {
	for i := range s.lanes {
		s.lanes[i].last += uint32(messages)
	}
	for range bare {
		f := s.randomFrame(s.random.IntN(len(s.lanes)), s.random.Uint32())
		f.Credit = uint32(len(s.bare))
		s.bare = append(s.bare, flight{frame: f})
	}
}

func (s *side) randomFrame(lane int, number uint32) transport.Frame {
	r := s.random
	return transport.Frame{Lane: uint16(lane), Number: number, Credit: r.Uint32(), Flag: r.Uint64(), Scale: r.Uint64(), Note: [2]uint64{r.Uint64(), r.Uint64()}}
}

func (s *side) randomSize() int {
	switch whole := s.slots.SlotBytes; s.random.IntN(8) {
	case 0:
		return 0
	case 1:
		return whole
	case 2, 3:
		return s.random.IntN(whole + 1)
	default:
		return s.random.IntN(whole>>s.random.IntN(16)+2) % (whole + 1)
	}
}

func (s *side) offer(f *flight) bool {
	s.offered = f.frame
	f.isOnWay = s.link.Send(&s.offered)
	s.offered = transport.Frame{Lane: 0xffff}
	if f.isOnWay {
		s.onWay++
	}
	return f.isOnWay
}

// send sends what is planned, as far as slots are free and the link has room.
func (s *side) send() (hasSent bool) {
	first := s.random.IntN(len(s.lanes))
	for i := range s.lanes {
		for s.sendMessage((first + i) % len(s.lanes)) {
			hasSent = true
		}
	}
	for ; s.nextBare < len(s.bare) && s.offer(&s.bare[s.nextBare]); s.nextBare++ {
		hasSent = true
	}
	return hasSent
}

func (s *side) sendMessage(index int) bool {
	l := &s.lanes[index]
	f := &l.flights[l.next%fifo.SimpleDepth]
	if l.next == l.last || f.isUnread || f.isOnWay {
		return false
	}
	if f.frame.HasMessage == 0 || f.frame.Number != l.next { // not one that was refused
		f.frame = s.randomFrame(index, l.next)
		f.frame.HasMessage, f.frame.Bytes = 1, uint32(s.randomSize())
		copy(s.memory[s.slots.Outgoing(&f.frame):], messageOf(&f.frame))
	}
	if f.isUnread = s.offer(f); f.isUnread {
		s.unread++
		l.next++
	}
	return f.isUnread
}

func (s *side) hasSentAll() bool {
	for i := range s.lanes {
		if s.lanes[i].next != s.lanes[i].last {
			return false
		}
	}
	return s.nextBare == len(s.bare)
}

func (s *side) isDone() bool { return s.hasSentAll() && s.unread == 0 && s.onWay == 0 }

func (s *side) progress() bool {
	before := s.unread + s.peer.onWay
	hasMoved, err := s.link.Progress(s)
	if !hasMoved && err == nil && before != s.unread+s.peer.onWay {
		s.accuse("Progress reported a frame, and said that nothing moved")
	}
	if s.failure == nil {
		s.failure = err
	}
	return hasMoved && err == nil
}

func (s *side) step() bool {
	hasSent := s.failure == nil && s.send()
	return s.progress() || hasSent
}

func (s *side) close() {
	if s.link != nil {
		s.link.Close()
		s.link = nil
	}
}

func (s *side) accuse(format string, args ...any) {
	if s.breach == nil {
		s.breach = fmt.Errorf(format, args...)
	}
}

// find returns nil unless the side has made a frame just like f.
func (s *side) find(f *transport.Frame) (found *flight) {
	if f.HasMessage == 0 && int(f.Credit) < len(s.bare) {
		found = &s.bare[f.Credit]
	} else if int(f.Lane) < len(s.lanes) {
		found = &s.lanes[f.Lane].flights[f.Number%fifo.SimpleDepth]
	}
	if found == nil || found.frame != *f {
		return nil
	}
	return found
}

// Sent implements transport.Sink.
func (s *side) Sent(f *transport.Frame) {
	found := s.find(f)
	if found == nil || !found.isUnread {
		s.accuse("Sent reports %+v, which is changed, repeated or without a message", *f)
		return
	}
	found.isUnread = false
	s.unread--
	s.reclaim(found)
}

// reclaim spoils an outgoing slot as soon as the link may no longer read it.
func (s *side) reclaim(f *flight) {
	if f.isUnread || f.isOnWay || s.link == nil {
		return
	}
	message := s.memory[s.slots.Outgoing(&f.frame):][:f.frame.Bytes]
	if !bytes.Equal(message, messageOf(&f.frame)) {
		s.accuse("the outgoing slot of %+v was written", f.frame)
	}
	fill(message, stale)
}

// Arrived implements transport.Sink.
func (s *side) Arrived(f *transport.Frame) {
	found := s.peer.find(f)
	if found == nil || !found.isOnWay {
		s.accuse("Arrived reports %+v, which is changed or repeated", *f)
		return
	}
	if s.failure != nil {
		s.accuse("%+v arrived after the error %w", *f, s.failure)
	}
	if f.HasMessage == 1 {
		slot := s.memory[s.slots.Incoming(f):][:s.slots.SlotBytes]
		if !bytes.Equal(slot[:f.Bytes], messageOf(f)) {
			s.accuse("the message of %+v is wrong", *f)
		}
		if !isAll(slot[f.Bytes:], blank) {
			s.accuse("the slot of %+v was written beyond its message", *f)
		}
		fill(slot[:f.Bytes], blank)
	}
	found.isOnWay = false
	s.peer.onWay--
	s.peer.reclaim(found)
}

// isClean reports whether the slots are as they began, which they must be when no message is on its way.
func (s *side) isClean() bool {
	return isAll(s.memory[:len(s.memory)/2], stale) && isAll(s.memory[len(s.memory)/2:], blank)
}
