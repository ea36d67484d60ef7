package standing

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"tutti/core/fault"
	"tutti/core/inherit"
)

// A process answers on an abstract socket whose name starts with this, and then has its user's number.
const socketPrefix = "@tutti-status-"

// answerLimit bounds a conversation, and maxAnswerBytes what a client reads.
const (
	answerLimit    = 3 * time.Second
	maxAnswerBytes = 64 << 20
)

// Serve gives each process of this one's user that connects the ranks that survey returns. It reads nothing.
func Serve(survey func() []Rank) error {
	name := fmt.Sprint(socketPrefix, os.Geteuid(), "-", os.Getpid(), "-", rand.Text()[:8])
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: name})
	if err != nil {
		return err
	}
	inherit.Deny(listener)
	go func() {
		for {
			c, err := listener.AcceptUnix()
			if err != nil {
				time.Sleep(time.Second)
				continue
			}
			if isOwn(c) {
				_ = c.SetDeadline(time.Now().Add(answerLimit))
				_ = fault.Guard(func() error { return json.NewEncoder(c).Encode(survey()) })
			}
			_ = c.Close()
		}
	}()
	return nil
}

// isOwn reports whether the other end runs as this process's user.
func isOwn(c *net.UnixConn) (isOwn bool) {
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
			isOwn = err == nil && int(peer.Uid) == os.Geteuid()
		})
	}
	return isOwn
}

// Service is one process's.
type Service struct {
	Process int
	Socket  string
}

// Find lists the services of this user, in this network namespace.
func Find() ([]Service, error) {
	sockets, err := os.ReadFile("/proc/net/unix")
	var found []Service
	for _, match := range regexp.MustCompile(fmt.Sprintf(`(?m) (%s%d-(\d+)-\w+)$`, socketPrefix, os.Geteuid())).FindAllSubmatch(sockets, -1) {
		process, _ := strconv.Atoi(string(match[2]))
		if s := (Service{process, string(match[1])}); !slices.Contains(found, s) {
			found = append(found, s)
		}
	}
	return found, err
}

// Ask returns the process's ranks, and those on other machines that it has asked in turn.
func (s Service) Ask() (ranks []Rank, err error) {
	c, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: s.Socket})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	if !isOwn(c) {
		return nil, errors.New("it belongs to another user")
	}
	_ = c.SetDeadline(time.Now().Add(answerLimit))
	err = json.NewDecoder(io.LimitReader(c, maxAnswerBytes)).Decode(&ranks)
	return ranks, err
}
