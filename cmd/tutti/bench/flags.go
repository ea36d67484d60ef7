package bench

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"tutti/client/job"
	"tutti/cmd/tutti/home"
	"tutti/core/coll"
)

// flags is the command line as typed.
type flags struct {
	launch
	outputs
	libraries, calls, modes []string
	minSize, maxSize        string
	datatype, op            string
	factor, offset, group   int
	buffers, root           string
	inPlace                 bool
}

// launch is how the jobs are started.
type launch struct {
	ranks               []int
	threads             bool
	nodeSize, totalCTAs int
	timeout             time.Duration
}

// outputs is where the results go. The paths may be empty.
type outputs struct {
	asJSON             bool
	csv, chart, tuning string
}

// session is the command line, checked.
type session struct {
	launch
	outputs
	world     *world // nil unless a launcher has started this process
	workload  workload
	libraries []library
}

type library struct {
	label, path string
	env         []string
	// forced is the algorithm and protocol of a candidate for tuning.
	forced [2]string
}

func (f *flags) parse() (*session, error) {
	s := &session{launch: f.launch, outputs: f.outputs}
	for _, ranks := range f.ranks {
		if ranks < 1 || ranks > job.MaxRanks {
			return nil, fmt.Errorf("--ranks: %d is not between 1 and %d", ranks, job.MaxRanks)
		}
	}
	if f.offset < 0 || f.nodeSize < 0 || f.totalCTAs < 0 || f.group < 0 {
		return nil, errors.New("--offset, --group, --node-size and --total-ctas cannot be negative")
	}
	if f.threads && f.nodeSize > 0 {
		return nil, errors.New("--node-size needs a process for each rank, and so not --threads")
	}
	if f.timeout <= 0 {
		return nil, errors.New("--timeout must be positive")
	}
	for i, text := range f.libraries {
		lib, err := parseLibrary(text)
		if err != nil {
			return nil, fmt.Errorf("--lib %s: %w", text, err)
		}
		if lib.label == "" {
			lib.label = fmt.Sprintf("lib%d", i+1)
		}
		s.libraries = append(s.libraries, lib)
	}
	if slices.Equal(f.calls, []string{"all"}) {
		f.calls = callNames()
	}
	var errs [8]error
	w := &s.workload
	w.Offset, w.InPlace, w.Group = f.offset, f.inPlace, f.group
	w.Calls, errs[0] = chooseAll[coll.Kind]("--calls", f.calls, callNames())
	w.Modes, errs[1] = chooseAll[mode]("--modes", f.modes, modeNames)
	w.Type, errs[2] = choose[coll.Type]("--type", f.datatype, typeNames())
	w.Op, errs[3] = choose[coll.Op]("--op", f.op, opNames())
	w.Sizes, errs[4] = f.sizes()
	w.Memory, errs[5] = choose[memory]("--buffers", f.buffers, memoryNames)
	if s.world, errs[6] = findWorld(f.root); s.world != nil {
		s.ranks = []int{s.world.Size}
	}
	if f.inPlace && f.group > 1 {
		errs[7] = errors.New("--group cannot check calls that are --in-place")
	} else if f.tuning != "" && len(s.libraries) > 1 {
		errs[7] = errors.New("--tune takes one --lib")
	} else if f.tuning != "" {
		s.libraries = candidates(s.libraries[0])
	}
	if len(f.calls) == 0 {
		errs[0] = errors.New("--calls is empty")
	}
	return s, errors.Join(errs[:]...)
}

func (f *flags) sizes() ([]int, error) {
	smallest, minErr := parseSize("--min", f.minSize)
	largest, maxErr := parseSize("--max", f.maxSize)
	switch {
	case minErr != nil || maxErr != nil:
		return nil, errors.Join(minErr, maxErr)
	case smallest > largest:
		return nil, fmt.Errorf("--min %s is larger than --max %s", f.minSize, f.maxSize)
	case f.factor < 2:
		return nil, fmt.Errorf("--factor must be at least 2, not %d", f.factor)
	}
	sizes := []int{smallest}
	for size := smallest; size <= largest/f.factor; {
		size *= f.factor
		sizes = append(sizes, size)
	}
	return sizes, nil
}

var sizeSuffixes = []string{"", "K", "M", "G"}

func parseSize(flag, text string) (int, error) {
	digits := strings.TrimRight(text, "KMGkmg")
	unit := slices.Index(sizeSuffixes, strings.ToUpper(text[len(digits):]))
	number, err := strconv.ParseUint(digits, 10, 32)
	if err != nil || number == 0 || unit < 0 {
		return 0, fmt.Errorf("%s: %q is not a size such as 512, 4K, 16M or 1G", flag, text)
	}
	return int(number) << (10 * unit), nil
}

func formatSize(size int) string {
	unit := 0
	for ; unit+1 < len(sizeSuffixes) && size%1024 == 0; unit++ {
		size /= 1024
	}
	return strconv.Itoa(size) + sizeSuffixes[unit]
}

// parseLibrary reads PATH,NAME=VALUE,... A field without "=" continues the value before it, so
// that a value can be a list.
func parseLibrary(text string) (library, error) {
	fields := strings.Split(text, ",")
	lib := library{path: fields[0]}
	for _, field := range fields[1:] {
		switch name, value, assigns := strings.Cut(field, "="); {
		case assigns && name == "label":
			lib.label = value
		case assigns && name != "":
			lib.env = append(lib.env, field)
		case !assigns && len(lib.env) > 0:
			lib.env[len(lib.env)-1] += "," + field
		default:
			return lib, fmt.Errorf("%q is not NAME=VALUE", field)
		}
	}
	if lib.path == "" {
		var err error
		if lib.path, err = home.Library(home.ForThisMachine()); err != nil {
			return lib, err
		}
		if text == "" {
			lib.label = "tutti"
		}
	}
	return lib, nil
}

// sendRecv stands for a send to the next rank grouped with a receive from the previous one.
const sendRecv = coll.Send

func callNames() []string { return append(lowerNames(coll.Collectives), "sendrecv") }
func typeNames() []string { return lowerNames(coll.Types) }
func opNames() []string   { return lowerNames(coll.Ops) }

func lowerNames[T ~uint8](end T) []string {
	var names []string
	for value := T(0); value < end; value++ {
		names = append(names, strings.ToLower(fmt.Sprint(value)))
	}
	return names
}

func list(names []string) string { return strings.Join(names, ", ") }

// choose gives the position of a name in the list.
func choose[T ~uint8](flag, name string, names []string) (T, error) {
	index := slices.Index(names, strings.ToLower(name))
	if index < 0 {
		return 0, fmt.Errorf("%s: %q is not one of %s", flag, name, list(names))
	}
	return T(index), nil
}

// chooseAll gives the positions of the chosen names, in order and once each.
func chooseAll[T ~uint8](flag string, chosen, names []string) ([]T, error) {
	var values []T
	for _, name := range chosen {
		value, err := choose[T](flag, name, names)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	slices.Sort(values)
	return slices.Compact(values), nil
}
