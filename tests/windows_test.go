package tests

import (
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"testing"

	"tutti/client/native"
	"tutti/client/nccl"
	"tutti/client/oracle"
	"tutti/client/platform"
	"tutti/core/coll"
	"tutti/tests/sim"
	"tutti/tests/sim/cu"
)

// window is a registered buffer.
type window struct {
	*comm
	handle, address uintptr
	bytes           int
}

func (c *comm) register(address uintptr, bytes int) window {
	var handle *uintptr
	c.together(func() { handle = must(c.RegisterWindow(address, bytes)) })
	return window{c, *handle, address, bytes}
}

func (c *comm) newWindow(bytes int) window { return c.register(must(c.lib.MemAlloc(bytes)), bytes) }

func (w window) deregister() { check(w.Call("ncclCommWindowDeregister", w.handle)) }

func (w window) tryPeer(peer, offset int) (uintptr, error) {
	return w.lib.Pointer("ncclGetPeerDevicePointer", w.handle, uintptr(offset), uintptr(peer))
}

func (w window) peer(peer, offset int) uintptr { return must(w.tryPeer(peer, offset)) }

func (c *comm) next() int     { return (c.rank + 1) % c.size }
func (c *comm) previous() int { return (c.rank + c.size - 1) % c.size }

// marked is content that tells ranks and rounds apart.
func marked(rank, round, bytes int) oracle.Stripe {
	return oracle.Stripe{Pattern: []byte{byte(rank), byte(round), 0x5a}, Size: bytes}
}

// mapsPeers reports whether windows are mapped. Only AMD's GPUs, and those that lack peer access, have an excuse.
func (c *comm) mapsPeers() bool {
	w := c.newWindow(4096)
	_, err := w.tryPeer(c.rank, 0)
	if machine.IsAMD {
		refused(err, nccl.InvalidUsage, "cannot export")
	} else if err != nil && machine.GPUs > 1 {
		refused(err, nccl.InvalidUsage, "peer access")
	} else {
		check(err)
	}
	equal("hostRmaSupport", must(c.Properties(23007)).OneSided, err == nil)
	w.deregister()
	check(c.lib.MemFree(w.address))
	return err == nil
}

// withWindows runs body on a communicator of the whole job, if its ranks can map each other's memory.
func withWindows(body func(*rank, *comm)) func(*rank) {
	return func(r *rank) {
		if c := r.connect(); c.mapsPeers() {
			body(r, c)
		}
	}
}

// exercise has each rank write the next one's buffer through the window, and then read all.
func (w window) exercise(round int) {
	w.write(w.peer(w.next(), 0), marked(w.next(), round, w.bytes))
	w.meet()
	w.expect("the rank's own buffer", w.address, marked(w.rank, round, w.bytes))
	for peer := range w.size {
		w.expect(fmt.Sprint("the buffer of rank ", peer), w.peer(peer, 0), marked(peer, round, w.bytes))
	}
	w.meet()
}

// fetch reads the device's memory.
func (c *comm) fetch(address uintptr, bytes int) []byte {
	data := native.New([1024]byte{})
	check(c.device.Copy(native.Address(data), address, bytes, c.stream))
	c.sync(c.stream)
	return data[:bytes]
}

func word32(data []byte, at int) int     { return int(binary.NativeEndian.Uint32(data[at:])) }
func word64(data []byte, at int) uintptr { return uintptr(binary.NativeEndian.Uint64(data[at:])) }

// expectDescriptor works out addresses as a kernel does, with the offsets of NCCL's ncclWindow_vidmem.
func (w window) expectDescriptor() {
	d := w.fetch(w.handle, 40)
	equal("lsaRank", word32(d, 16), w.rank)
	equal("worldRank", word32(d, 20), w.rank)
	for peer := range w.size {
		want := word64(d, 8) + uintptr(peer*word32(d, 24))<<32 + uintptr(w.bytes-1)
		equal("ncclGetPeerDevicePointer", w.peer(peer, w.bytes-1), want)
		equal("ncclGetLsaDevicePointer", must(w.lib.Pointer("ncclGetLsaDevicePointer", w.handle, uintptr(w.bytes-1), uintptr(peer))), want)
	}
	equal("ncclWinGetUserPtr", must(w.lib.Pointer("ncclWinGetUserPtr", w.Handle(), w.handle)), w.address)
}

func (c *comm) isMapped(address uintptr) bool {
	if c.gpu == nil {
		return regexp.MustCompile(fmt.Sprintf("(?m)^%x-[0-9a-f]+ rw-s", address)).Match(must(os.ReadFile("/proc/self/maps")))
	}
	const bufferID = 7
	var id uint64
	return cu.Try("cuPointerGetAttribute", &id, bufferID, address) == cu.Success && id != 0
}

