# SPDX-License-Identifier: MIT
# The long runs, and the programs of single tests. Documentation/testing.md describes them.

SEED ?= $(shell date +%s)

.PHONY: fuzz fuzzer soak

test: fuzzer

fuzzer:
	@tests/vm/packages build guests fuzz
	@$(MAKE) -s $(JOBS) $(B)/fuzz

programs: $(B)/soak $(B)/selftest-i386

# Debian has <asm/*.h> in the native folder alone, and they serve both word sizes.
$(B)/selftest-i386: tests/selftests/i386/main.c uapi/linux/rdmanode.h
	@echo "  CC $<"
	@$(CC) -m32 $(C_FLAGS) -idirafter /usr/include/$(shell $(CC) -dumpmachine) -static $< -o $@

$(B)/soak: $(call objects,tests/soak tests/common) $(B)/librdmanode.a
	$(call link)

$(B)/fuzz: $(call objects,tests/fuzz tests/common) $(B)/librdmanode.a
	$(call link,/usr/lib/llvm-14/lib/libFuzzer.a -l:libstdc++.so.6 -lm)

soak: DURATION ?= 1800
soak:
	@tests/vm/packages build guests
	@$(MAKE) -s $(JOBS) $(B)/soak
	@tests/vm/guests --kernel $(or $(KERNEL),6.12) --cpus 2 --limit $$(($(DURATION) + 400)) \
		tests/soak/run $(DURATION) $(SEED)

fuzz: DURATION ?= 1200
fuzz: fuzzer
	@tests/vm/guests --kernel checking --limit $$((2 * $(DURATION) + 400)) --keep fuzz.txt \
		tests/fuzz/run -max_total_time=$(DURATION) -seed=$(SEED)
	@tests/fuzz/report
