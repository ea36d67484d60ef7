package main

import (
	"strings"
	"testing"

	"tutti/core/coll"
	"tutti/device/detect"
	"tutti/graph/topo/topotest"
)

func TestPlanShowsTheChoiceAndTheAlternatives(t *testing.T) {
	for _, e := range []example{
		{line: "@h100-nvswitch", want: `(?s)^AllReduce of 1MiB, float32 sum, on 8 ranks, by the NVLink profile.*PREDICTED.*predicted by the cost model, not measured`},
		{line: "@h100-nvswitch --size 64m", want: `^. +Ring +Simple +\d+ +\d+ x [\d.]+KiB +[\d.]+ us +nvlink \S+, 112MiB at 370.8 GB/s$`, wantNot: "^x"},
		{line: "@h100-nvswitch --size 64M --type BFloat16", want: `^. +NVLS +Simple .* 72MiB at`},
		{line: "@h100-nvswitch --op max", want: "float32 max", wantNot: "NVLS"},
		{line: "@h100-nvswitch --type int8", want: "int8 sum", wantNot: "NVLS"},
		{line: "@h100-nvswitch --size 1K", want: `OneShot +LL \(burst\)`},
		{line: "@h100-nvswitch --call allgather --size 8M", want: `(?s)^AllGather of 8MiB, on 8.* Ring +Simple [^\n]* 7MiB at`},
		{line: "@h100-nvswitch --gpus 3", want: "on 1 rank,"},
		{line: "@h100-nvswitch --gpus 3 --ranks 4 --multiprocessors 8 --size 1G", want: `(?s)4 ranks, by the shared GPU.*on 2 lanes.* none$`},
		{line: "@h100-nvswitch --no-p2p", want: "by the PCIe profile", wantNot: "nvlink|LL128|NVLS"},
		{line: "@v100-cubemesh --gpus 0,4", want: "nvlink .* 40 GB/s"},
		{line: "@v100-cubemesh --gpus 0,5", want: "socket cpu", wantNot: "nvlink"},
		{line: "@a40-pcie --call alltoall", want: `^\* +OneShot .* socket cpu.>cpu., [24]MiB at 10 GB/s`},
		{line: "TUTTI_DEVICE=host --ranks 3 --call reduce --root 2", want: "root 2, on 3 ranks, by the host profile", wantNot: "LL"},
		{line: "TUTTI_DEVICE=host", want: "on 2 ranks, by the host profile"},
	} {
		e.check(t, planCommand, false)
	}
}

func TestPlanAcrossNodes(t *testing.T) {
	for _, e := range []example{
		{line: "@h100-nvswitch --nodes 2048 --size 1G", want: `(?s)on 16384 ranks of 2048 nodes.* NVLSTree +Simple [^\n]* a rail, 256MiB$`, wantNot: "CollNet"},
		{line: "@h100-nvswitch --nodes 4 --rails 2 --collnet --size 1G", want: `CollNetDirect +Simple .* a rail, 512MiB$`, wantNot: "NVLS"},
		{line: "@a40-pcie --nodes 3 --network TCP --call allgather --size 24M", want: `Ring +Simple .* a rail, 16MiB$`, wantNot: "LL128"},
		{line: "NCCL_ALGO=Halving TUTTI_DEVICE=host --ranks 1 --nodes 4 --size 4 --steps", want: `^rank 0\n  in\[0\] -> rank1\n`, wantNot: "^rank 1"},
	} {
		e.check(t, planCommand, false)
	}
}

func TestPlanFollowsSettings(t *testing.T) {
	for _, e := range []example{
		{line: "NCCL_ALGO=Tree NCCL_PROTO=LL128 @h100-nvswitch", want: `(?s)Would run: Tree with LL128.*\n\* +Tree +LL128.*\nx +Ring .*x is ruled out`, wantNot: `^ +Ring`},
		{line: "NCCL_MAX_CTAS=3 @h100-nvswitch --size 1G", want: "on 3 lanes$"},
		{line: "NCCL_MIN_CTAS=7 @a40-pcie --size 1G", want: "on 7 lanes$"},
		{line: "NCCL_NVLS_ENABLE=0 @h100-nvswitch", wantNot: "NVLS"},
		{line: "TUTTI_INVARIANT=1 @h100-nvswitch --size 1G", want: "^x +NVLS", wantNot: `^[^x] +(Ring|Tree|NVLS)`},
		{line: "NCCL_NVB_DISABLE=1 @v100-cubemesh", want: "Ring +LL128", wantNot: "OneShot +LL128"},
		{line: "NCCL_SHM_DISABLE=1 @v100-cubemesh", want: "Would run"},
		{line: "NCCL_ALGO=Ring NCCL_GRAPH_FILE=" + saved(t, oneRing) + " @h100-nvswitch --call broadcast --root 2 --steps", want: `^rank 0\n  rank2 -> rank1, out\[0\]$`},
	} {
		e.check(t, planCommand, false)
	}
}

