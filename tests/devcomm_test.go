package tests

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"tutti/client/native"
	"tutti/client/nccl"
	"tutti/client/oracle"
)

// release holds sizes and offsets that were measured with the headers of a release of NCCL.
type release struct {
	version uint32
	// Of ncclDevCommRequirements: its size, where resourceRequirementsList is, and where its last field ends.
	requirements, list, fieldsEnd int
	// Of ncclDevComm.
	bytes, rank, flatBase, stride, multimem int
}

var releases = []release{
	{22809, 56, 0, 56, 200, 0, 48, 64, 112},
	{22902, 72, 16, 72, 200, 0, 48, 64, 112},
	{22907, 88, 16, 84, 224, 0, 48, 64, 112},
	{23004, 96, 16, 92, 240, 8, 56, 72, 120},
	{23007, 96, 16, 94, 240, 8, 56, 72, 120},
	{23203, 120, 16, 116, 248, 8, 48, 56, 72},
}

// The offsets of fields of ncclDevCommRequirements from resourceRequirementsList.
const (
	resourceList, teamList, lsaMultimem, barrierCount, lsaBarrierCount, railGinBarrierCount = 0, 8, 16, 20, 24, 28
	ginForceEnable, ginContextCount, ginSignalCount, ginConnectionType                      = 40, 44, 48, 56
	useRuntimeVersion, cftCaps                                                              = 88, 92
)

type devComm struct {
	image *[512]byte
	err   error
}

const untouched = 0xee

// createDevComm asks for what fields says. Whatever is no field holds rubbish.
func (c *comm) createDevComm(of release, fields map[int]uintptr) devComm {
	filled := [512]byte(bytes.Repeat([]byte{untouched}, 512))
	request, image := native.New(filled), native.New(filled)
	clear(request[:of.fieldsEnd])
	if of.list > 0 {
		must(binary.Encode(request[:], binary.NativeEndian, [4]uint32{uint32(of.requirements), 0, 0xcafebeef, of.version}))
	}
	for offset, value := range fields {
		if place := request[of.list+offset:]; offset < lsaMultimem {
			binary.NativeEndian.PutUint64(place, uint64(value))
		} else {
			binary.NativeEndian.PutUint32(place, uint32(value))
		}
	}
	return devComm{image, c.Call("ncclDevCommCreate", native.Address(request), native.Address(image))}
}

// requirement is ncclDevResourceRequirements_t.
type requirement struct {
	next, bytes, alignment, _ uintptr
	ginSignals, _             int32
	_                         [2]uintptr
}

func (c *comm) expectDevComm(of release) {
	handles, needs := native.New([2][2]int32{}), native.New([2]requirement{})
	first, second := nccl.Team{Ranks: int32(c.size), Rank: int32(c.rank), Stride: 1}.Words()
	check(c.lib.Call("ncclLsaBarrierCreateRequirement", first, second, 5, native.Address(&handles[0]), native.Address(&needs[0])))
	check(c.lib.Call("ncclLLA2ACreateRequirement", 2, 30, native.Address(&handles[1]), native.Address(&needs[1])))
	equal("the sizes of the resources", [2]uintptr{needs[0].bytes, needs[1].bytes}, [2]uintptr{uintptr(20 * (3 + c.size)), 2 * 61 * 16})
	needs[0].next, needs[1].alignment = native.Address(&needs[1]), 4096
	fields := map[int]uintptr{resourceList: native.Address(needs), lsaBarrierCount: 16, ginContextCount: 4}
	if of == releases[0] && nodes == nil {
		fields[railGinBarrierCount] = 16 // as PyTorch does
	}
	made := c.createDevComm(of, fields)
	check(made.err)
	d := made.image[:]
	equal("the bytes after the struct", bytes.Count(d[of.bytes:], []byte{untouched}), len(d)-of.bytes)
	equal("the bytes after lsaBarrier", bytes.Count(d[of.multimem+16:of.bytes], []byte{0}), of.bytes-of.multimem-16)
	for i, want := range []int{c.rank, c.size, 0x55555555, c.rank, c.size, 0x55555555} {
		equal(fmt.Sprint("word ", i, " from rank on"), word32(d, of.rank+4*i), want)
	}
	equal("lsaBarrier", [2]int{word32(d, of.multimem+8), word32(d, of.multimem+12)}, [2]int{0, 16})
	equal("the handles", *handles, [2][2]int32{{3, 5}, {32, 30}})

	const size = 4096 + 2*61*16
	resources := window{comm: c, handle: word64(d, of.rank+32), bytes: size}
	for peer := range c.size {
		equal("the resource window's address", word64(d, of.flatBase)+uintptr(peer*word32(d, of.stride))<<32, resources.peer(peer, 0))
	}
	resources.address = resources.peer(c.rank, 0)
	c.expect("the resources", resources.address, oracle.Stripe{Pattern: []byte{0}, Size: size})
	c.meet()
	resources.exercise(1)
	check(c.Call("ncclDevCommDestroy", native.Address(made.image)))
}

