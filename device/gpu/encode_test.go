package gpu

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"testing"

	"tutti/device"
	"tutti/device/program"
	"tutti/graph/plan"
	"tutti/transport/fifo"
)

const stateAddress = 1 << 40

// fakeMemory keeps what is written, by address.
type fakeMemory struct {
	taken   uintptr
	written map[uintptr][]byte
}

func (m *fakeMemory) Zeroed(bytes int) (device.Mapping, error) {
	m.taken += uintptr(bytes)
	return device.Mapping{Address: stateAddress + m.taken - uintptr(bytes)}, nil
}

func (m *fakeMemory) Write(address uintptr, data []byte) error {
	m.written[address] = slices.Clone(data)
	return nil
}

func newTestEncoder() *Encoder {
	geometry := fifo.Geometry{Lanes: 2, BurstSlotBytes: fifo.BurstSlotBytes(4)}
	wiring := device.Wiring{Geometry: geometry, Links: make([]fifo.Link, 4)}
	store, _ := NewStore(&fakeMemory{written: map[uintptr][]byte{}}, 0, wiring)
	return NewEncoder(store, wiring)
}

// makeCalls returns calls whose inputs are their numbers times 16, and which take turns at a number of programs.
func makeCalls(count, sets, codeBytes int) []device.Call {
	calls := make([]device.Call, count)
	for i := range calls {
		calls[i] = device.Call{Input: uintptr(16 * i), Bytes: 64, ChunkBytes: 64, SliceBytes: 512, Lanes: 1}
		if calls[i].Programs = calls[i%sets].Programs; i < sets {
			calls[i].Programs = &program.Set{Code: bytes.Repeat([]byte{byte(i + 1)}, codeBytes), Width: 1}
		}
	}
	return calls
}

func makeBursts(count int, output uintptr) []device.Call {
	calls := makeCalls(count, 1, 64)
	for i := range calls {
		calls[i].Burst, calls[i].Output = plan.Spreads|plan.Reduces, output
	}
	return calls
}

// makeTransfers returns transfers whose buffers are their numbers, to and from some peers.
func makeTransfers(count, peers int) []device.Transfer {
	transfers := make([]device.Transfer, count)
	for i := range transfers {
		queue := i * 2 * peers / count
		transfers[i] = device.Transfer{Buffer: uintptr(i), Seat: 1 + queue/2, Distance: 1 + queue/2, IsSend: queue%2 == 0, SliceBytes: 512, Lanes: 1}
	}
	return transfers
}

var batches = map[string]struct {
	device.Batch
	// kernels leaves out the uploads.
	kernels []Kernel
}{
	"a call":                  {device.Batch{Calls: makeCalls(1, 1, 64)}, []Kernel{KernelRun}},
	"a burst":                 {device.Batch{Calls: makeBursts(1, 0)}, []Kernel{KernelBurst4}},
	"a misaligned burst":      {device.Batch{Calls: makeBursts(1, 1)}, []Kernel{KernelBurst4}},
	"8 tiny bursts":           {device.Batch{Calls: makeBursts(8, 0)}, []Kernel{KernelWave}},
	"a call and 3 bursts":     {device.Batch{Calls: append(makeCalls(1, 1, 64), makeBursts(3, 0)...)}, []Kernel{KernelRun}},
	"40 calls":                {device.Batch{Calls: makeCalls(40, 3, 200)}, []Kernel{KernelRun}},
	"120 calls":               {device.Batch{Calls: makeCalls(120, 3, 200)}, []Kernel{KernelRun, KernelRun, KernelRun}},
	"largest programs":        {device.Batch{Calls: makeCalls(2, 2, maxCodeBytes)}, []Kernel{KernelRun, KernelRun}},
	"most transfers":          {device.Batch{Transfers: makeTransfers(device.MaxTransfers, 32)}, []Kernel{KernelExchange}},
	"transfers with 33 peers": {device.Batch{Transfers: makeTransfers(99, 33)}, []Kernel{KernelExchange, KernelExchange}},
	"calls and transfers": {
		device.Batch{Calls: makeCalls(4, 2, 64), Transfers: makeTransfers(7, 3)}, []Kernel{KernelRun, KernelExchange},
	},
}

type launchCounter int

func (c *launchCounter) Launch(Kernel, int, int, []byte) error {
	*c++
	return nil
}

func (*launchCounter) AwaitGate(uintptr) error { return nil }

func TestSteadyEncodingAllocatesNothing(t *testing.T) {
	for name, batch := range batches {
		e, launches := newTestEncoder(), new(launchCounter)
		var err error
		allocations := testing.AllocsPerRun(5, func() { err = cmp.Or(err, e.Encode(&batch.Batch, true, launches)) })
		if err != nil || allocations > 0 || *launches == 0 {
			t.Errorf("%s: %v allocations, %d launches, error %v", name, allocations, *launches, err)
		}
	}
}

func decode[T any](data []byte) (record T) {
	copy(bytesOf(&record), data)
	return record
}

// reader finds in the launches what the kernels would.
type reader struct {
	table   [TableBytes]byte
	kernels []Kernel
	calls   []Call
	// codes holds the batch from each call's code on.
	codes   [][]byte
	buffers map[int][]uintptr
}

