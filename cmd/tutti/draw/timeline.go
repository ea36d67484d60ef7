package draw

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tutti/graph/plan"
)

// Timeline returns a row for each rank of a plan, with the peers that it has in each step.
func Timeline(p *plan.Plan) string {
	rows := [][]string{{"STEP"}}
	for rank := range p.Ranks {
		row := []string{fmt.Sprint("rank ", rank)}
		for i, step := range p.Steps(rank) {
			if row = append(row, summary(step)); len(row) > len(rows[0]) {
				rows[0] = append(rows[0], fmt.Sprint(i))
			}
		}
		rows = append(rows, row)
	}
	for i := range rows {
		rows[i] = append(rows[i], make([]string, len(rows[0])-len(rows[i]))...)
	}
	var text strings.Builder
	for line := range strings.Lines(table(rows)) {
		fmt.Fprintln(&text, strings.TrimSpace(line))
	}
	return text.String()
}

func summary(step plan.Step) string {
	var from, to []plan.Operand
	reduces := ""
	for _, op := range step {
		if from, to = append(from, op.Src...), append(to, op.Dst...); len(op.Src) > 1 {
			reduces = "+"
		}
	}
	return cmp.Or(peers("<", from)+reduces+peers(">", to), "=")
}

// peers lists the ranks among some operands, as in 0-3,6.
func peers(sign string, operands []plan.Operand) (text string) {
	var ranks []int
	for _, o := range operands {
		if o.Space == plan.Peer {
			ranks = append(ranks, o.Index)
		}
	}
	slices.Sort(ranks)
	for ranks = slices.Compact(ranks); len(ranks) > 0; sign = "," {
		run := 1
		for run < len(ranks) && ranks[run] == ranks[0]+run {
			run++
		}
		if text += fmt.Sprint(sign, ranks[0]); run > 1 {
			text += fmt.Sprint("-", ranks[run-1])
		}
		ranks = ranks[run:]
	}
	return text
}
