package switchboard

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"tutti/core/config"
	"tutti/core/fault"
)

// Interface is one address of a network interface.
type Interface struct {
	Name   string
	Prefix netip.Prefix
}

func (i Interface) String() string { return i.Name + ":" + i.Prefix.Addr().String() }

// needsZone reports whether an IP means something only together with an interface.
func needsZone(ip netip.Addr) bool { return ip.Is6() && ip.IsLinkLocalUnicast() }

func (i Interface) zoned() netip.Addr {
	if ip := i.Prefix.Addr(); needsZone(ip) {
		return ip.WithZone(i.Name)
	}
	return i.Prefix.Addr()
}

// runningInterfaces lists the addresses of the interfaces that are up and attached.
func runningInterfaces() (found []Interface, err error) {
	devices, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("listing the network interfaces: %w", err)
	}
	for _, device := range devices {
		if device.Flags&net.FlagRunning == 0 {
			continue
		}
		addresses, _ := device.Addrs() // It may have gone since.
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil {
				found = append(found, Interface{device.Name, prefix})
			}
		}
	}
	return found, nil
}

// placeIn returns where a list in the syntax of NCCL_SOCKET_IFNAME names an interface, or -1.
func placeIn(list, name string) int {
	list, isInverted := strings.CutPrefix(list, "^")
	list, isExact := strings.CutPrefix(list, "=")
	place := slices.IndexFunc(strings.Split(list, ","), func(entry string) bool {
		entry, _, _ = strings.Cut(entry, ":")
		return name == entry || !isExact && entry != "" && strings.HasPrefix(name, entry)
	})
	switch {
	case !isInverted:
		return place
	case place < 0:
		return 0
	}
	return -1
}

// The kinds of interface, in the order in which NCCL looks for them.
const (
	infiniBand = iota
	nearRoot
	ordinary
	bridge
	loopback
)

func (i Interface) kind(root netip.Addr) int {
	switch {
	case strings.HasPrefix(i.Name, "ib"):
		return infiniBand
	case i.Prefix.Contains(root):
		return nearRoot
	case i.Prefix.Addr().IsLoopback():
		return loopback
	case placeIn("docker,virbr", i.Name) >= 0:
		return bridge
	}
	return ordinary
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// choose returns the interfaces that a board offers to its peers, best first. root is NCCL_COMM_ID's IP, if any.
func choose(all []Interface, settings config.Listening, root netip.Addr) ([]Interface, error) {
	place := func(i Interface) int {
		if settings.Interfaces != "" {
			return placeIn(settings.Interfaces, i.Name)
		}
		return 0
	}
	chosen := slices.DeleteFunc(slices.Clone(all), func(i Interface) bool {
		return place(i) < 0 || settings.Family != "" && i.Prefix.Addr().Is4() != (settings.Family == "AF_INET")
	})
	if len(chosen) == 0 && (settings.Interfaces != "" || settings.Family != "") {
		return nil, fault.InvalidUsage.Errorf("NCCL_SOCKET_IFNAME=%q with NCCL_SOCKET_FAMILY=%q allows none of the running interfaces, which are %v",
			settings.Interfaces, settings.Family, all)
	}
	// Loopback leads a peer on another machine to itself. Unless it is named, it is offered only where nothing else is.
	isNamed := settings.Interfaces != "" && settings.Interfaces[0] != '^'
	isLastResort := func(i Interface) bool { return !isNamed && i.kind(root) == loopback }
	if slices.ContainsFunc(chosen, func(i Interface) bool { return !isLastResort(i) }) {
		chosen = slices.DeleteFunc(chosen, isLastResort)
	}
	slices.SortStableFunc(chosen, func(a, b Interface) int {
		x, y := a.Prefix.Addr(), b.Prefix.Addr()
		return cmp.Or(falseFirst(x.IsLinkLocalUnicast(), y.IsLinkLocalUnicast()),
			cmp.Compare(place(a), place(b)), cmp.Compare(a.kind(root), b.kind(root)), falseFirst(x.Is6(), y.Is6()))
	})
	return chosen, nil
}
