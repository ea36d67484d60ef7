package bootstrap

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tutti/core/fault"
	"tutti/core/inherit"
)

// In a mesh of this size, Join connects neither rank 3 nor rank 5 to rank 0.
const sparse = 16

func send(t *testing.T, from *Mesh, to int, message any, file *os.File) {
	t.Helper()
	if err := from.Send(to, message, file); err != nil {
		t.Error(err)
	}
}

func expectMessage[T comparable](t *testing.T, at *Mesh, from int, want T) *os.File {
	t.Helper()
	var got T
	file, err := at.Receive(t.Context(), from, &got)
	if err != nil || got != want {
		t.Errorf("received %.40v, %v, want %.40v", got, err, want)
	}
	return file
}

func farewell(text string) Departure {
	return Departure{Cause: &fault.Error{Code: fault.Remote, Message: text}}
}

func TestDescriptorArrivesWithItsMessage(t *testing.T) {
	meshes := newJob(t, 3).join(sparse)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	send(t, meshes[0], 3, "bare", nil)
	send(t, meshes[0], 3, "pipe", writer)
	send(t, meshes[0], 3, "never read, yet closed", reader)
	expectError(t, meshes[0].Send(1, "too far", writer), fault.Internal, "on another machine")
	writer.Close()
	if file := expectMessage(t, meshes[3], 0, "bare"); file != nil {
		t.Error("the bare message has a descriptor")
	}
	passed := expectMessage(t, meshes[3], 0, "pipe")
	if must(unix.FcntlInt(passed.Fd(), unix.F_GETFD, 0))&unix.FD_CLOEXEC == 0 {
		t.Error("the descriptor would survive an exec")
	}
	must(passed.WriteString("through"))
	passed.Close()
	if got := string(must(io.ReadAll(reader))); got != "through" {
		t.Errorf("read %q from the pipe", got)
	}
}

func TestRanksThatCallEachOtherAtOnceShareOneConnection(t *testing.T) {
	eachWire(t, func(t *testing.T, j *job) {
		meshes := j.join(sparse)
		onAll(meshes, func(m *Mesh) {
			for rank := range sparse {
				send(t, m, rank, m.Rank(), nil)
				send(t, m, rank, "second", nil)
			}
			for rank := range sparse {
				expectMessage(t, m, rank, rank)
				expectMessage(t, m, rank, "second")
			}
			if m.connections() != sparse-1 || len(m.Departed()) > 0 {
				t.Errorf("rank %d has %d connections, and has lost %v", m.Rank(), m.connections(), m.Departed())
			}
		})
	})
}

func TestLargeGather(t *testing.T) {
	valueOf := func(rank int) string { return strings.Repeat(fmt.Sprint(rank), 5<<20) }
	meshes := newJob(t, 2).join(3)
	onAll(meshes, func(m *Mesh) {
		got, err := AllGather(t.Context(), m, valueOf(m.Rank()))
		if err != nil || !slices.Equal(got, []string{valueOf(0), valueOf(1), valueOf(2)}) {
			t.Errorf("rank %d gathered something else: %v", m.Rank(), err)
		}
	})
}

func TestViewsNumberTheirRanksFromZero(t *testing.T) {
	meshes, members := newJob(t, 3).join(sparse), []int{9, 0, 3, 14, 5}
	var views []*Mesh
	for _, member := range members {
		views = append(views, meshes[member].Among(members))
	}
	expectGather(t, views)
	expectGather(t, []*Mesh{views[4].Among([]int{4, 1}), views[1].Among([]int{4, 1})})
	expectGather(t, meshes)
	if got := views[1].Describe(3); !strings.HasPrefix(got, "rank 14 ") {
		t.Errorf("rank 14 is described as %s", got)
	}
}

func TestDepartureFollowsTheMessagesAndNotices(t *testing.T) {
	const messages = 200
	eachWire(t, func(t *testing.T, j *job) {
		meshes := j.join(sparse)
		// Of each two, the first is connected and the second is not. The later two say nothing as they go.
		for i, rank := range []int{1, 3, 2, 5} {
			var notices []int
			topic := fmt.Sprint("from ", rank)
			meshes[0].Handle(topic, func(from int, message json.RawMessage) {
				if meshes[0].DepartureOf(from) == nil {
					notices = append(notices, must(strconv.Atoi(string(message))))
				}
			})
			for i := range messages {
				send(t, meshes[rank], 0, i, nil)
				meshes[rank].Notify(0, topic, i)
			}
			meshes[0].Watch(rank)
			want := farewell(meshes[0].Describe(rank) + " has exited or was killed")
			if i < 2 {
				want = Departure{Cause: &fault.Error{Code: fault.InvalidUsage, Message: "it gave up"}, FailsAll: true}
				meshes[rank].Leave(want)
				meshes[rank].Leave(farewell("twice"))
			}
			want.Cause = fault.Blaming(want.Cause, rank)
			meshes[rank].Close()
			for i := range messages {
				expectMessage(t, meshes[0], rank, i)
			}
			_, err := meshes[0].Receive(t.Context(), rank, new(int))
			expectError(t, err, want.Cause.Code, want.Cause.Message)
			send(t, meshes[0], rank, "too late", nil)
			if got := meshes[0].DepartureOf(rank); !reflect.DeepEqual(got, &want) || len(notices) != messages || !slices.IsSorted(notices) {
				t.Errorf("the departure of rank %d is %+v, after the notices %v", rank, got, notices)
			}
		}
		if got := meshes[0].Departed(); !slices.Equal(got, []int{1, 3, 2, 5}) {
			t.Errorf("the ranks %v have left", got)
		}
		send(t, meshes[7], 0, "still here", nil)
		expectMessage(t, meshes[0], 7, "still here")
	})
}

