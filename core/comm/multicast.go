package comm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"tutti/core/coll"
	"tutti/core/config"
	"tutti/core/diag"
	"tutti/device"
	"tutti/enqueue"
	"tutti/graph/choice"
	"tutti/transport/fifo"
	"tutti/transport/memlink"
)

// shareMulticast gives the ranks multicast memory, if the machine and the settings allow it.
func (s *creation) shareMulticast() error {
	isWanted := slices.ContainsFunc(s.terms.Limits.Algorithms[:], func(allowed config.Set) bool {
		return allowed.Has(int(choice.NVLS)) || s.spansNodes() && allowed.Has(int(choice.NVLSTree))
	})
	if !isWanted || !s.terms.CanMulticast || s.geometry.SlotBytes[fifo.Summed] == 0 {
		return nil
	}
	on, bytes := s.device.(device.Multicaster), s.geometry.MulticastOffset(fifo.Classes, s.made.node.Ranks())
	shared, refusal, err := memlink.ShareMulticast(s.ctx, s.made.node, on, bytes)
	if err != nil {
		return err
	}
	if shared != nil {
		if s.made.multicast, err = memlink.NewMulticastSlots(shared, on, bytes); err != nil {
			refusal = fmt.Sprintf("on rank %d, %v", s.rank, err)
		}
	}
	trouble, err := firstTrouble(s, refusal)
	if s.noMulticast(trouble.Value); trouble.Value != "" && s.made.multicast != nil {
		s.made.multicast.Close()
		s.made.multicast = nil
	}
	return err
}

func (s *creation) noMulticast(cause string) {
	if cause != "" && s.rank == 0 {
		s.log.Alert("NVLS is off, since multicast does not work here: %s", cause)
	}
}

// proveMulticast lets plans use multicast memory only after a sum through it was right on all ranks.
// The flags travel over the proven links, so a broken switch gives a wrong sum and no hang.
func (s *creation) proveMulticast() error {
	if s.made.multicast == nil {
		return nil
	}
	isRight, err := s.testMulticast()
	if err != nil {
		return err
	}
	verdicts, err := poll(s, isRight)
	if err != nil {
		return err
	}
	if s.machine.CanMulticast = isRight && len(verdicts) == 1; s.machine.CanMulticast {
		s.log.Info(diag.Init, "NVLS has passed its test")
	} else {
		s.noMulticast("a test sum was wrong")
	}
	s.freeTestedSlots()
	return nil
}

// freeTestedSlots gives back what only the test has needed, until the first large call. No rank may still be testing,
// and none may make a call before all have done this.
func (s *creation) freeTestedSlots() {
	bulk, slots, isDirect := s.made.links.Bulk, s.made.multicast, s.areLinksDirect()
	switch {
	case !s.machine.CanMulticast:
		slots.Release()
	case isDirect:
		bulk.Adopt(slots)
	default:
		s.made.meter.Add(int64(slots.Bytes))
	}
	if isDirect && !s.terms.IsEager {
		bulk.Reset()
	}
}

// areLinksDirect reports whether each inbox of the node lies on its owner's GPU.
func (s *creation) areLinksDirect() bool {
	for from := range s.made.nodeRanks {
		for to := range s.made.nodeRanks {
			if route := s.route(from, to); from != to && (route.Place != device.OnDevice || route.Home != to) {
				return false
			}
		}
	}
	return true
}

// testMulticast sums bfloat16 values whose result also shows that the switch rounds only once.
func (s *creation) testMulticast() (isRight bool, err error) {
	const one, twoHundredFiftySix = 0x3f80, 0x4380
	ranks := s.made.node.Ranks()
	count := 256 * ranks
	var mine, want []byte
	for i := range count {
		// Above 256 only even numbers exist. Two ranks hold 1, one holds 256, and the rest 0.
		value := [coll.MaxRanks]uint16{twoHundredFiftySix, one, one}[(i+s.seat())%ranks]
		mine, want = binary.LittleEndian.AppendUint16(mine, value), binary.LittleEndian.AppendUint16(want, twoHundredFiftySix+1)
	}
	buffer, err := s.device.Allocate(uint64(len(mine)))
	if err != nil {
		return false, err
	}
	stream, destroy, err := s.device.(device.Multicaster).NewStream()
	if err == nil {
		defer destroy()
	}
	defer func() {
		waitUntil(s.made.executor.IsIdle)
		buffer.Unmap()
	}()

	forced, limits := *s.inside, choice.Limits{}
	forced.CanMulticast, limits.Algorithms[coll.AllReduce] = true, 1<<choice.NVLS
	options := s.queueOptions(choice.New(&forced, s.geometry, limits))
	options.Rank, options.Ranks = s.seat(), ranks
	queue := enqueue.NewQueue(options)
	if err = cmp.Or(err, s.device.Write(buffer.Address, mine)); err == nil {
		err = queue.Run(&enqueue.Call{
			Kind: coll.AllReduce, Send: buffer.Address, Recv: buffer.Address, Count: uint64(count), Type: int32(coll.Bfloat16), Stream: stream,
		})
	}
	if err = errors.Join(err, s.made.complete(s.ctx)); err != nil {
		s.made.monitor.Stop(cmp.Or(context.Cause(s.ctx), err))
		return false, err
	}
	err = s.device.Read(mine, buffer.Address)
	return bytes.Equal(mine, want), err
}
