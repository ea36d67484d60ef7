package window

import (
	"context"
	"os"
	"sync/atomic"

	"tutti/device"
	"tutti/device/host"
)

const (
	signalIndices, contexts = 8, 4
	// channels is how many separate counts of signals one rank has for another.
	channels = signalIndices * contexts
)

// word is the offset of a 32-bit word of the board.
type word uintptr

// The words at the start of a rank's part of the board.
const (
	// finished counts its batches that have ended, graphs aside.
	finished word = 0
	// replayAwaits is the word that one of its replays waits for, or 0.
	replayAwaits word = 4
	// liveGraphs is an int64 that counts the graphs which hold its calls.
	liveGraphs word = 8
)

const headerBytes = 64

// lane is one of the words that a rank has for each peer and channel.
type lane int

const (
	// arrived counts the peer's signals, graphs aside. Both ends know their totals when they make a call.
	arrived lane = iota
	// A replay cannot count, so graphs pass one signal at a time: pending is 1 while the peer's has
	// not been taken, and vacant while the peer has taken this rank's.
	pending
	vacant
	lanes
)

// board is host memory that the LSA team shares. A rank waits only for words of its own part, and so can
// end its waits with plain stores, whatever state its GPU is in.
type board struct {
	ranks            int
	onHost, onDevice device.Mapping
}

func (b *board) partBytes() int { return headerBytes + 4*b.ranks*channels*int(lanes) }

func (b *board) header(owner int32, w word) word { return word(int(owner)*b.partBytes()) + w }

// lane takes a link: channels times the peer's rank in the team, plus the channel.
func (b *board) lane(owner int32, link int, l lane) word {
	return b.header(owner, word(headerBytes+4*(link*int(lanes)+int(l))))
}

// linkOf is the inverse of lane.
func (b *board) linkOf(w word) int { return (int(w)%b.partBytes() - headerBytes) / 4 / int(lanes) }

func (b *board) at(w word) *atomic.Uint32 {
	return host.At[atomic.Uint32](b.onHost.Address + uintptr(w))
}

func (b *board) step(action device.Action, w word, value uint32) device.Step {
	return device.Step{Action: action, Address: b.onDevice.Address + uintptr(w), Value: uint64(value)}
}

// share maps the board, which the team's first rank makes.
func (b *board) share(ctx context.Context, s *Set) (trouble, err error) {
	bytes := int(roundUp(uint64(b.ranks*b.partBytes()), 64<<10))
	var file *os.File
	if s.LSA.Rank == 0 {
		file, trouble = s.device.Share(device.OnHost, bytes)
	}
	defer func() { _ = file.Close() }()
	err = swap(ctx, s, struct{}{}, file, func(_ int, _ struct{}, file *os.File) {
		if file == nil {
			return
		}
		if b.onHost, trouble = (host.Memory{}).Map(device.OnHost, file, bytes, 0, bytes); trouble != nil {
			return
		}
		for link := range b.ranks * channels {
			b.at(b.lane(s.LSA.Rank, link, vacant)).Store(1)
		}
		var onDevice device.Mapping
		if onDevice, trouble = s.device.Map(device.OnHost, file, bytes, 0, bytes); trouble == nil {
			b.onDevice = onDevice
		}
	})
	return trouble, err
}

func (b *board) free() {
	for _, mapping := range []device.Mapping{b.onDevice, b.onHost} {
		if mapping.Address != 0 {
			mapping.Unmap()
		}
	}
}
