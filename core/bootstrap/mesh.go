package bootstrap

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"tutti/core/bootstrap/switchboard"
	"tutti/core/fault"
)

// Mesh is a rank's connections to the others, or a view of them. Messages between two ranks keep their
// order, so only one goroutine at a time may use Send, Receive and AllGather, over all views. Any
// goroutine may use the rest.
type Mesh struct {
	*node
	// members holds a view's real ranks, and place is this rank's index in it. It is nil in the whole mesh.
	members []int
	place   int
}

// Among returns a view in which these ranks, of which this one must be one, are numbered from 0. All
// methods take and give the view's numbers, but messages to users name the real ranks.
func (m *Mesh) Among(ranks []int) *Mesh {
	view := &Mesh{node: m.node, members: make([]int, len(ranks)), place: slices.Index(ranks, m.Rank())}
	for i, rank := range ranks {
		view.members[i] = m.real(rank)
	}
	return view
}

func (m *Mesh) real(rank int) int {
	if m.members == nil {
		return rank
	}
	return m.members[rank]
}

// numberOf undoes real. It gives -1 for a rank outside the view.
func (m *Mesh) numberOf(real int) int {
	if m.members == nil {
		return real
	}
	return slices.Index(m.members, real)
}

// Rank is this rank's number.
func (m *Mesh) Rank() int { return m.place }

// Ranks is the size of the communicator.
func (m *Mesh) Ranks() int {
	if m.members == nil {
		return len(m.cards)
	}
	return len(m.members)
}

// ID is the same on all ranks, and differs between communicators even if they were made from one id.
func (m *Mesh) ID() ID { return m.id }

// Patience returns what Join was given.
func (m *Mesh) Patience() Patience { return m.patience }

// Describe names a rank, and where to find it.
func (m *Mesh) Describe(rank int) string { return m.describe(m.real(rank)) }

// Locate gives the parts of Describe.
func (m *Mesh) Locate(rank int) Whereabouts { return m.card(m.real(rank)).locate(m.real(rank)) }

// Machine is equal for ranks that can pass each other descriptors.
func (m *Mesh) Machine(rank int) [16]byte { return switchboard.Machine(m.card(m.real(rank)).process) }

// Interface is a network interface's name, and one of its addresses.
type Interface = switchboard.Interface

// Interfaces lists where other machines may reach this rank, best first. It is empty for a rank that is alone.
func (m *Mesh) Interfaces() []Interface {
	if m.board == nil {
		return nil
	}
	return m.board.Interfaces()
}

// MaxMessageBytes bounds a message's JSON, and the sum of all ranks' in an AllGather.
const MaxMessageBytes = 64 << 20

// Send queues a message, and a file unless that is nil, which the caller may close at once. A peer
// that has left is no error here: it shows in the next Receive from it.
func (m *Mesh) Send(rank int, message any, file *os.File) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return m.sendCopy(rank, switchboard.Frame{Kind: kindMessage, Body: body, File: file})
}

// sendCopy leaves the frame's file to the caller.
func (m *Mesh) sendCopy(rank int, f switchboard.Frame) error {
	if f.File != nil {
		if m.Machine(rank) != m.Machine(m.Rank()) {
			return fault.Internal.Errorf("%s is on another machine, and cannot be given a descriptor", m.Describe(rank))
		}
		fd, err := unix.FcntlInt(f.File.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return fmt.Errorf("sending to rank %d: %w", m.real(rank), err)
		}
		f.File = os.NewFile(uintptr(fd), f.File.Name())
	}
	return m.send(m.real(rank), f)
}

// Receive waits for a rank's next message. The caller closes the file, if there is one.
func (m *Mesh) Receive(ctx context.Context, rank int, message any) (*os.File, error) {
	f, err := m.receive(ctx, m.real(rank), 0)
	if err != nil {
		return nil, err
	}
	return f.File, json.Unmarshal(f.Body, message)
}

func (n *node) send(rank int, f switchboard.Frame) error {
	if len(f.Body) > maxFrameBytes {
		_ = f.File.Close()
		return fault.Internal.Errorf("a message of %d bytes for rank %d is over the limit of %d", len(f.Body), rank, MaxMessageBytes)
	}
	n.locked(func() { n.post(n.peer(rank), f) })
	return nil
}

// receive waits a little past the timeout in a later round, since a rank that has found the true culprit
// in an earlier one may be about to say so.
func (n *node) receive(ctx context.Context, rank, round int) (f switchboard.Frame, err error) {
	const gracePerRound = 250 * time.Millisecond
	err = n.await(ctx, rank, n.patience.start("init", time.Duration(round)*gracePerRound), func(p *peer) (isThere bool) {
		f, isThere = p.inbox.pop()
		return isThere
	})
	return f, err
}

// Close ends the connections, after a bounded wait for what is queued to be sent. Streams stay open.
func (m *Mesh) Close() { m.close() }
