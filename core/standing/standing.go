// Package standing is what a rank tells others of how it stands: a peer that waits for it, the status
// command, and the file that it leaves when it fails.
package standing

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"tutti/core/bootstrap"
	"tutti/core/diag"
	"tutti/core/fault"
)

// Rank is one rank of one communicator.
type Rank struct {
	bootstrap.Whereabouts
	// Communicator is the same on all ranks. Name is the one that the application has given it, if any.
	Communicator string `json:"communicator"`
	Name         string `json:"name,omitempty"`
	Ranks        int    `json:"ranks"`
	// IsSilent marks a rank that has not answered. Nothing else is known of it.
	IsSilent bool `json:"silent,omitempty"`
	// Entered is the last collective that the rank is known to have entered.
	Entered Call `json:"entered,omitzero"`
	// Issued lists the application's latest calls, oldest first. Replays of graphs are not among them.
	Issued []string `json:"issued,omitempty"`
	// Calls counts all such, and Bytes sums their largest buffers.
	Calls   uint64   `json:"calls"`
	Bytes   uint64   `json:"bytes"`
	Wait    *Wait    `json:"wait,omitempty"`
	Failure *Failure `json:"failure,omitempty"`
}

// Label names the communicator.
func (r *Rank) Label() string {
	if r.Name != "" {
		return fmt.Sprintf("communicator %q", r.Name)
	}
	return "communicator " + r.Communicator
}

// Call is a collective. They are numbered from 1.
type Call struct {
	Number uint32 `json:"number"`
	Text   string `json:"text"`
}

func (c Call) String() string { return fmt.Sprintf("call %d, %s", c.Number, c.Text) }

// Wait is what a rank is stuck on.
type Wait struct {
	Seconds float64 `json:"seconds"`
	// In is the call, and For the ranks that it needs next.
	In  string `json:"in"`
	For []int  `json:"for"`
	// Late holds those ranks, or where they wait themselves the ranks behind that.
	Late []Late `json:"late,omitempty"`
}

// Culprits names the late ranks, and says what is known of the first few.
func (w *Wait) Culprits() string {
	const mostSpelled = 3
	var names []string
	for i, late := range w.Late {
		if names = append(names, late.String()); i >= mostSpelled {
			names[i] = fmt.Sprint("rank ", late.Rank)
		}
	}
	return cmp.Or(strings.Join(names, "; and for "), "the network's switch")
}

// Late is a rank that holds another up.
type Late struct {
	bootstrap.Whereabouts
	Entered Call   `json:"entered,omitzero"`
	Remark  string `json:"remark,omitempty"`
	// Hops is the length of the chain of waits that ends with this rank, or 0 if none is known to.
	Hops int `json:"hops,omitempty"`
}

func (l Late) String() string {
	text := l.Whereabouts.String()
	if l.Entered.Number != 0 {
		text += ", which last entered " + l.Entered.String()
	}
	if l.Remark != "" {
		text += "; " + l.Remark
	}
	return text
}

// Failure is a communicator's first error.
type Failure struct {
	Time    time.Time               `json:"time"`
	Code    int                     `json:"code"`
	Message string                  `json:"message"`
	Blamed  []bootstrap.Whereabouts `json:"blamed"`
}

// NewFailure describes an error. The mesh, which knows where ranks are, may be nil.
func NewFailure(err *fault.Error, mesh *bootstrap.Mesh) *Failure {
	f := &Failure{time.Now(), int(err.Code), err.Message, []bootstrap.Whereabouts{}}
	for _, rank := range err.Blamed {
		where := bootstrap.Whereabouts{Rank: rank}
		if mesh != nil && rank >= 0 && rank < mesh.Ranks() {
			where = mesh.Locate(rank)
		}
		f.Blamed = append(f.Blamed, where)
	}
	return f
}

// Announce prints a rank's failure, and writes all of it to a directory unless that is empty. A slow file
// system does not hold up the error for long.
func (r *Rank) Announce(log diag.Log, directory string) {
	if log.Alert("rank %d has failed: %s", r.Rank, r.Failure.Message); directory == "" {
		return
	}
	written := make(chan struct{})
	go func() {
		defer close(written)
		if err := r.write(directory); err != nil {
			log.Alert("the failure was not written to TUTTI_FAILURE_DIR: %v", err)
		}
	}()
	select {
	case <-written:
	case <-time.After(300 * time.Millisecond):
	}
}

// write lets no reader see half a file.
func (r *Rank) write(directory string) error {
	text, _ := json.MarshalIndent(r, "", "  ")
	path := filepath.Join(directory, fmt.Sprintf("tutti-%s-%d.json", r.Communicator, r.Rank))
	if err := os.MkdirAll(directory, 0o777); err != nil {
		return err
	}
	if err := os.WriteFile(path+".part", append(text, '\n'), 0o666); err != nil {
		return err
	}
	return os.Rename(path+".part", path)
}
