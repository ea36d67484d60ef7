package tests

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tutti/client/native"
	"tutti/client/nccl"
)

// What finds the ranks is the same on every device.
func meeting(ranks int) setup { return setup{ranks: ranks, layout: processes, onHost: true} }

// joinAs makes a communicator of the job's first ranks from an id.
func (r *rank) joinAs(size int, id nccl.UniqueID) *comm {
	c := r.adopt(must(r.lib.InitRank(size, id, r.Index, 0)), r.Index, size)
	c.team = r.Among(size)
	return c
}

func (r *rank) expectNoJoin(size int, id nccl.UniqueID, want nccl.Result, patterns ...string) {
	_, err := r.lib.InitRank(size, id, r.Index%size, 0)
	refused(err, want, patterns...)
}

// ownListeners lists the sockets on which this process listens.
func ownListeners() (addresses []net.Addr) {
	for _, entry := range must(os.ReadDir("/proc/self/fd")) {
		fd := must(strconv.Atoi(entry.Name()))
		if isListening, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); isListening != 1 {
			continue
		}
		switch address := must(unix.Getsockname(fd)).(type) {
		case *unix.SockaddrUnix:
			addresses = append(addresses, &net.UnixAddr{Net: "unix", Name: address.Name})
		case *unix.SockaddrInet4:
			addresses = append(addresses, &net.TCPAddr{IP: address.Addr[:], Port: address.Port})
		case *unix.SockaddrInet6:
			addresses = append(addresses, &net.TCPAddr{IP: address.Addr[:], Port: address.Port})
		}
	}
	return addresses
}

// freePort returns, on all ranks, a port that rank 0 has just found free.
func (r *rank) freePort(host string) int {
	l := must(net.Listen("tcp", net.JoinHostPort(host, "0")))
	port := l.Addr().(*net.TCPAddr).Port
	check(l.Close())
	return int(r.Gather(int64(port))[0])
}

// farID is made as if on another machine, so that the ranks reach its root over TCP.
func (r *rank) farID() nccl.UniqueID {
	own := os.Getenv("NCCL_HOSTID")
	check(os.Setenv("NCCL_HOSTID", "far"))
	defer func() { check(os.Setenv("NCCL_HOSTID", own)) }()
	return r.sharedID()
}

// https://github.com/NVIDIA/nccl/issues/529
func TestInitOverIPv6Only(t *testing.T) {
	if l, err := net.Listen("tcp", "[::1]:0"); err != nil {
		t.Skipf("needs IPv6: %v", err)
	} else {
		l.Close()
	}
	meeting(2).run(t, func(r *rank) {
		r.setenv("NCCL_SOCKET_FAMILY=AF_INET6", fmt.Sprintf("NCCL_COMM_ID=[::1]:%d", r.freePort("::1")))
		r.joinAs(2, must(r.lib.UniqueID())).exercise()
		r.setenv("NCCL_COMM_ID=")
		r.joinAs(2, r.farID()).exercise()
		for _, address := range ownListeners() {
			if tcp, isTCP := address.(*net.TCPAddr); isTCP {
				equal("an address that listens", tcp.IP.String(), "::1")
			}
		}
	})
}

// https://github.com/NVIDIA/nccl/issues/1612
func TestStrangersDoNotDelayInit(t *testing.T) {
	meeting(2).run(t, func(r *rank) {
		id := r.farID()
		var c *comm
		var silent []net.Conn
		if r.Index == 0 {
			before := len(ownListeners())
			c = r.startInit(id, nonBlocking())
			eventually(func() bool { return len(ownListeners()) >= 2*before })
			for _, address := range ownListeners() {
				dial := func() net.Conn { return must(net.Dial(address.Network(), address.String())) }
				check(dial().Close())
				few, junk := dial(), dial()
				defer junk.Close()
				must(few.Write([]byte("Tut")))
				_, _ = junk.Write(bytes.Repeat([]byte{0xff}, 1<<20))
				silent = append(silent, few, dial())
			}
		}
		if r.Barrier(); r.Index == 1 {
			c = r.startInit(id, nonBlocking())
		}
		c.finishInit()
		// Init has not waited for their handshakes to end, which they do by themselves.
		for _, stranger := range silent {
			check(stranger.SetReadDeadline(time.Now().Add(time.Millisecond)))
			_, err := stranger.Read(make([]byte, 1))
			equal("whether a silent stranger is still connected", os.IsTimeout(err), true)
		}
		c.exercise()
		for _, stranger := range silent[:scaled(len(silent), 0)] {
			check(stranger.SetReadDeadline(time.Time{}))
			equal("what a stranger is told", len(must(io.ReadAll(stranger))), 0)
		}
	})
}

