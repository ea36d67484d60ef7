package netplugin

import (
	"tutti/core/coll"
	"tutti/core/plugin"
	"tutti/transport"
)

// transfer is a send, a receive or a reduction.
type transfer struct {
	frame    transport.Frame
	address  uintptr
	bytes    int
	elements coll.Type
	op       coll.Op
	// request moves the data, and flush, which may be zero, then makes it visible to the GPU.
	request, flush uintptr
}

// operations is the plugin's calls for one kind of transfer. Each runs under dataLock, and those that make a
// request leave it in shared.request.
type operations struct {
	// post leaves no request if it must be tried again.
	post func(*connection, *transfer) error
	// flush, if not nil, leaves no request if there is nothing to wait for.
	flush func(*connection, *transfer) error
	// finish, if not nil, comes last.
	finish func(*connection, *transfer) error
	test   plugin.Function
}

// queue takes a connection's transfers through the plugin in order. Each has at most one request at a time.
type queue struct {
	connection
	operations
	session   *session
	transfers [maxRequests]transfer
	// Each counter has passed the transfers that have reached its stage.
	taken, posted, landed, finished, popped uint32
	// With isGated, only the first cleared transfers may be posted.
	isGated bool
	cleared uint32
}

func (q *queue) at(counter uint32) *transfer { return &q.transfers[counter%maxRequests] }

func (q *queue) isFull() bool  { return q.taken-q.popped == maxRequests }
func (q *queue) isEmpty() bool { return q.taken == q.popped }

// push needs a queue that is not full.
func (q *queue) push(t transfer) {
	*q.at(q.taken) = t
	q.taken++
}

// oldest returns the first transfer if it has finished. Its bytes are then those that the plugin has moved.
func (q *queue) oldest() *transfer {
	if q.popped == q.finished {
		return nil
	}
	return q.at(q.popped)
}

func (q *queue) pop() { q.popped++ }

func (q *queue) canPost() bool { return q.posted != q.taken && (!q.isGated || q.posted != q.cleared) }

// start posts what the plugin will take.
func (q *queue) start() error {
	if !q.canPost() {
		return nil
	}
	q.session.dataLock.Lock()
	defer q.session.dataLock.Unlock()
	for shared := q.session.shared; q.canPost(); q.posted++ {
		t := q.at(q.posted)
		shared.request = 0
		if err := q.post(&q.connection, t); err != nil || shared.request == 0 {
			return err
		}
		t.request = shared.request
	}
	return nil
}

// advance takes every transfer as far as it can go now.
func (q *queue) advance() error {
	if err := q.start(); err != nil || q.finished == q.posted {
		return err
	}
	q.session.dataLock.Lock()
	defer q.session.dataLock.Unlock()
	if err := q.land(); err != nil {
		return err
	}
	for ; q.finished != q.landed; q.finished++ {
		t := q.at(q.finished)
		if t.flush != 0 {
			if isDone, err := q.isDone(t.flush); !isDone {
				return err
			}
		}
		if q.finish != nil {
			if err := q.finish(&q.connection, t); err != nil {
				return err
			}
		}
	}
	return nil
}

func (q *queue) land() error {
	for shared := q.session.shared; q.landed != q.posted; q.landed++ {
		t := q.at(q.landed)
		shared.sizes[0] = int32(t.bytes)
		if isDone, err := q.isDone(t.request); !isDone {
			return err
		}
		t.bytes = int(shared.sizes[0])
		if q.flush != nil {
			shared.request = 0
			if err := q.flush(&q.connection, t); err != nil {
				return err
			}
			t.flush = shared.request
		}
	}
	return nil
}

func (q *queue) isDone(request uintptr) (bool, error) {
	shared := q.session.shared
	shared.isDone = 0
	err := q.test.Call(request, plugin.Address(&shared.isDone), plugin.Address(&shared.sizes)).Of("test")
	return err == nil && shared.isDone != 0, err
}
