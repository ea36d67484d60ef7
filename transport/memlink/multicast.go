package memlink

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"tutti/core/bootstrap"
	"tutti/device"
)

// Multicast is one rank's view of memory that all ranks hold a copy of.
type Multicast struct {
	device.Team
	AllView uintptr
}

// ShareMulticast is called by all ranks together, and binds no memory. If any of them cannot take part, all get nil and why.
func ShareMulticast(ctx context.Context, mesh *bootstrap.Mesh, on device.Multicaster, bytes int) (_ *Multicast, refusal string, err error) {
	m := &Multicast{}
	var file *os.File
	defer func() { _ = file.Close() }()
	// No rank starts a step before all have done the last, as mapping waits for every member to join.
	steps := []func() error{
		func() (err error) {
			if mesh.Rank() == 0 {
				file, err = on.NewTeam(mesh.Ranks(), bytes)
			}
			return err
		},
		func() (err error) {
			if file, err = PassOn(ctx, mesh, file); err == nil {
				m.Team, err = on.JoinTeam(file, bytes)
			}
			return err
		},
		func() (err error) {
			m.AllView, err = m.MapAll()
			return err
		},
	}
	for _, step := range steps {
		trouble := ""
		if err := step(); err != nil {
			trouble = fmt.Sprintf("on rank %d, %v", mesh.Rank(), err)
		}
		troubles, err := bootstrap.AllGather(ctx, mesh, trouble)
		if refusal = cmp.Or(troubles...); err != nil || refusal != "" {
			if m.Team != nil {
				m.Close()
			}
			return nil, refusal, err
		}
	}
	return m, "", nil
}

// PassOn gives rank 0's file to all.
func PassOn(ctx context.Context, mesh *bootstrap.Mesh, file *os.File) (_ *os.File, err error) {
	if mesh.Rank() != 0 {
		return mesh.Receive(ctx, 0, new(struct{}))
	}
	for rank := 1; rank < mesh.Ranks(); rank++ {
		err = cmp.Or(err, mesh.Send(rank, struct{}{}, file))
	}
	return file, err
}
