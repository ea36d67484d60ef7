package diag

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
)

// DefaultStampFormat is what an empty Options.StampFormat stands for.
const DefaultStampFormat = "[%F %T] "

// StampedLevels returns the levels whose lines start with the time.
func (o *Options) StampedLevels() Levels { return cmp.Or(o.Stamped, 1<<Warn) }

// fraction matches %1f to %9f, and also %%, so that its second half starts nothing.
var fraction = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`%%|%[1-9]f`) })

func (o *Options) stamp(level Level) string {
	now := time.Now()
	switch {
	case o.StampedLevels()>>level&1 == 0:
		return ""
	case o.StampFormat == "":
		return now.Format("[" + time.DateTime + "] ")
	}
	format := fraction().ReplaceAllStringFunc(o.StampFormat, func(match string) string {
		if match == "%%" {
			return match
		}
		return fmt.Sprintf("%09d", now.Nanosecond())[:match[1]-'0']
	})
	return o.Strftime(strings.ReplaceAll(format, "_", " "), now)
}
