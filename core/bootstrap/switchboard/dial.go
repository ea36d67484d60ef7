package switchboard

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"tutti/core/config"
)

// Call says whom to connect to.
type Call struct {
	To               Address
	Service, Subject uint64
	Key              []byte
	// Settings says whether to use TLS, and how long to try.
	Settings *config.Sockets
}

// ErrGone means that the board's machine has answered, and the board is not there.
var ErrGone = errors.New("nothing listens there")

// Dial connects to a service, makes a request and reads the reply. What fails for a passing reason
// is tried again: for as long as the settings say, and on this machine for as long as the board exists.
func (b *Board) Dial(ctx context.Context, call Call, request, reply any) (*Conn, error) {
	isLocal, start := call.To.Machine == b.address.Machine, time.Now()
	for try := 1; ; try++ {
		c, err := b.connect(ctx, &call, isLocal)
		if err == nil {
			// Once it has the request, the service counts on this connection. So there is no deadline.
			err = c.within(ctx, func() error {
				if err := c.Send(request); err != nil {
					return err
				}
				return c.Receive(reply)
			})
		}
		pause := time.Duration(try) * call.Settings.RetrySleep
		switch {
		case err == nil:
			return c, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case isFinal(err):
			return nil, err
		case isLocal:
			pause = time.Duration(min(try, 100)) * time.Millisecond
		case try > call.Settings.RetryCount || time.Since(start) >= retryTime(call.Settings):
			return nil, err
		}
		if err := Pause(ctx, pause); err != nil {
			return nil, err
		}
	}
}

// retryTime is the sum of the pauses, which also bounds tries that are slow to fail.
func retryTime(s *config.Sockets) time.Duration {
	tries := float64(s.RetryCount)
	return time.Duration(min(tries*(tries+1)/2*float64(s.RetrySleep), 1e18))
}

func isAny(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// isFinal reports whether another try would fare no better.
func isFinal(err error) bool {
	return isAny(err, ErrGone, ErrNoService, ErrSecret, ErrVersion, ErrMalformed, errNotTutti, errNoRoute, syscall.EMFILE, syscall.ENFILE)
}

func (b *Board) connect(ctx context.Context, call *Call, isLocal bool) (*Conn, error) {
	if isLocal {
		return attempt(ctx, call, "unix", call.To.socketName(), handshakeLimit)
	}
	own := b.interfaces
	if call.To.Machine == (Machine{}) && slices.ContainsFunc(call.To.IPs, needsZone) {
		// An address from a setting may lie on an interface that this board does not offer.
		own, _ = runningInterfaces()
	}
	r := race{call: call, ips: withZones(call.To.IPs, own), proven: b.winner(call.To.Machine)}
	if i := slices.Index(r.ips, r.proven); i > 0 {
		r.ips = slices.Insert(slices.Delete(r.ips, i, i+1), 0, r.proven)
	}
	c, ip, err := r.run(ctx)
	if err == nil {
		b.winners.Store(call.To.Machine, ip)
	}
	return c, err
}

var errNoAnswer = errors.New("no answer")

// attempt connects to one socket, and shakes hands.
func attempt(ctx context.Context, call *Call, network, address string, limit time.Duration) (*Conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errNoAnswer)
	defer cancel()
	dialed, err := (&net.Dialer{KeepAlive: -1}).DialContext(ctx, network, address)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil, ErrGone
	} else if failure, isOp := errors.AsType[*net.OpError](err); isOp {
		return nil, failure.Err
	} else if err != nil {
		return nil, err
	}
	c := NewConn(dialed)
	if err := c.within(ctx, func() error { return c.introduce(call) }); err != nil {
		return nil, err
	}
	return c, nil
}

// stagger is the head start that an IP has over the next.
const stagger = 150 * time.Millisecond

// race tries a board's IPs side by side, since any of them may lead nowhere, or to another machine.
type race struct {
	call *Call
	ips  []netip.Addr
	// proven has led to the board's machine before.
	proven netip.Addr
}

type outcome struct {
	ip   netip.Addr
	conn *Conn
	err  error
}

// run returns the first connection to complete its handshake.
func (r *race) run(ctx context.Context) (*Conn, netip.Addr, error) {
	ctx, cancel := context.WithCancel(ctx)
	outcomes := make(chan outcome, len(r.ips))
	var runners Workers
	defer func() {
		cancel()
		runners.Wait()
		for range len(outcomes) {
			if late := <-outcomes; late.err == nil {
				late.conn.Close()
			}
		}
	}()
	limit := min(max(retryTime(r.call.Settings), time.Second), handshakeLimit)
	var failures []outcome
	for started := 0; len(failures) < len(r.ips); {
		var next <-chan time.Time
		if started < len(r.ips) {
			ip := r.ips[started]
			runners.Go(func() {
				o := outcome{ip: ip, err: errNoAnswer}
				defer func() { outcomes <- o }()
				o.conn, o.err = attempt(ctx, r.call, "tcp", netip.AddrPortFrom(ip, r.call.To.Port).String(), limit)
			})
			started, next = started+1, time.After(stagger)
		}
		select {
		case <-next:
		case o := <-outcomes:
			if o.err == nil {
				return o.conn, o.ip, nil
			}
			if isAny(o.err, ErrNoService, ErrSecret) || o.ip == r.proven && errors.Is(o.err, ErrGone) {
				return nil, o.ip, r.failure([]outcome{o})
			}
			failures = append(failures, o)
		}
	}
	return nil, netip.Addr{}, r.failure(failures)
}

var errNoRoute = errors.New("this machine has no route to any of its addresses")

// unreached is the error of a race. It lists all that was tried, and unwraps to what that amounts to.
type unreached struct {
	tried   []string
	verdict error
}

func (u *unreached) Unwrap() error { return u.verdict }

func (u *unreached) Error() string {
	if len(u.tried) == 0 {
		return u.verdict.Error()
	}
	return "tried " + strings.Join(u.tried, ", ")
}

func (r *race) failure(failures []outcome) error {
	// From the weakest evidence to the strongest: an IP that may yet answer outweighs one that refused.
	weight := func(err error) int {
		switch {
		case errors.Is(err, errNoRoute):
			return 0
		case errors.Is(err, errNotTutti):
			return 1
		case errors.Is(err, ErrGone):
			return 2
		case isFinal(err):
			return 3
		}
		return 4
	}
	u := &unreached{verdict: errNoRoute}
	for _, f := range failures {
		u.tried = append(u.tried, fmt.Sprintf("%v (%v)", netip.AddrPortFrom(f.ip, r.call.To.Port), f.err))
		switch {
		case errors.Is(f.err, errOtherBoard):
			f.err = ErrGone
		case isAny(f.err, syscall.ENETUNREACH, syscall.EAFNOSUPPORT):
			f.err = errNoRoute
		}
		if weight(f.err) > weight(u.verdict) {
			u.verdict = f.err
		}
	}
	return u
}
