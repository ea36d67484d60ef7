package comm

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"tutti/core/bootstrap"
	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/core/health"
	"tutti/core/plugin/profiler"
	"tutti/core/plugin/tuner"
	"tutti/core/standing"
	"tutti/device"
	"tutti/device/gpu"
	"tutti/enqueue"
	"tutti/graph/choice"
	"tutti/graph/search"
	"tutti/graph/topo"
	"tutti/transport/fifo"
)

// creation is the state of one rank's init.
type creation struct {
	*Comm
	made  *parts
	terms terms
	// sharers counts the ranks that run at once on this one's GPU. processors is its share of those.
	sharers, processors int
	// threads counts those of them in its process, itself included.
	threads int
	// nodes lists each node's ranks. With sharesNoMemory, each rank is a node.
	nodes          [][]int
	sharesNoMemory bool
	// On GPUs: that of each seat in the node, and what is known of the machine.
	gpus        []topo.Device
	survey      survey
	description *topo.Machine
	graphs      search.Graphs
	// denied holds the pairs of seats whose peer access has failed.
	denied    map[[2]int]bool
	hasWarned bool

	// inside is this rank's node, and machine the whole communicator.
	inside, machine *choice.Machine
	geometry        fifo.Geometry
	// Across nodes:
	cluster choice.Cluster
	router  *router
}

// Create returns the job that connects the communicator. All ranks run it together.
func (c *Comm) Create(finish func(error)) enqueue.Job { return c.job(c.create, finish) }

func (c *Comm) create() error {
	s := &creation{Comm: c, made: new(parts)}
	s.made.ctx, s.made.cancel = context.WithCancelCause(c.ctx)
	for _, remark := range c.config.Remarks {
		c.log.Info(diag.Env, "%s", remark)
	}
	// The kernels load while the ranks meet.
	var loading sync.WaitGroup
	defer loading.Wait()
	if loader, hasKernels := c.device.(device.Loader); hasKernels {
		loading.Go(loader.LoadEarly)
	}
	steps := []struct {
		name string
		run  func() error
	}{
		{"rendezvous", s.meet},
		{"net plugin", s.startPlugin},
		{"terms", s.agree},
		{"topology", s.layOut},
		{"links", s.link},
		{"slots", s.furnishLinks},
		{"proxy", s.startProxy},
		{"CollNet", s.joinSwitch},
		{"multicast", s.shareMulticast},
		{"turnstile", s.shareTurnstile},
		{"kernels", s.prepareExecutor},
		{"self-test", s.proveMulticast},
		{"tuner", s.openTuner},
	}
	start := time.Now()
	var timings []string
	for _, step := range steps {
		stepStart := time.Now()
		if err := step.run(); err != nil {
			s.giveUp(err)
			return err
		}
		timings = append(timings, fmt.Sprintf("%s %.1f", step.name, time.Since(stepStart).Seconds()*1e3))
	}
	s.open()
	info := c.device.Info()
	c.log.Info(diag.Init, "init took %.1f ms (%s)", time.Since(start).Seconds()*1e3, strings.Join(timings, ", "))
	c.log.Info(diag.Init, "comm %s rank %d nranks %d cudaDev %d busId %s commId %s on %s - Init COMPLETE",
		c.label(), c.rank, c.ranks, info.Ordinal, info.BusID, c.id.Name(), info.Name)
	return nil
}

func (c *Comm) label() string {
	if c.config.Name != "" {
		return fmt.Sprintf("%q", c.config.Name)
	}
	return fmt.Sprintf("%p", c)
}

// layOut works out the nodes, and what lies within and between them.
func (s *creation) layOut() error {
	s.formNodes()
	if err := s.openNetwork(); err != nil {
		return err
	}
	return s.surveyMachine()
}

func (s *creation) prepareExecutor() (err error) {
	wiring := device.Wiring{
		Rank: s.seat(), JobRanks: s.ranks, Geometry: s.geometry, Links: s.made.links.To, Crowd: &s.crowd, OrderReplays: s.settings.GraphMixing,
		MaxThreads: s.settings.Launch.MaxThreads, Spare: s.made.links.Spare, Meter: &s.made.meter,
	}
	watched := health.Options{
		Mesh: s.made.mesh, Node: s.made.nodeRanks, Turnstile: s.made.turnstile.record(), Holds: s.terms.IsGPU,
		Name: s.config.Name, Issued: &s.made.issued, Insight: s.settings.Insight,
	}
	if m := s.made.multicast; m != nil {
		wiring.OwnView, wiring.AllView, wiring.OwnCalls = m.OwnView.Address, m.AllView, 1
	}
	if t := s.made.turnstile; t != nil {
		wiring.Turnstile = t.onDevice.Address
	}
	if p := s.made.proxy; p != nil {
		wiring.Proxy, watched.Links = p, p
	}
	if s.made.executor, err = s.device.NewExecutor(wiring); err == nil {
		watched.Record = s.made.executor.Status()
		s.made.monitor = health.Start(watched)
	}
	return err
}

