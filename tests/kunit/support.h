/* SPDX-License-Identifier: GPL-2.0-only */
/* What the suites share. They are built into the module, and so reach all of it. */
#ifndef RN_KUNIT_SUPPORT_H
#define RN_KUNIT_SUPPORT_H

#include <kunit/test.h>

#include "base/owner.h"

KUNIT_DEFINE_ACTION_WRAPPER(rn_test_put_owner, rn_owner_put, struct rn_owner *);

/* Lasts until the end of the test. */
static inline struct rn_owner *rn_test_owner(struct kunit *test)
{
	struct rn_owner *owner = rn_owner_create();

	KUNIT_ASSERT_NOT_NULL(test, owner);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, rn_test_put_owner, owner), 0);
	return owner;
}

#endif
