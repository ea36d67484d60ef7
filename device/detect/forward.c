// go-nvml leaves every NVML function to the dynamic linker, so a program that holds it cannot load without a
// driver where symbols are bound at once, and dies on calling a function that the driver lacks. This file
// defines each of them inside the program, hidden, as a call to whatever the driver has of that name by then.

#define _GNU_SOURCE
#include <dlfcn.h>

enum { kFunctionNotFound = 13 };  // NVML_ERROR_FUNCTION_NOT_FOUND

// The functions that this package calls take at most six integers and pointers, which travel in registers.
typedef long Function(long, long, long, long, long, long);

static __attribute__((noinline)) long forward(long a, long b, long c, long d, long e, long f, const char* name) {
  Function* function = (Function*)dlsym(RTLD_DEFAULT, name);  // go-nvml loads the driver with RTLD_GLOBAL
  return function ? function(a, b, c, d, e, f) : kFunctionNotFound;
}

#define FORWARD(name)                                                                                     \
  __attribute__((weak, visibility("hidden"))) long name(long a, long b, long c, long d, long e, long f) { \
    return forward(a, b, c, d, e, f, #name);                                                              \
  }

#include "forward.h"
