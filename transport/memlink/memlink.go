// Package memlink links the ranks of one machine through memory that both ends can reach: a GPU's,
// or the host's. Each link proves itself before use, and falls back to the host if it cannot.
package memlink

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"

	"tutti/core/bootstrap"
	"tutti/core/fault"
	"tutti/device"
	"tutti/transport/fifo"
)

// Route says where the inbox for one sender and receiver lies.
type Route struct {
	Place device.Place
	// Home is the rank that allocates it: the receiver, or a GPU between the two.
	Home int
	// Pulls is fifo.Link's. It is the same in both directions.
	Pulls bool
}

// Options is the same on every rank, but for the mesh and the device.
type Options struct {
	Mesh     *bootstrap.Mesh
	Device   device.Device
	Geometry fifo.Geometry
	// Routes is indexed by sender, then receiver. Connect changes those that fall back.
	Routes [][]Route
	// AllowHost lets a route through a GPU fall back to the host.
	AllowHost bool
}

// Links is one rank's links.
type Links struct {
	// To has an entry for each rank.
	To       []fifo.Link
	mappings []device.Mapping
}

// Close unmaps the links. Nothing may still use them on this rank; peers keep their own mappings.
func (l *Links) Close() {
	for _, mapping := range l.mappings {
		mapping.Unmap()
	}
}

type pair struct{ from, to int }

type connector struct {
	Options
	Links
	me int
	// trouble says, by peer, why this rank cannot use the link.
	trouble []string
}

// Connect is called by all ranks together.
func Connect(ctx context.Context, options Options) (*Links, error) {
	c := &connector{Options: options, me: options.Mesh.Rank()}
	c.To = make([]fifo.Link, len(c.Routes))
	for _, place := range []device.Place{device.OnDevice, device.OnHost} {
		if err := c.connect(ctx, place); err != nil {
			c.Close()
			return nil, err
		}
	}
	for peer := range c.To {
		c.To[peer].Pulls = c.Routes[c.me][peer].Pulls
	}
	return &c.Links, nil
}

// connect sets up the routes through one place. Each home allocates one arena for all its inboxes.
func (c *connector) connect(ctx context.Context, place device.Place) error {
	arenas := make([][]pair, len(c.Routes))
	for from, routes := range c.Routes {
		for to, route := range routes {
			if from != to && route.Place == place {
				arenas[route.Home] = append(arenas[route.Home], pair{from, to})
			}
		}
	}
	if len(slices.Concat(arenas...)) == 0 {
		return nil
	}
	c.trouble = make([]string, len(c.Routes))
	if err := c.offer(place, arenas[c.me]); err != nil {
		return err
	}
	for home, inboxes := range arenas {
		if home == c.me || !slices.ContainsFunc(inboxes, involving(c.me)) {
			continue
		}
		file, err := c.Mesh.Receive(ctx, home, new(struct{}))
		if err != nil {
			return err
		}
		if err := errors.Join(c.attach(place, file, inboxes), file.Close()); err != nil {
			return err
		}
	}
	if err := c.probe(ctx, place); err != nil {
		return err
	}
	return c.settle(ctx, place)
}

func involving(rank int) func(pair) bool {
	return func(p pair) bool { return p.from == rank || p.to == rank }
}

func (p pair) other(rank int) int { return p.from + p.to - rank }

func (c *connector) stride() int {
	const alignment = 64 << 10
	return (c.Geometry.InboxBytes() + alignment - 1) &^ (alignment - 1)
}

// offer allocates this rank's arena, and hands it to the ranks that use it.
func (c *connector) offer(place device.Place, inboxes []pair) error {
	if len(inboxes) == 0 {
		return nil
	}
	file, err := c.Device.Share(place, len(inboxes)*c.stride())
	if err != nil {
		return err
	}
	defer file.Close()
	for rank := range c.Routes {
		if rank != c.me && slices.ContainsFunc(inboxes, involving(rank)) {
			if err := c.Mesh.Send(rank, struct{}{}, file); err != nil {
				return err
			}
		}
	}
	return c.attach(place, file, inboxes)
}

// attach maps the part of an arena that holds this rank's inboxes and outboxes.
func (c *connector) attach(place device.Place, file *os.File, inboxes []pair) error {
	var mine []int
	for i, inbox := range inboxes {
		if involving(c.me)(inbox) {
			mine = append(mine, i)
		}
	}
	if len(mine) == 0 {
		return nil
	}
	first, last := mine[0], mine[len(mine)-1]
	mapping, err := c.Device.Map(place, file, len(inboxes)*c.stride(), first*c.stride(), (last+1-first)*c.stride())
	if err == nil {
		c.mappings = append(c.mappings, mapping)
	} else if place == device.OnHost {
		return err
	}
	for _, i := range mine {
		peer, address := inboxes[i].other(c.me), mapping.Address+uintptr((i-first)*c.stride())
		switch {
		case err != nil:
			c.trouble[peer] = err.Error()
		case inboxes[i].to == c.me:
			c.To[peer].Inbox = address
		default:
			c.To[peer].Outbox = address
		}
	}
	return nil
}

// probe writes a word to each outbox and looks for the peer's in each inbox. Some machines offer
// peer access and then drop the writes. The word lies in a Simple slot, where stale data is harmless.
func (c *connector) probe(ctx context.Context, place device.Place) error {
	if place == device.OnHost {
		return nil
	}
	offset := uintptr(c.Geometry.Offset(fifo.Collective.With(fifo.Simple)))
	word := func(from, to int) []byte { return binary.BigEndian.AppendUint32([]byte("Test"), uint32(from<<16|to)) }
	onEachLink := func(test func(peer int) error) {
		for peer, route := range c.Routes[c.me] {
			if peer != c.me && route.Place == place && c.trouble[peer] == "" {
				if err := test(peer); err != nil {
					c.trouble[peer] = err.Error()
				}
			}
		}
	}
	onEachLink(func(peer int) error { return c.Device.Write(c.To[peer].Outbox+offset, word(c.me, peer)) })
	if _, err := bootstrap.AllGather(ctx, c.Mesh, struct{}{}); err != nil {
		return err
	}
	onEachLink(func(peer int) error {
		got := make([]byte, 8)
		if err := c.Device.Read(got, c.To[peer].Inbox+offset); err != nil || slices.Equal(got, word(peer, c.me)) {
			return err
		}
		return errors.New("a test write did not arrive")
	})
	return nil
}

// settle moves to the host every pair with which either end had trouble.
func (c *connector) settle(ctx context.Context, place device.Place) error {
	troubles, err := bootstrap.AllGather(ctx, c.Mesh, c.trouble)
	if err != nil {
		return err
	}
	pairs, example := 0, ""
	for rank, byPeer := range troubles {
		for peer, trouble := range byPeer {
			if trouble == "" || c.Routes[rank][peer].Place != place {
				continue
			}
			pairs, example = pairs+1, fmt.Sprintf("ranks %d and %d: %s", rank, peer, trouble)
			c.Routes[rank][peer] = Route{Place: device.OnHost, Home: peer}
			c.Routes[peer][rank] = Route{Place: device.OnHost, Home: rank}
		}
	}
	if pairs > 0 && !c.AllowHost {
		return fault.InvalidUsage.Errorf("peer access failed between %s, and NCCL_SHM_DISABLE forbids host memory", example)
	}
	if pairs > 0 && c.me == 0 {
		c.Mesh.Patience().Log.Alert("peer access failed for %d pairs of ranks, which use host memory instead; for %s", pairs, example)
	}
	return nil
}
