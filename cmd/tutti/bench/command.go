// Package bench times and checks calls through the C ABI of any NCCL library.
package bench

import (
	"encoding/json"
	"time"

	"github.com/spf13/cobra"

	"tutti/client/job"
)

const description = `Times and checks calls through the C ABI of one or more NCCL libraries, side by side.

A time is microseconds a call: the median of 5 batches, each taken from the slowest rank. A batch
lasts about 3 ms and has 3 to 200 calls; in graph mode it is one CUDA graph. A size is that of a rank's
largest buffer. Every cell's output is compared with a reference, bit for bit.

A speed-up is the last library's time divided by this one's, so more than 1 is faster.

The modes issue and paused give the time that a call keeps its thread: back to back, and after 2 ms of sleep.

Under mpirun, srun or torchrun each process is one rank, and the first prints the results.

TUTTI_DEVICE chooses the memory: cuda, hip or host. Unset, it is the GPU's if there is one.`

const examples = `  tutti bench --calls all --ranks 2,4,8 --max 256M
  tutti bench --lib ,label=ring,NCCL_ALGO=Ring --lib ,label=default
  tutti bench --lib ,label=tutti --lib /usr/lib/libnccl.so.2,label=nccl --chart speed.svg
  mpirun -np 16 -H a:8,b:8 tutti bench --root a:29500 --max 1G --tune tuning.json`

// Command returns the bench command.
func Command() *cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:     "bench",
		Short:   "Time and check calls of any NCCL library",
		Long:    description,
		Example: examples,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := f.parse()
			if err != nil {
				return err
			}
			return s.run(cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringArrayVar(&f.libraries, "lib", []string{""},
		"a library, as `PATH[,label=TEXT][,NAME=VALUE]...` with its own environment; repeatable; no path means Tutti")
	set.StringSliceVar(&f.calls, "calls", []string{"allreduce"}, "all, or some of "+list(callNames()))
	set.IntSliceVar(&f.ranks, "ranks", []int{2, 4}, "rank counts")
	set.StringVar(&f.minSize, "min", "1K", "smallest size in bytes, with K, M or G")
	set.StringVar(&f.maxSize, "max", "16M", "largest size")
	set.IntVar(&f.factor, "factor", 4, "step between sizes")
	set.StringVar(&f.datatype, "type", "float32", list(typeNames()))
	set.StringVar(&f.op, "op", "sum", list(opNames()))
	set.StringSliceVar(&f.modes, "modes", nil, list(modeNames)+" (default eager, and graph on a GPU)")
	set.IntVar(&f.offset, "offset", 0, "misalign the buffers by this many elements")
	set.BoolVar(&f.inPlace, "in-place", false, "use one buffer, except for alltoall and sendrecv")
	set.BoolVar(&f.threads, "threads", false, "run the ranks as threads of one process")
	set.IntVar(&f.nodeSize, "node-size", 0, "give each run of this many ranks its own NCCL_HOSTID, so that they use the network")
	set.IntVar(&f.totalCTAs, "total-ctas", 0, "set NCCL_MAX_CTAS to this number divided by the rank count")
	set.DurationVar(&f.timeout, "timeout", 30*time.Second, "give up on a library whose init or cell takes this long")
	set.StringVar(&f.buffers, "buffers", "plain", "plain, or from ncclMemAlloc and registered or a window")
	set.IntVar(&f.group, "group", 0, "time groups of this many calls")
	set.StringVar(&f.root, "root", "", "under a launcher, `HOST:PORT` for rank 0 (default: NCCL_COMM_ID, or torchrun's next port)")
	set.BoolVar(&f.asJSON, "json", false, "print JSON in place of the tables")
	set.StringVar(&f.csv, "csv", "", "also write each cell to a CSV `FILE`")
	set.StringVar(&f.chart, "chart", "", "also draw the times to an SVG `FILE`")
	set.StringVar(&f.tuning, "tune", "", "try each algorithm and protocol, and write the best to a `FILE` for TUTTI_TUNING_FILE")
	cmd.AddCommand(rankCommand())
	return cmd
}

// rankCommand is what the rank processes run.
func rankCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "rank ORDER",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			var o order
			if err := json.Unmarshal([]byte(args[0]), &o); err != nil {
				return err
			}
			job.Serve(o.serve)
			return nil
		},
	}
}
