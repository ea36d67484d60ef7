package tests

// Algorithm files, run through mscclRunAlgo.

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tutti/client/nccl"
	"tutti/client/oracle"
	"tutti/client/platform"
	"tutti/core/coll"
	"tutti/graph/msccl/msccltest"
)

var (
	mutants     = flag.Int("mutants", 15, "the mutations of each public algorithm file")
	randomFiles = flag.Int("algorithms", 3, "the random algorithm files for each collective")
)

// file is a loaded algorithm file. Only a custom one has its GPUs.
type file struct {
	msccltest.Algo
	handle   int32
	kind     coll.Kind
	root     int
	isCustom bool
}

// keep writes a file in the job's directory.
func keep(name, text string) string {
	path := filepath.Join(os.TempDir(), name)
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func headerOf(text string) msccltest.Algo {
	return msccltest.Parse(text[:strings.Index(text, "<gpu")] + "</algo>")
}

func (c *comm) load(path string) file {
	c.team.Note("loading %s", path)
	text := string(must(os.ReadFile(path)))
	f := file{Algo: headerOf(text), handle: must(c.lib.LoadAlgo(path, c.rank))}
	var isKnown bool
	if f.kind, isKnown = f.Kind(); !isKnown {
		f.Algo, f.isCustom = msccltest.Parse(text), true
	}
	return f
}

func (c *comm) loadText(text string) file { return c.load(keep(fmt.Sprint("of rank ", c.rank), text)) }

// spec describes a call of a file that is not custom.
func (f file) spec(c *comm, datatype coll.Type, op coll.Op, count int, inPlace bool) call {
	spec := c.plain(f.kind, datatype, count)
	if spec.Root, spec.AnyOrder, spec.inPlace, spec.residence = f.root, true, inPlace, nccl.ScalarHostImmediate; f.kind.Reduces() {
		spec.Op = op
	}
	return spec
}

func (f file) issue(t *task, stream platform.Stream) {
	c, m := t.comm, t.move(stream)
	c.team.Note("%v by a file of %s", t, f.Protocol)
	if t.Op == coll.PreMulSum {
		m.Op = t.createOp()
		defer func() { check(c.DestroyOp(m.Op)) }()
	}
	check(c.RunAlgo(m, f.handle))
}

// perform runs a call, and on a GPU also its graph.
func (f file) perform(c *comm, spec call) {
	work := c.prepare(spec)
	f.issue(work, c.stream)
	if verify(work); c.gpu != nil {
		c.replay(0, func() { f.issue(work, c.stream) }, work)
	}
	c.recycle()
}

// performCustom sums chunks of some elements, and compares them with what the file's own rules give.
func (f file) performCustom(c *comm, elements int, inPlace bool) {
	c.team.Note("a custom collective with chunks of %d, in place %v", elements, inPlace)
	stripe := func(value uint64) oracle.Stripe {
		return oracle.Repeat(coll.Uint64, elements, value, 3*value, 5*value, 7*value, 9*value, 11*value, 13*value)
	}
	g, results := f.GPUs[c.rank], f.Interpret(rand.New(rand.NewPCG(*seed, uint64(c.rank))))
	var before, after []oracle.Stripe
	for chunk := range max(g.Inputs, g.Outputs) + 1 {
		before = append(before, stripe(msccltest.Input(c.rank, chunk)))
		if result, isWritten := results[[2]int{c.rank, chunk}]; isWritten {
			after = append(after, stripe(result))
		} else {
			after = append(after, before[chunk])
		}
	}
	m := nccl.Move{Send: c.take(8 * elements * len(before)), Count: elements * f.Chunks, Type: int32(coll.Uint64), Stream: c.stream}
	if m.Recv = m.Send; !inPlace {
		m.Recv = c.take(8 * elements * len(before))
		c.write(m.Recv, before...)
	}
	c.write(m.Send, before...)
	check(c.RunAlgo(m, f.handle))
	c.sync(c.stream)
	if c.expect("the output", m.Recv, after...); !inPlace {
		c.expect("the input", m.Send, before...)
	}
	c.recycle()
}

// performSizes runs a file with one element a chunk, and then with a largest buffer of about some bytes.
func (f file) performSizes(c *comm, bytes int) {
	inputs, outputs := f.kind.Extent(c.size, true)
	counts := max(inputs, outputs)
	for i, elements := range []int{1, bytes/4/f.Chunks + 1} {
		if f.isCustom {
			f.performCustom(c, (elements+1)/2, false)
			continue
		}
		// The second placement is the one that the file does not claim.
		for _, inPlace := range []bool{f.InPlace == 1, f.InPlace != 1}[:2-i] {
			f.perform(c, f.spec(c, coll.Float32, coll.Sum, elements*f.Chunks/counts, inPlace))
		}
	}
}

// eachPublicFile runs body on a communicator of each public file's size. Those above 8 are on host memory.
func eachPublicFile(t *testing.T, onHost bool, body func(c *comm, path string)) {
	paths := msccltest.Public("../../shared/data/msccl")
	if paths == nil || testing.Short() {
		t.Skip("needs the public files, and runs without -short")
	}
	t.Parallel()
	bySize := map[int][]string{}
	for _, path := range paths {
		ranks := headerOf(string(must(os.ReadFile(path)))).Ranks
		bySize[ranks] = append(bySize[ranks], path)
	}
	for _, sizes := range [][]int{{2, 3, 4, 8}, {16, 24, 64}} {
		s := setup{ranks: sizes[len(sizes)-1], onHost: onHost, slow: true}
		if s.ranks > 8 {
			s.onHost, s.layout = true, threads
		}
		t.Run(fmt.Sprint("up to ", s.ranks), func(t *testing.T) {
			log := s.run(t, func(r *rank) {
				r.eachSize(sizes, func(c *comm) {
					for _, path := range bySize[c.size] {
						body(c, path)
					}
				})
			})
			t.Log(strings.Join(slices.DeleteFunc(strings.Split(log, "\n"), func(line string) bool { return !strings.Contains(line, ".xml") }), "\n"))
		})
	}
}

func TestPublicAlgorithmFiles(t *testing.T) {
	eachPublicFile(t, false, func(c *comm, path string) {
		// Each lane of a real GPU, too, then takes several slices.
		bytes := 1 << 20
		if c.gpu != nil && os.Getenv("TUTTI_SIM_MACHINE") == "" {
			bytes = 24 << 20
		}
		f := c.load(path)
		if f.performSizes(c, bytes); f.kind.Reduces() && !f.isCustom {
			f.perform(c, f.spec(c, coll.Int32, coll.Avg, 1001, true))
			f.perform(c, f.spec(c, coll.Bfloat16, coll.Avg, 1002, true))
			f.perform(c, f.spec(c, coll.Float16, coll.PreMulSum, 1003, true))
		}
		if c.rank == 0 {
			fmt.Println(filepath.Base(path), "is right on", c.device)
		}
	})
}

func TestMutatedAlgorithmFilesAreRefusedOrRight(t *testing.T) {
	eachPublicFile(t, true, func(c *comm, path string) {
		name := filepath.Base(path)
		if c.rank == 0 {
			text, passed := string(must(os.ReadFile(path))), 0
			for i := range *mutants {
				mutant, change := msccltest.Mutate(rand.New(rand.NewPCG(*seed, uint64(i))), text)
				c.team.Note("%s where %s", name, change)
				saved := keep(filepath.Join(name, fmt.Sprint(i, " ", change)), mutant)
				if _, err := c.lib.LoadAlgo(saved, 0); err == nil {
					passed++
				} else {
					refused(err, nccl.InvalidUsage, `GPU \d+|line \d+`)
					check(os.Remove(saved))
				}
			}
			fmt.Printf("%s: %d mutants are refused, and %d run\n", name, *mutants-passed, passed)
		}
		c.team.Barrier()
		for _, mutant := range must(filepath.Glob(filepath.Join(os.TempDir(), name, "*"))) {
			if f := c.load(mutant); f.isCustom {
				f.performCustom(c, 9, false)
			} else {
				f.perform(c, f.spec(c, coll.Int64, coll.Sum, 300, f.InPlace == 1))
			}
		}
	})
}

// These files use scratch, forward inputs, and have more routes than there are lanes.
func TestRandomAlgorithmFiles(t *testing.T) {
	setup{ranks: scaled(several()+1, 3), env: []string{"NCCL_MAX_CTAS=2"}}.run(t, func(r *rank) {
		c, random := r.connect(), rand.New(rand.NewPCG(*seed, 7))
		for round := range scaled(*randomFiles, 1) {
			for kind := range coll.Kind(scaled(int(coll.Collectives), int(coll.Broadcast))) {
				root := 0
				if kind.Rooted() {
					root = random.IntN(c.size)
				}
				f := c.loadText(msccltest.Random(random, kind, c.size, root, 1+random.IntN(5)).String())
				f.root = root
				for i, most := range []int{100, 30_000, 600_000}[:scaled(3, 2)] {
					op := []coll.Op{coll.Op(random.IntN(int(coll.Ops))), coll.Avg, coll.PreMulSum, coll.Sum}[(round+i+int(kind))%4]
					spec := f.spec(c, coll.Type(random.IntN(int(coll.Types))), op, 1+random.IntN(most)/c.size, random.IntN(2) == 0)
					spec.sendOffset, spec.recvOffset = random.IntN(2), random.IntN(2)
					f.perform(c, spec)
				}
			}
			f := c.loadText(msccltest.RandomCustom(random, c.size, 1+random.IntN(6)).String())
			f.performCustom(c, 1+random.IntN(scaled(80_000, 2000)), false)
			f.performCustom(c, 1+random.IntN(100), true)
		}
	})
}

// Each file needs more scratch than the one before, while that one's call still waits in another stream.
func TestAlgorithmFilesOnHeldStreams(t *testing.T) {
	needGPU(t, "streams")
	setup{ranks: 2, oneNode: true}.run(t, func(r *rank) {
		c, random := r.connect(), rand.New(rand.NewPCG(*seed, 8))
		var files []file
		var tasks []*task
		for _, routes := range []int{1, 2, 16} {
			f := c.loadText(msccltest.Random(random, coll.AllReduce, c.size, 0, routes).String())
			files, tasks = append(files, f), append(tasks, c.prepare(f.spec(c, coll.Float32, coll.Sum, 5000, false)))
		}
		r.Barrier()
		c.hold(c.stream)
		for i, f := range files {
			f.issue(tasks[i], []platform.Stream{c.stream, c.side}[i%2])
			check(c.lib.UnloadAlgo(f.handle))
		}
		r.Barrier()
		c.release()
		verify(tasks...)
	})
}

func TestAlgorithmCallsRefuseBadArguments(t *testing.T) {
	setup{ranks: 3}.run(t, func(r *rank) {
		c := r.connect()
		ring, shift := c.loadText(msccltest.Own("ring")), c.loadText(msccltest.Own("shift"))
		rooted := c.loadText(msccltest.Random(rand.New(rand.NewPCG(1, 1)), coll.Broadcast, 3, 2, 1).String())
		pair := c.loadText(msccltest.Random(rand.New(rand.NewPCG(1, 1)), coll.AllReduce, 2, 0, 1).String())
		work := c.prepare(ring.spec(c, coll.Float32, coll.Sum, 5, true))
		check(grouped(c.lib, func() { ring.issue(work, c.stream) }))
		verify(work)
		if r.Barrier(); r.Index == 0 {
			m := work.move(c.stream)
			refused(c.RunAlgo(m, pair.handle), nccl.InvalidUsage, "is for 2 ranks")
			refused(c.RunAlgo(m, rooted.handle), nccl.InvalidArgument, "is for root 2")
			refused(c.RunAlgo(m, shift.handle), nccl.InvalidArgument, "not a multiple of the 2 chunks")
			m.Count, m.Op = 4, int32(coll.Avg)
			refused(c.RunAlgo(m, shift.handle), nccl.InvalidArgument, "avg has no meaning")
			check(c.lib.UnloadAlgo(ring.handle))
			refused(c.RunAlgo(m, ring.handle), nccl.InvalidArgument, "not the handle")
			refused(c.lib.UnloadAlgo(ring.handle), nccl.InvalidArgument, "not the handle")
			refused(c.lib.Call("mscclLoadAlgo", 0, 0, 0), nccl.InvalidArgument, "NULL")
			_, err := c.lib.LoadAlgo("absent.xml", 0)
			refused(err, nccl.InvalidUsage, "absent.xml", "no such file")
		}
		r.Barrier()
		shift.performCustom(c, 3, false)
	})
}
