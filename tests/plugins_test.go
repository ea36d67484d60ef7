package tests

// Net, CollNet and tuner plugins, on simulated GPUs that hold received data back until it is flushed.

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tutti/client/job"
	"tutti/core/coll"
	"tutti/tests/plugins"
)

// cluster is a job on some of the H100 machine's GPUs, with a plugin's NICs.
type cluster struct {
	setup
	// nics lists, for each NIC, the GPU whose PCI switch it shares.
	nics []int
	// isAlone lets each rank see only its own GPU.
	isAlone bool
}

// The bus ids of the H100 machine's GPUs and NICs.
func gpuBus(gpu int) string { return fmt.Sprintf("0000:%02x:00.0", 0x14+0x18*gpu) }
func nicBus(gpu int) string { return fmt.Sprintf("0000:%02x:00.0", 0x18+0x18*gpu) }

// run returns the job's log, and what the plugins have done.
func (c cluster) run(t *testing.T, body func(*comm)) (string, plugins.Ledger) {
	m, ledger := simulate(t, fleet("h100", c.ranks)), t.TempDir()
	c.setup, c.layout = c.on(m), cmp.Or(c.layout, processes)
	if c.isAlone {
		c.visible = m.UUIDs()
	}
	if !job.InRank() {
		var devices []plugins.Device
		for i, gpu := range c.nics {
			path := filepath.Join(m.Sysfs(), "bus/pci/devices", nicBus(gpu))
			devices = append(devices, plugins.Device{Name: fmt.Sprint("nic", i), Megabits: 200_000, PCIPath: path})
		}
		c.env = append([]string{
			"NCCL_NET_PLUGIN=" + plugins.Build(t, plugins.Versions{Net: 11}), "NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=INIT,NET,TUNING",
			plugins.Prefix + "DEVICES=" + plugins.Devices(devices...), plugins.Prefix + "MEMORY=3", plugins.Prefix + "LEDGER=" + ledger,
		}, c.env...)
	}
	log := c.setup.run(t, func(r *rank) { body(r.connect()) })
	for _, warning := range regexp.MustCompile(`NCCL WARN.*`).FindAllString(log, -1) {
		// A plugin may find its peer gone before Tutti does.
		if !strings.Contains(warning, "the peer has closed the connection") {
			t.Error(warning)
		}
	}
	return log, plugins.ReadLedger(t, ledger)
}

func reduceAll(datatype coll.Type, ops ...coll.Op) func(*comm) {
	return func(c *comm) {
		for _, op := range ops {
			for _, count := range []int{3, 70_001} {
				spec := c.plain(coll.AllReduce, datatype, count)
				spec.Op = op
				work := c.prepare(spec)
				perform(work)
				c.replay(0, func() { issue(work) }, work)
			}
		}
	}
}

// wantDevices fails unless just these NICs have entries.
func wantDevices(t *testing.T, entries plugins.Ledger, want ...string) {
	t.Helper()
	if got := slices.Sorted(maps.Keys(entries.ByDevice())); !slices.Equal(got, want) {
		t.Errorf("the NICs %v were used, want %v", got, want)
	}
}

func collNet(algorithm string) []string {
	return []string{"NCCL_COLLNET_ENABLE=1", "NCCL_ALGO=" + algorithm}
}

func TestSimulatedCollNetWithFewerNICsThanGPUs(t *testing.T) {
	c := cluster{ranks: 6, nodes: nodeSizes{3, 3}, env: collNet("CollNetDirect"), nics: []int{0, 1, 4, 5}}
	log, ledger := c.run(t, reduceAll(coll.Bfloat16, coll.Sum, coll.Max))
	wantMatches(t, log, "CollNet reduces on 2 rails", "bytes: CollNetDirect Simple")
	wantDevices(t, ledger.Of("reduced"), "nic0", "nic1", "nic2", "nic3")
}

// The switch cannot divide, so the integers take another way.
func TestSimulatedAvgOnTheCollNetChain(t *testing.T) {
	c := cluster{ranks: 5, nodes: nodeSizes{3, 2}, env: collNet("CollNetChain"), nics: []int{0, 1, 2, 3, 4}}
	log, ledger := c.run(t, func(c *comm) {
		reduceAll(coll.Float32, coll.Avg, coll.PreMulSum)(c)
		reduceAll(coll.Int32, coll.Avg)(c)
	})
	wantMatches(t, log, "bytes: CollNetChain Simple")
	wantDevices(t, ledger.Of("reduced"), "nic0", "nic1", "nic2", "nic3")
}

func TestSimulatedCollNetWithOneAndTwoGPUsAProcess(t *testing.T) {
	c := cluster{ranks: 5, layout: pairs, nodes: nodeSizes{2, 1}, env: collNet("CollNetDirect"), nics: []int{0, 1, 2, 3, 4}}
	log, ledger := c.run(t, reduceAll(coll.Float16, coll.Sum))
	wantMatches(t, log, "bytes: CollNetDirect Simple")
	wantDevices(t, ledger.Of("reduced"), "nic0", "nic1", "nic2", "nic3")
}

