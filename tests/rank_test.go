package tests

import (
	"cmp"
	"math"
	"os"
	"strings"
	"sync/atomic"
	"unsafe"

	"tutti/client/job"
	"tutti/client/native"
	"tutti/client/nccl"
	"tutti/client/oracle"
	"tutti/client/platform"
)

// seat is one rank's share of a device. All of it is allocated up front, because allocating could
// wait for the kernel of a rank on another thread.
type seat struct {
	device       platform.Device
	gpu          *platform.GPU // nil on host memory
	stream, side platform.Stream
	stager       *oracle.Stager
	gate         *atomic.Uint32 // pinned; the number of holds that were released
	arena        uintptr
	size, used   int
}

const defaultArena = 64 << 20

func newSeat(index, arena int) *seat {
	s := &seat{device: must(platform.Open(index)), size: cmp.Or(arena, defaultArena)}
	s.gpu, _ = s.device.(*platform.GPU)
	s.stream, s.side = must(s.device.NewStream()), must(s.device.NewStream())
	s.stager = must(oracle.NewStager(s.device, s.stream))
	s.gate = (*atomic.Uint32)(unsafe.Pointer(&must(s.device.AllocPinned(4096))[0]))
	s.gate.Store(0)
	s.arena = must(s.device.Alloc(s.size))
	return s
}

// bind makes the seat's GPU the thread's current one.
func (s *seat) bind() {
	if s.gpu != nil {
		check(s.gpu.MakeCurrent())
	}
}

// take returns device memory, aligned to 256 bytes, that lasts until recycle.
func (s *seat) take(size int) uintptr {
	address := s.arena + uintptr(s.used)
	if s.used += (size + 255) &^ 255; s.used > s.size {
		failf("the test needs more than its %d bytes of device memory", s.size)
	}
	return address
}

func (s *seat) recycle() { s.used = 0 }

func (s *seat) write(address uintptr, stripes ...oracle.Stripe) {
	s.bind()
	check(s.stager.Write(address, stripes...))
}

func (s *seat) expect(what any, address uintptr, stripes ...oracle.Stripe) {
	s.bind()
	if err := s.stager.Compare(address, stripes...); err != nil {
		failf("%v: %v", what, err)
	}
}

func (s *seat) sync(stream platform.Stream) {
	s.bind()
	check(s.device.Sync(stream))
}

// hold stops a GPU stream until release.
func (s *seat) hold(stream platform.Stream) {
	check(s.gpu.Hold(stream, native.Address(s.gate), s.gate.Load()+1))
}

func (s *seat) release() { s.gate.Add(1) }

// rank is what the body of a job works with.
type rank struct {
	job.Rank
	*seat
	lib   *nccl.Library
	comms []*comm
}

// comm is one rank's communicator.
type comm struct {
	nccl.Comm
	*seat
	lib        *nccl.Library
	team       job.Rank // the ranks of the job that take part in its captures
	rank, size int
	calls      uint64 // gives each call a seed that all ranks share
	ended      bool
	// pass is set where one thread acts for all ranks. It returns when each of the others has had a turn.
	pass func()
}

// adopt has a communicator aborted if the job fails, and destroyed if it is left at the end.
func (r *rank) adopt(handle nccl.Comm, rank, size int) *comm {
	c := &comm{Comm: handle, seat: r.seat, lib: r.lib, team: r.Rank, rank: rank, size: size}
	r.comms = append(r.comms, c)
	r.OnStop(func() {
		c.gate.Add(1)
		_ = handle.Abort()
	})
	return c
}

// connect makes a communicator of the whole job.
func (r *rank) connect() *comm { return r.connectFirst(r.Size) }

// connectFirst makes a communicator of the job's first ranks, which alone call it.
func (r *rank) connectFirst(size int) *comm {
	team := r.Among(size)
	team.Note("init of %d ranks", size)
	c := r.adopt(must(r.lib.InitRank(size, must(team.FromFirst(r.lib.UniqueID)), r.Index, 0)), r.Index, size)
	c.team = team
	return c
}

// eachSize runs body on communicators of the job's first ranks, one size after another.
func (r *rank) eachSize(sizes []int, body func(*comm)) {
	for _, size := range sizes {
		if r.Index < size {
			c := r.connectFirst(size)
			body(c)
			c.destroy()
		}
		r.Barrier()
	}
}

// setenv sets variables, each given as NAME=VALUE, for the communicators that all ranks make next.
func (r *rank) setenv(settings ...string) {
	r.Barrier()
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		check(os.Setenv(name, value))
	}
	r.Barrier()
}

func (r *rank) sharedID() nccl.UniqueID { return must(r.FromFirst(r.lib.UniqueID)) }

func (c *comm) destroy() {
	c.ended = true
	check(c.Destroy())
}

func (c *comm) abort() {
	c.ended = true
	check(c.Abort())
}

// settle waits until a call on a non-blocking communicator is no longer in progress.
func (c *comm) settle(err error) error {
	eventually(func() bool {
		if nccl.ResultOf(err) == nccl.InProgress {
			err = c.AsyncError()
		}
		return nccl.ResultOf(err) != nccl.InProgress
	})
	return err
}

func (c *comm) expectIdentity() {
	equal("ncclCommCount", must(c.Query("ncclCommCount")), c.size)
	equal("ncclCommUserRank", must(c.Query("ncclCommUserRank")), c.rank)
	if device := must(c.Query("ncclCommCuDevice")); c.gpu != nil {
		equal("ncclCommCuDevice", device, c.gpu.Ordinal)
	}
	check(c.AsyncError())
}

// grouped runs body between ncclGroupStart and ncclGroupEnd.
func grouped(lib *nccl.Library, body func()) error {
	check(lib.GroupStart())
	body()
	return lib.GroupEnd()
}

// config is ncclConfig_t with the fields of 2.17, and room for those of any later release.
type config struct {
	size                                       uint64
	magic, version                             uint32
	blocking, cgaClusterSize, minCTAs, maxCTAs int32
	later                                      [168]byte
}

const unset = math.MinInt32

// newConfig returns, in C memory, what a header's NCCL_CONFIG_INITIALIZER gives. Bytes that are no
// field of that release hold rubbish.
func newConfig(version uint32, size, fieldsEnd int) *config {
	c := native.New(config{size: uint64(size), magic: 0xcafebeef, version: version})
	words := unsafe.Slice((*int32)(unsafe.Pointer(c)), unsafe.Sizeof(*c)/4)
	for offset := 16; offset < 4*len(words); offset += 4 {
		switch isPointer := offset/8 == 4 || offset/8 == 6; { // netName and commName
		case offset >= fieldsEnd:
			words[offset/4] = -7
		case !isPointer:
			words[offset/4] = unset
		}
	}
	return c
}

func nonBlocking() uintptr {
	c := newConfig(22809, 80, 80)
	c.blocking = 0
	return native.Address(c)
}

// startInit begins a non-blocking init.
func (r *rank) startInit(id nccl.UniqueID, config uintptr) *comm {
	handle, err := r.lib.InitRank(r.Size, id, r.Index, config)
	if nccl.ResultOf(err) != nccl.InProgress {
		check(err)
	}
	if handle.Handle() == 0 {
		failf("a non-blocking init gave no handle")
	}
	return r.adopt(handle, r.Index, r.Size)
}

func (c *comm) finishInit() {
	check(c.settle(c.AsyncError()))
	c.expectIdentity()
}
