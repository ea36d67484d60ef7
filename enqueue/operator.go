package enqueue

import (
	"encoding/binary"
	"math"
	"sync/atomic"

	"tutti/core/coll"
	"tutti/core/fault"
	"tutti/device"
	"tutti/device/host"
)

// preMulSum is a created operator.
type preMulSum struct {
	elements coll.Type
	scaling  device.Scaling
	scalar   uint64
}

// operatorsMade numbers operators across communicators, so that one is not taken for another's.
var operatorsMade atomic.Uint32

// CreatePreMulSum returns a new operator. A scalar on the host is read now, one on the device when a call runs.
func (q *Queue) CreatePreMulSum(scalar uintptr, datatype, residence int32) (int32, error) {
	const onDevice, onHost = 0, 1
	if err := checkType(datatype); err != nil {
		return 0, err
	}
	op := preMulSum{coll.Type(datatype), device.ByElementAt, uint64(scalar)}
	switch {
	case scalar == 0:
		return 0, fault.InvalidArgument.Errorf("scalar is NULL")
	case residence == onHost:
		var element [8]byte
		_ = host.Memory{}.Read(element[:op.elements.Size()], scalar)
		op.scaling, op.scalar = device.ByElement, binary.LittleEndian.Uint64(element[:])
	case residence != onDevice:
		return 0, fault.InvalidArgument.Errorf("residence %d is neither ncclScalarDevice nor ncclScalarHostImmediate", residence)
	default:
		if err := q.CheckBuffer("scalar", scalar); err != nil {
			return 0, err
		}
	}
	const first = int32(coll.Avg) + 1
	handle := first + int32(operatorsMade.Add(1)%uint32(math.MaxInt32-first))
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.operators[handle] = op
	return handle, nil
}

// DestroyOperator forgets a created operator. Calls that were made with it keep their copy.
func (q *Queue) DestroyOperator(handle int32) error {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if _, isKnown := q.operators[handle]; !isKnown {
		return fault.InvalidArgument.Errorf("op %d is not an operator created for this communicator", handle)
	}
	delete(q.operators, handle)
	return nil
}

// setOperator fills in a call's arithmetic, for the type in its signature.
func (q *Queue) setOperator(c *device.Call, handle int32) error {
	elements := c.Signature.Type
	switch {
	case handle >= 0 && handle < int32(coll.Avg):
		c.Signature.Op, c.Fold = coll.Op(handle), coll.Op(handle)
	case handle == int32(coll.Avg) && elements == coll.Float64:
		c.Signature.Op, c.Scaling, c.Scalar = coll.Avg, device.ByFactor, math.Float64bits(1/float64(q.options.Ranks))
	case handle == int32(coll.Avg) && elements.IsFloat():
		c.Signature.Op, c.Scaling, c.Scalar = coll.Avg, device.ByFactor, uint64(math.Float32bits(1/float32(q.options.Ranks)))
	case handle == int32(coll.Avg):
		c.Signature.Op, c.Scaling = coll.Avg, device.Divided
	default:
		op, isKnown := q.operators[handle]
		if !isKnown {
			return fault.InvalidArgument.Errorf("op %d is neither built in nor an operator created for this communicator", handle)
		}
		if op.elements != elements {
			return fault.InvalidArgument.Errorf("op %d was created for datatype %v, not %v", handle, op.elements, elements)
		}
		c.Signature.Op, c.Scaling, c.Scalar = coll.PreMulSum, op.scaling, op.scalar
	}
	return nil
}
