package structure

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tutti/core/status"
	"tutti/device/gpu"
)

// A missing fence does no harm while ranks share one GPU, so these tests read what the compiler made of the kernels.
func loadPTX(t *testing.T) ptx {
	text, err := os.ReadFile(filepath.Join(root, "build/kernels/sm_90.ptx"))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("there is no build/kernels/sm_90.ptx, which make leaves where it compiles for that GPU")
	}
	return parsePTX(string(must(text, err)))
}

// site is an instruction in its function.
type site struct {
	*instruction
	in    *function
	index int
}

func (s site) isAccess() bool {
	return (s.is("ld") || s.is("st")) && !s.has("shared", "local", "param", "const")
}

func (s site) isRelease() bool    { return s.is("st", "release") }
func (s site) isLineLoad() bool   { return s.is("ld", "relaxed", "v2", "u64") }
func (s site) isLineStore() bool  { return s.is("st", "relaxed", "v2", "u64") }
func (s site) isAliasFence() bool { return s.is("fence", "proxy", "alias") }
func (s site) isBlockBarrier() bool {
	return (s.is("bar") || s.is("barrier")) && s.has("sync", "red") && !s.has("warp")
}

func (s site) isFloatArithmetic() bool {
	return (s.is("add") || s.is("sub") || s.is("mul") || s.is("fma") || s.is("mad")) && s.has("f16", "f16x2", "bf16", "bf16x2", "f32", "f64")
}

func (s site) isSharedWordLoad() bool { return s.isWritten && s.is("ld", "u64") && !s.has("v2") }

// readsFlag knows a Simple flag by its comparison with a computed word. The command is compared with constants, and
// credits have 32 bits. A wave has no flags, and the count of its blocks guards no data.
func (s site) readsFlag() bool {
	return s.isSharedWordLoad() && s.in.name != gpu.KernelWave.Name() && slices.ContainsFunc(s.in.comparands(s.instruction), func(o string) bool { return o[0] == '%' })
}

func (s site) readsCommand() bool {
	return s.isSharedWordLoad() && slices.Contains(s.in.comparands(s.instruction), fmt.Sprint(status.Trap))
}

// needsNoBarrier holds where a release covers one thread's own stores, and in conclude, whose caller has the barrier.
func (s site) needsNoBarrier() bool {
	return s.in.name == gpu.KernelArrive.Name() || strings.Contains(s.in.name, "negotiate") || strings.Contains(s.in.name, "conclude")
}

func (s site) isAcquire() bool   { return s.is("ld", "acquire") }
func (s site) isFullFence() bool { return s.is("fence", "sc") }

// followsBarrier reports whether, on every path here, the block has met in a barrier since its last store or call.
func (s site) followsBarrier() bool {
	isSeen := map[int]bool{}
	for open := s.in.predecessors(s.index); len(open) > 0; open = open[1:] {
		i := open[0]
		if i < 0 {
			return false
		}
		earlier := site{s.in.code[i], s.in, i}
		if earlier.is("st") && earlier.isAccess() || earlier.is("multimem.st") || earlier.is("call") {
			return false
		}
		if !isSeen[i] && (!earlier.isBlockBarrier() || earlier.isGuarded) {
			isSeen[i], open = true, append(open, s.in.predecessors(i)...)
		}
	}
	return true
}

// countsFinishedBlock relies on the counter being the first word of the State, whose address starts the parameter.
func (s site) countsFinishedBlock() bool {
	return s.is("red", "release", "gpu", "add", "u32") && s.operands[1] == "1" &&
		(s.in.origin(s.operands[0], 0) == "["+s.in.name+"_param_0+0]+0" || s.in.name == gpu.KernelWave.Name())
}

// fault says what is wrong with an instruction, if anything.
func (s site) fault() string {
	switch {
	case s.is("atom") || s.is("multimem.red") || s.is("red"):
		if !s.countsFinishedBlock() && !s.has("shared") {
			return "an atomic that does not count a finished block"
		}
	case s.isFloatArithmetic():
		// The assembler may fuse what names no rounding.
		if s.is("fma") || s.is("mad") || !s.has("rn") {
			return "arithmetic that is or may be fused"
		}
	case s.isAccess() && s.isWritten && s.has("u64"), s.is("multimem"), s.is("membar"), s.is("fence") && !s.isAliasFence():
		if !s.has("sys") {
			return "not at system scope"
		} else if s.readsFlag() && !s.has("acquire") {
			return "a flag is read without acquire"
		} else if s.isRelease() && !s.needsNoBarrier() && !s.followsBarrier() {
			return "a release that follows no block barrier"
		}
	}
	return ""
}

func sitesOf(functions []*function, holds func(site) bool) (sites []site) {
	for _, f := range functions {
		for i, in := range f.code {
			if s := (site{in, f, i}); holds(s) {
				sites = append(sites, s)
			}
		}
	}
	return sites
}

// needs returns what a kernel cannot do without.
func needs(kernel gpu.Kernel) map[string]func(site) bool {
	switch kernel {
	case gpu.KernelUpload:
		return nil
	case gpu.KernelArrive:
		return map[string]func(site) bool{"a release": site.isRelease, "an acquire": site.isAcquire, "the turnstile's fence": site.isFullFence}
	}
	all := map[string]func(site) bool{
		"LL's load": site.isLineLoad, "LL's store": site.isLineStore,
		"the read of the abort record": site.readsCommand, "the count of finished blocks": site.countsFinishedBlock,
	}
	if kernel == gpu.KernelRun || kernel == gpu.KernelExchange {
		all["a release"], all["Simple's acquire"] = site.isRelease, site.readsFlag
	}
	if kernel == gpu.KernelRun {
		all["multicast's alias fence"] = site.isAliasFence
	}
	return all
}

