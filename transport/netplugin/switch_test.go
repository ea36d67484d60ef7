package netplugin

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"tutti/core/coll"
	"tutti/core/config"
	"tutti/device/host/arith"
	"tutti/tests/plugins"
	"tutti/transport"
	"tutti/transport/fifo"
	"tutti/transport/transporttest"
)

func openSwitch(t *testing.T, settings config.Plugins) transport.Switch {
	s, err := OpenSwitch(settings, 2, Options{})
	check(t, err)
	t.Cleanup(s.Close)
	return s
}

// join makes a team of a member for each of the slots.
func join(t *testing.T, settings config.Plugins, slots []transport.Slots) []transport.Team {
	teams, failures, offers := make([]transport.Team, len(slots)), make([]error, len(slots)), make([][]byte, len(slots))
	var offered, joined sync.WaitGroup
	offered.Add(len(slots))
	for i := range slots {
		s := openSwitch(t, settings)
		joined.Go(func() {
			teams[i], failures[i] = s.Join(t.Context(), transport.Member{Slots: slots[i], Index: i, Size: len(slots),
				Gather: func(_ context.Context, mine []byte) ([][]byte, error) {
					offers[i] = mine
					offered.Done()
					offered.Wait()
					return offers, nil
				}})
		})
	}
	joined.Wait()
	check(t, errors.Join(failures...))
	for _, team := range teams {
		t.Cleanup(team.Close)
	}
	return teams
}

// reduceAll starts the frames at every member, and waits for them.
func reduceAll(t *testing.T, teams []transport.Team, heard []tally, frames []transport.Frame, elements coll.Type, op coll.Op) {
	clear(heard)
	var started [8]int
	for start, done := time.Now(), 0; done < len(teams); {
		done = 0
		for i, team := range teams {
			for started[i] < len(frames) && team.Reduce(&frames[started[i]], elements, op) {
				started[i]++
			}
			_, err := team.Progress(&heard[i])
			check(t, err)
			if heard[i] == (tally{len(frames), len(frames)}) {
				done++
			}
		}
		if time.Since(start) > 30*time.Second {
			t.Fatalf("the members have heard %+v", heard)
		}
	}
}

func TestTeamsReduce(t *testing.T) {
	// There are more frames than requests. The first member's results are held back until they are flushed.
	const members, lanes, slotBytes = 3, 10, 512
	t.Setenv(plugins.Prefix+"MEMORY", "3")
	eachVersion(t, func(t *testing.T, _ int, settings config.Plugins) {
		random, heard := rand.New(rand.NewPCG(1, 2)), make([]tally, members)
		slots := make([]transport.Slots, members)
		for i := range slots {
			slots[i] = transporttest.NewSlots(t, lanes, slotBytes)
		}
		slots[0].IsOnGPU = true
		teams := join(t, settings, slots)
		frames := make([]transport.Frame, lanes*fifo.SimpleDepth)
		for i := range frames {
			frames[i] = transport.Frame{Lane: uint16(i % lanes), Number: uint32(i / lanes), HasMessage: 1, Bytes: 4 + 4*random.Uint32N(slotBytes/4)}
		}
		for _, elements := range []coll.Type{coll.Int32, coll.Float16, coll.Float32, coll.Bfloat16} {
			for _, op := range []coll.Op{coll.Sum, coll.Max, coll.Min} {
				for _, s := range slots {
					fillWithExactSums(transporttest.Memory(s), elements, random)
				}
				reduceAll(t, teams, heard, frames, elements, op)
				expectReduced(t, slots, frames, elements, op)
			}
		}
		if count := testing.AllocsPerRun(3, func() { reduceAll(t, teams, heard, frames, coll.Int32, coll.Sum) }); count > 0 {
			t.Errorf("reducing allocates %v times", count)
		}
	})
}

