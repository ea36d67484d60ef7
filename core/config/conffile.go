package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxConfBytes = 1 << 20

// assignment matches NAME=VALUE, also as a shell script would have it.
var assignment = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:export\s+)?([A-Za-z_]\w*)\s*=(?:\s*"([^"]*)"|\s*'([^']*)'|(.*?))(?:\s+#.*)?$`)
})

// confFiles lists the files to read, the strongest first.
func (s *Settings) confFiles(environment map[string]string) []string {
	name := "nccl.conf"
	if s.RCCL.IsLibrary {
		name = "rccl.conf"
	}
	var paths []string
	if path := environment["NCCL_CONF_FILE"]; path != "" {
		paths = append(paths, path)
	} else if home := environment["HOME"]; home != "" {
		paths = append(paths, filepath.Join(home, "."+name))
	}
	return append(paths, "/etc/"+name)
}

func (s *Settings) warn(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

// readConfFile calls set for each assignment in a file, which must exist only if the user named it.
func (s *Settings) readConfFile(path string, isNamed bool, set func(name, value string)) {
	text, err := readText(path)
	if err != nil && (isNamed || !errors.Is(err, fs.ErrNotExist)) {
		s.warn("conf file %s is ignored: %v", path, err)
	}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		match := assignment().FindStringSubmatch(line)
		if match == nil {
			s.warn("%s:%d is ignored: %q is not NAME=VALUE", path, i+1, line)
			continue
		}
		name := match[1]
		if upper := strings.ToUpper(name); isOurs(upper) {
			name = upper
		}
		set(name, match[2]+match[3]+strings.TrimSpace(match[4]))
	}
}

func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxConfBytes+1))
	if len(text) > maxConfBytes {
		return "", fmt.Errorf("it is larger than %d bytes", maxConfBytes)
	}
	return string(text), err
}
