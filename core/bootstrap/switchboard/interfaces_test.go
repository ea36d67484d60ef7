package switchboard

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"tutti/core/config"
	"tutti/core/fault"
)

// interfacesOf reads NAME=PREFIX for each address.
func interfacesOf(text string) (all []Interface) {
	for entry := range strings.FieldsSeq(text) {
		name, prefix, _ := strings.Cut(entry, "=")
		all = append(all, Interface{name, netip.MustParsePrefix(prefix)})
	}
	return all
}

func TestChoiceOfInterfaces(t *testing.T) {
	const (
		lo     = "lo=127.0.0.1/8 lo=::1/128 "
		server = lo + "docker0=172.17.0.1/16 eth1=fe80::1/64 eth1=2001:db8::1/64 eth1=10.1.0.1/24 eth10=10.2.0.1/24 ib0=10.3.0.1/24"
	)
	for _, c := range []struct{ all, names, family, root, want string }{
		{all: server, want: "[ib0:10.3.0.1 eth1:10.1.0.1 eth10:10.2.0.1 eth1:2001:db8::1 docker0:172.17.0.1 eth1:fe80::1]"},
		{all: lo + "tun0=fe80::5/64 eth0=2001:db8::5/64", want: "[eth0:2001:db8::5 tun0:fe80::5]"},
		{all: lo, want: "[lo:127.0.0.1 lo:::1]"},
		{all: "", want: "[]"},
		{all: server, family: "AF_INET6", want: "[eth1:2001:db8::1 eth1:fe80::1]"},
		{all: server, family: "AF_INET", root: "10.2.0.9", want: "[ib0:10.3.0.1 eth10:10.2.0.1 eth1:10.1.0.1 docker0:172.17.0.1]"},
		{all: server, family: "AF_INET", names: "eth1,ib", want: "[eth1:10.1.0.1 eth10:10.2.0.1 ib0:10.3.0.1]"},
		{all: server, family: "AF_INET", names: "=eth1,ib", want: "[eth1:10.1.0.1]"},
		{all: server, family: "AF_INET", names: "lo,,docker0:1", want: "[lo:127.0.0.1 docker0:172.17.0.1]"},
		{all: server, names: "^eth,docker", want: "[ib0:10.3.0.1]"},
		{all: server, names: "^=eth1,eth,ib0", want: "[eth10:10.2.0.1 docker0:172.17.0.1]"},
	} {
		root, _ := netip.ParseAddr(c.root)
		got, err := choose(interfacesOf(c.all), config.Listening{Interfaces: c.names, Family: c.family}, root)
		if err != nil || fmt.Sprint(got) != c.want {
			t.Errorf("%+v gives %v, %v", c, got, err)
		}
	}
	_, err := choose(interfacesOf(server), config.Listening{Interfaces: "ETH1"}, netip.Addr{})
	if fault.CodeOf(err) != fault.InvalidUsage || !strings.Contains(err.Error(), `"ETH1"`) || !strings.Contains(err.Error(), "eth1:10.1.0.1") {
		t.Errorf("a name that matches nothing gives %v", err)
	}
}