// fillWithExactSums makes floats of like size and few digits, whose sums in float32 are exact.
func fillWithExactSums(memory []byte, elements coll.Type, random *rand.Rand) {
	clear(memory)
	for end := elements.Size(); end <= len(memory); end += elements.Size() {
		memory[end-1], memory[end-2] = 0x40|byte(random.Uint32())&0x81, byte(random.Uint32())
	}
}

func expectReduced(t *testing.T, slots []transport.Slots, frames []transport.Frame, elements coll.Type, op coll.Op) {
	for _, f := range frames {
		var sources []arith.Source
		for _, s := range slots {
			sources = append(sources, arith.Source{Data: transporttest.Memory(s)[s.Outgoing(&f):][:f.Bytes]})
		}
		want := make([]byte, slots[0].SlotBytes)
		arith.Reduce(want[:f.Bytes], sources, elements, op, 1)
		for i, s := range slots {
			if got := transporttest.Memory(s)[s.Incoming(&f):][:f.Bytes]; !bytes.Equal(got, want[:f.Bytes]) {
				t.Fatalf("member %d has the wrong %v of %v for %+v", i, op, elements, f)
			}
		}
	}
}

func TestSwitchRefusals(t *testing.T) {
	settings := build(t, 11)
	for _, off := range []config.Plugins{{Net: settings.Net}, {Net: settings.Net, CollNet: settings.CollNet, CollNetNodes: 3}} {
		if _, err := OpenSwitch(off, 2, Options{}); !errors.Is(err, ErrNone) {
			t.Errorf("%+v gives %v", off, err)
		}
	}
	s := openSwitch(t, settings)
	if !s.CanReduce(coll.Bfloat16, coll.Sum) || s.CanReduce(coll.Int8, coll.Sum) || s.CanReduce(coll.Float32, coll.Prod) || s.CanReduce(coll.Float32, coll.Avg) {
		t.Error("the switch misstates what it can reduce")
	}
	slots := transporttest.NewSlots(t, 1, 128)
	_, err := s.Join(t.Context(), transport.Member{Slots: slots, Size: 2,
		Gather: func(_ context.Context, mine []byte) ([][]byte, error) { return [][]byte{mine, nil}, nil }})
	expectError(t, err, "member 1 has no handle")

	team := join(t, settings, []transport.Slots{slots})[0]
	team.Reduce(&transport.Frame{HasMessage: 1, Bytes: 8}, coll.Int8, coll.Sum)
	_, err = team.Progress(&tally{})
	expectError(t, err, "has no sum")
}

func TestJoinIsCancelledInsideThePlugin(t *testing.T) {
	settings := build(t, 11)
	entries := keepLedger(t)
	s, err := OpenSwitch(settings, 2, Options{})
	check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	offers, isLate, ended := make(chan []byte, 2), make(chan struct{}), make(chan error)
	late, lateSlots := openSwitch(t, settings), transporttest.NewSlots(t, 1, 128)
	var all [][]byte
	go func() {
		team, err := late.Join(t.Context(), transport.Member{Slots: lateSlots, Index: 1, Size: 2,
			Gather: func(_ context.Context, mine []byte) ([][]byte, error) { offers <- mine; <-isLate; return all, nil }})
		if err == nil {
			team.Close()
		}
		ended <- err
	}()
	all = [][]byte{nil, <-offers}
	_, err = s.Join(ctx, transport.Member{Slots: transporttest.NewSlots(t, 1, 128), Size: 2,
		Gather: func(_ context.Context, mine []byte) ([][]byte, error) {
			all[0] = mine
			time.AfterFunc(20*time.Millisecond, cancel)
			return all, nil
		}})
	if s.Close(); !errors.Is(err, context.Canceled) || len(entries("finalized")) > 0 {
		t.Errorf("Join gives %v, and %v was finalized under it", err, entries("finalized"))
	}
	close(isLate)
	check(t, <-ended)
	check(t, drive(t, nil, func() bool { return len(entries("finalized")) == 1 }))
}
