package nccl

import (
	"github.com/ebitengine/purego"

	"tutti/client/native"
	"tutti/core/coll"
)

// RegisterWindow calls ncclCommWindowRegister for symmetric use. The handle is in C memory that is
// never freed, as a Comm's is.
func (c Comm) RegisterWindow(address uintptr, size int) (*uintptr, error) {
	const symmetric = 1
	window := native.New(Unwritten)
	return window, c.Call("ncclCommWindowRegister", address, uintptr(size), native.Address(window), symmetric)
}

// Pointer calls a function whose last argument receives an address, such as ncclGetPeerDevicePointer.
func (l *Library) Pointer(name string, args ...uintptr) (uintptr, error) {
	return native.Out[uintptr](func(out uintptr) error { return l.Call(name, append(args, out)...) })
}

// Channel names the signals to or from a peer.
type Channel struct{ Peer, Index, Context int32 }

// Put holds the arguments of ncclPutSignal.
type Put struct {
	Channel
	Source        uintptr
	Count, Offset int
	Type          coll.Type
	Window        uintptr
	Flags         uint32
}

// PutSignal calls ncclPutSignal.
func (c Comm) PutSignal(p Put, stream uintptr) error {
	f := c.lib.lookup("ncclPutSignal")
	if f.missing != nil {
		return f.missing
	}
	result, _, _ := purego.SyscallN(uintptr(f.address), p.Source, uintptr(p.Count), uintptr(p.Type), uintptr(p.Peer), p.Window,
		uintptr(p.Offset), uintptr(p.Index), uintptr(p.Context), uintptr(p.Flags), c.Handle(), stream)
	return c.lib.explain(f.name, Result(result))
}

// Signal calls ncclSignal.
func (c Comm) Signal(to Channel, stream uintptr) error {
	return c.lib.Call("ncclSignal", uintptr(to.Peer), uintptr(to.Index), uintptr(to.Context), 0, c.Handle(), stream)
}

// Wait is ncclWaitSignalDesc_t.
type Wait struct {
	Count int32
	Channel
}

// WaitSignal calls ncclWaitSignal.
func (c Comm) WaitSignal(stream uintptr, waits ...Wait) error {
	list := native.New([coll.MaxRanks]Wait{})
	defer native.Free(list)
	return c.lib.Call("ncclWaitSignal", uintptr(copy(list[:], waits)), native.Address(list), c.Handle(), stream)
}

// Team is ncclTeam_t. It is passed and returned in two registers.
type Team struct{ Ranks, Rank, Stride int32 }

// Words returns the arguments that pass the team by value.
func (t Team) Words() (uintptr, uintptr) {
	return uintptr(uint32(t.Ranks)) | uintptr(t.Rank)<<32, uintptr(t.Stride)
}

// Value calls a function that returns an int or a team, and gives the first as the team's Ranks.
func (l *Library) Value(name string, args ...uintptr) (Team, error) {
	f := l.lookup(name)
	if f.missing != nil {
		return Team{}, f.missing
	}
	first, second, _ := purego.SyscallN(uintptr(f.address), args...)
	return Team{int32(first), int32(first >> 32), int32(second)}, nil
}

// Properties is the ncclCommProperties_t of 2.30.
type Properties struct {
	Size                                 uint64
	Magic, Version                       uint32
	Rank, Ranks, Ordinal, MachineOrdinal int32
	DeviceAPI, Multimem                  bool
	GINType, LSATeams                    int32
	OneSided                             bool
	RailedGINType                        int32
}

// Properties calls ncclCommQueryProperties as a program built on a release does.
func (c Comm) Properties(version uint32) (Properties, error) {
	p := native.New(Properties{Size: 56, Magic: 0xcafebeef, Version: version, GINType: -1, RailedGINType: -1})
	defer native.Free(p)
	err := c.Call("ncclCommQueryProperties", native.Address(p))
	return *p, err
}
