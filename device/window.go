package device

import "os"

// Exporter is a Device whose application memory other ranks can map, as windows need.
type Exporter interface {
	Device
	// AllocateExportable is Allocate for memory that Retain accepts.
	AllocateExportable(bytes uint64) (Mapping, error)
	// Capacity returns the size of the device's memory. It fails once nothing can run on the device.
	Capacity() (uint64, error)
	// Retain returns the allocation that holds an address, or why it cannot be exported.
	Retain(address uintptr) (Allocation, error)
	// Reserve returns addresses with no memory behind them.
	Reserve(bytes uint64) (Mapping, error)
	// MapAt maps the whole of an exported allocation at reserved addresses.
	MapAt(address uintptr, file *os.File, bytes uint64) (unmap func(), err error)

	// Inspect returns a number that no other stream has, or that the stream is being captured.
	Inspect(Stream) (id uint64, isCaptured bool, err error)
	// CountGraph adds one to an int64 in host memory, and takes it off again when the graph that a
	// stream is captured into, its instances and their launches are all gone.
	CountGraph(s Stream, counter uintptr) error
	// Queue puts steps into a stream. Host memory runs them at once, and gives up a wait when
	// interruption returns an error.
	Queue(s Stream, steps []Step, interruption func() error) error
}

// Allocation is one piece of physical memory. It lasts until Release, even if the application frees it.
type Allocation interface {
	// Extent returns where the application has mapped it.
	Extent() (address uintptr, bytes uint64)
	// IsMapped reports whether it is still there.
	IsMapped() bool
	Export() (*os.File, error)
	Release()
}

// Action is what a Step does.
type Action uint8

const (
	// Copy copies Value bytes from Source to Address.
	Copy Action = iota
	// Store writes Value to the 32-bit word at Address, once all before it is visible to every rank.
	Store
	// Await waits until that word, which may wrap, has reached Value.
	Await
)

// Step is work for a stream that needs no kernel.
type Step struct {
	Action          Action
	Address, Source uintptr
	Value           uint64
}
