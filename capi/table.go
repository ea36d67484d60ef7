package main

import (
	"maps"
	"sync"
	"sync/atomic"
)

// table maps handles to values. Looking one up takes no lock, and a handle is never used twice.
type table[T any] struct {
	mutex   sync.Mutex
	last    uint64
	entries atomic.Pointer[map[uint64]*T]
}

func (t *table[T]) get(handle uint64) *T {
	if entries := t.entries.Load(); entries != nil {
		return (*entries)[handle]
	}
	return nil
}

// edit replaces the entries by a changed copy.
func (t *table[T]) edit(change func(entries map[uint64]*T)) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	next := map[uint64]*T{}
	if entries := t.entries.Load(); entries != nil {
		maps.Copy(next, *entries)
	}
	change(next)
	t.entries.Store(&next)
}

// add returns a handle that is never 0.
func (t *table[T]) add(value *T) (handle uint64) {
	t.edit(func(entries map[uint64]*T) {
		t.last++
		handle, entries[t.last] = t.last, value
	})
	return handle
}

// remove returns the value to one caller only.
func (t *table[T]) remove(handle uint64) (value *T) {
	t.edit(func(entries map[uint64]*T) {
		value = entries[handle]
		delete(entries, handle)
	})
	return value
}
