//go:build !amd64

package arith

import "tutti/core/coll"

func reduce(dst []byte, sources []Source, t coll.Type, op coll.Op) { reduceScalar(dst, sources, t, op) }

func divide(data []byte, t coll.Type, divisor int) { divideScalar(data, t, divisor) }
