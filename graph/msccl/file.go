// Package msccl turns the algorithm files of the MSCCL tools into plans.
//
// A file is run once, symbolically, by its own rules of blocks, channels and dependencies. That finds
// its faults, and leaves the way that each chunk takes through the ranks. Those ways are then scheduled
// anew as plans, which keep nothing of the file's blocks, channels or scratch.
package msccl

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"tutti/core/coll"
	"tutti/graph/topo/xmltree"
	"tutti/transport/fifo"
)

// The limits of a file, beside those of xmltree.
const (
	maxBytes                         = 16 << 20
	maxRanks, maxBlocks, maxChannels = 1024, 1024, 1024
	maxChunks                        = 1 << 15
	// maxMoves bounds the sum of all steps' counts.
	maxMoves = 1 << 18
)

// Header is what a file says of the calls that it serves.
type Header struct {
	Name string
	// Kind is AllReduce for a custom collective.
	Kind     coll.Kind
	IsCustom bool
	Protocol fifo.Protocol
	// Chunks is nchunksperloop.
	Ranks, Chunks       int
	InPlace, OutOfPlace bool
	// MinBytes and MaxBytes are both in the range.
	MinBytes, MaxBytes uint64
}

// Multiplier is the number of the call's counts that Chunks and the range of sizes stand for.
func (h *Header) Multiplier() int {
	if h.Kind == coll.AllGather || h.Kind == coll.ReduceScatter || h.Kind == coll.AlltoAll {
		return h.Ranks
	}
	return 1
}

// perCount is the number of chunks in the call's count.
func (h *Header) perCount() int { return h.Chunks / h.Multiplier() }

// File is a file that is well formed and in bounds.
type File struct {
	Header
	gpus []*gpu
}

type buffer int

const (
	input buffer = iota
	output
	scratch
	buffers
)

var bufferNames = []string{"i", "o", "s"}

// place is a chunk of a GPU's buffer.
type place struct {
	buffer buffer
	offset int
}

func (p place) String() string { return fmt.Sprintf("%s[%d]", bufferNames[p.buffer], p.offset) }

func (p place) plus(chunks int) place { return place{p.buffer, p.offset + chunks} }

type gpu struct {
	// chunks is the size of each buffer.
	chunks [buffers]int
	blocks []*block
}

const none = -1

type block struct {
	rank, id            int
	send, recv, channel int
	steps               []*step
}

type action uint8

const (
	receives action = 1 << iota
	readsSource
	readsDestination
	stores
	sends
)

var (
	typeNames = []string{"nop", "s", "r", "rcs", "rrc", "rrs", "rrcs", "cpy", "re"}
	actions   = []action{
		0, readsSource | sends, receives | stores, receives | stores | sends, receives | readsSource | stores,
		receives | readsSource | sends, receives | readsSource | stores | sends, readsSource | stores,
		readsSource | readsDestination | stores,
	}
)

type step struct {
	*block
	index, line         int
	action              action
	source, destination place
	count               int
	// The step waits until block depID has signalled step depStep, or a later one.
	depID, depStep int
	signals        bool
}

func (s *step) does(a action) bool { return s.action&a != 0 }

func (s *step) String() string {
	return fmt.Sprintf("GPU %d, block %d, step %d (%s, line %d)", s.rank, s.id, s.index, typeNames[slices.Index(actions, s.action)], s.line)
}

// reader converts a file's elements.
type reader struct {
	xmltree.Checker
	moves int
}

// readTree reads a document in which the case of names does not matter.
func readTree(from io.Reader, root string) (*xmltree.Element, error) {
	var lower func(*xmltree.Element)
	lower = func(e *xmltree.Element) {
		e.XMLName.Local = strings.ToLower(e.Name())
		for i := range e.Attrs {
			e.Attrs[i].Name.Local = strings.ToLower(e.Attrs[i].Name.Local)
		}
		for _, child := range e.Children {
			lower(child)
		}
	}
	top, err := xmltree.ReadUpTo(from, root, maxBytes)
	if err == nil {
		lower(top)
	}
	return top, err
}

