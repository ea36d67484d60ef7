package detect

// This file has cgo compile forward.c.

//go:generate sh forward.sh

// #cgo LDFLAGS: -ldl
import "C"
