package enqueue

import (
	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/device"
	"tutti/device/program"
	"tutti/graph/choice"
	"tutti/graph/plan"
)

// route is how a call of one size runs.
type route struct {
	programs   *program.Set
	burst      plan.Stages
	turns      int
	chunkBytes uint64
	cut        device.Cut
}

func (r route) applyTo(c device.Call) device.Call {
	c.Programs, c.Burst, c.Turns, c.ChunkBytes, c.Cut = r.programs, r.burst, r.turns, r.chunkBytes, r.cut
	return c
}

// maxRoutes bounds the cache of a program whose sizes never repeat.
const maxRoutes = 4096

// planner caches a communicator's choices, and the programs of the plans that it has verified.
type planner struct {
	chooser  *choice.Chooser
	rank     int
	log      diag.Log
	routes   map[choice.Call]route
	programs map[*choice.Algorithm]*program.Set
}

func newPlanner(chooser *choice.Chooser, rank int, log diag.Log) planner {
	return planner{chooser, rank, log, map[choice.Call]route{}, map[*choice.Algorithm]*program.Set{}}
}

func (p *planner) collective(call choice.Call) (route, error) {
	if r, isKnown := p.routes[call]; isKnown {
		return r, nil
	}
	best := p.chooser.Options(call)[0]
	p.log.Info(diag.Tuning, "%v of %d bytes: %v %v on %d lanes, %d ticks of %d bytes, predicted %.1f us",
		call.Kind, call.Bytes, best.Family, best.Protocol, best.Lanes, best.Ticks, best.SliceBytes, best.Microseconds)
	r, err := p.route(best, p.rank)
	if err == nil {
		if len(p.routes) == maxRoutes {
			clear(p.routes)
		}
		p.routes[call] = r
	}
	return r, err
}

func (p *planner) local(bytes uint64) (route, error) { return p.route(p.chooser.Copy(bytes), 0) }

func (p *planner) transfer(bytes uint64) device.Cut {
	protocol, cut := p.chooser.Transfer(bytes, false)
	return device.Cut{Protocol: protocol, SliceBytes: cut.SliceBytes, Lanes: cut.Lanes}
}

func (p *planner) route(option choice.Option, rank int) (route, error) {
	set, isKnown := p.programs[option.Algorithm]
	if !isKnown {
		var err error
		if set, err = compile(option.Algorithm, rank); err != nil {
			return route{}, fault.Internal.Errorf("%v", err)
		}
		p.programs[option.Algorithm] = set
	}
	return route{set, option.Burst, option.Turns, option.ChunkBytes, device.Cut{Protocol: option.Protocol, SliceBytes: option.SliceBytes, Lanes: option.Lanes}}, nil
}

func compile(algorithm *choice.Algorithm, rank int) (*program.Set, error) {
	parts, err := algorithm.For(rank)
	if err != nil {
		return nil, err
	}
	programs := make([]*program.Program, len(parts))
	for i, part := range parts {
		if programs[i], err = program.Lower(part); err != nil {
			return nil, err
		}
	}
	return program.NewSet(programs)
}
