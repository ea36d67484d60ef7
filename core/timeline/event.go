// Package timeline records when each rank's calls run, in Chrome's trace format, which Perfetto opens.
package timeline

// Event is one entry of a trace. Times are in microseconds, from 1970 on.
type Event struct {
	Name     string  `json:"name"`
	Phase    string  `json:"ph"`
	Start    float64 `json:"ts"`
	Duration float64 `json:"dur,omitempty"`
	Process  int     `json:"pid"`
	Track    int     `json:"tid"`
	Details  Details `json:"args"`
}

// The phases: something that takes time, and the name of a process or track.
const (
	Span     = "X"
	Metadata = "M"
)

// Details describes a launch, or with just a Name is metadata.
type Details struct {
	Name         string `json:"name,omitempty"`
	Communicator string `json:"communicator,omitempty"`
	Rank         int    `json:"rank"`
	// Meeting is the number of the launch's first collective in which every rank needs all others, or 0.
	Meeting uint64 `json:"meeting,omitempty"`
	// Count is the number of calls, of which Calls lists the first few.
	Count int    `json:"count,omitempty"`
	Bytes uint64 `json:"bytes,omitempty"`
	Calls []Call `json:"calls,omitempty"`
}

// Call is one of a launch's.
type Call struct {
	Text      string `json:"call"`
	Algorithm string `json:"algorithm,omitempty"`
	Protocol  string `json:"protocol"`
	Blocks    int    `json:"blocks"`
}
