package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tutti/core/coll"
)

const oneRule = `{"version": 1, "rules": [
{"call": "AllGather", "ranks": 8, "nodes": 1, "minBytes": 0, "maxBytes": 4096, "algorithm": "Ring", "protocol": "LL"}]}`

var oneRuleRead = []Rule{{Scope{8, 1, 0, 4096}, coll.AllGather, slices.Index(AlgorithmNames, "Ring"), slices.Index(ProtocolNames, "LL")}}

func init() {
	effects["TUTTI_TUNING_FILE=testdata/no-rules.json"] = func(*Settings) {}
}

func tuningFrom(t *testing.T, text string) ([]Rule, error) {
	var s Settings
	path := filepath.Join(t.TempDir(), "tuning.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	err := readTuning(&s, path)
	return s.Tuning, err
}

func TestTuningFilesAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{oneRule, "\ufeff" + strings.ReplaceAll(oneRule, "\n", "\r\n") + "\r\n\r\n", strings.ToLower(oneRule)} {
		if rules, err := tuningFrom(t, text); err != nil || !slices.Equal(rules, oneRuleRead) {
			t.Errorf("%q gives %v, %v", text, rules, err)
		}
	}
}

func TestWrongTuningFilesNameTheCause(t *testing.T) {
	for _, c := range [][3]string{
		{`"version": 1`, `"version": 2`, "version 2"}, {"Ring", "Wheel", "Wheel"}, {`"nodes"`, `"knots"`, "knots"},
		{`"ranks": 8`, `"ranks": 0`, "rule 1"}, {"]}", "", "not a tuning file"},
	} {
		if _, err := tuningFrom(t, strings.Replace(oneRule, c[0], c[1], 1)); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %s the error is %v, want one with %q", c[1], err, c[2])
		}
	}
}
