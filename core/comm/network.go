package comm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/transport"
	"tutti/transport/fifo"
	"tutti/transport/netplugin"
	"tutti/transport/proxy"
	"tutti/transport/tcp"
	"tutti/transport/verbs"
)

// errAbsent means that a rank has no network of some kind, and that this is no fault.
var errAbsent = errors.New("there is none")

// startPlugin comes before all that reads the settings, since AWS's plugin sets NCCL_TOPO_FILE, NCCL_PROTO and
// others as it starts. One machine does without, and so without its limits.
func (s *creation) startPlugin() error {
	mesh, isSpread := s.made.mesh, false
	for rank := range s.ranks {
		isSpread = isSpread || mesh.Machine(rank) != mesh.Machine(s.rank)
	}
	if !isSpread || !netplugin.Load(s.settings.Plugins, s.pluginOptions()) || s.settings.Reread == nil {
		return nil
	}
	settings, err := s.settings.Reread()
	if err == nil {
		settings.Sockets = s.settings.Sockets
		s.settings = settings
	}
	return err
}

// openNetwork takes the first kind of network that every rank has and allows.
func (s *creation) openNetwork() error {
	if !s.spansNodes() || s.made.network != nil {
		return nil
	}
	var causes []string
	for _, kind := range []struct {
		name string
		open func() (transport.Network, error)
	}{{"a net plugin", s.openPlugin}, {"IB", s.openVerbs}, {"Socket", s.openSockets}} {
		network, err := kind.open()
		type offer struct{ Name, Trouble string }
		mine := offer{Trouble: textOf(err)}
		if err == nil {
			mine.Name, s.made.network = network.Name(), network
		}
		offers, err := poll(s, mine)
		if err != nil || len(offers) == 1 && network != nil {
			return err
		}
		if s.made.network = nil; network != nil {
			network.Close()
		}
		odd := offers[len(offers)-1]
		if i := slices.IndexFunc(offers, func(v voice[offer]) bool { return v.Value.Name == "" }); i >= 0 {
			odd = offers[i]
		}
		cause := fmt.Sprintf("%s on rank %d: %s", kind.name, odd.Rank, cmp.Or(odd.Value.Trouble, "it is "+odd.Value.Name))
		if causes = append(causes, cause); s.rank == 0 && (len(offers) > 1 || mine.Trouble != errAbsent.Error()) {
			s.log.Alert("the ranks do not use %s", cause)
		}
	}
	return fault.InvalidUsage.Errorf("the ranks have no network in common; see NCCL_NET (%s)", strings.Join(causes, "; "))
}

func (s *creation) allowsNetwork(name string) bool {
	wanted := s.config.Network
	return wanted == "" || strings.EqualFold(wanted, name)
}

func (s *creation) pluginOptions() netplugin.Options {
	return netplugin.Options{
		CommID: digest(s.id.Name()), TrafficClass: s.config.TrafficClass, Name: s.config.Network,
		Enter: func() func() {
			leave, err := s.device.Enter()
			if err != nil {
				return func() {}
			}
			return leave
		},
	}
}

func (s *creation) openPlugin() (transport.Network, error) {
	network, err := netplugin.Open(s.settings.Plugins, s.pluginOptions())
	if errors.Is(err, netplugin.ErrNone) {
		return nil, errAbsent
	}
	return network, err
}

func (s *creation) openVerbs() (transport.Network, error) {
	if !s.allowsNetwork("IB") {
		return nil, errAbsent
	}
	network, err := verbs.Open(s.settings.Verbs, s.config.TrafficClass, s.log)
	if errors.Is(err, verbs.ErrAbsent) {
		s.log.Info(diag.Net, "NET/IB: %v", err)
		return nil, errAbsent
	}
	return network, err
}

// Messages up to these sizes take a TCP link's express socket. On host memory the calling thread has
// nothing better to do than to copy.
const (
	expressBytesOnGPU  = 16 << 10
	expressBytesOnHost = 256 << 10
)

func (s *creation) openSockets() (transport.Network, error) {
	const mostCarriers, busyThreads = 4, 2 // the application's and the proxy
	wanted := s.settings.Network
	network := &tcp.Network{
		Carriers:     min(cmp.Or(wanted.Threads, min(max(s.processors-busyThreads, 0), mostCarriers)), tcp.MaxSockets),
		ExpressBytes: expressBytesOnHost, HasProxyThread: s.terms.IsGPU,
	}
	if !s.allowsNetwork(network.Name()) {
		return nil, errAbsent
	}
	if network.Sockets = max(network.Carriers*max(wanted.SocketsPerThread, 1), wanted.SocketsPerThread); s.terms.IsGPU {
		network.ExpressBytes = expressBytesOnGPU
	}
	return network, nil
}

func (s *creation) usesTCP() bool {
	_, isTCP := s.made.network.(*tcp.Network)
	return isTCP
}

// ports returns the network's, less what the settings forbid.
func (s *creation) ports() []transport.Port {
	if s.made.network == nil {
		return nil
	}
	ports := slices.Clone(s.made.network.Ports())
	for i := range ports {
		ports[i].TakesDMABuf = ports[i].TakesDMABuf && s.settings.Network.DMABuf
		ports[i].GDR = ports[i].GDR && s.settings.Network.GDRRead
	}
	return ports
}

// startProxy also tests GPUDirect. If that fails anywhere, all ranks do without.
func (s *creation) startProxy() (err error) {
	if !s.spansNodes() {
		return nil
	}
	s.made.proxy, err = proxy.Start(proxy.Options{
		Mesh: s.made.mesh, Device: s.device, Network: s.made.network, Ports: s.ports(), IsPollFree: !s.usesTCP(),
		SlotBytes: s.geometry.SlotBytes[fifo.RemoteClass], Route: s.router.route, Meter: &s.made.meter,
	})
	if err != nil {
		return err
	}
	var failure error
	if route := s.router.route(s.rank); route.Home != proxy.OnHost {
		failure = s.made.proxy.ProveRoute(route)
	}
	trouble, err := firstTrouble(s, textOf(failure))
	if trouble.Value != "" {
		s.router.avoidsGPUs.Store(true)
		if s.rank == 0 {
			s.log.Alert("GPUDirect RDMA is off, since it fails on rank %d: %s", trouble.Rank, trouble.Value)
		}
	}
	return err
}