func TestSimulatedMulticastAcrossNodes(t *testing.T) {
	t.Parallel()
	for _, algorithm := range []string{"NVLS", "NVLSTree"} {
		t.Run(algorithm, func(t *testing.T) {
			c := cluster{ranks: 6, nodes: nodeSizes{3, 3}, env: collNet(algorithm), nics: []int{0, 1, 2, 3, 4, 5}}
			log, ledger := c.run(t, reduceAll(coll.Float32, coll.Sum))
			wantMatches(t, log, "AllReduce of 280004 bytes: "+algorithm+" Simple")
			if usesSwitch := len(ledger.Of("reduced")) > 0; usesSwitch != (algorithm == "NVLS") {
				t.Errorf("whether the switch has reduced is %v", usesSwitch)
			}
		})
	}
}

func TestSimulatedTreesWithLL128AndANICForEachGPU(t *testing.T) {
	c := cluster{ranks: 6, nodes: nodeSizes{2, 2, 2}, env: []string{"NCCL_ALGO=Tree", "NCCL_PROTO=LL128"}, nics: []int{0, 1, 2, 3, 4, 5}}
	log, ledger := c.run(t, reduceAll(coll.Float32, coll.Sum))
	wantMatches(t, log, "bytes: Tree LL128", "/GDRDMA$")
	wantDevices(t, ledger.Of("flushed"), "nic0", "nic1", "nic2", "nic3", "nic4", "nic5")
}

// Only ranks 0 and 1 have a NIC near, and the others cannot see their GPUs.
func TestSimulatedPXN(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]string{"NCCL_PXN_DISABLE=0": "/GDRDMA through rank 0$", "NCCL_PXN_DISABLE=1": `\]$`} {
		t.Run(setting, func(t *testing.T) {
			c := cluster{ranks: 4, nodes: nodeSizes{2, 2}, env: []string{setting}, nics: []int{0, 1}, isAlone: true}
			log, ledger := c.run(t, func(c *comm) {
				perform(c.floats(coll.AlltoAll, 30_000), c.floats(coll.AllReduce, 30_000))
				performGroup(c.ring(100_001))
			})
			wantMatches(t, log, "rank 2 has a link .* to rank 3 .*"+want)
			for _, entry := range ledger.Of("registered") {
				// A relay's GPU has no bus id in the processes that cannot see it.
				if gpu := map[string]int{"nic0": 0, "nic1": 1}[entry.Device]; entry.Details[2] != "-" && !strings.EqualFold(entry.Details[2], gpuBus(gpu)) {
					t.Errorf("%s was given memory on the GPU %s", entry.Device, entry.Details[2])
				}
			}
		})
	}
}

func TestSimulatedAlltoAllLoadsTwoNICsEvenly(t *testing.T) {
	const bytes = 1 << 20
	c := cluster{ranks: 4, nodes: nodeSizes{2, 2}, nics: []int{0, 0, 1, 1, 2, 2, 3, 3}}
	_, ledger := c.run(t, func(c *comm) {
		perform(c.floats(coll.AlltoAll, bytes/4))
		performGroup(c.ring(2 * bytes))
	})
	// Each rank has two peers on the other node, and the next in the ring is one of them.
	sent := ledger.Of("sent").ByDevice()
	for i := range c.nics {
		if got := sent[fmt.Sprint("nic", i)]; got < 2*bytes*9/10 || got > 2*bytes*11/10 {
			t.Errorf("the NICs have sent %v, want about %d each", sent, 2*bytes)
			break
		}
	}
}

func TestSimulatedRailsThatAreNotJoined(t *testing.T) {
	c := cluster{ranks: 4, nodes: nodeSizes{2, 2}, env: []string{"NCCL_CROSS_NIC=0"}, nics: []int{0, 1, 2, 3}}
	log, _ := c.run(t, func(c *comm) { perform(c.floats(coll.AlltoAll, 1000)) })
	wantMatches(t, log, `rank 0 has a link .* to rank 3 via NET/\w+/\[0\]`, `rank 3 has a link .* to rank 0 via NET/\w+/\[0\]`)
}

func TestTunerChangesTheChoice(t *testing.T) {
	const ring, simple = "1", "2"
	env := []string{"NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=TUNING", plugins.Prefix + "ALGORITHM=" + ring, plugins.Prefix + "PROTOCOL=" + simple}
	if !job.InRank() {
		env = append(env, "NCCL_TUNER_PLUGIN="+plugins.Build(t, plugins.Versions{Tuner: 5}))
	}
	log := setup{ranks: 3, env: env}.run(t, func(r *rank) {
		c := r.connect()
		spec := c.plain(coll.AllReduce, coll.Int32, 10)
		perform(c.prepare(spec))
	})
	wantMatches(t, log, "AllReduce of 40 bytes: Ring Simple")
}

// AWS's plugin names its topology, its protocols and its tuner in this way.
func TestNetPluginSetsVariablesAsItStarts(t *testing.T) {
	env := []string{"NCCL_DEBUG=INFO", "NCCL_DEBUG_SUBSYS=TUNING", "NCCL_NET=Test", plugins.Prefix + "SET=NCCL_ALGO=Tree"}
	if !job.InRank() {
		env = append(env, "NCCL_NET_PLUGIN="+plugins.Build(t, plugins.Versions{Net: 11}))
	}
	log := setup{ranks: 3, nodes: nodeSizes{1, 1, 1}, onHost: true, env: env}.run(t, func(r *rank) {
		c := r.connect()
		perform(c.prepare(c.plain(coll.AllReduce, coll.Int32, 10)))
	})
	wantMatches(t, log, "AllReduce of 40 bytes: Tree Simple")
}
