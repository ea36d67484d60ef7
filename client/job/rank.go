package job

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"time"

	"tutti/client/native"
)

// Rank is one member of a running job.
type Rank struct {
	Index, Size int
	process     *process
}

type process struct {
	board    *board
	stopOnce sync.Once
	mu       sync.Mutex
	onStop   []func()
}

// InRank reports whether Run started this process.
func InRank() bool { return os.Getenv(ranksVariable) != "" }

// Serve runs body once for each rank of this process, each on a thread of its own, and then exits.
func Serve(body func(Rank) error) {
	p := new(process)
	var first, count, size int
	_, err := fmt.Sscanf(os.Getenv(ranksVariable), ranksFormat, &first, &count, &size)
	if err != nil {
		p.stop("this process is not part of a job\n")
	}
	if p.board, err = mapBoard(boardFD); err != nil {
		p.stop(err.Error() + "\n")
	}
	runtime.GOMAXPROCS(count + 2) // a rank never waits for the Go scheduler
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // the launcher closes it to stop the job
		p.stop("")
	}()
	var running sync.WaitGroup
	running.Add(count)
	for index := first; index < first+count; index++ {
		go func() {
			runtime.LockOSThread()
			if err := body(Rank{index, size, p}); err != nil {
				p.stop(fmt.Sprintf("rank %d: %v\n", index, err))
			}
			running.Done()
		}()
	}
	running.Wait()
	p.stopOnce.Do(func() { native.Exit(0) })
}

// stop ends the process. Only the first caller's message is printed: the others' are its effects.
func (p *process) stop(message string) {
	p.stopOnce.Do(func() {
		fmt.Fprint(os.Stderr, message)
		time.AfterFunc(grace/2, func() { os.Exit(1) })
		p.mu.Lock()
		var hooks sync.WaitGroup
		for _, hook := range p.onStop {
			hooks.Go(hook)
		}
		hooks.Wait()
		os.Exit(1)
	})
}

// OnStop registers a function that another thread calls if the job fails, to end work in flight.
func (r Rank) OnStop(hook func()) {
	r.process.mu.Lock()
	defer r.process.mu.Unlock()
	r.process.onStop = append(r.process.onStop, hook)
}

// Note records what the rank is about to do, for the report of a failure, and restarts the timeout.
func (r Rank) Note(format string, args ...any) {
	note := r.process.board.notes[r.Index][:]
	clear(note[copy(note, fmt.Sprintf(format, args...)):])
	r.process.board.progress.Add(1)
}

// Among is the rank as a member of the job's first ranks only, which can meet without the others.
func (r Rank) Among(size int) Rank { return Rank{r.Index, size, r.process} }

// Barrier waits for all ranks.
func (r Rank) Barrier() { r.process.board.barriers[r.Size].wait(r.Size) }

// Exchange gives each rank the messages of all.
func (r Rank) Exchange(message [128]byte) [][128]byte {
	mail := r.process.board.mail[:r.Size]
	mail[r.Index] = message
	r.Barrier()
	defer r.Barrier()
	return append([][128]byte(nil), mail...)
}

// Gather gives each rank the numbers of all.
func (r Rank) Gather(number int64) []int64 {
	var message [128]byte
	binary.NativeEndian.PutUint64(message[:], uint64(number))
	numbers := make([]int64, r.Size)
	for rank, message := range r.Exchange(message) {
		numbers[rank] = int64(binary.NativeEndian.Uint64(message[:]))
	}
	return numbers
}

// FromFirst gives each rank what produce returns on rank 0: a unique id, typically.
func (r Rank) FromFirst(produce func() ([128]byte, error)) (message [128]byte, err error) {
	if r.Index == 0 {
		if message, err = produce(); err != nil {
			return message, err
		}
	}
	return r.Exchange(message)[0], nil
}
