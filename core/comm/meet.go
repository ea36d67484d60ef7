package comm

import "tutti/core/bootstrap"

// meeting says how a rank finds the others: at the roots of ids, or as these members of a parent.
type meeting struct {
	ids     []bootstrap.ID
	place   *bootstrap.Child
	members []int
}

// MeetAt gives a new communicator the ids at which its ranks meet.
func (c *Comm) MeetAt(ids []bootstrap.ID) { c.meeting.ids = ids }

func (s *creation) meet() (err error) {
	patience := bootstrap.Patience{Timeout: s.settings.Timeout, Log: s.log, Rank: s.rank}
	if m := s.meeting; m.place != nil {
		s.made.mesh, err = m.place.Join(s.ctx, m.members, patience)
	} else {
		s.made.mesh, err = bootstrap.Join(s.ctx, m.ids, s.rank, s.ranks, &s.settings.Sockets, patience)
	}
	if s.meeting = (meeting{}); err == nil {
		s.id = s.made.mesh.ID()
	}
	return err
}
