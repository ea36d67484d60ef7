package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"tutti/core/coll"
)

// TuningVersion is that of the tuning files which this release writes. It reads all up to that.
const TuningVersion = 1

// TuningFile is the stored form of the rules.
type TuningFile struct {
	Version int          `json:"version"`
	Rules   []StoredRule `json:"rules"`
}

// StoredRule is a Rule with names.
type StoredRule struct {
	Call string `json:"call"`
	Scope
	Algorithm string `json:"algorithm"`
	Protocol  string `json:"protocol"`
}

// Scope is the communicators and sizes that a rule covers. A size is that of a rank's largest buffer, and both bounds count.
type Scope struct {
	Ranks    int    `json:"ranks"`
	Nodes    int    `json:"nodes"`
	MinBytes uint64 `json:"minBytes"`
	MaxBytes uint64 `json:"maxBytes"`
}

// Rule overrides the cost model. Algorithm and Protocol are places in AlgorithmNames and ProtocolNames.
type Rule struct {
	Scope
	Kind                coll.Kind
	Algorithm, Protocol int
}

func readTuning(s *Settings, path string) error {
	text, err := readText(path)
	if err != nil {
		return err
	}
	var head struct{ Version int }
	if err := json.Unmarshal([]byte(text), &head); err != nil {
		return fmt.Errorf("it is not a tuning file: %w", err)
	} else if head.Version < 1 || head.Version > TuningVersion {
		return fmt.Errorf("it has version %d, and this release reads 1 to %d", head.Version, TuningVersion)
	}
	var file TuningFile
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&file); err != nil {
		return err
	}
	for i, stored := range file.Rules {
		rule, err := stored.resolve()
		if err != nil {
			return fmt.Errorf("rule %d: %w", i+1, err)
		}
		s.Tuning = append(s.Tuning, rule)
	}
	return nil
}

func (r StoredRule) resolve() (Rule, error) {
	var calls []string
	for kind := range coll.Collectives {
		calls = append(calls, kind.String())
	}
	kind, kindErr := indexOf(calls, r.Call)
	algorithm, algorithmErr := indexOf(AlgorithmNames, r.Algorithm)
	protocol, protocolErr := indexOf(ProtocolNames, r.Protocol)
	if r.Nodes < 1 || r.Ranks < r.Nodes || r.MinBytes > r.MaxBytes {
		return Rule{}, errors.New("it covers no call: see its ranks, nodes and bytes")
	}
	return Rule{r.Scope, coll.Kind(kind), algorithm, protocol}, errors.Join(kindErr, algorithmErr, protocolErr)
}
