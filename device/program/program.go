// Package program lowers one rank's part of a verified plan to the records that executors run.
package program

import (
	"encoding/binary"
	"fmt"

	"tutti/core/status"
	"tutti/graph/plan"
	"tutti/transport/fifo"
)

// Limits of one step, which the kernels' tables set.
const (
	MaxOps   = plan.MaxOps
	MaxLinks = plan.MaxLinks
)

// MaxSeats bounds the seats of a rank. A seat is an executor's number for a link: the ranks of its
// node come first, and then each fifo.Remote in the order of its first use.
const MaxSeats = status.ProxySeat

// NoSource is the LocalPlace of an operation that reads only messages.
const NoSource = 0xff

// The bits of Op.Flags. The lag is above them.
const (
	ReadsOutput = 1 << iota
	WritesOutput
	Final
	Multicasts
	LagShift = 4
)

// The bits of Op.Extras, which built-in plans leave 0. The first two put a cell in the place of
// the output, and its number in the place of the chunk.
const (
	ReadsScratch = 1 << iota
	WritesScratch
	Scales
)

// Held is the class of a link that is a plan.Held cell. Its seat is the cell's number.
const Held = fifo.Classes

// Op is a plan.Op. Its receives, then its sends, are consecutive links of the step.
type Op struct {
	FirstLink, Receives, Sends uint8
	// LocalPlace is the number of receives before the source that is a chunk, or NoSource.
	LocalPlace               uint8
	Flags, Extras            uint8
	SourceChunk, OutputChunk uint16
	// ExtentChunk is the chunk whose length the operation has.
	ExtentChunk uint16
}

// Link is one message of a step.
type Link struct {
	Seat   uint16
	IsSend bool
	// IsRaw marks a source that is the peer's input, still to be scaled.
	IsRaw bool
	// Lags has bit k set if the step has a later message in this FIFO with lag k. Its own lag is above LagShift.
	Lags uint8
	// Multicast is fifo.Summed, fifo.Spread or Held, or 0 for the class of the call's protocol.
	Multicast fifo.Class
	// Earlier counts, in 4 bits for each lag, the step's earlier messages in this FIFO.
	Earlier uint16
}

// Step is a plan.Step.
type Step struct {
	Links []Link
	Ops   []Op
}

// Program is what one rank runs on a lane.
type Program struct {
	Steps []Step
	// MaxLag is the number of ticks that follow the one in which the last slice starts.
	MaxLag int
	// Cells is the number of cells of scratch that it uses.
	Cells int
}

// Seating gives the seat through which a message travels.
type Seating func(plan.Operand) uint16

// Lower returns the program of a rank's part.
func Lower(part *plan.Part, seatOf Seating) (*Program, error) {
	p := &Program{}
	for i, ops := range part.Steps {
		var step Step
		for j, op := range ops {
			step.add(op, part.Facts[i][j], seatOf)
			p.MaxLag = max(p.MaxLag, op.Lag)
			for _, to := range op.Dst {
				if to.Space.IsCell() {
					p.Cells = max(p.Cells, to.Index+1)
				}
			}
		}
		if len(step.Ops) > MaxOps || len(step.Links) > MaxLinks {
			return nil, fmt.Errorf("step %d is too large: %d operations on %d messages", i, len(step.Ops), len(step.Links))
		}
		step.orderLinks()
		p.Steps = append(p.Steps, step)
	}
	return p, nil
}

func (s *Step) add(op plan.Op, facts plan.Facts, seatOf Seating) {
	lag := uint8(op.Lag << LagShift)
	lowered := Op{
		FirstLink: uint8(len(s.Links)), LocalPlace: NoSource,
		Flags: lag, ExtentChunk: uint16(facts.Chunk),
	}
	if facts.Final {
		lowered.Flags |= Final
	}
	if op.Scales {
		lowered.Extras |= Scales
	}
	link := func(o plan.Operand) Link {
		if o.Space == plan.Held {
			return Link{Seat: uint16(o.Index), Multicast: Held, Lags: lag}
		}
		return Link{Seat: seatOf(o), Multicast: multicastClass(o.Space), Lags: lag}
	}
	for i, from := range op.Src {
		if from.Space == plan.Summed {
			lowered.Flags |= Multicasts
		}
		if from.Space >= plan.Held {
			s.Links = append(s.Links, link(from))
			s.Links[len(s.Links)-1].IsRaw = facts.Raw>>i&1 != 0
			lowered.Receives++
			continue
		}
		lowered.LocalPlace, lowered.SourceChunk = uint8(i), uint16(from.Index)
		if from.Space != plan.Input {
			lowered.Flags |= ReadsOutput
		}
		if from.Space == plan.Scratch {
			lowered.Extras |= ReadsScratch
		}
	}
	for _, to := range op.Dst {
		if to.Space == plan.Spread {
			lowered.Flags |= Multicasts
		}
		if to.Space >= plan.Held {
			s.Links = append(s.Links, link(to))
			s.Links[len(s.Links)-1].IsSend = true
			lowered.Sends++
			continue
		}
		lowered.Flags |= WritesOutput
		lowered.OutputChunk = uint16(to.Index)
		if to.Space == plan.Scratch {
			lowered.Extras |= WritesScratch
		}
	}
	s.Ops = append(s.Ops, lowered)
}

