package gpu

import (
	"tutti/device"
	"tutti/transport/fifo"
)

// widestWarp is AMD's.
const widestWarp = 64

// fitsSwap reports whether the transfers are few and small, each inside the node and alone in its queue.
func (e *Encoder) fitsSwap(transfers []device.Transfer, queues int) bool {
	if len(transfers) != queues || queues > min(SwapParcels, e.mostThreads/widestWarp) {
		return false
	}
	for i := range transfers {
		t := &transfers[i]
		if t.Protocol != fifo.LL || t.Seat >= len(e.links) || (uint64(t.Buffer)|t.Bytes)%8 != 0 {
			return false
		}
	}
	return true
}

func (e *Encoder) launchSwap(transfers []device.Transfer, to Launcher) error {
	s, blocks, packs := e.swap, 1, 0
	for i := range transfers {
		t := &transfers[i]
		s.Parcels[i] = Parcel{Transfer: encodeTransfer(t), Inbox: e.links[t.Seat].Inbox, Outbox: e.links[t.Seat].Outbox, Seat: uint32(t.Seat)}
		if t.IsSend {
			s.Parcels[i].IsSend = 1
		}
		blocks, packs = max(blocks, t.Lanes), max(packs, t.SliceBytes/8)
	}
	couriers := min(packs+widestWarp-1, e.mostThreads/len(transfers)) &^ (widestWarp - 1)
	s.Couriers, s.IsCounted = uint32(couriers), e.launch.IsCounted
	return to.Launch(KernelSwap, blocks, couriers*len(transfers), bytesOf(s))
}
