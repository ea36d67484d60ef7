package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"tutti/core/fault"
	"tutti/core/inherit"
)

// joiner is the state of one Join.
type joiner struct {
	*Mesh
	me       hello
	arrivals chan *conn
	failures chan error
	workers  sync.WaitGroup
}

// Join returns once this rank is connected to all the others.
func Join(ctx context.Context, id ID, rank, ranks int, patience Patience) (*Mesh, error) {
	j := &joiner{
		Mesh: newMesh(id, rank, ranks, patience), me: hello{Rank: rank, Ranks: ranks, Process: os.Getpid()},
		arrivals: make(chan *conn), failures: make(chan error, 1),
	}
	if ranks == 1 {
		return j.Mesh, nil
	}
	listener, err := net.ListenUnix(network, &net.UnixAddr{Name: id.address(rank)})
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fault.InvalidUsage.Errorf("rank %d of this commId is taken by another caller", rank)
	} else if err != nil {
		return nil, err
	}
	inherit.Deny(listener)

	working, stop := context.WithCancel(ctx)
	j.spawn(func() error { return j.acceptAll(working, listener) })
	for peer := range rank {
		j.spawn(func() error { return j.dial(working, peer) })
	}
	err = j.collect(ctx)
	stop()
	inherit.Close(listener)
	j.workers.Wait()
	if err != nil {
		j.Leave(Departure{Cause: fault.Flatten(err)})
		j.Close()
		return nil, err
	}
	return j.Mesh, nil
}

func (j *joiner) spawn(work func() error) {
	j.workers.Go(func() {
		if err := fault.Guard(work); err != nil {
			select {
			case j.failures <- err:
			default:
			}
		}
	})
}

func (j *joiner) acceptAll(ctx context.Context, listener *net.UnixListener) error {
	for {
		socket, err := listener.AcceptUnix()
		if err != nil {
			return err
		}
		j.spawn(func() error { j.greet(ctx, socket); return nil })
	}
}

// dial tries until a lower rank listens.
func (j *joiner) dial(ctx context.Context, peer int) error {
	for pause := 200 * time.Microsecond; ctx.Err() == nil; pause = min(pause*5/4, 20*time.Millisecond) {
		socket, err := net.DialUnix(network, nil, &net.UnixAddr{Name: j.id.address(peer)})
		if err == nil && j.greet(ctx, socket) {
			break
		}
		if err != nil && !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, syscall.EAGAIN) {
			return fmt.Errorf("connecting to rank %d: %w", peer, err)
		}
		time.Sleep(pause)
	}
	return nil
}

// greet hands a connection to collect if the other end belongs to this communicator.
func (j *joiner) greet(ctx context.Context, socket *net.UnixConn) bool {
	inherit.Deny(socket)
	c := &conn{UnixConn: socket}
	keep := context.AfterFunc(ctx, c.close)
	if err := c.handshake(&j.id, j.me); keep() && err == nil {
		select {
		case j.arrivals <- c:
			return true
		case <-ctx.Done():
		}
	}
	c.close()
	return false
}

func (j *joiner) collect(ctx context.Context) error {
	missing := func() (ranks []int) {
		for rank := range j.peers {
			if rank != j.rank && j.peers[rank].conn == nil {
				ranks = append(ranks, rank)
			}
		}
		return ranks
	}
	clock := j.patience.start("init")
	defer clock.stop()
	for len(missing()) > 0 {
		select {
		case c := <-j.arrivals:
			if err := j.admit(c); err != nil {
				c.close()
				return err
			}
		case rank := <-j.departed:
			// A rank that leaves before it has exchanged anything has failed.
			return j.DepartureOf(rank).Cause
		case err := <-j.failures:
			return err
		case <-clock.timer.C:
			if err := clock.expire(missing()); err != nil {
				return err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (j *joiner) admit(c *conn) error {
	if c.peer.Ranks != j.me.Ranks {
		return fault.InvalidUsage.Errorf("rank %d passed nranks %d, but rank %d passed %d", j.rank, j.me.Ranks, c.peer.Rank, c.peer.Ranks)
	}
	if c.peer.Rank == j.rank || j.peers[c.peer.Rank].conn != nil {
		return fault.InvalidUsage.Errorf("two callers passed rank %d with this commId", c.peer.Rank)
	}
	j.adopt(c)
	return nil
}
