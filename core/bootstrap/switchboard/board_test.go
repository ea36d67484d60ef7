package switchboard

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"tutti/core/config"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var testKey = []byte("a key that must not cross the wire")

// echo replies with the request.
type echo struct{}

func (echo) Key(uint64) []byte { return testKey }

func (echo) Answer(c *Conn, _ uint64, request json.RawMessage) {
	_ = c.Send(request)
	c.Close()
}

// newBoard returns a board with these interfaces, on a machine of its own.
func newBoard(t *testing.T, interfaces string) *Board {
	b := must(openAmong(interfacesOf(interfaces), config.Listening{Interfaces: "^none", HostID: fmt.Sprint(RandomNumber())}, netip.Addr{}, echo{}))
	t.Cleanup(b.Close)
	return b
}

const onLoopback = "lo=127.0.0.1/8"

func callTo(address Address) Call {
	return Call{To: address, Key: testKey, Settings: &config.Sockets{RetryCount: 2, RetrySleep: time.Millisecond}}
}

const greeting = "a request in plain words"

func ask(t *testing.T, from *Board, call Call) error {
	var reply string
	c, err := from.Dial(t.Context(), call, greeting, &reply)
	if err != nil {
		return err
	}
	if c.Close(); reply != greeting {
		t.Errorf("the reply is %q", reply)
	}
	return nil
}

// expect wants an error of a kind, which may be nil, that holds the texts.
func expect(t *testing.T, err, kind error, texts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("the error is %v, want %v", err, kind)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q lacks %q", err, text)
		}
	}
}

// impostor listens at an address, and serves each connection until the test ends.
func impostor(t *testing.T, ip string, port uint16, serve func(net.Conn)) uint16 {
	l := must(net.Listen("tcp", net.JoinHostPort(ip, fmt.Sprint(port))))
	var all sync.WaitGroup
	t.Cleanup(func() { l.Close(); all.Wait() })
	all.Go(func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			all.Go(func() { defer c.Close(); serve(c) })
		}
	})
	return l.Addr().(*net.TCPAddr).AddrPort().Port()
}

func staySilent(c net.Conn) { _, _ = io.Copy(io.Discard, c) }

func withIPs(address Address, ips ...string) Address {
	address.IPs = nil
	for _, ip := range ips {
		address.IPs = append(address.IPs, netip.MustParseAddr(ip))
	}
	return address
}

func TestFirstAddressThatWorksIsUsedAndRemembered(t *testing.T) {
	caller, b := newBoard(t, onLoopback), newBoard(t, "eth0=127.0.0.5/32")
	port, strays := b.Address().Port, make(chan struct{}, 10)
	impostor(t, "127.0.0.2", port, func(c net.Conn) { strays <- struct{}{}; staySilent(c) })
	defer must(OpenAt(withIPs(Address{Board: 1, Port: port}, "127.0.0.3"), echo{})).Close()

	// Before the right one: an address that never answers, another job's board, and a closed port.
	call := callTo(withIPs(b.Address(), "127.0.0.2", "127.0.0.3", "127.0.0.4", "127.0.0.5"))
	call.Settings = &config.Sockets{RetryCount: 34, RetrySleep: time.Second}
	start := time.Now()
	if expect(t, ask(t, caller, call), nil); time.Since(start) >= handshakeLimit {
		t.Error("the call waited for the silent address")
	}
	if <-strays; caller.winner(call.To.Machine) != call.To.IPs[3] {
		t.Errorf("the machine is remembered at %v", caller.winner(call.To.Machine))
	}
	// A refusal at an address that has worked is final, whatever the others do.
	b.Close()
	expect(t, ask(t, caller, call), ErrGone, "127.0.0.5")
}

