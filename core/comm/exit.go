package comm

import (
	"sync"
	"time"

	"tutti/core/timeline"
)

// senders holds the *parts of each communicator that has a proxy and has not ended.
var senders sync.Map

// BeforeExit gives what has been sent some time to reach the other nodes, as it would on one.
func BeforeExit() {
	const limit = 5 * time.Second
	timeline.FlushAll()
	start := time.Now()
	for sender := range senders.Range {
		p := sender.(*parts)
		waitUntil(func() bool { return p.monitor.HasFailed() || p.proxy.IsDrained() || time.Since(start) > limit })
	}
}
