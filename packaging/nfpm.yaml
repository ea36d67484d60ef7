name: tutti
arch: ${ARCH}
version: ${VERSION}
section: libs
maintainer: The Tutti maintainers
license: Apache-2.0
description: A drop-in replacement for NCCL and RCCL. It lies in /opt/tutti, and serves only the programs that ask for it.
overrides:
  deb:
    depends: [libc6 (>= 2.28)]
  rpm:
    depends: [glibc >= 2.28]
contents:
  - {src: "${PREFIX}", dst: /opt/tutti, type: tree, expand: true}
  - {src: /opt/tutti/bin/tutti, dst: /usr/bin/tutti, type: symlink}
  - {src: "${WORK}/completion", dst: /usr/share/bash-completion/completions/tutti, expand: true}
