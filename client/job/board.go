package job

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// MaxRanks is the largest job.
const MaxRanks = 256

// board is the memory that a job's processes share. All zero is its initial state.
type board struct {
	progress atomic.Uint64
	barriers [MaxRanks + 1]barrier // by the number of ranks that meet
	mail     [MaxRanks][128]byte   // written by its rank, read between two barriers
	notes    [MaxRanks][512]byte   // written by its rank, read once the job has failed
}

const boardSize = int(unsafe.Sizeof(board{}))

func newBoardFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("job-board", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create the job's shared memory: %w", err)
	}
	file := os.NewFile(uintptr(fd), "job-board")
	return file, file.Truncate(int64(boardSize))
}

func mapBoard(fd uintptr) (*board, error) {
	memory, err := unix.MmapPtr(int(fd), 0, nil, uintptr(boardSize), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map the job's shared memory: %w", err)
	}
	return (*board)(memory), nil
}

func (b *board) unmap() { _ = unix.MunmapPtr(unsafe.Pointer(b), uintptr(boardSize)) }

// describe says what a rank last noted.
func (b *board) describe(rank int) string {
	note, _, _ := bytes.Cut(b.notes[rank][:], []byte{0})
	if len(note) == 0 {
		note = []byte("start-up")
	}
	return fmt.Sprintf("rank %d was at: %s", rank, note)
}

type barrier struct{ arrived, generation atomic.Uint32 }

const (
	futexWait = 0
	futexWake = 1
	// spinTime covers a sleeper's waking, so that ranks leave the second of two barriers together.
	spinTime = 300 * time.Microsecond
)

func (b *barrier) wait(ranks int) {
	generation := b.generation.Load()
	if int(b.arrived.Add(1)) == ranks {
		b.arrived.Store(0)
		b.generation.Add(1)
		b.futex(futexWake, math.MaxInt32)
		return
	}
	for start := time.Now(); b.generation.Load() == generation; {
		if time.Since(start) < spinTime {
			_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		} else {
			b.futex(futexWait, generation)
		}
	}
}

// futex ignores errors: a wait that ends early is repeated.
func (b *barrier) futex(op uintptr, value uint32) {
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.generation)), op, uintptr(value), 0, 0, 0)
}
