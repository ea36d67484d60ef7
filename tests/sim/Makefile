# Builds the simulated driver into $(OUT). Programs use it through LD_LIBRARY_PATH.
OUT ?= $(abspath ../../build/sim)
KERNELS := ../../device/kernels

FLAGS := -std=c++17 -O2 -g1 -fPIC -fvisibility=hidden -fno-semantic-interposition -fcf-protection=none \
	-Wall -Wextra -I. -MMD -MP
# -fsanitize=thread only makes the compiler call engine/access.cc before each plain access.
KERNEL_FLAGS := -x c++ -I$(KERNELS) -DTUTTI_PORT='"port/cpu.h"' -ffp-contract=off -fno-strict-aliasing \
	-fno-tree-loop-distribute-patterns -fsanitize=thread --param tsan-instrument-func-entry-exit=0 \
	-Werror=stack-usage=4096 -Wno-unknown-pragmas
LINK = $(CXX) -shared -pthread -Wl,-soname,$(@F),-z,now,-z,nodelete,-z,defs,-Bsymbolic \
	$(filter %.o,$^) $(addprefix -Xlinker --version-script=,$(filter %.map,$^)) -ldl -o $@.new && mv $@.new $@

objects = $(patsubst %.cc,$(OUT)/objects/%.o,$(1))
DRIVER := $(call objects,$(wildcard engine/*.cc cuda/*.cc))

.PHONY: all hip planted
all: $(OUT)/libcuda.so.1 $(OUT)/libnvidia-ml.so.1

$(OUT)/libcuda.so.1: $(OUT)/objects/kernels.o $(DRIVER)
	$(LINK)

$(OUT)/libnvidia-ml.so.1: $(call objects,$(wildcard nvml/*.cc) engine/machine.cc engine/status.cc)
	$(LINK)

# HIP's runtime, with the kernels as they are on AMD's GPUs. A directory of its own keeps a machine to one vendor.
hip: $(OUT)/hip/libamdhip64.so.6

$(OUT)/hip/libamdhip64.so.6: $(OUT)/objects/amd.o $(DRIVER) $(call objects,$(wildcard hip/*.cc)) hip/exports.map
	@mkdir -p $(@D)
	$(LINK)

# The same driver with other kernels, some of them faulty, for its own tests.
planted: $(OUT)/planted/libcuda.so.1 $(OUT)/libnvidia-ml.so.1

$(OUT)/planted/libcuda.so.1: $(OUT)/objects/planted.o $(DRIVER)
	@mkdir -p $(@D)
	$(LINK)

$(OUT)/objects/kernels.o $(OUT)/objects/amd.o: $(KERNELS)/kernels.cu
$(OUT)/objects/amd.o: KERNEL_FLAGS += -DSIM_AMD
$(OUT)/objects/planted.o: testdata/planted.cu
$(OUT)/objects/kernels.o $(OUT)/objects/amd.o $(OUT)/objects/planted.o: Makefile
	@mkdir -p $(@D)
	$(CXX) $(FLAGS) $(KERNEL_FLAGS) -c $(filter %.cu,$^) -o $@

$(OUT)/objects/%.o: %.cc Makefile
	@mkdir -p $(@D)
	$(CXX) $(FLAGS) -c $< -o $@

-include $(wildcard $(OUT)/objects/*.d $(OUT)/objects/*/*.d)