// https://github.com/NVIDIA/nccl/issues/388
func TestPortRangeAndAnIDWithAnotherSecret(t *testing.T) {
	const secretAt = 20
	meeting(3).run(t, func(r *rank) {
		// Below the ports that the kernel hands out.
		first := 20000 + r.freePort("127.0.0.1")%10000
		r.setenv(fmt.Sprintf("TUTTI_PORT_RANGE=%d-%d", first, first+3))
		id := r.farID()
		var c *comm
		if r.Index == 0 {
			handle, _ := r.lib.InitRank(2, id, 0, nonBlocking())
			c = r.adopt(handle, 0, 2)
			c.team = r.Among(2)
		}
		if r.Barrier(); r.Index == 2 {
			id[secretAt] ^= 1
			r.expectNoJoin(2, id, nccl.InvalidUsage, "refused", "secret")
		}
		if r.Barrier(); r.Index == 1 {
			c = r.joinAs(2, id)
		}
		if c != nil {
			c.finishInit()
			c.exercise()
		}
		for _, address := range ownListeners() {
			if tcp, isTCP := address.(*net.TCPAddr); isTCP && (tcp.Port < first || tcp.Port > first+3 || !tcp.IP.IsLoopback()) {
				failf("a rank listens at %v", tcp)
			}
		}
		r.Barrier()
	})
}

func TestInterfaceThatDoesNotExist(t *testing.T) {
	meeting(1).run(t, func(r *rank) {
		id := must(r.lib.UniqueID())
		r.setenv("NCCL_SOCKET_IFNAME==l")
		_, err := r.lib.UniqueID()
		refused(err, nccl.InvalidUsage, "NCCL_SOCKET_IFNAME", "lo")
		r.expectNoJoin(2, id, nccl.InvalidUsage, "NCCL_SOCKET_IFNAME")
	})
}

func TestRanksAreCountedIn16Bits(t *testing.T) {
	meeting(1).run(t, func(r *rank) { r.expectNoJoin(1<<16, must(r.lib.UniqueID()), nccl.InvalidArgument, "nranks", "65535") })
}

func TestOneRankListensNowhere(t *testing.T) {
	meeting(1).run(t, func(r *rank) {
		r.joinAs(1, nccl.UniqueID{}).exercise()
		equal("the number of listeners", len(ownListeners()), 0)
	})
}

func TestFixedRootWithASecret(t *testing.T) {
	const secret = "open sesame"
	s := meeting(3)
	s.env = []string{"NCCL_DEBUG=INFO"}
	output := s.run(t, func(r *rank) {
		file := filepath.Join(os.TempDir(), fmt.Sprint("secret", r.Index))
		check(os.WriteFile(file, []byte(secret+[]string{"", "\r\n", "\n"}[r.Index]), 0o600))
		r.setenv("TUTTI_SECRET_FILE="+file, fmt.Sprint("NCCL_COMM_ID=localhost:", r.freePort("127.0.0.1")))
		// Ranks make their own ids, or take rank 0's, or have none.
		first, second, third := r.joinAs(3, must(r.lib.UniqueID())), r.joinAs(3, r.sharedID()), r.joinAs(3, nccl.UniqueID{})
		for _, c := range []*comm{first, second, third, r.split(first, 0, -r.Index, 2, 1, 0)} {
			c.exercise()
		}
		if r.Index == 2 {
			check(os.WriteFile(file, []byte("open barley"), 0o600))
			r.expectNoJoin(3, nccl.UniqueID{}, nccl.InvalidUsage, "TUTTI_SECRET_FILE")
			check(os.WriteFile(file, []byte(secret), 0o600))
		}
		r.joinAs(3, nccl.UniqueID{}).exercise()
	})
	wantNoLines(t, output, secret)
}

