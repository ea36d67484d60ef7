package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"tutti/core/bootstrap/switchboard"
	"tutti/core/config"
	"tutti/core/fault"
)

func TestRanksArriveInAnyOrder(t *testing.T) {
	eachWire(t, func(t *testing.T, j *job) {
		for seed, ranks := range []int{1, 2, 2, 3, 3, 5, 8, 9, 17} {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			joins := make([]joining, ranks)
			for _, rank := range random.Perm(ranks) {
				joins[rank] = j.start(rank, ranks)
				time.Sleep(time.Duration(random.IntN(2)) * time.Millisecond)
			}
			meshes := j.finish(joins...)
			expectGather(t, meshes)
			for rank := range ranks {
				if isNear := meshes[0].Machine(rank) == meshes[0].Machine(0); isNear != (rank%j.machines == 0) {
					t.Errorf("whether rank %d is on rank 0's machine is %v", rank, isNear)
				}
				if want := fmt.Sprintf("rank %d (process %d on %s)", rank, os.Getpid(), must(os.Hostname())); meshes[0].Describe(rank) != want {
					t.Errorf("%s is described as %s", want, meshes[0].Describe(rank))
				}
			}
		}
	})
}

func TestConnectionsGrowWithTheLogarithm(t *testing.T) {
	const ranks = 300
	meshes := newJob(t, 7).join(ranks)
	expectGather(t, meshes)
	for _, mesh := range meshes {
		if got, most := mesh.connections(), 2*bits.Len(ranks-1); got > most {
			t.Fatalf("rank %d has %d connections, want at most %d", mesh.Rank(), got, most)
		}
	}
}

func TestCardsAreSmall(t *testing.T) {
	const ranks = 16384
	address := switchboard.Address{IPs: slices.Repeat([]netip.Addr{netip.MustParseAddr("10.0.0.1")}, 9)}
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before := heap()
	n := newNode(config.Sockets{}, nil, 1)
	n.seat(ID{}, 0, make([]card, ranks), patient)
	for rank, wire := range must(splitValues(joinValues(slices.Repeat([][]byte{newCard(address, 1).wire()}, ranks)), ranks)) {
		if err := n.learn(rank, wire); err != nil {
			t.Fatal(err)
		}
	}
	if used := heap() - before; used > 4<<20 {
		t.Errorf("the cards of %d ranks take %d bytes", ranks, used)
	}
	runtime.KeepAlive(n)
}

func TestOneRankOpensNothing(t *testing.T) {
	before := inUse()
	mesh := must(Join(t.Context(), []ID{LoneID()}, 0, 1, &config.Sockets{}, patient))
	defer mesh.Close()
	child := mesh.NewChild("alone")
	defer must(child.Join(t.Context(), []int{0}, patient)).Close()
	if now := inUse(); now.descriptors > before.descriptors || now.goroutines > before.goroutines {
		t.Errorf("%+v became %+v", before, now)
	}
}

// withRoots gives the job ids that were made on different machines.
func (j *job) withRoots(roots int) *job {
	for root := 1; root < roots; root++ {
		j.ids = append(j.ids, must(NewID(j.settings(root))))
	}
	return j
}

func TestSeveralRoots(t *testing.T) {
	for _, size := range [][2]int{{2, 2}, {3, 2}, {7, 3}, {5, 5}, {20, 4}} {
		t.Run(fmt.Sprint(size), func(t *testing.T) { expectGather(t, newJob(t, 3).withRoots(size[1]).join(size[0])) })
	}
}

// seatStranger joins the root as a rank, and returns once it is on the list.
func (j *job) seatStranger(rank, ranks int) *switchboard.Conn {
	settings := j.settings(rank)
	n := newNode(*settings, meshKey(&j.ids[0], settings), 1)
	board := must(boardFor(settings, nil))
	n.seat(j.ids[0], rank, slices.Repeat([]card{newCard(board.Address(), 1)}, ranks), patient)
	v := n.visitsFor(j.ids)[0]
	call := switchboard.Call{To: must(v.id.address()), Subject: v.id.subject(), Key: v.id.secret(), Settings: settings}
	return must(board.Dial(j.t.Context(), call, v.arrival, new(word)))
}

