package tests

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
)

func losses(output string) (values []float64) {
	for _, match := range regexp.MustCompile(`(?m)^loss (\S+)$`).FindAllStringSubmatch(output, -1) {
		values = append(values, must(strconv.ParseFloat(match[1], 64)))
	}
	return values
}

func train(t *testing.T, ranks int) (string, error) {
	const script = "pytorch/train_ddp.py"
	env := []string{"OMP_NUM_THREADS=1"}
	if ranks == 1 {
		return tryProgram(t, env, "python3", script)
	}
	// The jobs run side by side, so the blocks of all their ranks must fit on the GPU together.
	env = append(env, "LD_PRELOAD="+libraryPath(), "NCCL_DEBUG=INFO", "NCCL_MAX_CTAS=8")
	if nodes != nil {
		env = append(env, "PRETEND_NODES=2")
	}
	return tryProgram(t, env, "python3", "-m", "torch.distributed.run", "--nnodes=1", fmt.Sprint("--nproc-per-node=", ranks),
		"--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--rdzv-conf=is_host=1", "--local-addr=127.0.0.1", script)
}

// It does not run in parallel with other tests, so that it has the GPU to itself.
func TestPyTorchDDP(t *testing.T) {
	needGPU(t, "PyTorch uses NCCL for CUDA tensors only")
	if output, err := tryProgram(t, nil, "python3", "-c", "import torch; assert torch.cuda.is_available()"); err != nil {
		t.Skipf("needs PyTorch with CUDA: %v\n%s", err, output)
	}
	sizes := []int{1, 2, 4}
	outputs := make([]string, len(sizes))
	var jobs sync.WaitGroup
	for i, ranks := range sizes {
		jobs.Go(func() {
			var err error
			if outputs[i], err = train(t, ranks); err != nil {
				t.Errorf("%v\n%s", err, outputs[i])
			}
		})
	}
	jobs.Wait()
	want := losses(outputs[0])
	if len(want) < 10 || !(want[len(want)-1] < 0.9*want[0]) {
		t.Fatalf("one process did not learn: %v", want)
	}
	for i, ranks := range sizes[1:] {
		output := outputs[1+i]
		got := losses(output)
		t.Logf("%d ranks: %v; one process: %v", ranks, got, want)
		if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= 1e-3*b }) {
			t.Errorf("the losses on %d ranks differ from those of one process", ranks)
		}
		for rank := range ranks {
			wantMatches(t, output, fmt.Sprintf(`NCCL INFO .*Tutti.* rank %d nranks %d .*Init COMPLETE$`, rank, ranks))
		}
		if nodes != nil {
			wantMatches(t, output, "2 nodes on .* via NET/")
		}
	}
}
