package timeline

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"tutti/core/diag"
	"tutti/core/fault"
)

// Clock tells when a GPU's streams reach the places that have been stamped.
type Clock interface {
	// Stamp marks the end of a stream's work so far, or with Now a stream that is idle, once that has passed it.
	Stamp(stream uintptr) (uintptr, error)
	Now() (uintptr, error)
	// Between is false until both stamps have been reached.
	Between(earlier, later uintptr) (time.Duration, bool)
	Drop(stamp uintptr)
}

const (
	flushInterval = 100 * time.Millisecond
	// A trace ends at the first of these limits.
	maxPending, maxBytes = 1 << 18, 1 << 30
)

// Recorder writes one rank's trace, which is whole JSON after every flush.
type Recorder struct {
	clock Clock // nil on host memory
	log   diag.Log
	track Event
	stop  chan struct{}

	mutex   sync.Mutex // guards pending and hasEnded
	pending []*Launch
	// hasEnded is set when no more launches are taken.
	hasEnded bool

	flushing sync.Mutex // guards the rest
	file     *os.File
	written  int64
	// reference is the latest stamp whose time is known, and lastEnd that time.
	reference uintptr
	lastEnd   time.Time
}

// Launch is an Event whose times are not yet known.
type Launch struct {
	Event
	stamps [2]uintptr
	times  [2]time.Time
}

// Open starts a rank's file in a directory.
func Open(directory, communicator, name string, rank int, clock Clock, log diag.Log) (_ *Recorder, err error) {
	r := &Recorder{clock: clock, log: log, stop: make(chan struct{})}
	if err := os.MkdirAll(directory, 0o777); err != nil {
		return nil, err
	}
	if r.file, err = os.Create(filepath.Join(directory, fmt.Sprintf("timeline-%s-%d.json", communicator, rank))); err != nil {
		return nil, err
	}
	if clock != nil {
		if r.reference, err = clock.Now(); err != nil {
			_ = r.file.Close()
			return nil, err
		}
	}
	r.lastEnd, r.track = time.Now(), Event{Phase: Metadata, Process: os.Getpid(), Track: rank + 1, Details: Details{Communicator: communicator, Rank: rank}}
	host, _ := os.Hostname()
	process, track := r.track, r.track
	process.Name, process.Details.Name = "process_name", fmt.Sprintf("process %d on %s", os.Getpid(), host)
	track.Name, track.Details.Name = "thread_name", fmt.Sprintf("rank %d of %s %s", rank, communicator, name)
	r.write([]Event{process, track})
	recorders.Store(r, nil)
	go func() { _ = fault.Guard(r.keepFlushing) }()
	return r, nil
}

// Begin comes just before a launch, and End just after it. It returns nil if the launch is not recorded.
func (r *Recorder) Begin(stream uintptr, name string, details Details) *Launch {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if len(r.pending) == maxPending {
		r.end(fmt.Errorf("%d launches are waiting to run", maxPending))
	}
	l := &Launch{Event: r.track}
	details.Communicator, details.Rank = l.Details.Communicator, l.Details.Rank
	if l.Name, l.Phase, l.Details = name, Span, details; r.hasEnded || !r.mark(l, 0, stream) {
		return nil
	}
	return l
}

// End takes what Begin has returned.
func (r *Recorder) End(l *Launch, stream uintptr) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.mark(l, 1, stream) {
		r.pending = append(r.pending, l)
	}
}

func (r *Recorder) mark(l *Launch, side int, stream uintptr) bool {
	var err error
	if l.times[side] = time.Now(); r.clock != nil {
		if l.stamps[side], err = r.clock.Stamp(stream); err != nil {
			r.end(err)
		}
	}
	return err == nil
}

// end needs the mutex.
func (r *Recorder) end(cause error) {
	if !r.hasEnded {
		r.hasEnded = true
		r.log.Alert("the timeline of rank %d ends here: %v", r.track.Details.Rank, cause)
	}
}

func (r *Recorder) keepFlushing() error {
	for ticker := time.NewTicker(flushInterval); ; r.flush() {
		select {
		case <-r.stop:
			return nil
		case <-ticker.C:
		}
	}
}

// flush writes the launches that have ended.
func (r *Recorder) flush() {
	r.flushing.Lock()
	defer r.flushing.Unlock()
	r.mutex.Lock()
	pending := r.pending
	r.mutex.Unlock()
	var events []Event
	for _, l := range pending {
		if !r.resolve(l) {
			break
		}
		events = append(events, l.Event)
	}
	r.mutex.Lock()
	r.pending = r.pending[len(events):]
	r.mutex.Unlock()
	r.write(events)
}

// resolve goes from stamp to stamp, since the time between distant ones is imprecise.
func (r *Recorder) resolve(l *Launch) bool {
	if r.clock != nil {
		for side, stamp := range l.stamps {
			since, isReached := r.clock.Between(r.reference, stamp)
			if l.times[side] = r.lastEnd.Add(since); !isReached {
				return false
			}
		}
		r.clock.Drop(r.reference)
		r.clock.Drop(l.stamps[0])
		r.reference = l.stamps[1]
	}
	// In another stream, a launch first waits for the one before it.
	if l.times[0].Before(r.lastEnd) {
		l.times[0] = r.lastEnd
	}
	r.lastEnd = l.times[1]
	l.Start, l.Duration = float64(l.times[0].UnixNano())/1e3, float64(l.times[1].Sub(l.times[0]))/1e3
	return true
}

func (r *Recorder) write(events []Event) {
	const ending = "\n]\n"
	var text bytes.Buffer
	for _, e := range events {
		line, _ := json.Marshal(e)
		if r.written == 0 && text.Len() == 0 {
			fmt.Fprintf(&text, "[\n%s", line)
		} else {
			fmt.Fprintf(&text, ",\n%s", line)
		}
	}
	if text.Len() == 0 {
		return
	}
	_, err := r.file.WriteAt([]byte(text.String()+ending), r.written)
	if r.written += int64(text.Len()); err == nil && r.written > maxBytes {
		err = fmt.Errorf("it has reached %d bytes", maxBytes)
	}
	if err != nil {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.end(err)
	}
}

// Close follows the end of the last launch.
func (r *Recorder) Close() {
	recorders.Delete(r)
	close(r.stop)
	r.flush()
	r.flushing.Lock()
	defer r.flushing.Unlock()
	if r.clock != nil {
		r.clock.Drop(r.reference)
		for _, l := range r.pending {
			r.clock.Drop(l.stamps[0])
			r.clock.Drop(l.stamps[1])
		}
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.pending = nil
	_ = r.file.Close()
}

// recorders has each *Recorder that is open as a key.
var recorders sync.Map

// FlushAll is for a process that exits with its communicators open.
func FlushAll() {
	for r := range recorders.Range {
		r.(*Recorder).flush()
	}
}
