// Package memlink links the ranks of one machine through memory that both ends can reach: a GPU's,
// or the host's. Each link proves itself before use.
package memlink

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"slices"

	"tutti/core/bootstrap"
	"tutti/device"
	"tutti/transport/fifo"
)

// Route says where the inbox for one sender and receiver lies.
type Route struct {
	Place device.Place
	// Home is the rank that allocates it: one of the two, or a GPU between them.
	Home int
	// Pulls is fifo.Link's. It is the same in both directions.
	Pulls bool
}

// Options is the same on every rank, but for the mesh and the device.
type Options struct {
	Mesh     *bootstrap.Mesh
	Device   device.Device
	Geometry fifo.Geometry
	// Routes is indexed by sender, then receiver.
	Routes [][]Route
}

// Links is one rank's links.
type Links struct {
	// To has an entry for each rank.
	To []fifo.Link
	// Bulk is nil unless some bulks lie apart from their cores.
	Bulk *Bulk
	// OwnBytes is what this rank has allocated on its GPU, beside the Bulk. Spare is the zeroed rest of that.
	OwnBytes int
	Spare    device.Span
	mappings []device.Mapping
}

// Close unmaps the links. Nothing may still use them on this rank; peers keep their own mappings.
func (l *Links) Close() {
	if l.Bulk != nil {
		l.Bulk.close()
	}
	for _, mapping := range l.mappings {
		mapping.Unmap()
	}
}

// Failure is a link that one of its ends cannot use.
type Failure struct {
	Rank, Peer int
	Cause      string
	// IsSilent is set if the driver allowed the access, and the data was lost.
	IsSilent bool
}

type pair struct{ from, to int }

type connector struct {
	Options
	Links
	me int
	// failures holds this rank's, by peer.
	failures map[int]Failure
}

// Connect is called by all ranks together. If links through GPUs fail, all get those and no links.
func Connect(ctx context.Context, options Options) (*Links, []Failure, error) {
	c := &connector{Options: options, me: options.Mesh.Rank(), failures: map[int]Failure{}}
	c.To = make([]fifo.Link, len(c.Routes))
	for peer := range c.To {
		in := c.Routes[peer][c.me]
		c.To[peer] = fifo.Link{Pulls: in.Pulls, IsFar: peer != c.me && (in.Pulls || in.Place != device.OnDevice || in.Home != c.me)}
	}
	var failures []Failure
	err := c.connect(ctx, device.OnDevice)
	if err == nil {
		failures, err = c.probe(ctx)
	}
	if err == nil && len(failures) == 0 {
		err = c.connect(ctx, device.OnHost)
	}
	if err == nil && len(failures) == 0 && c.isApart(device.OnDevice) {
		err = c.reserveBulk()
	}
	if err != nil || len(failures) > 0 {
		c.Close()
		return nil, failures, err
	}
	return &c.Links, nil, nil
}

// arenas lists, by home, the inboxes in one place. Each home allocates one arena for all of its own.
func (c *connector) arenas(place device.Place) [][]pair {
	arenas := make([][]pair, len(c.Routes))
	for from, routes := range c.Routes {
		for to, route := range routes {
			if from != to && route.Place == place {
				arenas[route.Home] = append(arenas[route.Home], pair{from, to})
			}
		}
	}
	return arenas
}

