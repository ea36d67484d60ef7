package window

import (
	"context"
	"os"

	"tutti/core/bootstrap"
	"tutti/core/fault"
)

// Team is an ncclTeam_t: evenly spaced ranks, of which this rank is number Rank.
type Team struct{ Ranks, Rank, Stride int32 }

// Locate returns the number in t of the rank that another team of this rank calls peer.
func (t Team) Locate(other Team, peer int32) int32 {
	return t.Rank + (peer-other.Rank)*other.Stride/t.Stride
}

// Teams is a rank's place in the teams that every communicator has.
type Teams struct {
	World Team
	// LSA is the ranks that map each other's windows. Rail has one rank of each such team.
	LSA, Rail Team
}

// teamsOf makes the LSA teams the longest runs of ranks that are all of one size and each within a node.
func teamsOf(homes []int, rank int) Teams {
	size := len(homes)
	for r := 1; r < len(homes); r++ {
		for rest := r; homes[r] != homes[r-1] && rest != 0; {
			size, rest = rest, size%rest
		}
	}
	ranks, me, run := int32(len(homes)), int32(rank), int32(size)
	return Teams{World: Team{ranks, me, 1}, LSA: Team{run, me % run, 1}, Rail: Team{ranks / run, me / run, run}}
}

// swap sends a message, and a file unless that is nil, to each other rank of the LSA team. It then
// gives take those of all ranks in order, its own included. The files last until take returns.
func swap[T any](ctx context.Context, s *Set, mine T, file *os.File, take func(peer int, theirs T, file *os.File)) error {
	me := int(s.LSA.Rank)
	first := s.options.Node.Rank() - me
	for peer := range int(s.LSA.Ranks) {
		if peer != me {
			if err := s.options.Node.Send(first+peer, mine, file); err != nil {
				return err
			}
		}
	}
	for peer := range int(s.LSA.Ranks) {
		if peer == me {
			take(peer, mine, file)
			continue
		}
		var theirs T
		received, err := s.options.Node.Receive(ctx, first+peer, &theirs)
		if err != nil {
			return err
		}
		take(peer, theirs, received)
		_ = received.Close()
	}
	return nil
}

// gather returns the value of each rank of the LSA team.
func gather[T any](ctx context.Context, s *Set, mine T) (all []T, err error) {
	err = swap(ctx, s, mine, nil, func(_ int, theirs T, _ *os.File) { all = append(all, theirs) })
	return all, err
}

// agree is a barrier of all ranks. It returns the first one's trouble, or nil if none has any.
func (s *Set) agree(ctx context.Context, trouble error) (verdict, err error) {
	var mine *fault.Error
	if trouble != nil {
		mine = fault.Flatten(trouble)
	}
	all, err := bootstrap.AllGather(ctx, s.options.World, mine)
	for rank, theirs := range all {
		if theirs != nil {
			return theirs.Code.Errorf("on rank %d, %v", rank, theirs), nil
		}
	}
	return nil, err
}
