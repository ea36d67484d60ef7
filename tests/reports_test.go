package tests

// Each test here is a problem that users of NCCL or of a replacement have reported.

import (
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tutti/client/nccl"
	"tutti/client/oracle"
	"tutti/client/platform"
	"tutti/core/coll"
)

// A replay makes no library call, so the protocol's state must advance on the device.
func TestReplaysMixWithCalls(t *testing.T) {
	needGPU(t, "graphs")
	setup{ranks: 2}.runEach(t, bothLayouts, func(r *rank) {
		c := r.connect()
		replayed, eager := c.floats(coll.AllReduce, 256), c.floats(coll.AllReduce, 256)
		graph := c.capture(c.stream, platform.CaptureGlobal, func() { issue(replayed) })
		for i := range scaled(1000, 20) {
			replayed.refill()
			check(graph.Launch(c.stream))
			if i%3 == 0 {
				perform(eager)
				eager.refill()
			}
			verify(replayed)
		}
		c.discard(graph)
	})
}

func TestEmptySendsInAllToAll(t *testing.T) {
	setup{ranks: several()}.run(t, func(r *rank) {
		c := r.connect()
		var tasks []*task
		for peer := range c.size {
			bytes := 5000
			if c.rank == 1 || peer == 1 {
				bytes = 0
			}
			tasks = append(tasks, c.transfer(coll.Send, peer, bytes, 1), c.transfer(coll.Recv, peer, bytes, 1))
		}
		performGroup(tasks...)
		c.exercise()
	})
}

// sharedMemoryFiles lists what this process maps or holds open under /dev/shm, unlinked or not.
func sharedMemoryFiles() []string {
	held := string(must(os.ReadFile("/proc/self/maps")))
	for _, descriptor := range must(filepath.Glob("/proc/self/fd/*")) {
		target, _ := os.Readlink(descriptor) // the one that read the folder is closed by now
		held += target + "\n"
	}
	return slices.DeleteFunc(regexp.MustCompile(`/dev/shm/\S+`).FindAllString(held, -1), func(path string) bool {
		return strings.HasPrefix(path, "/dev/shm/cuda") // the driver's own
	})
}

func TestDevShmIsNotUsed(t *testing.T) {
	bytes := scaled(64<<20, 1<<20)
	setup{ranks: 4, layout: processes, env: []string{"NCCL_P2P_DISABLE=1"}, arena: 2*bytes + 4096}.run(t, func(r *rank) {
		perform(r.connect().floats(coll.AllReduce, bytes/4))
		if files := sharedMemoryFiles(); len(files) > 0 {
			failf("uses %v", files)
		}
	})
}

func TestDevShmIsFull(t *testing.T) {
	if machine.MPS {
		t.Skip("MPS itself needs the real /dev/shm")
	}
	t.Parallel()
	const mount = "mount -t tmpfs -o size=4k tmpfs /dev/shm"
	private := []string{"--user", "--map-root-user", "--mount", "sh", "-ec"}
	if output, err := tryProgram(t, nil, "unshare", append(private, mount)...); err != nil {
		t.Skipf("cannot make a private /dev/shm: %v: %s", err, output)
	}
	script := mount + `; head -c 4096 /dev/zero >/dev/shm/filler; "$0" -test.v -test.short=$1 -test.run=TestDevShmIsNotUsed
		echo left: $(ls /dev/shm | grep -v ^cuda)`
	short := strconv.FormatBool(testing.Short())
	output := runProgram(t, nil, "unshare", append(private, script, must(os.Executable()), short)...)
	wantMatches(t, output, "^--- PASS: TestDevShmIsNotUsed", "^left: filler$")
}

// The large size asks for as many blocks as the library will give a rank.
func TestRanksShareOneDevice(t *testing.T) {
	bytes := scaled(16<<20, 256<<10)
	setup{ranks: 8}.runEach(t, bothLayouts, func(r *rank) {
		r.eachSize([]int{2, 4, 8}, func(c *comm) {
			c.expectIdentity()
			perform(c.floats(coll.AllReduce, 256), c.floats(coll.AllReduce, bytes/4))
			c.recycle()
			performGroup(c.ring(bytes))
			c.recycle()
		})
	})
}

