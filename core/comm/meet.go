package comm

import "tutti/core/bootstrap"

func (s *creation) meet() (err error) {
	patience := bootstrap.Patience{Timeout: s.settings.Timeout, Log: s.log, Rank: s.rank}
	s.made.mesh, err = bootstrap.Join(s.ctx, s.id, s.rank, s.ranks, patience)
	return err
}
