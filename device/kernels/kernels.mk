# Compiles the kernels with the nvcc that is found, or else with one that is installed into the checkout.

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
KERNEL_PTX := build/kernels/sm_90.ptx
endif

.PHONY: no-kernels
no-kernels:
	@rm -f $(FATBIN)
	@echo 'Building for host memory only. For GPUs, install nvcc (CUDA 12 or later), micromamba or conda, and run make again.'

$(OWN_NVCC):
	$(CONDA) create --yes --quiet --prefix $(abspath .toolchain) --override-channels --channel conda-forge $(NVCC_PACKAGES)

# Changes only when the list of GPUs does.
build/kernels/archs: always
	@mkdir -p $(@D) && echo '$(CUDA_ARCHS)' | cmp -s - $@ || echo '$(CUDA_ARCHS)' > $@

$(FATBIN): $(KERNEL_SOURCES) build/kernels/archs | $(filter $(OWN_NVCC),$(NVCC))
	$(NVCC) $(NVCC_FLAGS) $(GENCODE) --threads 0 -Xfatbin -compress-all -fatbin device/kernels/kernels.cu -o $@

build/kernels/sm_%.ptx: $(KERNEL_SOURCES) | $(filter $(OWN_NVCC),$(NVCC))
	@mkdir -p $(@D)
	$(NVCC) $(NVCC_FLAGS) -arch=sm_$* -ptx device/kernels/kernels.cu -o $@