// reduceValues all-reduces a repeating input at a small and a large size, and wants a repeating result.
func (c *comm) reduceValues(datatype coll.Type, op coll.Op, input, want []uint64) {
	for _, count := range []int{200, scaled(1<<20, 1<<16)} {
		c.team.Note("%v of %d %v", op, count, datatype)
		buffer := c.take(count * datatype.Size())
		c.write(buffer, oracle.Repeat(datatype, count, input...))
		check(c.Issue(nccl.Move{
			Kind: coll.AllReduce, Send: buffer, Recv: buffer, Count: count, Type: int32(datatype), Op: int32(op), Stream: c.stream,
		}))
		c.sync(c.stream)
		c.expect([]any{op, count, datatype}, buffer, oracle.Repeat(datatype, count, slices.Repeat(want, 256)...))
		c.recycle()
	}
}

func TestSmallFloatsAreSummedInFloat32(t *testing.T) {
	const bf16One, bf16Of256, bf16Of264 = 0x3f80, 0x4380, 0x4384
	const fp16Largest, fp16Smallest = 0x7bff, 0x0001
	setup{ranks: 10, env: bitForBit()}.run(t, func(r *rank) {
		r.eachSize([]int{8}, func(c *comm) {
			input := slices.Repeat([]uint64{bf16One}, 8)
			input[c.rank] = bf16Of256
			c.reduceValues(coll.Bfloat16, coll.Sum, input, []uint64{bf16Of264}) // 263, rounded once
		})
		r.eachSize([]int{10}, func(c *comm) { // an average must neither overflow...
			c.reduceValues(coll.Float16, coll.Avg, []uint64{fp16Largest}, []uint64{fp16Largest})
		})
		r.eachSize([]int{4}, func(c *comm) { // ...nor underflow
			c.reduceValues(coll.Float16, coll.Avg, []uint64{fp16Smallest}, []uint64{fp16Smallest})
		})
	})
}

func permutations(values []float64) [][]float64 {
	if len(values) == 1 {
		return [][]float64{values}
	}
	var all [][]float64
	for i, last := range values {
		for _, rest := range permutations(slices.Concat(values[:i], values[i+1:])) {
			all = append(all, append(rest, last))
		}
	}
	return all
}

func TestMinAndMaxSkipNaN(t *testing.T) {
	setup{ranks: 4}.run(t, func(r *rank) {
		c := r.connect()
		for datatype := coll.Float16; datatype < coll.Types; datatype++ {
			nan := oracle.Encode(datatype, math.NaN())
			input, smallest, largest := []uint64{nan}, []uint64{nan}, []uint64{nan}
			for _, values := range permutations([]float64{1, math.NaN(), 3, 4}) {
				input = append(input, oracle.Encode(datatype, values[c.rank]))
				smallest, largest = append(smallest, oracle.Encode(datatype, 1)), append(largest, oracle.Encode(datatype, 4))
			}
			c.reduceValues(datatype, coll.Min, input, smallest)
			c.reduceValues(datatype, coll.Max, input, largest)
		}
	})
}

func TestOffsetsDifferByRank(t *testing.T) {
	setup{ranks: several()}.run(t, func(r *rank) {
		c := r.connect()
		for _, count := range []int{1, 7, scaled(1<<22, 1<<15) + 1} {
			for offset := range 8 {
				spec := c.plain(coll.AllReduce, coll.Bfloat16, count)
				spec.sendOffset, spec.recvOffset = (offset+c.rank)%8, (3*offset+5*c.rank)%8
				perform(c.prepare(spec))
				c.recycle()
			}
		}
	})
}

// The reference is the one that the GPU must match too.
func TestHostRanksNeedNoDriver(t *testing.T) {
	setup{ranks: 3, layout: processes, onHost: true}.run(t, func(r *rank) {
		newGenerator(r.connect(), 300).sweep(coll.AllReduce)
		if strings.Contains(string(must(os.ReadFile("/proc/self/maps"))), "libcuda") {
			failf("the CUDA driver was loaded")
		}
	})
}
