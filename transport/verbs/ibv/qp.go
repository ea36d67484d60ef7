package ibv

import "runtime"

// QP is one end of a reliable connection. One goroutine at a time uses it, and only errors allocate.
type QP struct {
	ops    *contextOps
	handle uintptr
	pinner runtime.Pinner
	*requests
}

// requests is where work is described. The library has copied it when a post returns.
type requests struct {
	rdma, send    sendWR
	recv          recvWR
	remote, small SGE
	refused       uintptr
}

// QPShape is what a queue pair is made for.
type QPShape struct {
	Port, PKeyIndex int
	// Depth is how many calls of Send or Read may be incomplete, and how many of Receive.
	Depth int
	// SendBytes is the most that a Send sends.
	SendBytes int
	// Access is what the peer may do.
	Access Access
}

// Completions is the most that such a queue pair can leave in its completion queue.
func (s QPShape) Completions() int { return 3 * s.Depth }

// NewQP returns a queue pair that takes receives, and waits for Connect.
func (d *Domain) NewQP(cq *CQ, shape QPShape) (*QP, error) {
	handle, err := d.createQP(&qpInitAttr{sendCQ: cq.handle, recvCQ: cq.handle, qpType: qptRC, cap: qpCap{
		maxSendWR: uint32(2 * shape.Depth), maxRecvWR: uint32(shape.Depth), maxSendSGE: 1, maxRecvSGE: 1, maxInlineData: uint32(shape.SendBytes),
	}})
	if err != nil {
		return nil, err
	}
	q := &QP{ops: &d.context.ops, handle: handle, requests: new(requests)}
	q.pinner.Pin(q.requests)
	q.rdma = sendWR{sgList: addressOf(&q.remote), numSGE: 1}
	q.send = sendWR{sgList: addressOf(&q.small), numSGE: 1, opcode: wrSendWithImm, sendFlags: sendSignaled | sendInline}
	q.recv = recvWR{sgList: addressOf(&q.small), numSGE: 1}
	attr := &qpAttr{qpState: qpsInit, pkeyIndex: uint16(shape.PKeyIndex), portNum: uint8(shape.Port), qpAccessFlags: shape.Access}
	if err := q.modify(attr, qpPKeyIndex|qpPort|qpAccessFlags); err != nil {
		q.Close()
		return nil, err
	}
	return q, nil
}

// Number is what the peer knows the queue pair by.
func (q *QP) Number() uint32 { return at[qp](q.handle).qpNum }

// Path says where and how a queue pair sends.
type Path struct {
	Address AHAttr
	MTU     uint32
	// The packets of each end are numbered from its PSN.
	PeerQP, PeerPSN, PSN uint32
	Timeout, Retries     uint8
}

// Connect makes the queue pair ready to receive and to send. A peer that has posted no receive is waited for
// without limit. If the peer's address cannot be resolved, the error is ETIMEDOUT and the call may be repeated.
func (q *QP) Connect(p Path) error {
	const wait640Microseconds, forever = 12, 7
	err := q.modify(&qpAttr{
		qpState: qpsRTR, ahAttr: p.Address, pathMTU: p.MTU, destQPNum: p.PeerQP, rqPSN: p.PeerPSN, maxDestRdAtomic: 1, minRNRTimer: wait640Microseconds,
	}, qpAV|qpPathMTU|qpDestQPN|qpRQPSN|qpMaxDestRdAtomic|qpMinRNRTimer)
	if err != nil {
		return err
	}
	return q.modify(&qpAttr{
		qpState: qpsRTS, timeout: p.Timeout, retryCnt: p.Retries, rnrRetry: forever, sqPSN: p.PSN, maxRdAtomic: 1,
	}, qpTimeout|qpRetryCnt|qpRNRRetry|qpSQPSN|qpMaxQPRdAtomic)
}

// Send writes data, unless it is empty, to the peer's memory, and then sends a note with a number, which the peer
// gets only after the data. Together they complete once, unless they fail.
func (q *QP) Send(id uint64, data SGE, to Remote, note SGE, number uint32) error {
	q.small, q.send.wrID, q.send.immData = note, id, number
	if data.Length == 0 {
		return q.post(&q.send)
	}
	q.rdma.opcode, q.rdma.sendFlags, q.rdma.next = wrRDMAWrite, 0, addressOf(&q.send)
	q.remote, q.rdma.wrID, q.rdma.wr.rdma = data, id, to
	return q.post(&q.rdma)
}

// Read reads the peer's memory.
func (q *QP) Read(id uint64, into SGE, from Remote) error {
	q.rdma.opcode, q.rdma.sendFlags, q.rdma.next = wrRDMARead, sendSignaled, 0
	q.remote, q.rdma.wrID, q.rdma.wr.rdma = into, id, from
	return q.post(&q.rdma)
}

func (q *QP) post(first *sendWR) error {
	return failure("ibv_post_send", callQuickly(q.ops.postSend, q.handle, addressOf(first), addressOf(&q.refused)))
}

// Receive makes room for one note.
func (q *QP) Receive(id uint64, into SGE) error {
	q.small, q.recv.wrID = into, id
	return failure("ibv_post_recv", callQuickly(q.ops.postRecv, q.handle, addressOf(&q.recv), addressOf(&q.refused)))
}

// Close returns once the card has dropped all the queue pair's work.
func (q *QP) Close() {
	_ = do(library.destroyQP, q.handle)
	q.pinner.Unpin()
}
