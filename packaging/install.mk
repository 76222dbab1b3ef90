# SPDX-License-Identifier: MIT
# Man pages, make install, make uninstall and make deb. Documentation/install.md is the guide.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
UDEVDIR ?= $(PREFIX)/lib/udev

VERSION := $(shell sed -n '1s/.*(\(.*\)).*/\1/p' debian/changelog)
HEADERS := $(wildcard ulib/include/*.h)
RELEASE = $(or $(shell cut -d'"' -f2 $(KDIR)/include/generated/utsrelease.h), \
	$(error No kernel headers in $(KDIR): set KDIR))

.PHONY: install install-user install-module uninstall uninstall-user uninstall-module deb

user: $(B)/man/rdmanode.7

# Writes the pages of section 3 beside it.
$(B)/man/rdmanode.7: Documentation/man/pages.awk Documentation/man/rdmanode.7.in $(HEADERS) \
		debian/changelog
	@echo "  MAN $(@D)"
	@rm -rf $(@D) && mkdir -p $(@D)
	@awk -f $< -v dir=$(@D) -v date=$$(date -uI -d "$$(sed -n '/^ -- /{s/.*>  //p;q}' debian/changelog)") \
		-v version=$(VERSION) $(HEADERS) Documentation/man/rdmanode.7.in >$@.new
	@mv $@.new $@

# Each line is a mode, files, and the folder that they go to.
define user_files
	$(call $(1),755,$(B)/rdmanode,$(BINDIR))
	$(call $(1),644,$(B)/$(SONAME) $(B)/librdmanode.a,$(LIBDIR))
	$(call $(1),644,$(HEADERS),$(INCLUDEDIR))
	$(call $(1),644,uapi/linux/rdmanode.h,$(INCLUDEDIR)/linux)
	$(call $(1),644,Documentation/man/rdmanode.1,$(MANDIR)/man1)
	$(call $(1),644,$(B)/man/rdmanode*.3*,$(MANDIR)/man3)
	$(call $(1),644,$(B)/man/rdmanode.7,$(MANDIR)/man7)
	$(call $(1),644,packaging/bash-completion/rdmanode,$(DATADIR)/bash-completion/completions)
	$(call $(1),644,packaging/wireshark/rdmanode.lua,$(LIBDIR)/wireshark/plugins)
	$(call $(1),644,packaging/udev/70-rdmanode.rules,$(UDEVDIR)/rules.d)
	$(call $(1),644,packaging/modules-load/rdmanode.conf,$(PREFIX)/lib/modules-load.d)
endef
put = install -D -m $(1) -t "$(DESTDIR)$(3)" $(2)
drop = rm -f $(addprefix "$(DESTDIR)$(3)"/,$(notdir $(2)))

PC = $(DESTDIR)$(LIBDIR)/pkgconfig/rdmanode.pc
MODULES = /lib/modules/$(RELEASE)/updates
# A staged tree is not this system, and a user's own prefix is not in the loader's cache.
ldconfig = $(if $(DESTDIR),,test $$(id -u) != 0 || /sbin/ldconfig)
depmod = $(if $(DESTDIR),,/sbin/depmod $(RELEASE))

install: install-module install-user
uninstall: uninstall-module uninstall-user

install-user: user
	$(call user_files,put)
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/librdmanode.so"
	install -D -m 644 packaging/rdmanode.pc.in "$(PC)"
	sed -i -e '/^#/d' $(foreach v,PREFIX INCLUDEDIR LIBDIR VERSION LIBS,-e 's|@$(v)@|$($(v))|') "$(PC)"
	$(ldconfig)

uninstall-user:
	$(call user_files,drop)
	rm -f "$(DESTDIR)$(LIBDIR)/librdmanode.so" "$(PC)"
	$(ldconfig)

install-module: module
	$(call put,644,$(MODULE_DIR)/rdmanode.ko,$(MODULES))
	$(depmod)

uninstall-module:
	$(call drop,644,rdmanode.ko,$(MODULES))
	$(depmod)

# dpkg-buildpackage cleans its tree and writes beside it, so it gets a copy.
deb:
	@tests/vm/packages build deb
	@rm -rf $(B)/deb && mkdir -p $(B)/deb/source
	@cp -r $(filter-out build $(B),$(wildcard *)) $(B)/deb/source
	@cd $(B)/deb/source && env -u MAKEFLAGS dpkg-buildpackage --no-sign
	@rm -rf $(B)/deb/source
	@ls $(B)/deb/*.deb
