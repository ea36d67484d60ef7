package structure

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const kernelSources = "device/kernels"

// twinPackages are searched, in this order, for the Go twin of each struct and constant in layout.h.
var twinPackages = []string{"device/program", "device/gpu", "transport/fifo", "core/status", "core/coll", "device", "graph/plan"}

// otherTwins gives the twins that this search does not find, also of constants in the kernels' other headers.
var otherTwins = map[string]string{
	"CollectiveLL":      "transport/fifo Collective + Class(LL)",
	"CollectiveSimple":  "transport/fifo Collective + Class(Simple)",
	"CollectiveLL128":   "transport/fifo Collective + Class(LL128)",
	"ExchangeLL":        "transport/fifo Exchange + Class(LL)",
	"ExchangeSimple":    "transport/fifo Exchange + Class(Simple)",
	"SlotRowBytes":      "transport/fifo RowBytes",
	"Status":            "core/status Record",
	"ReportNanoseconds": "core/status ReportInterval",
	"Step":              "device/program StepEntry",
	"DirectLink":        "device/program Direct",
	"Direct":            "device/gpu Direct",
	"MaxPorts":          "device/program MaxLinks",
	"MaxTasks":          "device/program MaxOps",
	"E4m3":              "core/coll Float8E4M3",
	"E5m2":              "core/coll Float8E5M2",
}

// withoutTwin lists two structs that Go has only as parts of others.
var withoutTwin = []string{"Mismatch", "Counts"}

var kernelMembers = map[string]string{
	"Lane.Calls": "counts.calls", "Lane.Bursts": "counts.bursts", "Lane.Rows": "counts.rows", "Communicator": "comm",
}

var (
	comment     = regexp.MustCompile(`//.*`)
	declaration = regexp.MustCompile(`(?:struct (?:alignas\(\d+\) )?|constexpr \w+ )(\w+) [{=]`)
	enumeration = regexp.MustCompile(`enum [^{]*\{([^}]*)`)
	enumerator  = regexp.MustCompile(`(?:^|,)\s*(\w+)`)
)

func captures(pattern *regexp.Regexp, text string) (names []string) {
	for _, match := range pattern.FindAllStringSubmatch(comment.ReplaceAllString(text, ""), -1) {
		names = append(names, match[1])
	}
	return names
}

func enumerators(header string) []string {
	return captures(enumerator, strings.Join(captures(enumeration, header), ","))
}

// compareKernels returns the differences between Go and the kernels' sources in a directory.
func compareKernels(t *testing.T, dir string) string {
	header, pairs := string(must(os.ReadFile(filepath.Join(dir, "layout.h")))), maps.Clone(otherTwins)
	for _, name := range slices.Concat(captures(declaration, header), enumerators(header)) {
		if pairs[name] != "" || slices.Contains(withoutTwin, name) {
			continue
		}
		i := slices.IndexFunc(twinPackages, func(p string) bool { return sourceOf(p).Scope().Lookup(name) != nil })
		if i < 0 {
			return name + " has no twin in Go"
		}
		pairs[name] = twinPackages[i] + " " + name
	}
	w := twins{T: t, members: kernelMembers}
	for name, twin := range pairs {
		w.pair(name, twin)
	}
	// Deriving from Op brings its flags into scope.
	const file = "#include \"wire.h\"\nnamespace tutti { struct Checks : Op {\n%s}; }"
	return w.compile(file, "-I"+dir, "-Itests/sim", `-DTUTTI_PORT="port/cpu.h"`)
}

func TestKernelsAndGoShareOneLayout(t *testing.T) {
	if differences := compareKernels(t, must(filepath.Abs(filepath.Join(root, kernelSources)))); differences != "" {
		t.Error(differences)
	}
}

func TestPlantedLayoutDifferencesAreFound(t *testing.T) {
	for _, plant := range []struct{ old, new, want string }{
		{"u64 flag, scale;", "u64 scale, flag;", "offsetof(Ready, flag) is 0 in Go"},
		{"u16 earlier;", "u8 earlier;", "sizeof(((Link*)0)->earlier) is 2 in Go"},
		{"Note mine, theirs;", "Note theirs, mine;", "offsetof(Status, mismatches[0].mine) is"},
		{"Max, Min", "Min, Max", "Max is 2 in Go"},
		{"LagShift = 4", "LagShift = 5", "LagShift is 4 in Go"},
		{"struct Ready {", "struct Orphan {};\nstruct Ready {", "Orphan has no twin"},
	} {
		dir := t.TempDir()
		header := strings.Replace(readFile(kernelSources+"/layout.h"), plant.old, plant.new, 1)
		if err := os.CopyFS(dir, os.DirFS(filepath.Join(root, kernelSources))); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, "layout.h"), []byte(header), 0o600); err != nil {
			t.Fatal(err)
		}
		if differences := compareKernels(t, dir); !strings.Contains(differences, plant.want) {
			t.Errorf("%q for %q gives %q, want %q", plant.new, plant.old, differences, plant.want)
		}
	}
}

func TestFrontAndCoreNumberCallsAlike(t *testing.T) {
	shared := readFile("capi/front/shared.h")
	w, kinds := twins{T: t}, enumerators(shared[strings.Index(shared, "enum tutti_kind"):])
	for _, kind := range kinds {
		w.pair(kind, "core/coll "+strings.TrimPrefix(kind, "tutti_"))
	}
	w.pair(kinds[len(kinds)-1], "core/coll Recv")
	if differences := w.compile("#include \"capi/front/shared.h\"\n%s"); differences != "" {
		t.Error(differences)
	}
}
