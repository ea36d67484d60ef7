package arith

import (
	"golang.org/x/sys/cpu"

	"tutti/core/coll"
)

const (
	chunkBytes   = 128 // size of the accumulators that reduceAVX2 holds in registers
	dividedBytes = 16  // size of what divideAVX2 takes at a time
)

// reduceAVX2 fills dst, which is one or more whole chunks, from the sources' bytes at offset onwards.
//
//go:noescape
func reduceAVX2(dst []byte, sources []Source, offset int, t coll.Type, op coll.Op)

// divideAVX2 divides integers of up to 32 bits in place. len(data) is a positive multiple of dividedBytes,
// the divisor is at least 2, and the thread is in IEEE mode.
//
//go:noescape
func divideAVX2(data []byte, t coll.Type, divisor int)

func hasVectors() bool { return cpu.X86.HasAVX2 && cpu.X86.HasF16C }

func reduce(dst []byte, sources []Source, t coll.Type, op coll.Op) {
	chunk := chunkBytes
	if minifloats[t] != nil {
		chunk = chunkBytes / coll.Float32.Size() * t.Size()
	}
	switch whole := len(dst) &^ (chunk - 1); {
	case whole == 0 || !hasVectors():
		reduceScalar(dst, sources, t, op)
	case whole == len(dst):
		reduceAVX2(dst, sources, 0, t, op)
	default:
		// The last chunk overlaps the one before. It is read first and written last, as dst may be a source.
		var last [chunkBytes]byte
		reduceAVX2(last[:chunk], sources, len(dst)-chunk, t, op)
		reduceAVX2(dst[:whole], sources, 0, t, op)
		copy(dst[len(dst)-chunk:], last[:])
	}
}

func divide(data []byte, t coll.Type, divisor int) {
	if whole := len(data) &^ (dividedBytes - 1); whole > 0 && t <= coll.Uint32 && hasVectors() {
		defer enterIEEEMode().restore()
		divideAVX2(data[:whole], t, divisor)
		data = data[whole:]
	}
	divideScalar(data, t, divisor)
}
