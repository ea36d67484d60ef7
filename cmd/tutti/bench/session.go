package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"tutti/client/job"
)

// round is what the libraries have done at one rank count, in their order.
type round struct {
	ranks   int
	results []result
}

// run prints each rank count's table as soon as it is complete. A library that fails keeps the
// cells that it finished.
func (s *session) run(out, log io.Writer) error {
	isFirst, tables := s.world == nil || s.world.Rank == 0, out
	if s.asJSON || !isFirst {
		tables = io.Discard
	}
	r := newReport(tables, s)
	var failures []error
	var rounds []round
	for _, ranks := range s.ranks {
		results := make([]result, len(s.libraries))
		for i, lib := range s.libraries {
			var err error
			if results[i], err = s.measure(lib, ranks, log, isFirst); err != nil {
				failures = append(failures, fmt.Errorf("%s on %d ranks: %w", lib.label, ranks, err))
			}
		}
		r.add(ranks, results)
		rounds = append(rounds, round{ranks, results})
	}
	if r.summarize(len(failures) == 0); isFirst {
		failures = append(failures, s.export(out, rounds))
	}
	return errors.Join(failures...)
}

// measure runs one job, which serves every cell of one library and rank count.
func (s *session) measure(lib library, ranks int, log io.Writer, showsProgress bool) (result, error) {
	records, err := os.CreateTemp("", "tutti-bench-")
	if err != nil {
		return result{}, err
	}
	defer os.Remove(records.Name())
	defer records.Close()
	encoded, err := json.Marshal(order{s.workload, lib.path, records.Name(), s.world})
	if err != nil {
		return result{}, err
	}
	spec := s.specFor(ranks)
	spec.Args, spec.Output, spec.Env = []string{"bench", "rank", string(encoded)}, log, append(spec.Env, lib.env...)
	if showsProgress && term.IsTerminal(int(os.Stderr.Fd())) {
		defer showProgress(fmt.Sprintf("%s, %d ranks", lib.label, ranks), records.Name())()
	}
	runErr := job.Run(spec)
	res, err := readResult(records)
	return res, errors.Join(err, runErr)
}

func (s *session) specFor(ranks int) job.Spec {
	spec := job.Spec{Ranks: ranks, PerProcess: 1, Timeout: s.timeout}
	if s.totalCTAs > 0 {
		spec.Env = []string{fmt.Sprintf("NCCL_MAX_CTAS=%d", max(s.totalCTAs/ranks, 1))}
	}
	first := 0
	if s.world != nil {
		spec.Ranks, spec.Env, first = 1, append(spec.Env, "NCCL_COMM_ID="+s.world.Root), s.world.Rank
	} else if s.threads {
		spec.PerProcess = ranks
	}
	if s.nodeSize > 0 {
		spec.Place = func(rank int) job.Place {
			return job.Place{Env: []string{fmt.Sprint("NCCL_HOSTID=node", (first+rank)/s.nodeSize)}}
		}
	}
	return spec
}

// showProgress follows a job's records until stop is called.
func showProgress(title, records string) (stop func()) {
	bar := progressbar.NewOptions(-1, progressbar.OptionSetDescription(title), progressbar.OptionSetWriter(os.Stderr), progressbar.OptionShowCount())
	done := make(chan struct{})
	go func() {
		for {
			select {
			case done <- struct{}{}:
				return
			case <-time.After(200 * time.Millisecond):
			}
			text, _ := os.ReadFile(records)
			if res, _ := readResult(bytes.NewReader(text)); res.startup != nil {
				bar.ChangeMax(res.startup.Cells)
				_ = bar.Set(len(res.times) + len(res.wrong))
			}
		}
	}()
	return func() {
		<-done
		_ = bar.Clear()
	}
}
