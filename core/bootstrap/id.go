// Package bootstrap connects the ranks of a communicator, so that they can pass each other messages and
// descriptors, open streams, and learn when one of them leaves.
//
// The unique id leads to a root, which waits for all ranks and gives each the card of the next. They
// then gather all cards among themselves. From there on, two ranks connect when one first needs the other.
package bootstrap

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net"
	"slices"

	"tutti/core/bootstrap/switchboard"
	"tutti/core/config"
	"tutti/core/fault"
)

// MaxRanks is the size of the largest communicator. Kernels hold the count in 16 bits.
const MaxRanks = 1<<16 - 1

// ID is an ncclUniqueId: the magic, the wire version, a kind, a subject, a secret, and the root's address.
type ID [128]byte

const (
	magic     = "Tutti id"
	versionAt = len(magic)
	kindAt    = versionAt + 1
	subjectAt = kindAt + 1
	secretAt  = subjectAt + 8
	addressAt = len(ID{}) - switchboard.MaxAddressBytes
)

// The kinds of id.
const (
	// rootInMaker has its root in the process that made it.
	rootInMaker = iota
	// rootInRank0 stands for NCCL_COMM_ID. Its secret is filled in from the settings at init.
	rootInRank0
)

// subject tells a root which of its ids a caller has.
func (id *ID) subject() uint64 { return binary.BigEndian.Uint64(id[subjectAt:]) }
func (id *ID) secret() []byte  { return id[secretAt:addressAt] }

func (id *ID) address() (switchboard.Address, error) {
	address, _, err := switchboard.ParseAddress(id[addressAt:])
	return address, err
}

func blankID(kind byte, root switchboard.Address) (id ID) {
	copy(id[:], magic)
	id[versionAt], id[kindAt] = switchboard.Version, kind
	copy(id[addressAt:], root.Append(nil))
	return id
}

// NewID returns a fresh id whose root is this process, or with NCCL_COMM_ID the id that every process gets.
// Nothing is kept for an id until a rank uses it.
func NewID(settings *config.Sockets) (ID, error) {
	if settings.RootHost != "" {
		return fixedID(settings)
	}
	board, err := boardFor(settings, nil)
	if err != nil {
		return ID{}, err
	}
	id := blankID(rootInMaker, board.Address())
	rand.Read(id[subjectAt:secretAt])
	copy(id.secret(), makersSecret(id.subject()))
	return id, nil
}

// LoneID returns a fresh id for a communicator of one rank. It opens nothing.
func LoneID() ID {
	id := blankID(rootInMaker, switchboard.Address{})
	rand.Read(id.secret())
	return id
}

func fixedID(settings *config.Sockets) (ID, error) {
	ips, err := net.DefaultResolver.LookupNetIP(context.Background(), "ip", settings.RootHost)
	if err != nil {
		return ID{}, fault.InvalidArgument.Errorf("the host of NCCL_COMM_ID is not known: %v", err)
	}
	root := switchboard.Address{Port: settings.RootPort}
	for _, ip := range ips {
		if ip = ip.Unmap().WithZone(""); !slices.Contains(root.IPs, ip) {
			root.IPs = append(root.IPs, ip)
		}
	}
	return blankID(rootInRank0, root), nil
}

// Resolve returns the ids to give to Join for those that a rank has passed, or why they cannot be used.
// With NCCL_COMM_ID, it may pass anything.
func Resolve(ids []ID, settings *config.Sockets) (_ []ID, err error) {
	first := ids[0]
	if settings.RootHost != "" && string(first[:versionAt]) != magic {
		if first, err = fixedID(settings); err != nil {
			return nil, err
		}
	}
	if first.check() == nil && first[kindAt] == rootInRank0 {
		secret, err := settings.ReadSecret()
		copy(first.secret(), sign(secret, "NCCL_COMM_ID"))
		return []ID{first}, err
	}
	for i := range ids {
		if err := ids[i].check(); err != nil {
			return nil, err
		}
	}
	return slices.Clone(ids), nil
}

func (id *ID) check() error {
	_, err := id.address()
	switch {
	case string(id[:versionAt]) != magic:
		return fault.InvalidArgument.Errorf("commId was not made by Tutti's ncclGetUniqueId; if it comes from NCCL itself, note that every rank must run on Tutti")
	case id[versionAt] != switchboard.Version:
		return fault.InvalidUsage.Errorf("commId was made by a Tutti of wire version %d, and this one has version %d", id[versionAt], switchboard.Version)
	case err != nil || id[kindAt] > rootInRank0:
		return fault.InvalidArgument.Errorf("commId is damaged: pass on all %d of its bytes", len(id))
	}
	return nil
}

// derive returns another id, the same for all who pass the same label.
func (id *ID) derive(label ...any) ID {
	child := *id
	copy(child.secret(), sign(id.secret(), "child", label))
	return child
}

// Name identifies the communicator in logs. It does not reveal the secret.
func (id *ID) Name() string { return fmt.Sprintf("%x", sign(id.secret(), "name")[:8]) }

func sign(key []byte, parts ...any) []byte {
	mac := hmac.New(sha256.New, key)
	fmt.Fprintln(mac, parts...)
	return mac.Sum(nil)
}

// numberFrom derives the number of a board or of a service.
func numberFrom(key []byte, parts ...any) uint64 { return binary.BigEndian.Uint64(sign(key, parts...)) }
