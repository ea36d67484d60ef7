package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"tutti/core/coll"
	"tutti/graph/choice"
	"tutti/graph/msccl"
	"tutti/graph/plan"
	"tutti/graph/topo"
)

const planDescription = `Show what the library would run for a call, and the alternatives. Nothing is run: all times are
predicted by the cost model, and peer access and multicast are taken to pass their tests.

FILE is in NCCL's topology XML. Without it this machine is detected, and if it has no GPU, or with
TUTTI_DEVICE=host, the plan is for host memory. NCCL_ALGO, NCCL_PROTO, NCCL_MAX_CTAS, TUTTI_INVARIANT
and the other settings apply as they do in the library.

ALGORITHM is an MSCCL file. It is drawn, and its time is given beside that of the built-in choice.
The call, the ranks and the size then default to the file's.

With --nodes the plan is for that many copies of the machine, on a network that gives each rail
80 Gb/s (tcp) or 400 Gb/s (rdma).`

const planExamples = `  tutti plan --size 64M --type bfloat16
  tutti plan topo.xml --call allgather --gpus 0,1,4,5 --steps
  tutti plan topo.xml --nodes 2048 --network rdma --size 1G
  tutti plan topo.xml allreduce.xml --size 64K
  NCCL_ALGO=Ring NCCL_MAX_CTAS=4 tutti plan topo.xml`

type planFlags struct {
	asJSON bool
	pathFlags
	clusterFlags
	kind                         coll.Kind
	datatype                     coll.Type
	op                           coll.Op
	size                         string
	root, ranks, multiprocessors int
	gpus                         []int
	steps, isInPlace             bool
	// file is the algorithm among the arguments, or nil.
	file *msccl.Algorithm
}

func planCommand() *cobra.Command {
	flags := planFlags{datatype: coll.Float32, network: rdma}
	command := &cobra.Command{
		Use:     "plan [FILE] [ALGORITHM]",
		Short:   "Show what would run for a call, with the alternatives and their predicted times",
		Long:    planDescription,
		Example: planExamples,
		Args:    cobra.MaximumNArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			args, err := flags.takeFile(command, args)
			if err != nil {
				return err
			}
			return flags.run(command.OutOrStdout(), args)
		},
	}
	set := command.Flags()
	set.SortFlags = false
	addEnum(command, "call", &flags.kind, coll.Collectives)
	set.StringVar(&flags.size, "size", "1M", "`bytes` of a rank's largest buffer, with K, M or G")
	addEnum(command, "type", &flags.datatype, coll.Types)
	addEnum(command, "op", &flags.op, coll.Ops)
	set.IntVar(&flags.root, "root", 0, "the root's `rank`")
	set.IntSliceVar(&flags.gpus, "gpus", nil, "the GPU of each rank, as tutti topo numbers them (default all)")
	set.IntVar(&flags.ranks, "ranks", 0, "`number` of ranks on a node, dealt to the GPUs in turn (default one a GPU, or 2 on host memory)")
	set.IntVar(&flags.multiprocessors, "multiprocessors", 132, "`number` on each GPU, which bounds the lanes of the ranks on it")
	set.BoolVar(&flags.isInPlace, "in-place", false, "the call is in place, which only the choice of an MSCCL file goes by")
	set.BoolVar(&flags.steps, "steps", false, "also print the steps of the ranks on the root's node")
	set.BoolVar(&flags.asJSON, "json", false, "print the ways as JSON, the choice first")
	flags.clusterFlags.addTo(command)
	flags.pathFlags.addTo(command)
	return command
}

// enum is a flag whose values are those of a type below an end, by name.
type enum[T ~uint8] struct {
	value *T
	names []string
}

func addEnum[T ~uint8](command *cobra.Command, name string, value *T, end T) {
	e := enum[T]{value: value}
	for each := T(0); each < end; each++ {
		e.names = append(e.names, strings.ToLower(fmt.Sprint(each)))
	}
	command.Flags().Var(e, name, strings.Join(e.names, ", "))
}

func (e enum[T]) String() string { return e.names[*e.value] }
func (e enum[T]) Type() string   { return "name" }

func (e enum[T]) Set(name string) error {
	i := slices.Index(e.names, strings.ToLower(name))
	if i < 0 {
		return fmt.Errorf("it is not one of %s", strings.Join(e.names, ", "))
	}
	*e.value = T(i)
	return nil
}

