package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"

	"github.com/spf13/cobra"

	"tutti/cmd/tutti/draw"
	"tutti/core/standing"
)

func statusCommand() *cobra.Command {
	var asJSON, asMetrics bool
	command := &cobra.Command{
		Use:   "status [PID...]",
		Short: "Show the ranks of your running jobs, and who waits for whom",
		Long: "Show each rank of your running jobs, its last call, and what it waits for. Run it on any machine of the job,\n" +
			"as the job's user and in its network namespace. With PIDs, only those processes' communicators are shown.",
		Example: "  tutti status\n  tutti status --json 4242",
		RunE: func(command *cobra.Command, args []string) error {
			ranks, err := findRanks(args, command.ErrOrStderr())
			switch out := command.OutOrStdout(); {
			case err != nil:
				return err
			case asMetrics:
				return writeMetrics(out, ranks)
			case len(ranks) == 0:
				return errors.New("no communicator of yours was found on this machine")
			case asJSON:
				return printJSON(out, ranks)
			default:
				showRanks(out, ranks)
				return nil
			}
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print all that is known of each rank as JSON")
	command.Flags().BoolVar(&asMetrics, "prometheus", false, "print each rank's counters in Prometheus' text format")
	command.MarkFlagsMutuallyExclusive("json", "prometheus")
	return command
}

// findRanks returns each rank once, sorted by communicator.
func findRanks(processes []string, warnings io.Writer) ([]standing.Rank, error) {
	services, err := standing.Find()
	if err != nil {
		return nil, err
	}
	answers, errs := make([][]standing.Rank, len(services)), make([]error, len(services))
	var asking sync.WaitGroup
	for i, service := range services {
		asking.Go(func() { answers[i], errs[i] = service.Ask() })
	}
	asking.Wait()
	isWanted := map[string]bool{}
	for i, service := range services {
		if len(processes) > 0 && !slices.Contains(processes, strconv.Itoa(service.Process)) {
			continue
		}
		if errs[i] != nil {
			fmt.Fprintf(warnings, "Process %d does not answer, so it may be stopped: %v\n", service.Process, errs[i])
		}
		for _, r := range answers[i] {
			isWanted[r.Communicator] = true
		}
	}
	ranks := slices.DeleteFunc(slices.Concat(answers...), func(r standing.Rank) bool { return !isWanted[r.Communicator] })
	order := func(a, b standing.Rank) int {
		return cmp.Or(cmp.Compare(a.Communicator, b.Communicator), a.Rank-b.Rank)
	}
	slices.SortStableFunc(ranks, order)
	return slices.CompactFunc(ranks, func(a, b standing.Rank) bool { return order(a, b) == 0 }), nil
}

func showRanks(out io.Writer, ranks []standing.Rank) {
	var rows [][]any
	for i, r := range ranks {
		last := ""
		if len(r.Issued) > 0 {
			last = r.Issued[len(r.Issued)-1]
		}
		rows = append(rows, []any{r.Rank, r.Host, r.Process, last, stateOf(&r)})
		if i+1 == len(ranks) || r.Communicator != ranks[i+1].Communicator {
			fmt.Fprintf(out, "%s, of %d ranks\n%s", r.Label(), r.Ranks, draw.Table(slices.Insert(rows, 0, []any{"rank", "host", "process", "last call issued", "state"})))
			rows = nil
		}
	}
}

func stateOf(r *standing.Rank) string {
	switch {
	case r.IsSilent:
		return "does not answer"
	case r.Failure != nil:
		return "failed: " + r.Failure.Message
	case r.Wait != nil:
		return fmt.Sprintf("has waited %.0f s in %s, for %s", r.Wait.Seconds, r.Wait.In, r.Wait.Culprits())
	}
	return "waits for nobody"
}
