package enqueue

import (
	"tutti/core/coll"
	"tutti/core/fault"
	"tutti/core/status"
	"tutti/graph/choice"
)

// WayOf returns how a collective would run, as a sum and with root 0. It starts nothing.
func (q *Queue) WayOf(kind coll.Kind, count uint64, datatype int32) (choice.Option, error) {
	if err := checkType(datatype); err != nil {
		return choice.Option{}, err
	}
	elements := coll.Type(datatype)
	if count > status.MaxCount/uint64(elements.Size()) {
		return choice.Option{}, fault.InvalidArgument.Errorf("count %d is more than any memory holds", count)
	}
	call := choice.Call{Kind: kind, Bytes: max(count, 1) * uint64(elements.Size())}
	if kind.Reduces() {
		call.Type = elements
	}
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if err := q.usable(); err != nil {
		return choice.Option{}, err
	}
	if q.options.Ranks == 1 {
		return q.options.Chooser.Copy(call.Bytes), nil
	}
	return q.options.Chooser.Options(call)[0], nil
}