func multicastClass(space plan.Space) fifo.Class {
	return [...]fifo.Class{plan.Summed: fifo.Summed, plan.Spread: fifo.Spread, plan.Switch: 0}[space]
}

// orderLinks lets each link find its message's number alone, whichever lags are active in a tick.
// The counts fit, since a verified step has no more messages in a FIFO than the FIFO has slots.
func (s *Step) orderLinks() {
	for i := range s.Links {
		later := &s.Links[i]
		for j := range i {
			if earlier := &s.Links[j]; earlier.Seat == later.Seat && earlier.IsSend == later.IsSend && earlier.Multicast == later.Multicast {
				later.Earlier += 1 << (4 * (earlier.Lags >> LagShift))
				earlier.Lags |= 1 << (later.Lags >> LagShift)
			}
		}
	}
}

// Set is the programs of one algorithm for one rank. Lane l runs program l modulo their number.
type Set struct {
	Programs []*Program
	// Code is the programs as the kernels read them: for each an Entry, then a Scratch if there are cells,
	// then their steps' records.
	Code []byte
	// Width is the most operations that any step has, and Cells the most cells that any program uses.
	Width, Cells int
	// Rotates gives slice s to program s modulo their number, however few the lanes. None may have a lag.
	Rotates bool
	// Scratch is what Code holds. The executor sets it before the code first runs.
	Scratch Scratch
	// ResidentAt is the address of the code on the GPU, if it is too long to travel with each call.
	ResidentAt uintptr
}

// Entry starts a program in Set.Code. Offsets are from the start of the code.
type Entry struct {
	StepsAt, Steps, MaxLag uint32
	// Rotates is 1 if the Set does.
	Rotates uint32
}

// Scratch locates the cells of all lanes.
type Scratch struct {
	At                   uint64
	LaneBytes, CellBytes uint32
}

// SetScratch says where the cells lie.
func (s *Set) SetScratch(scratch Scratch) {
	s.Scratch = scratch
	_, _ = binary.Encode(s.Code[len(s.Programs)*binary.Size(Entry{}):], binary.LittleEndian, scratch)
}

// StepEntry locates a step's links in Set.Code. Its operations follow them.
type StepEntry struct {
	LinksAt    uint32
	Ops, Links uint8
	_          uint16
}

// NewSet encodes programs.
func NewSet(programs []*Program) *Set { return newSet(programs, false) }

// NewRotatingSet encodes programs that take the slices in turn.
func NewRotatingSet(programs []*Program) *Set { return newSet(programs, len(programs) > 1) }

func newSet(programs []*Program, rotates bool) *Set {
	set := &Set{Programs: programs, Rotates: rotates}
	for _, p := range programs {
		set.Cells = max(set.Cells, p.Cells)
	}
	entries := make([]Entry, len(programs))
	set.Code = make([]byte, binary.Size(entries)+min(set.Cells, 1)*binary.Size(Scratch{}))
	put := func(records ...any) uint32 {
		at := len(set.Code)
		for _, record := range records {
			set.Code, _ = binary.Append(set.Code, binary.LittleEndian, record)
		}
		set.Code = append(set.Code, make([]byte, -len(set.Code)&7)...)
		return uint32(at)
	}
	for i, p := range programs {
		steps := make([]StepEntry, len(p.Steps))
		for j, step := range p.Steps {
			steps[j] = StepEntry{LinksAt: put(step.Links, step.Ops), Ops: uint8(len(step.Ops)), Links: uint8(len(step.Links))}
			set.Width = max(set.Width, len(step.Ops))
		}
		entries[i] = Entry{StepsAt: put(steps), Steps: uint32(len(steps)), MaxLag: uint32(p.MaxLag)}
		if rotates {
			entries[i].Rotates = 1
		}
	}
	_, _ = binary.Encode(set.Code, binary.LittleEndian, entries)
	return set
}