func TestEveryAddressGetsItsTurnWithinTwoSeconds(t *testing.T) {
	most := len(fitting(slices.Repeat([]netip.Addr{netip.IPv4Unspecified()}, 100)))
	if last := time.Duration(most-1) * stagger; last >= 2*time.Second {
		t.Errorf("the last of %d addresses is tried after %v", most, last)
	}
}

func TestErrorListsTheAddressesTried(t *testing.T) {
	port := impostor(t, "127.0.0.2", 0, staySilent)
	impostor(t, "127.0.0.3", port, func(c net.Conn) { _, _ = io.WriteString(c, "HTTP/1.1 400 Bad Request\r\n"); staySilent(c) })
	err := ask(t, newBoard(t, onLoopback), callTo(withIPs(Address{Port: port}, "127.0.0.2", "127.0.0.3", "127.0.0.4")))
	expect(t, err, errNoAnswer, fmt.Sprintf("127.0.0.2:%d (no answer)", port),
		fmt.Sprintf("127.0.0.3:%d (the other end is not Tutti)", port), fmt.Sprintf("127.0.0.4:%d (nothing listens there)", port))
}

func TestOnlyTheChosenAddressesListen(t *testing.T) {
	all := interfacesOf("veth0=127.0.0.2/32 eth0=127.0.0.3/32 eth1=127.0.0.4/32")
	b := must(openAmong(all, config.Listening{Interfaces: "eth", HostID: "far"}, netip.Addr{}, echo{}))
	defer b.Close()
	caller := newBoard(t, onLoopback)
	for ip, want := range map[string]error{"127.0.0.2": ErrGone, "127.0.0.3": nil, "127.0.0.4": nil} {
		expect(t, ask(t, caller, callTo(withIPs(b.Address(), ip))), want)
	}
}

func TestPortRange(t *testing.T) {
	taken := impostor(t, "127.0.0.6", 0, staySilent)
	settings, ports := config.Listening{Interfaces: "lo", FirstPort: taken - 2, LastPort: taken}, map[uint16]bool{}
	for {
		b, err := openAmong(interfacesOf("lo=127.0.0.7/8 lo=127.0.0.6/8"), settings, netip.Addr{}, echo{})
		if err != nil {
			expect(t, err, err, "all ports of TUTTI_PORT_RANGE")
			break
		}
		defer b.Close()
		ports[b.Address().Port] = true
	}
	if len(ports) != 2 || !ports[taken-2] || !ports[taken-1] {
		t.Errorf("with port %d taken, the boards got %v", taken, ports)
	}
}

func TestRefusals(t *testing.T) {
	b := newBoard(t, onLoopback)
	for _, caller := range []*Board{b, newBoard(t, onLoopback)} {
		for _, isEncrypted := range []bool{false, true} {
			call := callTo(b.Address())
			call.Settings.TLS = isEncrypted
			wrongKey, wrongService := call, call
			wrongKey.Key, wrongService.Service = []byte("a guess"), 7
			expect(t, ask(t, caller, wrongKey), ErrSecret)
			expect(t, ask(t, caller, wrongService), ErrNoService)
			expect(t, ask(t, caller, call), nil)
		}
	}
}

func dialRaw(t *testing.T, b *Board) net.Conn {
	c := must(net.Dial("tcp", netip.AddrPortFrom(b.address.IPs[0], b.address.Port).String()))
	t.Cleanup(func() { c.Close() })
	return c
}

func TestOtherWireVersionIsNamedAtBothEnds(t *testing.T) {
	newer := append(ourPreamble.Magic[:len(ourPreamble.Magic):len(ourPreamble.Magic)], Version+1)
	want := fmt.Sprintf("the other end has wire version %d, and this one has %d", Version+1, Version)
	b := newBoard(t, onLoopback)
	port := impostor(t, "127.0.0.1", 0, func(c net.Conn) { _, _ = c.Write(newer); staySilent(c) })
	expect(t, ask(t, b, callTo(withIPs(Address{Port: port}, "127.0.0.1"))), ErrVersion, want)

	c := dialRaw(t, b)
	must(c.Write(append(newer, "a hello of another shape"...)))
	must(0, c.(*net.TCPConn).CloseWrite())
	if got := must(io.ReadAll(c)); string(got) != "Tutti\r\n"+string(rune(Version)) {
		t.Errorf("the board answered %q", got)
	}
	if _, isLogged := b.warned.Load(want + ": " + ErrVersion.Error()); !isLogged {
		t.Error("the board did not warn")
	}
}

