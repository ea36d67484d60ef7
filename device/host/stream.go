package host

import "runtime"

// The sizes from which stores go around the caches.
const (
	// A message for another process is then twice as fast between processors that share no cache, as most pairs in a server do not.
	minStreamedMessage = 4 << 10
	// The output of such a call would not stay in the cache, and its old contents are then never fetched.
	minStreamedCall = 8 << 20
)

const canStream = runtime.GOARCH == "amd64"

// stream copies around the caches. The slices are of one length, and do not overlap.
func stream(dst, src []byte) {
	const lineBytes = 64
	done := copy(dst[:min(len(dst), int(-addressOf(dst)%lineBytes))], src)
	done += streamLines(dst[done:], src[done:])
	copy(dst[done:], src[done:])
}
