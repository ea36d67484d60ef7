# Compiles the kernels with the nvcc that is found, or else with one that is installed into the checkout.
# For AMD's GPUs it takes ROCm's clang, if that is there.

FATBIN := device/kernels/compiled/cuda.fatbin
KERNEL_SOURCES := $(wildcard device/kernels/*.cu device/kernels/*.h)
# CUDA 12 code loads on every driver from 12.0 on.
NVCC_PACKAGES := cuda-version=12.9 cuda-nvcc-impl cuda-cudart-dev
OWN_NVCC := .toolchain/bin/nvcc

CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard $(CUDA_HOME:%=%/bin/nvcc) /usr/local/cuda/bin/nvcc $(OWN_NVCC)) $(if $(CONDA),$(OWN_NVCC)))

# No fused multiply-add, so that the host gets the same bits.
NVCC_FLAGS := -ccbin $(CXX) -std=c++17 -O3 -fmad=false -Werror all-warnings -Wno-deprecated-gpu-targets
# Those of CUDA_ARCHS that this nvcc knows. The last also goes in as PTX, for later GPUs.
KNOWN_ARCHS = $(filter $(patsubst sm_%,%,$(shell $(NVCC) --list-gpu-code)),$(CUDA_ARCHS))
GENCODE = $(foreach arch,$(KNOWN_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
	-gencode arch=compute_$(lastword $(KNOWN_ARCHS)),code=compute_$(lastword $(KNOWN_ARCHS))

ifeq ($(and $(filter yes,$(KERNELS)),$(NVCC)),)
KERNEL_IMAGE := no-kernels
else
KERNEL_IMAGE := $(FATBIN)
endif

.PHONY: no-kernels
no-kernels:
	@rm -f $(FATBIN)
	@echo 'Building without kernels for NVIDIA GPUs. For those, install nvcc (CUDA 12 or later), micromamba or conda, and run make again.'

$(OWN_NVCC):
	$(CONDA) create --yes --quiet --prefix $(abspath .toolchain) --override-channels --channel conda-forge $(NVCC_PACKAGES)

# Changes only when the list of GPUs does.
build/kernels/archs: always
	@mkdir -p $(@D) && echo '$(CUDA_ARCHS)' | cmp -s - $@ || echo '$(CUDA_ARCHS)' > $@

$(FATBIN): $(KERNEL_SOURCES) build/kernels/archs | $(filter $(OWN_NVCC),$(NVCC))
	@rm -rf build/kernels/steps build/kernels/sm_90.ptx && mkdir -p build/kernels/steps
	$(NVCC) $(NVCC_FLAGS) $(GENCODE) --threads 0 -Xfatbin -compress-all -fatbin device/kernels/kernels.cu -o $@ \
		--keep --keep-dir build/kernels/steps
	@# A test reads Hopper's PTX.
	@grep -l '^.target sm_90' build/kernels/steps/*.ptx | xargs -rI{} cp {} build/kernels/sm_90.ptx; rm -rf build/kernels/steps

ROCM_PATH ?= /opt/rocm
AMD_CXX ?= $(firstword $(wildcard $(ROCM_PATH)/llvm/bin/clang++) $(shell command -v amdclang++))
# Code objects of version 5 load on every ROCm from 6.0 on.
AMD_FLAGS := -x hip -std=c++17 -O2 -ffp-contract=off -fno-strict-aliasing -Wall -Wno-bitwise-instead-of-logical \
	--cuda-device-only -nogpuinc -nogpulib --no-gpu-bundle-output -mcode-object-version=5 -DTUTTI_PORT='"amd.h"'
# Those of AMD_ARCHS that this clang knows.
AMD_KNOWN_ARCHS := $(if $(and $(filter yes,$(KERNELS)),$(AMD_CXX)), \
	$(filter $(AMD_ARCHS),$(shell $(AMD_CXX) --target=amdgcn-amd-amdhsa -nogpulib --print-supported-cpus 2>&1)))
AMD_IMAGES := $(AMD_KNOWN_ARCHS:%=device/kernels/compiled/%.hsaco)
AMD_LISTINGS := $(AMD_KNOWN_ARCHS:%=build/kernels/%.s)

.PHONY: amd-kernels
amd-kernels: $(AMD_IMAGES) $(AMD_LISTINGS)
	@rm -f $(filter-out $^,$(wildcard device/kernels/compiled/*.hsaco build/kernels/gfx*.s))
	@$(if $(and $(filter yes,$(KERNELS)),$(AMD_CXX),$(filter-out $(AMD_KNOWN_ARCHS),$(AMD_ARCHS))), \
		echo 'Building without kernels for $(filter-out $(AMD_KNOWN_ARCHS),$(AMD_ARCHS)): $(AMD_CXX) cannot compile them.')

# The listing, which a test reads, is the very code that is assembled.
build/kernels/gfx%.s: $(KERNEL_SOURCES)
	@mkdir -p $(@D)
	$(AMD_CXX) $(AMD_FLAGS) --offload-arch=gfx$* -S device/kernels/kernels.cu -o $@

device/kernels/compiled/%.hsaco: build/kernels/%.s
	$(AMD_CXX) --target=amdgcn-amd-amdhsa -mcpu=$* $< -o $@