// gatherIDs returns an id of each rank's making.
func (r *rank) gatherIDs() []nccl.UniqueID {
	own, ids := must(r.lib.UniqueID()), make([]nccl.UniqueID, r.Size)
	for at := 0; at < len(own); at += 8 {
		for maker, part := range r.Gather(int64(binary.NativeEndian.Uint64(own[at:]))) {
			binary.NativeEndian.PutUint64(ids[maker][at:], uint64(part))
		}
	}
	return ids
}

func TestInitWithSeveralIDs(t *testing.T) {
	const ranks = 5
	meeting(ranks).run(t, func(r *rank) {
		// As PyTorch does it, the ids are made by different ranks.
		ids := native.New([ranks]nccl.UniqueID(r.gatherIDs()))
		init := func(count int, ids uintptr) (nccl.Comm, error) {
			return r.lib.InitRankScalable(ranks, r.Index, count, ids, 0)
		}
		for _, count := range []int{1, 2, ranks} {
			r.adopt(must(init(count, native.Address(ids))), r.Index, ranks).exercise()
		}
		for _, count := range []int{0, ranks + 1} {
			_, err := init(count, native.Address(ids))
			refused(err, nccl.InvalidArgument, "nId")
		}
		_, err := init(1, 0)
		refused(err, nccl.InvalidArgument, "commIds")
	})
}

// encryption is ncclEncryptionConfig_t.
type encryption struct {
	size           uint64
	magic, version uint32
	mode           int32
	psk            uintptr
}

func (r *rank) setEncryption(mode int32, key string) error {
	text := native.New([64]byte{})
	copy(text[:], key)
	return r.lib.Call("ncclSetEncryption", native.Address(native.New(encryption{32, 0xcafebeef, 23203, mode, native.Address(text)})))
}

// overhear joins at NCCL_COMM_ID, rank 1 through a relay, and returns there what it has sent to rank 0.
func (r *rank) overhear() string {
	root := fmt.Sprint("127.0.0.1:", r.freePort("127.0.0.1"))
	var heard bytes.Buffer
	var relay sync.WaitGroup
	check(os.Setenv("NCCL_COMM_ID", root))
	if r.Index == 1 {
		l := must(net.Listen("tcp", "127.0.0.1:0"))
		defer l.Close()
		check(os.Setenv("NCCL_COMM_ID", l.Addr().String()))
		relay.Go(func() {
			near := must(l.Accept())
			defer near.Close()
			var far net.Conn
			eventually(func() bool { far, _ = net.Dial("tcp", root); return far != nil })
			defer far.Close()
			relay.Go(func() { _, _ = io.Copy(near, far) })
			_, _ = io.Copy(io.MultiWriter(&heard, far), near)
		})
	}
	r.joinAs(2, nccl.UniqueID{}).exercise()
	relay.Wait()
	check(os.Unsetenv("NCCL_COMM_ID"))
	return heard.String()
}

