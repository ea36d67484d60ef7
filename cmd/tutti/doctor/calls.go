package doctor

// The checks that run calls, each as a job of tutti bench.

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"tutti/cmd/tutti/bench"
)

func (v *visit) ranks() int { return max(v.machine.GPUs, 2) }

// bench returns a job's report and log. The settings are NAME=VALUE, and the error says what has gone wrong first.
func (v *visit) bench(flags string, settings []string, more ...string) (report bench.Report, log string, err error) {
	program, err := os.Executable()
	if err != nil {
		return report, "", err
	}
	command := exec.Command(program, slices.Concat([]string{"bench", "--json", fmt.Sprint("--ranks=", v.ranks())}, strings.Fields(flags), more)...)
	var errors strings.Builder
	// The job is of this machine alone, even under a launcher.
	env := slices.DeleteFunc(os.Environ(), regexp.MustCompile(`^(RANK|OMPI_COMM_WORLD_RANK|PMI_RANK|SLURM_PROCID)=`).MatchString)
	command.Env = slices.Concat(env, []string{"NCCL_SOCKET_IFNAME=lo", "NCCL_COMM_ID=", "NCCL_DEBUG_FILE=", "NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=INIT,NET"}, settings)
	command.Stderr = &errors
	output, err := command.Output()
	if log = errors.String(); err != nil {
		cause := regexp.MustCompile(`(?m)(?:has failed: |\| rank \d+: |^Error: )(.*)`).FindStringSubmatch(log)
		return report, log, fmt.Errorf("%q", append(cause, "", err.Error())[1])
	}
	return report, log, json.Unmarshal(output, &report)
}

// try runs a few calls of each size over one path.
func (v *visit) try(path, advice, flags string, settings ...string) (log string, isRight bool) {
	_, log, err := v.bench("--calls=allreduce,allgather,sendrecv --min=1K --max=4M --factor=64 "+flags, settings)
	if err != nil {
		v.find(path, failed, advice, "%v", err)
	} else {
		v.find(path, passed, "", "calls between %d ranks are right", v.ranks())
	}
	return log, err == nil
}

func (v *visit) checkPaths() {
	const report = "Run it with NCCL_DEBUG=INFO, and report what that prints."
	if v.try("host memory", report, "", "TUTTI_DEVICE=host"); v.machine.GPUs > 0 {
		log, isRight := v.try("kernels", "If the message names no remedy: "+report, "")
		if !isRight {
			return
		}
		v.readPaths(log)
		if v.hasMulticast {
			v.try("multicast", "Set NCCL_NVLS_ENABLE=0, and see the fabric manager.", "", "NCCL_ALGO=NVLS")
		}
		v.try("through host", report, "", "NCCL_P2P_DISABLE=1")
	}
	v.try("TCP", "See whether a firewall or TUTTI_PORT_RANGE keeps ranks from loopback.", "--node-size=1", "NCCL_NET=Socket")
	if v.hasRDMA && os.Getenv("NCCL_IB_DISABLE") != "1" {
		v.try("RDMA", "Choose working ports with NCCL_IB_HCA and NCCL_IB_GID_INDEX, or set NCCL_IB_DISABLE=1.", "--node-size=1", "NCCL_NET=IB")
	}
	if plugin := os.Getenv("NCCL_NET_PLUGIN"); plugin != "" && plugin != "none" {
		v.try("net plugin", "See the plugin's own log, or set NCCL_NET_PLUGIN=none.", "--node-size=1")
	}
}

