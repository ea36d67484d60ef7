package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// writeConf writes a .nccl.conf in a new directory, and returns its path.
func writeConf(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), ".nccl.conf")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func loadConf(t *testing.T, text string) *Settings {
	t.Helper()
	return load(t, "HOME="+filepath.Dir(writeConf(t, text)))
}

func TestConfEncodingsAndLineEnds(t *testing.T) {
	lines := []string{"NCCL_DEBUG=INFO", "", "# größe", "stray", "NCCL_DEBUG_FILE=/logs/größe"}
	for name, as := range map[string]encoding.Encoding{
		"UTF-8":          unicode.UTF8,
		"UTF-8 with BOM": unicode.UTF8BOM,
		"UTF-16LE":       unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":       unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		t.Run(name, func(t *testing.T) {
			for _, end := range []string{"\n", "\r\n", "\r"} {
				text, err := as.NewEncoder().String(strings.Join(lines, end))
				if err != nil {
					t.Fatal(err)
				}
				s := loadConf(t, text)
				expectList(t, "the settings used", s.Used, lines[0], lines[4])
				expectWarning(t, s, ".nccl.conf:4 ", `"stray"`)
			}
		})
	}
}

func TestConfLines(t *testing.T) {
	for line, want := range map[string]string{
		"NCCL_DEBUG_FILE=log":               "log",
		" \tNCCL_DEBUG_FILE \t= log \t":     "log",
		"nccl_Debug_file=Log":               "Log",
		"export  NCCL_DEBUG_FILE=log":       "log",
		"NCCL_DEBUG_FILE=my log":            "my log",
		"NCCL_DEBUG_FILE=a=b#c":             "a=b#c",
		"NCCL_DEBUG_FILE=log  # why":        "log",
		`NCCL_DEBUG_FILE="it's # 1"`:        "it's # 1",
		`NCCL_DEBUG_FILE='a "b"' # why`:     `a "b"`,
		`NCCL_DEBUG_FILE=$HOME\log`:         `$HOME\log`,
		"NCCL_DEBUG_FILE=":                  "",
		"NCCL_DEBUG_FILE= # none":           "",
		`NCCL_DEBUG_FILE=""`:                "",
		"  # NCCL_DEBUG_FILE=commented-out": "",
	} {
		if s := loadConf(t, line+"\n"); s.Log.File != want || len(s.Warnings) > 0 {
			t.Errorf("%q gives %q with the warnings %q, want %q", line, s.Log.File, s.Warnings, want)
		}
	}
}

func TestBadConfLineSparesTheOthers(t *testing.T) {
	for _, line := range []string{"NCCL_DEBUG", "NCCL_DEBUG: INFO", "=INFO", "[nccl]", "NCCL DEBUG=INFO", "N\x00C\x00=1"} {
		s := loadConf(t, "TUTTI_DEVICE=host\n"+line+"\nNCCL_MAX_CTAS=2\n")
		expectWarning(t, s, ".nccl.conf:2 ", "is not NAME=VALUE")
		expectList(t, "the settings used", s.Used, "TUTTI_DEVICE=host", "NCCL_MAX_CTAS=2")
	}
}

func TestEnvironmentThenFirstLineHolds(t *testing.T) {
	path := writeConf(t, "NCCL_DEBUG=INFO\nNCCL_MAX_CTAS=2\nNCCL_MAX_CTAS=3\nNCCL_P2P_DISABLE=1\nfi_Provider=efa\n")
	variables := environment{"HOME=" + filepath.Dir(path), "NCCL_DEBUG=WARN", "NCCL_P2P_DISABLE="}
	s, err := variables.load(t)
	if err != nil {
		t.Fatal(err)
	}
	expectList(t, "the settings used", s.Used, "NCCL_DEBUG=WARN", "NCCL_MAX_CTAS=2")
	expectList(t, "the variables added", variables[3:], "NCCL_MAX_CTAS=2", "fi_Provider=efa")
}

func TestWhichConfFilesAreRead(t *testing.T) {
	expectList(t, "with no home", new(Settings).confFiles(nil), "/etc/nccl.conf")
	expectList(t, "with a home", new(Settings).confFiles(map[string]string{"HOME": "/h"}), "/h/.nccl.conf", "/etc/nccl.conf")

	named := "NCCL_CONF_FILE=" + writeConf(t, "NCCL_MIN_CTAS=2")
	s := load(t, "HOME="+filepath.Dir(writeConf(t, "NCCL_MAX_CTAS=3")), named)
	expectList(t, "the settings used", s.Used, named, "NCCL_MIN_CTAS=2")
}

func TestOnlyANamedConfFileMustExist(t *testing.T) {
	empty := t.TempDir()
	expectList(t, "the warnings", load(t, "HOME="+empty).Warnings)
	expectWarning(t, load(t, "NCCL_CONF_FILE="+empty+"/absent"), empty+"/absent", "no such file")
	expectWarning(t, load(t, "NCCL_CONF_FILE="+empty), empty, "is a directory")
}

func TestConfSizeLimit(t *testing.T) {
	const last = "\nNCCL_MAX_CTAS=2"
	full := strings.Repeat("#", maxConfBytes-len(last)) + last
	expectList(t, "the settings used at the limit", loadConf(t, full).Used, last[1:])

	over := loadConf(t, full+"5")
	expectList(t, "the settings used past the limit", over.Used)
	expectWarning(t, over, ".nccl.conf", "larger than 1048576 bytes")
	expectWarning(t, load(t, "NCCL_CONF_FILE=/dev/zero"), "larger than")
}
