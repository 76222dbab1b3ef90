/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What the test build of the module offers the fuzzer, as files in RN_HOOKS.
 *
 *   coverage            to map: a counter for each basic block, by its address
 *   dialler, acceptor   to open: that end of a new trunk to this host, whose link is the file.
 *                       The first write is the peer's hello, and each later one a buffer from
 *                       it. A read gives the next buffer that the trunk has sent, or 0, and
 *                       EPIPE once the trunk has failed.
 */
#ifndef RN_KUNIT_HOOKS_H
#define RN_KUNIT_HOOKS_H

#define RN_HOOKS_SUITE "rdmanode-hooks"
#define RN_HOOKS "/sys/kernel/debug/kunit/" RN_HOOKS_SUITE
/* tests/fuzz/report repeats how a block's counter is found. */
#define RN_COVERAGE_SIZE (1 << 18)

#endif
