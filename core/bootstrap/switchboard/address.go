package switchboard

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"
)

// Machine is the same for processes that can pass each other descriptors.
type Machine = [16]byte

// socketSpace identifies the space of abstract socket names, as far as /proc shows it.
var socketSpace = sync.OnceValue(func() string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		host, _ := os.Hostname()
		boot = []byte(host)
	}
	namespace, _ := os.Readlink("/proc/self/ns/net")
	return string(boot) + namespace
})

// ThisMachine returns the machine that this process is on, given NCCL_HOSTID.
func ThisMachine(hostID string) Machine {
	sum := sha256.Sum256([]byte(socketSpace() + hostID))
	return Machine(sum[:len(Machine{})])
}

// Address says how to reach a board.
type Address struct {
	Machine Machine
	// Board names the Unix socket, and tells this board from another that has one of its IPs and its port.
	Board uint64
	Port  uint16
	// IPs holds the candidates, best first. They have no zone, which would mean nothing to a peer.
	IPs []netip.Addr
}

const (
	// MaxAddressBytes bounds an address on the wire, so that it fits in a unique id.
	MaxAddressBytes = 94
	// fixedBytes is what precedes the IPs: the machine, the board, the port and their count.
	fixedBytes = len(Machine{}) + 8 + 2 + 1
)

func (a Address) socketName() string { return fmt.Sprintf("@tutti-%016x", a.Board) }

// fitting returns those of the IPs for which an address has room.
func fitting(ips []netip.Addr) (kept []netip.Addr) {
	room := MaxAddressBytes - fixedBytes
	for _, ip := range ips {
		if size := 1 + ip.BitLen()/8; size <= room {
			kept, room = append(kept, ip), room-size
		}
	}
	return kept
}

// Append appends the address's wire form, which starts with the machine. IPs past MaxAddressBytes are left out.
func (a Address) Append(wire []byte) []byte {
	ips := fitting(a.IPs)
	wire = binary.BigEndian.AppendUint64(append(wire, a.Machine[:]...), a.Board)
	wire = append(binary.BigEndian.AppendUint16(wire, a.Port), byte(len(ips)))
	for _, ip := range ips {
		wire = append(append(wire, byte(ip.BitLen()/8)), ip.AsSlice()...)
	}
	return wire
}

var errBadAddress = errors.New("an address is malformed")

// ParseAddress reads an address from the start of wire, and returns what follows it.
func ParseAddress(wire []byte) (a Address, rest []byte, err error) {
	if len(wire) < fixedBytes {
		return a, nil, errBadAddress
	}
	rest = wire[copy(a.Machine[:], wire):]
	a.Board, a.Port = binary.BigEndian.Uint64(rest), binary.BigEndian.Uint16(rest[8:])
	rest = wire[fixedBytes:]
	for range wire[fixedBytes-1] {
		if len(rest) == 0 || len(rest) <= int(rest[0]) {
			return a, nil, errBadAddress
		}
		end := 1 + int(rest[0])
		ip, isIP := netip.AddrFromSlice(rest[1:end])
		if rest = rest[end:]; !isIP || len(wire)-len(rest) > MaxAddressBytes {
			return a, nil, errBadAddress
		}
		a.IPs = append(a.IPs, ip)
	}
	return a, rest, nil
}

// RandomNumber returns a number for a board or a service, which is never 0. math/rand would not do: it
// gives all the forked children of one process the same numbers.
func RandomNumber() uint64 {
	var bytes [8]byte
	rand.Read(bytes[:])
	return binary.BigEndian.Uint64(bytes[:]) | 1
}