// awaitGuests returns once that many ranks have come to the first root.
func (j *job) awaitGuests(count int) {
	eventually(j.t, "the ranks wait at the root", func() (isSo bool) {
		r := must(boardFor(j.settings(0), nil)).Service(rootService).(*root)
		r.locked(func() { m := r.meetings[j.ids[0].subject()]; isSo = m != nil && len(m.guests) == count })
		return isSo
	})
}

func TestRankThatDiesAtTheRootFailsAllOthers(t *testing.T) {
	for _, roots := range []int{1, 3} {
		t.Run(fmt.Sprint(roots), func(t *testing.T) {
			const ranks, victim, latecomer = 9, 1, 2
			j := newJob(t, 3).withRoots(roots)
			var joins []joining
			for rank := range ranks {
				if rank != victim && rank != latecomer {
					joins = append(joins, j.start(rank, ranks))
				}
			}
			j.seatStranger(victim, ranks).Close()
			for _, wait := range joins {
				wait.expectError(t, fault.Remote, "rank 1 (process ", "has exited or was killed")
			}
			j.start(latecomer, ranks).expectError(t, fault.Remote, "rank 1 (process ", "has exited or was killed")
		})
	}
}

func TestRankThatDiesAfterTheRootFailsAllOthers(t *testing.T) {
	const ranks, victim = 24, 7
	j := newJob(t, 3)
	defer j.seatStranger(victim, ranks).Close()
	var joins []joining
	for rank := range ranks {
		if rank != victim {
			joins = append(joins, j.start(rank, ranks))
		}
	}
	for _, wait := range joins {
		wait.expectError(t, fault.Remote, "rank 7 (process ")
	}
}

func TestAbortFailsTheOthersAndTheIDCanBeUsedAgain(t *testing.T) {
	j, aborted := newJob(t, 2), errors.New("aborted")
	ctx, cancel := context.WithCancelCause(t.Context())
	other, own := j.start(0, 3), j.startWith(ctx, 1, 3, patient)
	j.awaitGuests(2)
	cancel(aborted)
	if _, err := own(); !errors.Is(err, aborted) {
		t.Errorf("the error is %v, want the cause of the cancellation", err)
	}
	other.expectError(t, fault.Remote, "rank 1 (process ", "aborted")
	again := j.start(0, 3)
	j.awaitGuests(1)
	expectGather(t, j.finish(again, j.start(1, 3), j.start(2, 3)))
}

func TestDisagreementsFailBothRanks(t *testing.T) {
	for name, c := range map[string]struct {
		rank, ranks int
		adjust      func(*config.Sockets)
		want        string
	}{
		"more ranks":  {1, 4, func(*config.Sockets) {}, "rank 0 passed nranks 3, but rank 1 passed 4"},
		"fewer ranks": {1, 2, func(*config.Sockets) {}, "rank 0 passed nranks 3, but rank 1 passed 2"},
		"same rank":   {0, 3, func(*config.Sockets) {}, "two callers passed rank 0"},
		"TLS":         {1, 3, func(s *config.Sockets) { s.TLS = true }, "rank 1 uses TLS, but rank 0 does not"},
		"key":         {1, 3, func(s *config.Sockets) { s.PresharedKey = "other" }, "key of ncclSetEncryption"},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, 2)
			first := j.start(0, 3)
			j.awaitGuests(1)
			j.adjust = func(_ int, s *config.Sockets) { c.adjust(s) }
			j.start(c.rank, c.ranks).expectError(t, fault.InvalidUsage, c.want)
			first.expectError(t, fault.InvalidUsage, c.want)
		})
	}
}

func TestTimeoutNamesTheMissingRanks(t *testing.T) {
	j := newJob(t, 2)
	other := j.start(2, 100)
	j.awaitGuests(1)
	const want = "rank 1 waited 500ms (TUTTI_TIMEOUT) in init for rank 0, rank 3, rank 4,"
	j.startWith(t.Context(), 1, 100, Patience{Timeout: 500 * time.Millisecond}).expectError(t, fault.Remote, want, "and more")
	other.expectError(t, fault.Remote, want)
}

func TestMakerMayExitIfAllRanksAreOnItsMachine(t *testing.T) {
	j := newJob(t, 1)
	closeBoards()
	expectGather(t, j.join(9))
	j.machines = 2
	j.start(1, 2).expectError(t, fault.Remote, "the process that made commId has exited", "127.0.0.1:")
}