func (f *planFlags) run(out io.Writer, args []string) error {
	machine, lanesThatFit, err := f.model(args)
	if err != nil {
		return err
	}
	if machine, err = f.copiesOf(machine); err != nil {
		return err
	}
	call, err := f.call(machine.Ranks())
	if err != nil {
		return err
	}
	s := f.settings
	limits := choice.Limits{Algorithms: s.Algorithms, Protocols: s.Protocols, MinLanes: s.MinBlocks, MaxLanes: s.MaxBlocks, Invariant: s.Invariant}
	geometry := machine.Geometry(limits, lanesThatFit)
	machine.CanMulticast = s.NVLS && machine.IsWiredForMulticast()
	chooser := choice.New(machine, geometry, limits)
	chooser.Rules = s.Tuning
	report := planReport{
		machine: machine, call: call,
		allowed:   chooser.Options(call),
		unlimited: choice.New(machine, geometry, choice.Limits{}).Options(call),
	}
	if len(report.allowed) == 0 {
		return fmt.Errorf("with TUTTI_INVARIANT at most %d ranks can reduce, not %d", choice.MaxInvariantRanks, machine.Ranks())
	}
	if _, err := report.allowed[0].For(call.Root); err != nil {
		return err
	}
	file, err := f.chooseFile(chooser, call, machine.Ranks())
	if err == nil && f.asJSON {
		err = printJSON(out, report.ways(file))
	} else if file != nil {
		_, err = io.WriteString(out, report.fileText(file, f.steps))
	} else if err == nil {
		_, err = io.WriteString(out, report.text(f.steps))
	}
	return err
}

// model returns the machine of the ranks, and how many lanes each of them has room for.
func (f *planFlags) model(args []string) (machine *choice.Machine, lanesThatFit int, err error) {
	var description *topo.Machine
	var gpus []topo.Device
	if len(args) > 0 || f.settings.Device != "host" {
		if description, gpus, err = f.machine(args); err != nil {
			return nil, 0, err
		}
	}
	if len(gpus) == 0 && len(args) > 0 {
		return nil, 0, fmt.Errorf("%s lists no GPU", args[0])
	}
	if gpus, err = subset(gpus, f.gpus); err != nil {
		return nil, 0, err
	}
	count := cmp.Or(f.ranks, len(gpus), 2)
	switch {
	case count < 1 || count > plan.MaxSources:
		return nil, 0, fmt.Errorf("--ranks: a node has 1 to %d ranks, not %d", plan.MaxSources, count)
	case len(gpus) == 0:
		return choice.OnHost(count), 1, nil
	}
	ranks, sharers, most := make([]topo.Device, count), map[topo.Device]int{}, 0
	for rank := range ranks {
		ranks[rank] = gpus[rank%len(gpus)]
		sharers[ranks[rank]]++
		most = max(most, sharers[ranks[rank]])
	}
	if f.multiprocessors < most {
		return nil, 0, fmt.Errorf("--multiprocessors: a GPU needs one for each of its %d ranks", most)
	}
	system, graphs, err := f.paths(description, ranks)
	if err != nil {
		return nil, 0, err
	}
	if f.settings.DisableSHM && usesHostMemory(system) {
		return nil, 0, errors.New("init would fail: some ranks have no peer access, and NCCL_SHM_DISABLE forbids host memory")
	}
	return choice.OnGPUs(system, graphs, false), f.multiprocessors / most, nil
}

func subset(all []topo.Device, numbers []int) (chosen []topo.Device, err error) {
	if numbers == nil {
		return all, nil
	}
	for _, number := range numbers {
		if number < 0 || number >= len(all) {
			return nil, fmt.Errorf("--gpus: there is no GPU %d among the machine's %d", number, len(all))
		}
		chosen = append(chosen, all[number])
	}
	return chosen, nil
}

func usesHostMemory(system *topo.System) bool {
	for from := range system.Ranks() {
		for to := range from {
			if peer := system.Peer(from, to); !peer.Direct && peer.Via == topo.Unset {
				return true
			}
		}
	}
	return false
}

// call leaves out, as the library does, the arguments that the kind of call does not take.
func (f *planFlags) call(ranks int) (choice.Call, error) {
	const maxBytes = 1 << 44
	call := choice.Call{Kind: f.kind}
	size, err := units.RAMInBytes(f.size)
	if err != nil || size < 0 || size > maxBytes {
		return call, fmt.Errorf("--size: %q is not a size such as 512, 4K, 16M or 1G, up to 16T", f.size)
	}
	inputs, outputs := f.kind.Extent(ranks, true)
	least := int64(max(inputs, outputs) * f.datatype.Size())
	if size < least {
		return call, fmt.Errorf("--size: %v of %v on %d ranks takes at least %d bytes", f.kind, f.datatype, ranks, least)
	}
	if f.root < 0 || f.root >= ranks {
		return call, fmt.Errorf("--root: %d is not one of the %d ranks", f.root, ranks)
	}
	call.Bytes = uint64(size/least) * uint64(f.datatype.Size())
	if f.kind.Rooted() {
		call.Root = f.root
	}
	if f.kind.Reduces() {
		call.Type, call.Op = f.datatype, f.op
	}
	return call, nil
}
