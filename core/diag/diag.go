// Package diag writes log lines in NCCL's format, and keeps the process's last warning.
package diag

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unicode"
)

// Level is a value of NCCL_DEBUG.
type Level int

// The levels, each of which includes those before it.
const (
	Silent Level = iota
	Version
	Warn
	Info
	// Abort adds nothing to Info.
	Abort
	Trace
)

// LevelNames lists the levels.
var LevelNames = []string{"NONE", "VERSION", "WARN", "INFO", "ABORT", "TRACE"}

// Levels has bit l set for the Level l.
type Levels uint32

// Subsystem is a set of values of NCCL_DEBUG_SUBSYS.
type Subsystem uint32

// The subsystems, with the bits that NCCL gives them.
const (
	Init Subsystem = 1 << iota
	Coll
	P2P
	SHM
	Net
	Graph
	Tuning
	Env
	Alloc
	Call
	Proxy
	NVLS
	Bootstrap
	Reg
	Profile
)

// SubsystemNames lists NCCL's subsystems by bit.
var SubsystemNames = []string{
	"INIT", "COLL", "P2P", "SHM", "NET", "GRAPH", "TUNING", "ENV",
	"ALLOC", "CALL", "PROXY", "NVLS", "BOOTSTRAP", "REG", "PROFILE", "RAS", "DESTROY", "ALLOC_HOST",
}

// Options says what is logged, and where.
type Options struct {
	Level      Level
	Subsystems Subsystem
	// File is a path in which %h and %p stand for the host and process. Empty means standard output.
	File string
	// Stamped is the levels whose lines start with the time. Zero means Warn alone.
	Stamped Levels
	// StampFormat is a value of NCCL_DEBUG_TIMESTAMP_FORMAT, or empty. It needs Strftime, which is C's.
	StampFormat string
	Strftime    func(format string, at time.Time) string
	// Remember receives each warning, whatever the level.
	Remember func(message string)
}

type sink struct {
	Options
	fd   int
	host string
}

const maxLineBytes = 1024

var current atomic.Pointer[sink]

func init() { current.Store(&sink{fd: syscall.Stdout}) }

// Configure replaces the options. A file that was in use stays open for lines on their way.
func Configure(options Options) {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	next := &sink{options, syscall.Stdout, host}
	var err error
	if old := current.Load(); old.File == options.File && old.fd != syscall.Stdout {
		next.fd = old.fd
	} else if options.File != "" && options.Level > Version {
		path := strings.NewReplacer("%%", "%", "%h", host, "%p", strconv.Itoa(os.Getpid())).Replace(options.File)
		next.fd, err = syscall.Open(path, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_TRUNC|syscall.O_APPEND|syscall.O_CLOEXEC, 0o666)
		if err != nil {
			next.fd = syscall.Stdout
		}
	}
	current.Store(next)
	if err != nil {
		Log(0).Warn("NCCL_DEBUG_FILE=%s cannot be opened: %v", options.File, err)
	}
}

// Enabled reports whether Info writes lines of a subsystem.
func Enabled(subsystem Subsystem) bool {
	s := current.Load()
	return s.Level >= Info && s.Subsystems&subsystem != 0
}

// Banner writes a bare line from the level Version up.
func Banner(text string) {
	if s := current.Load(); s.Level >= Version {
		write(s.fd, s.stamp(Version), text)
	}
}

// Print writes a bare line that the program has asked for, whatever the level.
func Print(text string) { write(current.Load().fd, "", text) }

// TracesCalls reports whether TraceCall writes lines.
func TracesCalls() bool {
	s := current.Load()
	return s.Level >= Trace && s.Subsystems&Call != 0
}

// TraceCall writes the line of a call to the API, at the level Trace.
func TraceCall(format string, args ...any) {
	if s := current.Load(); TracesCalls() {
		write(s.fd, s.stamp(Trace)+s.thread()+" NCCL CALL ", fmt.Sprintf(format, args...))
	}
}

// Log writes the lines of the device with this ordinal.
type Log int

// Info writes a line at the level Info.
func (l Log) Info(subsystem Subsystem, format string, args ...any) {
	if s := current.Load(); Enabled(subsystem) {
		write(s.fd, s.stamp(Info)+s.origin(l)+" NCCL INFO Tutti: ", fmt.Sprintf(format, args...))
	}
}

// Warn writes a line at the level Warn, and makes it the last warning.
func (l Log) Warn(format string, args ...any) { l.warn(false, fmt.Sprintf(format, args...)) }

// Alert is Warn for what a user must see: with warnings off, it goes to standard error.
func (l Log) Alert(format string, args ...any) { l.warn(true, fmt.Sprintf(format, args...)) }

func (l Log) warn(isAlert bool, message string) {
	s := current.Load()
	if s.Remember != nil {
		s.Remember(message)
	}
	fd := s.fd
	if s.Level < Warn {
		if !isAlert {
			return
		}
		fd = syscall.Stderr
	}
	_, file, line, _ := runtime.Caller(2)
	write(fd, fmt.Sprintf("\n%s%s %s:%d NCCL WARN Tutti: ", s.stamp(Warn), s.origin(l), filepath.Base(file), line), message)
}

func (s *sink) thread() string {
	return fmt.Sprintf("%s:%d:%d", s.host, os.Getpid(), syscall.Gettid())
}

func (s *sink) origin(device Log) string { return fmt.Sprintf("%s [%d]", s.thread(), device) }

// write keeps a message to one line, whatever users' text it holds. It avoids os.Stdout, which
// would end the process on a broken pipe.
func write(fd int, prefix, message string) {
	line := prefix + strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, message)
	_, _ = syscall.Write(fd, []byte(line[:min(len(line), maxLineBytes-1)]+"\n"))
}
