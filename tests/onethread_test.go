package tests

// Here one thread works as llama.cpp and nccl-tests do: it makes the calls of all ranks in a group,
// and in the end destroys the communicators one after another.

import (
	"iter"
	"slices"
	"testing"

	"tutti/client/native"
	"tutti/client/nccl"
	"tutti/core/coll"
)

func (s setup) forOneThread() setup {
	s.ranks, s.layout, s.env = 1, oneThread, append(s.env, "CUDA_DEVICE_MAX_CONNECTIONS=32")
	return s
}

func newSeats(count int) (seats []*seat) {
	for i := range count {
		seats = append(seats, newSeat(i, 0))
	}
	return seats
}

// creator makes a communicator with a rank on each seat.
type creator func(*rank, []*seat) []nccl.Comm

func initAll(r *rank, seats []*seat) (comms []nccl.Comm) {
	handles, devices := native.New([coll.MaxRanks]uintptr{}), native.New([coll.MaxRanks]int32{})
	for i, s := range seats {
		if s.gpu != nil {
			devices[i] = int32(s.gpu.Ordinal)
		}
	}
	check(r.lib.Call("ncclCommInitAll", native.Address(handles), uintptr(len(seats)), native.Address(devices)))
	for _, handle := range handles[:len(seats)] {
		comms = append(comms, r.lib.Adopt(handle))
	}
	return comms
}

func initInAGroup(r *rank, seats []*seat) (comms []nccl.Comm) {
	id := r.sharedID()
	check(grouped(r.lib, func() {
		for i, s := range seats {
			s.bind() // init takes the device that is current at the call, not at the group's end
			comms = append(comms, must(r.lib.InitRank(len(seats), id, i, 0)))
		}
	}))
	return comms
}

// actForAll runs body for each rank of a new communicator. The bodies are coroutines of this thread,
// and take turns in the order of ranks. They must make their calls through together.
func (r *rank) actForAll(seats []*seat, create creator, body func(*comm)) {
	r.Note("init of %d ranks from one thread", len(seats))
	var turns []func() (struct{}, bool)
	for i, handle := range create(r, seats) {
		c := r.adopt(handle, i, len(seats))
		c.seat = seats[i]
		turn, _ := iter.Pull(func(yield func(struct{}) bool) {
			c.pass = func() { yield(struct{}{}) }
			c.yield()
			c.expectIdentity()
			body(c)
			c.yield()
			c.destroy()
		})
		turns = append(turns, turn)
	}
	for len(turns) > 0 {
		turns = slices.DeleteFunc(turns, func(turn func() (struct{}, bool)) bool {
			_, goesOn := turn()
			return !goesOn
		})
	}
}

// yield lets the other ranks of this thread catch up, if it has any.
func (c *comm) yield() {
	if c.pass != nil {
		c.pass()
		c.bind()
	}
}

// meet waits for all ranks, whichever thread they are on.
func (c *comm) meet() {
	c.team.Barrier()
	c.yield()
}

// together makes calls. Where one thread acts for all ranks, it puts all their calls in one group.
func (c *comm) together(calls func()) {
	c.yield()
	if c.pass != nil && c.rank == 0 {
		check(c.lib.GroupStart())
	}
	calls()
	if c.pass != nil && c.rank == c.size-1 {
		check(c.lib.GroupEnd())
	}
	c.yield()
}

func driveFromOneThread(t *testing.T, create creator) {
	setup{}.forOneThread().run(t, func(r *rank) {
		r.actForAll(newSeats(several()), create, func(c *comm) {
			for _, count := range []int{100, scaled(1<<21, 1<<15)} {
				spec := c.plain(coll.AllReduce, coll.Bfloat16, count)
				spec.inPlace = true
				send, recv := c.ring(count)
				tasks := []*task{c.prepare(spec), send, recv}
				c.together(func() { issue(tasks...) })
				verify(tasks...)
			}
		})
	})
}

func TestInitAllFromOneThread(t *testing.T)     { driveFromOneThread(t, initAll) }
func TestGroupedInitFromOneThread(t *testing.T) { driveFromOneThread(t, initInAGroup) }
