package enqueue

import (
	"cmp"

	"tutti/core/diag"
	"tutti/core/fault"
	"tutti/device"
	"tutti/device/program"
	"tutti/graph/choice"
	"tutti/graph/plan"
	"tutti/transport/fifo"
)

// route is how a call of one size runs.
type route struct {
	programs   *program.Set
	burst      plan.Stages
	turns      int
	chunkBytes uint64
	cut        device.Cut
	direct     *device.Direct
}

func (r route) applyTo(c device.Call) device.Call {
	c.Programs, c.Burst, c.Turns, c.ChunkBytes, c.Cut = r.programs, r.burst, r.turns, r.chunkBytes, r.cut
	c.Direct = r.direct
	return c
}

// maxRoutes bounds the cache of a program whose sizes never repeat.
const maxRoutes = 4096

// planner caches a communicator's choices, and the programs of the plans that it has verified.
type planner struct {
	chooser                  *choice.Chooser
	rank, ranks              int
	seats                    Seats
	log                      diag.Log
	routes                   map[choice.Call]route
	programs, directPrograms map[*choice.Algorithm]*program.Set
}

func newPlanner(o Options, log diag.Log) planner {
	o.Seats.remote = map[fifo.Use]int{}
	return planner{o.Chooser, o.Rank, o.Ranks, o.Seats, log, map[choice.Call]route{}, map[*choice.Algorithm]*program.Set{}, map[*choice.Algorithm]*program.Set{}}
}

func (p *planner) collective(call choice.Call) (route, error) {
	if r, isKnown := p.routes[call]; isKnown {
		return r, nil
	}
	best := p.chooser.Options(call)[0]
	p.log.Info(diag.Tuning, "%v of %d bytes: %v %v on %d lanes, %d ticks of %d bytes, predicted %.1f us",
		call.Kind, call.Bytes, best.Name(), best.Protocol, best.Lanes, best.Ticks, best.SliceBytes, best.Microseconds)
	r, err := p.routeOf(call, best)
	if err == nil {
		if len(p.routes) == maxRoutes {
			clear(p.routes)
		}
		p.routes[call] = r
	}
	return r, err
}

// routeOf is route for a collective among the ranks, which may also have a direct way.
func (p *planner) routeOf(call choice.Call, option choice.Option) (route, error) {
	r, err := p.route(option, p.rank)
	direct, hasDirect := p.chooser.Direct(call, option)
	if err != nil || !hasDirect {
		return r, err
	}
	if p.directPrograms[direct.Algorithm] == nil {
		parts, err := direct.For(p.rank)
		if err != nil {
			return route{}, fault.Internal.Errorf("%v", err)
		}
		if p.directPrograms[direct.Algorithm], err = program.NewDirectSet(direct.Plans[0], parts[0], p.rank); err != nil {
			return route{}, fault.Internal.Errorf("%v", err)
		}
	}
	r.direct = &device.Direct{Programs: p.directPrograms[direct.Algorithm], ChunkBytes: direct.ChunkBytes, SliceBytes: direct.SliceBytes}
	return r, nil
}

func (p *planner) local(bytes uint64) (route, error) { return p.route(p.chooser.Copy(bytes), 0) }

// transfer fills in a transfer's way to a peer.
func (p *planner) transfer(t *device.Transfer, peer int) (err error) {
	if t.Distance = (peer - p.rank + p.ranks) % p.ranks; !t.IsSend {
		t.Distance = p.ranks - t.Distance
	}
	use, isRemote := fifo.Use{Peer: peer, IsExchange: true}, p.seats.isRemote(peer)
	if t.Cut = cutOf(p.chooser.Transfer(t.Bytes, isRemote)); isRemote {
		use.Lanes = p.chooser.RemoteTransferLanes()
	}
	t.Peer = peer
	if t.Seat, err = p.seats.of(use); err == nil && !isRemote && t.Protocol == fifo.Simple {
		err = p.seats.furnish(t.Seat)
	}
	return err
}

func cutOf(protocol fifo.Protocol, cut choice.Cut) device.Cut {
	return device.Cut{Protocol: protocol, SliceBytes: cut.SliceBytes, Lanes: cut.Lanes}
}

func (p *planner) route(option choice.Option, rank int) (route, error) {
	set, isKnown := p.programs[option.Algorithm]
	if !isKnown {
		var err error
		if set, err = p.compile(option.Algorithm, rank); err != nil {
			return route{}, err
		}
		p.programs[option.Algorithm] = set
	}
	if (option.Burst == 0 || option.IsStream()) && option.Plans[0].Ranks > 1 {
		if err := p.seats.furnish(AllSeats); err != nil {
			return route{}, err
		}
	}
	return route{set, option.Burst, option.Turns, option.ChunkBytes, cutOf(option.Protocol, option.Cut), nil}, nil
}

// compile also starts to make the links that the programs need.
func (p *planner) compile(algorithm *choice.Algorithm, rank int) (*program.Set, error) {
	parts, err := algorithm.For(rank)
	if err != nil {
		return nil, fault.Internal.Errorf("%v", err)
	}
	var failure error
	seatOf := func(message plan.Operand) uint16 {
		use := fifo.Use{Peer: message.Index, Lanes: algorithm.LinkLanes}
		if message.Space == plan.Switch {
			use.Peer = fifo.Switch
		}
		seat, err := p.seats.of(use)
		failure = cmp.Or(failure, err)
		return uint16(seat)
	}
	programs := make([]*program.Program, len(parts))
	for i, part := range parts {
		if programs[i], err = program.Lower(part, seatOf); err != nil {
			return nil, fault.Internal.Errorf("%v", err)
		}
	}
	return program.NewSet(programs), failure
}