func TestDevCommOfEachRelease(t *testing.T) {
	needGPU(t, "the device API")
	setup{oneNode: true, ranks: 3}.runEach(t, bothLayouts, withWindows(func(_ *rank, c *comm) {
		for _, of := range releases {
			c.team.Note("release %d", of.version)
			c.expectDevComm(of)
		}
	}))
}

// findWindow searches a device communicator's table as ncclFindWindow does.
func (c *comm) findWindow(page, address uintptr) uintptr {
	for ; page != 0; page = word64(c.fetch(page+768, 8), 0) {
		entries := c.fetch(page, 768)
		for at := 0; at < len(entries); at += 24 {
			if address-word64(entries, at) < word64(entries, at+8) {
				return word64(entries, at+16)
			}
		}
	}
	return 0
}

func TestDevCommFindsWindowsAndOutlivesItsCommunicator(t *testing.T) {
	needGPU(t, "the device API")
	setup{oneNode: true, ranks: 2}.run(t, withWindows(func(_ *rank, c *comm) {
		var made devComm
		check(grouped(c.lib, func() { made = c.createDevComm(releases[0], map[int]uintptr{barrierCount: 7}) }))
		equal("lsaBarrier.nBarriers", word32(made.image[:], 124), 7)
		memory := must(c.lib.MemAlloc(4096))
		for range 40 {
			c.register(memory, 4096).deregister()
		}
		w := c.register(memory, 4096)
		equal("the window that is found", c.findWindow(word64(made.image[:], 24), memory+4095), w.handle)
		c.destroy()
		check(c.Call("ncclDevCommDestroy", native.Address(made.image)))
	}))
}

func TestDevCommRefusals(t *testing.T) {
	setup{oneNode: true, ranks: 1}.run(t, func(r *rank) {
		c := r.connect()
		oldest, newest := releases[0], releases[len(releases)-1]
		for _, of := range releases {
			for _, field := range []int{ginForceEnable, ginSignalCount} {
				refused(c.createDevComm(of, map[int]uintptr{field: 1}).err, nccl.InvalidUsage, "GIN")
			}
		}
		for field, cause := range map[int]string{ginConnectionType: "GIN", barrierCount: "GIN", railGinBarrierCount: "GIN", cftCaps: "CFT", useRuntimeVersion: "useRuntimeVersion"} {
			refused(c.createDevComm(newest, map[int]uintptr{field: 1}).err, nccl.InvalidUsage, cause)
		}
		needy, circle := native.New(requirement{ginSignals: 1}), native.New(requirement{})
		circle.next = native.Address(circle)
		refused(c.createDevComm(oldest, map[int]uintptr{resourceList: native.Address(needy)}).err, nccl.InvalidUsage, "GIN")
		refused(c.createDevComm(oldest, map[int]uintptr{resourceList: native.Address(circle)}).err, nccl.InvalidArgument, "list")
		refused(c.createDevComm(oldest, map[int]uintptr{lsaBarrierCount: ^uintptr(0)}).err, nccl.InvalidArgument, "lsaBarrierCount")
		refused(c.Call("ncclDevCommCreate", 0, native.Address(circle)), nccl.InvalidArgument, "reqs")
		refused(c.Call("ncclDevCommDestroy", native.Address(native.New([256]byte{}))), nccl.InvalidArgument, "devComm")
		refused(c.Call("ncclCommQueryProperties", native.Address(native.New([256]byte{}))), nccl.InvalidUsage, "NCCL_COMM_PROPERTIES_INITIALIZER")
		for _, unknown := range []uint32{23102, 23300} {
			newest.version = unknown
			refused(c.createDevComm(newest, nil).err, nccl.InvalidUsage, `compiled`)
			equal("deviceApiSupport", must(c.Properties(unknown)).DeviceAPI, false)
		}
		if err := c.createDevComm(oldest, nil).err; machine.IsAMD {
			refused(err, nccl.InvalidUsage, "cannot export")
		} else if onGPU() {
			check(err)
		} else {
			refused(err, nccl.InvalidUsage, "GPU")
		}
	})
}

func (c *comm) expectTeams() {
	all, alone := nccl.Team{Ranks: int32(c.size), Rank: int32(c.rank), Stride: 1}, nccl.Team{Ranks: 1, Stride: int32(c.size)}
	for name, want := range map[string]nccl.Team{"ncclTeamWorld": all, "ncclTeamLsa": all, "ncclTeamRail": alone} {
		equal(name, must(c.lib.Value(name, c.Handle())), want)
		equal(name+" of no communicator", must(c.lib.Value(name, 0)).Ranks, 0)
	}
	first, second := nccl.Team{Ranks: 2, Rank: int32(c.rank / 2), Stride: 2}.Words()
	for _, name := range []string{"ncclTeamRankToWorld", "ncclTeamRankToLsa"} {
		equal(name, int(must(c.lib.Value(name, c.Handle(), first, second, 1)).Ranks), 2+c.rank%2)
	}
	equal("ncclLLA2ACalcSlots", must(c.lib.Value("ncclLLA2ACalcSlots", 10, 9)).Ranks, 20)
}

