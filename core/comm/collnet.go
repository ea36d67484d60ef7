package comm

import (
	"context"
	"errors"
	"slices"

	"tutti/core/bootstrap"
	"tutti/core/coll"
	"tutti/core/diag"
	"tutti/graph/choice"
	"tutti/transport"
	"tutti/transport/netplugin"
)

// joinSwitch lets plans reduce in the network, if every rail's team can be made.
func (s *creation) joinSwitch() error {
	if !s.spansNodes() || s.usesTCP() {
		return nil
	}
	plugins := s.settings.Plugins
	plugins.CollNet.IsOn = s.config.UsesCollNet
	through, err := netplugin.OpenSwitch(plugins, len(s.nodes), s.pluginOptions())
	type offer struct {
		Reduces [coll.Types][coll.Ops]bool
		Trouble string
	}
	mine := offer{Trouble: textOf(err)}
	if err == nil {
		s.made.collNet = through
		for elements := range coll.Types {
			for op := range coll.Avg {
				mine.Reduces[elements][op] = through.CanReduce(elements, op)
			}
			mine.Reduces[elements][coll.Avg], mine.Reduces[elements][coll.PreMulSum] = mine.Reduces[elements][coll.Sum], mine.Reduces[elements][coll.Sum]
		}
	}
	isAbsent := errors.Is(err, netplugin.ErrNone)
	offers, err := poll(s, mine)
	if err != nil || len(offers) == 1 && isAbsent {
		return err
	}
	if len(offers) > 1 && mine.Trouble == "" {
		mine.Trouble = "another rank's CollNet is absent, or has other operators"
	} else if mine.Trouble == "" {
		mine.Trouble = textOf(s.joinRail(through))
	}
	trouble, err := firstTrouble(s, mine.Trouble)
	if err == nil && trouble.Value == "" {
		s.cluster.HasSwitch, s.cluster.SwitchReduces = true, mine.Reduces
		s.machine = choice.Across(s.cluster)
		s.log.Info(diag.Init, "CollNet reduces on %d rails", s.cluster.Rails)
	} else if err == nil && s.rank == 0 {
		s.log.Alert("CollNet is off, since it fails on rank %d: %s", trouble.Rank, trouble.Value)
	}
	return err
}

// joinRail joins the team of the ranks that own the same rail as this one, if it owns one.
func (s *creation) joinRail(through transport.Switch) error {
	node := slices.IndexFunc(s.cluster.Nodes, func(ranks []int) bool { return slices.Contains(ranks, s.rank) })
	rail := slices.Index(s.cluster.Nodes[node], s.rank)
	if rail >= s.cluster.Rails {
		return nil
	}
	owners := make([]int, len(s.nodes))
	for i, ranks := range s.cluster.Nodes {
		owners[i] = ranks[rail]
	}
	team := s.made.mesh.Among(owners)
	member := transport.Member{
		Index: node, Size: len(owners),
		Gather: func(ctx context.Context, mine []byte) ([][]byte, error) { return bootstrap.AllGather(ctx, team, mine) },
	}
	if !s.terms.Limits.ChainsToSwitch() {
		rail = 0
	}
	return s.made.proxy.JoinSwitch(s.ctx, through, member, s.geometry.Lanes, rail%s.geometry.Lanes, s.router.route(s.rank))
}
