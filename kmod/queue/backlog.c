// SPDX-License-Identifier: GPL-2.0-only
#include <linux/sched.h>

#include "queue/backlog.h"

int rn_backlog_init(struct rn_backlog *backlog, struct rn_object *host, u32 limit)
{
	if (limit > RDMANODE_MAX_BACKLOG)
		return -ERANGE;
	backlog->host = host;
	backlog->limit = limit ?: RDMANODE_DEFAULT_BACKLOG;
	spin_lock_init(&backlog->lock);
	INIT_LIST_HEAD(&backlog->requests);
	return 0;
}

/* A hint that spares a flood of requests the allocations. */
bool rn_backlog_full(struct rn_backlog *backlog)
{
	return READ_ONCE(backlog->len) >= backlog->limit;
}

/* On success the request is no longer the caller's: it may be taken and closed at once. */
int rn_backlog_offer(struct rn_backlog *backlog, struct rn_object *request)
{
	struct rn_object *host = backlog->host;
	struct rn_record *pending = rn_record_create(host->owner, RDMANODE_PENDING, 0, GFP_ATOMIC);
	bool full;

	if (!pending)
		return -ENOMEM;

	spin_lock_bh(&backlog->lock);
	full = rn_backlog_full(backlog);
	if (full) {
		rn_record_free(pending);
	} else {
		list_add_tail(&request->waiting, &backlog->requests);
		WRITE_ONCE(backlog->len, backlog->len + 1);
		rn_queue_push(&host->queue, pending);
	}
	spin_unlock_bh(&backlog->lock);
	return full ? -EBUSY : 0;
}

/* The oldest request. The host's lock keeps others from removing it. */
struct rn_object *rn_backlog_peek(struct rn_backlog *backlog)
{
	struct rn_object *request;

	spin_lock_bh(&backlog->lock);
	request = list_first_entry_or_null(&backlog->requests, struct rn_object, waiting);
	spin_unlock_bh(&backlog->lock);
	return request;
}

void rn_backlog_remove(struct rn_backlog *backlog, struct rn_object *request)
{
	spin_lock_bh(&backlog->lock);
	list_del(&request->waiting);
	WRITE_ONCE(backlog->len, backlog->len - 1);
	rn_queue_trim_pending(&backlog->host->queue, backlog->len);
	spin_unlock_bh(&backlog->lock);
}

/* Once no more can be offered. */
void rn_backlog_release(struct rn_backlog *backlog)
{
	struct rn_object *request;

	while ((request = rn_backlog_peek(backlog))) {
		rn_backlog_remove(backlog, request);
		rn_object_release(request);
		cond_resched();
	}
}
