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
	"tutti/transport/fifo"
	"tutti/transport/memlink"
)

// creation is the state of one rank's init.
type creation struct {
	*Comm
	made     parts
	members  []member
	terms    terms
	machine  *choice.Machine
	routes   [][]memlink.Route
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
		{"topology", s.survey},
		{"links", s.link},
		{"kernels", s.prepareExecutor},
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

func (s *creation) meet() (err error) {
	patience := bootstrap.Patience{Timeout: s.settings.Timeout, Log: s.log, Rank: s.rank}
	s.made.mesh, err = bootstrap.Join(s.ctx, s.id, s.rank, s.ranks, patience)
	return err
}

func (s *creation) agree() (err error) {
	if s.members, err = bootstrap.AllGather(s.ctx, s.made.mesh, s.introduce()); err != nil {
		return err
	}
	s.terms, err = reconcile(s.members)
	return err
}

func (s *creation) link() (err error) {
	s.geometry = s.machine.Geometry(s.terms.Limits, s.terms.lanesThatFit)
	s.made.links, err = memlink.Connect(s.ctx, memlink.Options{
		Mesh: s.made.mesh, Device: s.device, Geometry: s.geometry, Routes: s.routes, AllowHost: !s.terms.disableSHM,
	})
	return err
}

func (s *creation) prepareExecutor() (err error) {
	s.made.executor, err = s.device.NewExecutor(device.Wiring{
		Rank: s.rank, Geometry: s.geometry, Links: s.made.links.To, OrderReplays: s.settings.GraphMixing,
	})
	return err
}

// confirm makes init succeed on all ranks or on none.
func (s *creation) confirm() error {
	_, err := bootstrap.AllGather(s.ctx, s.made.mesh, struct{}{})
	return err
}

func (s *creation) open() {
	s.made.monitor = health.Start(s.made.mesh, s.made.executor.Status(), s.device.Info().IsGPU())
	s.made.queue = enqueue.NewQueue(enqueue.Options{
		Name: s.id.Name(), Rank: s.rank, Ranks: s.ranks, IsBlocking: s.config.IsBlocking,
		CheckPointers: s.settings.CheckPointers, Device: s.device, Executor: s.made.executor,
		Chooser: choice.New(s.machine, s.geometry, s.terms.Limits), Health: s.made.monitor,
	})
	s.log.Info(diag.Init, "%d lanes by the %s profile; %s", s.geometry.Lanes, s.machine.Profile.Name, s.describeLinks())
	neighbours.add(s.Comm, s.terms.sharers[s.rank])
	s.parts.Store(&s.made)
}

func (s *creation) giveUp(err error) {
	if s.made.mesh != nil {
		s.made.mesh.Leave(bootstrap.Departure{Cause: health.Passed(s.made.mesh, "failed in init", err)})
		s.made.mesh.Close()
	}
	s.made.free()
}
