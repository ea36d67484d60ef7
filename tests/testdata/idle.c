// Never calls the library. Reports whether it is loaded, and the state of the process.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int main(void) {
  printf("preloaded: %s\n", dlsym(RTLD_DEFAULT, "ncclAllReduce") ? "yes" : "no");
  FILE* status = fopen("/proc/self/status", "r");
  if (!status) return 1;
  for (int c; (c = fgetc(status)) != EOF;) putchar(c);
  return 0;
}
