package tests

// The faults of TestChaos. Each acts on the victim's own process and sockets only.

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

type harm struct {
	name   string
	strike func(*ordeal)
	// isHarmless is set if no rank may get an error, and mayGoUnseen if only a timeout may end the wait for it.
	isHarmless, mayGoUnseen, needsNetwork bool
}

var harms = []harm{
	{name: "none", isHarmless: true, strike: func(*ordeal) {}},
	{name: "kill", mayGoUnseen: true, strike: func(*ordeal) { die() }},
	{name: "stop", mayGoUnseen: true, strike: func(*ordeal) { check(syscall.Kill(os.Getpid(), syscall.SIGSTOP)) }},
	{name: "mismatch", strike: func(*ordeal) {}},
	{name: "abort", mayGoUnseen: true, strike: (*ordeal).abortLatest},
	{name: "cut link", mayGoUnseen: true, needsNetwork: true, strike: (*ordeal).cutLink},
	{name: "delayed links", isHarmless: true, needsNetwork: true, strike: (*ordeal).delayLinks},
	{name: "no descriptors", mayGoUnseen: true, strike: func(*ordeal) { limit(unix.RLIMIT_NOFILE, 0) }},
	{name: "no shared memory", mayGoUnseen: true, strike: func(*ordeal) { limit(unix.RLIMIT_FSIZE, 0) }},
}

// limit sets a soft limit of the process, and returns what it was.
func limit(resource int, most uint64) uint64 {
	var old unix.Rlimit
	check(unix.Getrlimit(resource, &old))
	check(unix.Setrlimit(resource, &unix.Rlimit{Cur: most, Max: old.Max}))
	return old.Cur
}

// abortLatest races with the rank's own calls on the communicator, as a watchdog does.
func (o *ordeal) abortLatest() {
	select {
	case c := <-o.made:
		for len(o.made) > 0 {
			_ = c.Abort()
			c = <-o.made
		}
		_ = c.Abort()
	case <-time.After(time.Second):
	}
}

// connections returns the descriptors of a process's TCP connections, by their two ends in /proc/net/tcp.
func connections(process int64) map[[2]string]int {
	ends := map[string][2]string{}
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table)
		for line := range strings.Lines(string(text)) {
			if fields := strings.Fields(line); fields[3] == "01" {
				port := func(address string) string { return address[len(address)-4:] }
				ends["socket:["+fields[9]+"]"] = [2]string{port(fields[1]), port(fields[2])}
			}
		}
	}
	found := map[[2]string]int{}
	for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", process))) {
		if target, _ := os.Readlink(path); ends[target] != [2]string{} {
			found[ends[target]] = must(strconv.Atoi(filepath.Base(path)))
		}
	}
	return found
}

// cutLink ends one connection to another rank, and says which rank that is.
func (o *ordeal) cutLink() {
	mine := connections(o.processes[o.Index])
	for _, rank := range slices.DeleteFunc(rand.Perm(o.Size), func(rank int) bool { return rank == o.Index }) {
		for ends := range connections(o.processes[rank]) {
			if descriptor, isMine := mine[[2]string{ends[1], ends[0]}]; isMine {
				o.mark("other end", fmt.Sprint(rank))
				_ = unix.Shutdown(descriptor, unix.SHUT_RDWR)
				return
			}
		}
	}
}

// delayLinks holds each short segment back for 200 ms, for a while.
func (o *ordeal) delayLinks() {
	for _, isCorked := range []int{1, 0} {
		for _, descriptor := range connections(o.processes[o.Index]) {
			_ = unix.SetsockoptInt(descriptor, unix.IPPROTO_TCP, unix.TCP_CORK, isCorked)
		}
		time.Sleep(o.lasts * time.Duration(isCorked))
	}
}
