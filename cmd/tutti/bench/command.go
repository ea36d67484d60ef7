// Package bench times and checks calls through the C ABI of any NCCL library.
package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"tutti/client/job"
)

const description = `Times and checks calls through the C ABI of one or more NCCL libraries, side by side.

A time is microseconds a call: the median of 5 batches, each taken from the slowest rank. A batch
lasts about 3 ms and has 3 to 200 calls; in graph mode it is one CUDA graph. A size is that of a rank's
largest buffer. Every cell's output is compared with a reference, bit for bit.

A speed-up is the last library's time divided by this one's, so more than 1 is faster.

TUTTI_DEVICE chooses the memory: cuda or host. Unset, it is the GPU's if there is one.`

const examples = `  tutti bench --calls all --ranks 2,4,8 --max 256M
  tutti bench --lib ,label=ring,NCCL_ALGO=Ring --lib ,label=default
  tutti bench --total-ctas 128 --lib ,label=tutti \
      --lib /usr/lib/libnccl.so.2,label=nccl,NCCL_MULTI_RANK_GPU_ENABLE=1,NCCL_GRAPH_REGISTER=0`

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
	set.StringSliceVar(&f.modes, "modes", nil, "eager, graph (default both on a GPU, eager on host memory)")
	set.IntVar(&f.offset, "offset", 0, "misalign the buffers by this many elements")
	set.BoolVar(&f.inPlace, "in-place", false, "use one buffer, except for alltoall and sendrecv")
	set.BoolVar(&f.threads, "threads", false, "run the ranks as threads of one process")
	set.IntVar(&f.nodeSize, "node-size", 0, "give each run of this many ranks its own NCCL_HOSTID, so that they use the network")
	set.IntVar(&f.totalCTAs, "total-ctas", 0, "set NCCL_MAX_CTAS to this number divided by the rank count")
	set.DurationVar(&f.timeout, "timeout", 30*time.Second, "give up on a library whose init or cell takes this long")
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

// run prints each rank count's table as soon as it is complete. A library that fails keeps the
// cells that it finished.
func (s *session) run(out, log io.Writer) error {
	r := newReport(out, s)
	var failures []error
	for _, ranks := range s.ranks {
		results := make([]result, len(s.libraries))
		for i, lib := range s.libraries {
			var err error
			if results[i], err = s.measure(lib, ranks, log); err != nil {
				failures = append(failures, fmt.Errorf("%s on %d ranks: %w", lib.label, ranks, err))
			}
		}
		r.add(ranks, results)
	}
	r.summarize(len(failures) == 0)
	return errors.Join(failures...)
}

// measure runs one job, which serves every cell of one library and rank count.
func (s *session) measure(lib library, ranks int, log io.Writer) (result, error) {
	records, err := os.CreateTemp("", "tutti-bench-")
	if err != nil {
		return result{}, err
	}
	defer os.Remove(records.Name())
	defer records.Close()
	encoded, err := json.Marshal(order{s.workload, lib.path, records.Name()})
	if err != nil {
		return result{}, err
	}
	spec := job.Spec{
		Ranks: ranks, PerProcess: 1, Args: []string{"bench", "rank", string(encoded)}, Timeout: s.timeout, Output: log,
	}
	if s.threads {
		spec.PerProcess = ranks
	}
	if s.totalCTAs > 0 {
		spec.Env = []string{fmt.Sprintf("NCCL_MAX_CTAS=%d", max(s.totalCTAs/ranks, 1))}
	}
	if s.nodeSize > 0 {
		spec.Place = func(rank int) job.Place {
			return job.Place{Env: []string{fmt.Sprint("NCCL_HOSTID=node", rank/s.nodeSize)}}
		}
	}
	spec.Env = append(spec.Env, lib.env...)
	runErr := job.Run(spec)
	res, err := readResult(records)
	return res, errors.Join(err, runErr)
}
