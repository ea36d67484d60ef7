// Contexts, and each thread's stack of them.
#include <map>

#include "cuda/driver.h"
#include "engine/memory.h"

namespace sim::cuda {
namespace {

struct Primary {
  Context* context;
  u32 references;
};

// Contexts are never freed, so that streams and work may point to one that has been destroyed.
auto& contexts = *new std::set<Context*>;
Primary primaries[MaxGpus];

// Plain data, which a thread can still use while it exits.
thread_local Context* stack[64];
thread_local u32 depth;

Context* top() { return depth != 0 ? stack[depth - 1] : nullptr; }
Context* makeContext(int gpu) { return *contexts.insert(new Context{gpu, uniqueId()}).first; }

Context& known(Context* handle) {
  require(contexts.count(handle) != 0, InvalidContext);
  return *handle;
}

Context& active(Context* handle) {
  require(known(handle).isActive, ContextIsDestroyed);
  return *handle;
}

void push(Context* handle) {
  require(depth < std::size(stack), OutOfMemory);
  stack[depth] = &known(handle);
  depth++;
}

void destroy(Context& context) {
  awaitContext(context);
  context.isActive = false;
  memory::releaseAll(context);
}

}  // namespace

void requireUsable(const Context& context) {
  if (!context.isActive) violate(ContextIsDestroyed, "wrong context: that of GPU %d has been destroyed", context.gpu);
  require(context.error == Success, context.error);
}

Context& currentContext() {
  if (top() == nullptr) violate(InvalidContext, "wrong context: %s", "this thread has none");
  requireUsable(*top());
  return *top();
}

ENTRY_POINT cuDevicePrimaryCtxRetain(Context** handle, int device) {
  return call(__func__, [&] {
    Primary& primary = primaries[gpuOf(device)];
    if (primary.context == nullptr) primary.context = makeContext(gpuOf(device));
    required(handle) = primary.context;
    if (!primary.context->isActive) *primary.context = {gpuOf(device), uniqueId()};
    primary.references++;
  });
}

ENTRY_POINT cuDevicePrimaryCtxRelease_v2(int device) {
  return call(__func__, [&] {
    Primary& primary = primaries[gpuOf(device)];
    require(primary.references != 0, InvalidContext);
    if (--primary.references == 0) destroy(*primary.context);
  });
}

ENTRY_POINT cuDevicePrimaryCtxGetState(int device, u32* flags, int* isActive) {
  return call(__func__, [&] {
    setOptional(flags, 0);
    setOptional(isActive, primaries[gpuOf(device)].references != 0);
  });
}

ENTRY_POINT cuCtxCreate_v2(Context** handle, u32, int device) {
  return call(__func__, [&] { push(required(handle) = makeContext(gpuOf(device))); });
}

ENTRY_POINT cuCtxCreate_v3(Context** handle, const void*, int affinities, u32 flags, int device) {
  return affinities == 0 ? cuCtxCreate_v2(handle, flags, device) : NotSupported;
}

ENTRY_POINT cuCtxDestroy_v2(Context* handle) {
  return call(__func__, [&] {
    require(primaries[active(handle).gpu].context != handle, InvalidContext);
    destroy(*handle);
    if (top() == handle) depth--;
  });
}

ENTRY_POINT cuCtxGetCurrent(Context** handle) {
  return call(__func__, [&] { required(handle) = top(); });
}

ENTRY_POINT cuCtxSetCurrent(Context* handle) {
  return call(__func__, [&] {
    if (handle != nullptr) known(handle);
    if (depth != 0) depth--;
    if (handle != nullptr) push(handle);
  });
}

ENTRY_POINT cuCtxPushCurrent_v2(Context* handle) {
  return call(__func__, [&] { push(handle); });
}

ENTRY_POINT cuCtxPopCurrent_v2(Context** handle) {
  return call(__func__, [&] {
    setOptional(handle, &known(top()));
    depth--;
  });
}

ENTRY_POINT cuCtxGetDevice(int* device) {
  return call(__func__, [&] { required(device) = ordinalOf(active(top()).gpu); });
}

ENTRY_POINT cuCtxGetId(Context* handle, u64* id) {
  return call(__func__, [&] { required(id) = active(handle != nullptr ? handle : top()).id; });
}

ENTRY_POINT cuCtxSynchronize() {
  return call(__func__, [&] {
    Context& context = currentContext();
    requireNoCapture(context);
    awaitContext(context);
    return context.error;
  });
}

ENTRY_POINT cuCtxEnablePeerAccess(Context* peer, u32 flags) {
  return call(__func__, [&] {
    Context& context = currentContext();
    int gpu = active(peer).gpu;
    require(flags == 0);
    require(gpu != context.gpu && machine().gpus[context.gpu].paths[gpu] != Path::None, PeerAccessUnsupported);
    require(!(context.enabledPeers >> gpu & 1), PeerAccessAlreadyEnabled);
    context.enabledPeers |= 1u << gpu;
  });
}

}  // namespace sim::cuda
