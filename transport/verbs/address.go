package verbs

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"tutti/core/config"
	"tutti/core/fault"
	"tutti/transport/verbs/ibv"
)

// gid is an entry of a port's table of addresses.
type gid struct {
	index int
	raw   [16]byte
	// version is RoCE's, or 0 if sysfs does not show it.
	version int
}

// readGIDs leaves out the entries that are empty, or that belong to another network namespace.
func (p *port) readGIDs() (gids []gid) {
	const addressable = 256
	for index := range min(int(p.attr.GIDTblLen), addressable) {
		if raw, err := p.domain.GID(p.Net.Port, index); err == nil && [8]byte(raw[8:]) != [8]byte{} {
			_, version, _ := strings.Cut(readText(p.path, "gid_attrs/types", strconv.Itoa(index)), "RoCE v")
			g := gid{index: index, raw: raw}
			g.version, _ = strconv.Atoi(version)
			gids = append(gids, g)
		}
	}
	return gids
}

// chooseGID returns the first of the entries that suit the settings best.
func chooseGID(gids []gid, layer uint8, settings *config.Verbs) (gid, error) {
	if layer == ibv.LinkLayerEthernet && settings.GIDIndex >= 0 {
		if i := slices.IndexFunc(gids, func(g gid) bool { return g.index == settings.GIDIndex }); i >= 0 {
			return gids[i], nil
		}
		return gid{}, fault.InvalidUsage.Errorf("it has no address at NCCL_IB_GID_INDEX=%d", settings.GIDIndex)
	}
	if len(gids) == 0 {
		return gid{}, errors.New("it has no address")
	}
	return slices.MaxFunc(gids, func(a, b gid) int { return a.merit(layer, settings) - b.merit(layer, settings) }), nil
}

func (g gid) merit(layer uint8, settings *config.Verbs) (merit int) {
	address := netip.AddrFrom16(g.raw).Unmap()
	// The weightiest wish comes first.
	wishes := []bool{settings.Range.Contains(address), !address.IsLinkLocalUnicast(), address.Is6() == settings.PrefersIPv6, g.version == settings.RoCEVersion}
	if layer == ibv.LinkLayerInfiniband {
		wishes = []bool{routerLID(g.raw) != 0}
	}
	for _, isMet := range wishes {
		if merit *= 2; isMet {
			merit++
		}
	}
	return merit
}

// routerLID returns the LID by which other InfiniBand subnets reach a GID, or 0.
func routerLID(raw [16]byte) uint16 { return binary.BigEndian.Uint16(raw[4:]) }

func subnet(raw [16]byte) uint16 { return binary.BigEndian.Uint16(raw[6:]) }

// route returns the way from one end to the other.
func route(from, to *endpoint, serviceLevel, trafficClass int) ibv.AHAttr {
	way := ibv.AHAttr{PortNum: from.Port, DLID: to.LID, SL: uint8(serviceLevel)}
	isRouted := from.Layer == ibv.LinkLayerInfiniband && subnet(from.GID) != subnet(to.GID)
	if isRouted && routerLID(to.GID) != 0 {
		way.DLID = routerLID(to.GID)
	}
	if isRouted || from.Layer == ibv.LinkLayerEthernet || (from.Flags|to.Flags)&ibv.QPFGRHRequired != 0 {
		way.IsGlobal = 1
		way.GRH = ibv.GlobalRoute{DGID: to.GID, SGIDIndex: from.GIDIndex, HopLimit: 255, TrafficClass: uint8(trafficClass)}
	}
	return way
}
