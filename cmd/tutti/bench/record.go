package bench

// This file holds what the command and its rank processes tell each other.

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"tutti/core/coll"
)

type mode uint8

// Eager comes first, and runs first: a library may slow its eager calls once it has seen a capture.
const (
	eager mode = iota
	// These two time the calling thread, and not the GPU: back to back, and after a pause.
	issue
	paused
	graph
)

var modeNames = []string{"eager", "issue", "paused", "graph"}

// memory is where the buffers come from.
type memory uint8

const (
	plain memory = iota
	registered
	window
)

var memoryNames = []string{"plain", "registered", "window"}

// workload is what every job measures.
type workload struct {
	Calls   []coll.Kind
	Modes   []mode // none: all that the device has
	Sizes   []int  // ascending
	Type    coll.Type
	Op      coll.Op
	Offset  int
	InPlace bool
	Memory  memory
	Group   int // calls in each group, or 0 for none
}

// order is one job's task.
type order struct {
	workload
	Library string
	Records string // the file to which the ranks append records
	World   *world // nil unless a launcher has started the ranks
}

type cell struct {
	Call coll.Kind
	Mode mode
	Size int
}

func (c cell) String() string {
	return fmt.Sprintf("%s of %s, %s", callNames()[c.Call], formatSize(c.Size), modeNames[c.Mode])
}

type startup struct {
	Device          string
	Init, FirstCall time.Duration
	Nodes, Cells    int
}

// record is a startup, a cell's time, the wrong value that a rank found in a cell, or at the end the memory taken.
type record struct {
	Startup      *startup
	GPUBytes     *int
	Cell         cell
	Microseconds float64
	Wrong        string
}

// result is all that one job reported.
type result struct {
	startup  *startup
	gpuBytes int              // a rank
	times    map[cell]float64 // of the cells that were right
	wrong    map[cell]bool
}

// readResult also returns an error for each cell with a wrong value.
func readResult(records io.Reader) (result, error) {
	res := result{times: map[cell]float64{}, wrong: map[cell]bool{}}
	var errs []error
	for decoder := json.NewDecoder(records); decoder.More(); {
		var r record
		switch err := decoder.Decode(&r); {
		case err != nil:
			return res, fmt.Errorf("read the ranks' records: %w", err)
		case r.Startup != nil:
			res.startup = r.Startup
		case r.GPUBytes != nil:
			res.gpuBytes = *r.GPUBytes
		case res.wrong[r.Cell]:
		case r.Wrong != "":
			res.wrong[r.Cell] = true
			errs = append(errs, fmt.Errorf("%v: %s", r.Cell, r.Wrong))
		default:
			res.times[r.Cell] = r.Microseconds
		}
	}
	return res, errors.Join(errs...)
}
