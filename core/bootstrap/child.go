package bootstrap

import (
	"context"
	"slices"
)

// Child is a rank's place in a communicator that is made from ranks of another. It needs no root,
// and no particular rank: where each member listens follows from its card in the parent and a label.
type Child struct {
	parent *Mesh
	label  string
	node   *node // nil once the mesh has taken it over
	// members lists the child's ranks by their numbers in the parent.
	members []int
	// isGathered is set if those may not listen yet.
	isGathered bool
}

// NewChild starts to take the child's calls. Each child of a parent has its own label, though
// children with no member in common may share one. Close must follow.
func (m *Mesh) NewChild(label string) *Child {
	c := &Child{parent: m, label: label}
	c.node = newNode(m.settings, sign(m.key, "child", label), c.serviceOf(m.card(m.rank)))
	if c.node.parentsNews = m.news; m.board != nil {
		c.node.listen(m.board)
	}
	return c
}

func (c *Child) serviceOf(inParent card) uint64 {
	return numberFrom(c.parent.key, "service", c.label, inParent.service) | 1
}

// Join returns the mesh of these ranks of the parent, in this order. All of them must have called
// NewChild by now. It sends nothing over the parent.
func (c *Child) Join(ctx context.Context, members []int, patience Patience) (*Mesh, error) {
	c.members = members
	m, err := c.join(ctx, patience)
	if err != nil {
		return nil, m.abandon(err)
	}
	return m, nil
}

// Gather is Join for members that come when they will, so it serves a parent that has failed. It waits for
// each as long as that keeps its parent.
func (c *Child) Gather(ctx context.Context, members []int, patience Patience) (*Mesh, error) {
	c.members, c.isGathered = members, true
	m, err := c.join(ctx, patience)
	if err != nil {
		// Those that come later must still hear why.
		m.Leave(Departure{Cause: m.passedOn(err)})
		context.AfterFunc(c.parent.ctx, m.Close)
		return nil, err
	}
	return m, nil
}

func (c *Child) mayStillCome(ctx context.Context, rank int) bool {
	if !c.isGathered {
		return false
	}
	_, err := c.parent.call(ctx, c.parent.real(c.members[rank]), greeting{IsProbe: true})
	return err == nil
}

func (c *Child) join(ctx context.Context, patience Patience) (*Mesh, error) {
	cards := make([]card, len(c.members))
	for rank, member := range c.members {
		inParent := c.parent.card(c.parent.real(member))
		cards[rank] = card{c.serviceOf(inParent), inParent.process}
	}
	m := c.node.seat(c.parent.id.derive(cards[0].service), slices.Index(c.members, c.parent.Rank()), cards, patience)
	c.node = nil
	m.joining.Store(c)
	defer m.joining.Store(nil)
	// This connects the ranks that pass on a failure.
	_, err := AllGather(ctx, m, struct{}{})
	return m, err
}

// Close gives up the place, unless Join or Gather has been called.
func (c *Child) Close() {
	if c.node != nil {
		c.node.close()
	}
}
