package switchboard

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"sync"
	"time"

	"tutti/core/inherit"
)

// tlsConfig serves both ends. The certificate vouches for nothing, and nobody checks it: the proofs of
// the handshake cover the session's keying material, which differs on the two sides of anyone in between.
var tlsConfig = sync.OnceValues(func() (*tls.Config, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	blank := new(x509.Certificate)
	certificate, err := x509.CreateCertificate(rand.Reader, blank, blank, public, private)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, InsecureSkipVerify: true, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
	}, err
})

// startTLS returns a session, and keying material that only its two ends know.
func startTLS(over net.Conn, isCaller bool) (*tls.Conn, []byte, error) {
	config, err := tlsConfig()
	if err != nil {
		return nil, nil, err
	}
	start := tls.Server
	if isCaller {
		start = tls.Client
	}
	session := start(over, config)
	if err := session.Handshake(); err != nil {
		return nil, nil, err
	}
	state := session.ConnectionState()
	binding, err := state.ExportKeyingMaterial("EXPERIMENTAL Tutti proof", nil, 32)
	return session, binding, err
}

// Stream turns the connection into a plain stream, which takes it over. Under TLS that is a local
// socket, whose bytes are copied to and from the session.
func (c *Conn) Stream() (Stream, error) {
	if !c.IsLocal() {
		// A reader of data may pause for any time, which this limit would take for silence.
		c.limitUnacknowledged(0)
	}
	if c.secure == nil {
		return c.socket.Stream, nil
	}
	outer, inner, err := inherit.Pair()
	if err != nil {
		c.Close()
		return nil, err
	}
	t := &tunnel{Stream: outer, inner: inner, conn: c}
	t.sending.Go(func() {
		_, _ = io.Copy(c.secure, socket{inner})
		_, _ = c.secure.CloseWrite(), inner.CloseRead()
	})
	t.receiving.Go(func() {
		_, _ = io.Copy(socket{inner}, c.secure)
		_ = inner.CloseWrite()
	})
	return t, nil
}

// tunnel is the plain end of a TLS session.
type tunnel struct {
	Stream
	inner              *net.UnixConn
	conn               *Conn
	sending, receiving Workers
}

// Close returns once what was written has been handed to TCP, or the peer has taken none of it for too long.
func (t *tunnel) Close() error {
	const linger = 2 * time.Second
	err := t.Stream.Close()
	defer time.AfterFunc(linger, t.conn.Close).Stop()
	t.sending.Wait()
	t.conn.Close()
	inherit.Close(t.inner)
	t.receiving.Wait()
	return err
}
