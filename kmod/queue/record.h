/* SPDX-License-Identifier: GPL-2.0-only */
/* A message or an event, on its way to a reader or to a peer. */
#ifndef RN_RECORD_H
#define RN_RECORD_H

#include <linux/list.h>
#include <linux/rdmanode.h>
#include <linux/uio.h>

#include "base/owner.h"

/* The messages of a bundle: their number, the size of their records, and their own length. */
struct rn_run {
	u16 count;
	u16 size;
	u16 len;
};

/*
 * Whoever has the record on a list, or has taken it off, owns it. A short body follows the
 * header; a long one lies in single pages, which an atomic allocation can still find.
 */
struct rn_record {
	struct list_head node;
	struct list_head lane;
	u64 serial;
	u32 offset; /* how much of the body a stream has read */
	struct rn_run run; /* zeros, unless it is a bundle */
	const struct rn_owner *owner; /* whoever holds the record holds a reference */
	struct rdmanode_record head;
	union {
		DECLARE_FLEX_ARRAY(u8, bytes);
		DECLARE_FLEX_ARRAY(u8 *, pages);
	};
};

/* What a read takes for it, padding and all. */
static inline size_t rn_record_size(const struct rn_record *record)
{
	return record->run.size ?: RDMANODE_RECORD_SIZE(record->head.len);
}

struct rn_record *rn_record_create(const struct rn_owner *owner, enum rdmanode_record_type type,
				   u32 len, gfp_t gfp);
struct rn_record *rn_record_report(const struct rn_owner *owner, enum rdmanode_record_type type,
				   const struct rdmanode_report *report, const void *steps,
				   const void *data, u32 len, gfp_t gfp);
void rn_record_free(struct rn_record *record);
void rn_record_free_all(struct list_head *records);

void rn_record_put(struct rn_record *record, u32 offset, const void *from, u32 len);
void rn_record_get(struct rn_record *record, u32 offset, void *to, u32 len);
bool rn_record_from_iter(struct rn_record *record, struct iov_iter *from);
bool rn_record_to_iter(struct rn_record *record, struct iov_iter *to);
size_t rn_record_body_to_iter(struct rn_record *record, struct iov_iter *to);
bool rn_record_to_user(struct rn_record *record, void __user *to);

#endif
