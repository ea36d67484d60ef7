package comm

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"

	"tutti/core/bootstrap"
	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/device"
	"tutti/device/detect"
	"tutti/graph/choice"
	"tutti/graph/search"
	"tutti/graph/topo"
	"tutti/transport"
)

// survey is what a node's first rank finds out about its machine. The node's ranks all work from it, so they agree.
type survey struct {
	// Topology is NCCL's topology XML, and Graphs the text of NCCL_GRAPH_FILE if there is one.
	Topology, Graphs []byte
	GraphFile        string
	Failure          *fault.Error
}

const maxGraphFileBytes = 64 << 10

// detectors holds a *detect.Detector for each sysfs root, since they cache what is slow to read.
var detectors sync.Map

func (s *creation) surveyMachine() error {
	if !s.device.Info().IsGPU() {
		return nil
	}
	for name, level := range map[string]string{"NCCL_P2P_LEVEL": s.settings.Topology.P2PLevel, "NCCL_NET_GDR_LEVEL": s.settings.Topology.GDRLevel} {
		if _, err := topo.ParseLevel(level); err != nil {
			s.log.Alert("%s=%q is ignored: %v", name, level, err)
		}
	}
	ports, err := s.gatherDevices()
	if err != nil {
		return err
	}
	if s.seat() == 0 {
		if err := cmp.Or(s.describeMachine(ports), s.readGraphFile()); err != nil {
			s.survey = survey{Failure: &fault.Error{Code: fault.InvalidUsage, Message: err.Error()}}
		}
	}
	surveys, err := bootstrap.AllGather(s.ctx, s.made.node, s.survey)
	if err != nil {
		return err
	}
	if s.survey = surveys[0]; s.survey.Failure != nil {
		return s.survey.Failure
	}
	if s.rank == s.settings.Topology.DumpRank {
		s.dump("NCCL_TOPO_DUMP_FILE", s.settings.Topology.DumpFile, s.survey.Topology)
	}
	s.description, err = topo.Read(bytes.NewReader(s.survey.Topology))
	return err
}

// gatherDevices finds the node's GPUs, and returns the network ports that any of its ranks has.
func (s *creation) gatherDevices() (ports []detect.Port, err error) {
	type devices struct {
		GPU   device.Info
		Ports []transport.Port
	}
	all, err := bootstrap.AllGather(s.ctx, s.made.node, devices{s.device.Info(), s.ports()})
	s.gpus, s.survey = nil, survey{}
	for _, d := range all {
		id, err := topo.ParseBusID(d.GPU.BusID)
		if err != nil {
			return nil, fault.Driver.Errorf("the bus id of %s: %v", d.GPU.Name, err)
		}
		s.gpus = append(s.gpus, topo.Device{BusID: id, UUID: d.GPU.UUID, SM: d.GPU.Capability, Ordinal: d.GPU.Ordinal})
		for _, port := range d.Ports {
			if !slices.ContainsFunc(ports, func(p detect.Port) bool { return p.Name == port.Name && p.Port == port.Port }) {
				ports = append(ports, detect.Port{Net: port.Net, Path: port.PCIPath})
			}
		}
	}
	return ports, err
}

func (s *creation) describeMachine(ports []detect.Port) error {
	settings := s.settings.Topology
	known, _ := detectors.LoadOrStore(settings.Sysfs, detect.New(settings.Sysfs))
	options := detect.Options{File: settings.File, Thorough: s.terms.WantsDump, Ports: ports}
	description, err := known.(*detect.Detector).Describe(s.gpus, options)
	if errors.Is(err, fs.ErrNotExist) {
		// Images set the variable for machines that have the file, and NCCL runs on those that do not.
		s.log.Alert("NCCL_TOPO_FILE is ignored: %v", err)
		options.File = ""
		description, err = known.(*detect.Detector).Describe(s.gpus, options)
	}
	if err != nil {
		return fmt.Errorf("NCCL_TOPO_FILE: %w", err)
	}
	var text bytes.Buffer
	err = description.Write(&text)
	s.survey.Topology = text.Bytes()
	return err
}

