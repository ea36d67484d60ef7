package enqueue

import (
	"fmt"

	"tutti/core/coll"
	"tutti/core/status"
	"tutti/core/timeline"
	"tutti/device"
)

// beginSpan tells the timeline of a batch that is about to start. One that goes into a graph is only counted.
func (w *work) beginSpan() {
	const mostListed = 8
	q, name := w.queue, ""
	var d timeline.Details
	add := func(s status.Signature, bytes uint64, algorithm string, cut device.Cut) {
		if d.Count, d.Bytes, name = d.Count+1, d.Bytes+bytes, s.Kind.String(); d.Count <= mostListed {
			d.Calls = append(d.Calls, timeline.Call{Text: s.String(), Algorithm: algorithm, Protocol: cut.Protocol.String(), Blocks: cut.Lanes})
		}
	}
	for i := range w.Calls {
		if c := &w.Calls[i]; !c.IsLocal {
			if q.collectives++; d.Meeting == 0 && !c.Signature.Kind.Rooted() {
				d.Meeting = q.collectives
			}
			add(c.Signature, bytesOf(c, q.options.Ranks), q.algorithmOf(c), c.Cut)
		}
	}
	for i := range w.Transfers {
		add(signatureOf(&w.Transfers[i]), w.Transfers[i].Bytes, "", w.Transfers[i].Cut)
	}
	if d.Count > 1 {
		name = fmt.Sprint("group of ", d.Count)
	}
	if d.Count > 0 && (q.gpu == nil || !q.gpu.IsCapturing(w.Streams[0])) {
		w.span = q.options.Timeline.Begin(uintptr(w.Streams[0]), name, d)
	}
}

// endSpan comes once the batch's first stream waits for it.
func (w *work) endSpan() {
	if w.span != nil {
		w.queue.options.Timeline.End(w.span, uintptr(w.Streams[0]))
		w.span = nil
	}
}

// bytesOf is the size of a collective's largest buffer.
func bytesOf(c *device.Call, ranks int) uint64 {
	input, output := c.Signature.Kind.Extent(ranks, true)
	return c.Bytes * uint64(max(input, output))
}

func signatureOf(t *device.Transfer) status.Signature {
	s := status.Signature{Kind: coll.Recv, Root: t.Peer, Count: t.Bytes}
	if t.IsSend {
		s.Kind = coll.Send
	}
	return s
}
