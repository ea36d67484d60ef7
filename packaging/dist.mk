# Builds the packages, with compilers for the glibc of RHEL 8 that it installs into the checkout.

DIST_CPUS ?= x86_64 aarch64
PACKAGERS := $(abspath .packagers)
PACKAGER_PACKAGES := wheel $(foreach cpu,64 aarch64,gcc_impl_linux-$(cpu)=15 sysroot_linux-$(cpu)=2.28)
GOARCH_x86_64 := amd64
GOARCH_aarch64 := arm64

.PHONY: dist
dist: $(DIST_CPUS:%=dist-%)

# Without their specs files, the compilers leave no search path of their own in what they link.
$(PACKAGERS)/bin/nfpm:
	$(CONDA) create --yes --quiet --prefix $(PACKAGERS) --override-channels --channel conda-forge $(PACKAGER_PACKAGES)
	rm -f $(PACKAGERS)/lib/gcc/*/*/specs
	GOBIN=$(@D) $(GO) install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.49.2

dist-%: $(PACKAGERS)/bin/nfpm $(KERNEL_IMAGE) amd-kernels
	@test -s $(FATBIN) -a '$(notdir $(AMD_IMAGES))' = '$(AMD_ARCHS:%=%.hsaco)' || \
		{ echo 'The packages need all kernels: see that nvcc is there, and that AMD_CXX knows all of AMD_ARCHS.'; exit 1; }
	rm -rf build/$*/tutti-$(VERSION)
	GOFLAGS=-trimpath GOARCH=$(GOARCH_$*) CGO_ENABLED=1 CC=$(PACKAGERS)/bin/$*-conda-linux-gnu-gcc CFLAGS='-O2 -s' \
		$(MAKE) install BUILD=build/$* DESTDIR= PREFIX=build/$*/tutti-$(VERSION)
	PATH=$(PACKAGERS)/bin:$$PATH packaging/pack build/$*/tutti-$(VERSION) $(VERSION) $* $(GOARCH_$*)
