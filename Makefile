# SPDX-License-Identifier: MIT
#
#   make [KDIR=...]      the module, the library and the tool, in build/; installs nothing
#   make install         all that, under PREFIX and DESTDIR; make uninstall takes it away
#   make deb             Debian packages, in build/deb/
#   make demo            a tour, between two QEMU guests
#   make test            every test, in guests; TEST=name and KERNEL=6.1|6.12|checking pick
#   make test-packages   a clone, installed in guests: as packages with DKMS, and from source
#   make bench           ours against the peers, in guests; ROWS="name ..." picks
#                        or, at each of two real hosts: SELF=ip PEER=ip SIDE=a|b
#   make fuzz, soak      the long runs; DURATION=seconds
#   make lint, format    the static checks; clang-format in place

KDIR ?= /lib/modules/$(shell uname -r)/build
CFLAGS ?= -O2 -g
JOBS := -j$(shell nproc)
MAKEFLAGS += --no-print-directory

B := build
SONAME := librdmanode.so.1
C_FLAGS = -std=gnu11 -D_GNU_SOURCE -Iuapi -Iulib/include -Wall -Wextra -Wshadow \
	-Wmissing-prototypes -Wno-unused-parameter $(CPPFLAGS) $(CFLAGS)

LIBS := -libverbs -luring

objects = $(patsubst %.c,$(B)/obj/%.o,$(wildcard $(addsuffix /*.c,$(1))))
LIBRARY := $(call objects,ulib/src ulib/src/*)
ALL_EXAMPLES := $(patsubst ulib/%.c,$(B)/%,$(wildcard ulib/examples/*.c))
MPI_EXAMPLES := $(filter $(B)/examples/mpi_%,$(ALL_EXAMPLES))
EXAMPLES := $(filter-out $(MPI_EXAMPLES),$(ALL_EXAMPLES))
MPI_BENCH := $(patsubst tests/bench/mpi/%.c,$(B)/bench-mpi/%,$(wildcard tests/bench/mpi/*.c))

.PHONY: all user programs module demo test test-packages bench lint format clean
.SECONDARY:

all: user module

user: $(B)/rdmanode $(B)/librdmanode.so $(B)/librdmanode.a $(EXAMPLES)

programs: user $(B)/selftest $(B)/bench $(MPI_EXAMPLES) $(MPI_BENCH)

$(B)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	@echo "  CC $<"
	@$(CC) $(C_FLAGS) -fPIC -MMD -c $< -o $@

-include $(shell find $(B)/obj -name '*.d' 2>/dev/null)

define link
	@mkdir -p $(@D)
	@echo "  LD $@"
	@$(CC) $(CFLAGS) -Wl,-z,now $(LDFLAGS) $(filter %.o %.a,$^) -o $@ $(1) $(LIBS)
endef

$(B)/librdmanode.a: $(LIBRARY)
	@rm -f $@
	@$(AR) rcs $@ $^

$(B)/$(SONAME): $(LIBRARY) ulib/src/librdmanode.map
	$(call link,-shared -Xlinker -soname=$(SONAME) -Xlinker --version-script=$(lastword $^))

$(B)/librdmanode.so: $(B)/$(SONAME)
	@ln -sf $(SONAME) $@

$(B)/rdmanode: $(call objects,ulib/tool) $(B)/librdmanode.a
	$(call link)

# The examples are the users of the shared library.
$(B)/examples/%: $(B)/obj/ulib/examples/%.o $(B)/librdmanode.so
	$(call link,-L$(B) -lrdmanode -Xlinker -rpath='$$ORIGIN/..')

$(B)/selftest: $(call objects,tests/selftests) $(call objects,tests/common) $(B)/librdmanode.a
	$(call link,-Xlinker --wrap=ioctl -pthread -lrdmacm)

$(B)/bench: $(call objects,tests/bench) $(call objects,tests/common) $(B)/librdmanode.a
	$(call link,-lrdmacm)

$(B)/bench-mpi/%: $(B)/obj/tests/bench/mpi/%.o $(B)/librdmanode.a
	$(call link)

$(B)/obj/ulib/examples/mpi_%.o $(B)/obj/tests/bench/mpi/%.o: \
	C_FLAGS += $(patsubst -I%,-isystem %,$(shell pkg-config --cflags mpi-c))
$(B)/examples/mpi_% $(B)/bench-mpi/%: private LIBS += $(shell pkg-config --libs mpi-c)

-include tests/tests.mk

# Kbuild writes beside its sources, so each kernel gets a tree of links to them.
MODULE_DIR ?= $(B)/module
module:
	@test -e $(KDIR)/Makefile || { echo "No kernel headers in $(KDIR):" \
		"install them, or set KDIR. 'make demo' needs none." >&2; exit 1; }
	@mkdir -p $(MODULE_DIR)/tests
	@find $(MODULE_DIR) -xtype l -delete
	@cp -rsf $(abspath Kbuild kmod uapi) $(MODULE_DIR)
	@cp -rsf $(abspath tests/kunit) $(MODULE_DIR)/tests
	@$(MAKE) -C $(KDIR) M=$(abspath $(MODULE_DIR)) CONFIG_DEBUG_INFO_BTF_MODULES= modules

include packaging/install.mk

demo:
	@tests/vm/packages build guests
	@$(MAKE) -s $(JOBS) user
	@tests/vm/guests tests/vm/demo

test:
	@tests/vm/packages build guests peers capture mpi i386 install
	@$(MAKE) -s $(JOBS) programs
	@tests/vm/test "$(KERNEL)" $(TEST)

test-packages:
	@tests/vm/packages build guests deb install dkms
	@tests/install/packages

bench:
	@tests/vm/packages build guests peers bench mpi
	@$(MAKE) -s $(JOBS) programs
ifdef PEER
	@SELF=$(SELF) PEER=$(PEER) SIDE=$(SIDE) OUT=$(B) tests/bench/run $(ROWS)
else
	@tests/vm/guests --limit 3000 --keep bench.tsv tests/bench/run $(ROWS)
endif

lint:
	@.ci/lint

format:
	@clang-format -i $(shell find kmod uapi ulib tests -name '*.[ch]')

clean:
	rm -rf $(B)
