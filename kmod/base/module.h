/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the whole module shares: its parameters and its workqueues.
 *
 * Lock order, outermost first:
 *
 *   mutexes     rn_object.lock
 *               rn_mesh.lock, rn_cm.lock
 *               a direct connection's inner rn_cm.lock
 *               the ports' lock
 *               rdma_cm's handler mutex
 *   spinlocks   the trunk table's lock
 *               rn_trunk.lock
 *               the server table's lock, the lobby's lock, rn_hub.lock
 *               rn_backlog.lock, rn_mesh.news_lock, rn_cm.inbox_lock
 *               rn_queue.lock, rn_line.lock, the users' lock
 *
 * Frames arrive in softirq context, so every spinlock is taken with bottom halves off. No lock
 * that two descriptors share is held across a copy to or from user space.
 */
#ifndef RN_MODULE_H
#define RN_MODULE_H

#include <linux/jiffies.h>
#include <linux/workqueue.h>

struct rn_params {
	unsigned int trunk_port;
	unsigned int peer_timeout_ms;
	unsigned int idle_timeout_ms;
	unsigned int trunk_slots;
	unsigned int inbound_trunks;
	unsigned int source_trunks;
	unsigned int user_descriptors;
	unsigned int user_channels;
	unsigned int user_connections;
	unsigned int user_dials;
	unsigned int user_queue_mb;
};

#define RN_MIN_TIMEOUT_MS 1000

extern struct rn_params rn_params;

void rn_params_init(void);

/* For work that never waits on a peer. */
extern struct workqueue_struct *rn_wq;
/* For teardown and reclaim, so that they delay nobody's deadline. */
extern struct workqueue_struct *rn_slow_wq;
/* For iWARP connects, which can block for minutes. Only base/line.c queues on it. */
extern struct workqueue_struct *rn_connect_wq;

/* A program's timeout in jiffies, rounded so that it never runs out early. */
static inline unsigned long rn_timeout(s32 ms)
{
	return ms < 0 ? MAX_JIFFY_OFFSET : msecs_to_jiffies(ms) + 1;
}

/*
 * How long to sleep towards @deadline. The timer wheel fires up to an eighth late, so a timer
 * is set for less, and set again if it finds that the time has not come.
 */
static inline unsigned long rn_towards(unsigned long deadline)
{
	unsigned long left = clamp_t(long, deadline - jiffies, 0, 3600 * HZ);

	return left - left / 8;
}

#endif
