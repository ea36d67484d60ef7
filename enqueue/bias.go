package enqueue

import (
	"tutti/core/coll"
	"tutti/core/fault"
	"tutti/device"
	"tutti/device/program"
	"tutti/graph/choice"
	"tutti/transport/fifo"
)

// AddBiased adds an AllReduce after which this rank folds a buffer of its own into the result, with the
// call's operator. For Avg and PreMulSum that is a plain sum.
func (g *Group) AddBiased(q *Queue, call *Call, bias uintptr) error {
	if err := g.Add(q, call); err != nil || call.Count == 0 {
		return err
	}
	w := g.workFor(q)
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if err := q.CheckBuffer("acc", bias); err != nil {
		return err
	}
	c := device.Call{Input: bias, Output: call.Recv, Bytes: call.Count * uint64(coll.Type(call.Type).Size()), IsLocal: true, NeedsEarlier: true}
	if max(bias, call.Recv)-min(bias, call.Recv) < uintptr(c.Bytes) {
		return fault.InvalidArgument.Errorf("acc %#x overlaps recvbuff %#x", bias, call.Recv)
	}
	c.Signature.Type = coll.Type(call.Type)
	if call.Op < int32(coll.Avg) {
		c.Fold = coll.Op(call.Op)
	}
	w.Calls = append(w.Calls, q.planner.folding(c.Bytes).applyTo(c))
	return nil
}

// folder stands for the program of folding among the planner's.
var folder choice.Algorithm

// folding returns the route of a local call that folds its input into its output.
func (p *planner) folding(bytes uint64) route {
	set := p.programs[&folder]
	if set == nil {
		// An operation has one source that is a chunk, so the other goes through a cell.
		toCell := program.Step{Links: []program.Link{{Multicast: program.Held, IsSend: true}}, Ops: []program.Op{{Sends: 1}}}
		fold := program.Step{
			Links: []program.Link{{Multicast: program.Held}},
			Ops:   []program.Op{{Receives: 1, Flags: program.ReadsOutput | program.WritesOutput}},
		}
		set = program.NewSet([]*program.Program{{Steps: []program.Step{toCell, fold}, Cells: 1}})
		p.programs[&folder] = set
	}
	// A cell holds what a slot does.
	cut := p.chooser.Copy(bytes).Cut
	if cut.SliceBytes = min(cut.SliceBytes, program.MinCellBytes); p.ranks > 1 && bytes > uint64(cut.Lanes*program.MinCellBytes) {
		_, cut = p.chooser.Transfer(bytes, false)
	}
	return route{programs: set, chunkBytes: bytes, cut: cutOf(fifo.Simple, cut)}
}
