package choice_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"tutti/core/coll"
	"tutti/core/config"
	"tutti/graph/choice"
	"tutti/graph/search"
	"tutti/graph/topo"
	"tutti/graph/topo/topotest"
	"tutti/transport/fifo"
)

// multiprocessors is an H100's, and more than any machine's links call for.
const multiprocessors = 132

// machineOf returns a machine whose multicast, if it has any, has passed its test.
func machineOf(s *topo.System) *choice.Machine {
	m := choice.OnGPUs(s, search.Both(s, search.Options{}), false)
	m.CanMulticast = m.IsWiredForMulticast()
	return m
}

// variables is a config.Environment.
type variables []string

func (v variables) Variables() []string  { return v }
func (variables) SetDefault(_, _ string) {}

func limitsOf(t *testing.T, settings ...string) choice.Limits {
	s, err := config.Load(variables(settings))
	topotest.Check(t, err)
	return choice.Limits{Algorithms: s.Algorithms, Protocols: s.Protocols, MinLanes: s.MinBlocks, MaxLanes: s.MaxBlocks, Invariant: s.Invariant}
}

func callOf(kind coll.Kind, root int, bytes uint64) choice.Call {
	call := choice.Call{Kind: kind, Bytes: bytes}
	if kind.Rooted() {
		call.Root = root
	}
	if kind.Reduces() {
		call.Type = coll.Float32
	}
	return call
}

// TestScripts pins what may be chosen, but not what is. It adds these commands, whose input is settings:
//
//	geometry [fit=LANES]     the profile, the lanes, and the protocols and multicast that have slots
//	offers [CALL...]         each family's protocols, for float32 sums
//	arithmetic FAMILY PROTOCOL   the types and operators for which an all-reduce is offered that way
//	choice CALL KIB...       the way that is chosen for each size
//	plans FAMILY             the number of plans that run side by side in an all-reduce
func TestScripts(t *testing.T) {
	topotest.RunScripts(t, func(t *testing.T, c *datadriven.TestData, s *topo.System) string {
		m, limits, fit := machineOf(s), limitsOf(t, strings.Fields(c.Input)...), multiprocessors
		c.MaybeScanArgs(t, "fit", &fit)
		geometry := m.Geometry(limits, fit)
		chooser := choice.New(m, geometry, limits)
		switch c.Cmd {
		case "geometry":
			return fmt.Sprintf("%s, %d lanes, LL128 %v, multicast %v", m.Profile.Name, geometry.Lanes,
				geometry.SlotBytes[fifo.Collective.With(fifo.LL128)] > 0, geometry.SlotBytes[fifo.Summed] > 0)
		case "offers":
			var out strings.Builder
			for kind := range coll.Collectives {
				if len(c.CmdArgs) == 0 || c.HasArg(kind.String()) {
					fmt.Fprintf(&out, "%-14s%s\n", kind, offers(chooser.Options(callOf(kind, 0, 1<<20))))
				}
			}
			return out.String()
		case "arithmetic":
			return arithmetic(chooser, c.CmdArgs[0].Key, c.CmdArgs[1].Key)
		case "choice":
			return choices(t, chooser, slices.DeleteFunc(c.CmdArgs, func(a datadriven.CmdArg) bool { return a.Vals != nil }))
		case "plans":
			options := chooser.Options(callOf(coll.AllReduce, 0, 1<<30))
			return fmt.Sprint(len(options[slices.IndexFunc(options, func(o choice.Option) bool { return c.HasArg(o.Family.String()) })].Plans))
		}
		t.Fatalf("unknown command %q", c.Cmd)
		return ""
	})
}

func choices(t *testing.T, chooser *choice.Chooser, args []datadriven.CmdArg) string {
	kind := coll.Kind(0)
	for kind.String() != args[0].Key && kind < coll.Collectives {
		kind++
	}
	var out strings.Builder
	for _, size := range args[1:] {
		kibibytes, err := strconv.ParseUint(size.Key, 10, 64)
		topotest.Check(t, err)
		o := chooser.Options(callOf(kind, 0, kibibytes<<10))[0]
		fmt.Fprintf(&out, "%d KiB: %v %v on %d lanes\n", kibibytes, o.Family, o.Protocol, o.Lanes)
	}
	return out.String()
}

func offers(options []choice.Option) string {
	slices.SortFunc(options, func(a, b choice.Option) int { return cmp.Compare(a.Protocol, b.Protocol) })
	protocols := map[choice.Family][]string{}
	for _, o := range options {
		protocols[o.Family] = append(protocols[o.Family], o.Protocol.String())
	}
	var parts []string
	for _, family := range slices.Sorted(maps.Keys(protocols)) {
		parts = append(parts, fmt.Sprintf("%v:%s", family, strings.Join(protocols[family], ",")))
	}
	return strings.Join(parts, " ")
}

func arithmetic(chooser *choice.Chooser, family, protocol string) string {
	var out strings.Builder
	for op := range coll.Ops {
		var types []coll.Type
		for datatype := range coll.Types {
			options := chooser.Options(choice.Call{Kind: coll.AllReduce, Bytes: 1 << 20, Type: datatype, Op: op})
			if slices.ContainsFunc(options, func(o choice.Option) bool { return o.Family.String() == family && o.Protocol.String() == protocol }) {
				types = append(types, datatype)
			}
		}
		if len(types) == int(coll.Types) {
			fmt.Fprintln(&out, op, "of all types")
		} else if len(types) > 0 {
			fmt.Fprintf(&out, "%v of %v\n", op, types)
		}
	}
	return cmp.Or(out.String(), "none")
}

func TestHostMemory(t *testing.T) {
	m := choice.OnHost(4)
	for settings, want := range map[string]string{
		"":                                 "OneShot:Simple TwoShot:Simple",
		"NCCL_ALGO=Tree NCCL_PROTO=LL":     "Tree:Simple",
		"NCCL_ALGO=NVLS":                   "OneShot:Simple TwoShot:Simple",
		"NCCL_ALGO=Ring TUTTI_INVARIANT=1": "OneShot:Simple TwoShot:Simple",
	} {
		limits := limitsOf(t, strings.Fields(settings)...)
		if got := offers(choice.New(m, m.Geometry(limits, 1), limits).Options(callOf(coll.AllReduce, 0, 1<<20))); got != want {
			t.Errorf("with %q an all-reduce is offered %s, want %s", settings, got, want)
		}
	}
}
