package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/docker/go-units"

	"tutti/graph/choice"
)

// planReport is the ways to run one call, the best first.
type planReport struct {
	machine *choice.Machine
	call    choice.Call
	// unlimited is what allowed would be without NCCL_ALGO, NCCL_PROTO and TUTTI_INVARIANT.
	allowed, unlimited []choice.Option
}

const planLegend = "\nTimes are predicted by the cost model, not measured. * is the choice."

func (r planReport) heading() string {
	where := counted(r.machine.Ranks(), "rank")
	if r.machine.Nodes() > 1 {
		where += " of " + counted(r.machine.Nodes(), "node")
	}
	return fmt.Sprintf("%s, on %s, by the %s profile\n", r.describeCall(), where, r.machine.Profile.Name)
}

func optionTable(rows []string) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, " \tALGORITHM\tPROTOCOL\tLANES\tSLICES A LANE\tPREDICTED\tBUSIEST LINK")
	fmt.Fprintln(table, strings.Join(rows, "\n"))
	_ = table.Flush() // a Builder takes everything
	return out.String()
}

func (r planReport) text(withSteps bool) string {
	var out strings.Builder
	best := r.allowed[0]
	fmt.Fprintf(&out, "%sWould run: %v with %s on %s\n\n", r.heading(), best.Name(), protocolOf(best), counted(best.Lanes, "lane"))
	rows, legend := []string{r.row("*", best)}, planLegend
	for _, o := range r.allowed[1:] {
		rows = append(rows, r.row(" ", o))
	}
	ruledOut := slices.DeleteFunc(slices.Clone(r.unlimited), func(o choice.Option) bool {
		return slices.ContainsFunc(r.allowed, func(a choice.Option) bool { return a.Name() == o.Name() && a.Protocol == o.Protocol })
	})
	for _, o := range ruledOut {
		rows = append(rows, r.row("x", o))
	}
	if len(ruledOut) > 0 {
		legend += " x is ruled out by settings."
	}
	if !slices.IsSortedFunc(r.allowed, func(a, b choice.Option) int { return cmp.Compare(a.Microseconds, b.Microseconds) }) {
		legend += "\nA way that rounds at each hop comes first only if it is clearly faster."
	}
	fmt.Fprintln(&out, optionTable(rows)+legend)
	if withSteps {
		out.WriteString(r.stepsOf(best))
	}
	return out.String()
}

func (r planReport) describeCall() string {
	inputs, outputs := r.call.Kind.Extent(r.machine.Ranks(), true)
	text := fmt.Sprintf("%v of %s", r.call.Kind, units.BytesSize(float64(r.call.Bytes)*float64(max(inputs, outputs))))
	if r.call.Kind.Reduces() {
		text += fmt.Sprintf(", %v %v", r.call.Type, r.call.Op)
	}
	if r.call.Kind.Rooted() {
		text += fmt.Sprint(", root ", r.call.Root)
	}
	return text
}

func counted(number int, noun string) string {
	if number != 1 {
		noun += "s"
	}
	return fmt.Sprint(number, " ", noun)
}

func protocolOf(o choice.Option) string {
	if o.IsStream() {
		return fmt.Sprint(o.Protocol, " (stream)")
	} else if o.Burst != 0 {
		return fmt.Sprint(o.Protocol, " (burst)")
	}
	return o.Protocol.String()
}

func (r planReport) row(mark string, o choice.Option) string {
	return fmt.Sprintf("%s\t%v\t%s\t%d\t%d x %s\t%.1f us\t%s",
		mark, o.Name(), protocolOf(o), o.Lanes, o.Ticks, units.BytesSize(float64(o.SliceBytes)), o.Microseconds, r.busiestLink(o))
}

// busiestLink describes the link that needs the longest for its bytes. Across nodes it describes the network's.
func (r planReport) busiestLink(o choice.Option) string {
	text, longest := "none", 0.0
	if r.machine.Ranks() == 1 {
		return text
	}
	if r.machine.Nodes() > 1 {
		return "a rail, " + units.BytesSize(o.RailBytes())
	}
	for i, bytes := range o.LinkBytes() {
		if link := r.machine.System.Links()[i]; bytes/link.Bandwidth > longest {
			text, longest = fmt.Sprintf("%s, %s at %.4g GB/s", link.Name, units.BytesSize(bytes), link.Bandwidth), bytes/link.Bandwidth
		}
	}
	return text
}

func (r planReport) stepsOf(o choice.Option) string {
	text := "\nA line is a step, and | parts its operations. A lane runs its steps once for each slice.\n"
	for i, p := range o.Plans[:min(len(o.Plans), o.Lanes)] {
		if len(o.Plans) > 1 {
			text += fmt.Sprintf("\nLanes %d modulo %d", i, len(o.Plans))
		}
		text += "\n"
		size := p.Ranks / r.machine.Nodes()
		for place := range size {
			text += p.RankString(p.Root/size*size + place)
		}
	}
	return text
}

// way is an option for programs.
type way struct {
	Algorithm    string  `json:"algorithm"`
	Protocol     string  `json:"protocol"`
	Lanes        int     `json:"lanes"`
	Ticks        uint64  `json:"slicesALane"`
	SliceBytes   int     `json:"sliceBytes"`
	Microseconds float64 `json:"predictedMicroseconds"`
}

// ways lists those that are allowed, the choice first. The file may be nil.
func (r planReport) ways(file *fileChoice) (ways []way) {
	options := r.allowed
	if file != nil && file.isChosen {
		options = slices.Insert(options, 0, file.option)
	} else if file != nil {
		options = append(options, file.option)
	}
	for _, o := range options {
		ways = append(ways, way{o.Name(), o.Protocol.String(), o.Lanes, o.Ticks, o.SliceBytes, o.Microseconds})
	}
	return ways
}
