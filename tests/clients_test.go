package tests

import "testing"

// It does not run in parallel with other tests, so that it has the GPU to itself.
func TestPyTorchAndOtherClients(t *testing.T) {
	needGPU(t, "the clients use NCCL for GPU arrays only")
	if nodes != nil {
		t.Skip("the clients' jobs have one node")
	}
	const torch = "import torch; assert torch.cuda.is_available() and torch.__version__ >= (2, 11)"
	for client, probe := range map[string]string{
		"torch": torch,
		"vllm":  torch + "; import vllm.distributed.device_communicators.pynccl",
		"jax":   "import jax; jax.shard_map; jax.devices('cuda')",
		"cupy":  "import cupy.cuda.nccl; cupy.cuda.nccl.NcclConfig",
	} {
		t.Run(client, func(t *testing.T) {
			if output, err := tryProgram(t, []string{"XLA_PYTHON_CLIENT_PREALLOCATE=false"}, "python3", "-c", probe); err != nil {
				t.Skipf("needs %s for CUDA: %v\n%s", client, err, output)
			}
			// The jobs run side by side, so the blocks of all their ranks must fit on the GPU together.
			env := []string{"LD_PRELOAD=" + libraryPath(), "NCCL_MAX_CTAS=2"}
			t.Log(runProgram(t, env, "python3", "-B", "clients/check_"+client+".py", "--logs", t.ArtifactDir()))
		})
	}
}