func TestCrowdOfSilentStrangersMakesRoom(t *testing.T) {
	var limit syscall.Rlimit
	if must(0, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)); limit.Cur < 3*maxHandshakes {
		t.Skip("needs more descriptors")
	}
	b := newBoard(t, onLoopback)
	start, first := time.Now(), dialRaw(t, b)
	for range maxHandshakes + 10 {
		dialRaw(t, b)
	}
	call := callTo(b.Address())
	call.Settings.RetrySleep = time.Minute
	expect(t, ask(t, newBoard(t, onLoopback), call), nil)
	if _, err := first.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || time.Since(start) >= handshakeLimit {
		t.Errorf("after %v, the oldest stranger reads %v", time.Since(start), err)
	}
}

// relayed makes a call through a relay, and returns what crossed it in each direction.
func relayed(t *testing.T, b *Board, isEncrypted bool) (sent, answered []byte) {
	var up, down bytes.Buffer
	done := make(chan struct{})
	call := callTo(b.Address())
	call.Settings.TLS, call.Settings.RetrySleep = isEncrypted, time.Minute
	call.To.Port = impostor(t, "127.0.0.1", 0, func(c net.Conn) {
		defer close(done)
		onward := dialRaw(t, b)
		var both sync.WaitGroup
		both.Go(func() { _, _ = io.Copy(io.MultiWriter(&down, c), onward) })
		_, _ = io.Copy(io.MultiWriter(&up, onward), c)
		both.Wait()
	})
	expect(t, ask(t, newBoard(t, onLoopback), call), nil)
	<-done
	return up.Bytes(), down.Bytes()
}

func TestKeyNeverCrossesTheWireAndARecordingIsUseless(t *testing.T) {
	b := newBoard(t, onLoopback)
	for _, isEncrypted := range []bool{false, true} {
		sent, answered := relayed(t, b, isEncrypted)
		for _, wire := range [][]byte{sent, answered} {
			if bytes.Contains(wire, testKey) || bytes.Contains(wire, []byte(greeting)) == isEncrypted {
				t.Errorf("with TLS %v, this crossed the wire: %q", isEncrypted, wire)
			}
		}
		again := dialRaw(t, b)
		must(again.Write(sent))
		if got, _ := io.ReadAll(again); bytes.Contains(got, []byte(greeting)) {
			t.Error("a recorded call was answered")
		}
	}
}

// A relay that ends TLS on both sides could read everything, so the proofs must not hold through it.
func TestProofsAreBoundToTheTLSSession(t *testing.T) {
	b := newBoard(t, onLoopback)
	call := callTo(b.Address())
	call.Settings.TLS, call.Settings.RetrySleep = true, time.Minute
	call.To.Port = impostor(t, "127.0.0.1", 0, func(c net.Conn) {
		onward := dialRaw(t, b)
		must(io.CopyN(onward, c, int64(binary.Size(preamble{})+binary.Size(hello{}))))
		must(io.CopyN(c, onward, int64(binary.Size(preamble{})+binary.Size(challenge{}))))
		near, _, nearErr := startTLS(c, false)
		far, _, farErr := startTLS(onward, true)
		must(0, errors.Join(nearErr, farErr))
		must(io.CopyN(far, near, int64(len(proof{}))))
		must(io.CopyN(near, far, int64(len(proof{}))))
	})
	expect(t, ask(t, newBoard(t, onLoopback), call), ErrSecret)
}
