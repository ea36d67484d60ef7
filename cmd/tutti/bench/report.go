package bench

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"tutti/core/coll"
)

// report prints the tables, and keeps the speed-ups for the summary.
type report struct {
	out io.Writer
	*session
	speedups []speedup
}

// speedup compares one library with the last in one cell.
type speedup struct {
	cell
	library, ranks int
	ratio          float64
}

func newReport(out io.Writer, s *session) *report {
	for _, lib := range s.libraries {
		fmt.Fprintln(out, strings.Join(append([]string{lib.label + ":", lib.path}, lib.env...), " "))
	}
	w := s.workload
	fmt.Fprintf(out, "%v, %v", w.Type, w.Op)
	if w.InPlace {
		fmt.Fprint(out, ", in place")
	}
	if w.Memory != plain {
		fmt.Fprintf(out, ", %s buffers", memoryNames[w.Memory])
	}
	if w.Group > 0 {
		fmt.Fprintf(out, ", a group of %d counting as one", w.Group)
	}
	if w.Offset != 0 {
		fmt.Fprintf(out, ", offset by %d elements", w.Offset)
	}
	fmt.Fprintln(out, "; times in microseconds a call")
	return &report{out: out, session: s}
}

func (r *report) table(rows [][]string) {
	table := tabwriter.NewWriter(r.out, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t")+"\t")
	}
	table.Flush()
}

// add prints the results of one rank count, which are in the order of the libraries.
func (r *report) add(ranks int, results []result) {
	layout := "processes"
	if r.threads {
		layout = "threads"
	}
	fmt.Fprintf(r.out, "\n%d ranks as %s\n", ranks, layout)
	header := []string{"call", "mode", "size"}
	for i, lib := range r.libraries {
		if s := results[i].startup; s != nil {
			fmt.Fprintf(r.out, "%s on %s: init %.1f ms, first call %.1f ms", lib.label, s.Device, s.Init.Seconds()*1e3, s.FirstCall.Seconds()*1e3)
			if taken := results[i].gpuBytes; taken > 0 {
				fmt.Fprintf(r.out, ", %d MiB a rank", taken>>20)
			}
			fmt.Fprintln(r.out)
		} else {
			fmt.Fprintf(r.out, "%s did not start\n", lib.label)
		}
		header = append(header, lib.label, "speed-up")
	}
	header = header[:len(header)-1]
	if len(results) == 1 {
		header = append(header, "GB/s")
	}
	rows := [][]string{append(header, "check")}
	for _, c := range cellsOf(results) {
		rows = append(rows, r.row(ranks, c, results))
	}
	if len(rows) > 1 {
		r.table(rows)
	}
}

// cellsOf lists the cells that any library reached.
func cellsOf(results []result) []cell {
	var cells []cell
	for _, res := range results {
		for c := range res.times {
			cells = append(cells, c)
		}
		for c := range res.wrong {
			cells = append(cells, c)
		}
	}
	slices.SortFunc(cells, func(a, b cell) int {
		return cmp.Or(cmp.Compare(a.Call, b.Call), cmp.Compare(a.Mode, b.Mode), cmp.Compare(a.Size, b.Size))
	})
	return slices.Compact(cells)
}

func (r *report) row(ranks int, c cell, results []result) []string {
	row := []string{callNames()[c.Call], modeNames[c.Mode], formatSize(c.Size)}
	last, verdict := len(results)-1, "ok"
	baseline, compared := results[last].times[c]
	for i, res := range results {
		time, timed := res.times[c]
		timeText, detail := "-", "-"
		switch {
		case res.wrong[c]:
			timeText, verdict = "wrong", "FAILED"
		case !timed:
			verdict = "FAILED"
		default:
			timeText = fmt.Sprintf("%.2f", time)
		}
		if timed && last == 0 {
			detail = fmt.Sprintf("%.2f", float64(c.Size)/time/1e3)
		} else if timed && compared && i < last {
			detail = fmt.Sprintf("%.2fx", baseline/time)
			r.speedups = append(r.speedups, speedup{c, i, ranks, baseline / time})
		}
		if row = append(row, timeText); i < last || last == 0 {
			row = append(row, detail)
		}
	}
	return append(row, verdict)
}

func (r *report) summarize(allRight bool) {
	if len(r.speedups) > 0 {
		fmt.Fprintf(r.out, "\nSpeed-up over %s, as geometric means\n", r.libraries[len(r.libraries)-1].label)
		header := []string{"library", "call", "cells", "mean"}
		for _, m := range r.modes() {
			header = append(header, modeNames[m])
		}
		rows := [][]string{append(header, "worst", "at")}
		for library := range r.libraries {
			for _, call := range r.workload.Calls {
				if row := r.summaryRow(library, call); row != nil {
					rows = append(rows, row)
				}
			}
		}
		r.table(rows)
	}
	if allRight {
		fmt.Fprintln(r.out, "\nEvery result was checked and is right.")
	}
}

func (r *report) modes() (modes []mode) {
	for _, s := range r.speedups {
		modes = appendNew(modes, s.Mode)
	}
	return modes
}

func (r *report) summaryRow(library int, call coll.Kind) []string {
	all := where(r.speedups, func(s speedup) bool { return s.library == library && s.Call == call })
	if len(all) == 0 {
		return nil
	}
	row := []string{r.libraries[library].label, callNames()[call], fmt.Sprint(len(all)), geometricMean(all)}
	for _, m := range r.modes() {
		row = append(row, geometricMean(where(all, func(s speedup) bool { return s.Mode == m })))
	}
	worst := slices.MinFunc(all, func(a, b speedup) int { return cmp.Compare(a.ratio, b.ratio) })
	return append(row, fmt.Sprintf("%.2fx", worst.ratio),
		fmt.Sprintf("%d ranks, %s, %s", worst.ranks, formatSize(worst.Size), modeNames[worst.Mode]))
}

func where(speedups []speedup, keep func(speedup) bool) []speedup {
	return slices.DeleteFunc(slices.Clone(speedups), func(s speedup) bool { return !keep(s) })
}

func geometricMean(speedups []speedup) string {
	if len(speedups) == 0 {
		return "-"
	}
	var logs float64
	for _, s := range speedups {
		logs += math.Log(s.ratio)
	}
	return fmt.Sprintf("%.2fx", math.Exp(logs/float64(len(speedups))))
}
