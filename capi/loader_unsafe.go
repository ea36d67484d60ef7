package main

/*
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef struct { int skipped; char path[4096]; } search;

static int take_path(struct dl_phdr_info* library, size_t size, void* state) {
  search* s = state;
  const char* slash = strrchr(library->dlpi_name, '/');
  if (!strstr(slash ? slash : library->dlpi_name, "ccl") || s->skipped-- > 0) return 0;
  snprintf(s->path, sizeof s->path, "%s", library->dlpi_name);
  return 1;
}

// Plugins have such names too, and so do wrappers of the API, but only an NCCL defines the "p" twins.
// The loader is asked between walks of its list, since a walk holds one of its locks.
static const char* other_nccl(uintptr_t own_entry) {
  for (int i = 0;; i++) {
    search s = {i};
    if (!dl_iterate_phdr(take_path, &s)) return NULL;
    void* library = dlopen(s.path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) continue;
    void* entry = dlsym(library, "pncclGetUniqueId");
    dlclose(library);
    Dl_info found;
    if (entry && (uintptr_t)entry != own_entry && dladdr(entry, &found)) return found.dli_fname;
  }
}
*/
import "C"

// otherNCCL returns the path of a second NCCL that the process has loaded, or "".
func otherNCCL() string { return C.GoString(C.other_nccl(process.own_entry)) }