func TestRanksThatWereNeverConnectedLearnTheFirstCause(t *testing.T) {
	eachWire(t, func(t *testing.T, j *job) {
		meshes := j.join(sparse)
		meshes[3].Leave(farewell("rank 3 ran out of memory"))
		meshes[3].Close()
		<-meshes[0].hasFirstLeaver
		meshes[5].Close()
		meshes[6].Leave(farewell("rank 6 lingers"))
		for rank, want := range map[int]string{3: "rank 3 ran out of memory", 5: "rank 3 ran out of memory", 6: "rank 6 lingers"} {
			meshes[0].Watch(rank)
			eventually(t, "the departure shows", func() bool { return meshes[0].DepartureOf(rank) != nil })
			expectError(t, meshes[0].DepartureOf(rank).Cause, fault.Remote, fmt.Sprint("rank ", rank), want)
		}
	})
}

func TestNoticesWaitForTheirHandler(t *testing.T) {
	meshes := newJob(t, 2).join(2)
	meshes[1].Notify(0, "early", "one")
	meshes[1].Notify(0, "other", "none")
	meshes[1].Notify(0, "early", "two")
	send(t, meshes[1], 0, "sent", nil)
	expectMessage(t, meshes[0], 1, "sent")
	heard := make(chan string, 3)
	meshes[0].Handle("early", func(from int, message json.RawMessage) {
		if heard <- fmt.Sprint(from, string(message)); string(message) == `"two"` {
			meshes[0].Notify(0, "early", "own")
		}
	})
	for _, want := range []string{`1"one"`, `1"two"`, `0"own"`} {
		if got := <-heard; got != want {
			t.Errorf("heard %s, want %s", got, want)
		}
	}
}

func TestStreams(t *testing.T) {
	eachWire(t, func(t *testing.T, j *job) {
		meshes := j.join(sparse)
		// Each end writes all that it has, and one closes as soon as it has read the other's.
		exchange := func(from, to int, label string) {
			stream, err := meshes[from].Open(t.Context(), to, label)
			if err != nil {
				t.Error(err)
				return
			}
			defer inherit.Close(stream)
			_, isUnix := stream.(*net.UnixConn)
			_, isTCP := stream.(*net.TCPConn)
			if isNear := from%j.machines == to%j.machines; isUnix != isNear || isTCP != (!isNear && !j.settings(0).TLS) {
				t.Errorf("the stream from %d to %d is a %T", from, to, stream)
			}
			text := strings.Repeat(label, 100_000)
			var writer sync.WaitGroup
			writer.Go(func() { must(io.WriteString(stream, text)) })
			got := make([]byte, len(text))
			if _, err := io.ReadFull(stream, got); err != nil || string(got) != text {
				t.Errorf("the stream %s from %d to %d carries something else: %v", label, from, to, err)
			}
			writer.Wait()
		}
		var all sync.WaitGroup
		for _, rank := range []int{0, 1, 3, 5} {
			for _, label := range []string{"one", "two", "three"} {
				all.Go(func() { exchange(0, rank, label) })
				all.Go(func() { exchange(rank, 0, label) })
			}
		}
		all.Wait()
	})
}

func TestOpenFailsWithTheDeparture(t *testing.T) {
	eachWire(t, func(t *testing.T, j *job) {
		meshes := j.join(sparse)
		early := must(meshes[3].Open(t.Context(), 6, "early"))
		must(io.WriteString(early, "last words"))
		inherit.Close(early)
		inherit.Close(must(meshes[3].Open(t.Context(), 6, "never claimed")))
		waiting := inBackground(func() (*Mesh, error) { _, err := meshes[6].Open(t.Context(), 3, "late"); return nil, err })
		meshes[3].Leave(farewell("it gave up"))
		waiting.expectError(t, fault.Remote, "it gave up")
		_, err := meshes[0].Open(t.Context(), 3, "late")
		expectError(t, err, fault.Remote, "it gave up")

		stream := must(meshes[6].Open(t.Context(), 3, "early"))
		defer inherit.Close(stream)
		if got := string(must(io.ReadAll(stream))); got != "last words" {
			t.Errorf("read %q from a stream of a rank that has left", got)
		}
	})
}

func TestWaitsCanEnd(t *testing.T) {
	mesh, aborted := newJob(t, 1).join(2)[1], errors.New("aborted")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(aborted)
	_, receiving := mesh.Receive(ctx, 0, new(int))
	_, opening := mesh.Open(ctx, 0, "never")
	if !errors.Is(receiving, aborted) || !errors.Is(opening, aborted) {
		t.Errorf("the errors are %v and %v, want the cause of the cancellation", receiving, opening)
	}
	mesh.patience.Timeout = time.Millisecond
	_, err := mesh.Receive(t.Context(), 0, new(int))
	expectError(t, err, fault.Remote, "in init for rank 0")
}