func (s *creation) readGraphFile() error {
	if s.survey.GraphFile = s.settings.Topology.GraphFile; s.survey.GraphFile == "" {
		return nil
	}
	file, err := os.Open(s.survey.GraphFile)
	if err != nil {
		return fmt.Errorf("NCCL_GRAPH_FILE: %w", err)
	}
	defer file.Close()
	if s.survey.Graphs, err = io.ReadAll(io.LimitReader(file, maxGraphFileBytes+1)); len(s.survey.Graphs) > maxGraphFileBytes {
		return fmt.Errorf("NCCL_GRAPH_FILE: %s is larger than %d bytes", s.survey.GraphFile, maxGraphFileBytes)
	}
	return err
}

func (s *creation) dump(setting, path string, text []byte) {
	if path == "" {
		return
	}
	if err := os.WriteFile(path, text, 0o666); err != nil {
		s.log.Alert("%s was not written: %v", setting, err)
	}
}

// model describes the communicator to the cost model.
func (s *creation) model() error {
	err := s.modelNode()
	if s.machine = s.inside; err == nil && s.spansNodes() {
		return s.modelCluster()
	}
	return err
}

// modelNode works out the paths, rings and trees, given the peer access that has been ruled out so far.
func (s *creation) modelNode() (err error) {
	if s.description == nil {
		s.inside = choice.OnHost(s.made.node.Ranks())
		return nil
	}
	system, err := s.narrowestSystem()
	if err != nil {
		return err
	}
	options := search.Options{MaxChannels: s.terms.Limits.MaxLanes}
	if s.survey.GraphFile == "" || s.spansNodes() {
		s.graphs = search.Both(system, options)
	} else if s.graphs, err = search.Read(bytes.NewReader(s.survey.Graphs), system, options); err != nil {
		return fault.InvalidUsage.Errorf("NCCL_GRAPH_FILE: %s: %v", s.survey.GraphFile, err)
	}
	s.inside = choice.OnGPUs(system, s.graphs, s.terms.TakesTurns)
	return nil
}

// narrowestSystem applies, of the ranks' values of NCCL_P2P_LEVEL, the one that allows least.
func (s *creation) narrowestSystem() (narrowest *topo.System, err error) {
	options := topo.Options{
		NVBDisable: s.terms.DisableNVB, PXN: !s.settings.Network.DisablePXN,
		PeerDenied: func(a, b int) bool { return s.terms.DisableP2P || s.denied[[2]int{a, b}] },
	}
	options.GDRLevel, _ = topo.ParseLevel(s.settings.Topology.GDRLevel)
	fewest := 0
	for _, level := range s.terms.p2pLevels {
		options.P2PLevel, _ = topo.ParseLevel(level)
		system, err := topo.New(s.description, s.gpus, options)
		if err != nil {
			return nil, err
		}
		direct := 0
		for pair := range len(s.gpus) * len(s.gpus) {
			if system.Peer(pair/len(s.gpus), pair%len(s.gpus)).Direct {
				direct++
			}
		}
		if narrowest == nil || direct < fewest {
			narrowest, fewest = system, direct
		}
	}
	return narrowest, nil
}

// reportGraphs logs and dumps the rings and trees that the communicator ends up with.
func (s *creation) reportGraphs() {
	if s.description == nil || s.rank != 0 {
		return
	}
	for _, graph := range []search.Graph{s.graphs.Ring, s.graphs.Tree} {
		for i, channel := range graph.Channels {
			s.log.Info(diag.Graph, "pattern %d channel %d: ranks %v at %.1f GB/s over %v", graph.Pattern, i, channel.Ranks, graph.Bandwidth, graph.Type)
		}
	}
	var text bytes.Buffer
	if path := s.settings.Topology.GraphDumpFile; path != "" && s.graphs.Write(&text, s.inside.System) == nil {
		s.dump("NCCL_GRAPH_DUMP_FILE", path, text.Bytes())
	}
}
