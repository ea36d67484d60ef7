package nccl

import (
	"github.com/ebitengine/purego"

	"tutti/client/native"
)

// LoadAlgo calls mscclLoadAlgo.
func (l *Library) LoadAlgo(path string, rank int) (int32, error) {
	var text [4096]byte
	copy(text[:len(text)-1], path)
	inC := native.New(text)
	defer native.Free(inC)
	return native.Out[int32](func(out uintptr) error { return l.Call("mscclLoadAlgo", native.Address(inC), out, uintptr(rank)) })
}

// UnloadAlgo calls mscclUnloadAlgo.
func (l *Library) UnloadAlgo(algorithm int32) error {
	return l.Call("mscclUnloadAlgo", uintptr(algorithm))
}

// RunAlgo calls mscclRunAlgo, with NULL for its arrays. The Move's kind is not passed.
func (c Comm) RunAlgo(m Move, algorithm int32) error {
	f := c.lib.lookup("mscclRunAlgo")
	if f.missing != nil {
		return f.missing
	}
	result, _, _ := purego.SyscallN(uintptr(f.address), m.Send, 0, 0, m.Recv, 0, 0,
		uintptr(m.Count), uintptr(m.Type), uintptr(m.Root), 0, uintptr(m.Op), uintptr(algorithm), c.Handle(), m.Stream)
	return c.lib.explain(f.name, Result(result))
}
