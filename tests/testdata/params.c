// Prints what the ncclParam calls give for each key among its arguments.
#include <nccl.h>
#include <stdio.h>
#include <string.h>

#define INTEGER(call, type)                                           \
  do {                                                                \
    type values[2] = {0, 77};                                         \
    if (call(handle, values) != ncclSuccess)                          \
      printf(" -");                                                   \
    else                                                              \
      printf(" %lld", values[1] == 77 ? (long long)values[0] : -999); \
  } while (0)

static void describe(const char* key) {
  ncclParamHandle_t handle = NULL;
  const char *text = "stale", *same = NULL;
  int length = -1, raw_length = -1;
  char raw[256];
  if (ncclParamGetParameter(key, &text, &length) != ncclSuccess) {
    int is_clean = !text && !length && ncclParamBind(&handle, key) == ncclInvalidArgument && !handle;
    printf("%s: %s\n", is_clean ? "refused" : "refused badly", ncclGetLastError(NULL));
    return;
  }
  if (ncclParamBind(&handle, key) || ncclParamGetStr(handle, &same) || strcmp(text, same) ||
      length != (int)strlen(text) || ncclParamGet(handle, raw, 0, &raw_length) != ncclInvalidArgument ||
      ncclParamGet(handle, raw, sizeof raw, &raw_length)) {
    printf("%s: the calls disagree: %s\n", key, ncclGetLastError(NULL));
    return;
  }
  printf("%s '%s' in %d bytes from %d:", key, text, raw_length, raw[0] & 0xff);
  INTEGER(ncclParamGetI8, int8_t);
  INTEGER(ncclParamGetU8, uint8_t);
  INTEGER(ncclParamGetI16, int16_t);
  INTEGER(ncclParamGetU16, uint16_t);
  INTEGER(ncclParamGetI32, int32_t);
  INTEGER(ncclParamGetU32, uint32_t);
  INTEGER(ncclParamGetI64, int64_t);
  INTEGER(ncclParamGetU64, uint64_t);
  puts("");
}

int main(int argc, char** argv) {
  const char **keys, *text;
  int count;
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (int i = 1; i < argc; i++) describe(argv[i]);
  if (ncclParamGetAllParameterKeys(&keys, &count) != ncclSuccess) return 1;
  for (int i = 0; i < count; i++) printf("key %s\n", keys[i]);
  ncclParamHandle_t handle;
  printf("bad arguments: %d %d %d %d %d\n", ncclParamBind(NULL, keys[0]), ncclParamBind(&handle, NULL),
         ncclParamGetStr(NULL, &text), ncclParamGetStr((ncclParamHandle_t)&count, &text),
         ncclParamGetAllParameterKeys(NULL, &count));
  ncclParamDumpAll();
  return 0;
}
