package verbs

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"strings"
	"testing"

	"tutti/core/config"
	"tutti/transport/verbs/ibv"
)

func rawOf(address string) [16]byte { return netip.MustParseAddr(address).As16() }

func TestChoiceOfGID(t *testing.T) {
	var table []gid
	for i, address := range []string{"fe80::1", "169.254.0.7", "2001:db8::1", "192.0.2.1", "198.51.100.1"} {
		table = append(table, gid{2 * i, rawOf(address), 1}, gid{2*i + 1, rawOf(address), 2})
	}
	fabric := []gid{{0, rawOf("fe80::1"), 1}, {1, rawOf("fec0:0:17:2::1"), 1}}
	for _, c := range []struct {
		table   []gid
		layer   uint8
		setting string
		want    int
	}{
		{table, ibv.LinkLayerEthernet, "", 7},
		{table, ibv.LinkLayerEthernet, "NCCL_IB_ROCE_VERSION_NUM=1", 6},
		{table, ibv.LinkLayerEthernet, "NCCL_IB_ADDR_FAMILY=AF_INET6", 5},
		{table, ibv.LinkLayerEthernet, "NCCL_IB_ADDR_RANGE=198.51.0.0/16", 9},
		{table, ibv.LinkLayerEthernet, "NCCL_IB_ADDR_RANGE=2001:db8::/32", 5},
		{table, ibv.LinkLayerEthernet, "NCCL_IB_ADDR_RANGE=203.0.113.0/24", 7},
		{table[:6], ibv.LinkLayerEthernet, "", 5},
		{table[:2], ibv.LinkLayerEthernet, "", 1},
		{table[2:], ibv.LinkLayerEthernet, "NCCL_IB_GID_INDEX=2", 2},
		{table[2:], ibv.LinkLayerEthernet, "NCCL_IB_GID_INDEX=1", -1},
		{nil, ibv.LinkLayerEthernet, "", -1},
		{fabric, ibv.LinkLayerInfiniband, "", 1},
		{fabric[:1], ibv.LinkLayerInfiniband, "NCCL_IB_GID_INDEX=3", 0},
	} {
		got, err := chooseGID(c.table, c.layer, settingsOf(t, c.setting))
		if err != nil {
			got.index = -1
		}
		if got.index != c.want {
			t.Errorf("%q chooses %d of %d entries (%v), want %d", c.setting, got.index, len(c.table), err, c.want)
		}
	}
}

func TestSettingsOutweighTheCommunicatorsClass(t *testing.T) {
	for _, c := range []struct {
		variables           string
		given, class, level int
	}{{"", -1, 0, 0}, {"", 3, 3, 3}, {"", 106, 106, 10}, {"NCCL_IB_TC=0 NCCL_IB_SL=-1", 3, 0, 3}, {"NCCL_IB_SL=1", 3, 3, 1}} {
		if got := withClass(*settingsOf(t, c.variables), c.given); got.TrafficClass != c.class || got.ServiceLevel != c.level {
			t.Errorf("%+v gives the class %d and the level %d", c, got.TrafficClass, got.ServiceLevel)
		}
	}
}

func TestRoutes(t *testing.T) {
	for _, c := range []struct {
		name         string
		layer, flags uint8
		to           string
		lid          uint16
		isGlobal     bool
	}{
		{"RoCE", ibv.LinkLayerEthernet, 0, "2001:db8:5:6::2", 9, true},
		{"one subnet", ibv.LinkLayerInfiniband, 0, "fec0:0:18:1::2", 9, false},
		{"a virtual function", ibv.LinkLayerInfiniband, ibv.QPFGRHRequired, "fec0:0:18:1::2", 9, true},
		{"another subnet", ibv.LinkLayerInfiniband, 0, "fec0:0:18:2::2", 0x18, true},
	} {
		from := endpoint{GID: rawOf("fec0:0:17:1::1"), LID: 8, Port: 2, GIDIndex: 3, Layer: c.layer, Flags: c.flags}
		to := endpoint{GID: rawOf(c.to), LID: 9, Port: 1, GIDIndex: 4, Layer: c.layer}
		want := ibv.AHAttr{DLID: c.lid, SL: 5, PortNum: 2}
		if c.isGlobal {
			want.IsGlobal, want.GRH = 1, ibv.GlobalRoute{DGID: to.GID, SGIDIndex: 3, HopLimit: 255, TrafficClass: 106}
		}
		if got := route(&from, &to, 5, 106); got != want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, want)
		}
	}
}

var soundHello = hello{Mark: helloMark, Lanes: 2, SlotBytes: 1024, Count: 1, Endpoint: endpoint{Layer: ibv.LinkLayerEthernet, MTU: ibv.MTU4096}}

func encode(h hello) []byte {
	wire, _ := binary.Append(nil, binary.LittleEndian, &h)
	return wire
}

func TestUnfitPeerIsRefusedWithTheCause(t *testing.T) {
	for cause, spoil := range map[string]func(*hello){
		"another version": func(h *hello) { h.Mark[7]++ },
		"damaged":         func(h *hello) { h.Count = config.MaxQueuePairs + 1 },
		"3 lanes":         func(h *hello) { h.Lanes = 3 },
		"is not RoCE":     func(h *hello) { h.Endpoint.Layer = ibv.LinkLayerInfiniband },
	} {
		peer := soundHello
		spoil(&peer)
		if _, err := readHello(bytes.NewReader(encode(peer)), &soundHello); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got the error %v, want one with %q", err, cause)
		}
	}
}

func FuzzHello(f *testing.F) {
	sound := encode(soundHello)
	f.Add(sound)
	f.Add(sound[:100])
	f.Fuzz(func(t *testing.T, wire []byte) {
		stream := bytes.NewReader(wire)
		peer, err := readHello(stream, &soundHello)
		if read := len(wire) - stream.Len(); read > len(sound) {
			t.Fatalf("%d bytes were read", read)
		}
		if err == nil && (len(peer.QPs[:peer.Count]) == 0 || !bytes.HasPrefix(wire, encode(*peer)) || peer.Endpoint.String() == "") {
			t.Fatalf("%+v was taken", peer)
		}
	})
}
