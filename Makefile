# make             builds build/hutch and build/hutch-bwrap
# make check       runs the tests that need no guest or download
# make test        runs all the tests; T='tests/e2e/test_files.py -k root' picks some
# make bench       measures hutch beside its peers
# make install     takes PREFIX and DESTDIR
# scripts/*.mk add the guest, the packages and the like.

VERSION := $(shell cat VERSION)
BUILD   ?= build
PYTHON  ?= /usr/bin/python3
CFLAGS  ?= -O2 -g
BUILD_CC ?= cc

WARNINGS  = -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wstrict-prototypes \
            -Wmissing-prototypes -Wvla -Wno-missing-field-initializers $(if $(WERROR),-Werror)
HARDENING = -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong \
            -fstack-clash-protection -fPIE
LIBRARIES = seccomp cap-ng jansson

# SANITIZE=address,undefined builds everything under those sanitizers.
ifdef SANITIZE
HARDENING = -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer \
            -DHUTCH_SANITIZED -fPIE
endif

# Loading even libc alone costs each run a twentieth of its time, so the programs are static where
# the archives exist. STATIC=no links to shared libraries, as distributions prefer.
archive = $(filter /%,$(shell $(CC) -print-file-name=lib$(1).a))
STATIC ?= $(if $(SANITIZE),no,yes)
ifeq ($(STATIC),no)
LDLIBS ?= $(LIBRARIES:%=-l%)
else
LDLIBS ?= $(foreach name,$(LIBRARIES),$(or $(call archive,$(name)),-l$(name)))
endif
LDLIBS := $(LDLIBS)
PIE    := $(if $(and $(if $(filter -l%,$(LDLIBS)),,all),$(call archive,c)),-static-pie,-pie)

COMPILE = $(CC) -std=gnu11 -D_GNU_SOURCE -DHUTCH_VERSION='"$(VERSION)"' -Isrc $(WARNINGS) \
          $(HARDENING) -ffunction-sections -fdata-sections $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK    = $(CC) $(HARDENING) $(CFLAGS) $(PIE) -Wl,-z,relro,-z,now,--gc-sections $(LDFLAGS)

# glibc warns that a static getaddrinfo may need its modules. The proxy uses only those built in.
LINK_PROGRAM = said=$$($(LINK) -o $@ $^ $(LDLIBS) 2>&1) || { echo "$$said"; exit 1; }; \
               echo "$$said" | sed '/^$$/d; /in function/d; /in statically linked applications/d'

objects  = $(patsubst %.c,$(BUILD)/%.o,$(1))
SOURCES := $(sort $(shell find src -name '*.c' ! -name main.c ! -path 'src/companions/*'))
OBJECTS  = $(call objects,$(SOURCES)) $(BUILD)/generated/data.o $(BUILD)/generated/filters.o
LIBRARY  = $(BUILD)/libhutch.a
PROGRAMS = $(BUILD)/hutch $(BUILD)/hutch-bwrap

.PHONY: all test test-sanitized test-runsc test-walls fuzz lint bench clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(PROGRAMS) $(BUILD)/hutch-sh

$(BUILD)/hutch: $(BUILD)/src/cli/main.o $(LIBRARY)
	$(LINK_PROGRAM)

$(BUILD)/hutch-sh: $(BUILD)/hutch
	ln -sf hutch $@

$(BUILD)/hutch-bwrap: $(BUILD)/src/bwrap/main.o $(LIBRARY)
	$(LINK_PROGRAM)

