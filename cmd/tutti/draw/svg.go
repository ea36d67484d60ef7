package draw

import (
	"cmp"
	"fmt"
	"html"
	"maps"
	"slices"
	"strings"

	"tutti/graph/topo"
)

// The tree grows from left to right, with all GPUs in its last column and their links beyond it.
const (
	margin      = 20
	top         = 64
	boxWidth    = 168
	boxHeight   = 36
	columnPitch = boxWidth + 68
	rowPitch    = boxHeight + 10
	switchGap   = 90 // from the GPUs to the NVSwitch
	switchWidth = 80
	legendPitch = 150
)

var (
	fills = map[string]string{
		"cpu": "#dbe7f6", "switch": "#eeeeee", "gpu": "#d9efcf", "nic": "#fbe8cc", "port": "#fff6e5", "other": "#ffffff",
	}
	linkColours = []string{"#0072b2", "#d55e00", "#009e73", "#cc79a7"}
)

type picture struct {
	View
	lines, boxes strings.Builder // boxes cover lines
	lastColumn   int
	rows         int
	gpuY         map[int]int // by first rank
	width        int
}

// SVG returns a picture of the PCI tree and of the links between GPUs.
func (v View) SVG() string {
	p := &picture{View: v, gpuY: map[int]int{}}
	cpus := v.outline()
	p.lastColumn = max(0, depth(cpus)-1)
	p.width = p.gpuEdge()
	previous := 0
	for i, cpu := range cpus {
		y := p.place(cpu, 0)
		if i > 0 {
			p.line(fmt.Sprintf("M%d %dV%d", margin+boxWidth/2, previous, y), "#777777", 3)
		}
		previous = y
	}
	p.drawSwitch()
	p.drawGPULinks()
	title := printable(cmp.Or(v.Machine.Name, "Topology"))
	p.text(margin, 28, 16, "start", shorten(title, max(40, p.width/10)))

	width, height := max(p.width, 420)+margin, top+p.rows*rowPitch+margin
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif">
<title>%s</title>
<rect width="%[1]d" height="%[2]d" fill="white"/>
%[4]s%[5]s</svg>
`, width, height, html.EscapeString(title), p.lines.String(), p.boxes.String())
}

func depth(items []*item) int {
	deepest := 0
	for _, it := range items {
		deepest = max(deepest, 1+depth(it.children))
	}
	return deepest
}

func left(column int) int { return margin + column*columnPitch }

// gpuEdge returns the right edge of the GPUs' boxes.
func (p *picture) gpuEdge() int { return left(p.lastColumn) + boxWidth }

func (p *picture) column(it *item, level int) int {
	if it.rank != topo.Unset {
		return p.lastColumn
	}
	return level
}

// place draws an item and all below it, and returns the height of its centre.
func (p *picture) place(it *item, level int) int {
	var childYs []int
	for _, child := range it.children {
		childYs = append(childYs, p.place(child, level+1))
	}
	y := top + p.rows*rowPitch + boxHeight/2
	if len(childYs) == 0 {
		p.rows++
	} else {
		y = (childYs[0] + childYs[len(childYs)-1]) / 2
	}
	x := left(p.column(it, level))
	for i, child := range it.children {
		end := left(p.column(child, level+1))
		p.line(fmt.Sprintf("M%d %dh10V%dH%d", x+boxWidth, y, childYs[i], end), "#777777", 1)
		if child.bandwidth > 0 {
			p.text(end-4, childYs[i]-4, 10, "end", rate(child.bandwidth))
		}
	}
	p.box(x, y-boxHeight/2, boxWidth, boxHeight, fills[it.kind])
	p.text(x+8, y-3, 12, "start", shorten(it.title, 20))
	p.text(x+8, y+12, 10, "start", shorten(it.detail, 27))
	if it.rank != topo.Unset {
		p.gpuY[it.rank] = y
	}
	return y
}

func (p *picture) drawSwitch() {
	x := p.gpuEdge() + switchGap
	var ys []int
	for _, rank := range slices.Sorted(maps.Keys(p.gpuY)) {
		if path, y := p.System.ToSwitch(rank), p.gpuY[rank]; path.Type != topo.DIS {
			p.line(fmt.Sprintf("M%d %dH%d", p.gpuEdge(), y, x), linkColours[0], 3)
			p.text(x-switchGap/2, y-6, 10, "middle", rate(path.Bandwidth))
			ys = append(ys, y)
		}
	}
	if len(ys) > 0 {
		high, low := slices.Min(ys), slices.Max(ys)
		p.box(x, high-boxHeight/2, switchWidth, low-high+boxHeight, fills["cpu"])
		p.text(x+switchWidth/2, (high+low)/2+4, 12, "middle", "NVSwitch")
		p.width = max(p.width, x+switchWidth)
	}
}

// drawGPULinks draws an arc for each direct link, with a style and a legend entry for each bandwidth.
func (p *picture) drawGPULinks() {
	arcs := map[float64]string{}
	var kind topo.LinkKind
	ranks := slices.Sorted(maps.Keys(p.gpuY))
	for i, a := range ranks {
		for _, b := range ranks[:i] {
			path := p.System.Path(a, b)
			if path.Type != topo.NVL || len(path.Links) != 1 {
				continue
			}
			high, low := min(p.gpuY[a], p.gpuY[b]), max(p.gpuY[a], p.gpuY[b])
			reach := 16 + (low-high)/3
			arcs[path.Bandwidth] += fmt.Sprintf("M%d %dA%d %d 0 0 1 %[1]d %[5]d", p.gpuEdge(), high, reach, (low-high)/2, low)
			kind, p.width = p.System.Links()[path.Links[0]].Kind, max(p.width, p.gpuEdge()+reach)
		}
	}
	name := map[topo.LinkKind]string{topo.NVLink: "NVLink ", topo.XGMI: "xGMI "}[kind]
	for i, bandwidth := range slices.Sorted(maps.Keys(arcs)) {
		x := margin + i*legendPitch
		p.line(arcs[bandwidth]+fmt.Sprintf("M%d 44h24", x), linkColours[i%len(linkColours)], 1.2*float64(i+1))
		p.text(x+30, 48, 11, "start", name+rate(bandwidth))
		p.width = max(p.width, x+legendPitch)
	}
}

func (p *picture) line(path, colour string, width float64) {
	fmt.Fprintf(&p.lines, `<path d="%s" fill="none" stroke="%s" stroke-width="%.2g"/>`+"\n", path, colour, width)
}

func (p *picture) box(x, y, width, height int, fill string) {
	fmt.Fprintf(&p.boxes, `<rect x="%d" y="%d" width="%d" height="%d" rx="4" fill="%s" stroke="#555555"/>`+"\n",
		x, y, width, height, fill)
}

func (p *picture) text(x, y, size int, anchor, text string) {
	fmt.Fprintf(&p.boxes, `<text x="%d" y="%d" font-size="%d" text-anchor="%s">%s</text>`+"\n",
		x, y, size, anchor, html.EscapeString(text))
}

func shorten(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return text
}
