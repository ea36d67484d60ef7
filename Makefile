# make               the libraries, their headers and the tutti command, in build/
# make demo          a checked, timed all-reduce between processes
# make install       to PREFIX, under DESTDIR; it then serves as NCCL_HOME
# make dist          a tarball, a deb, an rpm and a wheel for x86-64 and arm64, in build/dist
# make test          all tests; those that need a GPU skip without one
# make test-amd      the black-box suite on AMD's GPUs, which must be there
# make softroce      the suites over RDMA, on Soft-RoCE under QEMU; SHORT=1 runs a part
#
# CUDA_ARCHS and AMD_ARCHS list the GPUs to compile for. AMD_CXX names a clang++ other than ROCm's.
# KERNELS=no builds for host memory only.

# The default is off the loader's path, so that the system's NCCL stays in use.
PREFIX ?= /opt/tutti
CUDA_ARCHS ?= 70 80 90 100 120
AMD_ARCHS ?= gfx90a gfx942 gfx950
KERNELS ?= yes
GO ?= go
CFLAGS ?= -O2 -g
# go-nvml wraps functions that NVML's header calls deprecated.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations
# BUILD takes what depends on the CPU.
BUILD ?= build
VERSION := $(shell sed -n 's/^const Version = "\(.*\)"/\1/p' cmd/tutti/home/home.go)

include device/kernels/kernels.mk
include packaging/dist.mk

LIBRARIES := $(BUILD)/lib/libnccl.so.2 $(BUILD)/lib/librccl.so.1
LINKS := $(basename $(LIBRARIES))
CORE := $(BUILD)/core/libtutti.so
CORE_NAME = core-$(shell sha256sum $(CORE) | cut -c 1-16).so
FRONT := $(wildcard capi/front/*)
HEADERS := $(wildcard include/*.h include/*/*.h)
BUILT := $(LIBRARIES) $(LINKS) $(HEADERS:%=$(BUILD)/%) $(BUILD)/bin/tutti

.DEFAULT_GOAL := all
.PHONY: all demo test test-amd sim softroce install clean always
.DELETE_ON_ERROR:

all: $(BUILT)

# Go knows best whether anything has changed; the core keeps its date if nothing has.
$(CORE): always $(KERNEL_IMAGE) amd-kernels
	$(GO) build -buildmode=c-shared -trimpath -buildvcs=false -tags netgo -o $(BUILD)/go/libtutti.so \
		-ldflags='-w -extldflags "-Wl,--version-script=$(CURDIR)/capi/exports.map"' ./capi
	@cmp -s $(BUILD)/go/libtutti.so $@ || { mkdir -p $(@D) && cp $(BUILD)/go/libtutti.h $(BUILD)/go/libtutti.so $(@D); }

$(BUILD)/lib/tutti: $(CORE)
	rm -rf $@ && install -D $< $@/$(CORE_NAME)

$(LIBRARIES): $(CORE) $(BUILD)/lib/tutti $(FRONT) $(HEADERS)
	$(CC) $(CFLAGS) -std=gnu11 -Wall -Wextra -Werror -shared -fPIC -fvisibility=hidden -DTUTTI_WITHOUT_CUDA \
		-DTUTTI_CORE_NAME='"$(CORE_NAME)"' -DTUTTI_IS_RCCL=$(if $(findstring rccl,$(@F)),1,0) -Iinclude -Icapi -I$(BUILD)/core -Wa,-I$(BUILD)/core $(filter %.c,$(FRONT)) -o $@ \
		-Wl,-soname,$(@F),--version-script=capi/front/exports.map,-z,nodelete,-z,defs -ldl -pthread

$(BUILD)/lib/libnccl.so: $(BUILD)/lib/libnccl.so.2
$(BUILD)/lib/librccl.so: $(BUILD)/lib/librccl.so.1
$(LINKS):
	ln -sf $(<F) $@

$(BUILD)/include/%.h: include/%.h
	install -D -m 644 $< $@

$(BUILD)/bin/tutti: always
	$(GO) build -buildvcs=false -ldflags=-w -o $@ ./cmd/tutti

demo: all
	$(BUILD)/bin/tutti bench

sim:
	$(MAKE) -C tests/sim OUT=$(abspath build/sim) all $(if $(AMD_IMAGES),hip)

# The tests under tests/ start many processes, and so run a package at a time.
test: all sim
	$(GO) test -count=1 $$($(GO) list ./... | grep -v ^tutti/tests)
	$(GO) test -count=1 -p 1 -timeout 30m ./tests/...

test-amd: all
	TUTTI_DEVICE=hip $(GO) test -count=1 -p 1 -timeout 60m ./tests/structure ./tests -skip TestSimulated

softroce: all
	$(GO) test -c -o build/softroce/ ./transport/verbs ./tests
	tests/softroce/run tests/softroce/suites $(if $(SHORT),short)

install: all
	GO='$(GO)' packaging/install $(BUILD) '$(DESTDIR)$(PREFIX)' $(VERSION)

clean:
	rm -rf build $(FATBIN) device/kernels/compiled/*.hsaco
