package enqueue

import (
	"tutti/core/coll"
	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/core/plugin/scheduler"
	"tutti/device"
	"tutti/device/program"
	"tutti/graph/choice"
	"tutti/graph/msccl"
)

// Files says which calls run algorithm files. With the zero value, none does.
type Files struct {
	Shelf msccl.Shelf
	// Scheduler, if set, chooses in place of the shelf.
	Scheduler *scheduler.Scheduler
	// Find returns what a handle stands for.
	Find func(handle int32) (*msccl.Algorithm, error)

	routes map[fileCall]fileRoute
}

type fileCall struct {
	choice.Call
	isInPlace bool
	// named is nil for a call that is left to the shelf.
	named *msccl.Algorithm
}

// fileRoute has no file where the call takes a built-in plan.
type fileRoute struct {
	tunedRoute
	file *msccl.Algorithm
}

// Name makes a call that of mscclRunAlgo, which takes its kind from the file and ignores the arguments
// that the file has no use for.
func (q *Queue) Name(call *Call, handle int32) error {
	file, err := q.options.Files.Find(handle)
	if err != nil {
		return err
	}
	if err := q.checkFile(file, call.Rank); err != nil {
		return err
	}
	if call.File, call.Kind = handle, file.Kind; !file.Kind.Rooted() {
		call.Rank = 0
	}
	if !file.Reduces {
		call.Op = int32(coll.Sum)
	}
	// A buffer without chunks may be NULL.
	if custom := file.Plans[0].Custom; custom != nil && custom.Inputs[q.options.Rank] == 0 {
		call.Send = call.Recv
	} else if custom != nil && len(custom.Outputs[q.options.Rank]) == 0 {
		call.Recv = call.Send
	}
	return nil
}

func (q *Queue) checkFile(file *msccl.Algorithm, root int32) error {
	switch {
	case file.Ranks != q.options.Ranks:
		return fault.InvalidUsage.Errorf("%q is for %d ranks, and the communicator has %d", file.Path, file.Ranks, q.options.Ranks)
	case file.Kind.Rooted() && int(root) != file.Root:
		return fault.InvalidArgument.Errorf("%q is for root %d, not %d", file.Path, file.Root, root)
	}
	return nil
}

// mayRunFile leaves a call whose options steer the choice to the built-in plans.
func (q *Queue) mayRunFile(call *Call) bool {
	if files := &q.options.Files; call.File == 0 && files.Shelf == nil && files.Scheduler == nil || call.Count == 0 {
		return false
	}
	o := call.Options
	return o == nil || o.Selection == "" && o.MinBlocks == 0 && o.MaxBlocks == 0
}

// addFromFile is the end of addCollective for a call that a file serves. It reports whether one does.
func (q *Queue) addFromFile(w *work, c device.Call, call *Call) (isAdded bool, err error) {
	var key fileCall
	if key.named, err = q.named(call); err != nil {
		return false, err
	}
	if key.named != nil && key.named.IsCustom {
		if err := cutCustom(&c, key.named); err != nil {
			return false, err
		}
	}
	key.Call, key.isInPlace = choiceFor(&c), q.isInPlace(&c)
	r, err := q.fileRoute(key)
	if r.file == nil {
		return false, err
	}
	if o := call.Options; o != nil && o.LaunchEvent != 0 {
		if err := w.checkLaunchEvent(o.LaunchEvent); err != nil {
			return false, err
		}
		w.launchEvent, w.launchEventStream = o.LaunchEvent, call.Stream
	}
	if c.Signature.MarkFile(r.file.Digest); r.file.IsCustom {
		// Its buffers too hold several chunks of that size.
		c.Signature.Kind = coll.AlltoAll
	}
	w.tunedTimes = append(w.tunedTimes, tunedTime{len(w.Calls), r.microseconds})
	w.Calls = append(w.Calls, r.applyTo(c))
	return true, nil
}

// named returns the file that the program or the scheduler names for a call, or nil.
func (q *Queue) named(call *Call) (*msccl.Algorithm, error) {
	files := &q.options.Files
	if call.File != 0 {
		return files.Find(call.File)
	} else if files.Scheduler == nil {
		return nil, nil
	}
	handle, isScheduled, err := files.Scheduler.Select(scheduler.Call{
		Kind: call.Kind, Send: call.Send, Recv: call.Recv, Count: call.Count, Type: call.Type, Op: call.Op, Root: call.Rank,
	})
	var file *msccl.Algorithm
	if isScheduled {
		file, err = files.Find(handle)
	}
	if file != nil && (file.IsCustom || file.Kind != call.Kind) {
		err = fault.InvalidUsage.Errorf("%q is not for %v", file.Path, call.Kind)
	} else if file != nil {
		err = q.checkFile(file, call.Rank)
	}
	if err != nil {
		return nil, fault.CodeOf(err).Errorf("the MSCCL scheduler: %v", err)
	}
	return file, nil
}

// cutCustom gives a custom collective the size of one chunk.
func cutCustom(c *device.Call, file *msccl.Algorithm) error {
	if c.Signature.Count%uint64(file.Chunks) != 0 {
		return fault.InvalidArgument.Errorf("count %d is not a multiple of the %d chunks of %q", c.Signature.Count, file.Chunks, file.Path)
	}
	if c.Scaling != device.Unscaled {
		return fault.InvalidArgument.Errorf("%v has no meaning for the custom collective of %q", c.Signature.Op, file.Path)
	}
	c.Bytes /= uint64(file.Chunks)
	return nil
}

func (q *Queue) isInPlace(c *device.Call) bool {
	own := uintptr(q.options.Rank) * uintptr(c.Bytes)
	switch inputs, outputs := c.Signature.Kind.Extent(q.options.Ranks, true); {
	case inputs < outputs:
		return c.Input == c.Output+own
	case inputs > outputs:
		return c.Output == c.Input+own
	}
	return c.Input == c.Output
}

func (q *Queue) fileRoute(key fileCall) (r fileRoute, err error) {
	files := &q.options.Files
	if r, isKnown := files.routes[key]; isKnown {
		return r, nil
	}
	var option choice.Option
	if key.named == nil {
		r.file, option = files.Shelf.Choose(q.options.Chooser, key.Call, key.isInPlace)
	} else if o, canRun := q.options.Chooser.Follow(key.named.Given, key.Call, key.named.Protocol); canRun {
		r.file, option = key.named, o
	} else {
		return r, fault.InvalidUsage.Errorf("%q does not reduce in one step, as TUTTI_INVARIANT=1 demands", key.named.Path)
	}
	if r.file != nil {
		q.log.Info(diag.Tuning, "%v of %d bytes: %v %v on %d lanes from %q, predicted %.1f us",
			key.Kind, key.Bytes, option.Name(), option.Protocol, option.Lanes, r.file.Path, option.Microseconds)
		if r.route, err = q.planner.fileRoute(option); err != nil {
			return fileRoute{}, err
		}
		r.microseconds = option.Microseconds
	}
	if files.routes == nil || len(files.routes) == maxRoutes {
		files.routes = map[fileCall]fileRoute{}
	}
	files.routes[key] = r
	return r, nil
}

func (p *planner) fileRoute(option choice.Option) (route, error) {
	if option.Rotates() && p.programs[option.Algorithm] == nil {
		set, err := p.compile(option.Algorithm, p.rank)
		if err != nil {
			return route{}, err
		}
		p.programs[option.Algorithm] = program.NewRotatingSet(set.Programs)
	}
	return p.route(option, p.rank)
}
