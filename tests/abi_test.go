package tests

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func openELF(t *testing.T) *elf.File {
	file, err := elf.Open(libraryPath())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func exportsOf(path string) (names []string) {
	file := must(elf.Open(path))
	defer file.Close()
	for _, symbol := range must(file.DynamicSymbols()) {
		if symbol.Section != elf.SHN_UNDEF && elf.ST_BIND(symbol.Info) != elf.STB_LOCAL {
			names = append(names, symbol.Name)
		}
	}
	return names
}

func TestExportsOnlyTheAPI(t *testing.T) {
	names := exportsOf(libraryPath())
	for _, name := range names {
		switch {
		case !regexp.MustCompile(`^p?(nccl|rccl|msccl)|^_Z12ncclCommDump`).MatchString(name):
			t.Errorf("%s is exported", name)
		case name[0] == 'n' && name != "ncclResetDebugInitInternal" && !slices.Contains(names, "p"+name):
			t.Errorf("%s has no profiling twin", name)
		}
	}
	if !slices.Contains(names, "ncclAllToAll") {
		t.Error("ncclAllToAll is not exported")
	}
}

// A name that is missing makes a client fail to load, or bind to a second NCCL.
func TestExportsEveryNameOfNCCL(t *testing.T) {
	list, err := os.ReadFile("../../shared/data/nccl-2.32.3-symbols.txt")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("needs the list of NCCL's symbols: %v", err)
	}
	names := exportsOf(libraryPath())
	for name := range strings.FieldsSeq(string(must(list, err))) {
		if !slices.Contains(names, name) {
			t.Errorf("%s is not exported", name)
		}
	}
}

// docs/api.md has a row for each name: with the tests of a call that works, or the reason why it is refused.
func TestExportsAreInTheManual(t *testing.T) {
	var sources []byte
	for _, path := range must(filepath.Glob("*_test.go")) {
		sources = append(sources, must(os.ReadFile(path))...)
	}
	quoted, listed := regexp.MustCompile("`(\\w+)`"), map[string]bool{}
	for _, row := range regexp.MustCompile("(?m)^\\| (`.*) \\| (.*) \\|$").FindAllStringSubmatch(string(must(os.ReadFile("../docs/api.md"))), -1) {
		for _, name := range quoted.FindAllStringSubmatch(row[1], -1) {
			listed[name[1]] = true
		}
		tests := quoted.FindAllStringSubmatch(row[2], -1)
		if tests == nil && !regexp.MustCompile(`^Refused: .*(GIN|CFT)`).MatchString(row[2]) {
			t.Errorf("%s has neither a test nor a reason", row[1])
		}
		for _, test := range tests {
			if !bytes.Contains(sources, []byte("\nfunc "+test[1]+"(")) {
				t.Errorf("there is no %s", test[1])
			}
		}
	}
	exported := map[string]bool{}
	for _, name := range exportsOf(libraryPath()) {
		if name[0] != 'p' {
			exported[regexp.MustCompile(`^_Z12(ncclCommDump).*`).ReplaceAllString(name, "$1")] = true
		}
	}
	for name := range exported {
		if !listed[name] {
			t.Errorf("%s is not in the manual", name)
		}
	}
	if len(listed) != len(exported) {
		t.Errorf("the manual lists %d names, and the library exports %d", len(listed), len(exported))
	}
}

func TestLinksOnlyTheCLibrary(t *testing.T) {
	file := openELF(t)
	if soname := must(file.DynString(elf.DT_SONAME)); !slices.Equal(soname, []string{filepath.Base(libraryPath())}) {
		t.Errorf("the SONAME is %v", soname)
	}
	for _, needed := range must(file.ImportedLibraries()) {
		if !regexp.MustCompile(`^(libc|libdl|libpthread|ld-linux.*)\.so\.\d$`).MatchString(needed) {
			t.Errorf("needs %s", needed)
		}
	}
}

// compile builds a program of testdata against the build's header, and returns its path.
func compile(t *testing.T, compiler, source string, flags ...string) string {
	t.Helper()
	if _, err := exec.LookPath(compiler); err != nil {
		t.Skip(err)
	}
	program := filepath.Join(t.TempDir(), strings.TrimSuffix(source, ".c"))
	runProgram(t, nil, compiler, slices.Concat([]string{
		"-Wall", "-Wextra", "-Werror", "-I" + filepath.Join(build, "include"), "-o", program, filepath.Join("testdata", source),
	}, flags)...)
	return program
}

func linkFlags() []string {
	return []string{"-L" + filepath.Dir(libraryPath()), "-Wl,-rpath," + filepath.Dir(libraryPath()), "-lnccl", "-Wl,-z,now"}
}

func cudaHeaders(t *testing.T) string {
	roots := []string{"../.toolchain", "../.toolchain/*"}
	if home := os.Getenv("CUDA_HOME"); home != "" {
		roots = slices.Insert(roots, 0, home)
	}
	for _, root := range roots {
		for _, folder := range []string{"include", "targets/*/include"} {
			if found := must(filepath.Glob(filepath.Join(root, folder, "cuda_runtime.h"))); len(found) > 0 {
				return filepath.Dir(found[0])
			}
		}
	}
	t.Skip("needs CUDA's headers, under CUDA_HOME or .toolchain")
	return ""
}

