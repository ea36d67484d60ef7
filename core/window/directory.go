package window

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"tutti/device"
)

// descriptor is a struct ncclWindow_vidmem, with room for the fields of every release.
type descriptor struct {
	_                    uint64
	FlatBase             uint64
	LSARank, WorldRank   int32
	Stride4G, MCOffset4K uint32
	_                    uint32
	Flags                int32
	_                    [5]uint64
	Segments             int32
	_                    [44]byte
}

func (s *Set) describe(g *ground, w *Window) descriptor {
	return descriptor{
		FlatBase: uint64(g.flat.Address) + w.offset, LSARank: s.LSA.Rank, WorldRank: s.World.Rank,
		Stride4G: uint32(g.stride / strideUnit), MCOffset4K: uint32(w.offset / alignment), Flags: w.Flags, Segments: 1,
	}
}

const (
	maxWindows      = 8192
	descriptorBytes = 128
	// A page of the table is a struct ncclDevCommWindowTable: its entries, then the next page's address.
	pageEntries, entryBytes = 32, 24
	pageBytes               = pageEntries*entryBytes + 8
	tableBytes              = maxWindows / pageEntries * pageBytes
	tableAt                 = maxWindows * descriptorBytes
)

// directory is the device's memory that kernels read: in each slot a window's descriptor, and its entry
// in the table that finds windows by address.
type directory struct {
	on     device.Device
	memory device.Mapping
	// listed holds the slots that are in the table. They are taken in turn from next on, so that a
	// descriptor outlasts its window for as long as it can.
	listed []int
	next   int
}

func newDirectory(on device.Device) (*directory, error) {
	memory, err := on.Allocate(tableAt + tableBytes)
	if err != nil {
		return nil, err
	}
	d, table := &directory{on: on, memory: memory}, make([]byte, tableBytes)
	for next := pageBytes; next < tableBytes; next += pageBytes {
		binary.LittleEndian.PutUint64(table[next-8:], uint64(d.table())+uint64(next))
	}
	return d, on.Write(d.table(), table)
}

func (d *directory) table() uintptr { return d.memory.Address + tableAt }

func (d *directory) handle(slot int) uintptr { return d.memory.Address + uintptr(slot*descriptorBytes) }

func (d *directory) list(slot int, address uintptr, bytes uint64, handle uintptr) error {
	entry := d.table() + uintptr(slot/pageEntries*pageBytes+slot%pageEntries*entryBytes)
	return d.on.Write(entry, encode([3]uint64{uint64(address), bytes, uint64(handle)}))
}

// enter writes a window's descriptor, and returns its address. Deregistered windows leave the table
// only now, when another may come to lie where they did.
func (d *directory) enter(w *Window, content descriptor, isRegistered func(handle uintptr) bool) (_ uintptr, err error) {
	d.listed = slices.DeleteFunc(d.listed, func(slot int) bool {
		isGone := !isRegistered(d.handle(slot))
		if isGone {
			err = cmp.Or(err, d.list(slot, 0, 0, 0))
		}
		return isGone
	})
	if len(d.listed) == maxWindows {
		return 0, fmt.Errorf("%d windows are registered already, which is the most", maxWindows)
	}
	for isRegistered(d.handle(d.next)) {
		d.next = (d.next + 1) % maxWindows
	}
	slot, handle := d.next, d.handle(d.next)
	d.listed, d.next = append(d.listed, slot), (slot+1)%maxWindows
	return handle, cmp.Or(err, d.on.Write(handle, encode(content)), d.list(slot, w.Address, w.Bytes, handle))
}

// encode returns a value of fixed size as C lays it out, given that it needs no padding.
func encode(value any) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, value)
	return data
}
