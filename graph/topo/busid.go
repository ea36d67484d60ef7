package topo

import (
	"fmt"
	"strconv"
	"strings"
)

// BusID is a PCI address, packed as in NCCL: domain<<20 | bus<<12 | device<<4 | function.
type BusID uint64

// HiddenBusID stands for the far end of an NVLink that a virtual machine cannot see.
const HiddenBusID BusID = 1<<52 - 1

// ParseBusID parses an address such as 0000:3b:00.0, in either case and with a domain of up to 8 digits.
func ParseBusID(text string) (BusID, error) {
	var id BusID
	rest := text + "$"
	for _, field := range []struct {
		end  string
		bits int
	}{{":", 32}, {":", 8}, {".", 8}, {"$", 4}} {
		digits, after, found := strings.Cut(rest, field.end)
		value, err := strconv.ParseUint(digits, 16, field.bits)
		if !found || err != nil || (field.end == "$" && after != "") {
			return 0, fmt.Errorf("%q is not a PCI bus id such as 0000:3b:00.0", text)
		}
		id, rest = id<<field.bits|BusID(value), after
	}
	return id, nil
}

// String returns the address as sysfs spells it.
func (id BusID) String() string {
	n := uint64(id)
	return fmt.Sprintf("%04x:%02x:%02x.%x", n>>20, n>>12&0xff, n>>4&0xff, n&0xf)
}

// card returns the address that all functions of one device share.
func (id BusID) card() BusID { return id &^ 0xf }
