package main

import (
	"strings"
	"testing"

	"tutti/graph/msccl/msccltest"
)

func TestCheck(t *testing.T) {
	ring, shift := saved(t, msccltest.Own("ring")), saved(t, msccltest.Own("shift"))
	wrong := saved(t, strings.Replace(msccltest.Own("ring"), `type="rrcs"`, `type="rcs"`, 1))
	example{
		line: ring + " " + shift,
		want: `^ok .*: AllReduce on 3 ranks, in place, 1024 to 4096 bytes, LL128\nok .*custom collective.*no result to check$`,
	}.check(t, checkCommand, false)
	for _, e := range []example{
		{line: wrong + " " + ring, want: `^REFUSED .*GPU 0, block 0, step 2 .*wrong result.*\n +GPU 1, block 0, step 0 .* sends i\[1\] of GPU 1 to GPU 2$(?s:.*)^ok(?s:.*)refused 1 of 2 files`},
		{line: "missing.xml", want: `"missing.xml": no such file`},
		{line: t.TempDir(), want: "not a regular file"},
		{line: "@a40-pcie", want: "starts with <system>, not <algo>"},
	} {
		e.check(t, checkCommand, true)
	}
}

func TestPlanOfAFile(t *testing.T) {
	ring, shift := saved(t, msccltest.Own("ring")), saved(t, msccltest.Own("shift"))
	for _, e := range []example{
		{line: ring + " @h100-nvswitch", want: `^\* +MSCCL \("ring"\) +LL128 .* us .*\n +OneShot .* us (?s:.*)^rank 1 +>2 +<0\+>2 +<0\+>2 +<0>2 +<0$`, wantNot: "->"},
		{line: "@a40-pcie " + ring + " --size 1M --steps", want: `would not choose(?s:.*)^ +MSCCL \S+ +Simple(?s:.*)^\* (?s:.*)in\[2\] -> rank1`},
		{line: "TUTTI_DEVICE=host " + ring + " --nodes 3", want: `on 3 ranks of 3 nodes(?s:.*)^\* +MSCCL`},
		{line: "TUTTI_DEVICE=host " + shift, want: `^rank 2 +<1 +\+$`, wantNot: "OneShot"},
		{line: "@h100-nvswitch " + saved(t, msccltest.Own("pairs")) + " --size 3K", want: `^\* +MSCCL \("pairs"\) +LL \(burst\)`},
		{line: "NCCL_CONF_FILE=" + saved(t, "MSCCL_XML_FILES="+ring) + " TUTTI_DEVICE=host --ranks 3 --size 4K --in-place", want: `^\* +MSCCL`},
		{line: "NCCL_CONF_FILE=" + saved(t, "MSCCL_XML_FILES="+ring) + " TUTTI_DEVICE=host --ranks 3 --size 4K", wantNot: "MSCCL"},
	} {
		e.check(t, planCommand, false)
	}
	for _, e := range []example{
		{line: ring + " --call gather", want: "the file is for AllReduce"},
		{line: ring + " --nodes 2", want: "the file's 3 ranks"},
		{line: "TUTTI_INVARIANT=1 TUTTI_DEVICE=host " + ring, want: "does not reduce in one step"},
		{line: "@a40-pcie @a40-pcie", want: "of two files"},
	} {
		e.check(t, planCommand, true)
	}
}