func (s *creation) queueOptions(chooser *choice.Chooser) enqueue.Options {
	options := enqueue.Options{
		Name: s.id.Name(), Rank: s.rank, Ranks: s.ranks, IsBlocking: s.config.IsBlocking, CheckPointers: s.settings.CheckPointers,
		Device: s.device, Executor: s.made.executor, Chooser: chooser, Health: s.made.monitor, AsTransfers: s.terms.AsTransfers,
	}
	if p := s.made; p.links.Bulk != nil {
		options.Seats.Furnish = func(seat int) error { return p.failOn(p.links.Bulk.Furnish(p.ctx, seat)) }
	}
	return options
}

// openTuner comes last, and its poll makes init succeed on all ranks or on none. Ranks must choose
// alike, so a tuner serves only if all have one.
func (s *creation) openTuner() error {
	var err error
	if s.ranks > 1 {
		if s.made.tuner, err = tuner.Open(s.settings.Plugins, digest(s.id.Name()), s.ranks, len(s.nodes)); err != nil {
			s.log.Alert("%v", err)
		}
	}
	answers, err := poll(s, s.made.tuner != nil)
	if len(answers) > 1 && s.made.tuner != nil {
		s.made.tuner.Close()
		s.made.tuner = nil
		s.log.Alert("the tuner plugin is not used, since rank %d and rank %d do not both have it", answers[0].Rank, answers[1].Rank)
	}
	return err
}

func (s *creation) open() {
	p := s.made
	s.openWindows()
	options := s.queueOptions(choice.New(s.machine, s.geometry, s.terms.Limits))
	options.Issued, options.IsFrugal, options.OrdersLaunches = &p.issued, s.terms.IsFrugal, s.config.OrdersLaunches && s.threads == 1
	if p.windows.exposures != nil {
		options.Exposer = p.windows.exposures
	}
	if options.Chooser.Rules = s.settings.Tuning; p.tuner != nil {
		options.Chooser.Tuner = p.tuner.Tune
	}
	if p.proxy != nil {
		options.Seats.Node, options.Seats.Remote = p.nodeRanks, func(use fifo.Use) (int, error) { return p.proxy.Seat(use, p.executor) }
		senders.Store(p, nil)
		s.log.Info(diag.Init, "%d nodes on %d rails via NET/%s", len(s.nodes), s.cluster.Rails, p.network.Name())
	}
	options.Files, options.Timeline = s.fileOptions(), s.openTimeline()
	s.leaveMark()
	p.queue = enqueue.NewQueue(options)
	p.queue.Profile(profiler.Open(s.settings.Plugins.Profiler, s.settings.Plugins.Net, profiler.Comm{
		ID: s.id.Name(), Name: s.config.Name, Nodes: len(s.nodes), Ranks: s.ranks, Rank: s.rank,
	}))
	s.reportGraphs()
	s.log.Info(diag.Init, "%d lanes by the %s profile, of up to %d threads; %s",
		s.geometry.Lanes, s.machine.Profile.Name, gpu.ThreadLimit(s.settings.Launch.MaxThreads), s.describeLinks())
	neighbours.set(s.Comm, s.sharers)
	s.parts.Store(p)
}

func (s *creation) giveUp(err error) {
	if s.made.cancel(err); s.ctx.Err() == nil && (s.made.monitor == nil || !s.made.monitor.HasFailed()) {
		host, _ := os.Hostname()
		report := standing.Rank{
			Rank: s.rank, Host: host, Process: os.Getpid(), Communicator: s.id.Name(), Name: s.config.Name,
			Ranks: s.ranks, Failure: standing.NewFailure(fault.Flatten(err), s.made.mesh),
		}
		health.Remember(report.Failure)
		report.Announce(s.log, s.settings.Insight.FailureDirectory)
	}
	if s.made.monitor != nil {
		s.made.monitor.Stop(err)
	}
	if s.made.mesh != nil {
		s.made.mesh.Leave(bootstrap.Departure{Cause: health.Passed(s.made.mesh, "failed in init", err)})
		s.made.mesh.Close()
	}
	s.made.free()
}
