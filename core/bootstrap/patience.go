package bootstrap

import (
	"fmt"
	"strings"
	"time"

	"tutti/core/diag"
	"tutti/core/fault"
)

// WarnAfter is how long a wait lasts before a warning names the late ranks.
const WarnAfter = 60 * time.Second

// Patience says how long to wait for ranks that are alive but late.
type Patience struct {
	// Timeout is the limit. Zero is none.
	Timeout time.Duration
	Log     diag.Log
	Rank    int
}

// Exceeded returns the error for a wait that has passed the timeout.
func (p Patience) Exceeded(activity string, late []int) error {
	return p.exceeded(activity, listRanks(late), late)
}

func (p Patience) exceeded(activity, whom string, blamed []int) error {
	return fault.Blaming(fault.Remote.Errorf("rank %d waited %v (TUTTI_TIMEOUT) in %s for %s", p.Rank, p.Timeout, activity, whom), blamed...)
}

// Warn reports a wait that has passed WarnAfter.
func (p Patience) Warn(activity string, late []int) { p.warn(activity, listRanks(late)) }

func (p Patience) warn(activity, whom string) {
	p.Log.Alert("rank %d has waited %v in %s for %s, and goes on waiting", p.Rank, WarnAfter, activity, whom)
}

// maxListed is the most ranks that a message names.
const maxListed = 32

func listRanks(ranks []int) string {
	if len(ranks) == 0 {
		return "the process that made commId"
	}
	var names []string
	for _, rank := range ranks[:min(len(ranks), maxListed)] {
		names = append(names, fmt.Sprint("rank ", rank))
	}
	if len(ranks) > maxListed {
		names = append(names, "and more")
	}
	return strings.Join(names, ", ")
}

// clock times one wait. Its timer fires for the warning, and then for the timeout.
type clock struct {
	Patience
	activity string
	timer    *time.Timer
	isFinal  bool
}

func (p Patience) start(activity string, grace time.Duration) *clock {
	if p.Timeout > 0 && p.Timeout <= WarnAfter {
		return &clock{p, activity, time.NewTimer(p.Timeout + grace), true}
	}
	return &clock{p, activity, time.NewTimer(WarnAfter + grace), false}
}

func (c *clock) stop() { c.timer.Stop() }

// expire is called when the timer fires. An error ends the wait.
func (c *clock) expire(whom string, blamed ...int) error {
	if c.isFinal {
		return c.exceeded(c.activity, whom, blamed)
	}
	c.warn(c.activity, whom)
	if c.isFinal = true; c.Timeout > 0 {
		c.timer.Reset(c.Timeout - WarnAfter)
	}
	return nil
}