func TestHeader(t *testing.T) {
	t.Parallel()
	for name, language := range map[string]struct{ compiler, standard string }{
		"C99": {"gcc", "-std=c99"}, "C++": {"g++", "-std=c++11"},
	} {
		run := func(t *testing.T, flags ...string) {
			program := compile(t, language.compiler, "header.c", slices.Concat(flags, linkFlags(), []string{language.standard})...)
			wantMatches(t, runProgram(t, []string{"TUTTI_DEVICE=host"}, program), "^library 22809, copied 42$")
		}
		t.Run(name, func(t *testing.T) { run(t, "-pedantic") })
		t.Run(name+" with CUDA", func(t *testing.T) { run(t, "-isystem", cudaHeaders(t), "-DWITH_CUDA") })
		t.Run(name+" with CUDA first", func(t *testing.T) {
			run(t, "-isystem", cudaHeaders(t), "-DWITH_CUDA", "-include", "cuda_runtime.h")
		})
	}
}

// recorded is the value of a C expression under a release's header.
type recorded struct {
	release, expression string
	value               int
}

func recordedABI() (records []recorded) {
	release := ""
	for line := range strings.Lines(string(must(os.ReadFile("testdata/abi.txt")))) {
		switch words := strings.Fields(line); {
		case len(words) == 0 || words[0] == "#":
		case words[0] == "release":
			release = words[1]
		default:
			records = append(records, recorded{release, words[0], must(strconv.Atoi(words[1]))})
		}
	}
	return records
}

// The header has the newest release's numbers. Of the older ones only those may differ that a program
// passes along with a size, or that count the values of an enum.
func TestHeaderHasTheABIOfEachRelease(t *testing.T) {
	t.Parallel()
	records, newest, lines := recordedABI(), map[string]string{}, ""
	for _, r := range records {
		newest[r.expression] = r.release
		lines += fmt.Sprintf("PRINT(%s);\n", r.expression)
	}
	program := compile(t, "gcc", "abi.c", "-DTUTTI_WITHOUT_CUDA", "-I"+filepath.Dir(saved(t, "expressions.h", lines)))
	values := strings.Fields(runProgram(t, nil, program))
	if len(values) != len(records) || len(values) == 0 {
		t.Fatalf("%d values for %d records", len(values), len(records))
	}
	for i, r := range records {
		ours, isOld := must(strconv.Atoi(values[i])), newest[r.expression] != r.release
		hasGrown := ours > r.value && regexp.MustCompile(`^sizeof\(ncclConfig_t|^ncclNum`).MatchString(r.expression)
		if ours != r.value && (!isOld || !hasGrown && !strings.Contains(r.expression, "INITIALIZER")) {
			t.Errorf("%s is %d, but %d in NCCL %s", r.expression, ours, r.value, r.release)
		}
	}
}

// A library skips the fields that are newer than the version in a struct.
func TestHeaderInitializersCarryTheNewestVersion(t *testing.T) {
	t.Parallel()
	records, lines := recordedABI(), ""
	var major, minor, patch int
	must(fmt.Sscanf(records[len(records)-1].release, "%d.%d.%d", &major, &minor, &patch))
	for kind, name := range map[string]string{"Config": "CONFIG", "CollConfig": "COLLCONFIG", "EncryptionConfig": "ENCRYPTION_CONFIG", "SimInfo": "SIM_INFO"} {
		lines += fmt.Sprintf("PRINT(((nccl%s_t)NCCL_%s_INITIALIZER).version);\n", kind, name)
	}
	program := compile(t, "gcc", "abi.c", "-DTUTTI_WITHOUT_CUDA", "-I"+filepath.Dir(saved(t, "expressions.h", lines)))
	wantMatches(t, runProgram(t, nil, program), fmt.Sprintf(`\A(%d%02d%02d\n){4}\z`, major, minor, patch))
}

func TestPreloadStartsNoThread(t *testing.T) {
	t.Parallel()
	program := compile(t, "gcc", "idle.c")
	// An emulator has threads of its own.
	threads := regexp.MustCompile(`Threads:.+`).FindString(runProgram(t, nil, program))
	wantMatches(t, runProgram(t, []string{"LD_PRELOAD=" + libraryPath()}, program), "^preloaded: yes$", "^Threads:", "^"+threads+"$")
}

// A Go runtime does not survive a fork, yet launchers and data loaders fork.
func TestFork(t *testing.T) {
	t.Parallel()
	program := compile(t, "gcc", "fork.c", linkFlags()...)
	for stage, want := range map[string][]string{
		"version": {"^child 0: sum 3$", "^child 1: sum 3$"},
		"id":      {"^child 0: sum 3$", "^child 1: sum 3$", "^parent: no driver$"},
		"init":    {"^child 0: (sum 3$|refused: .*fork)", "^child 1: (sum 3$|refused: .*fork)", "^parent: sum 1$"},
	} {
		t.Run("after "+stage, func(t *testing.T) { wantMatches(t, runProgram(t, nil, program, stage), want...) })
	}
}
