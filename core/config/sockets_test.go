package config

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tutti/core/fault"
)

func init() {
	maps.Copy(effects, map[string]func(*Settings){
		"NCCL_SOCKET_IFNAME=^= eth0, ib0": func(s *Settings) { s.Sockets.Interfaces = "^=eth0,ib0" },
		"NCCL_SOCKET_FAMILY=af_inet6":     func(s *Settings) { s.Sockets.Family = "AF_INET6" },
		"TUTTI_PORT_RANGE=5000 - 5003":    func(s *Settings) { s.Sockets.FirstPort, s.Sockets.LastPort = 5000, 5003 },
		"TUTTI_PORT_RANGE=65535":          func(s *Settings) { s.Sockets.FirstPort, s.Sockets.LastPort = 65535, 65535 },
		"NCCL_SOCKET_RETRY_CNT=0":         func(s *Settings) { s.Sockets.RetryCount = 0 },
		"NCCL_SOCKET_RETRY_SLEEP_MSEC=7":  func(s *Settings) { s.Sockets.RetrySleep = 7 * time.Millisecond },
		"NCCL_HOSTID=node 1":              func(s *Settings) { s.Sockets.HostID = "node 1" },
		"NCCL_COMM_ID=head:29500":         func(s *Settings) { s.Sockets.RootHost, s.Sockets.RootPort = "head", 29500 },
		"NCCL_COMM_ID=[fe80::1%ib0]:80":   func(s *Settings) { s.Sockets.RootHost, s.Sockets.RootPort = "fe80::1%ib0", 80 },
		"TUTTI_SECRET_FILE=/run/secret":   func(s *Settings) { s.Sockets.SecretFile = "/run/secret" },
		"TUTTI_TLS=1":                     func(s *Settings) { s.Sockets.TLS = true },
	})
}

func TestUnreadableSocketSettingsAreErrors(t *testing.T) {
	for _, variable := range []string{
		"TUTTI_PORT_RANGE=0-5", "TUTTI_PORT_RANGE=9-8", "TUTTI_PORT_RANGE=1-65536", "TUTTI_PORT_RANGE=1:2", "TUTTI_TLS=on",
		"NCCL_COMM_ID=head", "NCCL_COMM_ID=:80", "NCCL_COMM_ID=::1:80", "NCCL_COMM_ID=head:0",
	} {
		name, _, _ := strings.Cut(variable, "=")
		if _, err := (&environment{variable}).load(t); fault.CodeOf(err) != fault.InvalidUsage || !strings.Contains(err.Error(), name) {
			t.Errorf("%s gives the error %v", variable, err)
		}
	}
}

func TestSecretIsTheSameHoweverItWasSaved(t *testing.T) {
	s := Sockets{SecretFile: filepath.Join(t.TempDir(), "secret")}
	for text, want := range map[string]string{
		"Ab c":                              "Ab c",
		"\ufeffAb c\r\n":                    "Ab c",
		"\n  Ab \r\n\r\nc\t\n":              "Ab c",
		"\xff\xfeA\x00b\x00 \x00c\x00":      "Ab c",
		"\x80\x00\xfe":                      "\x80\x00\xfe",
		"\ufeff\r\n":                        "",
		strings.Repeat("a", maxConfBytes+1): "",
	} {
		if err := os.WriteFile(s.SecretFile, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := s.ReadSecret(); string(got) != want || (fault.CodeOf(err) == fault.InvalidUsage) != (want == "") {
			t.Errorf("%.20q gives %.20q and the error %v", text, got, err)
		}
	}
}