func TestWindowsReachEveryRank(t *testing.T) {
	setup{oneNode: true, ranks: 3}.runEach(t, bothLayouts, func(r *rank) {
		r.eachSize([]int{1, 2, 3}, func(c *comm) {
			if !c.mapsPeers() {
				return
			}
			whole := c.newWindow(3<<20 + 5)
			part := c.register(whole.address+8192, 100)
			equal("a part's address in the whole", part.peer(c.next(), 0), whole.peer(c.next(), 8192))
			// Ranks' allocations need not be alike, so long as their buffers start alike in a granule.
			apart := c.register(must(c.lib.MemAlloc(1<<20+c.rank<<21))+uintptr(c.rank<<21+4096), 5000)
			for round, w := range []window{whole, part, apart, c.register(whole.address, whole.bytes)} {
				w.expectDescriptor()
				w.exercise(round)
			}
			whole.deregister()
			part.exercise(9)
		})
	})
}

func TestWindowsFromOneThread(t *testing.T) {
	setup{}.forOneThread().run(t, func(r *rank) {
		r.actForAll(newSeats(3), initAll, func(c *comm) {
			if !c.mapsPeers() {
				return
			}
			buffers, handles := [2]uintptr{must(c.lib.MemAlloc(4096)), must(c.lib.MemAlloc(4096))}, [2]*uintptr{}
			c.together(func() {
				for i, buffer := range buffers {
					handles[i] = must(c.RegisterWindow(buffer, 4096))
				}
			})
			from, to := window{c, *handles[0], buffers[0], 4096}, window{c, *handles[1], buffers[1], 4096}
			from.exercise(1)
			// All ranks of a GPU share the NULL stream, and each waits before it puts.
			c.together(func() {
				check(c.WaitSignal(0, c.fromPrevious(1)))
				check(c.PutSignal(to.putToNext(from.address), 0))
			})
			c.sync(0)
			c.expect("what was put", to.address, marked(c.previous(), 1, 4096))
		})
	})
}

func drive(name string, arguments ...any) { equal(name, cu.Try(name, arguments...), cu.Success) }

// mapGranules maps allocations of the application's own side by side, and returns what unmaps them.
func (c *comm) mapGranules(address uintptr, count int, handleKinds int32) (unmap func()) {
	for i := range count {
		var handle uintptr
		drive("cuMemCreate", &handle, cu.Granularity, cu.OnGPU(c.gpu.Ordinal, handleKinds), 0)
		drive("cuMemMap", address+uintptr(i*cu.Granularity), cu.Granularity, 0, handle, 0)
		drive("cuMemRelease", handle)
	}
	drive("cuMemSetAccess", address, count*cu.Granularity, cu.ReadWrite(c.gpu.Ordinal), 1)
	return func() {
		for i := range count {
			drive("cuMemUnmap", address+uintptr(i*cu.Granularity), cu.Granularity)
		}
	}
}

func TestWindowsOnMemoryOfTheApplication(t *testing.T) {
	needGPU(t, "cuMem")
	setup{oneNode: true, ranks: 2}.run(t, withWindows(func(_ *rank, c *comm) {
		var address uintptr
		drive("cuMemAddressReserve", &address, 3*cu.Granularity, 0, 0, 0)
		for round := range 3 {
			unmap := c.mapGranules(address, 3, cu.PosixDescriptor)
			w := c.register(address+1<<20, 2*cu.Granularity)
			w.exercise(round)
			far := w.peer(c.next(), 0)
			if unmap(); round > 0 { // the first is left registered, where other memory then comes to lie
				w.deregister()
				eventually(func() bool { return !c.isMapped(far) })
			}
			c.meet()
		}
		c.mapGranules(address, 1, int32(c.rank)*cu.PosixDescriptor)
		_, err := c.register(address, 4096).tryPeer(0, 0)
		refused(err, nccl.InvalidUsage, "rank 0", "CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR")
	}))
}

// expectPlain wants a window that no rank can reach, for a cause.
func (w window) expectPlain(cause ...string) {
	_, err := w.tryPeer(w.next(), 0)
	refused(err, nccl.InvalidUsage, cause...)
	refused(w.PutSignal(w.putToNext(w.address), w.stream), nccl.InvalidUsage, cause...)
	equal("ncclWinGetUserPtr", must(w.lib.Pointer("ncclWinGetUserPtr", w.Handle(), w.handle)), w.address)
	w.deregister()
}

func TestWindowsThatCannotBeMapped(t *testing.T) {
	setup{oneNode: true, ranks: 2, layout: processes}.run(t, withWindows(func(r *rank, c *comm) {
		memory := must(c.lib.MemAlloc(1 << 20))
		c.register([]uintptr{memory, c.take(4096)}[c.rank], 4096).expectPlain("rank 1", "ncclMemAlloc")
		c.register(memory+uintptr(c.rank*4096), 4096).expectPlain("different offsets")
		handle, err := c.RegisterWindow(memory+uintptr(c.rank*8), 4096)
		refused(err, nccl.InvalidArgument, "rank 1", "aligned")
		equal("the handle of a refused window", *handle, 0)
		equal("the handle of an empty window", *must(c.RegisterWindow(memory, 0)), 0)
		c.register(memory, 4096).exercise(1)

		if c.rank == 1 {
			check(os.Setenv("NCCL_WIN_ENABLE", "0"))
		}
		off := r.connect()
		off.register(memory, 4096).expectPlain("NCCL_WIN_ENABLE")
		refused(off.Signal(nccl.Channel{}, c.stream), nccl.InvalidUsage, "NCCL_WIN_ENABLE")
		p := must(off.Properties(23007))
		equal("whether anything is reported as supported", p.DeviceAPI || p.Multimem || p.OneSided, false)
		if onGPU() {
			refused(off.createDevComm(releases[0], nil).err, nccl.InvalidUsage, "NCCL_WIN_ENABLE")
		}
		issueAndVerify(off)
	}))
}

