# `make test` boots Linux 6.1 on x86-64 for tests/guest. These take longer, and are not part of it:
#
# make guest-6.12    the same tests on Debian's other kernel
# make guest-walls   the end-to-end tests of the walls, inside the guest; takes GUEST_KERNEL=6.12
# make guest-suite   likewise, all the end-to-end tests of `make check`, which takes 45 minutes
# make guest-arm64   a cross build, then both kinds of test in an arm64 guest; needs the packages
#                    qemu-system-arm, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross

GUEST_WALLS ?= $(wildcard $(patsubst %,tests/e2e/test_%.py,process files filter))
GUEST_TOOLS  = gcc libc6-dev libseccomp-dev libcap-ng-dev libjansson-dev
GUEST_MORE   = bash-completion bsdutils bubblewrap busybox-static ca-certificates curl \
               docker-registry e2fsprogs fish git git-lfs gpg gpg-agent less libarchive13 make \
               ncurses-bin nodejs npm openssh-client openssh-server openssl parallel php-cli \
               pkgconf python3-pip python3-pytest-cov python3-pytest-xdist python3-venv \
               redis-server ripgrep skopeo socat strace tmux vim zsh zstd
GUEST_PYTHON = HUTCH_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) -B

.PHONY: guest-6.12 guest-walls guest-suite guest-arm64

guest-6.12: all
	GUEST_KERNEL=6.12 $(GUEST_PYTHON) -m pytest tests/guest

guest-walls: all
	GUEST_PACKAGES='$(GUEST_TOOLS)' $(GUEST_PYTHON) -m guest.walls $(GUEST_WALLS)

guest-suite: all
	GUEST_PACKAGES='$(GUEST_TOOLS) $(GUEST_MORE)' $(GUEST_PYTHON) -m guest.walls -n 2 \
	    -m 'not download and not slow' $(if $(filter tests,$(T)),tests/e2e,$(T))

# The guest's own packages lend the cross compiler their headers and libraries.
guest-arm64:
	guest=$$(scripts/guest arm64 6.1 $(GUEST_TOOLS)) && \
	GUEST_ARCH=arm64 GUEST_PACKAGES='$(GUEST_TOOLS)' $(MAKE) -k guest-walls test T=tests/guest \
	    BUILD=$(BUILD)/arm64 CC=aarch64-linux-gnu-gcc CPPFLAGS="-idirafter $$guest/include" \
	    LDLIBS="$$(echo $$guest/lib/*.a)"
