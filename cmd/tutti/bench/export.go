package bench

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
)

// Report is what --json prints.
type Report struct {
	Type string `json:"type"`
	Op   string `json:"op"`
	Jobs []Job  `json:"jobs"`
}

// Job is one library at one rank count. Its times are 0 if it did not start.
type Job struct {
	Library               string  `json:"library"`
	Ranks                 int     `json:"ranks"`
	InitMilliseconds      float64 `json:"initMilliseconds"`
	FirstCallMilliseconds float64 `json:"firstCallMilliseconds"`
	GPUBytes              int     `json:"gpuBytes"`
	Cells                 []Cell  `json:"cells"`
}

// Cell is one call at one size. Only one that was right has a time.
type Cell struct {
	Call         string  `json:"call"`
	Mode         string  `json:"mode"`
	Bytes        int     `json:"bytes"`
	IsRight      bool    `json:"right"`
	Microseconds float64 `json:"microseconds,omitempty"`
}

func (s *session) reportOf(rounds []round) Report {
	report := Report{Type: s.workload.Type.String(), Op: s.workload.Op.String()}
	for _, r := range rounds {
		for i, res := range r.results {
			j := Job{Library: s.libraries[i].label, Ranks: r.ranks, GPUBytes: res.gpuBytes, Cells: []Cell{}}
			if res.startup != nil {
				j.InitMilliseconds, j.FirstCallMilliseconds = res.startup.Init.Seconds()*1e3, res.startup.FirstCall.Seconds()*1e3
			}
			for _, c := range cellsOf([]result{res}) {
				j.Cells = append(j.Cells, Cell{callNames()[c.Call], modeNames[c.Mode], c.Size, !res.wrong[c], res.times[c]})
			}
			report.Jobs = append(report.Jobs, j)
		}
	}
	return report
}

// export writes all that was asked for besides the tables.
func (s *session) export(out io.Writer, rounds []round) (err error) {
	report := s.reportOf(rounds)
	if s.asJSON {
		err = writeJSON(out, report)
	}
	return errors.Join(err, save(s.csv, report.writeCSV), save(s.chart, report.Draw),
		save(s.tuning, func(file io.Writer) error { return writeJSON(file, s.bestRules(rounds)) }))
}

func writeJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// save leaves a file as it was unless all goes well.
func save(path string, write func(io.Writer) error) error {
	var text strings.Builder
	if path == "" {
		return nil
	} else if err := write(&text); err != nil {
		return fmt.Errorf("%s is not written: %w", path, err)
	}
	return os.WriteFile(path, []byte(text.String()), 0o666)
}

func (r Report) writeCSV(out io.Writer) error {
	rows := [][]string{{"library", "ranks", "call", "mode", "bytes", "right", "microseconds"}}
	for _, j := range r.Jobs {
		// A spreadsheet would take such a label for a formula.
		if strings.IndexAny(j.Library, "=+-@\t\r") == 0 {
			j.Library = "'" + j.Library
		}
		for _, c := range j.Cells {
			rows = append(rows, []string{
				j.Library, strconv.Itoa(j.Ranks), c.Call, c.Mode, strconv.Itoa(c.Bytes), strconv.FormatBool(c.IsRight), fmt.Sprintf("%.3f", c.Microseconds),
			})
		}
	}
	return csv.NewWriter(out).WriteAll(rows)
}
