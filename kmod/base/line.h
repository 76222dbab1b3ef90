/* SPDX-License-Identifier: GPL-2.0-only */
/* Work that can block on a peer for minutes. Each user's waits in a line of its own. */
#ifndef RN_LINE_H
#define RN_LINE_H

#include <linux/spinlock.h>
#include <linux/workqueue.h>

struct rn_owner;

struct rn_line {
	spinlock_t lock; /* guards the rest */
	unsigned int running;
	struct list_head waiting;
};

/* It is in a line once at a time, and may free itself when it runs. */
struct rn_errand {
	struct work_struct work;
	struct list_head node;
	struct rn_owner *owner;
	void (*run)(struct rn_errand *errand);
};

void rn_line_init(struct rn_line *line);
void rn_errand_init(struct rn_errand *errand);
void rn_errand_queue(struct rn_errand *errand, struct rn_owner *owner,
		     void (*run)(struct rn_errand *errand));

#endif
