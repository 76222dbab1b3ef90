/* SPDX-License-Identifier: GPL-2.0-only */
/* The requests that a listener or a server has not yet taken, each a whole object. */
#ifndef RN_BACKLOG_H
#define RN_BACKLOG_H

#include "queue/object.h"

/* The host's queue never has more PENDING records than there are requests. */
struct rn_backlog {
	struct rn_object *host;
	u32 limit;
	spinlock_t lock; /* guards the rest */
	struct list_head requests;
	u32 len;
};

int rn_backlog_init(struct rn_backlog *backlog, struct rn_object *host, u32 limit);
bool rn_backlog_full(struct rn_backlog *backlog);
int rn_backlog_offer(struct rn_backlog *backlog, struct rn_object *request);
struct rn_object *rn_backlog_peek(struct rn_backlog *backlog);
void rn_backlog_remove(struct rn_backlog *backlog, struct rn_object *request);
void rn_backlog_release(struct rn_backlog *backlog);

#endif