func (m ptx) faultsOf(kernel gpu.Kernel) (faults []string) {
	functions := m.reach(m[kernel.Name()])
	for _, s := range sitesOf(functions, func(s site) bool { return s.fault() != "" }) {
		faults = append(faults, fmt.Sprintf("line %d, %s: %s", s.line, s.opcode, s.fault()))
	}
	for name, holds := range needs(kernel) {
		if len(sitesOf(functions, holds)) == 0 {
			faults = append(faults, "it lacks "+name)
		}
	}
	return faults
}

func TestKernelsOrderTheirAccesses(t *testing.T) {
	module, known := loadPTX(t), map[string]bool{}
	for kernel := range gpu.Kernels {
		if known[kernel.Name()] = true; module[kernel.Name()] == nil {
			t.Fatalf("the PTX lacks %s", kernel.Name())
		}
		for _, fault := range module.faultsOf(kernel) {
			t.Errorf("%s: %s", kernel.Name(), fault)
		}
	}
	for name, f := range module {
		if f.isKernel && !known[name] {
			t.Errorf("%s is not a gpu.Kernel, and so goes unchecked", name)
		}
	}
}

// weakening replaces a part of the opcode of one instruction of a kind, or of all.
type weakening struct {
	name     string
	kind     func(site) bool
	isOfAll  bool
	old, new string
	want     string
}

var weakenings = []weakening{
	{"release at GPU scope", site.isRelease, false, ".sys", ".gpu", "system scope"},
	{"relaxed for release", site.isRelease, true, ".release", ".relaxed", "lacks a release"},
	{"warp barriers", func(s site) bool { return s.isBlockBarrier() && s.has("red") }, true, "bar.", "bar.warp.", "follows no block barrier"},
	{"acquire at GPU scope", site.readsFlag, false, ".sys", ".gpu", "system scope"},
	{"relaxed for acquire", site.readsFlag, false, ".acquire", ".relaxed", "without acquire"},
	{"weak load of a line", site.isLineLoad, false, ".relaxed.sys", "", "system scope"},
	{"load of a line at GPU scope", site.isLineLoad, false, ".sys", ".gpu", "system scope"},
	{"lines loaded in 32-bit words", site.isLineLoad, true, ".v2.u64", ".v4.u32", "lacks LL's load"},
	{"weak store of a line", site.isLineStore, false, ".relaxed.sys", "", "system scope"},
	{"lines stored in 32-bit words", site.isLineStore, true, ".v2.u64", ".v4.u32", "lacks LL's store"},
	{"cached abort record", site.readsCommand, false, ".relaxed.sys", ".nc", "system scope"},
	{"abort record unread", site.readsCommand, true, "ld.", "mov.", "lacks the read of the abort record"},
	{"fence at GPU scope", func(s site) bool { return s.is("fence", "sys") }, false, ".sys", ".gpu", "system scope"},
	{"turnstile's fence not sequential", func(s site) bool { return s.isFullFence() && s.in.name == gpu.KernelArrive.Name() }, true, ".sc", ".acq_rel", "lacks the turnstile's fence"},
	{"multicast at GPU scope", func(s site) bool { return s.is("multimem") }, false, ".sys", ".gpu", "system scope"},
	{"fused", func(s site) bool { return s.is("add", "rn") }, false, "add.", "fma.", "fused"},
	{"fusible", site.isFloatArithmetic, false, ".rn", "", "fused"},
	{"atomic for a flag", site.isRelease, false, "st.", "atom.exch.", "an atomic"},
	{"count on a peer", site.isRelease, false, "st.release.sys.global.u64", "red.release.gpu.global.add.u32", "an atomic"},
	{"relaxed count", site.countsFinishedBlock, false, ".release", ".relaxed", "an atomic"},
}

func TestWeakenedKernelsAreFound(t *testing.T) {
	module, random := loadPTX(t), rand.New(rand.NewPCG(1, 0))
	for _, w := range weakenings {
		isPlanted := false
		for kernel := range gpu.Kernels {
			sites := sitesOf(module.reach(module[kernel.Name()]), w.kind)
			if len(sites) == 0 || strings.Contains(w.want, "barrier") && needs(kernel)["a release"] == nil {
				continue
			}
			if !w.isOfAll {
				sites = sites[random.IntN(len(sites)):][:1]
			}
			var opcodes []string
			for _, s := range sites {
				opcodes, s.opcode = append(opcodes, s.opcode), strings.Replace(s.opcode, w.old, w.new, 1)
			}
			if faults := strings.Join(module.faultsOf(kernel), "; "); !strings.Contains(faults, w.want) {
				t.Errorf("%s, from line %d of %s, gives %q, want %q", w.name, sites[0].line, kernel.Name(), faults, w.want)
			}
			for i, s := range sites {
				s.opcode = opcodes[i]
			}
			isPlanted = true
		}
		if !isPlanted {
			t.Errorf("%s: no kernel has such an instruction", w.name)
		}
	}
}
