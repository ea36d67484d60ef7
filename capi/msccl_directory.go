package main

/*
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>

static const char* library_with(uintptr_t address) {
  Dl_info found;
  return dladdr((void*)address, &found) ? found.dli_fname : "";
}
*/
import "C"

import "path/filepath"

// libraryDirectory returns the directory of the front, with a final slash, or "".
func libraryDirectory() string {
	directory, _ := filepath.Split(C.GoString(C.library_with(process.own_entry)))
	return directory
}
