package comm

import (
	"fmt"
	"strings"
	"time"

	"tutti/core/bootstrap"
	"tutti/core/diag"
	"tutti/core/health"
	"tutti/device"
	"tutti/enqueue"
	"tutti/graph/choice"
	"tutti/graph/search"
	"tutti/graph/topo"
	"tutti/transport/fifo"
)

// creation is the state of one rank's init.
type creation struct {
	*Comm
	made    parts
	members []member
	terms   terms
	// On GPUs: each rank's, and what is known of the machine.
	gpus        []topo.Device
	survey      survey
	description *topo.Machine
	graphs      search.Graphs
	// denied holds the pairs of ranks whose peer access has failed.
	denied    map[[2]int]bool
	hasWarned bool

	machine  *choice.Machine
	geometry fifo.Geometry
}

// Create returns the job that connects the communicator. All ranks run it together.
func (c *Comm) Create(finish func(error)) enqueue.Job { return c.job(c.create, finish) }

func (c *Comm) create() error {
	s := &creation{Comm: c}
	steps := []struct {
		name string
		run  func() error
	}{
		{"rendezvous", s.meet},
		{"terms", s.agree},
		{"topology", s.surveyMachine},
		{"links", s.link},
		{"multicast", s.shareMulticast},
		{"turnstile", s.shareTurnstile},
		{"kernels", s.prepareExecutor},
		{"self-test", s.proveMulticast},
		{"barrier", s.confirm},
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

func (s *creation) agree() (err error) {
	if s.members, err = bootstrap.AllGather(s.ctx, s.made.mesh, s.introduce()); err != nil {
		return err
	}
	s.terms, err = reconcile(s.members)
	return err
}

func (s *creation) prepareExecutor() (err error) {
	wiring := device.Wiring{Rank: s.rank, Geometry: s.geometry, Links: s.made.links.To, Crowd: &s.crowd, OrderReplays: s.settings.GraphMixing}
	if m := s.made.multicast; m != nil {
		wiring.OwnView, wiring.AllView = m.OwnView, m.AllView
	}
	if t := s.made.turnstile; t != nil {
		wiring.Turnstile = t.onDevice.Address
	}
	if s.made.executor, err = s.device.NewExecutor(wiring); err == nil {
		s.made.monitor = health.Start(s.made.mesh, s.made.executor.Status(), s.made.turnstile.record(), s.device.Info().IsGPU())
	}
	return err
}

func (s *creation) newQueue(chooser *choice.Chooser) *enqueue.Queue {
	return enqueue.NewQueue(enqueue.Options{
		Name: s.id.Name(), Rank: s.rank, Ranks: s.ranks, IsBlocking: s.config.IsBlocking, CheckPointers: s.settings.CheckPointers,
		Device: s.device, Executor: s.made.executor, Chooser: chooser, Health: s.made.monitor,
	})
}

// confirm makes init succeed on all ranks or on none.
func (s *creation) confirm() error {
	_, err := bootstrap.AllGather(s.ctx, s.made.mesh, struct{}{})
	return err
}

func (s *creation) open() {
	s.made.queue = s.newQueue(choice.New(s.machine, s.geometry, s.terms.Limits))
	s.reportGraphs()
	s.log.Info(diag.Init, "%d lanes by the %s profile; %s", s.geometry.Lanes, s.machine.Profile.Name, s.describeLinks())
	neighbours.set(s.Comm, s.terms.sharers[s.rank])
	s.parts.Store(&s.made)
}

func (s *creation) giveUp(err error) {
	if s.made.monitor != nil {
		s.made.monitor.Stop(err)
	}
	if s.made.mesh != nil {
		s.made.mesh.Leave(bootstrap.Departure{Cause: health.Passed(s.made.mesh, "failed in init", err)})
		s.made.mesh.Close()
	}
	s.made.free()
}
