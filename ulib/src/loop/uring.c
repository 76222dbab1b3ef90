// SPDX-License-Identifier: MIT
/* The loop's poller on io_uring: a multishot poll for each descriptor, and reads in batches. */
#include <liburing.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/uio.h>

#include "loop.h"

#define SUBMISSIONS (2 * RN_LOOP_READS)
/* A poll whose event finds no room ends, and is armed again. */
#define COMPLETIONS 4096
/* In user_data, which is otherwise an interest, or 0 for a cancel. */
#define IS_READ 1

/*
 * A ring lets go of its files some time after its process has died, and a successor would find
 * their names and ports taken. So what holds one is in an epoll set, which the ring polls.
 */
struct poller {
	struct rn_poller base;
	struct io_uring ring;
	struct rn_poller *holders;
	struct rn_interest any_holder;
	unsigned int reading;
};

static struct poller *poller_of(struct rn_poller *poller)
{
	return (struct poller *)poller;
}

static void hear_holders(struct rn_poller *holders)
{
	int count;

	do
		count = holders->wait(holders, 0);
	while (count == RN_LOOP_EVENTS);
}

static void note(struct poller *poller, const struct io_uring_cqe *cqe)
{
	char *data = io_uring_cqe_get_data(cqe);
	struct rn_interest *interest = (struct rn_interest *)data;

	if (cqe->user_data & IS_READ) {
		((struct rn_read *)(data - IS_READ))->result = cqe->res;
		poller->reading--;
	} else if (interest) {
		if (!(cqe->flags & IORING_CQE_F_MORE))
			interest->state = RN_UNARMED;
		if (interest != &poller->any_holder)
			rn_loop_heard(interest, cqe->res < 0 ? 0 : cqe->res);
		else
			hear_holders(poller->holders);
	}
}

static void reap(struct poller *poller)
{
	struct io_uring_cqe *cqe;
	unsigned int head, count = 0;

	io_uring_for_each_cqe(&poller->ring, head, cqe) {
		note(poller, cqe);
		count++;
	}
	io_uring_cq_advance(&poller->ring, count);
}

/* Leaves the submission queue empty, so there is room for what a pass can need. */
static int submit(struct poller *poller)
{
	int ret;

	do {
		ret = io_uring_submit_and_get_events(&poller->ring);
		reap(poller);
	} while (ret >= 0 && io_uring_sq_ready(&poller->ring));
	return ret < 0 ? ret : 0;
}

static struct io_uring_sqe *next_sqe(struct poller *poller)
{
	if (!io_uring_sq_space_left(&poller->ring))
		submit(poller);
	return io_uring_get_sqe(&poller->ring);
}

static int start_poll(struct poller *poller, struct rn_interest *interest, uint32_t events)
{
	struct io_uring_sqe *sqe = next_sqe(poller);

	if (!sqe)
		return -ENOMEM;
	io_uring_prep_poll_multishot(sqe, interest->fd, events);
	io_uring_sqe_set_data(sqe, interest);
	return 0;
}

static int arm(struct rn_poller *base, struct rn_interest *interest, uint32_t events)
{
	struct poller *poller = poller_of(base);

	if (interest->watch->holds_name)
		return poller->holders->arm(poller->holders, interest, events);
	return start_poll(poller, interest, events);
}

/* Unlike a poll's removal, a cancel also ends one that is just being woken. */
static void cancel(struct rn_poller *base, struct rn_interest *interest)
{
	struct poller *poller = poller_of(base);
	struct io_uring_sqe *sqe;

	if (interest->watch->holds_name) {
		poller->holders->cancel(poller->holders, interest);
		return;
	}
	sqe = next_sqe(poller);
	if (!sqe)
		return;
	io_uring_prep_cancel(sqe, interest, 0);
	io_uring_sqe_set_data(sqe, NULL);
	submit(poller);
}

static int await(struct rn_poller *base, int timeout_ms)
{
	struct __kernel_timespec limit = { timeout_ms / 1000, timeout_ms % 1000 * 1000000LL };
	struct poller *poller = poller_of(base);
	struct io_uring_cqe *cqe;
	int ret;

	if (poller->any_holder.state == RN_UNARMED) {
		ret = start_poll(poller, &poller->any_holder, POLLIN);
		if (ret)
			return ret;
		poller->any_holder.state = RN_ARMED;
	}
	if (!timeout_ms)
		return submit(poller);
	ret = io_uring_submit_and_wait_timeout(&poller->ring, &cqe, 1,
					       timeout_ms < 0 ? NULL : &limit, NULL);
	reap(poller);
	return ret < 0 && ret != -ETIME ? ret : 0;
}

/* With RWF_NOWAIT a read that finds nothing completes, so all of them do as they are submitted. */
static int read_all(struct rn_poller *base, struct rn_read *reads, unsigned int count)
{
	struct poller *poller = poller_of(base);
	int err;

	/* The ring pays for itself from two on. */
	if (count == 1)
		return poller->holders->read(poller->holders, reads, count);
	err = io_uring_sq_space_left(&poller->ring) < count ? submit(poller) : 0;
	if (err)
		return err;
	for (struct rn_read *at = reads; at < reads + count; at++) {
		struct io_uring_sqe *sqe = io_uring_get_sqe(&poller->ring);

		io_uring_prep_read(sqe, at->watch->records.fd, at->buffer, at->size, 0);
		sqe->rw_flags = RWF_NOWAIT;
		io_uring_sqe_set_data(sqe, (char *)at + IS_READ);
	}
	/* They point into the caller's frame, so not even a lack of memory may leave them behind. */
	for (poller->reading = count; poller->reading;) {
		err = submit(poller);
		if (err && err != -EAGAIN && err != -EBUSY && err != -EINTR && err != -ENOMEM)
			return err;
	}
	return 0;
}

static void free_poller(struct rn_poller *poller)
{
	io_uring_queue_exit(&poller_of(poller)->ring);
	poller_of(poller)->holders->free(poller_of(poller)->holders);
	free(poller);
}

int rn_uring_poller(struct rn_poller **poller)
{
	struct io_uring_params params = {
		.flags = IORING_SETUP_CQSIZE | IORING_SETUP_COOP_TASKRUN | IORING_SETUP_SUBMIT_ALL,
		.cq_entries = COMPLETIONS,
	};
	struct poller *made = calloc(1, sizeof(*made));
	int err = made ? io_uring_queue_init_params(SUBMISSIONS, &made->ring, &params) : -ENOMEM;

	if (!err) {
		err = rn_epoll_poller(&made->holders);
		if (err)
			io_uring_queue_exit(&made->ring);
	}
	if (err) {
		free(made);
		return err;
	}
	made->any_holder.fd = rn_epoll_fd(made->holders);
	made->base = (struct rn_poller){ arm, cancel, await, read_all, free_poller };
	*poller = &made->base;
	return 0;
}
