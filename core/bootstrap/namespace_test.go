package bootstrap

import (
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"tutti/core/bootstrap/switchboard"
	"tutti/core/config"
	"tutti/core/fault"
)

// inNamespace reports whether the test is in a network namespace of its own. If not, it runs it in one.
func inNamespace(t *testing.T) bool {
	const marker = "BOOTSTRAP_TEST_NAMESPACE"
	if os.Getenv(marker) != "" {
		ip(t, "link set lo up")
		return true
	}
	if output, err := exec.Command("unshare", "-rn", "ip", "link", "add", "type", "veth").CombinedOutput(); err != nil {
		t.Skipf("needs unshare, ip and network namespaces: %v %s", err, output)
	}
	t.Parallel()
	again := exec.CommandContext(t.Context(), "unshare", "-rn", must(os.Executable()), "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), marker+"=1")
	if output, err := again.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	return false
}

func ip(t *testing.T, commands ...string) {
	for _, command := range commands {
		if output, err := exec.Command("ip", strings.Fields(command)...).CombinedOutput(); err != nil {
			t.Fatalf("ip %s: %v %s", command, err, output)
		}
	}
}

func TestInterfacesAreFoundWithoutASetting(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	ip(t, "link add tun0 type veth peer name eth0", "link set tun0 addrgenmode none up", "link set eth0 addrgenmode none up")
	eventually(t, "the link runs", func() bool {
		return must(net.InterfaceByName("tun0")).Flags&must(net.InterfaceByName("eth0")).Flags&net.FlagRunning != 0
	})
	for _, step := range []struct{ command, best string }{
		{"link set lo up", "lo:127.0.0.1"},
		{"address add fe80::7/64 dev tun0 nodad", "tun0:fe80::7"},
		{"address add 2001:db8::7/64 dev eth0 nodad", "eth0:2001:db8::7"},
		{"address add 192.0.2.7/24 dev eth0", "eth0:192.0.2.7"},
	} {
		t.Run(step.best, func(t *testing.T) {
			ip(t, step.command)
			j := newJob(t, 3)
			j.adjust = func(_ int, s *config.Sockets) { s.Interfaces = "" }
			j.ids[0] = must(NewID(j.settings(0)))
			meshes := j.join(3)
			if expectGather(t, meshes); meshes[0].Interfaces()[0].String() != step.best {
				t.Errorf("the interfaces are %v", meshes[0].Interfaces())
			}
		})
	}
}

func TestSilentMachineCountsAsGone(t *testing.T) {
	if testing.Short() {
		t.Skipf("waits for %v", switchboard.SilenceLimit)
	}
	if !inNamespace(t) {
		return
	}
	meshes := newJob(t, 3).join(3)
	ip(t, "link set lo down")
	start := time.Now()
	// One connection has data in flight, and the other is idle.
	send(t, meshes[0], 1, "unheard", nil)
	for rank := 1; rank < 3; rank++ {
		_, err := meshes[0].Receive(t.Context(), rank, new(int))
		expectError(t, err, fault.Remote, meshes[0].Describe(rank), "has not answered")
		t.Logf("rank %d counted as gone after %v", rank, time.Since(start))
	}
}
