/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A bundle is one record that holds a run of short messages, laid out as read and write have
 * them. A run then costs one allocation, one lock and one copy to or from the program.
 */
#ifndef RN_BUNDLE_H
#define RN_BUNDLE_H

#include <linux/sizes.h>

#include "queue/record.h"

#define RN_SHORT_MESSAGE 256
/* The most bytes of records in a bundle, so that it is never paged. */
#define RN_BUNDLE_SIZE (SZ_4K - sizeof(struct rn_record))

static inline struct rdmanode_record *rn_bundle_at(struct rn_record *bundle, u32 offset)
{
	return (void *)bundle + offsetof(struct rn_record, head) + offset;
}

/* Adds @count messages of @len, if they are short and fit. */
static inline bool rn_run_add(struct rn_run *run, u32 len, u32 count)
{
	if (len > RN_SHORT_MESSAGE ||
	    run->size + count * RDMANODE_RECORD_SIZE(len) > RN_BUNDLE_SIZE)
		return false;
	run->count += count;
	run->size += count * RDMANODE_RECORD_SIZE(len);
	run->len += count * len;
	return true;
}

static inline u32 rn_run_cost(const struct rn_run *run)
{
	return run->len + run->count * RDMANODE_MESSAGE_OVERHEAD;
}

/* These three are for any record, which counts as a run of one unless it is a bundle. */
static inline u32 rn_record_count(const struct rn_record *record)
{
	return record->run.count ?: 1;
}

static inline u32 rn_record_len(const struct rn_record *record)
{
	return record->run.count ? record->run.len : record->head.len;
}

static inline u32 rn_record_cost(const struct rn_record *record)
{
	return rn_record_len(record) + rn_record_count(record) * RDMANODE_MESSAGE_OVERHEAD;
}

struct rn_record *rn_bundle_create(const struct rn_owner *owner, const struct rn_run *run,
				   gfp_t gfp);
int rn_bundle_split(struct rn_record *bundle, struct list_head *messages);

#endif
