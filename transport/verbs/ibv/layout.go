// Package ibv is libibverbs, loaded at run time: reliable connections, and nothing else.
package ibv

// The types and constants in this file are those of <infiniband/verbs.h>, to which a test compares them. A field's
// name is C's without the underscores. Structs that the library allocates end after the last field that is used.

// Access is a set of ibv_access_flags.
type Access uint32

// What may be done to memory.
const (
	AccessLocalWrite      Access = 1
	AccessRemoteWrite     Access = 2
	AccessRemoteRead      Access = 4
	AccessRelaxedOrdering Access = 1 << 20
)

// Values of PortAttr's fields.
const (
	PortActive          = 4
	LinkLayerInfiniband = 1
	LinkLayerEthernet   = 2
	QPFGRHRequired      = 1
	MTU256              = 1
	MTU4096             = 5
)

// WCSuccess is the status of work that was done.
const WCSuccess = 0

const (
	transportIB = 0
	qptRC       = 2

	qpsInit = 1
	qpsRTR  = 2
	qpsRTS  = 3

	wrRDMAWrite   = 0
	wrSendWithImm = 3
	wrRDMARead    = 4

	sendSignaled = 2
	sendInline   = 8
)

// The bits of ibv_qp_attr_mask.
const (
	qpState           = 1 << 0
	qpAccessFlags     = 1 << 3
	qpPKeyIndex       = 1 << 4
	qpPort            = 1 << 5
	qpAV              = 1 << 7
	qpPathMTU         = 1 << 8
	qpTimeout         = 1 << 9
	qpRetryCnt        = 1 << 10
	qpRNRRetry        = 1 << 11
	qpRQPSN           = 1 << 12
	qpMaxQPRdAtomic   = 1 << 13
	qpMinRNRTimer     = 1 << 15
	qpSQPSN           = 1 << 16
	qpMaxDestRdAtomic = 1 << 17
	qpDestQPN         = 1 << 20
)

type device struct {
	_             [2]uintptr
	_             int32
	transportType int32
	name          [64]byte
	_             [64 + 256]byte
	ibdevPath     [256]byte
}

type context struct {
	_   uintptr
	ops contextOps
}

// contextOps holds the functions that the header calls inline.
type contextOps struct {
	_                   [11]uintptr
	pollCQ, reqNotifyCQ uintptr
	_                   [12]uintptr
	postSend, postRecv  uintptr
}

type compChannel struct {
	_  uintptr
	fd int32
}

type mr struct {
	_          [4]uintptr
	_          uint32
	lkey, rkey uint32
}

type qp struct {
	_     [6]uintptr
	_     uint32
	qpNum uint32
}

// PortAttr describes a port. It ends with room for the fields of later versions.
type PortAttr struct {
	State            uint32
	_                uint32
	ActiveMTU        uint32
	GIDTblLen        int32
	_                [4]uint32
	_                uint16
	LID              uint16
	_                [10]byte
	LinkLayer, Flags uint8
	_                [80]byte
}

// GlobalRoute is the part of an address that crosses subnets.
type GlobalRoute struct {
	_                                 [0]uint64
	DGID                              [16]byte
	_                                 uint32
	SGIDIndex, HopLimit, TrafficClass uint8
}

// AHAttr is the way to a peer.
type AHAttr struct {
	GRH               GlobalRoute
	DLID              uint16
	SL                uint8
	_                 [2]uint8
	IsGlobal, PortNum uint8
}

type qpCap struct {
	maxSendWR, maxRecvWR, maxSendSGE, maxRecvSGE, maxInlineData uint32
}

type qpInitAttr struct {
	_              uintptr
	sendCQ, recvCQ uintptr
	_              uintptr
	cap            qpCap
	qpType         uint32
	_              int32
}

type qpAttr struct {
	qpState, _, pathMTU, _, _                          uint32
	rqPSN, sqPSN, destQPNum                            uint32
	qpAccessFlags                                      Access
	_                                                  qpCap
	ahAttr, _                                          AHAttr
	pkeyIndex, _                                       uint16
	_                                                  [2]uint8
	maxRdAtomic, maxDestRdAtomic, minRNRTimer, portNum uint8
	timeout, retryCnt, rnrRetry                        uint8
	_                                                  [2]uint32
}

// SGE is a piece of registered memory.
type SGE struct {
	Addr         uintptr
	Length, LKey uint32
}

// Remote is a place in a peer's registered memory.
type Remote struct {
	RemoteAddr uint64
	RKey       uint32
}

type sendWR struct {
	wrID                               uint64
	next, sgList                       uintptr
	numSGE, opcode, sendFlags, immData uint32
	wr                                 struct{ rdma Remote }
	_                                  [72]byte
}

type recvWR struct {
	wrID      uint64
	_, sgList uintptr
	numSGE    uint32
}

// WC is a completion. Unless its status is WCSuccess, only WRID and VendorErr mean anything.
type WC struct {
	WRID                        uint64
	Status                      Status
	_                           uint32
	VendorErr, ByteLen, ImmData uint32
	_                           [20]byte
}

// Status is an ibv_wc_status.
type Status uint32
