package bootstrap

import (
	"encoding/json"
	"sync"

	"tutti/core/bootstrap/switchboard"
)

// Notify sends a message to a rank's handler of the topic, unless that rank has left. It never blocks.
// Notices to one rank keep their order, and come before this rank's departure.
func (m *Mesh) Notify(rank int, topic string, message any) {
	body, err := json.Marshal(message)
	if err == nil {
		err = m.send(m.real(rank), switchboard.Frame{Kind: kindNotice, Body: joinValues([][]byte{[]byte(topic), body})})
	}
	if err != nil {
		m.patience.Log.Alert("a notice of %s for rank %d was dropped: %v", topic, m.real(rank), err)
	}
}

// Handle sets a topic's handler, and runs it on the notices that have waited for it before it returns.
// Handlers run one at a time. They must not block, nor call Handle, Leave or Close.
func (m *Mesh) Handle(topic string, handler func(from int, message json.RawMessage)) {
	m.notices.handle(topic, func(real int, message json.RawMessage) {
		if from := m.numberOf(real); from >= 0 {
			handler(from, message)
		}
	})
}

// noticeboard passes notices to their handlers. Its mutex is taken before the node's.
type noticeboard struct {
	mutex    sync.Mutex
	handlers map[string]func(from int, message json.RawMessage)
	// waiting holds the notices that have no handler yet, and waitingBytes is their size.
	waiting      []notice
	waitingBytes int
}

type notice struct {
	from    int
	topic   string
	message []byte
}

func (n notice) size() int { return len(n.topic) + len(n.message) }

func (b *noticeboard) deliver(from int, body []byte) error {
	parts, err := splitValues(body, 2)
	if err != nil {
		return err
	}
	n := notice{from, string(parts[0]), parts[1]}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if handler := b.handlers[n.topic]; handler != nil {
		handler(from, n.message)
		return nil
	}
	if len(b.waiting) == maxQueuedFrames || b.waitingBytes+n.size() > maxQueuedBytes {
		return errOverflow
	}
	b.waiting, b.waitingBytes = append(b.waiting, n), b.waitingBytes+n.size()
	return nil
}

func (b *noticeboard) handle(topic string, handler func(from int, message json.RawMessage)) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.handlers == nil {
		b.handlers = map[string]func(int, json.RawMessage){}
	}
	b.handlers[topic] = handler
	var others []notice
	for _, n := range b.waiting {
		if n.topic == topic {
			b.waitingBytes -= n.size()
			handler(n.from, n.message)
		} else {
			others = append(others, n)
		}
	}
	b.waiting = others
}
