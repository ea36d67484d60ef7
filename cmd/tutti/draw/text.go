package draw

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"tutti/graph/search"
	"tutti/graph/topo"
)

// Text returns the tree, the paths between GPUs, each GPU's NICs, and the channels.
func (v View) Text(graphs search.Graphs) string {
	var out strings.Builder
	if v.Machine.Name != "" {
		fmt.Fprintf(&out, "%s\n\n", printable(v.Machine.Name))
	}
	for _, cpu := range v.outline() {
		v.writeTree(&out, cpu, "", "")
	}
	if len(v.Ranks) == 0 {
		return out.String() + "\nNo GPUs.\n"
	}
	out.WriteString("\nPaths, in GB/s. A * marks a route through host memory, without peer access.\n")
	out.WriteString(v.matrix())
	if len(v.System.Nets()) > 0 {
		out.WriteString("\nNearest NICs\n" + v.nics())
	}
	return out.String() + channels("Rings", graphs.Ring) + channels("Trees", graphs.Tree)
}

func (v View) writeTree(out *strings.Builder, it *item, branch, indent string) {
	fmt.Fprint(out, branch, strings.TrimSpace(it.title+"  "+it.detail))
	if it.bandwidth > 0 {
		fmt.Fprint(out, "  PCIe ", rate(it.bandwidth))
	}
	if it.rank != topo.Unset && v.System.ToSwitch(it.rank).Type != topo.DIS {
		fmt.Fprint(out, "  NVSwitch ", rate(v.System.ToSwitch(it.rank).Bandwidth))
	}
	fmt.Fprintln(out)
	for i, child := range it.children {
		if i < len(it.children)-1 {
			v.writeTree(out, child, indent+"├─ ", indent+"│  ")
		} else {
			v.writeTree(out, child, indent+"└─ ", indent+"   ")
		}
	}
}

func table(rows [][]string) string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	w.Flush()
	return out.String()
}

func (v View) matrix() string {
	rows := [][]string{{""}}
	for from := range v.Ranks {
		name := fmt.Sprint("GPU ", from)
		rows[0] = append(rows[0], name)
		row := []string{name}
		for to := range v.Ranks {
			route, peer := v.System.Route(from, to), v.System.Peer(from, to)
			cell := fmt.Sprintf("%v %.4g", route.Type, route.Bandwidth)
			if route.Type == topo.LOC {
				cell = "-"
			} else if !peer.Direct && peer.Via == topo.Unset {
				cell += "*"
			}
			row = append(row, cell)
		}
		rows = append(rows, row)
	}
	return table(rows)
}

func (v View) nics() string {
	var rows [][]string
	nets := v.System.Nets()
	for rank := range v.Ranks {
		nearest := v.System.NearestNICs(rank)
		var names []string
		for _, net := range nearest {
			names = append(names, printable(cmp.Or(nets[net].Name, fmt.Sprint("net", nets[net].Dev))))
		}
		route, way := v.System.NIC(rank, nearest[0]), "through host memory"
		if route.GDR {
			way = "GPUDirect"
		}
		rows = append(rows, []string{
			fmt.Sprint("GPU ", rank), strings.Join(names, " "), route.Path.Type.String(), rate(route.Path.Bandwidth), way,
		})
	}
	return table(rows)
}

// channels lists each distinct order once, with the number of channels that take it.
func channels(title string, g search.Graph) string {
	var orders []string
	counts := map[string]int{}
	for _, c := range g.Channels {
		order := strings.Trim(fmt.Sprint(c.Ranks), "[]")
		if counts[order]++; !slices.Contains(orders, order) {
			orders = append(orders, order)
		}
	}
	text := fmt.Sprintf("\n%s: %d x %s over %v\n", title, len(g.Channels), rate(g.Bandwidth), g.Type)
	for _, order := range orders {
		text += fmt.Sprintf("%3d x  %s\n", counts[order], order)
	}
	return text
}