func TestEncryption(t *testing.T) {
	const none, psk = 0, 1
	key := strings.Repeat("k", 32)
	meeting(2).run(t, func(r *rank) {
		expectPlain := func(want bool) {
			if heard := r.overhear(); r.Index == 1 {
				equal("whether the wire can be read", strings.Contains(heard, `"Ranks":2`), want)
			}
		}
		refused(r.lib.Call("ncclSetEncryption", 0), nccl.InvalidArgument, "config")
		refused(r.lib.Call("ncclSetEncryption", native.Address(native.New(encryption{}))), nccl.InvalidArgument, "magic")
		refused(r.setEncryption(2, key), nccl.InvalidArgument, "mode")
		refused(r.setEncryption(psk, key[1:]), nccl.InvalidArgument, "psk", "32")
		expectPlain(true)

		check(r.setEncryption(psk, key))
		expectPlain(false)
		r.joinAs(2, r.farID()).exercise()
		check(r.setEncryption(psk, fmt.Sprint(key, r.Index)))
		r.expectNoJoin(2, r.farID(), nccl.InvalidUsage, "key of ncclSetEncryption")
		check(r.setEncryption(int32(r.Index), key))
		r.expectNoJoin(2, r.farID(), nccl.InvalidUsage, "rank 1 uses TLS, but rank 0 does not")

		check(r.setEncryption(none, ""))
		r.setenv("TUTTI_TLS=1")
		expectPlain(false)
	})
}

func TestIDsOfOtherLibraries(t *testing.T) {
	const versionAt = 8
	meeting(1).run(t, func(r *rank) {
		// NCCL's id is a random number, and then the root's sockaddr.
		var theirs nccl.UniqueID
		binary.NativeEndian.PutUint64(theirs[:], 0x8d3f1c0b5a7e9264)
		binary.NativeEndian.PutUint16(theirs[8:], syscall.AF_INET)
		copy(theirs[10:], []byte{0x9c, 0x40, 127, 0, 0, 1})
		r.expectNoJoin(2, theirs, nccl.InvalidArgument, "commId", "not made by Tutti", "NCCL itself")

		newer := must(r.lib.UniqueID())
		newer[versionAt]++
		r.expectNoJoin(2, newer, nccl.InvalidUsage, fmt.Sprint("wire version ", newer[versionAt]))
	})
}

func TestRankZeroOfAnotherWireVersion(t *testing.T) {
	meeting(1).run(t, func(r *rank) {
		l := must(net.Listen("tcp", "127.0.0.1:0"))
		defer l.Close()
		defer inBackground(func() {
			c := must(l.Accept())
			defer c.Close()
			must(c.Write([]byte("Tutti\r\n\xc8")))
			_, _ = io.Copy(io.Discard, c)
		})()
		r.setenv("NCCL_COMM_ID=" + l.Addr().String())
		_, err := r.lib.InitRank(2, nccl.UniqueID{}, 1, 0)
		refused(err, nccl.InvalidUsage, "NCCL_COMM_ID", "wire version 200")
	})
}

// The maker of the id is rank 2. Its process ends while rank 0 waits, before or after it has become a rank itself.
func TestMakerOfTheIDExitsDuringInit(t *testing.T) {
	for name, isRank := range map[string]bool{"bystander": false, "rank": true} {
		t.Run(name, func(t *testing.T) {
			s := meeting(3)
			s.mortal, s.oneNode = []int{2}, !isRank
			s.run(t, func(r *rank) {
				id, maker, size := r.gatherIDs()[2], int(r.Gather(int64(os.Getpid()))[2]), 2
				if isRank {
					size = 3
				}
				var c *comm
				if r.Index == 0 || r.Index == 2 && isRank {
					handle, _ := r.lib.InitRank(size, id, r.Index, nonBlocking())
					c = r.adopt(handle, r.Index, size)
					time.Sleep(500 * time.Millisecond) // lets it reach the root
				}
				if r.Barrier(); r.Index == 2 {
					die()
				}
				eventually(func() bool { return syscall.Kill(maker, 0) != nil })
				switch {
				case r.Index == 1 && !isRank:
					r.joinAs(2, id).exercise()
				case r.Index == 0 && !isRank:
					c.team = r.Among(2)
					c.finishInit()
					c.exercise()
				case r.Index == 0:
					refused(c.settle(c.AsyncError()), nccl.RemoteError, "rank 2", "has exited")
					c.abort()
				}
			})
		})
	}
}
