package comm

import (
	"fmt"
	"os"
	"path/filepath"

	"tutti/core/timeline"
)

// openTimeline returns nil unless one is asked for and can be written.
func (s *creation) openTimeline() *timeline.Recorder {
	if directory := s.settings.Insight.TimelineDirectory; directory != "" && s.ranks > 1 {
		clock, _ := s.device.(timeline.Clock)
		var err error
		if s.made.timeline, err = timeline.Open(directory, s.id.Name(), s.config.Name, s.rank, clock, s.log); err != nil {
			s.log.Alert("nothing is written to TUTTI_TIMELINE_DIR: %v", err)
		}
	}
	return s.made.timeline
}

// leaveMark tells tutti run that this process uses Tutti. On other machines the directory does not exist.
func (s *creation) leaveMark() {
	if directory := s.settings.Insight.MarkDirectory; directory != "" {
		_ = os.Mkdir(filepath.Join(directory, fmt.Sprint("served-", os.Getpid())), 0o700)
	}
}
