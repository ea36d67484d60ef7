// Package netplugin makes links through a net plugin, and teams through a CollNet plugin.
//
// A plugin sees the threads that NCCL would show it: for each communicator one that sets connections up and
// closes them, and beside that one call at a time on the data path.
package netplugin

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"

	"tutti/core/config"
	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/core/plugin"
	"tutti/transport"
)

// ErrNone means that there is no plugin to try, as opposed to one that has failed.
var ErrNone = fault.InvalidUsage.Errorf("there is no such plugin")

// Options is what a plugin is told of a communicator.
type Options struct {
	CommID uint64
	// TrafficClass is negative if it is not set.
	TrafficClass int
	// Name, if not empty, passes over the plugins of other names.
	Name string
	// Enter, if not nil, makes the GPU's context current on the calling thread.
	Enter func() (leave func())
}

// Load starts the net plugin, once in a process, and reports whether there is one that works. A plugin may
// set variables as it starts, so the settings should be read again afterwards. Open does not need it.
func Load(settings config.Plugins, options Options) bool {
	_, err := choose(settings, options)
	return err == nil
}

// Open returns the network of the first of the net plugins that starts and has a device.
func Open(settings config.Plugins, options Options) (transport.Network, error) {
	table, err := choose(settings, options)
	if err != nil {
		return nil, err
	}
	s, err := openSession(table, false, options)
	if err != nil {
		return nil, err
	}
	return newNetwork(s), nil
}

// OpenSwitch returns the CollNet of Open's plugin, if the settings allow it on so many nodes.
func OpenSwitch(settings config.Plugins, nodes int, options Options) (transport.Switch, error) {
	if !settings.CollNet.IsOn || nodes < settings.CollNetNodes {
		return nil, ErrNone
	}
	net, err := choose(settings, options)
	if err != nil {
		return nil, err
	}
	table, isFound := collNet.Beside(net)
	if !isFound {
		return nil, ErrNone
	}
	if err := start(table, true, options); err != nil {
		return nil, err
	}
	s, err := openSession(table, true, options)
	if err != nil {
		return nil, err
	}
	return newSwitch(s), nil
}

func choose(settings config.Plugins, options Options) (plugin.Table, error) {
	var failure error
	for _, name := range settings.Net {
		table, isFound := plugin.Net.Find(name)
		if !isFound {
			continue
		}
		// Some plugins choose their name as they start.
		if err := start(table, false, options); err != nil {
			failure = errors.Join(failure, err)
		} else if options.Name == "" || strings.EqualFold(options.Name, table.Name()) {
			return table, nil
		}
	}
	return plugin.Table{}, cmp.Or(failure, ErrNone)
}

var (
	// startLock keeps all plugins' init and finalize apart, and guards started.
	startLock sync.Mutex
	started   = map[plugin.Table]error{}
)

// start makes a plugin's first init, which is never undone: plugins count on being unloaded after their
// last finalize, or after an init that failed.
func start(table plugin.Table, isSwitch bool, options Options) error {
	startLock.Lock()
	defer startLock.Unlock()
	err, isStarted := started[table]
	if isStarted {
		return err
	}
	s := newSession(table, isSwitch, options)
	defer s.setUp.stop()
	if err = s.setUp.do(s.start); err != nil {
		err = fmt.Errorf("the plugin %s cannot be used: %w", table.Name(), err)
		diag.Log(0).Info(diag.Init|diag.Net, "%v", err)
	}
	started[table] = err
	return err
}
