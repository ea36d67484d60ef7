package bootstrap

import (
	"context"
	"encoding/json"
	"os"
	"sync"

	"tutti/core/bootstrap/switchboard"
)

// Notify sends a message to a rank's handler of the topic, unless that rank has left. It never blocks.
// Notices to one rank keep their order, and come before this rank's departure.
func (m *Mesh) Notify(rank int, topic string, message any) {
	if err := m.NotifyWith(rank, topic, message, nil); err != nil {
		m.patience.Log.Alert("a notice of %s for rank %d was dropped: %v", topic, m.real(rank), err)
	}
}

// NotifyWith is Notify with a file, as for Send.
func (m *Mesh) NotifyWith(rank int, topic string, message any, file *os.File) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return m.sendCopy(rank, noticeFrame(topic, body, file))
}

func noticeFrame(topic string, body []byte, file *os.File) switchboard.Frame {
	return switchboard.Frame{Kind: kindNotice, Body: joinValues([][]byte{[]byte(topic), body}), File: file}
}

// Handle sets a topic's handler, and runs it on the notices that have waited for it before it returns.
// Handlers run one at a time. They must not block, nor call Handle, Leave or Close.
func (m *Mesh) Handle(topic string, handler func(from int, message json.RawMessage)) {
	m.HandleWith(topic, func(from int, message json.RawMessage, file *os.File) {
		_ = file.Close()
		handler(from, message)
	})
}

// HandleWith is Handle for a handler that takes over the notice's file, which may be nil.
func (m *Mesh) HandleWith(topic string, handler func(from int, message json.RawMessage, file *os.File)) {
	m.notices.handle(topic, func(n notice) {
		if from := m.numberOf(n.from); from >= 0 {
			handler(from, n.message, n.file)
		} else {
			_ = n.file.Close()
		}
	})
}

// Await waits until a condition holds, which it tests whenever a notice from a rank has been handled, or
// fails if that rank has left. The condition must not block.
func (m *Mesh) Await(ctx context.Context, rank int, activity string, holds func() bool) error {
	return m.await(ctx, m.real(rank), m.patience.start(activity, 0), func(*peer) bool { return holds() })
}

// noticeboard passes notices to their handlers. Its mutex is taken before the node's.
type noticeboard struct {
	mutex    sync.Mutex
	handlers map[string]func(notice)
	// waiting holds the notices that have no handler yet, and waitingBytes is their size.
	waiting      []notice
	waitingBytes int
}

type notice struct {
	from    int
	topic   string
	message []byte
	file    *os.File
}

func (n notice) size() int { return len(n.topic) + len(n.message) }

func (b *noticeboard) deliver(from int, f switchboard.Frame) error {
	parts, err := splitValues(f.Body, 2)
	if err != nil {
		_ = f.File.Close()
		return err
	}
	n := notice{from, string(parts[0]), parts[1], f.File}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if handler := b.handlers[n.topic]; handler != nil {
		handler(n)
		return nil
	}
	if len(b.waiting) == maxQueuedFrames || b.waitingBytes+n.size() > maxQueuedBytes {
		_ = f.File.Close()
		return errOverflow
	}
	b.waiting, b.waitingBytes = append(b.waiting, n), b.waitingBytes+n.size()
	return nil
}

func (b *noticeboard) handle(topic string, handler func(notice)) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.handlers == nil {
		b.handlers = map[string]func(notice){}
	}
	b.handlers[topic] = handler
	var others []notice
	for _, n := range b.waiting {
		if n.topic == topic {
			b.waitingBytes -= n.size()
			handler(n)
		} else {
			others = append(others, n)
		}
	}
	b.waiting = others
}

func (b *noticeboard) discard() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, n := range b.waiting {
		_ = n.file.Close()
	}
	b.waiting = nil
}
