package config

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// MaxQueuePairs is the most queue pairs that carry one link's messages.
const MaxQueuePairs = 128

// Verbs is the settings of InfiniBand and RoCE.
type Verbs struct {
	Disable bool
	Cards   Cards

	// GIDIndex is -1 if the other three are to choose.
	GIDIndex    int
	PrefersIPv6 bool
	Range       netip.Prefix
	RoCEVersion int

	// TrafficClass and ServiceLevel are -1 if they are left to the communicator.
	TrafficClass, ServiceLevel int
	// ControlClass is the traffic class of frames without a message, or -1 if they travel with the others.
	ControlClass     int
	PKeyIndex        int
	Timeout, Retries int

	QueuePairs      int
	SplitsMessages  bool
	RelaxesOrdering bool
	DisableFlush    bool
}

var defaultVerbs = Verbs{
	GIDIndex: -1, RoCEVersion: 2, TrafficClass: -1, ServiceLevel: -1, ControlClass: -1, Timeout: 20, Retries: 7, QueuePairs: 1, RelaxesOrdering: true,
}

var verbsTable = []Setting{
	{"NCCL_IB_DISABLE", "1 turns InfiniBand and RoCE off", false,
		func(s *Settings, v string) error { return flag(&s.Verbs.Disable, v) }},
	{"NCCL_IB_HCA", "The RDMA cards to use, each as `name` or `name:port`. Names are prefixes unless the list starts with `=`; a `^` before all inverts", true,
		func(s *Settings, v string) error { return s.Verbs.Cards.read(v) }},
	{"NCCL_IB_GID_INDEX", "The RoCE address to use. Unset or -1: chosen by the next three", false,
		func(s *Settings, v string) error { return wholeBetween(&s.Verbs.GIDIndex, v, -1, 255) }},
	{"NCCL_IB_ADDR_FAMILY", "`AF_INET` or `AF_INET6`: the RoCE addresses to prefer. Unset: `AF_INET`", false,
		func(s *Settings, v string) error {
			i, err := indexOf([]string{"AF_INET", "AF_INET6"}, v)
			s.Verbs.PrefersIPv6 = i == 1
			return err
		}},
	{"NCCL_IB_ADDR_RANGE", "The subnet in which to prefer a RoCE address, as in `10.1.0.0/16`", false,
		func(s *Settings, v string) (err error) { s.Verbs.Range, err = netip.ParsePrefix(v); return err }},
	{"NCCL_IB_ROCE_VERSION_NUM", "The version of RoCE to prefer. Unset: 2", false,
		func(s *Settings, v string) error { return wholeBetween(&s.Verbs.RoCEVersion, v, 1, 2) }},
	{"NCCL_IB_TC", "The traffic class. Unset: `config.trafficClass`, or else 0", false,
		func(s *Settings, v string) error { return wholeBetween(&s.Verbs.TrafficClass, v, -1, 255) }},
	{"NCCL_IB_FIFO_TC", "A traffic class for credits, which then get a queue pair of their own", false,
		func(s *Settings, v string) error { return wholeBetween(&s.Verbs.ControlClass, v, -1, 255) }},
	{"NCCL_IB_SL", "The service level. Unset: `config.trafficClass`, or else 0", false,
		func(s *Settings, v string) error { return wholeBetween(&s.Verbs.ServiceLevel, v, -1, 15) }},
	{"NCCL_IB_PKEY", "The index of the partition key. Unset: 0", false,
		func(s *Settings, v string) error { return wholeBetween(&s.Verbs.PKeyIndex, v, 0, math.MaxUint16) }},
	{"NCCL_IB_TIMEOUT", "A packet is sent again after 4.096 µs times 2 to this power; never with 0, or from 32 up. Unset: 20", false,
		func(s *Settings, v string) error {
			err := whole(&s.Verbs.Timeout, v, 0)
			if s.Verbs.Timeout >= 32 {
				s.Verbs.Timeout = 0
			}
			return err
		}},
	{"NCCL_IB_RETRY_CNT", "How often a packet is sent again. Cards count to 7 at most. Unset: 7", false,
		func(s *Settings, v string) error {
			err := whole(&s.Verbs.Retries, v, 0)
			s.Verbs.Retries = min(s.Verbs.Retries, 7)
			return err
		}},
	{"NCCL_IB_QPS_PER_CONNECTION", "The queue pairs of a link, up to 128, which take messages in turn. Of two ends, the lower number holds. Unset: 1", false,
		func(s *Settings, v string) error { return wholeBetween(&s.Verbs.QueuePairs, v, 1, MaxQueuePairs) }},
	{"NCCL_IB_SPLIT_DATA_ON_QPS", "1 splits each large message among the queue pairs", false,
		func(s *Settings, v string) error { return flag(&s.Verbs.SplitsMessages, v) }},
	{"NCCL_IB_PCI_RELAXED_ORDERING", "0 makes the card write messages in strict PCIe order", false,
		func(s *Settings, v string) error { return flag(&s.Verbs.RelaxesOrdering, v) }},
	{"NCCL_GDR_FLUSH_DISABLE", "1 skips the read with which an RDMA card makes its writes visible to the GPU", false,
		func(s *Settings, v string) error { return flag(&s.Verbs.DisableFlush, v) }},
}

func wholeBetween(into *int, value string, least, most int) error {
	number := 0
	if whole(&number, value, int64(least)) != nil || number > most {
		return fmt.Errorf("it is not a whole number from %d to %d", least, most)
	}
	*into = number
	return nil
}

// Cards is a value of NCCL_IB_HCA. Its zero allows all ports.
type Cards struct {
	isInverted, isExact bool
	entries             []cardEntry
}

type cardEntry struct {
	name string
	// port is 0 for all.
	port int
}

// Allows reports whether a port of a card may be used.
func (c Cards) Allows(name string, port int) bool {
	return len(c.entries) == 0 || c.isInverted != slices.ContainsFunc(c.entries, func(e cardEntry) bool {
		rest, hasPrefix := strings.CutPrefix(strings.ToLower(name), e.name)
		return hasPrefix && (rest == "" || !c.isExact) && (e.port == 0 || e.port == port)
	})
}

// read passes over the rail and the plane that may follow a port.
func (c *Cards) read(value string) error {
	var cards Cards
	value = strings.ToLower(strings.Join(strings.Fields(value), ""))
	value, cards.isInverted = strings.CutPrefix(value, "^")
	value, cards.isExact = strings.CutPrefix(value, "=")
	for _, entry := range strings.FieldsFunc(value, func(r rune) bool { return r == ',' }) {
		fields := append(strings.Split(entry, ":"), "")
		port, err := strconv.ParseUint("0"+fields[1], 10, 8)
		if err != nil {
			return fmt.Errorf("%q is not a port's number", fields[1])
		}
		if fields[0] == "" || strings.ContainsAny(fields[0], "^=") {
			return errors.New("each entry needs a name, and ^ and = go only before the first")
		}
		cards.entries = append(cards.entries, cardEntry{fields[0], int(port)})
	}
	*c = cards
	return nil
}
