package doctor

// The checks that only look.

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"tutti/client/native"
	"tutti/client/platform"
	"tutti/cmd/tutti/home"
	"tutti/core/config"
)

func (v *visit) checkDriver() {
	const oldestCUDA = 12000
	var err error
	if v.machine, err = platform.Probe(); err != nil {
		v.find("driver", failed, "See whether nvidia-smi or rocm-smi works, and whether a container was given the GPUs.", "%v", err)
		return
	} else if v.machine.GPUs == 0 {
		v.find("driver", warned, "If there should be a GPU, see the driver and CUDA_VISIBLE_DEVICES.", "no GPU is in use, so buffers are host memory")
		return
	} else if v.machine.IsAMD {
		v.find("driver", passed, "", "HIP, with %d GPUs", v.machine.GPUs)
		return
	}
	version := platform.DriverVersion()
	text := fmt.Sprintf("CUDA %d.%d, with %d GPUs", version/1000, version%1000/10, v.machine.GPUs)
	if version < oldestCUDA {
		v.find("driver", failed, "Install a driver for CUDA 12.0 or later: 525 or newer.", "%s", text)
	} else {
		v.find("driver", passed, "", "%s", text)
	}
}

func (v *visit) checkSettings() {
	s, err := config.Load(home.Environment{})
	if err != nil {
		v.find("settings", failed, "Correct or unset it; init fails until then.", "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	for _, warning := range s.Warnings {
		v.find("settings", warned, "Correct or unset it.", "%s", warning)
	}
	for _, variable := range s.Ignored {
		name, _, _ := strings.Cut(variable, "=")
		v.find("settings", warned, adviceOn(name), "%q has no effect", variable)
	}
	if err == nil {
		v.find("settings", passed, "", "in use: %q", s.Used)
	}
}

func adviceOn(name string) string {
	const mostTypos = 2
	distance := func(s config.Setting) int { return levenshtein.ComputeDistance(strings.ToUpper(name), s.Name) }
	nearest := slices.MinFunc(config.Table, func(a, b config.Setting) int { return distance(a) - distance(b) })
	if nearest.Name != name && distance(nearest) <= mostTypos {
		return "Did you mean " + nearest.Name + "?"
	}
	return "It can stay, if it is meant for another library."
}

func (v *visit) checkNetwork() {
	var names []string
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		if addresses, _ := i.Addrs(); i.Flags&(net.FlagRunning|net.FlagLoopback) == net.FlagRunning && len(addresses) > 0 {
			names = append(names, i.Name)
		}
	}
	if names == nil {
		v.find("NICs", warned, "A job on several machines needs one.", "only loopback is up")
	} else {
		v.find("NICs", passed, "", "%q", names)
	}
	ports, _ := filepath.Glob("/sys/class/infiniband/*/ports/*/state")
	active := slices.DeleteFunc(slices.Clone(ports), func(path string) bool {
		state, _ := os.ReadFile(path)
		return !strings.Contains(string(state), "ACTIVE")
	})
	switch _, err := native.Open("libibverbs.so.1"); {
	case len(ports) == 0:
		v.find("verbs", skipped, "", "no RDMA card, so machines talk over TCP or a plugin")
	case err != nil:
		v.find("verbs", failed, "Install libibverbs and its providers (rdma-core), or set NCCL_IB_DISABLE=1.", "%v", err)
	case len(active) < len(ports):
		v.find("verbs", warned, "See ibstat, the cables and the subnet manager.", "%d of %d ports are active", len(active), len(ports))
		v.hasRDMA = len(active) > 0
	default:
		v.find("verbs", passed, "", "%d ports are active", len(active))
		v.hasRDMA = true
	}
}

func (v *visit) checkLimits() {
	check := func(name string, resource int, least uint64, spell func(float64) string, advice string) {
		var limit unix.Rlimit
		if _ = unix.Getrlimit(resource, &limit); limit.Cur == unix.RLIM_INFINITY {
			v.find(name, passed, "", "no limit")
		} else if limit.Cur >= least {
			v.find(name, passed, "", "up to %s", spell(float64(limit.Cur)))
		} else {
			v.find(name, warned, advice, "only %s", spell(float64(limit.Cur)))
		}
	}
	leastLocked := uint64(0)
	if v.hasRDMA {
		leastLocked = 1 << 30
	}
	check("locked memory", unix.RLIMIT_MEMLOCK, leastLocked, units.BytesSize, "RDMA needs more: ulimit -l unlimited, or Docker's --ulimit memlock=-1.")
	check("shared memory", unix.RLIMIT_FSIZE, 1<<30, units.BytesSize, "Tutti needs no /dev/shm, but its shared memory counts as a file: ulimit -f unlimited.")
	check("descriptors", unix.RLIMIT_NOFILE, 4096, func(n float64) string { return fmt.Sprint(int(n)) }, "A large job needs more: raise ulimit -n.")
}
