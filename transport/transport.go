// Package transport is what the proxy asks of a network: TCP, verbs, or a plugin's.
//
// A link copies messages from this rank's outgoing slots to the same places among the peer's incoming
// slots. It needs no flow control for them: a message is sent only once its slot there is free.
package transport

import (
	"context"
	"fmt"
	"net"
	"os"
	"syscall"

	"tutti/core/coll"
	"tutti/graph/topo"
	"tutti/transport/fifo"
)

// Frame is what travels with a message, or alone. A link delivers it unchanged, and reads only the
// first four fields. It has no pointers or padding, and is sent as it lies in memory.
type Frame struct {
	Lane uint16
	// HasMessage is 1 if the frame brings a message, which may be empty, and otherwise 0.
	HasMessage uint16
	// Number is the message's in its lane, and Bytes its length.
	Number, Bytes uint32
	// Credit counts the messages that the sender has consumed in the lane.
	Credit uint32
	// Flag and Scale are the message's fifo.Ready.
	Flag, Scale uint64
	// Note is the status.Note of a transfer or of a collective, or zero.
	Note [2]uint64
}

// FrameBytes is the size of a Frame.
const FrameBytes = 48

// Slots is the memory of one end of a link: the outgoing slots by lane, and then the incoming ones.
// Both ends have the same Lanes and SlotBytes.
type Slots struct {
	Address          uintptr
	Lanes, SlotBytes int
	// IsOnGPU means that the CPU cannot touch the memory. It is set only for a Port that has GDR.
	IsOnGPU bool
	// DMABuf, if not nil, stands for that memory from its first byte. The link does not close it.
	DMABuf *os.File
}

// Bytes is the size of the memory.
func (s Slots) Bytes() int { return 2 * s.Lanes * fifo.SimpleDepth * s.SlotBytes }

// Outgoing is the offset from which a frame's message is sent.
func (s Slots) Outgoing(f *Frame) int {
	return (int(f.Lane)*fifo.SimpleDepth + int(f.Number%fifo.SimpleDepth)) * s.SlotBytes
}

// Incoming is the offset at which a frame's message is received.
func (s Slots) Incoming(f *Frame) int { return s.Bytes()/2 + s.Outgoing(f) }

// Check refuses a frame from the wire that does not fit the slots.
func (s Slots) Check(f *Frame) error {
	if int(f.Lane) >= s.Lanes || f.HasMessage > 1 || int(f.Bytes) > int(f.HasMessage)*s.SlotBytes {
		return fmt.Errorf("a frame of %d bytes for lane %d does not fit %d lanes of %d bytes", f.Bytes, f.Lane, s.Lanes, s.SlotBytes)
	}
	return nil
}

// Port is a network device as links use it.
type Port struct {
	// Net describes it to the topology. Its GDR says that the port may be given slots on a GPU.
	topo.Net
	// PCIPath is the device's directory in sysfs, or empty.
	PCIPath string
	// TakesDMABuf is set if the port can register a Slots.DMABuf.
	TakesDMABuf bool
}

// Network makes links for one communicator. Any goroutine may use it.
type Network interface {
	// Name is the network's in NCCL_NET: Socket, IB, or a plugin's.
	Name() string
	// Ports has at least one entry.
	Ports() []Port
	// Connect is called at both ends, which may be one rank. Several calls may run at once.
	Connect(ctx context.Context, end End) (Link, error)
	// Close follows that of every link.
	Close()
}

// End is one end of a link that is being made.
type End struct {
	// Port is an index into the network's ports.
	Port  int
	Slots Slots
	// IsFirst is set at exactly one of the ends.
	IsFirst bool
	// Open returns a TCP or Unix stream, which the caller gives to inherit.Close, to the other end's Open
	// of the same index. The peer has proved who it is. Calls with different indexes may run at once.
	Open func(ctx context.Context, index int) (Stream, error)
	// Wake makes the proxy call Progress soon. Any goroutine may call it.
	Wake func()
}

// Stream is a connection whose descriptor may also be used directly.
type Stream interface {
	net.Conn
	SyscallConn() (syscall.RawConn, error)
}

// Link is a connection to one peer through one port. One goroutine at a time uses it. Send and
// Progress never block, and allocate nothing. Frames may overtake each other.
type Link interface {
	// Send takes a copy of the frame. It returns false if there is no room until some Progress.
	Send(*Frame) bool
	// Progress moves what can move, and reports whether anything did. After an error nothing more
	// arrives; io.EOF means that the peer has closed the link, and all that it sent has been reported.
	Progress(Sink) (hasMoved bool, err error)
	// IsDrained reports whether all frames that Send took have reached the peer's machine.
	IsDrained() bool
	// Descriptor is readable when a frame has come. It is -1 if the link must be polled.
	Descriptor() int
	// Close returns once the slots may be unmapped. It needs no peer.
	Close()
}

// Sink hears what Progress finds. It must not keep the frame, or use the link.
type Sink interface {
	// Sent says that a frame's message is on its way, even if the process ends. The slot must not change until
	// the message has arrived. Frames without one are not reported.
	Sent(*Frame)
	// Arrived says that a frame has come, has passed Slots.Check, and that the GPU can see its message.
	Arrived(*Frame)
}

// Switch is a network that reduces: CollNet.
type Switch interface {
	Ports() []Port
	// CanReduce reports whether the switch has an operator for a type.
	CanReduce(coll.Type, coll.Op) bool
	// Join makes a team. All its members call it together.
	Join(ctx context.Context, member Member) (Team, error)
	Close()
}

// Member is one rank of a team that is being made.
type Member struct {
	Port        int
	Slots       Slots
	Index, Size int
	// Gather gives each member the data of all, by index.
	Gather func(ctx context.Context, mine []byte) ([][]byte, error)
}

// Team is a rank's connection to the switch, under the rules of a Link.
type Team interface {
	// Reduce starts to reduce all members' outgoing slots of a frame into their incoming ones. All
	// start the same frames in the same order, and none is empty. False means no room until some Progress.
	Reduce(f *Frame, elements coll.Type, op coll.Op) bool
	// Progress reports each frame that is complete as Sent, and then as Arrived.
	Progress(Sink) (hasMoved bool, err error)
	Close()
}
