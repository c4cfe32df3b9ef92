# make install, make uninstall   take PREFIX and DESTDIR
# make dist                      leaves dist/hutch-VERSION.tar.gz
# make deb                       leaves dist/hutch_VERSION_ARCH.deb

PREFIX  ?= /usr/local
BINDIR  ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
MANDIR  ?= $(DATADIR)/man
ZSHDIR  ?= $(DATADIR)/zsh/site-functions
DIST    ?= dist

.PHONY: install uninstall completions dist deb

COMPLETIONS = $(addprefix $(BUILD)/completions/,bash zsh fish)
COMPLETER   = $(wildcard scripts/completions/*.c src/base/*.c src/spec/*.c) $(BUILD)/generated/data.c

# Part of `all`, so that `sudo make install` has nothing left to build as root.
all: completions
completions: $(COMPLETIONS)

$(BUILD)/completer: $(COMPLETER) $(wildcard scripts/completions/*.h src/base/*.h src/spec/*.h)
	$(BUILD_CC) -std=gnu11 -D_GNU_SOURCE -Isrc -o $@ $(COMPLETER)

$(COMPLETIONS): $(BUILD)/completer
	@mkdir -p $(@D)
	$< $(@F) > $@

define newline


endef

# One list serves both directions: $(call each_file,ACTION) calls ACTION with mode, file and place.
define each_file
$(foreach file,$(PROGRAMS),$(call $(1),755,$(file),$(BINDIR)/$(notdir $(file)))$(newline))
$(foreach file,$(COMPANIONS),\
    $(call $(1),755,$(file),$(BINDIR)/../libexec/hutch/$(notdir $(file)))$(newline))
$(foreach file,$(wildcard man/*.[0-9]),\
    $(call $(1),644,$(file),$(MANDIR)/man$(subst .,,$(suffix $(file)))/$(notdir $(file)))$(newline))
$(call $(1),644,$(BUILD)/completions/bash,$(DATADIR)/bash-completion/completions/hutch)
$(call $(1),644,$(BUILD)/completions/zsh,$(ZSHDIR)/_hutch)
$(call $(1),644,$(BUILD)/completions/fish,$(DATADIR)/fish/vendor_completions.d/hutch.fish)
$(foreach file,$(wildcard profiles/hutch.apparmor),\
    $(call $(1),644,$(file),$(DATADIR)/apparmor/extra-profiles/hutch))
endef

# `make install PREFIX=~/.local` reaches make with its tilde from zsh and dash.
place          = '$(subst ','\'',$(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(1)))'
install_file   = install -D -m $(1) $(2) $(call place,$(3))
uninstall_file = rm -f $(call place,$(3))

install: all
	$(call each_file,install_file)
	ln -sf hutch $(call place,$(BINDIR)/hutch-sh)
	ln -sf hutch-start.1 $(call place,$(MANDIR)/man1/hutch-sh.1)

uninstall:
	$(call each_file,uninstall_file)
	rm -f $(call place,$(BINDIR)/hutch-sh) $(call place,$(MANDIR)/man1/hutch-sh.1)

dist:
	scripts/package dist '$(DIST)'

deb:
	scripts/package deb '$(DIST)'
