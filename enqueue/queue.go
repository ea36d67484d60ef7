// Package enqueue takes a call from its arguments to its launch: it checks them, collects the
// group, looks up the plan, and starts one batch for each communicator.
package enqueue

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/core/plugin/profiler"
	"tutti/core/status"
	"tutti/core/timeline"
	"tutti/device"
	"tutti/graph/choice"
)

// Health holds a communicator's first failure.
type Health interface {
	Err() error
	Fail(error)
}

// Options describes one rank of a communicator.
type Options struct {
	// Name is the same on all ranks, and differs between communicators.
	Name          string
	Rank, Ranks   int
	IsBlocking    bool
	CheckPointers bool
	Device        device.Device
	Executor      device.Executor
	Chooser       *choice.Chooser
	Health        Health
	Seats         Seats
	Files         Files
	// Exposer is nil if no buffer is ever exposed.
	Exposer Exposer
	// Issued gets a note of each call, and Timeline, unless it is nil, each launch.
	Issued   *status.Ledger
	Timeline *timeline.Recorder
	// IsFrugal, which is the same on all ranks, makes collectives give up a little speed for fewer blocks.
	IsFrugal bool
	// AsTransfers, which is too, runs Gather, Scatter and AlltoAll as sends and receives.
	AsTransfers bool
	// OrdersLaunches starts the batches of such queues on one GPU in the order issued. Two ranks of one
	// communicator that share a context would deadlock.
	OrdersLaunches bool
}

// streamer is a Device that has streams.
type streamer interface {
	RecordEvent(event uintptr, s device.Stream) error
	IsCapturing(device.Stream) bool
	KeepLaunchOrder(device.Stream) error
}

// Queue takes one rank's calls. In the steady state it allocates nothing.
type Queue struct {
	options Options
	isGPU   bool
	gpu     streamer // nil on host memory
	log     diag.Log

	// mutex is held while a call is described or started, and guards the rest.
	mutex sync.Mutex
	// refusal is the error of every call once the queue is closed.
	refusal error
	planner planner
	// The narrower chooses for calls that have options.
	narrower    *choice.Narrower
	tunedRoutes map[tunedCall]tunedRoute
	profiler    *profiler.Session // nil without one
	operators   map[int32]preMulSum
	// collectives is counted only for the timeline.
	collectives uint64
	// alone holds a call that is made outside a group.
	alone work
}

// NewQueue returns a rank's Queue.
func NewQueue(options Options) *Queue {
	info := options.Device.Info()
	q := &Queue{options: options, isGPU: info.IsGPU(), log: diag.Log(info.Ordinal), operators: map[int32]preMulSum{}}
	q.options.Issued = cmp.Or(options.Issued, new(status.Ledger))
	q.planner = newPlanner(options, q.log)
	q.narrower, q.tunedRoutes = choice.NewNarrower(options.Chooser), map[tunedCall]tunedRoute{}
	q.gpu, _ = options.Device.(streamer)
	return q
}

// Close makes later calls fail with an error. When it returns, no call is being started.
func (q *Queue) Close(refusal error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.refusal = refusal
	if q.profiler != nil {
		q.profiler.Close()
		q.profiler = nil
	}
}

// Refuse makes later calls fail with an error, or with nil takes them again. When it returns, no call is being started.
func (q *Queue) Refuse(refusal error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.refusal = refusal
}

// Run starts a call that is made outside a group.
func (q *Queue) Run(call *Call) error {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	w := &q.alone
	w.reset(q)
	if q.profiler != nil {
		defer w.endProfile()
	}
	if err := q.add(w, call); err != nil {
		return err
	}
	if err := w.pairWithSelf(); err != nil {
		return err
	}
	return w.start()
}

func (q *Queue) usable() error {
	if q.refusal != nil {
		return q.refusal
	}
	return q.options.Health.Err()
}

// settle returns what the application is told of an executor's result. After a batch that may have
// been started in part, the ranks are out of step for good.
func (q *Queue) settle(err error) error {
	if err == nil {
		return nil
	}
	if _, isRefusal := errors.AsType[device.Refusal](err); isRefusal {
		return err
	}
	q.options.Health.Fail(err)
	return q.options.Health.Err()
}

// work is what one group asks of one communicator.
type work struct {
	queue *Queue
	device.Batch
	// selfSends and selfReceives wait to be paired into copies.
	selfSends, selfReceives []device.Transfer
	isAside                 bool
	// launchEvent, unless it is 0, is recorded in its stream just ahead of the launch.
	launchEvent       uintptr
	launchEventStream device.Stream
	tunedTimes        []tunedTime
	profile           profile
	span              *timeline.Launch
}

func (w *work) reset(q *Queue) {
	w.queue, w.isAside, w.launchEvent, w.tunedTimes, w.span = q, false, 0, w.tunedTimes[:0], nil
	w.Streams, w.Calls, w.Transfers = w.Streams[:0], w.Calls[:0], w.Transfers[:0]
	w.selfSends, w.selfReceives = w.selfSends[:0], w.selfReceives[:0]
}

func (w *work) isEmpty() bool { return len(w.Calls) == 0 && len(w.Transfers) == 0 }

func (w *work) start() error {
	if w.queue.profiler != nil {
		return w.startProfiled()
	}
	return w.launch()
}

func (w *work) launch() error {
	q := w.queue
	if q.options.OrdersLaunches && q.gpu != nil && !w.isEmpty() {
		if err := q.gpu.KeepLaunchOrder(w.Streams[0]); err != nil {
			return err
		}
	}
	if w.launchEvent != 0 {
		if err := q.gpu.RecordEvent(w.launchEvent, w.launchEventStream); err != nil {
			return fault.CodeOf(err).Errorf("config.launchCompletionEvent: %v", err)
		}
	}
	if w.isEmpty() {
		return nil
	}
	w.remember()
	w.expose()
	slices.SortStableFunc(w.Transfers, func(a, b device.Transfer) int { return a.Queue() - b.Queue() })
	if q.options.Timeline != nil {
		w.beginSpan()
	}
	err := q.settle(q.options.Executor.Start(&w.Batch, w.isAside))
	if !w.isAside {
		w.endSpan()
	}
	return err
}

// remember notes the batch's calls, for a report on the rank.
func (w *work) remember() {
	options := &w.queue.options
	for i := range w.Calls {
		if c := &w.Calls[i]; !c.IsLocal {
			options.Issued.Add(c.Signature, bytesOf(c, options.Ranks))
		}
	}
	for i := range w.Transfers {
		options.Issued.Add(signatureOf(&w.Transfers[i]), w.Transfers[i].Bytes)
	}
}

// pairWithSelf turns the sends and receives that a rank has for itself into copies.
func (w *work) pairWithSelf() error {
	q := w.queue
	if len(w.selfSends) != len(w.selfReceives) {
		return fault.InvalidUsage.Errorf("peer %d is the caller, and has %d sends for %d receives: they must pair up within one group",
			q.options.Rank, len(w.selfSends), len(w.selfReceives))
	}
	for i, send := range w.selfSends {
		receive := w.selfReceives[i]
		if send.Bytes != receive.Bytes {
			return fault.InvalidUsage.Errorf("rank %d sends itself %d bytes, but receives %d", q.options.Rank, send.Bytes, receive.Bytes)
		}
		if err := q.addLocal(w, device.Call{Input: send.Buffer, Output: receive.Buffer, Bytes: send.Bytes}); err != nil {
			return err
		}
	}
	return nil
}
