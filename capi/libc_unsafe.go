package main

/*
#define _GNU_SOURCE
#include <stdlib.h>
#include <time.h>

#include "front/masks.h"

extern char** environ;
static char* variable_at(int i) { return environ ? environ[i] : NULL; }

// Most goroutines have small stacks, so a handler that may run on one of Go's threads needs SA_ONSTACK.
static void add_onstack(void) {
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (!go_needs(number) || sigaction(number, NULL, &action) != 0 || action.sa_flags & SA_ONSTACK) continue;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) continue;
    action.sa_flags |= SA_ONSTACK;
    sigaction(number, &action, NULL);
  }
}
*/
import "C"

import (
	"sync"
	"time"
	"unsafe"
)

func at[T any](pointer word) *T { return (*T)(unsafe.Add(nil, uintptr(pointer))) }

func sliceAt[T any](pointer word, length int) []T { return unsafe.Slice(at[T](pointer), length) }

// addressOf is only for globals and C memory, which never move.
func addressOf[T any](global *T) word { return word(uintptr(unsafe.Pointer(global))) }

func stringAt(pointer word) string { return C.GoString(at[C.char](pointer)) }

// borrowString returns a C string without copying it, so the result lasts no longer than the string.
func borrowString(pointer word) string {
	length := 0
	for *at[byte](pointer + word(length)) != 0 {
		length++
	}
	return unsafe.String(at[byte](pointer), length)
}

// lastingStrings holds the C copy of each text that the program has been given.
var lastingStrings sync.Map

func lastingString(text string) word {
	known, _ := lastingStrings.LoadOrStore(text, sync.OnceValue(func() word { return addressOf(C.CString(text)) }))
	return known.(func() word)()
}

func lastingWords(count int) word { return word(uintptr(C.malloc(C.size_t(count * wordBytes)))) }

func strftime(format string, at time.Time) string {
	var local C.struct_tm
	var text [256]C.char
	seconds, cFormat := C.time_t(at.Unix()), C.CString(format)
	defer C.free(unsafe.Pointer(cFormat))
	C.localtime_r(&seconds, &local)
	return C.GoStringN(&text[0], C.int(C.strftime(&text[0], C.size_t(len(text)), cFormat, &local)))
}

func keepHandlersOffGoStacks() { C.add_onstack() }

// libc serialises our own use of the environment and of the last error.
var libc sync.Mutex

func rememberError(message string) {
	libc.Lock()
	defer libc.Unlock()
	text := unsafe.Slice((*byte)(unsafe.Pointer(&process.last_error[0])), len(process.last_error)-1)
	clear(text[copy(text, message):])
}

// cEnvironment implements config.Environment.
type cEnvironment struct{}

func (cEnvironment) Variables() (variables []string) {
	libc.Lock()
	defer libc.Unlock()
	for variable := C.variable_at(0); variable != nil; variable = C.variable_at(C.int(len(variables))) {
		variables = append(variables, C.GoString(variable))
	}
	return variables
}

func (cEnvironment) SetDefault(name, value string) {
	libc.Lock()
	defer libc.Unlock()
	cName, cValue := C.CString(name), C.CString(value)
	C.setenv(cName, cValue, 0)
	C.free(unsafe.Pointer(cName))
	C.free(unsafe.Pointer(cValue))
}
