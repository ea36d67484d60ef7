package comm

import "tutti/core/bootstrap"

// MeetAt gives a new communicator the ids at which its ranks meet.
func (c *Comm) MeetAt(ids []bootstrap.ID) {
	c.meeting = func(patience bootstrap.Patience) (*bootstrap.Mesh, error) {
		return bootstrap.Join(c.ctx, ids, c.rank, c.ranks, &c.settings.Sockets, patience)
	}
}

func (s *creation) meet() (err error) {
	s.made.mesh, err = s.meeting(bootstrap.Patience{Timeout: s.settings.Timeout, Log: s.log, Rank: s.rank})
	if s.meeting = nil; err == nil {
		s.id = s.made.mesh.ID()
	}
	return err
}
