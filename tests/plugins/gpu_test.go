package plugins_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"tutti/core/config"
	"tutti/tests/plugins"
	"tutti/tests/sim"
	"tutti/tests/sim/cu"
	"tutti/transport"
	"tutti/transport/netplugin"
	"tutti/transport/transporttest"
)

type arrival struct{ hasCome bool }

func (*arrival) Sent(*transport.Frame)      {}
func (a *arrival) Arrived(*transport.Frame) { a.hasCome = true }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAMessageBetweenSlotsOnASimulatedGPU(t *testing.T) {
	if os.Getenv("TUTTI_SIM_MACHINE") == "" {
		child := exec.Command(os.Args[0], "-test.run", t.Name())
		child.Env = append(os.Environ(), sim.Start(t, sim.Options{Topology: "../machines/a40-pcie.xml", GPUs: 2}).Env()...)
		if output, err := child.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, output)
		}
		return
	}
	ledger := t.TempDir()
	t.Setenv(plugins.Prefix+"LEDGER", ledger)
	t.Setenv(plugins.Prefix+"MEMORY", "3")
	d := cu.Start(t)
	context := d.Use(1)
	network := must(netplugin.Open(config.Plugins{Net: []string{plugins.Build(t, plugins.Versions{Net: 11})}}, netplugin.Options{Enter: func() func() {
		cu.Try("cuCtxSetCurrent", context)
		return func() { cu.Try("cuCtxSetCurrent", 0) }
	}}))
	defer network.Close()
	ends := transporttest.Ends(t, 1, 4096)
	for i := range ends {
		ends[i].Slots.Address, ends[i].Slots.IsOnGPU = d.Get("cuMemAlloc", ends[i].Slots.Bytes()), true
	}
	links := must(transporttest.Connect(t.Context(), [2]transport.Network{network, network}, ends))
	defer links[0].Close()
	defer links[1].Close()

	const word = 0x12345678
	d.Do("cuMemsetD32", ends[0].Slots.Address, word, 1)
	d.Do("cuCtxSynchronize")
	frame, heard := transport.Frame{HasMessage: 1, Bytes: 4}, arrival{}
	links[0].Send(&frame)
	for start := time.Now(); !heard.hasCome && time.Since(start) < 30*time.Second; {
		must(links[0].Progress(&heard))
		must(links[1].Progress(&heard))
	}
	cu.Equal(t, "the message", d.Read(ends[1].Slots.Address+uintptr(ends[1].Slots.Incoming(&frame)), 1)[0], word)

	var busID [32]byte
	d.Do("cuDeviceGetPCIBusId", &busID[0], len(busID), 1)
	onGPU := 0
	for _, e := range plugins.ReadLedger(t, ledger).Of("registered") {
		if e.Details[0] == "gpu" && e.Details[2] == strings.TrimRight(string(busID[:]), "\x00") {
			onGPU++
		}
	}
	cu.Equal(t, "the number of regions on GPU 1", onGPU, 4)
}
