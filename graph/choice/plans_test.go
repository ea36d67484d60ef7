package choice_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"tutti/core/coll"
	"tutti/device/program"
	"tutti/graph/choice"
	"tutti/graph/plan"
	"tutti/graph/topo"
	"tutti/graph/topo/topotest"
	"tutti/transport/fifo"
)

// eachSystem visits every file that has GPUs: with all of them, and with the first few and a random few.
func eachSystem(t *testing.T, visit func(*testing.T, *topo.System)) {
	for _, file := range topotest.Files() {
		m := topotest.Load(t, file)
		all, random := m.Devices(), rand.New(rand.NewPCG(1, 1))
		subsets := map[string][]topo.Device{"all": all}
		for _, size := range []int{2, 3, 5} {
			if size < len(all) {
				shuffled := slices.Clone(all)
				random.Shuffle(len(all), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
				subsets[fmt.Sprint("first ", size)], subsets[fmt.Sprint("random ", size)] = all[:size], shuffled[:size]
			}
		}
		for name, ranks := range subsets {
			if len(ranks) > 1 {
				t.Run(filepath.Base(file)+"/"+name, func(t *testing.T) {
					s, err := topo.New(m, ranks, topo.Options{})
					topotest.Check(t, err)
					visit(t, s)
				})
			}
		}
	}
}

// familiesOf lists the families that must serve a call.
func familiesOf(kind coll.Kind, m *choice.Machine) []choice.Family {
	families := map[coll.Kind][]choice.Family{
		coll.AllReduce:     {choice.TwoShot, choice.Ring, choice.Tree, choice.NVLS},
		coll.ReduceScatter: {choice.Ring, choice.PAT, choice.NVLS},
		coll.AllGather:     {choice.Ring, choice.PAT, choice.NVLS},
		coll.Reduce:        {choice.TwoShot, choice.Ring},
		coll.Broadcast:     {choice.TwoShot, choice.Ring},
	}[kind]
	return slices.DeleteFunc(append(families, choice.OneShot), func(f choice.Family) bool {
		return f == choice.NVLS && !m.CanMulticast || f == choice.TwoShot && kind.Rooted() && m.Ranks() == 2
	})
}

func TestEveryCallHasPlansThatRun(t *testing.T) {
	eachSystem(t, func(t *testing.T, s *topo.System) {
		m := machineOf(s)
		chooser, isChecked := choice.New(m, m.Geometry(choice.Limits{}, multiprocessors), choice.Limits{}), map[*choice.Algorithm]bool{}
		for kind := range coll.Collectives {
			for root := range s.Ranks() {
				// The large size gets the pipelined forms.
				options := slices.Concat(chooser.Options(callOf(kind, root, 1024)), chooser.Options(callOf(kind, root, 1<<30)))
				for _, family := range familiesOf(kind, m) {
					if !slices.ContainsFunc(options, func(o choice.Option) bool { return o.Family == family }) {
						t.Errorf("%v has no %v plan", kind, family)
					}
				}
				for _, o := range options {
					checkRoutes(t, s, o)
					if !isChecked[o.Algorithm] {
						isChecked[o.Algorithm] = true
						checkEncoding(t, o.Algorithm, kind, callOf(kind, root, 0).Root, s.Ranks())
					}
				}
			}
		}
	})
}

func checkEncoding(t *testing.T, a *choice.Algorithm, kind coll.Kind, root, ranks int) {
	plans := make([]*plan.Verified, len(a.Plans))
	_, err := a.For(root)
	topotest.Check(t, err)
	for i, p := range a.Plans {
		if p.Kind != kind || p.Root != root || p.Ranks != ranks {
			t.Fatalf("%v from root %d got a plan for %v from root %d on %d ranks", kind, root, p.Kind, p.Root, p.Ranks)
		}
		plans[i], err = plan.Verify(p, fifo.SimpleDepth)
		topotest.Check(t, err)
	}
	for rank := range ranks {
		for _, verified := range plans {
			if _, err := program.Lower(verified.Parts[rank], func(o plan.Operand) uint16 { return uint16(o.Index) }); err != nil {
				t.Errorf("%v by %v, rank %d: %v", kind, a.Family, rank, err)
			}
		}
	}
}

// checkRoutes fails if LL128 would leave NVLink, or pass between GPUs that are not known to keep a line whole.
func checkRoutes(t *testing.T, s *topo.System, o choice.Option) {
	if o.Protocol != fifo.LL128 {
		return
	}
	for _, p := range o.Plans {
		for f := range fifosOf(p) {
			leavesNVLink := slices.ContainsFunc(s.Route(f.from, f.to).Links, func(link int) bool { return s.Links()[link].Kind != topo.NVLink })
			if sm := s.SM(f.from); f.space != plan.Peer || leavesNVLink || sm != 70 && sm != 80 && sm < 90 {
				t.Fatalf("%v by %v uses LL128 from rank %d to rank %d", p.Kind, o.Family, f.from, f.to)
			}
		}
	}
}

// fifoEnds names one FIFO of a lane.
type fifoEnds struct {
	from, to int
	space    plan.Space
}

func fifosOf(p *plan.Plan) map[fifoEnds]bool {
	fifos := map[fifoEnds]bool{}
	for rank := range p.Ranks {
		for _, op := range slices.Concat(p.Steps(rank)...) {
			for _, to := range op.Dst {
				if to.Space.IsMessage() {
					fifos[fifoEnds{rank, to.Index, to.Space}] = true
				}
			}
		}
	}
	return fifos
}
