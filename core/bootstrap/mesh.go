package bootstrap

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"tutti/core/fault"
)

// Departure says that a rank will send nothing more.
type Departure struct {
	// Cause is the error of any call that still needs the rank.
	Cause *fault.Error
	// FailsAll makes it the error of every rank, whether or not it needs this one.
	FailsAll bool
}

type packet struct {
	Body      json.RawMessage `json:",omitempty"`
	Departure *Departure      `json:",omitempty"`
	file      *os.File
}

type peer struct {
	conn *conn
	// inbox is closed, after departure is set, when the peer has left.
	inbox     chan packet
	departure atomic.Pointer[Departure]
}

// Mesh is a rank's connections to all the others. Messages between two ranks keep their order, so
// only one goroutine at a time may exchange them.
type Mesh struct {
	id       ID
	rank     int
	peers    []peer
	patience Patience
	// departed gets each peer's rank once, when it leaves.
	departed chan int
	leave    sync.Once
	closed   chan struct{}
	readers  sync.WaitGroup
}

func newMesh(id ID, rank, ranks int, patience Patience) *Mesh {
	return &Mesh{id: id, rank: rank, peers: make([]peer, ranks), patience: patience, departed: make(chan int, ranks), closed: make(chan struct{})}
}

// Rank is this rank's number.
func (m *Mesh) Rank() int { return m.rank }

// Ranks is the size of the communicator.
func (m *Mesh) Ranks() int { return len(m.peers) }

// Patience returns what Join was given.
func (m *Mesh) Patience() Patience { return m.patience }

// Describe names a rank, and where to find it.
func (m *Mesh) Describe(rank int) string {
	process := os.Getpid()
	if rank != m.rank {
		process = m.peers[rank].conn.peer.Process
	}
	host, _ := os.Hostname()
	return fmt.Sprintf("rank %d (process %d on %s)", rank, process, host)
}

// DepartureOf returns why a rank has left, or nil.
func (m *Mesh) DepartureOf(rank int) *Departure { return m.peers[rank].departure.Load() }

func (m *Mesh) adopt(c *conn) {
	rank := c.peer.Rank
	p := &m.peers[rank]
	p.conn, p.inbox = c, make(chan packet, 4)
	m.readers.Go(func() {
		var departure *Departure
		err := fault.Guard(func() (err error) { departure, err = m.read(p); return err })
		if errors.Is(err, errNoDescriptor) {
			departure = &Departure{Cause: fault.Flatten(err)}
		} else if departure == nil {
			departure = &Departure{Cause: &fault.Error{Code: fault.Remote, Message: m.Describe(rank) + " has exited or was killed"}}
		}
		p.departure.Store(departure)
		close(p.inbox)
		m.departed <- rank
	})
}

func (m *Mesh) read(p *peer) (*Departure, error) {
	for {
		var next packet
		var err error
		if next.file, err = p.conn.receive(&next); err != nil || next.Departure != nil {
			return next.Departure, err
		}
		select {
		case p.inbox <- next:
		case <-m.closed:
			return nil, next.file.Close()
		}
	}
}

// Send sends a message, and a file unless that is nil. A peer that has left is no error here: it
// shows in the next Receive from it.
func (m *Mesh) Send(rank int, message any, file *os.File) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if err := m.peers[rank].conn.send(packet{Body: body}, file); err != nil && !isDisconnected(err) {
		return fmt.Errorf("sending to rank %d: %w", rank, err)
	}
	return nil
}

// Receive waits for a rank's next message. The caller closes the file, if there is one.
func (m *Mesh) Receive(ctx context.Context, rank int, message any) (*os.File, error) {
	clock := m.patience.start("init")
	defer clock.stop()
	for {
		select {
		case next, ok := <-m.peers[rank].inbox:
			if !ok {
				return nil, m.DepartureOf(rank).Cause
			}
			return next.file, json.Unmarshal(next.Body, message)
		case <-clock.timer.C:
			if err := clock.expire([]int{rank}); err != nil {
				return nil, err
			}
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// AllGather returns every rank's value. It is also a barrier.
func AllGather[T any](ctx context.Context, m *Mesh, mine T) ([]T, error) {
	all := make([]T, m.Ranks())
	all[m.rank] = mine
	for rank := range all {
		if rank != m.rank {
			if err := m.Send(rank, mine, nil); err != nil {
				return nil, err
			}
		}
	}
	for rank := range all {
		if rank != m.rank {
			if _, err := m.Receive(ctx, rank, &all[rank]); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// Leave tells the peers that this rank will send nothing more. Only the first call counts.
func (m *Mesh) Leave(departure Departure) {
	m.leave.Do(func() {
		for rank := range m.peers {
			if c := m.peers[rank].conn; c != nil {
				_ = c.send(packet{Departure: &departure}, nil)
			}
		}
	})
}

// Close ends the connections.
func (m *Mesh) Close() {
	close(m.closed)
	for rank := range m.peers {
		if c := m.peers[rank].conn; c != nil {
			c.close()
		}
	}
	m.readers.Wait()
	for rank := range m.peers {
		if m.peers[rank].conn != nil {
			for unread := range m.peers[rank].inbox {
				_ = unread.file.Close()
			}
		}
	}
}
