package xmltree

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Text returns an attribute without surrounding space. An absent attribute and an empty one are the same.
func (e *Element) Text(name string) string {
	for _, attr := range e.Attrs {
		if attr.Name.Local == name {
			return strings.TrimSpace(attr.Value)
		}
	}
	return ""
}

// Checker converts attributes and keeps the first error, so that a reader checks once, at its end.
type Checker struct{ err error }

// Err returns the first failure.
func (c *Checker) Err() error { return c.err }

// Failf records a failure at an element.
func (c *Checker) Failf(e *Element, format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf("line %d: <%s>: %s", e.Line, e.Name(), fmt.Sprintf(format, args...))
	}
}

// Require fails unless the element has all the attributes.
func (c *Checker) Require(e *Element, names ...string) {
	for _, name := range names {
		if e.Text(name) == "" {
			c.Failf(e, "%s is missing", name)
		}
	}
}

// Int returns an integer attribute from low to high, or absent if there is none or it is bad.
func (c *Checker) Int(e *Element, name string, absent, low, high int) int {
	text := e.Text(name)
	if text == "" {
		return absent
	}
	value, err := strconv.ParseInt(text, 0, 0)
	if err != nil || int(value) < low || int(value) > high {
		c.Failf(e, "%s is %q, not a whole number from %d to %d", name, text, low, high)
		return absent
	}
	return int(value)
}

// Bool returns whether an integer attribute is other than 0, or absent if there is none.
func (c *Checker) Bool(e *Element, name string, absent bool) bool {
	if e.Text(name) == "" {
		return absent
	}
	return c.Int(e, name, 0, 0, math.MaxUint8) != 0
}

// Float returns a finite attribute that is not negative, or 0 if there is none or it is bad.
func (c *Checker) Float(e *Element, name string) float64 {
	text := e.Text(name)
	if text == "" {
		return 0
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(value) || value < 0 || value > math.MaxFloat32 {
		c.Failf(e, "%s is %q, not a number from 0 up", name, text)
		return 0
	}
	return value
}
