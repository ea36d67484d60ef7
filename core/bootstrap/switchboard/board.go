// Package switchboard connects processes that hold the same secret.
//
// A process has one board: an abstract Unix socket for its own machine, and one TCP port for the others.
// A caller names one of the board's services, the two ends prove to each other that they know its key,
// and the service gets the connection.
package switchboard

import (
	"context"
	"encoding/json"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"tutti/core/diag"
	"tutti/core/inherit"
)

// Service takes a board's calls. A subject is a number of the caller's, which the key may depend on.
type Service interface {
	Key(subject uint64) []byte
	// Answer owns the connection, on a goroutine of its own. It sends a reply, or else closes the
	// connection, and the caller tries again.
	Answer(c *Conn, subject uint64, request json.RawMessage)
}

// Board is a set of listeners, and the services behind them.
type Board struct {
	address    Address
	interfaces []Interface
	listeners  []listener

	ctx     context.Context
	cancel  context.CancelFunc
	workers Workers
	// services holds a Service by its number, and winners the netip.Addr that last reached a Machine.
	services, winners sync.Map
	// warned holds the reasons for which a refusal has been logged.
	warned sync.Map
	// acceptError is that of the last attempt to take a connection, if it failed.
	acceptError atomic.Pointer[error]
}

// AcceptError returns why the board takes no connections at present, or nil.
func (b *Board) AcceptError() error {
	if err := b.acceptError.Load(); err != nil {
		return *err
	}
	return nil
}

type listener interface {
	net.Listener
	inherit.Socket
}

// Address says how to reach the board.
func (b *Board) Address() Address { return b.address }

// Interfaces lists the interfaces behind the address's IPs.
func (b *Board) Interfaces() []Interface { return b.interfaces }

// Serve offers a service until Withdraw.
func (b *Board) Serve(number uint64, service Service) { b.services.Store(number, service) }

// Withdraw turns later callers away. Those that are under way may still be answered.
func (b *Board) Withdraw(number uint64) { b.services.Delete(number) }

// Service returns the service with a number, or nil.
func (b *Board) Service(number uint64) Service {
	stored, _ := b.services.Load(number)
	service, _ := stored.(Service)
	return service
}

func (b *Board) winner(machine Machine) netip.Addr {
	stored, _ := b.winners.Load(machine)
	ip, _ := stored.(netip.Addr)
	return ip
}

// Close stops listening, and waits for the services' Answer to return.
func (b *Board) Close() {
	b.cancel()
	closeAll(b.listeners)
	b.workers.Wait()
}

func closeAll(listeners []listener) {
	for _, l := range listeners {
		inherit.Close(l)
	}
}

// start takes calls. The service numbered 0 is there before the first of them.
func (b *Board) start(first Service) *Board {
	b.Serve(0, first)
	b.ctx, b.cancel = context.WithCancel(context.Background())
	for _, l := range b.listeners {
		b.workers.Go(func() { b.acceptAll(l) })
	}
	return b
}

const (
	// maxHandshakes bounds the handshakes under way on one listener. To make room, the oldest is ended
	// once it has had crowdedLimit.
	maxHandshakes = 1024
	crowdedLimit  = time.Second
)

func (b *Board) acceptAll(l listener) {
	type handshake struct {
		ctx     context.Context
		cancel  context.CancelFunc
		started time.Time
	}
	var recent []handshake
	for b.ctx.Err() == nil {
		accepted, err := l.Accept()
		if b.acceptError.Store(&err); err != nil {
			if b.ctx.Err() == nil {
				b.warnOnce(nil, err)
			}
			_ = Pause(b.ctx, 50*time.Millisecond)
			continue
		}
		c := NewConn(accepted)
		ctx, cancel := context.WithTimeout(b.ctx, handshakeLimit)
		b.workers.Go(func() { b.answer(ctx, cancel, c) })
		if recent = append(recent, handshake{ctx, cancel, time.Now()}); len(recent) == maxHandshakes {
			oldest := recent[0]
			_ = Pause(oldest.ctx, crowdedLimit-time.Since(oldest.started))
			oldest.cancel()
			recent = recent[1:]
		}
	}
}

func (b *Board) answer(ctx context.Context, endHandshake context.CancelFunc, c *Conn) {
	var service Service
	var subject uint64
	var request json.RawMessage
	// A caller that races several IPs makes its request on one connection, and closes the others.
	err := c.within(ctx, func() (err error) {
		if service, subject, err = b.screen(c); err != nil {
			return err
		}
		return c.Receive(&request)
	})
	if endHandshake(); err == nil {
		service.Answer(c, subject, request)
	}
}

// within runs an exchange that ctx can end. If that fails, the connection is closed.
func (c *Conn) within(ctx context.Context, exchange func() error) error {
	keep := context.AfterFunc(ctx, c.Close)
	err := exchange()
	if !keep() {
		err = context.Cause(ctx)
	}
	if err != nil {
		c.Close()
	}
	return err
}

// warnOnce logs what may be a rank that cannot get in. It may as well be a stranger, so it fails nothing.
func (b *Board) warnOnce(c *Conn, reason error) {
	if _, isOld := b.warned.LoadOrStore(reason.Error(), nil); isOld {
		return
	}
	caller := ""
	if c != nil && !c.IsLocal() {
		caller = " from " + c.socket.RemoteAddr().String()
	}
	diag.Log(0).Alert("a connection%s was refused: %v", caller, reason)
}
