/* SPDX-License-Identifier: MIT */
/*
 * The library's loop. Each pass hears which descriptors have changed, reads all of those at
 * once into one shared buffer, and then runs the callbacks. So no read is under way while a
 * callback runs, or between passes.
 */
#ifndef RN_LOOP_H
#define RN_LOOP_H

#include <sys/queue.h>

#include "../internal.h"

#define RN_LOOP_READS 64
#define RN_LOOP_EVENTS 256

/* An edge-triggered interest in one descriptor. */
struct rn_interest {
	struct rn_watch *watch;
	int fd;
	enum {
		RN_UNARMED,
		RN_ARMED,
		RN_CANCELLED
	} state;
};

/* It outlives its object until the pass is over and the poller has let go of both interests. */
struct rn_watch {
	struct rdmanode_loop *loop;
	struct rdmanode *object; /* NULL once that is closed or unwatched */
	const struct rdmanode_handlers *handlers;
	struct rdmanode_options taking; /* for its requests */
	struct rn_interest records, completions;
	unsigned int news; /* enum rn_news */
	bool holds_name; /* or a port */
	bool was_nonblocking;
	bool due;
	bool taken; /* by the loop, which closes it if nobody else does */
	bool refused; /* a send was, so it is told when there is room */
	unsigned int requested; /* the most that there may be to take */
	bool announced; /* it is a producer whose consumer the program has heard of */
	bool ended;
	bool unseen; /* records have been read that no callback has had */
	bool flushing; /* its end waits for the completions of a stopped QP */
	/* The records from the message that a callback put off. */
	bool paused;
	void *kept;
	const void *kept_at;
	size_t kept_len;

	LIST_ENTRY(rn_watch) in_all;
	TAILQ_ENTRY(rn_watch) in_due;
};

LIST_HEAD(rn_watches, rn_watch);
TAILQ_HEAD(rn_watch_queue, rn_watch);

struct rn_read {
	struct rn_watch *watch;
	void *buffer;
	size_t size;
	ssize_t result;
};

/* What differs between io_uring and epoll. Both report through rn_loop_heard(). */
struct rn_poller {
	int (*arm)(struct rn_poller *poller, struct rn_interest *interest, uint32_t events);
	/* Lets go of the file before it returns, and makes the interest unarmed then or later. */
	void (*cancel)(struct rn_poller *poller, struct rn_interest *interest);
	/* With epoll, it returns how many it heard of: RN_LOOP_EVENTS at most. */
	int (*wait)(struct rn_poller *poller, int timeout_ms);
	int (*read)(struct rn_poller *poller, struct rn_read *reads, unsigned int count);
	void (*free)(struct rn_poller *poller);
};

struct rdmanode_loop {
	struct rn_handle handle;
	struct rn_poller *poller;
	struct rdmanode *node;
	void *buffer;

	struct rn_watches watches, gone;
	struct rn_watch_queue due;
	unsigned int nr_due;
	bool held; /* something waits for a flush */
	bool held_for_ranks; /* some of it is a step of a connection between ranks */
	struct rn_deadline retry; /* of what no descriptor will tell of */
	int calls;
	bool running;
	bool closed;
};

/* uring.c and epoll.c */
int rn_uring_poller(struct rn_poller **poller);
int rn_epoll_poller(struct rn_poller **poller);
int rn_epoll_fd(struct rn_poller *poller);

/* watch.c */
void rn_loop_hold(struct rdmanode_loop *loop, const struct rdmanode *object);
void rn_loop_heard(struct rn_interest *interest, uint32_t events);
void rn_watch_add_news(struct rn_watch *watch, unsigned int news);
int rn_watch_arm(struct rn_watch *watch);
void rn_watch_bury(struct rdmanode_loop *loop);

/* dispatch.c */
void rn_dispatch(struct rn_watch *watch, unsigned int news, const struct rn_read *read);

#endif
