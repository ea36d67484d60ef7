// Package bootstrap connects the ranks of a communicator on one machine, so that they can pass each
// other messages and descriptors, and learn when one of them leaves.
//
// There is no server. Each rank listens on an abstract Unix socket named after the unique id and its
// rank, and dials the lower ranks. Both ends of a connection prove that they know the id's secret.
package bootstrap

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"

	"tutti/core/fault"
)

// ID is an ncclUniqueId: the magic, the machine on which it was made, and a secret.
type ID [128]byte

// The last byte of the magic is the version of all that ranks exchange or share.
const magic = "Tutti id\x01"

func (id *ID) machine() []byte { return id[16:48] }
func (id *ID) secret() []byte  { return id[48:80] }

// NewID returns a fresh id. It opens nothing, so the process may fork or exit afterwards.
func NewID() ID {
	var id ID
	copy(id[:], magic)
	copy(id.machine(), thisMachine())
	rand.Read(id.secret())
	return id
}

// thisMachine identifies the space of abstract socket names, as far as /proc shows it.
func thisMachine() []byte {
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, namespaceErr := os.Readlink("/proc/self/ns/net")
	if bootErr != nil || namespaceErr != nil {
		return unknownMachine[:]
	}
	sum := sha256.Sum256(append(boot, namespace...))
	return sum[:]
}

var unknownMachine [sha256.Size]byte

// Check returns why this process cannot use the id, or nil.
func (id *ID) Check() error {
	version, here := len(magic)-1, thisMachine()
	switch {
	case string(id[:version]) != magic[:version]:
		return fault.InvalidArgument.Errorf("commId was not made by Tutti's ncclGetUniqueId; every rank must run on Tutti")
	case id[version] != magic[version]:
		return fault.InvalidUsage.Errorf("commId was made by a Tutti of wire version %d, and this one has version %d", id[version], magic[version])
	case !hmac.Equal(id.machine(), here) && !hmac.Equal(id.machine(), unknownMachine[:]) && !hmac.Equal(here, unknownMachine[:]):
		return fault.InvalidUsage.Errorf("commId was made on another machine or in another network namespace, and Tutti connects ranks on one machine only")
	}
	return nil
}

// Derive returns the id of a child communicator, the same for all who pass the same label.
func (id *ID) Derive(label string) ID {
	child := *id
	copy(child.secret(), id.sign("child", label))
	return child
}

// Name identifies the communicator in logs and socket names. It does not reveal the secret.
func (id *ID) Name() string { return fmt.Sprintf("%x", id.sign("name")[:8]) }

func (id *ID) address(rank int) string { return fmt.Sprintf("@tutti-%s-%d", id.Name(), rank) }

func (id *ID) sign(parts ...any) []byte {
	mac := hmac.New(sha256.New, id.secret())
	fmt.Fprintln(mac, parts...)
	return mac.Sum(nil)
}
