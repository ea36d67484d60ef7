package bootstrap

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"tutti/core/bootstrap/switchboard"
)

// A rank that has waited too long for a peer asks whom that waits for in turn, in any communicator of its process.
const (
	traceTopic  = "trace"
	tracedTopic = "traced"
	// traceLimit is how long a peer may take to answer. Each rank down the chain allows traceHop less, so that the
	// last gives up first, and a cycle ends.
	traceLimit, traceHop = 1500 * time.Millisecond, 100 * time.Millisecond
	// heldUpAfter is the age from which a wait counts as a cause.
	heldUpAfter = 300 * time.Millisecond
)

type trace struct {
	ID    uint64
	Limit time.Duration `json:",omitempty"`
	// End describes the rank at the end of the chain, unless that is the one that answers.
	End string `json:",omitempty"`
}

// A Holdup describes the rank at the end of a wait within a time, or gives "".
type Holdup func(limit time.Duration) string

// holdups has a *Holdup as a key for each wait that the process may be in.
var holdups sync.Map

// ShowHoldup lets other ranks follow their waits through one of this process, until hide is called.
func ShowHoldup(h Holdup) (hide func()) {
	holdups.Store(&h, nil)
	return func() { holdups.Delete(&h) }
}

// holdup returns that of a wait for a rank, which starts now.
func (n *node) holdup(rank int) Holdup {
	start := time.Now()
	return func(limit time.Duration) string {
		if time.Since(start) < heldUpAfter {
			return ""
		}
		if end, _ := n.trace(n.ctx, rank, limit); end != "" {
			return end
		}
		return n.describe(rank)
	}
}

func (n *node) sendTrace(rank int, topic string, t trace) {
	body, _ := json.Marshal(t)
	_ = n.send(rank, noticeFrame(topic, body, nil))
}

// trace returns the rank that holds up a peer, if any.
func (n *node) trace(ctx context.Context, rank int, limit time.Duration) (end string, hasAnswered bool) {
	// A member that has yet to come to a child can only be asked in the parent.
	if child := n.joining.Load(); child != nil {
		n, rank = child.parent.node, child.parent.real(child.members[rank])
	}
	id, answer := switchboard.RandomNumber(), make(chan string, 1)
	n.traces.Store(id, answer)
	defer n.traces.Delete(id)
	n.sendTrace(rank, traceTopic, trace{ID: id, Limit: limit - traceHop})
	select {
	case end = <-answer:
		return end, true
	case <-time.After(limit):
	case <-ctx.Done():
	}
	n.locked(func() {
		if departure := n.peer(rank).departure; departure != nil {
			end = "this failure: " + departure.Cause.Message
		}
	})
	return end, false
}

// HolderOf describes the rank that holds up a peer's process, or gives "". It waits no longer than a limit, or traceLimit.
func (m *Mesh) HolderOf(ctx context.Context, rank int, limit time.Duration) string {
	end, _ := m.trace(ctx, m.real(rank), min(limit, traceLimit))
	return end
}

func (n *node) takeTraces() {
	on := func(topic string, handle func(from int, t trace)) {
		n.notices.handle(topic, func(heard notice) {
			var t trace
			if _ = heard.file.Close(); json.Unmarshal(heard.message, &t) == nil {
				handle(heard.from, t)
			}
		})
	}
	on(tracedTopic, func(_ int, t trace) {
		if answer, isAsked := n.traces.LoadAndDelete(t.ID); isAsked {
			answer.(chan string) <- t.End[:min(len(t.End), maxCauseBytes/2)]
		}
	})
	on(traceTopic, func(from int, t trace) {
		new(switchboard.Workers).Go(func() {
			t.End = n.Impediment()
			for key := range holdups.Range {
				if t.Limit < traceLimit/3 || t.End != "" {
					break
				}
				t.End = (*key.(*Holdup))(min(t.Limit, traceLimit))
			}
			n.sendTrace(from, tracedTopic, trace{ID: t.ID, End: t.End})
		})
	})
}

// explainWait says what is known of a late peer, and whether that is the one at fault.
func (n *node) explainWait(ctx context.Context, rank int) (text string, isAtFault bool) {
	text, isAtFault = n.describe(rank), true
	if end, hasAnswered := n.trace(ctx, rank, traceLimit); end != "" && end != text {
		text, isAtFault = text+", which is held up by "+end, false
	} else if !hasAnswered {
		text += "; it does not answer, so it may be stopped or cut off"
	}
	if own := n.Impediment(); own != "" {
		return text + "; the fault may lie with " + own, false
	}
	return text, isAtFault
}

// Impediment describes this rank if peers may be unable to reach it, and is otherwise empty.
func (n *node) Impediment() string {
	if n.board == nil || n.board.AcceptError() == nil {
		return ""
	}
	return fmt.Sprintf("%s, which takes no connections: %v", n.describe(n.rank), n.board.AcceptError())
}
