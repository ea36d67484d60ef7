//go:build !amd64

package host

func streamLines(_, _ []byte) int { return 0 }
