package bootstrap

import (
	"crypto/rand"
	"net/netip"
	"sync"

	"tutti/core/bootstrap/switchboard"
	"tutti/core/config"
	"tutti/core/diag"
)

var (
	// processKey is the source of the secrets of the ids that this process makes.
	processKey = sync.OnceValue(rand.Text)
	// processName tells a root which ranks share its process, across pid namespaces.
	processName = sync.OnceValue(rand.Text)
	// makersRoot is the root of those ids.
	makersRoot = newRoot(makersSecret, false)
)

func makersSecret(subject uint64) []byte {
	return sign([]byte(processKey()), "id", subject)[:addressAt-secretAt]
}

type boardKey struct {
	config.Listening
	root netip.Addr
}

// boards holds the process's switchboards, which last as long as it does. There is one, unless the settings change.
var boards = struct {
	sync.Mutex
	open map[boardKey]*switchboard.Board
}{open: map[boardKey]*switchboard.Board{}}

// boardFor returns the process's board. It prefers the interface that leads to NCCL_COMM_ID's IPs, if any.
func boardFor(settings *config.Sockets, fixedRoot []netip.Addr) (*switchboard.Board, error) {
	key := boardKey{Listening: settings.Listening}
	if len(fixedRoot) > 0 && settings.Interfaces == "" {
		key.root = fixedRoot[0]
	}
	boards.Lock()
	defer boards.Unlock()
	if board := boards.open[key]; board != nil {
		return board, nil
	}
	board, err := switchboard.Open(key.Listening, key.root, makersRoot)
	if err != nil {
		return nil, err
	}
	boards.open[key] = board
	diag.Log(0).Info(diag.Init|diag.Bootstrap, "listening on port %d of %v", board.Address().Port, board.Interfaces())
	return board, nil
}