// connect sets up the routes through one place.
func (c *connector) connect(ctx context.Context, place device.Place) error {
	arenas := c.arenas(place)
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
		if err := errors.Join(c.attach(place, file, inboxes, false), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

func involving(rank int) func(pair) bool {
	return func(p pair) bool { return p.from == rank || p.to == rank }
}

func (p pair) other(rank int) int { return p.from + p.to - rank }

// isApart reports whether the bulks of a place's inboxes come later, in arenas of their own.
func (c *connector) isApart(place device.Place) bool {
	_, canMapLater := c.Device.(device.Exporter)
	return place == device.OnDevice && canMapLater
}

func roundUp(bytes, unit int) int { return (bytes + unit - 1) / unit * unit }

func (c *connector) stride(place device.Place) int {
	const pageBytes, mappingBytes = 4 << 10, 64 << 10
	if c.isApart(place) {
		return roundUp(c.Geometry.CoreBytes(), pageBytes)
	}
	return roundUp(c.Geometry.CoreBytes()+c.Geometry.BulkBytes(), mappingBytes)
}

func (c *connector) arenaBytes(place device.Place, inboxes []pair) int {
	if place == device.OnDevice {
		return roundUp(len(inboxes)*c.stride(place), device.Granule)
	}
	return len(inboxes) * c.stride(place)
}

// offer allocates this rank's arena, and hands it to the ranks that use it.
func (c *connector) offer(place device.Place, inboxes []pair) error {
	if len(inboxes) == 0 {
		return nil
	}
	file, err := c.Device.Share(place, c.arenaBytes(place, inboxes))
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
	return c.attach(place, file, inboxes, true)
}

// attach maps the part of an arena that holds this rank's inboxes and outboxes.
func (c *connector) attach(place device.Place, file *os.File, inboxes []pair, isOwn bool) error {
	var mine []int
	for i, inbox := range inboxes {
		if involving(c.me)(inbox) {
			mine = append(mine, i)
		}
	}
	if len(mine) == 0 {
		return nil
	}
	first, last, stride, total := mine[0], mine[len(mine)-1], c.stride(place), c.arenaBytes(place, inboxes)
	bytes := (last + 1 - first) * stride
	if place == device.OnDevice {
		first, bytes = 0, total
	}
	mapping, err := c.Device.Map(place, file, total, first*stride, bytes)
	if used := len(inboxes) * stride; isOwn && place == device.OnDevice {
		c.OwnBytes, c.Spare = total, device.Span{Address: mapping.Address + uintptr(used), Bytes: total - used}
	}
	if err == nil {
		c.mappings = append(c.mappings, mapping)
	} else if place == device.OnHost || isOwn {
		return err
	}
	for _, i := range mine {
		peer, address := inboxes[i].other(c.me), mapping.Address+uintptr((i-first)*stride)
		box, bulk := address+uintptr(c.Geometry.RingBytes()), address+uintptr(c.Geometry.CoreBytes())
		switch {
		case err != nil:
			c.failures[peer] = Failure{c.me, peer, err.Error(), false}
		case inboxes[i].to == c.me:
			c.To[peer].Inbox, c.To[peer].Incoming = box, bulk
		default:
			c.To[peer].Outbox, c.To[peer].Outgoing = box, bulk
		}
	}
	return nil
}

// probe writes a word to each outbox and looks for the peer's in each inbox. Some machines offer
// peer access and then drop the writes. The word lies in an LL slot, and looks like no flag.
func (c *connector) probe(ctx context.Context) ([]Failure, error) {
	offset := uintptr(c.Geometry.Offset(fifo.InCore))
	word := func(from, to int) []byte { return binary.BigEndian.AppendUint32([]byte("Test"), uint32(from<<16|to)) }
	// onEachLink returns every rank's failures, once all have tested their links.
	onEachLink := func(test func(peer int) (isLost bool, err error)) ([]Failure, error) {
		var mine []Failure
		for peer, route := range c.Routes[c.me] {
			if failure, hasFailed := c.failures[peer]; hasFailed {
				mine = append(mine, failure)
			} else if peer == c.me || route.Place != device.OnDevice {
				continue
			} else if isLost, err := test(peer); err != nil {
				mine = append(mine, Failure{c.me, peer, err.Error(), false})
			} else if isLost {
				mine = append(mine, Failure{c.me, peer, "a test write did not arrive", true})
			}
		}
		all, err := bootstrap.AllGather(ctx, c.Mesh, mine)
		return slices.Concat(all...), err
	}
	failures, err := onEachLink(func(peer int) (bool, error) {
		return false, c.Device.Write(c.To[peer].Outbox+offset, word(c.me, peer))
	})
	if err != nil || len(failures) > 0 {
		return failures, err
	}
	return onEachLink(func(peer int) (bool, error) {
		got := make([]byte, 8)
		err := c.Device.Read(got, c.To[peer].Inbox+offset)
		return !slices.Equal(got, word(peer, c.me)), err
	})
}