// teamRequirement is ncclTeamRequirements_t.
type teamRequirement struct {
	_        uintptr
	team     nccl.Team
	multimem bool
	handle   uintptr
}

func (c *comm) expectMultimem(w window, hasMultimem bool) {
	handle := native.New(uintptr(0))
	team := native.New(teamRequirement{team: must(c.lib.Value("ncclTeamLsa", c.Handle())), multimem: true, handle: native.Address(handle)})
	made := c.createDevComm(releases[0], map[int]uintptr{lsaMultimem: 1, teamList: native.Address(team)})
	address := must(c.lib.Pointer("ncclGetLsaMultimemDevicePointer", w.handle, 8))
	if !hasMultimem {
		equal("the result of asking for multimem", nccl.ResultOf(made.err), nccl.InvalidArgument)
		equal("the multimem pointer", address, 0)
		return
	}
	check(made.err)
	equal("lsaMultimem", word64(made.image[:], 112), *handle)
	equal("the multimem pointer", address, *handle+uintptr(word32(c.fetch(w.handle, 32), 28))*4096+8)
	equal("ncclGetMultimemDevicePointer", must(c.lib.Pointer("ncclGetMultimemDevicePointer", w.handle, 8, *handle)), address)
	equal("whether it is mapped", c.isMapped(address), true)
}

func TestPropertiesAgreeWithDevComm(t *testing.T) {
	output := setup{oneNode: true, ranks: several()}.run(t, func(r *rank) {
		c := r.connect()
		p := must(c.Properties(23007))
		equal("the ranks", [2]int32{p.Rank, p.Ranks}, [2]int32{int32(c.rank), int32(c.size)})
		equal("cudaDev", int(p.Ordinal), must(c.Query("ncclCommCuDevice")))
		equal("the GIN types and nLsaTeams", [3]int32{p.GINType, p.RailedGINType, p.LSATeams}, [3]int32{0, 0, 1})
		c.expectTeams()
		equal("whether there is a device communicator", c.createDevComm(releases[4], nil).err == nil, p.DeviceAPI)
		if p.DeviceAPI {
			c.expectMultimem(c.newWindow(4096), p.Multimem)
		}
		fmt.Printf("device API %v, multimem %v\n", p.DeviceAPI, p.Multimem)
	})
	t.Log(regexp.MustCompile("device API.*").FindString(output))
}

// deviceHeaders is where nccl_device.h lies: in TUTTI_DEVICE_HEADERS, which may name NVIDIA's, or in the checkout.
func deviceHeaders() string {
	if path := os.Getenv("TUTTI_DEVICE_HEADERS"); path != "" {
		return path
	}
	return "../include"
}

func TestHeaderOfTheDeviceAPI(t *testing.T) {
	t.Parallel()
	for compiler, standard := range map[string]string{"gcc": "-std=c99", "g++": "-std=c++11"} {
		program := compile(t, compiler, "device_header.c", append(linkFlags(), "-I../include", "-pedantic", standard)...)
		wantMatches(t, runProgram(t, []string{"TUTTI_DEVICE=host"}, program),
			"^ncclDevComm 200: 32 48 64 112 120$", "^requirements 56: 16 24 40 52; 56 32$", "^properties 56: 40 44; 1 of 1 teams$",
			"^row 4 1 1, column 3 1 4, rest 0 2 3 4 6 7 8 10 11, member 1 0$")
	}
}

func TestKernelsUseTheDeviceAPI(t *testing.T) {
	needGPU(t, "kernels")
	if os.Getenv("TUTTI_SIM_MACHINE") != "" || os.Getenv("TUTTI_SIM_GPUS") != "" {
		t.Skip("the simulated driver runs only the library's kernels")
	}
	nvcc, err := exec.LookPath("nvcc")
	if err != nil {
		if nvcc, err = exec.LookPath("../.toolchain/bin/nvcc"); err != nil {
			t.Skip(err)
		}
	}
	program, library := filepath.Join(t.TempDir(), "device_api"), filepath.Dir(libraryPath())
	runProgram(t, nil, nvcc, "-std=c++17", "-arch=native", "-I"+deviceHeaders(), "-o", program, "testdata/device_api.cu", "-L"+library, "-lnccl")
	env := []string{"LD_LIBRARY_PATH=" + library + ":" + os.Getenv("LD_LIBRARY_PATH")}
	wantMatches(t, runProgram(t, env, program), "^3 ranks: all right$")
}
