// Package comm is the life of a communicator: it is created or split off, used, and ended.
package comm

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"tutti/core/bootstrap"
	"tutti/core/config"
	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/core/health"
	"tutti/core/plugin/tuner"
	"tutti/core/status"
	"tutti/core/timeline"
	"tutti/device"
	"tutti/enqueue"
	"tutti/transport"
	"tutti/transport/memlink"
	"tutti/transport/proxy"
)

// Config is the part of ncclConfig_t that has an effect.
type Config struct {
	IsBlocking bool
	// These numbers are 0 if unset.
	MinBlocks, MaxBlocks, MaxMulticastBlocks int
	// TrafficClass is negative if unset, and Network empty.
	TrafficClass  int
	Name, Network string
	// IsFrugal and OrdersLaunches are enqueue.Options's.
	UsesCollNet, IsFrugal, OrdersLaunches bool
	// Remarks holds a line for the log about each field that was set.
	Remarks []string
}

// overriddenBy returns the configuration with what the settings say.
func (c Config) overriddenBy(s *config.Settings) Config {
	c.IsBlocking, c.OrdersLaunches = s.Blocking.Or(c.IsBlocking), s.Launch.KeepsOrder.Or(c.OrdersLaunches)
	c.UsesCollNet, c.IsFrugal = s.Plugins.CollNet.Or(c.UsesCollNet), s.Launch.IsFrugal.Or(c.IsFrugal)
	c.MinBlocks, c.MaxBlocks = cmp.Or(s.MinBlocks, c.MinBlocks), cmp.Or(s.MaxBlocks, c.MaxBlocks)
	c.MaxMulticastBlocks, c.Network = cmp.Or(s.Launch.MaxMulticastBlocks, c.MaxMulticastBlocks), cmp.Or(s.Network.Name, c.Network)
	return c
}

// Comm is one rank of a communicator.
//
//	New -> creating -> ready <-> suspended
//	          |          \-> finalized or revoked -> ended by Destroy
//	          \-> failed     any state -> ended by Abort
type Comm struct {
	id bootstrap.ID
	// meeting finds the other ranks.
	meeting     func(bootstrap.Patience) (*bootstrap.Mesh, error)
	rank, ranks int
	config      Config
	settings    *config.Settings
	device      device.Device
	log         diag.Log

	// ctx is cancelled when the communicator ends.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// pending counts the jobs that have been asked for and have not finished.
	pending atomic.Int32
	// running is held for reading by each job while it runs, and for writing by the end.
	running sync.RWMutex
	// parts is set when creation succeeds.
	parts atomic.Pointer[parts]
	// jobFailure is the first error of a job that nobody waited for, or of creation.
	jobFailure atomic.Pointer[error]
	// refusal is the error of a call while the communicator takes none.
	refusal                             atomic.Pointer[error]
	isFinalized, isRevoked, isSuspended atomic.Bool
	// unusedID is the latest from NewID, until Grow takes it.
	unusedID atomic.Pointer[bootstrap.ID]
	// crowd is device.Wiring's.
	crowd atomic.Int32

	mutex sync.Mutex // guards the rest
	// children is the latest turn's number; lastTurn is closed when that is done with the mesh.
	children int
	lastTurn chan struct{}
	// shrinks counts the calls of Shrink by the digest of their members.
	shrinks map[uint64]int
}

// parts is what a working communicator is made of. After a failed creation, the later ones are nil.
type parts struct {
	// ctx is cancelled when the communicator is revoked or ends.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// meter counts the bytes on the GPU that are not the links'.
	meter  atomic.Int64
	issued status.Ledger
	mesh   *bootstrap.Mesh
	// node is the ranks that share memory with this one, and nodeRanks their numbers in order.
	node      *bootstrap.Mesh
	nodeRanks []int
	// network and proxy are nil if those are all, and collNet unless the network can reduce.
	network   transport.Network
	collNet   transport.Switch
	proxy     *proxy.Proxy
	tuner     *tuner.Tuner // nil without one
	links     *memlink.Links
	multicast *memlink.MulticastSlots // nil without it
	turnstile *turnstile              // likewise
	executor  device.Executor
	monitor   *health.Monitor
	queue     *enqueue.Queue
	timeline  *timeline.Recorder // nil without one
	windows   windows
	files     files
}

// New returns a communicator that is not yet connected: see Create.
func New(id bootstrap.ID, rank, ranks int, on device.Device, cfg Config, settings *config.Settings) *Comm {
	c := &Comm{
		id: id, rank: rank, ranks: ranks, config: cfg.overriddenBy(settings), settings: settings, device: on, log: diag.Log(on.Info().Ordinal),
		lastTurn: make(chan struct{}), shrinks: map[uint64]int{},
	}
	close(c.lastTurn)
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	return c
}

// Rank is this rank's number.
func (c *Comm) Rank() int { return c.rank }

// Ranks is the size of the communicator.
func (c *Comm) Ranks() int { return c.ranks }

// Ordinal is the number of the rank's device.
func (c *Comm) Ordinal() int { return int(c.log) }

// Config returns the configuration in force, which a child inherits.
func (c *Comm) Config() Config { return c.config }

// Err returns the communicator's failure, fault.ErrInProgress while a job runs that nobody waits for, or nil.
// It never blocks. Revoking clears the failure.
func (c *Comm) Err() error {
	isPending, p := c.pending.Load() > 0, c.parts.Load()
	if failure := c.jobFailure.Load(); failure != nil {
		return *failure
	}
	if p != nil && p.monitor.HasFailed() && !c.isRevoked.Load() {
		return p.monitor.Err()
	}
	if isPending && (p == nil || !c.config.IsBlocking) {
		return fault.ErrInProgress
	}
	return nil
}

var errNotReady = fault.InvalidArgument.Errorf("comm is still in progress: wait until ncclCommGetAsyncError gives ncclSuccess")

// Queue returns what takes the communicator's calls, once it is ready for them.
func (c *Comm) Queue() (*enqueue.Queue, error) {
	if p := c.parts.Load(); p != nil {
		return p.queue, nil
	}
	if failure := c.jobFailure.Load(); failure != nil {
		return nil, *failure
	}
	return nil, errNotReady
}

// job wraps work so that Err shows it and the end waits for it. finish gets its result, or why it never ran.
func (c *Comm) job(work func() error, finish func(error)) enqueue.Job {
	c.pending.Add(1)
	wasRevoked := c.isRevoked.Load()
	done := func(err error) {
		if err != nil && (!c.config.IsBlocking || c.parts.Load() == nil) && wasRevoked == c.isRevoked.Load() {
			c.jobFailure.CompareAndSwap(nil, &err)
		}
		finish(err)
		c.pending.Add(-1)
	}
	return enqueue.Job{IsBlocking: c.config.IsBlocking, Drop: done, Run: func() error {
		c.running.RLock()
		defer c.running.RUnlock()
		err := context.Cause(c.ctx)
		if err == nil {
			err = fault.Guard(work)
		}
		done(err)
		return err
	}}
}
