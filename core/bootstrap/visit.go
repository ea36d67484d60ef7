package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	"tutti/core/bootstrap/switchboard"
	"tutti/core/diag"
	"tutti/core/fault"
)

// visit is a rank's stay at one root.
type visit struct {
	node    *node
	id      ID
	arrival arrival
	// conn is set while the root has the rank on its list.
	conn atomic.Pointer[switchboard.Conn]
	// missing gets the root's answers.
	missing chan []int
	// root and board are set if this rank has had to be the root.
	root  *root
	board *switchboard.Board
}

// verdict is a failure that a root has passed on, and that other ranks get as it stands.
type verdict struct{ cause *fault.Error }

func (v verdict) Error() string { return v.cause.Message }
func (v verdict) Unwrap() error { return v.cause }

var errRootVanished = errors.New("the connection to it was lost")

// run returns the card of the root's next guest. It leaves the connection to end.
func (v *visit) run(ctx context.Context) (next []byte, err error) {
	address, _ := v.id.address()
	if v.id[kindAt] == rootInRank0 {
		return v.atRank0(ctx, address)
	}
	isLost := func(err error) bool { return errors.Is(err, switchboard.ErrGone) || errors.Is(err, errRootVanished) }
	next, err = v.stay(ctx, address)
	if isLost(err) && address.Machine != v.node.board.Address().Machine {
		return nil, fault.Remote.Errorf("the process that made commId has exited, and ranks on other machines need it until init ends: %v", err)
	}
	// The maker has gone. On its machine, the rank that first binds a name made from the id takes its place.
	address = switchboard.Address{Machine: address.Machine, Board: numberFrom(v.id.secret(), "root")}
	for isLost(err) && v.root == nil {
		if err := v.host(address); err != nil && !errors.Is(err, syscall.EADDRINUSE) {
			return nil, err
		}
		next, err = v.stay(ctx, address)
	}
	return next, explain(err, "the process that made commId")
}

// atRank0 meets at NCCL_COMM_ID, where rank 0 may not listen yet.
func (v *visit) atRank0(ctx context.Context, address switchboard.Address) ([]byte, error) {
	if v.arrival.Rank == 0 {
		if err := v.host(address); err != nil {
			return nil, fmt.Errorf("rank 0 cannot listen at NCCL_COMM_ID: %w", err)
		}
		if v.node.settings.SecretFile == "" {
			v.node.patience.Log.Info(diag.Init|diag.Bootstrap, "NCCL_COMM_ID is used without TUTTI_SECRET_FILE, so any process that reaches the port may take part")
		}
	}
	for pause := time.Millisecond; ; pause = min(pause*3/2, 200*time.Millisecond) {
		next, err := v.stay(ctx, address)
		if errors.Is(err, errRootVanished) {
			return nil, exited("rank 0")
		}
		if !errors.Is(err, switchboard.ErrGone) {
			return next, explain(err, "rank 0 at NCCL_COMM_ID")
		}
		if err := switchboard.Pause(ctx, pause); err != nil {
			return nil, err
		}
	}
}

// explain says whom a connection that failed was for.
func explain(err error, whom string) error {
	_, isCoded := errors.AsType[*fault.Error](err)
	switch {
	case err == nil || isCoded:
		return err
	case errors.Is(err, switchboard.ErrSecret):
		return fault.InvalidUsage.Errorf("%s has refused this rank, whose commId or TUTTI_SECRET_FILE differs: %v", whom, err)
	case errors.Is(err, switchboard.ErrVersion):
		return fault.InvalidUsage.Errorf("%s has refused this rank: %v", whom, err)
	}
	return fmt.Errorf("%s cannot be reached: %w", whom, err)
}

func (v *visit) host(address switchboard.Address) error {
	r := newRoot(func(uint64) []byte { return v.id.secret() }, true)
	board, err := switchboard.OpenAt(address, r)
	if err == nil {
		v.root, v.board = r, board
	}
	return err
}

// stay waits at one address for the root's last word.
func (v *visit) stay(ctx context.Context, address switchboard.Address) ([]byte, error) {
	var heard word
	call := switchboard.Call{To: address, Service: rootService, Subject: v.id.subject(), Key: v.id.secret(), Settings: &v.node.settings}
	// A root that has taken the arrival would report a call that is cut short as this rank's death.
	calling, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(rumourLimit, hangUp) })()
	c, err := v.node.board.Dial(calling, call, v.arrival, &heard)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, err
	}
	v.conn.Store(c)
	defer context.AfterFunc(ctx, c.StopReading)()
	next, err := v.listen(c, heard)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	v.conn.Store(nil)
	c.Close()
	return next, err
}

// listen acts on the root's words, from the one that has been heard to the last.
func (v *visit) listen(c *switchboard.Conn, heard word) ([]byte, error) {
	for lost := errRootVanished; ; {
		switch {
		case heard.Failure != nil:
			return nil, verdict{received(heard.Failure)}
		case heard.Next != nil:
			return heard.Next, nil
		case heard.Host != nil:
			lost = received(heard.Host)
		case heard.Missing != nil:
			select {
			case v.missing <- heard.Missing:
			default:
			}
		}
		if heard = (word{}); c.Receive(&heard) != nil {
			return nil, lost
		}
	}
}

// late returns the ranks that the root waits for, as far as it says so in time.
func (v *visit) late(ctx context.Context) []int {
	c := v.conn.Load()
	if c == nil && v.id[kindAt] == rootInRank0 {
		return []int{0}
	}
	if c != nil && c.Send(remark{}) == nil {
		select {
		case ranks := <-v.missing:
			return ranks
		case <-time.After(lingerLimit):
		case <-ctx.Done():
		}
	}
	return nil
}

// end follows run. It gives the failure, if any, to the ranks that still wait at the root.
func (v *visit) end(failure *fault.Error) {
	if v.root != nil {
		v.root.close(failure)
		v.board.Close()
	}
	makersRoot.withdraw(v.id.subject(), &v.arrival, failure)
	if c := v.conn.Load(); c != nil {
		_ = c.Send(remark{failure})
		c.Close()
	}
}