# $(call companion,NAME,HEADERS,LIBRARIES) builds hutch-NAME from src/companions/NAME, linked
# dynamically. Where a header is missing it is left out, and hutch names the package when asked.
has_headers = $(shell $(CC) $(CPPFLAGS) $(1:%=-include %) -M -xc /dev/null > /dev/null 2>&1 && echo yes)
define companion
ifneq ($(and $(wildcard src/companions/$(1)/main.c),$(call has_headers,$(2))),)
COMPANIONS += $(BUILD)/hutch-$(1)
$(BUILD)/hutch-$(1): PIE = -pie
$(BUILD)/hutch-$(1): $(call objects,$(wildcard src/companions/$(1)/*.c)) $(LIBRARY)
	$$(LINK) -o $$@ $$^ -Wl,--as-needed $(3) $(LIBRARIES:%=-l%)
endif
endef
$(eval $(call companion,unpack,archive.h openssl/evp.h,-larchive -lcrypto))
$(eval $(call companion,tls,openssl/ssl.h,-lssl -lcrypto))
all: $(COMPANIONS)

$(LIBRARY): $(OBJECTS)
	@rm -f $@
	@$(AR) qcsT $@ $^

$(BUILD)/%.o: %.c VERSION
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

$(BUILD)/generated/%.o: $(BUILD)/generated/%.c
	$(COMPILE) -c -o $@ $<

$(BUILD)/generated/data.c: scripts/embed $(sort $(wildcard profiles/*.conf profiles/*.list))
	@mkdir -p $(@D)
	sh $^ > $@

# The filters are compiled by a program for the machine that builds, whatever CC builds for.
FILTER     = src/sandbox/filter
PRECOMPILE = $(FILTER)/precompile/main.c $(filter-out %/filter.c,$(wildcard $(FILTER)/*.c)) \
             $(filter src/base/% src/spec/%,$(SOURCES)) $(BUILD)/generated/data.c

$(BUILD)/precompile: $(PRECOMPILE) $(wildcard src/base/*.h src/spec/*.h $(FILTER)/*.h)
	$(BUILD_CC) -std=gnu11 -D_GNU_SOURCE -Isrc -o $@ $(PRECOMPILE) -lseccomp

$(BUILD)/generated/filters.c: $(BUILD)/precompile
	$< $(firstword $(subst -, ,$(shell $(CC) -dumpmachine))) > $@

# Tests

UNITS   = $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
FUZZERS = $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/fuzz_*.c))
T      ?= tests

$(UNITS): %: %.o $(LIBRARY)
	$(LINK) -o $@ $^ $(LDLIBS) -lcmocka

$(FUZZERS): %: %.o $(LIBRARY)
	$(LINK) -fsanitize=fuzzer -o $@ $^ $(LDLIBS)

# The unit tests and the fuzzers are run by pytest too, which builds them under the sanitizers.
test: all
	HUTCH_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest $(if $(J),-n $(J) --dist loadgroup) $(T)

# End-to-end tests on programs built with ASan and UBSan. SANITIZED_TESTS=tests/e2e runs them all.
SANITIZED_TESTS ?= $(patsubst %,tests/e2e/test_%.py,process files streams result options terminal \
                                                    live image_walls ask_mcp)

test-sanitized:
	ASAN_OPTIONS=abort_on_error=1 $(MAKE) test BUILD=$(abspath $(BUILD))/sanitized CFLAGS='-O1 -g' \
	    SANITIZE=address,undefined T='$(SANITIZED_TESTS) -m "not unsanitized"' J=3

# End-to-end tests with the default runtime set to gVisor's.
RUNSC_TESTS ?= $(patsubst %,tests/e2e/test_%.py,process streams result environment secrets draft)

test-runsc:
	HUTCH_TEST_RUNTIME=runsc $(MAKE) test T='$(RUNSC_TESTS)' J=3

# Removes each wall in turn from a scratch build, and sees that its test fails.
test-walls:
	$(PYTHON) -B tests/walls/remove.py $(W)

fuzz:
	FUZZ_SECONDS=$(or $(FUZZ_SECONDS),180) $(MAKE) test T='tests/test_native.py -k fuzzer'

lint:
	scripts/lint

$(BUILD)/turns: $(BUILD)/scripts/bench/core_turns.o
	$(LINK) -o $@ $^

bench: all $(BUILD)/turns
	HUTCH_BUILD=$(abspath $(BUILD)) $(PYTHON) -B scripts/bench/main.py $(B)

clean:
	rm -rf $(BUILD)

-include $(wildcard scripts/*.mk $(OBJECTS:.o=.d) $(BUILD)/src/*/main.d $(BUILD)/tests/*/*.d \
                    $(BUILD)/src/companions/*/*.d)
