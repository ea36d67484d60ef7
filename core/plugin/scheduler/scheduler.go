// Package scheduler lets a plugin with RCCL's mscclSchedulerInterface choose each call's algorithm file.
package scheduler

import (
	"cmp"
	"sync"

	"tutti/core/coll"
	"tutti/core/diag"
	"tutti/core/plugin"
)

// The plugin's functions.
const (
	start = iota
	selectAlgo
	teardown
)

// functions gives each kind's mscclFunc_t.
var functions = [coll.Collectives]int32{
	coll.Reduce: 0, coll.Broadcast: 1, coll.AllReduce: 2, coll.ReduceScatter: 3, coll.AllGather: 4, coll.Gather: 7, coll.Scatter: 8, coll.AlltoAll: 9,
}

// param is an mscclSchedulerParam. The arrays that it leaves out are those of an uneven all-to-all.
type param struct {
	send, _, _, recv, _, _   uintptr
	count                    uint64
	datatype, root, _, op    int32
	function, rank, jobRanks int32
	isScheduled              bool
	handle                   int32
	number                   uint64
}

// library is a plugin. Its state is the process's, so it is started for its first communicator, torn down
// after its last, and asked one thing at a time.
type library struct {
	table plugin.Table
	mutex sync.Mutex
	users int
}

// libraries holds a func() (*library, error) for each path.
var libraries sync.Map

// Scheduler is one rank's use of a plugin.
type Scheduler struct {
	*library
	param *param // nil once closed
}

// Open returns nil, and no error, if the path is empty and there is no default plugin.
func Open(path string, rank, ranks int) (*Scheduler, error) {
	find, _ := libraries.LoadOrStore(path, sync.OnceValues(func() (*library, error) {
		table, err := plugin.OpenPlain(cmp.Or(path, "libmsccl-scheduler.so"), "mscclScheduler")
		return &library{table: table}, err
	}))
	l, err := find.(func() (*library, error))()
	if err != nil && path == "" {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.users == 0 {
		if err := l.table.Function(start).Call().Of("init"); err != nil {
			return nil, err
		}
		diag.Log(0).Info(diag.Init, "using the MSCCL scheduler %q", l.table.Name())
	}
	l.users++
	s := &Scheduler{l, plugin.New[param]()}
	s.param.rank, s.param.jobRanks = int32(rank), int32(ranks)
	return s, nil
}

// Call is a collective's arguments, as the program gave them.
type Call struct {
	Kind           coll.Kind
	Send, Recv     uintptr
	Count          uint64
	Type, Op, Root int32
}

// Select returns the handle of the algorithm that the plugin wants for a call, if any. It allocates nothing.
func (s *Scheduler) Select(c Call) (handle int32, isScheduled bool, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	p := s.param
	if p == nil {
		return 0, false, nil
	}
	p.send, p.recv, p.count, p.datatype, p.root, p.op = c.Send, c.Recv, c.Count, c.Type, c.Root, c.Op
	p.function, p.isScheduled = functions[c.Kind], false
	err = s.table.Function(selectAlgo).Call(plugin.Address(p)).Of("selectAlgo")
	p.number++
	return p.handle, p.isScheduled && err == nil, err
}

// Close ends this rank's use. Select then chooses nothing.
func (s *Scheduler) Close() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.param == nil {
		return
	}
	plugin.Free(s.param)
	s.param = nil
	if s.users--; s.users == 0 {
		s.table.Function(teardown).Call()
	}
}
