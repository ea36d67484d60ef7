package enqueue

import (
	"cmp"
	"slices"
	"sync"

	"tutti/core/fault"
	"tutti/device"
)

// Job is work on a communicator as a whole, such as its creation. A group runs its jobs at once,
// since they may be the ranks of one communicator.
type Job struct {
	IsBlocking bool
	Run        func() error
	// Drop is called in place of Run if the group fails first.
	Drop func(cause error)
}

// Start runs jobs, all blocking or all not. It waits for blocking ones.
func Start(jobs ...Job) error {
	if len(jobs) == 0 {
		return nil
	}
	errs := make([]error, len(jobs))
	var running sync.WaitGroup
	for i, job := range jobs {
		running.Go(func() { errs[i] = fault.Guard(job.Run) })
	}
	if !jobs[0].IsBlocking {
		return fault.ErrInProgress
	}
	running.Wait()
	return cmp.Or(errs...)
}

// Group collects one thread's calls until its outermost group ends. The zero value is ready, and
// End leaves it so.
type Group struct {
	works []*work
	// spare works keep their memory for the next group.
	spare          []*work
	jobs, deferred []Job
	// failure is the first error within the group.
	failure                     error
	hasBlocking, hasNonBlocking bool
}

// Fail makes End drop the calls and jobs, and return the first such error.
func (g *Group) Fail(err error) { g.failure = cmp.Or(g.failure, err) }

// Defer adds work that End does last, whatever else happens, and waits for.
func (g *Group) Defer(work func() error) {
	g.deferred = append(g.deferred, Job{IsBlocking: true, Run: work})
}

func (g *Group) admit(isBlocking bool) error {
	g.hasBlocking, g.hasNonBlocking = g.hasBlocking || isBlocking, g.hasNonBlocking || !isBlocking
	if g.hasBlocking && g.hasNonBlocking {
		return fault.InvalidArgument.Errorf("a group cannot mix blocking and non-blocking communicators")
	}
	return nil
}

// AddJob adds a job.
func (g *Group) AddJob(job Job) error {
	g.jobs = append(g.jobs, job)
	return g.admit(job.IsBlocking)
}

// Add checks a call and adds it.
func (g *Group) Add(q *Queue, call *Call) error {
	if err := g.admit(q.options.IsBlocking); err != nil {
		return err
	}
	w := g.workFor(q)
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return q.add(w, call)
}

// workFor keeps the works sorted by communicator and rank. Every rank therefore starts its
// communicators in one order, which cannot deadlock even if they share a stream.
func (g *Group) workFor(q *Queue) *work {
	i, isFound := slices.BinarySearchFunc(g.works, q, func(w *work, q *Queue) int {
		return cmp.Or(cmp.Compare(w.queue.options.Name, q.options.Name), cmp.Compare(w.queue.options.Rank, q.options.Rank))
	})
	if !isFound {
		if len(g.spare) == 0 {
			g.spare = append(g.spare, new(work))
		}
		w := g.spare[len(g.spare)-1]
		w.reset(q)
		g.spare, g.works = g.spare[:len(g.spare)-1], slices.Insert(g.works, i, w)
	}
	return g.works[i]
}

// End starts the calls, and then the jobs.
func (g *Group) End() error {
	defer g.reset()
	if g.failure == nil {
		g.failure = g.launch()
	}
	if g.failure == nil {
		return cmp.Or(Start(g.jobs...), Start(g.deferred...))
	}
	return g.drop()
}

// drop ends a group whose calls and jobs are not to run.
func (g *Group) drop() error {
	for _, job := range g.jobs {
		job.Drop(g.failure)
	}
	return cmp.Or(g.failure, Start(g.deferred...))
}

func (g *Group) reset() {
	for _, w := range g.works {
		if w.profile.groupAPI != 0 || len(w.profile.calls) > 0 {
			w.queue.mutex.Lock()
			w.endProfile()
			w.queue.mutex.Unlock()
		}
		w.queue = nil
	}
	*g = Group{works: g.works[:0], spare: append(g.spare, g.works...)}
}

func (g *Group) launch() error {
	for _, w := range g.works {
		w.queue.mutex.Lock()
	}
	defer func() {
		for _, w := range g.works {
			w.queue.mutex.Unlock()
		}
	}()
	for _, w := range g.works {
		if err := cmp.Or(w.queue.usable(), w.pairWithSelf()); err != nil {
			return err
		}
	}
	if len(g.works) > 1 && !g.works[0].queue.isGPU {
		return g.runAtOnce()
	}
	g.setAside()
	var failure error
	for _, w := range g.works {
		if failure == nil {
			failure = w.start()
		}
		if failure != nil {
			w.reset(w.queue)
		}
	}
	for _, w := range g.works {
		if !w.isEmpty() {
			failure = cmp.Or(failure, w.queue.settle(w.queue.options.Executor.Join(&w.Batch)))
			w.endSpan()
		}
	}
	return failure
}

// runAtOnce runs batches that are complete only when they return.
func (g *Group) runAtOnce() error {
	jobs := make([]Job, len(g.works))
	for i, w := range g.works {
		jobs[i] = Job{IsBlocking: true, Run: w.start}
	}
	return Start(jobs...)
}

// setAside finds the ranks of one communicator and GPU whose streams would run one after the other.
func (g *Group) setAside() {
	isDefault := func(s device.Stream) bool { return s <= 1 }
	for i, a := range g.works {
		for _, b := range g.works[i+1:] {
			if a.queue.options.Name != b.queue.options.Name {
				break
			}
			waitsForB := func(s device.Stream) bool { return isDefault(s) || slices.Contains(b.Streams, s) }
			if a.queue.options.Device == b.queue.options.Device &&
				(slices.ContainsFunc(a.Streams, waitsForB) || slices.ContainsFunc(b.Streams, isDefault)) {
				a.isAside, b.isAside = true, true
			}
		}
	}
}
