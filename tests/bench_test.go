package tests

import (
	"strings"
	"testing"
)

func bench(t *testing.T, env []string, args ...string) (string, error) {
	return tryProgram(t, env, tool(), append([]string{"bench"}, args...)...)
}

// It does not run in parallel, so that it has the GPU to itself.
func TestBenchChecksEveryCall(t *testing.T) {
	output, err := bench(t, nil, strings.Fields("--calls all --ranks 3 --threads --min 1000 --max 100K --factor 100 "+
		"--type bfloat16 --op premulsum --offset 1 --in-place --total-ctas 12 "+
		"--lib ,label=ring,NCCL_ALGO=Ring --lib ,label=usual")...)
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for call := range strings.FieldsSeq("allreduce reduce reducescatter broadcast allgather gather scatter alltoall sendrecv") {
		wantMatches(t, output, `^ *`+call+` +eager +100000 +[\d.]+ +[\d.]+x +[\d.]+ +ok$`, `^ *ring +`+call+` +\d +[\d.]+x `)
	}
	wantMatches(t, output, `^usual on .*: init [\d.]+ ms`, "^Every result was checked")
}

func TestBenchReportsAFaultyLibrary(t *testing.T) {
	t.Parallel()
	faulty := compile(t, "gcc", "faulty.c", "-shared", "-fPIC")
	for fault, message := range map[string]string{
		"value": "allreduce of 4K, eager: rank 0 has a wrong value at byte 4092",
		"error": `ncclAllReduce returned 2 \(a fault\): as ordered`,
		"death": `rank 0 failed \(signal: killed\)\n.*allreduce of 4K`,
		"hang":  `timed out.*\n.*allreduce of 4K`,
	} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			args := []string{"--ranks=1", "--max=4K", "--lib=" + faulty + ",FAULT=" + fault, "--lib="}
			if fault == "hang" {
				args = append(args, "--timeout=2s")
			}
			output, err := bench(t, []string{"TUTTI_DEVICE=host"}, args...)
			if err == nil {
				t.Error("the exit status is 0")
			}
			wantMatches(t, output, message, ` 1K +[\d.]+ +[\d.]+x +[\d.]+ +ok$`, ` 4K +(wrong|-) +- +[\d.]+ +FAILED$`)
		})
	}
}

func TestBenchRefusesBadFlags(t *testing.T) {
	t.Parallel()
	for flag, message := range map[string]string{
		"--calls=allreduce,shout": `--calls: "shout" is not one of allreduce, `,
		"--type=half":             `--type: "half" is not one of`,
		"--min=4X":                `--min: "4X" is not a size`,
		"--min=1G":                "--min 1G is larger than --max",
		"--factor=1":              "--factor must be at least 2",
		"--ranks=0":               "--ranks: 0 is not between",
		"--lib=,RING":             `"RING" is not NAME=VALUE`,
		"--lib=./absent.so":       "absent.so: cannot open",
		"--modes=graph":           "graph mode needs a GPU",
	} {
		output, err := bench(t, []string{"TUTTI_DEVICE=host"}, flag)
		if err == nil {
			t.Errorf("%s: the exit status is 0", flag)
		}
		wantMatches(t, output, message)
	}
}
