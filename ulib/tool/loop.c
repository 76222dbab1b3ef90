// SPDX-License-Identifier: MIT
/* Takes requests and serves their peers, so that a slow one holds up no other. */
#include <sys/epoll.h>
#include <sys/resource.h>

#include "tool.h"

#define BATCH 64
/* After the last request, or with no descriptor to spare, how long peers get to finish. */
#define PATIENCE_MS 2000

static void watch(struct loop *loop, int operation, struct rdmanode *object, uint32_t events,
		  struct peer *peer)
{
	struct epoll_event event = { .events = events, .data.ptr = peer };

	if (epoll_ctl(loop->epoll, operation, rdmanode_fd(object), &event))
		exit(fail("epoll: %s", strerror(errno)));
}

static void set_taking(struct loop *loop, bool taking)
{
	taking = taking && (!loop->limit || loop->requests < loop->limit);
	if (taking != loop->taking)
		watch(loop, taking ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, loop->source, EPOLLIN, NULL);
	loop->taking = taking;
}

static void drop(struct peer *peer)
{
	peer->loop->peers--;
	set_taking(peer->loop, true);
	rdmanode_close(peer->object);
	free(peer->unsent);
	free(peer);
}

static void take(struct loop *loop, bool source_ended)
{
	struct rdmanode_result result;
	struct rdmanode_options options = { .flags = RDMANODE_NONBLOCK, .result = &result };
	struct peer *peer = calloc(1, sizeof(*peer));
	int err = peer ? rdmanode_take(&peer->object, loop->source, &options, 0) : -ENOMEM;

	if (err) {
		if (err != -EAGAIN)
			fail("%s", peer ? result.text : strerror(ENOMEM));
		if (source_ended)
			exit(EXIT_FAILURE);
		/* The request may still be there, and would fail again at once. */
		set_taking(loop, err == -EAGAIN);
		free(peer);
		return;
	}

	peer->loop = loop;
	loop->peers++;
	loop->requests++;
	set_taking(loop, true);
	if (loop->taken(peer, &result))
		watch(loop, EPOLL_CTL_ADD, peer->object, EPOLLIN, peer);
	else
		drop(peer);
}

static void serve(struct peer *peer)
{
	bool was_stuck = peer->unsent;

	if (!peer->loop->ready(peer))
		drop(peer);
	else if (was_stuck != !!peer->unsent)
		watch(peer->loop, EPOLL_CTL_MOD, peer->object, was_stuck ? EPOLLIN : EPOLLOUT,
		      peer);
}

static bool is_done(const struct loop *loop)
{
	return loop->limit && loop->requests == loop->limit;
}

int run_loop(struct loop *loop)
{
	struct epoll_event events[BATCH];
	struct rlimit files;

	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	loop->epoll = epoll_create1(EPOLL_CLOEXEC);
	set_taking(loop, true);

	while (loop->peers || !is_done(loop)) {
		int count = epoll_wait(loop->epoll, events, BATCH,
				       loop->taking ? loop->timeout_ms : PATIENCE_MS);

		if (!count && is_done(loop))
			break;
		if (!count && loop->taking)
			return fail("timed out: nothing came for %g s", loop->timeout_ms / 1e3);
		if (!count)
			set_taking(loop, true);
		for (int i = 0; i < count; i++) {
			if (events[i].data.ptr)
				serve(events[i].data.ptr);
			else
				take(loop, events[i].events & EPOLLHUP);
		}
	}
	return loop->status;
}
