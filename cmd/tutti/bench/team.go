package bench

// How a job's ranks meet: through shared memory, or under a launcher through the library itself.

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"

	"tutti/client/native"
	"tutti/client/nccl"
	"tutti/core/coll"
)

// world is this process's place among those that a launcher has started.
type world struct {
	Rank, Size, LocalRank int
	// Root is where rank 0 listens during init.
	Root string
}

// launchers lists the variables of each: the rank, the size, the rank on its machine, and the ranks on that machine.
var launchers = [][4]string{
	{"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
	{"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
	{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"},
}

// findWorld returns nil unless a launcher has started several processes.
func findWorld(root string) (*world, error) {
	const localRoot = "localhost:29571"
	for _, names := range launchers {
		var values [4]int
		for i, name := range names {
			values[i], _ = strconv.Atoi(os.Getenv(name))
		}
		if values[1] < 2 || os.Getenv(names[0]) == "" {
			continue
		}
		w := &world{values[0], values[1], values[2], cmp.Or(root, os.Getenv("NCCL_COMM_ID"))}
		if port, err := strconv.Atoi(os.Getenv("MASTER_PORT")); w.Root == "" && err == nil {
			w.Root = net.JoinHostPort(os.Getenv("MASTER_ADDR"), fmt.Sprint(port+1))
		} else if w.Root == "" && values[3] == w.Size {
			w.Root = localRoot
		} else if w.Root == "" {
			return nil, errors.New("on several machines, --root must give rank 0's host and a free port")
		}
		return w, nil
	}
	return nil, nil
}

// gather gives each rank the numbers of all, and so is a barrier too.
func (w *worker) gather(number int64) ([]int64, error) {
	if w.World == nil || w.comm == (nccl.Comm{}) {
		return w.member.Gather(number), nil
	}
	own, onHost := w.exchange+uintptr(8*w.rank), native.Address(&w.exchanged[0])
	binary.NativeEndian.PutUint64(w.exchanged, uint64(number))
	err := cmp.Or(w.device.Copy(own, onHost, 8, w.stream),
		w.comm.Issue(nccl.Move{Kind: coll.AllGather, Send: own, Recv: w.exchange, Count: 1, Type: int32(coll.Int64), Stream: w.stream}),
		w.device.Copy(onHost, w.exchange, len(w.exchanged), w.stream), w.device.Sync(w.stream))
	numbers := make([]int64, w.ranks)
	_, _ = binary.Decode(w.exchanged, binary.NativeEndian, numbers)
	return numbers, err
}

// barrier lets the ranks leave together. Its first round wakes those that slept.
func (w *worker) barrier() error {
	if w.World == nil {
		w.member.Barrier()
		w.member.Barrier()
		return nil
	}
	_, err := w.gather(0)
	return err
}
