// Modules and launches. Every module holds the kernels that were compiled into this library.
#include <map>

#include "cuda/driver.h"
#include "engine/kernel.h"

namespace sim::cuda {

struct Function {
  const Kernel* kernel;
  u64 contextId;
};

struct Module {
  u64 contextId;
  std::map<const Kernel*, Function*> functions;
};

struct LaunchAttribute {
  enum Id { Ignored = 0, ProgrammaticSerialization = 6, Priority = 8, SyncDomainMap = 9, SyncDomain = 10 };

  Id id;
  alignas(8) int value[16];
};

struct LaunchConfig {
  u32 grid[3], block[3], sharedBytes;
  Stream* stream;
  const LaunchAttribute* attributes;
  u32 attributeCount;
};

namespace {

Handles<Module> modules("module");
Handles<Function> functions("function");

bool mayOverlap(const LaunchConfig& config) {
  bool isAllowed = false;
  for (u32 i = 0; i < config.attributeCount; i++) {
    const LaunchAttribute& attribute = config.attributes[i];
    switch (attribute.id) {
      case LaunchAttribute::ProgrammaticSerialization:
        isAllowed = attribute.value[0] != 0;
        break;
      case LaunchAttribute::Ignored:
      case LaunchAttribute::Priority:
      case LaunchAttribute::SyncDomainMap:
      case LaunchAttribute::SyncDomain:
        break;
      default:
        die("launch attribute %d is not simulated", attribute.id);
    }
  }
  return isAllowed;
}

void launch(const LaunchConfig& config, const Function& function, void** parameters) {
  Context& context = currentContext();
  Stream& stream = streamOf(config.stream);
  const Kernel& kernel = *function.kernel;
  if (function.contextId != context.id) {
    violate(InvalidHandle, "wrong context: %s was not loaded in the current one, of GPU %d", kernel.name, context.gpu);
  }
  if (stream.context != &context) {
    violate(InvalidHandle, "wrong context: the stream, of GPU %d, is not in the current one, of GPU %d",
            stream.context->gpu, context.gpu);
  }
  if (config.grid[1] != 1 || config.grid[2] != 1 || config.block[1] != 1 || config.block[2] != 1) {
    die("only launches of one dimension are simulated");
  }
  std::string parameter(&required(static_cast<const char*>(required(parameters))), kernel.parameterBytes);
  bool overlaps = mayOverlap(config) && machine().gpus[context.gpu].capability >= 90;
  stream.enqueue(recipeOf(Launch{&kernel, config.grid[0], config.block[0], overlaps, parameter}), overlaps);
}

int attributeOf(const Kernel& kernel, int attribute) {
  // clang-format off
  switch (attribute) {
    case 0: return kernel.maxThreads;
    case 1: case 2: case 3: return 0;  // bytes of shared, constant and local memory
    case 4: return registersPerThread(kernel);
    case 5: case 6: return machine().gpus[currentContext().gpu].capability;  // versions of PTX and binary
    default: throw InvalidValue;
  }
  // clang-format on
}

}  // namespace

ENTRY_POINT cuModuleLoadData(Module** module, const void* image) {
  return call(__func__, [&] {
    require(image != nullptr);
    required(module) = modules.add(std::make_shared<Module>(Module{currentContext().id, {}}));
  });
}

ENTRY_POINT cuModuleUnload(Module* module) {
  return call(__func__, [&] {
    for (auto [kernel, function] : modules.get(module)->functions) functions.release(function);
    modules.release(module);
  });
}

ENTRY_POINT cuModuleGetFunction(Function** function, Module* module, const char* name) {
  return call(__func__, [&] {
    const Kernel* kernel = findKernel(&required(name));
    require(kernel != nullptr, NotFound);
    Function*& loaded = modules.get(module)->functions[kernel];
    if (loaded == nullptr) loaded = functions.add(std::make_shared<Function>(Function{kernel, module->contextId}));
    required(function) = loaded;
  });
}

ENTRY_POINT cuFuncGetAttribute(int* value, int attribute, Function* function) {
  return call(__func__, [&] { required(value) = attributeOf(*functions.get(function)->kernel, attribute); });
}

ENTRY_POINT cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Function* function, int threads, size_t) {
  return call(__func__, [&] {
    currentContext();
    required(blocks) = blocksPerMultiprocessor(*functions.get(function)->kernel, threads);
  });
}

ENTRY_POINT cuLaunchKernelEx(const LaunchConfig* config, Function* function, void** parameters, void**) {
  return call(__func__, [&] { launch(required(config), *functions.get(function), parameters); });
}

}  // namespace sim::cuda
