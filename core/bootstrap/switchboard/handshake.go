package switchboard

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"
)

// The handshake. Its messages have fixed sizes, and TLS, if the hello asks for it, starts after the second.
//
//	caller: preamble, hello
//	board:  preamble, challenge
//	caller: proof
//	board:  proof, or zeros if the caller's was wrong
//
// A proof is an HMAC of the hello, the challenge and TLS's keying material. The caller gives its own
// first, so that a stranger gets nothing against which to try guesses.

// Version is the version of all that ranks exchange or share.
const Version = 2

// handshakeLimit is how long either end gives one handshake.
const handshakeLimit = 10 * time.Second

// preamble is the same in every version.
type preamble struct {
	Magic   [7]byte
	Version byte
}

var ourPreamble = preamble{[7]byte([]byte("Tutti\r\n")), Version}

type hello struct {
	Board, Service, Subject uint64
	IsEncrypted             bool
	Nonce                   [16]byte
}

type challenge struct {
	Verdict byte
	Nonce   [16]byte
}

// The verdicts.
const (
	proceed = iota
	otherBoard
	noService
)

type proof [sha256.Size]byte

// Why a handshake can fail, besides the connection's own errors.
var (
	// ErrNoService means that the process is there, and the service is not.
	ErrNoService = errors.New("it no longer serves this communicator")
	// ErrSecret means that the two ends have different keys.
	ErrSecret = errors.New("the two ends do not have the same secret")
	// ErrVersion means that they have different wire versions.
	ErrVersion = errors.New("all ranks must run the same Tutti")

	errOtherBoard = errors.New("another process listens there")
	errNotTutti   = errors.New("the other end is not Tutti")
)

func (c *Conn) put(messages ...any) (err error) {
	var data []byte
	for _, message := range messages {
		if data, err = binary.Append(data, binary.BigEndian, message); err != nil {
			return err
		}
	}
	_, err = c.wire().Write(data)
	return err
}

func (c *Conn) get(message any) error { return binary.Read(c.wire(), binary.BigEndian, message) }

// getOpening reads the other end's preamble, and then its first message.
func (c *Conn) getOpening(message any) error {
	var theirs preamble
	switch err := c.get(&theirs); {
	case err != nil:
		return err
	case theirs.Magic != ourPreamble.Magic:
		return errNotTutti
	case theirs.Version != Version:
		return fmt.Errorf("the other end has wire version %d, and this one has %d: %w", theirs.Version, Version, ErrVersion)
	}
	return c.get(message)
}

// proofs starts TLS if the hello asks for it, and returns what each end must show.
func (c *Conn) proofs(key []byte, h hello, ch challenge, isCaller bool) (ofCaller, ofBoard proof, err error) {
	var binding []byte
	if h.IsEncrypted {
		if c.secure, binding, err = startTLS(c.socket, isCaller); err != nil {
			return ofCaller, ofBoard, err
		}
	}
	sign := func(role string) proof {
		mac := hmac.New(sha256.New, key)
		fmt.Fprintln(mac, role, Version, h, ch, string(binding))
		return proof(mac.Sum(nil))
	}
	return sign("caller"), sign("board"), nil
}

// introduce is the caller's side of the handshake.
func (c *Conn) introduce(call *Call) error {
	h := hello{Board: call.To.Board, Service: call.Service, Subject: call.Subject, IsEncrypted: call.Settings.TLS && !c.IsLocal()}
	rand.Read(h.Nonce[:])
	var ch challenge
	if err := c.put(ourPreamble, h); err != nil {
		return err
	}
	switch err := c.getOpening(&ch); {
	case err != nil:
		return err
	case ch.Verdict == noService:
		return ErrNoService
	case ch.Verdict != proceed:
		return errOtherBoard
	}
	mine, expected, err := c.proofs(call.Key, h, ch, true)
	if err != nil {
		return err
	}
	if err := c.put(mine); err != nil {
		return err
	}
	return c.expect(expected)
}

func (c *Conn) expect(expected proof) error {
	var theirs proof
	if err := c.get(&theirs); err != nil {
		return err
	}
	if !hmac.Equal(theirs[:], expected[:]) {
		return ErrSecret
	}
	return nil
}

// screen is the board's side of the handshake. It returns the service that the caller may use.
func (b *Board) screen(c *Conn) (service Service, subject uint64, err error) {
	var h hello
	if err := c.getOpening(&h); errors.Is(err, ErrVersion) {
		// Closing with its hello unread could cost the caller this answer.
		_ = c.put(ourPreamble)
		b.warnOnce(c, err)
		_, _ = io.CopyN(io.Discard, c.socket, MaxValueBytes)
		return nil, 0, err
	} else if err != nil {
		return nil, 0, err
	}
	if h.Board != b.address.Board {
		return nil, 0, errors.Join(errOtherBoard, c.put(ourPreamble, challenge{Verdict: otherBoard}))
	}
	if service = b.Service(h.Service); service == nil {
		return nil, 0, errors.Join(ErrNoService, c.put(ourPreamble, challenge{Verdict: noService}))
	}
	var ch challenge
	rand.Read(ch.Nonce[:])
	if err := c.put(ourPreamble, ch); err != nil {
		return nil, 0, err
	}
	expected, mine, err := c.proofs(service.Key(h.Subject), h, ch, false)
	if err != nil {
		return nil, 0, err
	}
	if err := c.expect(expected); errors.Is(err, ErrSecret) {
		b.warnOnce(c, err)
		return nil, 0, errors.Join(err, c.put(proof{}))
	} else if err != nil {
		return nil, 0, err
	}
	return service, h.Subject, c.put(mine)
}
