# make               the libraries, their headers and the tutti command, in build/
# make demo          a checked, timed all-reduce between processes
# make test          all tests; those that need a GPU skip without one
# make test-amd      the black-box suite on AMD's GPUs, which must be there
# make softroce      the suites over RDMA, on Soft-RoCE under QEMU; SHORT=1 runs a part
# make install       to PREFIX, which then serves as NCCL_HOME
#
# CUDA_ARCHS and AMD_ARCHS list the GPUs to compile for. AMD_CXX names a clang++ other than ROCm's.
# KERNELS=no builds for host memory only.

PREFIX ?= /usr/local
CUDA_ARCHS ?= 70 80 90 100 120
AMD_ARCHS ?= gfx90a gfx942 gfx950
KERNELS ?= yes
GO ?= go
CFLAGS ?= -O2 -g
# go-nvml wraps functions that NVML's header calls deprecated.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations

include device/kernels/kernels.mk

LIBRARIES := build/lib/libnccl.so.2 build/lib/librccl.so.1
LINKS := $(basename $(LIBRARIES))
CORE := build/core/libtutti.so
FRONT := $(wildcard capi/front/*)
HEADERS := $(wildcard include/*.h include/*/*.h)
BUILT := $(LIBRARIES) $(LINKS) $(HEADERS:%=build/%) build/bin/tutti

.DEFAULT_GOAL := all
.PHONY: all demo test test-amd sim softroce install clean always
.DELETE_ON_ERROR:

all: $(BUILT)

# Go knows best whether anything has changed; the core keeps its date if nothing has.
$(CORE): always $(KERNEL_IMAGE) amd-kernels
	$(GO) build -buildmode=c-shared -trimpath -buildvcs=false -tags netgo -o build/go/libtutti.so \
		-ldflags='-w -extldflags=-Wl,--version-script=$(CURDIR)/capi/exports.map' ./capi
	@cmp -s build/go/libtutti.so $@ || { mkdir -p $(@D) && cp build/go/libtutti.h build/go/libtutti.so $(@D); }

$(LIBRARIES): $(CORE) $(FRONT) $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -std=gnu11 -Wall -Wextra -Werror -shared -fPIC -fvisibility=hidden -DTUTTI_WITHOUT_CUDA \
		-DTUTTI_IS_RCCL=$(if $(findstring rccl,$(@F)),1,0) -Iinclude -Icapi -Ibuild/core -Wa,-Ibuild/core $(filter %.c,$(FRONT)) -o $@ \
		-Wl,-soname,$(@F),--version-script=capi/front/exports.map,-z,nodelete,-z,defs -ldl -pthread

build/lib/libnccl.so: build/lib/libnccl.so.2
build/lib/librccl.so: build/lib/librccl.so.1
$(LINKS):
	ln -sf $(<F) $@

build/include/%.h: include/%.h
	install -D -m 644 $< $@

build/bin/tutti: always
	$(GO) build -trimpath -buildvcs=false -o $@ ./cmd/tutti

demo: all
	build/bin/tutti bench

sim:
	$(MAKE) -C tests/sim OUT=$(abspath build/sim) all $(if $(AMD_IMAGES),hip)

test: all sim
	$(GO) test -count=1 -p 1 -timeout 30m ./...

test-amd: all
	TUTTI_DEVICE=hip $(GO) test -count=1 -p 1 -timeout 60m ./tests/structure ./tests -skip TestSimulated

softroce: all
	$(GO) test -c -o build/softroce/ ./transport/verbs ./tests
	tests/softroce/run tests/softroce/suites $(if $(SHORT),short)

install: all
	install -D -m 755 $(LIBRARIES) -t $(DESTDIR)$(PREFIX)/lib
	cp -P --remove-destination $(LINKS) $(DESTDIR)$(PREFIX)/lib
	install -D -m 644 build/include/*.h -t $(DESTDIR)$(PREFIX)/include
	install -D -m 644 build/include/nccl_device/*.h -t $(DESTDIR)$(PREFIX)/include/nccl_device
	install -D -m 644 build/include/rccl/*.h -t $(DESTDIR)$(PREFIX)/include/rccl
	install -D -m 755 build/bin/tutti -t $(DESTDIR)$(PREFIX)/bin

clean:
	rm -rf build $(FATBIN) device/kernels/compiled/*.hsaco
