package msccl

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"tutti/core/coll"
	"tutti/graph/msccl/msccltest"
	"tutti/graph/plan"
)

const publicFiles = "../../../shared/data/msccl"

func compile(text string) (*Algorithm, error) {
	f, err := Read(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	return f.Compile()
}

func textOf(t testing.TB, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func mustCompile(t *testing.T, text string) *Algorithm {
	t.Helper()
	a, err := compile(text)
	if err != nil {
		t.Fatalf("%v, in\n%.3000s", err, text)
	}
	return a
}

func TestPublicFiles(t *testing.T) {
	paths := msccltest.Public(publicFiles)
	if paths == nil {
		t.Skip("needs the public files")
	}
	for _, path := range paths {
		start := time.Now()
		a := mustCompile(t, textOf(t, path))
		t.Logf("%s: %d plans of %d chunks, %d steps, %d cells, in %v", filepath.Base(path), len(a.Plans), a.Plans[0].Split, len(a.Plans[0].Parts[0].Steps), a.Plans[0].Cells, time.Since(start))
		if !a.SameBits() {
			t.Errorf("%s: ranks may get different bits", path)
		}
	}
	if _, err := compile(textOf(t, filepath.Join(publicFiles, msccltest.WrongName))); !errors.Is(err, plan.ErrRace) {
		t.Errorf("%s gives %v", msccltest.WrongName, err)
	}
}

func TestPlansKeepTheRoutes(t *testing.T) {
	for name, want := range map[string]string{
		"ring": `rank 0
  in[2] -> rank1
  in[1] + rank2 -> rank1
  in[0] + rank2 -> out[0], rank1
  rank2 -> out[2], rank1
  rank2 -> out[1]
`,
		"pairs": `rank 0
  in[1] -> rank1 | in[2] -> rank2
  in[0] + rank1 + rank2 -> out[0]
`,
	} {
		if a := mustCompile(t, msccltest.Own(name)); len(a.Plans) != 1 || !strings.HasPrefix(a.Plans[0].String(), want) {
			t.Errorf("%s gives %d plans, and first\n%v", name, len(a.Plans), a.Plans[0])
		}
	}
}

// Whatever a right file does, its plans pass the verifier. Between them they use all that a plan has for files.
func TestRandomFilesBecomePlans(t *testing.T) {
	random, seen := rand.New(rand.NewPCG(1, 2)), ""
	for i := range 240 {
		ranks := 2 + random.IntN(4)
		kind, root := coll.Kind(i%8), random.IntN(ranks)
		file := msccltest.Random(random, kind, ranks, root, 1+random.IntN(6))
		if i%3 == 0 {
			file = msccltest.RandomCustom(random, ranks, 1+random.IntN(12))
		}
		a := mustCompile(t, file.String())
		if !a.IsCustom && kind.Rooted() && a.Root != root {
			t.Errorf("the root of a %v is taken to be %d, not %d", kind, a.Root, root)
		}
		seen += a.Plans[0].String()
	}
	for _, feature := range []string{`scratch\[\d+\] \+`, `held\[\d+\] \+`, `scaled`, `out\[\d+\] ->`, `in\[\d+\] -> scratch`} {
		if !regexp.MustCompile(feature).MatchString(seen) {
			t.Errorf("no plan has %s", feature)
		}
	}
}

func TestWideFilesFitTheSteps(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	mustCompile(t, msccltest.Random(random, coll.AlltoAll, 40, 0, 1).String())
	mustCompile(t, msccltest.RandomCustom(random, 3, 80).String())
}

func TestFaultsNameTheirStep(t *testing.T) {
	for _, c := range []struct{ file, old, new, want string }{
		{"ring", `type="rrs" srcbuf="i" srcoff="2"`, `type="rrs" srcbuf="i" srcoff="1"`, `^in place: GPU 0, block 0, step 1 \(rrs, line 6\): wrong result: it reduces i\[2\] of GPU 2 with i\[1\] of GPU 0$`},
		{"ring", `type="rrcs"`, `type="rcs"`, `GPU 0, block 0, step 2 .*it leaves i\[1\] reduced over GPUs \[1 2\] in o\[1\], which should hold .* \[0 1 2\]`},
		{"ring", `type="rrcs"`, `type="rrs"`, `GPU 0: wrong result: no step writes o\[1\]`},
		{"ring", `srcoff="0"`, `srcoff="3"`, `^GPU 0, block 0, step 0: line 5: .*out of bounds: it reaches i\[3\], in a buffer of 3 chunks`},
		{"ring", `type="r" `, `type="nop" `, `^GPU 2, block 0, step 3 .*deadlock: GPU 0 never receives its message on channel 0`},
		{"ring", `type="s" `, `type="ra" `, `^GPU 0, block 0, step 0: .*type is "ra", not one of`},
		{"ring", `send="1"`, `send="-1"`, `^GPU 0, block 0, step 0: .*no peer`},
		{"ring", `send="1"`, `send="0"`, `^GPU 0, block 0: .*its own GPU`},
		{"ring", `s="4"`, `s="3"`, `^GPU 0, block 0: line 9: .*s is 3, as on line 8`},
		{"ring", `cnt="1"`, `cnt="2"`, `^GPU 1, block 0, step 1 .*it takes 1 chunks, but GPU 0, block 0, step 0 .* sends 2`},
		{"ring", `outofplace="0"`, `outofplace="1"`, `^GPU 0: wrong result: no step writes o\[0\]`},
		{"ring", `ngpus="3"`, `ngpus="4"`, `there is no GPU 3`},
		{"ring", `minBytes="1024"`, `minBytes="5000"`, `above the maximum`},
		{"ring", `coll="allreduce"`, `coll="broadcast"`, `GPU ., block 0, step 1 .*no operator`},
		{"pairs", `depid="0" deps="1"`, `depid="-1" deps="-1"`, `^GPU 0, block 2, step 2 .*race: nothing orders its use of s\[0\] with that of GPU 0, block 0, step 1`},
		{"pairs", `hasdep="1"`, `hasdep="0"`, `^GPU 0, block 2, step 1 .*deadlock: it waits for step 1 of block 0`},
		{"pairs", `depid="-1" deps="-1" hasdep="0"`, `depid="0" deps="1" hasdep="0"`, `^GPU 0, block 0, step 0 .*deadlock: it waits for the signal of GPU 0, block 0, step 1`},
		{"pairs", `<tb id="1" send="2"`, `<tb id="1" send="1"`, `^GPU 0, block 1, step 0 .*race: block 0 also uses channel 0`},
		{"pairs", `type="cpy"`, `type="nop"`, `^GPU 0, block 2, step 2 .*it reads o\[0\], which nothing has written`},
		{"pairs", `nchunksperloop="3"`, `nchunksperloop="4"`, `3 GPUs cannot share`},
		{"shift", `srcoff="0" dstbuf="o" dstoff="0" cnt="2" depid="-1" deps="-1" hasdep="0"/>
    </tb>
  </gpu>
  <gpu id="2"`, `srcoff="0" dstbuf="i" dstoff="0" cnt="2" depid="-1" deps="-1" hasdep="0"/></tb></gpu><gpu id="2"`, `^GPU 1, block 0, step 1 .*writes the input`},
	} {
		text := msccltest.Own(c.file)
		if _, err := compile(strings.Replace(text, c.old, c.new, 1)); err == nil || !regexp.MustCompile(c.want).MatchString(err.Error()) {
			t.Errorf("%s with %s gives %v, want %s", c.file, c.new, err, c.want)
		}
	}
}

func TestConnectionsHoldAsMuchAsWhereFilesComeFrom(t *testing.T) {
	exchange := func(protocol string, messages int) string {
		a := msccltest.Algo{Protocol: protocol, Coll: "custom", Ranks: 2, Chunks: 1, OutOfPlace: 1}
		for rank := range 2 {
			b := msccltest.Block{Send: 1 - rank, Recv: 1 - rank}
			for i := range 2 * messages {
				b.Steps = append(b.Steps, msccltest.Step{Index: i, Type: []string{"s", "r"}[i/messages], SrcBuffer: "i", DstBuffer: "o", Count: 1, DepID: -1})
			}
			a.GPUs = append(a.GPUs, msccltest.GPU{ID: rank, Inputs: 1, Outputs: 1, Blocks: []msccltest.Block{b}})
		}
		return a.String()
	}
	for protocol, depth := range map[string]int{"Simple": 2, "LL": 8} {
		mustCompile(t, exchange(protocol, depth))
		_, err := compile(exchange(protocol, depth+1))
		if fault, _ := errors.AsType[*Fault](err); !errors.Is(err, plan.ErrDeadlock) || len(fault.Trail) != 2 {
			t.Errorf("%d messages of %s give %v", depth+1, protocol, err)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := msccltest.Own("ring")
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	want := mustCompile(t, clean).Digest
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(clean, "\n", " \r\n\r\n"), string(wide), `<?xml version="1.0" encoding="ISO-8859-1"?>` + clean,
		strings.ReplaceAll(clean, `"`, `'`), strings.ReplaceAll(clean, `="`, ` = " `), strings.ReplaceAll(clean, "\n", ""),
		strings.NewReplacer("allreduce", "AllReduce", "LL128", "ll128", `"rrs"`, `"RRS"`, "minBytes", "minbytes", "<step", "<Step").Replace(clean),
		strings.ReplaceAll(clean, "</tb>", `<note about="this"/></tb>`),
	} {
		if mustCompile(t, text).Digest != want {
			t.Errorf("this is read differently:\n%.400q", text)
		}
	}
}

func TestLimitsAreMetQuickly(t *testing.T) {
	many := msccltest.Algo{Protocol: "LL", Coll: "custom", Ranks: 2, Chunks: 1, OutOfPlace: 1, GPUs: []msccltest.GPU{{Inputs: maxChunks, Outputs: maxChunks}, {ID: 1}}}
	withBlocks := func(blocks, count int) string {
		many.GPUs[0].Blocks = nil
		for id := range blocks {
			step := msccltest.Step{Type: "cpy", SrcBuffer: "i", DstBuffer: "o", Count: count, DepID: -1}
			many.GPUs[0].Blocks = append(many.GPUs[0].Blocks, msccltest.Block{ID: id, Send: -1, Recv: -1, Channel: -1, Steps: []msccltest.Step{step}})
		}
		return many.String()
	}
	for want, text := range map[string]string{
		"larger than 16 MiB":       "<algo>" + strings.Repeat(" ", maxBytes),
		"nested more than":         "<algo>" + strings.Repeat("<gpu>", 100),
		"from 2 to 1024":           strings.Replace(msccltest.Own("ring"), `ngpus="3"`, `ngpus="99999"`, 1),
		"GPU 0: .* from 0 to 1023": withBlocks(maxBlocks+1, 1),
		"block 8, .* moves more":   withBlocks(9, maxChunks),
	} {
		if _, err := compile(text); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// A file is refused for a fault of its own, and never because its plans fail the verifier.
func FuzzCompile(f *testing.F) {
	random := rand.New(rand.NewPCG(5, 6))
	for _, name := range []string{"ring", "pairs", "shift"} {
		f.Add(msccltest.Own(name), uint64(0))
	}
	for kind := range coll.Collectives {
		f.Add(msccltest.Random(random, kind, 2, 1, 1).String(), uint64(kind))
	}
	f.Fuzz(func(t *testing.T, text string, seed uint64) {
		for range seed % 4 {
			if strings.Count(text, "\n") > 1 && strings.Contains(text, `<algo `) && strings.Contains(text, ` cnt="1"`) {
				text, _ = msccltest.Mutate(rand.New(rand.NewPCG(seed, uint64(len(text)))), text)
			}
		}
		if _, err := compile(text); err != nil && strings.Contains(err.Error(), "made a plan") && !errors.Is(err, errTooLarge) {
			t.Fatal(err)
		}
	})
}
