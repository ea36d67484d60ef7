package netplugin

import (
	"context"
	"flag"
	"fmt"
	"testing"

	"tutti/core/config"
	"tutti/core/diag"
	"tutti/tests/plugins"
	"tutti/transport"
	"tutti/transport/transporttest"
)

var foreign = flag.String("plugin", "", "another net plugin to run the contract suite through")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// build returns the settings that name a new copy of the test plugin.
func build(t *testing.T, version int) config.Plugins {
	path := plugins.Build(t, plugins.Versions{Net: version})
	return config.Plugins{Net: []string{path}, CollNet: config.Switch{IsOn: true}}
}

func eachVersion(t *testing.T, run func(t *testing.T, version int, settings config.Plugins)) {
	for version := 8; version <= 11; version++ {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) { run(t, version, build(t, version)) })
	}
}

func open(t *testing.T, settings config.Plugins) transport.Network {
	network, err := Open(settings, Options{TrafficClass: -1})
	check(t, err)
	return network
}

func TestContract(t *testing.T) {
	t.Setenv(plugins.Prefix+"DEVICES", plugins.Devices(plugins.Device{Name: "a"}, plugins.Device{Name: "b"}))
	eachVersion(t, func(t *testing.T, _ int, settings config.Plugins) {
		transporttest.Run(t, func(t *testing.T) transport.Network { return open(t, settings) })
	})
}

// posingAsGPU says of some ends that their slots are on a GPU.
type posingAsGPU struct {
	transport.Network
	onlyFirst bool
}

func (p posingAsGPU) Connect(ctx context.Context, end transport.End) (transport.Link, error) {
	end.Slots.IsOnGPU = end.IsFirst || !p.onlyFirst
	return p.Network.Connect(ctx, end)
}

// The plugin holds such messages back, so they are wrong unless the flush has been waited for.
func TestContractWithFlush(t *testing.T) {
	t.Setenv(plugins.Prefix+"MEMORY", "3")
	for version, onlyFirst := range map[int]bool{8: true, 11: false} {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			settings := build(t, version)
			transporttest.Run(t, func(t *testing.T) transport.Network { return posingAsGPU{open(t, settings), onlyFirst} })
		})
	}
}

func TestContractThroughAnotherPlugin(t *testing.T) {
	if *foreign == "" {
		t.Skip("-plugin names no library")
	}
	diag.Configure(diag.Options{Level: diag.Warn})
	transporttest.Run(t, func(t *testing.T) transport.Network { return open(t, config.Plugins{Net: []string{*foreign}}) })
}