func TestPlanPrintsSteps(t *testing.T) {
	for _, e := range []example{
		{line: "@a40-pcie", wantNot: "^rank 0"},
		{line: "@a40-pcie --gpus 0,1 --call gather --root 1 --steps", want: `^rank 0\n  in\[0\] -> rank1\nrank 1\n  rank0 -> out\[0\] \| in\[0\] -> out\[1\]$`},
		{line: "NCCL_ALGO=Ring @v100-cubemesh --size 1G --steps", want: `(?s)^Lanes 0 modulo 6\nrank 0.*^Lanes 5 modulo 6\nrank 0`},
	} {
		e.check(t, planCommand, false)
	}
}

func TestPlanRefusesBadInput(t *testing.T) {
	bad := saved(t, "\n<system version='1'><cpu>")
	for _, e := range []example{
		{line: bad, want: "in.xml: line 2: unexpected EOF"},
		{line: "NCCL_TOPO_FILE=" + bad + " TUTTI_DEVICE=cuda", want: "in.xml: line 2: unexpected EOF"},
		{line: "@a40-pcie --graph " + bad, want: "in.xml: line 2: the file starts with <system>"},
		{line: saved(t, "<system version='1'><cpu numaid='0'/></system>"), want: "in.xml lists no GPU"},
		{line: "@a40-pcie --call shout", want: `"shout" for "--call" flag: it is not one of allreduce, `},
		{line: "@a40-pcie --size 4X", want: `--size: "4X" is not a size`},
		{line: "@a40-pcie --size 99P", want: `--size: "99P" is not a size`},
		{line: "@a40-pcie --size 31 --call alltoall", want: "at least 32 bytes"},
		{line: "@a40-pcie --root 8", want: "--root: 8 is not one of the 8 ranks"},
		{line: "@a40-pcie --gpus 0,8", want: "--gpus: there is no GPU 8"},
		{line: "TUTTI_DEVICE=host --gpus 0", want: "--gpus: there is no GPU 0"},
		{line: "@a40-pcie --ranks 33", want: "--ranks: .* 1 to 32"},
		{line: "@a40-pcie --ranks -1", want: "--ranks: .* 1 to 32"},
		{line: "@a40-pcie --nodes 0", want: "--nodes: .* 1 to 8191 nodes of 8 ranks"},
		{line: "@a40-pcie --nodes 8192", want: "--nodes: .* 1 to 8191 nodes of 8 ranks"},
		{line: "@a40-pcie --nodes 2 --ranks 17", want: "--nodes: .* at most 16 ranks"},
		{line: "@a40-pcie --nodes 2 --rails 9", want: "--rails: a node of 8 ranks"},
		{line: "@a40-pcie --nodes 2 --network pigeon", want: "not one of tcp, rdma"},
		{line: "TUTTI_INVARIANT=1 @a40-pcie --nodes 5", want: "at most 32 ranks can reduce, not 40"},
		{line: "@a40-pcie --multiprocessors 0", want: "--multiprocessors"},
		{line: "NCCL_ALGO=Spiral @a40-pcie", want: `NCCL_ALGO="Spiral"`},
		{line: "NCCL_SHM_DISABLE=1 @a40-pcie", want: "NCCL_SHM_DISABLE forbids"},
	} {
		e.check(t, planCommand, true)
	}
}

func TestPlanServesEveryFile(t *testing.T) {
	for _, file := range topotest.Files() {
		if len(topotest.Load(t, file).Devices()) == 0 {
			continue
		}
		for kind := range coll.Collectives {
			if out, err := run(planCommand(), file, "--call", kind.String(), "--steps"); err != nil || strings.Count(out, "\n* ") != 1 {
				t.Errorf("%s, %v: %v\n%s", file, kind, err, out)
			}
		}
	}
}

func TestPlanWithoutAGPU(t *testing.T) {
	sysfs := t.TempDir()
	if len(detect.New(sysfs).GPUs()) > 0 {
		t.Skip("NVML lists a GPU")
	}
	example{line: "TUTTI_SYSFS=" + sysfs + " --ranks 5", want: "on 5 ranks, by the host profile"}.check(t, planCommand, false)
}
