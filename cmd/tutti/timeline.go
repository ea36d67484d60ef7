package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tutti/cmd/tutti/draw"
	"tutti/core/timeline"
)

const timelineDescription = `Join the traces that a job has written to TUTTI_TIMELINE_DIR, and say which ranks the others waited for.

In a collective that needs all ranks, the one whose call was shortest came last. The rest of each other
rank's call counts as waiting for it. That needs no common clock.`

func timelineCommand() *cobra.Command {
	var asJSON bool
	var output string
	command := &cobra.Command{
		Use:     "timeline DIRECTORY",
		Short:   "Join a job's traces for Perfetto, and show who waited for whom",
		Long:    timelineDescription,
		Example: "  TUTTI_TIMELINE_DIR=traces tutti run -- torchrun --nproc-per-node 8 train.py\n  tutti timeline traces --output job.json",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			events, err := readTraces(args[0])
			if err != nil {
				return err
			}
			waits, summary := findWaits(events)
			if output != "" {
				text, _ := json.Marshal(append(events, waits...))
				if err := os.WriteFile(output, text, 0o666); err != nil {
					return err
				}
			}
			if asJSON {
				return printJSON(command.OutOrStdout(), summary)
			}
			return showWaits(command.OutOrStdout(), summary)
		},
	}
	command.Flags().StringVarP(&output, "output", "o", "", "write one trace of all ranks, with their waits, to this `file`")
	command.Flags().BoolVar(&asJSON, "json", false, "print the summary as JSON")
	return command
}

// readTraces numbers processes and tracks anew, since those of different machines and communicators may be alike.
func readTraces(directory string) (all []timeline.Event, err error) {
	files, err := os.ReadDir(directory)
	processes := map[string]int{}
	for track, file := range files {
		if !strings.HasPrefix(file.Name(), "timeline-") {
			continue
		}
		path := filepath.Join(directory, file.Name())
		text, err := os.ReadFile(path)
		var events []timeline.Event
		if err = cmp.Or(err, json.Unmarshal(text, &events)); err != nil || len(events) == 0 {
			return nil, fmt.Errorf("%q is not a whole trace: %w", path, cmp.Or(err, io.ErrUnexpectedEOF))
		}
		process := events[0].Details.Name
		processes[process] = cmp.Or(processes[process], len(processes)+1)
		for _, e := range events {
			e.Process, e.Track = processes[process], len(files)+1+track
			all = append(all, e)
		}
	}
	if err == nil && all == nil {
		err = fmt.Errorf("%q holds no trace", directory)
	}
	return all, err
}

// rankWaits sums up one rank of a communicator.
type rankWaits struct {
	Communicator string `json:"communicator"`
	Rank         int    `json:"rank"`
	Launches     int    `json:"launches"`
	TimesLast    int    `json:"timesLast"`
	// These are microseconds: in calls, waiting within those, and of all the other ranks' waiting for this one.
	InCalls   float64 `json:"microsecondsInCalls"`
	Waited    float64 `json:"microsecondsWaited"`
	WaitedFor float64 `json:"microsecondsWaitedFor"`
}

// findWaits returns an event for each wait, and the ranks with those most waited for first.
func findWaits(events []timeline.Event) (waits []timeline.Event, summary []*rankWaits) {
	type meeting struct {
		communicator string
		number       uint64
		calls        int
	}
	ranks, meetings := map[int]*rankWaits{}, map[meeting][]timeline.Event{}
	for _, e := range events {
		d := e.Details
		if ranks[e.Track] == nil {
			ranks[e.Track] = &rankWaits{Communicator: d.Communicator, Rank: d.Rank}
		}
		if e.Phase == timeline.Span {
			ranks[e.Track].Launches++
			ranks[e.Track].InCalls += e.Duration
		}
		if key := (meeting{d.Communicator, d.Meeting, d.Count}); d.Meeting != 0 {
			meetings[key] = append(meetings[key], e)
		}
	}
	for _, members := range meetings {
		last := slices.MinFunc(members, func(a, b timeline.Event) int { return cmp.Compare(a.Duration, b.Duration) })
		ranks[last.Track].TimesLast += min(len(members)-1, 1)
		for _, e := range members {
			if e.Duration -= last.Duration; e.Duration > 0 {
				ranks[e.Track].Waited += e.Duration
				ranks[last.Track].WaitedFor += e.Duration
				e.Name, e.Details = fmt.Sprint("waits for rank ", last.Details.Rank), timeline.Details{Communicator: e.Details.Communicator, Rank: e.Details.Rank}
				waits = append(waits, e)
			}
		}
	}
	return waits, slices.SortedFunc(maps.Values(ranks), func(a, b *rankWaits) int {
		return cmp.Or(cmp.Compare(b.WaitedFor, a.WaitedFor), cmp.Compare(a.Communicator, b.Communicator), a.Rank-b.Rank)
	})
}

func showWaits(out io.Writer, summary []*rankWaits) error {
	rows := [][]any{{"communicator", "rank", "launches", "came last", "others waited for it", "it waited", "in calls"}}
	milliseconds := func(microseconds float64) string { return fmt.Sprintf("%.1f ms", microseconds/1e3) }
	for _, r := range summary {
		rows = append(rows, []any{r.Communicator, r.Rank, r.Launches, r.TimesLast, milliseconds(r.WaitedFor), milliseconds(r.Waited), milliseconds(r.InCalls)})
	}
	_, err := io.WriteString(out, draw.Table(rows))
	return err
}
