package comm

import (
	"fmt"
	"math"
	"sync"

	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/core/plugin/scheduler"
	"tutti/enqueue"
	"tutti/graph/msccl"
)

// algorithms holds the process's algorithm files. Those that the program has loaded serve any communicator.
var algorithms struct {
	msccl.Loader
	mutex    sync.RWMutex
	byHandle map[int32]*msccl.Algorithm
	last     int32
}

// LoadAlgorithm verifies a file, and returns a handle that is never used again.
func LoadAlgorithm(path string) (int32, error) {
	algorithm, err := algorithms.Load(path, 0)
	if err != nil {
		return 0, fault.InvalidUsage.Errorf("%v", err)
	}
	algorithms.mutex.Lock()
	defer algorithms.mutex.Unlock()
	if algorithms.last == math.MaxInt32 {
		return 0, fault.InvalidUsage.Errorf("a process can load at most %d algorithms", algorithms.last)
	} else if algorithms.last++; algorithms.byHandle == nil {
		algorithms.byHandle = map[int32]*msccl.Algorithm{}
	}
	algorithms.byHandle[algorithms.last] = algorithm
	return algorithms.last, nil
}

func findAlgorithm(handle int32) (*msccl.Algorithm, error) {
	algorithms.mutex.RLock()
	defer algorithms.mutex.RUnlock()
	if algorithm := algorithms.byHandle[handle]; algorithm != nil {
		return algorithm, nil
	}
	return nil, fault.InvalidArgument.Errorf("%d is not the handle of a loaded algorithm", handle)
}

// UnloadAlgorithm ends a handle. Calls and graphs that have used it keep their programs.
func UnloadAlgorithm(handle int32) error {
	_, err := findAlgorithm(handle)
	algorithms.mutex.Lock()
	defer algorithms.mutex.Unlock()
	delete(algorithms.byHandle, handle)
	return err
}

// files is how a rank chooses among algorithm files.
type files struct {
	shelf     msccl.Shelf
	scheduler *scheduler.Scheduler // nil without one
}

// fileTerms is what ranks must agree on for that.
type fileTerms struct {
	Count                         int
	Digest                        uint64
	HasScheduler, NeedsOwnProcess bool
	Refusal                       string
}

// readFiles leaves it to admit to report a failure, so that all ranks hear of it.
func (s *creation) readFiles() fileTerms {
	settings, f := s.settings.MSCCL, &s.made.files
	if settings.IsDisabled || s.ranks == 1 {
		return fileTerms{}
	}
	var err error
	if f.scheduler, err = scheduler.Open(settings.Scheduler, s.rank, s.ranks); err != nil {
		s.log.Alert("the MSCCL scheduler is not used: %v", err)
	}
	if err = nil; f.scheduler == nil {
		f.shelf, err = algorithms.Stock(settings, s.ranks)
	}
	return fileTerms{len(f.shelf), f.shelf.Digest(), f.scheduler != nil, settings.NeedsOwnProcess, textOf(err)}
}

func (t *fileTerms) admit(rank int, theirs fileTerms) error {
	if theirs.Refusal != "" {
		return fault.InvalidUsage.Errorf("rank %d: %s", rank, theirs.Refusal)
	}
	if theirs.Digest != t.Digest || theirs.HasScheduler != t.HasScheduler {
		return fault.InvalidUsage.Errorf("ranks have different MSCCL files for this number of ranks: rank 0 has %v, but rank %d has %v", t, rank, theirs)
	}
	t.NeedsOwnProcess = t.NeedsOwnProcess || theirs.NeedsOwnProcess
	return nil
}

func (t fileTerms) String() string {
	switch {
	case t.HasScheduler:
		return "a scheduler"
	case t.Count == 0:
		return "none"
	}
	return fmt.Sprintf("%d with the digest %016x", t.Count, t.Digest)
}

// fileOptions returns the files that the ranks have agreed on.
func (s *creation) fileOptions() enqueue.Files {
	f := s.made.files
	if s.terms.Files.NeedsOwnProcess && s.terms.SharesProcess {
		return enqueue.Files{Find: findAlgorithm}
	}
	for _, a := range f.shelf {
		s.log.Info(diag.Init, "MSCCL file %q: %v", a.Path, &a.Header)
	}
	return enqueue.Files{Shelf: f.shelf, Scheduler: f.scheduler, Find: findAlgorithm}
}

func (f *files) close() {
	if f.scheduler != nil {
		f.scheduler.Close()
	}
}
