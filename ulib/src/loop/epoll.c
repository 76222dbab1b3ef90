// SPDX-License-Identifier: MIT
/* The loop's poller where io_uring is forbidden. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "loop.h"

struct poller {
	struct rn_poller base;
	int fd;
};

int rn_epoll_fd(struct rn_poller *poller)
{
	return ((struct poller *)poller)->fd;
}

static int arm(struct rn_poller *poller, struct rn_interest *interest, uint32_t events)
{
	struct epoll_event event = { .events = events | EPOLLET, .data.ptr = interest };

	return epoll_ctl(rn_epoll_fd(poller), EPOLL_CTL_ADD, interest->fd, &event) ? -errno : 0;
}

static void cancel(struct rn_poller *poller, struct rn_interest *interest)
{
	epoll_ctl(rn_epoll_fd(poller), EPOLL_CTL_DEL, interest->fd, NULL);
	interest->state = RN_UNARMED;
}

static int await(struct rn_poller *poller, int timeout_ms)
{
	struct epoll_event events[RN_LOOP_EVENTS];
	int count = epoll_wait(rn_epoll_fd(poller), events, RN_LOOP_EVENTS, timeout_ms);

	for (int i = 0; i < count; i++)
		rn_loop_heard(events[i].data.ptr, events[i].events);
	return count < 0 ? -errno : count;
}

static int read_all(struct rn_poller *poller, struct rn_read *reads, unsigned int count)
{
	for (struct rn_read *at = reads; at < reads + count; at++) {
		at->result = read(at->watch->records.fd, at->buffer, at->size);
		if (at->result < 0)
			at->result = -errno;
	}
	return 0;
}

static void free_poller(struct rn_poller *poller)
{
	close(rn_epoll_fd(poller));
	free(poller);
}

int rn_epoll_poller(struct rn_poller **poller)
{
	struct poller *made = malloc(sizeof(*made));
	int err;

	if (!made)
		return -ENOMEM;
	made->base = (struct rn_poller){ arm, cancel, await, read_all, free_poller };
	made->fd = epoll_create1(EPOLL_CLOEXEC);
	if (made->fd < 0) {
		err = -errno;
		free(made);
		return err;
	}
	*poller = &made->base;
	return 0;
}
