// An old NVML with four GPUs at 0000:B:00.0 for B = 0x13, 0x14, 0x83, 0x84. It cannot tell what is at the
// far end of an NVLink.
//   GPU 0 and 1: two NVLinks to each other, and a third that is down.
//   GPU 2: three NVLinks to a switch that is hidden, and two C2C links, one of them down.
//   GPU 3: two MIG instances, in slots 0 and 2.
// A handle is 1 + the GPU's index, or 100 + the slot of an instance.

#include <stdio.h>

enum { kOk = 0, kInvalid = 2, kNotSupported = 3, kNotFound = 6 };
static const unsigned kBus[] = {0x13, 0x14, 0x83, 0x84};

typedef struct {
  char legacy[16];
  unsigned domain, bus, device, id, subsystem;
  char address[32];
} PciInfo;

typedef struct {
  unsigned field, scope;
  long long timestamp, latency;
  unsigned type, result;
  unsigned long long value;
} FieldValue;

int nvmlInit_v2(void) { return kOk; }
int nvmlDeviceGetCount_v2(unsigned* count) { return *count = 4, kOk; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long* gpu) { return *gpu = index + 1, kOk; }
int nvmlDeviceGetIndex(long gpu, unsigned* index) { return *index = gpu - 1, kOk; }
int nvmlDeviceGetUUID(long gpu, char* uuid, unsigned size) { return snprintf(uuid, size, "id-%ld", gpu), kOk; }
int nvmlDeviceGetCudaComputeCapability(long gpu, int* major, int* minor) { return *major = 9, *minor = 0, kOk; }
int nvmlDeviceGetMigMode(long gpu, unsigned* now, unsigned* next) { return *now = *next = gpu == 4, kOk; }
int nvmlDeviceGetMaxMigDeviceCount(long gpu, unsigned* count) { return *count = 3, kOk; }
int nvmlDeviceGetNvLinkState(long gpu, unsigned link, unsigned* up) { return *up = gpu == 3 || link < 2, kOk; }

int nvmlDeviceGetMigDeviceHandleByIndex(long gpu, unsigned slot, long* instance) {
  *instance = 100 + slot;
  return slot == 1 ? kNotFound : kOk;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* address, long* gpu) {
  unsigned bus = 0;
  sscanf(address, "0000:%x:00.0", &bus);
  for (*gpu = 1; *gpu <= 4; ++*gpu) {
    if (kBus[*gpu - 1] == bus) return kOk;
  }
  return kNotFound;
}

int nvmlDeviceGetPciInfo_v3(long gpu, PciInfo* info) {
  sprintf(info->address, "00000000:%02X:00.0", kBus[gpu - 1]);
  return kOk;
}

int nvmlDeviceGetNvLinkCapability(long gpu, unsigned link, int capability, unsigned* has) {
  *has = 1;
  return gpu <= 3 && link < 3 ? kOk : kInvalid;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(long gpu, unsigned link, PciInfo* info) {
  if (gpu <= 2) return nvmlDeviceGetPciInfo_v3(3 - gpu, info);
  sprintf(info->address, "FFFFFFFF:FFFF:FF.0");
  return kOk;
}

int nvmlDeviceGetFieldValues(long gpu, int count, FieldValue* v) {
  v->result = gpu == 3 && v->field >= 170 && v->field <= 172 ? kOk : kNotSupported;
  v->value = v->field == 170 ? 2 : v->field == 171 ? v->scope == 0 : 45000;
  return kOk;
}
