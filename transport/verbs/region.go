package verbs

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"tutti/transport"
	"tutti/transport/verbs/ibv"
)

// regions holds the process's registrations, so that links with the same slots share one.
var regions = registry{shared: map[regionKey]*region{}}

// registry keeps a registration while a link uses it. A card goes on using the pages that it pinned after their
// address has been freed and reused, so the key names the allocation too. Memory for which the kernel has no such
// name is never shared.
type registry struct {
	mutex  sync.Mutex
	shared map[regionKey]*region
}

type regionKey struct {
	domain     *ibv.Domain
	address    uintptr
	bytes      int
	access     ibv.Access
	allocation allocation
}

// allocation is a place in a file that exists only in memory. The kernel numbers such files by a counter.
type allocation struct{ device, inode, offset uint64 }

type region struct {
	ibv.MR
	key   regionKey
	users int
}

func (r *registry) acquire(domain *ibv.Domain, slots transport.Slots, access ibv.Access) (*region, error) {
	key := regionKey{domain, slots.Address, slots.Bytes(), access, allocationOf(slots)}
	if found := r.share(key, nil); found != nil {
		return found, nil
	}
	// Pinning is slow, so it is done without the lock, and two links may do it at once.
	mr, err := register(domain, slots, access)
	if err != nil {
		return nil, err
	}
	made := &region{MR: mr, key: key}
	found := r.share(key, made)
	if found != made {
		mr.Close()
	}
	return found, nil
}

// share counts a user of the region that has a key, or else of the one offered, which may be nil.
func (r *registry) share(key regionKey, offered *region) *region {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	found := r.shared[key]
	if found == nil {
		if found = offered; found == nil {
			return nil
		}
		if key.allocation != (allocation{}) {
			r.shared[key] = found
		}
	}
	found.users++
	return found
}

func (r *registry) release(region *region) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if region.users--; region.users == 0 {
		delete(r.shared, region.key)
		region.Close()
	}
}

// allocationOf returns zero unless the slots are a DMA-BUF, or lie within one shared mapping of anonymous memory.
func allocationOf(slots transport.Slots) allocation {
	if slots.DMABuf != nil {
		var stat unix.Stat_t
		_ = unix.Fstat(int(slots.DMABuf.Fd()), &stat)
		return allocation{device: stat.Dev, inode: stat.Ino}
	}
	if slots.IsOnGPU {
		return allocation{}
	}
	for line := range strings.Lines(readText("/proc/self/maps")) {
		if !strings.Contains(line, " /memfd:") && !strings.Contains(line, " /dev/zero (deleted)") {
			continue
		}
		var start, end uintptr
		var major, minor uint32
		var a allocation
		var rights string
		_, err := fmt.Sscanf(line, "%x-%x %s %x %x:%x %d", &start, &end, &rights, &a.offset, &major, &minor, &a.inode)
		if err == nil && rights == "rw-s" && start <= slots.Address && slots.Address+uintptr(slots.Bytes()) <= end {
			return allocation{unix.Mkdev(major, minor), a.inode, a.offset + uint64(slots.Address-start)}
		}
	}
	return allocation{}
}

func register(domain *ibv.Domain, slots transport.Slots, access ibv.Access) (ibv.MR, error) {
	switch {
	case slots.DMABuf != nil && domain.TakesDMABuf:
		return domain.RegisterDMABuf(int(slots.DMABuf.Fd()), slots.Address, slots.Bytes(), access)
	case slots.IsOnGPU:
		return domain.Register(slots.Address, slots.Bytes(), access)
	}
	return registerHost(domain, slots.Address, slots.Bytes(), access)
}

// registerHost first keeps the pages from forked children, for good. Before Linux 5.12, a write after a fork would
// move the parent to a copy that the card does not know; later kernels would copy them all at each fork.
func registerHost(domain *ibv.Domain, address uintptr, bytes int, access ibv.Access) (ibv.MR, error) {
	page := uintptr(os.Getpagesize())
	if start, end := (address+page-1)&-page, (address+uintptr(bytes))&-page; start < end {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTFORK)
	}
	mr, err := domain.Register(address, bytes, access)
	if errors.Is(err, syscall.ENOMEM) {
		err = fmt.Errorf("%w for %d bytes; see the limit on locked memory, ulimit -l", err, bytes)
	}
	return mr, err
}
