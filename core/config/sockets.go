package config

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"tutti/core/fault"
)

// Sockets is the settings of how ranks find and trust each other.
type Sockets struct {
	Listening
	// A connection that gets no answer is tried again RetryCount times, after 1, 2, 3... times RetrySleep.
	RetryCount int
	RetrySleep time.Duration
	// RootHost and RootPort are NCCL_COMM_ID.
	RootHost   string
	RootPort   uint16
	SecretFile string
	TLS        bool
	// PresharedKey comes from ncclSetEncryption, and from no variable.
	PresharedKey string
}

// Listening is the settings that say where a process listens.
type Listening struct {
	// Interfaces is NCCL_SOCKET_IFNAME, without spaces.
	Interfaces string
	// Family is AF_INET, AF_INET6, or empty for both.
	Family string
	// FirstPort and LastPort are 0 if any port will do.
	FirstPort, LastPort uint16
	HostID              string
}

var defaultSockets = Sockets{RetryCount: 34, RetrySleep: 100 * time.Millisecond}

var socketsTable = []Setting{
	{"NCCL_SOCKET_IFNAME", "The interfaces to listen on, best first, by the start of their names, as in `ib,eth`. A leading `=` asks for whole names, and `^` inverts. Unset: all, and peers take the first that answers", true,
		func(s *Settings, v string) error {
			s.Sockets.Interfaces = strings.Join(strings.Fields(v), "")
			return nil
		}},
	{"NCCL_SOCKET_FAMILY", "`AF_INET` or `AF_INET6` allows only IPv4 or only IPv6", false,
		func(s *Settings, v string) error { return oneOf(&s.Sockets.Family, v, "AF_INET", "AF_INET6") }},
	{"TUTTI_PORT_RANGE", "The TCP ports to listen on, as in `50000-50015`. Each process takes one. Unset: any", true, readPortRange},
	{"NCCL_SOCKET_RETRY_CNT", "How often a connection that gets no answer is tried again. Unset: 34", false,
		func(s *Settings, v string) error { return whole(&s.Sockets.RetryCount, v, 0) }},
	{"NCCL_SOCKET_RETRY_SLEEP_MSEC", "The pause before the first of those tries, and by which each later pause grows. Unset: 100", false, readRetrySleep},
	{"NCCL_HOSTID", "Ranks with different values count as being on different machines", false,
		func(s *Settings, v string) error { s.Sockets.HostID = v; return nil }},
	{"NCCL_COMM_ID", "`host:port` or `[IPv6]:port`, where rank 0 listens during init. No unique id need then be passed around", true, readRoot},
	{"TUTTI_SECRET_FILE", "A file with the secret that ranks must know to meet at `NCCL_COMM_ID`. Unset: anyone who can reach that port may join", true,
		func(s *Settings, v string) error { s.Sockets.SecretFile = v; return nil }},
	{"TUTTI_TLS", "1 puts all TCP traffic between ranks under TLS 1.3. All ranks must agree", true,
		func(s *Settings, v string) error { return flag(&s.Sockets.TLS, v) }},
}

// ReadSecret returns the words of the secret file, or nil if none is named. Copies that differ only in
// their byte order mark, their encoding after one, or their white space give the same.
func (s *Sockets) ReadSecret() ([]byte, error) {
	if s.SecretFile == "" {
		return nil, nil
	}
	text, err := readText(s.SecretFile)
	words := strings.Fields(text)
	if err == nil && len(words) == 0 {
		err = errors.New("it is blank, and must hold the secret")
	}
	if err != nil {
		return nil, fault.InvalidUsage.Errorf("TUTTI_SECRET_FILE=%s: %v", s.SecretFile, err)
	}
	return []byte(strings.Join(words, " ")), nil
}

// portOf returns 0 for what is no port.
func portOf(text string) uint16 {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil {
		return 0
	}
	return uint16(port)
}

func readPortRange(s *Settings, value string) error {
	from, to, isRange := strings.Cut(value, "-")
	if !isRange {
		to = from
	}
	first, last := portOf(from), portOf(to)
	if first == 0 || last < first {
		return errors.New("it is not FIRST-LAST, with ports from 1 to 65535 in that order")
	}
	s.Sockets.FirstPort, s.Sockets.LastPort = first, last
	return nil
}

func readRetrySleep(s *Settings, value string) error {
	milliseconds := int(s.Sockets.RetrySleep.Milliseconds())
	err := count(&milliseconds, value)
	s.Sockets.RetrySleep = time.Duration(milliseconds) * time.Millisecond
	return err
}

// hostAndPort stands in for package net, on which the planning would otherwise depend.
var hostAndPort = regexp.MustCompile(`^(?:\[([^\[\]\s]+)\]|([^\s:\[\]]+))\s*:([^:]+)$`)

func readRoot(s *Settings, value string) error {
	parts := hostAndPort.FindStringSubmatch(value)
	if parts == nil || portOf(parts[3]) == 0 {
		return errors.New("it is not host:port or [IPv6]:port")
	}
	s.Sockets.RootHost, s.Sockets.RootPort = parts[1]+parts[2], portOf(parts[3])
	return nil
}