func (r *reader) Launch(kernel Kernel, _, _ int, parameter []byte) error {
	if kernel == KernelUpload {
		upload := decode[Upload](parameter)
		copy(r.table[upload.To-stateAddress-tableAt:], upload.Data[:upload.Bytes])
		return nil
	}
	if r.kernels = append(r.kernels, kernel); kernel == KernelArrive {
		return nil
	}
	if wave := decode[Wave](parameter); kernel == KernelWave {
		for _, tiny := range wave.Calls[:wave.Count] {
			r.calls, r.codes = append(r.calls, Call{Input: tiny.Input}), append(r.codes, nil)
		}
		return nil
	}
	if kernel != KernelRun && kernel != KernelExchange {
		r.calls, r.codes = append(r.calls, decode[BurstLaunch](parameter).Call), append(r.codes, nil)
		return nil
	}
	launch := decode[Launch](parameter)
	batch := slices.Clone(r.table[:launch.BatchBytes])
	if launch.BatchBytes <= InlineBytes {
		batch = launch.Batch[:launch.BatchBytes]
	}
	for i := range int(launch.Count) {
		if kernel == KernelRun {
			call := decode[Call](batch[i*callBytes:])
			r.calls, r.codes = append(r.calls, call), append(r.codes, batch[call.CodeAt:min(len(batch), MaxCallBytes)])
			continue
		}
		queue := decode[Queue](batch[i*queueBytes:])
		key := (&device.Transfer{Distance: int(queue.Seat), IsSend: queue.IsSend != 0}).Queue()
		for j := range int(queue.Transfers) {
			r.buffers[key] = append(r.buffers[key], decode[Transfer](batch[int(queue.TransfersAt)+j*transferBytes:]).Buffer)
		}
	}
	return nil
}

// gate stands among the kernels for a wait in the stream.
const gate = Kernels

func (r *reader) AwaitGate(uintptr) error {
	r.kernels = append(r.kernels, gate)
	return nil
}

func TestCallWithTurnsHasALaunchForEachTick(t *testing.T) {
	calls, r := makeCalls(4, 1, 64), new(reader)
	calls[1].Turns = 3
	if err := newTestEncoder().Encode(&device.Batch{Calls: calls}, false, r); err != nil {
		t.Fatal(err)
	}
	var ticks []uint32
	for _, call := range r.calls {
		ticks = append(ticks, call.OnlyTick)
	}
	want := []Kernel{KernelRun, KernelRun, KernelArrive, gate, KernelRun, KernelArrive, gate, KernelRun, KernelRun}
	if !slices.Equal(r.kernels, want) || !slices.Equal(ticks, []uint32{0, 1, 2, 3, 0, 0}) {
		t.Errorf("the kernels are %v, and their calls' ticks %v", r.kernels, ticks)
	}
}

func TestBatchSharesLaunchesAndKeepsItsOrder(t *testing.T) {
	e := newTestEncoder()
	for _, name := range slices.Sorted(maps.Keys(batches)) {
		batch, r := batches[name], &reader{buffers: map[int][]uintptr{}}
		if err := e.Encode(&batch.Batch, false, r); err != nil || !slices.Equal(r.kernels, batch.kernels) || len(r.calls) != len(batch.Calls) {
			t.Fatalf("%s: %d calls in the kernels %v, error %v; want the kernels %v", name, len(r.calls), r.kernels, err, batch.kernels)
		}
		for i, call := range batch.Calls {
			if r.calls[i].Input != call.Input || call.Burst == 0 && !bytes.HasPrefix(r.codes[i], call.Programs.Code) {
				t.Errorf("%s: call %d is %+v, or lacks its code", name, i, r.calls[i])
			}
		}
		want := map[int][]uintptr{}
		for _, transfer := range batch.Transfers {
			want[transfer.Queue()] = append(want[transfer.Queue()], transfer.Buffer)
		}
		if !maps.EqualFunc(r.buffers, want, slices.Equal) {
			t.Errorf("%s: the queues do not hold their transfers in order", name)
		}
	}
}

func TestLongCodeIsWrittenOnceAndNamedByItsAddress(t *testing.T) {
	e, r, calls := newTestEncoder(), new(reader), makeCalls(2, 1, maxCodeBytes+1)
	memory := e.store.memory.(*fakeMemory)
	before := len(memory.written)
	if err := e.Encode(&device.Batch{Calls: calls}, false, r); err != nil || len(memory.written) != before+1 {
		t.Fatalf("%d writes, error %v", len(memory.written)-before, err)
	}
	for i, call := range r.calls {
		if !call.IsResident || !bytes.Equal(memory.written[decode[uintptr](r.codes[i])], calls[i].Programs.Code) {
			t.Errorf("call %d does not lead to its code", i)
		}
	}
}

func TestEverySeatHasItsOwnPlaceInEachLane(t *testing.T) {
	e := newTestEncoder()
	memory := e.store.memory.(*fakeMemory)
	for want := 4; want < 2*PageSeats+2; want++ {
		remote := fifo.Remote{Headers: uintptr(want) << 20, Lanes: 2}
		if seat, err := e.Seat(remote); seat != want || err != nil {
			t.Fatalf("seat %d, error %v; want %d", seat, err, want)
		}
		// As peerAt in the kernels, for lane 1.
		at := stateAddress + lanesAt + peersAt + uintptr(sizeOf[Lane]()+want*sizeOf[Peer]())
		if want >= int(e.launch.Seats) {
			page := decode[uintptr](memory.written[stateAddress+pagesAt+uintptr(want/PageSeats*8)])
			at = page + uintptr((PageSeats+want%PageSeats)*sizeOf[Peer]())
		}
		if inbox, _ := remote.Boxes(1); decode[Peer](memory.written[at]).Inbox != inbox {
			t.Fatalf("seat %d is not where the kernels look for it", want)
		}
	}
}
