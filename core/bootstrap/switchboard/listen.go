package switchboard

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"tutti/core/config"
	"tutti/core/fault"
	"tutti/core/inherit"
)

// Open returns a board that listens as the settings say. root is NCCL_COMM_ID's IP, if any.
func Open(settings config.Listening, root netip.Addr, first Service) (*Board, error) {
	all, err := runningInterfaces()
	if err != nil {
		return nil, err
	}
	return openAmong(all, settings, root, first)
}

func openAmong(all []Interface, settings config.Listening, root netip.Addr, first Service) (*Board, error) {
	chosen, err := choose(all, settings, root)
	if err != nil {
		return nil, err
	}
	b := &Board{address: Address{Machine: ThisMachine(settings.HostID), Board: RandomNumber()}}
	for _, i := range chosen {
		if ips := append(b.address.IPs, i.Prefix.Addr()); len(fitting(ips)) == len(ips) && !slices.Contains(b.address.IPs, i.Prefix.Addr()) {
			b.address.IPs, b.interfaces = ips, append(b.interfaces, i)
		}
	}
	if len(chosen) > 0 {
		err = b.takePort(settings)
	}
	if err == nil {
		err = b.listen("unix", b.address.socketName())
	}
	if err != nil {
		closeAll(b.listeners)
		return nil, err
	}
	return b.start(first), nil
}

// OpenAt returns a board at an address that its callers know beforehand: its port on the first of
// its IPs that this machine has, or without IPs its Unix socket. If that is taken, the error is EADDRINUSE.
func OpenAt(address Address, first Service) (*Board, error) {
	b := &Board{address: address}
	if len(address.IPs) == 0 {
		if err := b.listen("unix", address.socketName()); err != nil {
			return nil, err
		}
		return b.start(first), nil
	}
	all, err := runningInterfaces()
	if err != nil {
		return nil, err
	}
	err = syscall.EADDRNOTAVAIL
	for _, ip := range withZones(address.IPs, all) {
		if err = b.listen("tcp", netip.AddrPortFrom(ip, address.Port).String()); err == nil {
			return b.start(first), nil
		} else if errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	return nil, err
}

func (b *Board) listen(network, address string) error {
	// Multipath TCP, which is Go's default, lacks some of the options and counters of a plain socket.
	var options net.ListenConfig
	options.SetMultipathTCP(false)
	l, err := options.Listen(context.Background(), network, address)
	if err == nil {
		inherit.Deny(l.(listener))
		b.listeners = append(b.listeners, l.(listener))
	}
	return err
}

// takePort finds a port that is free on all the board's IPs.
func (b *Board) takePort(settings config.Listening) (err error) {
	// Without a range the kernel picks a port for the first IP, which may be taken on another.
	const freeTries = 16
	ports := int(settings.LastPort-settings.FirstPort) + 1
	tries, offset := ports, int(b.address.Board>>1%uint64(ports))
	if settings.FirstPort == 0 {
		tries = freeTries
	}
	for try := range tries {
		b.address.Port = settings.FirstPort + uint16((offset+try)%ports)
		if err = b.listenOnPort(settings); !errors.Is(err, syscall.EADDRINUSE) {
			return err
		}
		closeAll(b.listeners)
		b.listeners = nil
	}
	if settings.FirstPort == 0 {
		return err
	}
	return fault.System.Errorf("all ports of TUTTI_PORT_RANGE=%d-%d are taken; each process on a machine needs one", settings.FirstPort, settings.LastPort)
}

func (b *Board) listenOnPort(settings config.Listening) error {
	listen := func(network, host string) error {
		err := b.listen(network, net.JoinHostPort(host, fmt.Sprint(b.address.Port)))
		if err == nil {
			b.address.Port = b.listeners[0].Addr().(*net.TCPAddr).AddrPort().Port()
		}
		return err
	}
	if settings.Interfaces == "" {
		return listen(map[string]string{"": "tcp", "AF_INET": "tcp4", "AF_INET6": "tcp6"}[settings.Family], "")
	}
	var err error
	for _, i := range b.interfaces {
		// An IPv6 address cannot be bound while the kernel checks it for duplicates.
		if err = listen("tcp", i.zoned().String()); err != nil && !errors.Is(err, syscall.EADDRNOTAVAIL) {
			return err
		}
	}
	if len(b.listeners) == 0 {
		return err
	}
	return nil
}

// withZones gives each link-local IP once for each interface through which it might be reached.
func withZones(ips []netip.Addr, own []Interface) (zoned []netip.Addr) {
	for _, ip := range ips {
		if !needsZone(ip) {
			zoned = append(zoned, ip)
			continue
		}
		for _, i := range own {
			if needsZone(i.Prefix.Addr()) {
				zoned = append(zoned, ip.WithZone(i.Name))
			}
		}
	}
	return zoned
}
