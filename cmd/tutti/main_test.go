package main

import (
	"slices"
	"testing"
)

func TestEveryCommandHasAnExampleAndReportsAsJSON(t *testing.T) {
	for _, command := range rootCommand().Commands() {
		if reports := !slices.Contains([]string{"run", "prefix"}, command.Name()); command.Example == "" || reports && command.Flags().Lookup("json") == nil {
			t.Errorf("%s lacks an example or --json", command.Name())
		}
	}
}
