package bootstrap

import (
	"encoding/binary"
	"fmt"
	"os"

	"tutti/core/bootstrap/switchboard"
)

// card says where a rank is. It stays in its wire form, since a rank holds one for each of the others.
type card struct {
	// service is the rank's number on its process's board.
	service uint64
	// process is the board's address, the process's number and the host's name. It is nil until it is known.
	process []byte
}

const maxHostBytes = 64

func newCard(address switchboard.Address, service uint64) card {
	host, _ := os.Hostname()
	process := binary.BigEndian.AppendUint32(address.Append(nil), uint32(os.Getpid()))
	return card{service, append(process, host[:min(len(host), maxHostBytes)]...)}
}

func (c card) wire() []byte {
	return append(binary.BigEndian.AppendUint64(nil, c.service), c.process...)
}

// parseCard keeps a part of wire.
func parseCard(wire []byte) (card, error) {
	if len(wire) >= 8 {
		if _, rest, err := switchboard.ParseAddress(wire[8:]); err == nil && len(rest) >= 4 && len(rest) <= 4+maxHostBytes {
			return card{binary.BigEndian.Uint64(wire), wire[8:]}, nil
		}
	}
	return card{}, switchboard.ErrMalformed
}

func (c card) address() switchboard.Address {
	address, _, _ := switchboard.ParseAddress(c.process)
	return address
}

// Whereabouts says where to find a rank. Process is 0 while that is not known.
type Whereabouts struct {
	Rank    int    `json:"rank"`
	Host    string `json:"host"`
	Process int    `json:"process"`
}

func (w Whereabouts) String() string {
	if w.Process == 0 {
		return fmt.Sprint("rank ", w.Rank)
	}
	return fmt.Sprintf("rank %d (process %d on %s)", w.Rank, w.Process, w.Host)
}

func (c card) locate(rank int) Whereabouts {
	_, rest, err := switchboard.ParseAddress(c.process)
	if err != nil {
		return Whereabouts{Rank: rank}
	}
	return Whereabouts{rank, string(rest[4:]), int(binary.BigEndian.Uint32(rest))}
}

func (c card) describe(rank int) string { return c.locate(rank).String() }
