// Package cluster runs the black-box suite over TCP, on host memory, with each node in a network
// namespace of its own. It needs the right to make those, and iproute2.
//
// The main tests run with -short, and the clusters share the forced settings among them. With -all the whole suite does,
// and with -long each cluster runs all of it at full size.
package cluster

import (
	"bufio"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tutti/tests/suite"
)

var (
	all  = flag.Bool("all", false, "run the whole suite")
	long = flag.Bool("long", false, "run the whole suite at full size")
)

// onLoopback matches the tests whose ranks meet at a loopback address.
const onLoopback = "TestFixedRoot|TestInitOverIPv6Only|TestStrangers|TestPortRange|TestEncryption"

// newNamespace returns the process that holds a new network namespace, until the test ends.
func newNamespace(t *testing.T) int {
	holder := exec.CommandContext(t.Context(), "unshare", "--net", "sh", "-c", "ip link set lo up && echo ready && exec sleep infinity")
	holder.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := holder.StdoutPipe()
	if err != nil || holder.Start() != nil || !bufio.NewScanner(output).Scan() {
		t.Skip("needs unshare, ip, and the right to make network namespaces")
	}
	t.Cleanup(func() { _ = holder.Wait() })
	return holder.Process.Pid
}

func configure(t *testing.T, namespace int, format string, args ...any) {
	ip := exec.Command("nsenter", fmt.Sprint("--target=", namespace), "--net", "ip", "-batch", "-")
	ip.Stdin = strings.NewReader(fmt.Sprintf(format+"\n", args...))
	if output, err := ip.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

// newCluster joins some namespaces by a bridge in one more. Node i's is named by the result and i.
func newCluster(t *testing.T, nodes int, address string) (prefix string) {
	hub, prefix := newNamespace(t), filepath.Join(t.TempDir(), "node")
	configure(t, hub, "link add hub up type bridge")
	for i := range nodes {
		node := newNamespace(t)
		configure(t, hub, "link add port%d up master hub type veth peer name eth0 netns %d", i, node)
		configure(t, node, "address add "+address+"\nlink set eth0 up", i+1)
		if err := os.Symlink(fmt.Sprintf("/proc/%d/ns/net", node), fmt.Sprint(prefix, i)); err != nil {
			t.Fatal(err)
		}
	}
	return prefix
}

func TestSuite(t *testing.T) {
	program := suite.Build(t)
	for i, c := range []struct{ sizes, address string }{
		{"2,1", "10.0.0.%d/24 dev eth0"}, {"1,3,2", "fd00::%d/64 dev eth0 nodad"}, {"2,1,3,1,1", "10.0.0.%d/24 dev eth0"},
	} {
		t.Run(c.sizes, func(t *testing.T) {
			env := []string{"TUTTI_DEVICE=host", "JOB_NAMESPACES=" + newCluster(t, 1+strings.Count(c.sizes, ","), c.address)}
			args := []string{"-nodes=" + c.sizes, "-test.short", fmt.Sprint("-third=", 1+i)}
			if *long {
				args = args[:1]
			} else if !*all {
				args = append(args, "-test.run="+suite.Main)
			}
			program.Run(t, env, suite.WithoutJobs+"|"+onLoopback, args, "TestRandomCalls/processes", "TestKilledPeerFailsOnlyCallsThatNeedIt", "TestSplit")
		})
	}
}