// Read reads a file in RCCL's dialect, or in Microsoft's older one.
func Read(from io.Reader) (*File, error) {
	top, err := readTree(from, "algo")
	if err != nil {
		return nil, err
	}
	var r reader
	f := &File{Header: r.header(top)}
	elements := r.numbered(top, "gpu", "id", f.Ranks)
	if len(elements) < f.Ranks {
		r.Failf(top, "ngpus is %d, but there is no GPU %d", f.Ranks, len(elements))
	}
	if r.Err() != nil {
		return nil, r.Err()
	}
	for rank, e := range elements {
		g, err := r.gpu(e, &f.Header, rank)
		if err != nil {
			return nil, err
		}
		f.gpus = append(f.gpus, g)
	}
	return f, nil
}

// required returns an integer attribute from low to high, or low after a failure.
func (r *reader) required(e *xmltree.Element, name string, low, high int) int {
	r.Require(e, name)
	return r.Int(e, name, low, low, high)
}

// oneOf returns the index of an attribute's value, or 0 after a failure.
func (r *reader) oneOf(e *xmltree.Element, name string, values []string) int {
	r.Require(e, name)
	i := slices.IndexFunc(values, func(value string) bool { return strings.EqualFold(value, e.Text(name)) })
	if i < 0 {
		r.Failf(e, "%s is %q, not one of %s", name, e.Text(name), strings.Join(values, ", "))
	}
	return max(i, 0)
}

// numbered returns the children with a tag in the order of an attribute, which counts from 0.
func (r *reader) numbered(parent *xmltree.Element, tag, attribute string, limit int) []*xmltree.Element {
	children := parent.All(tag)
	ordered := make([]*xmltree.Element, len(children))
	for _, child := range children {
		switch number := r.required(child, attribute, 0, limit-1); {
		case number >= len(children):
			r.Failf(child, "%s is %d, but one before it is missing", attribute, number)
		case ordered[number] != nil:
			r.Failf(child, "%s is %d, as on line %d", attribute, number, ordered[number].Line)
		default:
			ordered[number] = child
		}
	}
	return ordered
}

// collNames starts in the order of coll.Kind. The last four have no result by which to judge them.
var collNames = []string{
	"allreduce", "reduce", "reducescatter", "broadcast", "allgather", "gather", "scatter", "alltoall",
	"reduce_scatter", "custom", "alltoallv", "send", "recv",
}

var protocolNames = []string{fifo.LL.String(), fifo.Simple.String(), fifo.LL128.String()}

func (r *reader) header(e *xmltree.Element) Header {
	h := Header{
		Name: e.Text("name"), Protocol: fifo.Protocol(r.oneOf(e, "proto", protocolNames)),
		Ranks: r.required(e, "ngpus", 2, maxRanks), Chunks: r.required(e, "nchunksperloop", 1, maxChunks),
		InPlace: r.required(e, "inplace", 0, 1) == 1,
	}
	switch i := r.oneOf(e, "coll", collNames); {
	case i < int(coll.Collectives):
		h.Kind = coll.Kind(i)
	case collNames[i] == "reduce_scatter":
		h.Kind = coll.ReduceScatter
	default:
		h.IsCustom = true
	}
	if h.Chunks%h.Multiplier() != 0 {
		r.Failf(e, "nchunksperloop is %d, which %d GPUs cannot share", h.Chunks, h.Ranks)
	}
	const olderMaxBytes = 128 << 20
	if e.Text("outofplace") == "" {
		h.OutOfPlace = !h.InPlace
		h.MinBytes, h.MaxBytes = r.sizes(e, olderMaxBytes, false)
	} else {
		h.OutOfPlace = r.required(e, "outofplace", 0, 1) == 1
		h.MinBytes, h.MaxBytes = r.sizes(e, 0, true)
	}
	if !h.InPlace && !h.OutOfPlace {
		r.Failf(e, "it serves calls neither in place nor out of place")
	}
	return h
}

// sizes reads a range of bytes. A maximum of 0 or -1 is none.
func (r *reader) sizes(e *xmltree.Element, absentMax int, isInclusive bool) (least, most uint64) {
	low, high := r.Int(e, "minbytes", 0, 0, math.MaxInt), r.Int(e, "maxbytes", absentMax, none, math.MaxInt)
	switch {
	case high <= 0:
		return uint64(low), math.MaxUint64
	case low > high:
		r.Failf(e, "minBytes is %d, above the maximum of %d", low, high)
	case !isInclusive:
		high--
	}
	return uint64(low), uint64(high)
}

