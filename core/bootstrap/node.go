package bootstrap

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"

	"tutti/core/bootstrap/switchboard"
	"tutti/core/config"
	"tutti/core/fault"
)

// node is what a mesh and its views share. It knows only real ranks.
type node struct {
	settings config.Sockets
	key      []byte
	// board is nil for a rank that is alone. service is the node's number on it, and never rootService.
	board   *switchboard.Board
	service uint64

	// isSeated is closed once these are set. A child takes calls before it knows its rank.
	isSeated chan struct{}
	id       ID
	rank     int
	patience Patience

	// ctx ends when the node has closed.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	workers switchboard.Workers
	notices noticeboard
	// traces holds, by its ID, the channel for the answer to each trace that is under way.
	traces sync.Map
	// joining is set while a child waits for its members.
	joining atomic.Pointer[Child]
	// news is the cause of the first departure, and parentsNews the parent's if there is one.
	news, parentsNews *atomic.Pointer[news]

	mutex sync.Mutex // guards the rest, and the peers
	// cards has an entry for each rank, and peers one for each that has been needed.
	cards []card
	peers map[int]*peer
	// departed lists the peers that have left, in that order.
	departed []int
	// firstLeaver is the first departure that this rank has heard of. hasFirstLeaver is closed when it is set.
	firstLeaver    *rumour
	hasFirstLeaver chan struct{}
	// farewell is set once this rank has left.
	farewell []byte
	// isClosing ends the making of connections, and isClosed the starting of workers.
	isClosing, isClosed bool
}

var errClosed = fault.InvalidUsage.Errorf("the communicator has ended")

func newNode(settings config.Sockets, key []byte, service uint64) *node {
	n := &node{settings: settings, key: key, service: service, isSeated: make(chan struct{}), peers: map[int]*peer{}, hasFirstLeaver: make(chan struct{})}
	n.news, n.parentsNews = new(atomic.Pointer[news]), new(atomic.Pointer[news])
	n.ctx, n.cancel = context.WithCancelCause(context.Background())
	return n
}

func (n *node) listen(board *switchboard.Board) {
	n.board = board
	board.Serve(n.service, (*reception)(n))
}

func (n *node) seat(id ID, rank int, cards []card, patience Patience) *Mesh {
	n.id, n.rank, n.cards, n.patience = id, rank, cards, patience
	n.takeTraces()
	close(n.isSeated)
	return &Mesh{node: n, place: rank}
}

func (n *node) locked(work func()) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	work()
}

func (n *node) card(rank int) card {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return n.cards[rank]
}

func (n *node) describe(rank int) string { return n.card(rank).describe(rank) }

func (n *node) learn(rank int, wire []byte) error {
	c, err := parseCard(wire)
	if err == nil {
		n.locked(func() { n.cards[rank] = c })
	}
	return err
}

// greeting is the request of one rank to another. The reply is whether it is accepted.
type greeting struct {
	From int
	Card []byte
	// Label is set for a stream, and nil for the pair's own connection.
	Label *string `json:",omitempty"`
	// IsProbe only asks whether the rank is there, and is declined.
	IsProbe bool `json:",omitempty"`
}

// call makes a new connection to a rank, or returns nil if that declines it.
func (n *node) call(ctx context.Context, rank int, g greeting) (*switchboard.Conn, error) {
	g.From, g.Card = n.rank, n.card(n.rank).wire()
	theirs, isAccepted := n.card(rank), false
	call := switchboard.Call{To: theirs.address(), Service: theirs.service, Key: n.key, Settings: &n.settings}
	c, err := n.board.Dial(ctx, call, g, &isAccepted)
	if err == nil && !isAccepted {
		c.Close()
		return nil, nil
	}
	return c, err
}

// reception is a node as a switchboard.Service.
type reception node

func (r *reception) Key(uint64) []byte { return r.key }

func (r *reception) Answer(c *switchboard.Conn, _ uint64, request json.RawMessage) {
	n := (*node)(r)
	select {
	case <-n.isSeated:
		if n.admit(c, request) {
			return
		}
	case <-n.ctx.Done():
	}
	c.Close()
}

// admit reports whether it has taken the connection. It replies under the mutex, which a fresh socket
// cannot hold up, so that nothing that the caller does next can overtake the connection.
func (n *node) admit(c *switchboard.Conn, request []byte) bool {
	var g greeting
	if json.Unmarshal(request, &g) != nil || g.From < 0 || g.From >= len(n.cards) || g.From == n.rank {
		return false
	}
	theirs, err := parseCard(g.Card)
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if err != nil || n.isClosing {
		return false
	}
	if n.cards[g.From].process == nil {
		n.cards[g.From] = theirs
	}
	p := n.peer(g.From)
	// Of two ranks that call each other at once, the lower gets through.
	isAccepted := p.conn == nil && p.departure == nil && (!p.isDialing || g.From < n.rank)
	if g.Label != nil {
		isAccepted = n.farewell == nil && len(p.parked) < maxParked
	}
	if isAccepted = isAccepted && !g.IsProbe; c.Send(isAccepted) != nil || !isAccepted {
		return false
	}
	if g.Label != nil {
		p.park(*g.Label, c)
	} else {
		n.adopt(p, c)
	}
	return true
}

// await waits until a condition on a peer holds, which it tests under the mutex. It connects to the
// peer, and fails if that has left.
func (n *node) await(ctx context.Context, rank int, clock *clock, holds func(*peer) bool) error {
	defer clock.stop()
	defer ShowHoldup(n.holdup(rank))()
	// late is set after the timer has fired. The peer may come or leave while it is traced.
	var late func() error
	for {
		var changed <-chan struct{}
		var err error
		n.locked(func() {
			switch p := n.peer(rank); {
			case holds(p):
			case p.departure != nil:
				err = p.departure.Cause
			default:
				n.connect(p)
				changed = p.nextChange()
			}
		})
		if changed == nil {
			return err
		}
		if late != nil && ctx.Err() == nil {
			if err, late = late(), nil; err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-clock.timer.C:
			text, isAtFault := n.explainWait(ctx, rank)
			late = func() error {
				if isAtFault {
					return clock.expire(text, rank)
				}
				return clock.expire(text)
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-n.ctx.Done():
			return errClosed
		}
	}
}

func (n *node) close() {
	// While it lingers the node still takes calls, so that no peer finds it gone and misses what is queued.
	ctx, cancel := context.WithTimeout(n.ctx, lingerLimit)
	defer cancel()
	n.linger(ctx)
	n.locked(func() { n.isClosing = true })
	n.linger(ctx)
	if n.board != nil {
		n.board.Withdraw(n.service)
	}
	n.cancel(errClosed)
	n.locked(func() {
		n.isClosed = true
		for _, p := range n.peers {
			if p.conn != nil {
				p.conn.Close()
			}
		}
	})
	n.workers.Wait()
	n.notices.discard()
	n.locked(func() {
		for _, p := range n.peers {
			p.inbox.discard()
			p.outbox.discard()
			for _, unclaimed := range p.parked {
				unclaimed.conn.Close()
			}
			p.parked = nil
		}
	})
}
