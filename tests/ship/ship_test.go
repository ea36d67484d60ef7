// Package ship installs what make has built, and uses it as a new user would.
package ship

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// prelude keeps Go's caches where they are, and make from building again.
const prelude = `set -euxo pipefail
export GOCACHE=$(go env GOCACHE) GOPATH=$(go env GOPATH) GOENV=$(go env GOENV)
export HOME=$1 TUTTI_DEVICE=host NCCL_SOCKET_IFNAME=lo
unset PREFIX DESTDIR
make() { command make -o all "$@"; }
`

func script(t *testing.T, text string, needs ...string) string {
	for _, program := range needs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("needs ", program)
		}
	}
	t.Parallel()
	command := exec.CommandContext(t.Context(), "bash", "-c", prelude+text, "script", t.TempDir())
	command.Dir = "../.."
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

func want(t *testing.T, output string, patterns ...string) {
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			t.Errorf("nothing matches %q in:\n%s", pattern, output)
		}
	}
}

// make test is what runs this. A script that shows its surroundings stands in for torchrun, which needs a GPU.
func TestCommandsOfTheReadme(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	text := `mkdir $HOME/bin; PATH=$HOME/bin:$PATH
install /dev/stdin $HOME/bin/torchrun <<<$'#!/bin/sh\ntest -f "$3" && echo "preloaded $LD_PRELOAD"'
`
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(readme), -1) {
		text += strings.ReplaceAll(block[1], "make test\n", "")
	}
	want(t, script(t, text, "pkg-config"), `allreduce +eager .* ok`, "^ok +host memory", `^preloaded /\S+/tutti/lib/libnccl.so.2`, "has exited or was killed", "^step 0: the sum is 6\\n(?s:.*)^step \\d: the sum is 3$")
}

// The prefix is staged, and then used where it lies.
func TestCMakeExample(t *testing.T) {
	want(t, script(t, `make install DESTDIR=$HOME/stage
cmake -S examples/cmake -B $HOME/build -DCMAKE_PREFIX_PATH=$($HOME/stage/opt/tutti/bin/tutti prefix) -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON
cmake --build $HOME/build
$HOME/build/all_reduce`, "cmake"), "^the sum over 2 ranks is 2$")
}
