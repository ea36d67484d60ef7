// Package job runs ranks on this machine by executing the current program again. The ranks share a
// barrier that does not depend on the library under test, and none of them outlives Run.
package job

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Spec describes a job.
type Spec struct {
	Ranks      int
	PerProcess int           // ranks that run as threads of each process
	Args       []string      // arguments that lead the program to Serve
	Env        []string      // NAME=VALUE, added to this process's environment
	Timeout    time.Duration // the job fails if no rank makes a Note for this long
	Mortal     []int         // first ranks of the processes that the job itself will kill
	Output     io.Writer     // gets the processes' output, each line led by its rank
	// Place, if set, says where the process of a first rank runs.
	Place func(first int) Place
}

// Place sets one process apart from the others.
type Place struct {
	Env []string
	// Through is a command that takes the program and its arguments, and executes it.
	Through []string
}

// A process learns its ranks from the environment, and inherits the board as a descriptor.
const (
	ranksVariable = "JOB_RANKS"
	ranksFormat   = "%d+%d/%d" // first, count, size of the job
	boardFD       = 3
)

// grace is how long a process has to free the GPU before it is killed. Killing one with a kernel
// in flight can take an MPS server down with it.
const grace = 3 * time.Second

// Run runs the job to its end. After the first failure it stops the remaining processes.
func Run(spec Spec) error {
	if spec.Ranks < 1 || spec.Ranks > MaxRanks || spec.PerProcess < 1 {
		return fmt.Errorf("cannot run %d ranks, %d a process: a job has 1 to %d", spec.Ranks, spec.PerProcess, MaxRanks)
	}
	file, err := newBoardFile()
	if err != nil {
		return err
	}
	defer file.Close()
	shared, err := mapBoard(file.Fd())
	if err != nil {
		return err
	}
	defer shared.unmap()

	l := launcher{Spec: spec, boardFile: file, board: shared}
	ctx, stop := context.WithCancelCause(context.Background())
	var processes, watchdog sync.WaitGroup
	for first := 0; first < spec.Ranks; first += spec.PerProcess {
		processes.Go(func() {
			if err := l.runProcess(ctx, first); err != nil {
				stop(err)
			}
		})
	}
	watchdog.Go(func() { stop(l.watch(ctx)) })
	processes.Wait()
	err = context.Cause(ctx)
	stop(nil)
	watchdog.Wait()
	return err
}

type launcher struct {
	Spec
	boardFile *os.File
	board     *board
	outputMu  sync.Mutex
}

func (l *launcher) runProcess(ctx context.Context, first int) error {
	runtime.LockOSThread() // the parent-death signal follows the thread that started the process
	defer runtime.UnlockOSThread()
	program, err := os.Executable()
	if err != nil {
		return err
	}
	count := min(l.PerProcess, l.Ranks-first)
	name := fmt.Sprintf("rank %d", first)
	if count > 1 {
		name = fmt.Sprintf("ranks %d-%d", first, first+count-1)
	}
	var place Place
	if l.Place != nil {
		place = l.Place(first)
	}
	command := slices.Concat(place.Through, []string{program}, l.Args)
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = slices.Concat(l.environment(), l.Env, place.Env, []string{fmt.Sprintf(ranksVariable+"="+ranksFormat, first, count, l.Ranks)})
	cmd.ExtraFiles = []*os.File{l.boardFile}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output := &lineWriter{emit: func(line []byte) {
		l.outputMu.Lock()
		defer l.outputMu.Unlock()
		fmt.Fprintf(l.Output, "%s | %s\n", name, line)
	}}
	defer output.flush()
	cmd.Stdout, cmd.Stderr = output, output
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	cmd.Cancel, cmd.WaitDelay = lifeline.Close, grace
	if err = cmd.Run(); err == nil || slices.Contains(l.Mortal, first) && killed(cmd.ProcessState) {
		return nil
	}
	return fmt.Errorf("%s failed (%w)%s", name, err, l.describe(first, count))
}

func killed(state *os.ProcessState) bool {
	return state != nil && state.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
}

func (l *launcher) environment() []string {
	// An MPS server has too few hardware queues to give many processes more than the default.
	if l.PerProcess == 1 || l.PerProcess < l.Ranks {
		return os.Environ()
	}
	// CUDA maps streams onto a few hardware queues, and ranks that share a queue deadlock.
	return append([]string{"CUDA_DEVICE_MAX_CONNECTIONS=32", "GPU_MAX_HW_QUEUES=16"}, os.Environ()...)
}

// watch returns an error when the job stalls, or nil when it is over.
func (l *launcher) watch(ctx context.Context) error {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	seen, since := uint64(0), time.Now()
	for time.Since(since) < l.Timeout {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if progress := l.board.progress.Load(); progress != seen {
			seen, since = progress, time.Now()
		}
	}
	return fmt.Errorf("timed out: no progress for %v%s", l.Timeout, l.describe(0, l.Ranks))
}

func (l *launcher) describe(first, count int) string {
	var text strings.Builder
	for rank := first; rank < first+count; rank++ {
		text.WriteString("\n  " + l.board.describe(rank))
	}
	return text.String()
}

// lineWriter passes on whole lines, so that those of different processes do not mix.
type lineWriter struct {
	emit    func(line []byte)
	pending []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	w.pending = append(w.pending, data...)
	for {
		line, rest, found := bytes.Cut(w.pending, []byte{'\n'})
		if !found {
			return len(data), nil
		}
		w.emit(line)
		w.pending = rest
	}
}

func (w *lineWriter) flush() {
	if len(w.pending) > 0 {
		w.emit(w.pending)
	}
}
