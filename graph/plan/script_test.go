package plan_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"tutti/core/coll"
	"tutti/graph/plan"
)

// faults gives each kind of fault by the name of the script that plants it.
var faults = map[string]error{
	"form": plan.ErrForm, "bounds": plan.ErrBounds, "race": plan.ErrRace, "deadlock": plan.ErrDeadlock, "result": plan.ErrResult,
}

// TestScripts runs the command "verify KIND [root=0] [split=1] [cells=0] [depth=4] [facts]" on a plan as Plan.String prints it.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			p, depth := planOf(d.Input), 4
			for p.Kind < coll.Recv && !d.HasArg(p.Kind.String()) {
				p.Kind++
			}
			d.MaybeScanArgs(t, "root", &p.Root)
			d.MaybeScanArgs(t, "split", &p.Split)
			d.MaybeScanArgs(t, "cells", &p.Cells)
			d.MaybeScanArgs(t, "depth", &depth)
			if !slices.Equal(strings.Fields(p.String()), strings.Fields(d.Input)) {
				d.Fatalf(t, "the plan was read as:\n%v", p)
			}
			verified, err := plan.Verify(p, depth)
			switch {
			case err == nil && d.HasArg("facts"):
				return describeFacts(verified)
			case err == nil:
				return "ok"
			case !errors.Is(err, faults[filepath.Base(path)]):
				d.Fatalf(t, "this script is not for the fault: %v", err)
			}
			return err.Error()
		})
	})
}

func planOf(text string) *plan.Plan {
	ranks := parse(text)
	return &plan.Plan{Split: 1, Ranks: len(ranks), Steps: func(rank int) []plan.Step { return ranks[rank] }}
}

func parse(text string) (ranks [][]plan.Step) {
	for line := range strings.Lines(text) {
		if !strings.Contains(line, "->") {
			ranks = append(ranks, nil)
			continue
		}
		var step plan.Step
		for op := range strings.SplitSeq(line, "|") {
			op, lag, _ := strings.Cut(op, "lag")
			from, to, _ := strings.Cut(op, "->")
			step = append(step, plan.Op{Src: parseOperands(from), Dst: parseOperands(to), Lag: number(lag), Scales: strings.Contains(to, "scaled")})
		}
		ranks[len(ranks)-1] = append(ranks[len(ranks)-1], step)
	}
	return ranks
}

var (
	operand = regexp.MustCompile(`([a-z]+)\[?(-?\d+)`)
	spaces  = map[string]plan.Space{
		"in": plan.Input, "out": plan.Output, "scratch": plan.Scratch, "held": plan.Held,
		"rank": plan.Peer, "summed": plan.Summed, "spread": plan.Spread, "switch": plan.Switch,
	}
)

func parseOperands(text string) (operands []plan.Operand) {
	for _, match := range operand.FindAllStringSubmatch(text, -1) {
		operands = append(operands, plan.Operand{Space: spaces[match[1]], Index: number(match[2])})
	}
	return operands
}

// number gives 0 for anything else. A misread plan shows when it is printed again.
func number(text string) int {
	value, _ := strconv.Atoi(strings.TrimSpace(text))
	return value
}

func describeFacts(v *plan.Verified) string {
	text := fmt.Sprintf("in one step: %t\n", v.InOneStep)
	for rank, part := range v.Parts {
		for i, step := range part.Steps {
			for j, op := range step {
				if facts := part.Facts[i][j]; facts != (plan.Facts{}) {
					text += fmt.Sprintf("rank %d, %v: chunk %d, raw %03b, final %t\n", rank, op, facts.Chunk, facts.Raw, facts.Final)
				}
			}
		}
	}
	return text
}

func TestRankCountIsBounded(t *testing.T) {
	p := &plan.Plan{Split: 1, Ranks: plan.MaxRanks + 1}
	if _, err := plan.Verify(p, 4); !errors.Is(err, plan.ErrForm) {
		t.Errorf("%d ranks give %v", p.Ranks, err)
	}
}
