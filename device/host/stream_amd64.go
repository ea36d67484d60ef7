package host

// streamLines copies as much as it can with stores that bypass the cache, and returns how much that is. dst is aligned
// to 16 bytes, and no longer than src.
//
//go:noescape
func streamLines(dst, src []byte) int
