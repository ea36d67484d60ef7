package bootstrap

import (
	"context"
	"errors"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tutti/core/fault"
)

func send(t *testing.T, from *Mesh, to int, message any, file *os.File) {
	t.Helper()
	if err := from.Send(to, message, file); err != nil {
		t.Fatal(err)
	}
}

func expectMessage[T comparable](t *testing.T, at *Mesh, from int, want T) *os.File {
	t.Helper()
	var got T
	file, err := at.Receive(t.Context(), from, &got)
	if err != nil || got != want {
		t.Fatalf("received %.40v, %v, want %.40v", got, err, want)
	}
	return file
}

func TestDescriptorArrivesWithItsMessage(t *testing.T) {
	meshes := joinAll(t, 2)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	send(t, meshes[0], 1, "bare", nil)
	send(t, meshes[0], 1, "pipe", writer)
	writer.Close()
	if file := expectMessage(t, meshes[1], 0, "bare"); file != nil {
		t.Error("the bare message has a descriptor")
	}
	passed := expectMessage(t, meshes[1], 0, "pipe")
	if must(unix.FcntlInt(passed.Fd(), unix.F_GETFD, 0))&unix.FD_CLOEXEC == 0 {
		t.Error("the descriptor would survive an exec")
	}
	must(passed.WriteString("through"))
	passed.Close()
	if got := string(must(io.ReadAll(reader))); got != "through" {
		t.Errorf("read %q from the pipe", got)
	}
}

func TestCloseReleasesUnreadDescriptors(t *testing.T) {
	meshes := joinAll(t, 2)
	file := must(os.Open(os.DevNull))
	defer file.Close()
	inbox := meshes[1].peers[0].inbox
	for range 3 * cap(inbox) {
		send(t, meshes[0], 1, "unread", file)
	}
	eventually(t, "the inbox is full", func() bool { return len(inbox) == cap(inbox) })
}

func TestLargeMessage(t *testing.T) {
	meshes, message := joinAll(t, 2), strings.Repeat("x", maxPacketBytes-100)
	send(t, meshes[1], 0, message, nil)
	expectMessage(t, meshes[0], 1, message)
}

func TestDepartureFollowsTheMessages(t *testing.T) {
	const messages = 20
	farewell := &Departure{Cause: &fault.Error{Code: fault.InvalidUsage, Message: "rank 1 gave up"}, FailsAll: true}
	for name, departure := range map[string]*Departure{"leaves": farewell, "dies": nil} {
		t.Run(name, func(t *testing.T) {
			meshes := joinAll(t, 3)
			// What the rank leaves unread makes its end reset the connection.
			for i := range messages {
				send(t, meshes[0], 1, i, nil)
				send(t, meshes[1], 0, i, nil)
			}
			want := &Departure{Cause: &fault.Error{Code: fault.Remote, Message: meshes[0].Describe(1) + " has exited or was killed"}}
			if departure != nil {
				want = departure
				meshes[1].Leave(*departure)
				meshes[1].Leave(Departure{})
			}
			meshes[1].Close()
			meshes[1] = nil

			send(t, meshes[0], 1, "too late", nil)
			for i := range messages {
				expectMessage(t, meshes[0], 1, i)
			}
			_, err := meshes[0].Receive(t.Context(), 1, new(int))
			expectError(t, err, want.Cause.Code, want.Cause.Message)
			if got := meshes[0].DepartureOf(1); !reflect.DeepEqual(got, want) {
				t.Errorf("the departure is %+v, want %+v", got, want)
			}
			send(t, meshes[2], 0, "still here", nil)
			expectMessage(t, meshes[0], 2, "still here")
		})
	}
}

func TestReceiveCanEnd(t *testing.T) {
	mesh, aborted := joinAll(t, 2)[0], errors.New("aborted")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(aborted)
	if _, err := mesh.Receive(ctx, 1, new(int)); !errors.Is(err, aborted) {
		t.Errorf("the error is %v, want the cause of the cancellation", err)
	}
	mesh.patience.Timeout = time.Millisecond
	_, err := mesh.Receive(t.Context(), 1, new(int))
	expectError(t, err, fault.Remote, "in init for rank 1")
}