// readPaths reports what the library has found out about the GPUs.
func (v *visit) readPaths(log string) {
	staged := regexp.MustCompile(`\[\d[^\]]*\] via SHM`).FindAllString(log, -1)
	switch {
	case strings.Contains(log, "loses data"):
		v.find("peer access", warned, "Turn off PCIe ACS, or put the IOMMU into pass-through mode.", "it is offered, but loses data, so some ranks go through host memory")
	case staged != nil:
		v.find("peer access", warned, "tutti topo shows the paths, and NCCL_P2P_LEVEL how far peer access goes.", "%d of %d ranks reach some peer through host memory", len(staged), v.ranks())
	default:
		v.find("peer access", passed, "", "all %d ranks reach each other's GPU memory", v.ranks())
	}
	if off := regexp.MustCompile(`NVLS is off.*`).FindString(log); off != "" {
		v.find("multicast", warned, "See whether the fabric manager runs.", "%q", off)
	} else if v.hasMulticast = strings.Contains(log, "NVLS has passed"); !v.hasMulticast {
		v.find("multicast", skipped, "", "it needs three GPUs from Hopper on, and an NVSwitch")
	}
}

// suite holds flags that between them cover each type, operator and placement.
var suite = []string{
	"--type=float32 --op=sum --max=256M", "--type=bfloat16 --op=avg --offset=3", "--type=float16 --op=premulsum --in-place",
	"--type=float64 --op=prod --threads", "--type=int8 --op=min --offset=1", "--type=uint8 --op=max --in-place", "--type=int32 --op=avg --node-size=1",
	"--type=uint32 --op=prod --group=5", "--type=int64 --op=max --buffers=registered", "--type=uint64 --op=sum --buffers=window",
	"--type=float8e4m3 --op=sum", "--type=float8e5m2 --op=max",
}

func (v *visit) runSuite() {
	for _, flags := range suite {
		if report, _, err := v.bench("--calls=all --min=1000 --max=8M --factor=19 "+flags, nil); err != nil {
			v.find("suite", failed, "Report this output.", "%s: %v", flags, err)
		} else {
			v.find("suite", passed, "", "%s: %d cells are right", flags, len(report.Jobs[0].Cells))
		}
	}
}

func (v *visit) compare() {
	if cached, _ := exec.Command("/sbin/ldconfig", "-p").Output(); v.rival == "" {
		v.rival = regexp.MustCompile(`/\S+/` + regexp.QuoteMeta(filepath.Base(v.library))).FindString(string(cached))
	}
	if v.rival == "" || v.machine.GPUs == 0 {
		v.find("beside NCCL", skipped, "", "it needs a GPU, and a library that --beside can name")
		return
	}
	report, _, err := v.bench("--max=256M --factor=8", []string{"NCCL_DEBUG="}, "--lib=", "--lib="+v.rival+",NCCL_MULTI_RANK_GPU_ENABLE=1")
	if err != nil {
		v.find("beside NCCL", warned, "tutti bench shows which library has failed.", "%v", err)
		return
	}
	ours, theirs := report.Jobs[0].Cells, report.Jobs[1].Cells
	logs, worst := 0.0, 0
	for i := range ours {
		if logs += math.Log(theirs[i].Microseconds / ours[i].Microseconds); theirs[i].Microseconds*ours[worst].Microseconds < theirs[worst].Microseconds*ours[i].Microseconds {
			worst = i
		}
	}
	v.find("beside NCCL", passed, "", "all-reduce is %.2fx as fast as %q in the mean, and %.2fx at worst: %d bytes, %s",
		math.Exp(logs/float64(len(ours))), v.rival, theirs[worst].Microseconds/ours[worst].Microseconds, ours[worst].Bytes, ours[worst].Mode)
}

// runSoak runs job after job, with sizes that never repeat.
func (v *visit) runSoak() {
	var err error
	jobs := 0
	for start := time.Now(); err == nil && time.Since(start) < v.soak; jobs++ {
		_, _, err = v.bench(fmt.Sprintf("--calls=all --min=%d --max=8M --factor=7 %s", 100+37*jobs, suite[jobs%len(suite)]), nil)
	}
	if err != nil {
		v.find("soak", failed, "Report this output.", "job %d: %v", jobs, err)
	} else {
		v.find("soak", passed, "", "%d jobs in %v were right", jobs, v.soak)
	}
}