func issueAndVerify(c *comm) {
	work := c.floats(coll.AllReduce, 100)
	issue(work)
	verify(work)
}

func TestWindowStrideIsReusedAndLimited(t *testing.T) {
	setup{oneNode: true, ranks: 2, onHost: true, env: []string{"NCCL_WIN_STRIDE=1"}}.run(t, func(r *rank) {
		c := r.connect()
		const most = 3 << 29
		first, second := c.newWindow(most), c.newWindow(most)
		equal("the stride", first.peer(1, 0)-first.peer(0, 0), 4<<30)
		c.newWindow(most).expectPlain("NCCL_WIN_STRIDE")
		place := first.peer(0, 0)
		check(c.lib.MemFree(first.address))
		equal("the place of the next window", c.newWindow(most).peer(0, 0), place)
		second.expectDescriptor()
	})
}

func TestWindowLastsUntilItsMemoryIsFreed(t *testing.T) {
	setup{oneNode: true, ranks: 2, layout: processes}.run(t, withWindows(func(r *rank, c *comm) {
		w, unregistered := c.newWindow(4096), c.newWindow(4096)
		w.exercise(1)
		far, farUnregistered := w.peer(c.next(), 0), unregistered.peer(c.next(), 0)
		w.deregister()
		_, err := w.tryPeer(0, 0)
		refused(err, nccl.InvalidArgument, "window")
		refused(c.Call("ncclCommWindowDeregister", w.handle), nccl.InvalidUsage, "win")
		if c.rank == 1 {
			check(c.lib.MemFree(w.address))
		}
		// Kernels that were queued before the deregistration still find all that they read.
		if c.meet(); c.rank == 0 {
			c.expect("the buffer that the peer has freed", far, marked(1, 1, 4096))
			equal("the descriptor's lsaFlatBase", word64(c.fetch(w.handle, 16), 8)+uintptr(word32(c.fetch(w.handle, 32), 24))<<32, far)
			check(c.lib.MemFree(w.address))
		}
		check(c.lib.MemFree(unregistered.address))
		eventually(func() bool { return !c.isMapped(far) && !c.isMapped(farUnregistered) })
		_, err = unregistered.tryPeer(0, 0)
		refused(err, nccl.InvalidUsage, "freed")
		unregistered.deregister()

		for _, end := range []func(*comm){(*comm).destroy, (*comm).abort} {
			other := r.connect()
			kept := other.newWindow(4096)
			kept.exercise(2)
			far = kept.peer(c.next(), 0)
			end(other)
			eventually(func() bool { return !c.isMapped(far) })
			c.expect("memory that outlives its window", kept.address, marked(c.rank, 2, 4096))
		}
	}))
}

func TestWindowRegisteredDuringCapture(t *testing.T) {
	needGPU(t, "graphs")
	setup{oneNode: true, ranks: 2}.runEach(t, bothLayouts, func(r *rank) {
		c := r.connect()
		var w window
		work := c.floats(coll.AllReduce, 100)
		c.replay(platform.CaptureGlobal, func() {
			w = c.newWindow(4096)
			issue(work)
		}, work)
		if c.mapsPeers() {
			w.exercise(1)
		}
	})
}

func TestWindowsOfANonBlockingCommunicator(t *testing.T) {
	setup{oneNode: true, ranks: 2}.run(t, withWindows(func(r *rank, _ *comm) {
		c := r.startInit(r.sharedID(), nonBlocking())
		c.finishInit()
		address := must(c.lib.MemAlloc(4096))
		handle, err := c.RegisterWindow(address, 4096)
		check(c.settle(err))
		w := window{c, *handle, address, 2048}
		w.exercise(1)
		put := w.putToNext(address)
		put.Offset = 2048
		check(c.settle(grouped(c.lib, func() {
			check(c.WaitSignal(c.stream, c.fromPrevious(1)))
			check(c.PutSignal(put, c.stream))
		})))
		c.expect("what was put", address+2048, marked(c.previous(), 1, 2048))
	}))
}

// The tests above accept a machine that has no multicast, or no peer access. These have both, or lack one.
func TestSimulatedWindows(t *testing.T) {
	sim.NeedKernels(t)
	for name, want := range map[string]string{"h100": "device API true, multimem true", "cubemesh": "device API false, multimem false"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := append(sim.Start(t, sim.Fleet()[name]).Env(), "TUTTI_DEVICE=cuda")
			output := runProgram(t, env, must(os.Executable()), "-test.v", "-test.run=^TestPropertiesAgreeWithDevComm$", "-layout=threads", "-stall=2m")
			wantMatches(t, output, want)
		})
	}
}
