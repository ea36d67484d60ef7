package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// namesThreads makes NCCL and RCCL name their threads, which shows them at work however they were loaded.
const namesThreads = "NCCL_SET_THREAD_NAME=1"

// watchForRivals looks at the processes that have a variable, ever more rarely, until stop returns those that have such threads.
func watchForRivals(variable string) (stop func() []string) {
	found := make(chan []string)
	go func() {
		var users []string
		for start := time.Now(); ; {
			select {
			case found <- users:
				return
			case <-time.After(min(100*time.Millisecond+time.Since(start)/50, 10*time.Second)):
			}
			processes, _ := filepath.Glob("/proc/[0-9]*")
			for _, process := range processes {
				if user := rivalIn(process, variable); user != "" && !slices.Contains(users, user) {
					users = append(users, user)
				}
			}
		}
	}()
	return func() []string { return <-found }
}

// rivalIn describes a process if it has the variable and a thread of NCCL's.
func rivalIn(process, variable string) string {
	if environment, _ := os.ReadFile(process + "/environ"); !bytes.Contains(environment, []byte(variable+"\x00")) {
		return ""
	}
	threads, _ := filepath.Glob(process + "/task/*/comm")
	for _, thread := range threads {
		if name, _ := os.ReadFile(thread); bytes.HasPrefix(name, []byte("NCCL Service")) {
			program, _ := os.ReadFile(process + "/comm")
			return fmt.Sprintf("process %s (%q)", filepath.Base(process), strings.TrimSpace(string(program)))
		}
	}
	return ""
}