// atFixedPort makes the job meet at NCCL_COMM_ID, where a rank has the secret that is at its place in turn.
func (j *job) atFixedPort(host string, secrets ...string) *job {
	free, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		j.t.Skipf("this machine lacks %s: %v", host, err)
	}
	defer free.Close()
	folder := j.t.TempDir()
	j.ids = []ID{{}}
	j.adjust = func(rank int, s *config.Sockets) {
		s.RootHost, s.RootPort = host, free.Addr().(*net.TCPAddr).AddrPort().Port()
		s.SecretFile = filepath.Join(folder, fmt.Sprint(rank))
		must(0, os.WriteFile(s.SecretFile, []byte(secrets[rank%len(secrets)]), 0o600))
	}
	return j
}

func TestFixedPortServesOneCommunicatorAfterAnother(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "::1"} {
		t.Run(host, func(t *testing.T) {
			const ranks, rounds = 4, 3
			j := newJob(t, 2).atFixedPort(host, "sesame", " sesame\r\n")
			// Rank 0 comes last, and each rank goes on as soon as it can.
			joins := make([][ranks]joining, rounds)
			for rank := ranks - 1; rank >= 0; rank-- {
				settings, previous := j.settings(rank), joining(func() (*Mesh, error) { return nil, nil })
				for round := range joins {
					before := previous
					previous = inBackground(func() (*Mesh, error) {
						if _, err := before(); err != nil {
							return nil, err
						}
						return Join(t.Context(), must(Resolve(j.ids, settings)), rank, ranks, settings, patient)
					})
					joins[round][rank] = previous
				}
				time.Sleep(2 * time.Millisecond)
			}
			ids := map[ID]bool{}
			for _, round := range joins {
				meshes := j.finish(round[:]...)
				expectGather(t, meshes)
				ids[meshes[0].ID()] = true
			}
			if len(ids) != rounds {
				t.Errorf("%d communicators have %d ids", rounds, len(ids))
			}
		})
	}
}

func TestFixedPortRefusesAnotherSecret(t *testing.T) {
	j := newJob(t, 2).atFixedPort("127.0.0.1", "sesame", "sesame", "barley", "\n")
	j.startWith(t.Context(), 1, 2, Patience{Timeout: 20 * time.Millisecond}).expectError(t, fault.Remote, "in init for rank 0")
	first := j.start(0, 2)
	j.start(2, 3).expectError(t, fault.InvalidUsage, "TUTTI_SECRET_FILE differs")
	j.start(0, 2).expectError(t, fault.System, "cannot listen at NCCL_COMM_ID")
	expectGather(t, j.finish(first, j.start(1, 2)))
	_, err := Resolve(j.ids, j.settings(3))
	expectError(t, err, fault.InvalidUsage, "TUTTI_SECRET_FILE", "must hold")
}

func TestForeignIDs(t *testing.T) {
	j := newJob(t, 1)
	newer, damaged := j.ids[0], j.ids[0]
	newer[versionAt]++
	damaged[kindAt] = 9
	resolve := func(id ID) error { _, err := Resolve([]ID{j.ids[0], id}, j.settings(0)); return err }
	expectError(t, resolve(ID{}), fault.InvalidArgument, "not made by Tutti")
	expectError(t, resolve(newer), fault.InvalidUsage, "wire version")
	expectError(t, resolve(damaged), fault.InvalidArgument, "damaged")
	if id := j.ids[0]; strings.Contains(fmt.Sprintf("%x", id), id.Name()) {
		t.Errorf("the name %s shows part of the id", id.Name())
	}
}

func TestChildrenNeedNoRootAndNoRankZero(t *testing.T) {
	eachWire(t, func(t *testing.T, j *job) {
		parents := j.join(8)
		parents[0].Close()
		places := make([]*Child, len(parents))
		for rank := 1; rank < len(parents); rank++ {
			places[rank] = parents[rank].NewChild("halves")
			defer places[rank].Close()
		}
		ids := map[ID]bool{parents[1].ID(): true}
		for _, members := range [][]int{{6, 1, 4}, {2, 7, 3}} {
			var joins []joining
			for _, member := range members {
				joins = append(joins, inBackground(func() (*Mesh, error) { return places[member].Join(t.Context(), members, patient) }))
			}
			children := j.finish(joins...)
			expectGather(t, children)
			ids[children[0].ID()] = true
		}
		if len(ids) != 3 {
			t.Errorf("a parent and two children have %d ids", len(ids))
		}
	})
}
