package diag

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"unicode"

	"golang.org/x/sys/unix"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// capture returns what body writes to a descriptor.
func capture(t *testing.T, fd int, body func()) string {
	file, original := must(os.CreateTemp(t.TempDir(), "")), must(unix.Dup(fd))
	defer file.Close()
	defer unix.Close(original)
	if err := unix.Dup3(int(file.Fd()), fd, 0); err != nil {
		t.Fatal(err)
	}
	body()
	if err := unix.Dup3(original, fd, 0); err != nil {
		t.Fatal(err)
	}
	return string(must(os.ReadFile(file.Name())))
}

// logged returns what body writes to standard output and error under the options.
func logged(t *testing.T, options Options, body func()) (stdout, stderr string) {
	defer Configure(Options{})
	stderr = capture(t, syscall.Stderr, func() {
		stdout = capture(t, syscall.Stdout, func() { Configure(options); body() })
	})
	return stdout, stderr
}

func expectMatch(t *testing.T, what, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(`^` + pattern + `$`).MatchString(text) {
		t.Errorf("%s is %q, want %q", what, text, pattern)
	}
}

func TestLevelsAndFormat(t *testing.T) {
	origin := fmt.Sprintf(`[^:. ]+:%d:\d+ \[3\]`, os.Getpid())
	warning := `\n\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\] ` + origin + ` diag_test.go:\d+ NCCL WARN Tutti: `
	banner, warn, alert, info := `banner\n`, warning+`warn 1\n`, warning+`alert 2\n`, origin+` NCCL INFO Tutti: coll 3\n`
	for level, want := range map[Level][2]string{
		Silent:  {"", alert},
		Version: {banner, alert},
		Warn:    {banner + warn + alert, ""},
		Info:    {banner + warn + alert + info, ""},
	} {
		var remembered []string
		options := Options{Level: level, Subsystems: Coll, Remember: func(message string) { remembered = append(remembered, message) }}
		stdout, stderr := logged(t, options, func() {
			Banner("banner")
			Log(3).Warn("warn %d", 1)
			Log(3).Alert("alert %d", 2)
			Log(3).Info(Coll, "coll %d", 3)
			Log(3).Info(Init, "init")
		})
		expectMatch(t, fmt.Sprint("standard output at level ", level), stdout, want[0])
		expectMatch(t, fmt.Sprint("standard error at level ", level), stderr, want[1])
		if !slices.Equal(remembered, []string{"warn 1", "alert 2"}) {
			t.Errorf("level %d remembers %q", level, remembered)
		}
	}
}

func TestEveryMessageIsOneBoundedLine(t *testing.T) {
	const writers, each = 4, 100
	alphabet := []string{"a", "é", "\n", "\r", "\x00", "\x1b[2J", "\u0085", "\xff", "%s"}
	stdout, _ := logged(t, Options{Level: Info, Subsystems: Init}, func() {
		var all sync.WaitGroup
		for seed := range uint64(writers) {
			all.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range each {
					var message strings.Builder
					for range random.IntN(maxLineBytes) {
						message.WriteString(alphabet[random.IntN(len(alphabet))])
					}
					Log(0).Info(Init, "%s", &message)
				}
			})
		}
		all.Wait()
	})
	lines := slices.Collect(strings.Lines(stdout))
	if len(lines) != writers*each {
		t.Errorf("%d messages gave %d lines", writers*each, len(lines))
	}
	for _, line := range lines {
		if len(line) > maxLineBytes || strings.IndexFunc(line, unicode.IsControl) != len(line)-1 || strings.Count(line, "NCCL INFO") != 1 {
			t.Fatalf("a line of %d bytes is %q", len(line), line)
		}
	}
}

func TestLogFileIsEmptiedOnlyOnce(t *testing.T) {
	dir := t.TempDir()
	host, _, _ := strings.Cut(must(os.Hostname()), ".")
	path := filepath.Join(dir, fmt.Sprintf("%s.%d.log", host, os.Getpid()))
	if err := os.WriteFile(path, []byte("an earlier run\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	options := Options{Level: Warn, File: filepath.Join(dir, "%h.%p.log")}
	stdout, _ := logged(t, options, func() {
		Banner("first")
		Configure(options)
		Banner("second")
	})
	expectMatch(t, "standard output", stdout, "")
	expectMatch(t, "the file", string(must(os.ReadFile(path))), "first\nsecond\n")
}

func TestLogFileThatCannotBeOpened(t *testing.T) {
	stdout, _ := logged(t, Options{Level: Warn, File: filepath.Join(t.TempDir(), "absent/log")}, func() { Banner("next") })
	expectMatch(t, "standard output", stdout, `\n.*NCCL_DEBUG_FILE=.*absent/log cannot be opened: no such file or directory\nnext\n`)
}