func (r *reader) gpu(e *xmltree.Element, h *Header, rank int) (*gpu, error) {
	g := &gpu{}
	for b := range buffers {
		g.chunks[b] = r.required(e, bufferNames[b]+"_chunks", 0, maxChunks)
	}
	if inputs, outputs := h.Kind.Extent(h.Ranks, true); !h.IsCustom {
		g.chunks[input], g.chunks[output] = min(g.chunks[input], inputs*h.perCount()), min(g.chunks[output], outputs*h.perCount())
	}
	elements := r.numbered(e, "tb", "id", maxBlocks)
	if r.Err() != nil {
		return nil, fmt.Errorf("GPU %d: %w", rank, r.Err())
	}
	for id, e := range elements {
		b := &block{
			rank: rank, id: id, channel: r.required(e, "chan", none, maxChannels-1),
			send: r.required(e, "send", none, h.Ranks-1), recv: r.required(e, "recv", none, h.Ranks-1),
		}
		if b.send == rank || b.recv == rank {
			r.Failf(e, "its peer is its own GPU")
		}
		steps := r.numbered(e, "step", "s", maxMoves)
		if r.Err() != nil {
			return nil, fmt.Errorf("GPU %d, block %d: %w", rank, id, r.Err())
		}
		for index, e := range steps {
			s := &step{block: b, index: index, line: e.Line}
			if r.step(e, s, g, len(elements)); r.Err() != nil {
				return nil, fmt.Errorf("GPU %d, block %d, step %d: %w", rank, id, index, r.Err())
			}
			b.steps = append(b.steps, s)
		}
		g.blocks = append(g.blocks, b)
	}
	return g, nil
}

// step reads only the attributes that have an effect on a step of its type.
func (r *reader) step(e *xmltree.Element, s *step, g *gpu, blocks int) {
	s.action, s.signals = actions[r.oneOf(e, "type", typeNames)], r.required(e, "hasdep", 0, 1) == 1
	if s.depID = r.required(e, "depid", none, blocks-1); s.depID != none {
		s.depStep = r.required(e, "deps", 0, maxMoves)
	}
	if s.does(sends) && s.send == none || s.does(receives) && s.recv == none {
		r.Failf(e, "its block has no peer for a step of type %s", e.Text("type"))
	}
	if s.action != 0 {
		s.count = r.required(e, "cnt", 1, maxChunks)
	}
	if r.moves += s.count; r.moves > maxMoves {
		r.Failf(e, "the file moves more than %d chunks", maxMoves)
	}
	read := func(prefix string) place {
		p := place{buffer(r.oneOf(e, prefix+"buf", bufferNames)), r.required(e, prefix+"off", 0, maxChunks)}
		if size := g.chunks[p.buffer]; p.offset+s.count > size {
			r.Failf(e, "out of bounds: it reaches %v, in a buffer of %d chunks", p.plus(s.count-1), size)
		}
		return p
	}
	if s.does(readsSource) {
		s.source = read("src")
	}
	if s.does(stores) {
		s.destination = read("dst")
	}
}

// steps lists the steps by GPU and block.
func (f *File) steps() (all []*step) {
	for _, g := range f.gpus {
		for _, b := range g.blocks {
			all = append(all, b.steps...)
		}
	}
	return all
}

// String describes the calls that the file serves.
func (h *Header) String() string {
	if h.IsCustom {
		return fmt.Sprintf("a custom collective on %d ranks, %v", h.Ranks, h.Protocol)
	}
	placement := "in place and out of place"
	if !h.OutOfPlace {
		placement = "in place"
	} else if !h.InPlace {
		placement = "out of place"
	}
	sizes := fmt.Sprintf("%d to %d bytes", h.MinBytes, h.MaxBytes)
	if h.MaxBytes == math.MaxUint64 {
		sizes = fmt.Sprintf("from %d bytes", h.MinBytes)
	}
	return fmt.Sprintf("%v on %d ranks, %s, %s, %v", h.Kind, h.Ranks, placement, sizes, h.Protocol)
}
