package msccl

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"tutti/core/config"
	"tutti/graph/choice"
	"tutti/transport/fifo"
)

// Loader reads files, and does the work for each content once. The zero value is ready for any goroutine.
type Loader struct {
	mutex sync.Mutex
	known map[[sha256.Size]byte]*loaded
}

type loaded struct {
	read    func() (*File, error)
	compile func() (*Algorithm, error)
}

// contentOf returns the start of a file, which is more than a reader accepts. A pipe could make it wait for ever.
func contentOf(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, errors.Unwrap(err)
	} else if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxBytes+1))
}

// IsAlgorithm tells an algorithm file, right or wrong, from other XML.
func IsAlgorithm(path string) bool {
	content, _ := contentOf(path)
	// UTF-16 has a zero beside each of these letters.
	return bytes.Contains(bytes.ReplaceAll(content, []byte{0}, nil), []byte("<algo"))
}

func (l *Loader) find(content []byte) *loaded {
	const maxKnown = 256
	key := sha256.Sum256(content)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.known[key] == nil {
		if l.known == nil || len(l.known) == maxKnown {
			l.known = map[[sha256.Size]byte]*loaded{}
		}
		read := sync.OnceValues(func() (*File, error) { return Read(bytes.NewReader(content)) })
		l.known[key] = &loaded{read, sync.OnceValues(func() (*Algorithm, error) { f, _ := read(); return f.Compile() })}
	}
	return l.known[key]
}

// Load reads and compiles a file. If ranks is not 0, a well-formed file for another number gives nil.
func (l *Loader) Load(path string, ranks int) (_ *Algorithm, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%q: %w", path, err)
		}
	}()
	content, err := contentOf(path)
	if err != nil {
		return nil, err
	}
	found := l.find(content)
	if file, err := found.read(); err != nil || ranks != 0 && ranks != file.Ranks {
		return nil, err
	}
	shared, err := found.compile()
	if err != nil {
		return nil, err
	}
	own := *shared
	own.Path = path
	return &own, nil
}

// Shelf is the algorithms from which a communicator chooses, in order.
type Shelf []*Algorithm

// Stock loads the files for a number of ranks that the settings name.
func (l *Loader) Stock(settings config.MSCCL, ranks int) (shelf Shelf, err error) {
	if settings.Config != "" {
		if shelf, err = l.configured(settings.Config, ranks); err != nil {
			return nil, fmt.Errorf("MSCCL_CONFIG %q: %w", settings.Config, err)
		}
	}
	listed, err := filesIn(settings.Directories())
	if err != nil && settings.Directory != "" {
		return nil, fmt.Errorf("MSCCL_ALGO_DIR %q: %w", settings.Directory, errors.Unwrap(err))
	}
	for _, path := range append(settings.Files[:len(settings.Files):len(settings.Files)], listed...) {
		a, err := l.Load(path, ranks)
		if err != nil {
			return nil, fmt.Errorf("the MSCCL file %w", err)
		} else if a != nil {
			shelf = append(shelf, a)
		}
	}
	return shelf, nil
}

// filesIn lists, by name, the XML files of the first of some directories that can be read.
func filesIn(directories []string) (paths []string, err error) {
	for _, directory := range directories {
		var entries []os.DirEntry
		if entries, err = os.ReadDir(directory); err != nil {
			continue
		}
		for _, entry := range entries {
			if name := entry.Name(); !entry.IsDir() && !strings.HasPrefix(name, ".") && strings.EqualFold(filepath.Ext(name), ".xml") {
				paths = append(paths, filepath.Join(directory, name))
			}
		}
		break
	}
	return paths, err
}

// configured loads the files of an msccl_algos document, whose sizes and protocols replace their own.
func (l *Loader) configured(path string, ranks int) (shelf Shelf, err error) {
	content, err := contentOf(path)
	if err != nil {
		return nil, err
	}
	top, err := readTree(bytes.NewReader(content), "msccl_algos")
	if err != nil {
		return nil, err
	}
	var r reader
	for _, e := range top.All("load") {
		r.Require(e, "path")
		least, most := r.sizes(e, none, false)
		protocol := none
		if e.Text("proto") != "" {
			protocol = r.oneOf(e, "proto", protocolNames)
		}
		if r.Err() != nil {
			return nil, r.Err()
		}
		file := e.Text("path")
		if _, err := os.Stat(file); err != nil && !filepath.IsAbs(file) {
			file = filepath.Join(filepath.Dir(path), file)
		}
		a, err := l.Load(file, ranks)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", e.Line, err)
		} else if a == nil {
			continue
		}
		if a.MinBytes, a.MaxBytes = least, most; protocol != none {
			a.Protocol = fifo.Protocol(protocol)
		}
		shelf = append(shelf, a)
	}
	return shelf, nil
}

// Digest is the same for shelves that choose and run alike. It is 0 for an empty one.
func (s Shelf) Digest() uint64 {
	if len(s) == 0 {
		return 0
	}
	hash := fnv.New64a()
	for _, a := range s {
		fmt.Fprintln(hash, a.Digest, a.Header)
	}
	return hash.Sum64()
}

// Fits reports whether a call is one for which the file is meant. Placement does not count in a rooted
// call, since only the root has both buffers.
func (a *Algorithm) Fits(call choice.Call, isInPlace bool) bool {
	size := call.Bytes * uint64(a.Multiplier())
	return !a.IsCustom && call.Kind == a.Kind && call.Root == a.Root && size >= a.MinBytes && size <= a.MaxBytes &&
		(a.Kind.Rooted() || isInPlace && a.InPlace || !isInPlace && a.OutOfPlace)
}

// Choose returns the first algorithm that fits a call and that the limits allow, or nil.
func (s Shelf) Choose(chooser *choice.Chooser, call choice.Call, isInPlace bool) (*Algorithm, choice.Option) {
	for _, a := range s {
		if !a.Fits(call, isInPlace) || !chooser.AllowsGiven(call.Kind) {
			continue
		}
		if option, canRun := chooser.Follow(a.Given, call, a.Protocol); canRun {
			return a, option
		}
	}
	return nil, choice.Option{}
}
