// SPDX-License-Identifier: MIT
/* A loop's life, and its passes. */
#include <stdlib.h>

#include "../mesh/mesh.h"
#include "loop.h"

/* Only the pages that records land in are ever touched. */
#define BUFFER_SIZE (8U << 20)
/* What a read has room for beyond its object's largest record. */
#define READ_AHEAD (64U << 10)
/* A connection has only a few events, with little private data, so many reads share a page. */
#define CONNECTION_EVENT (RDMANODE_EVENT_SIZE - RDMANODE_MAX_DATA)

_Static_assert(RDMANODE_RECORD_SIZE(sizeof(struct rdmanode_report) + UINT8_MAX +
				    RDMANODE_MAX_QP_STEPS * sizeof(struct ib_uverbs_qp_attr)) <=
		       CONNECTION_EVENT,
	       "a report, its steps and the most private data");

static void free_loop(struct rdmanode_loop *loop)
{
	if (loop->poller)
		loop->poller->free(loop->poller);
	loop->poller = NULL;
	rn_watch_bury(loop);
	rdmanode_close(loop->node);
	free(loop->buffer);
	free(loop);
}

/* What was last done with @object may wait for a flush. */
void rn_loop_hold(struct rdmanode_loop *loop, const struct rdmanode *object)
{
	const struct rn_connection *connection = object->connection;

	if (!object->more)
		return;
	loop->held = true;
	loop->held_for_ranks |= connection && connection->pairing &&
				connection->heard < RDMANODE_ESTABLISHED;
}

static void flush(struct rdmanode_loop *loop)
{
	if (loop->held)
		rn_flush_last(loop->node, loop->held_for_ranks ? RN_BRIEF_PATIENCE_MS : 0);
	loop->held = false;
	loop->held_for_ranks = false;
}

static void close_loop(struct rn_handle *handle)
{
	struct rdmanode_loop *loop = (struct rdmanode_loop *)handle;

	loop->closed = true;
	for (struct rn_watch *watch; (watch = LIST_FIRST(&loop->watches));) {
		if (watch->taken)
			rdmanode_close(watch->object);
		else
			rn_watch_end(watch->object);
	}
	flush(loop);
	if (!loop->running)
		free_loop(loop);
}

static int make_poller(struct rdmanode_loop *loop, unsigned int flags)
{
	int err = flags & RDMANODE_LOOP_EPOLL ? -EPERM : rn_uring_poller(&loop->poller);

	/* What seccomp filters, security modules and kernel.io_uring_disabled answer. */
	if (err == -EPERM || err == -EACCES || err == -ENOSYS)
		return rn_epoll_poller(&loop->poller);
	return err;
}

int rdmanode_loop(struct rdmanode_loop **loop, unsigned int flags)
{
	struct rdmanode_loop *made = calloc(1, sizeof(*made));
	int err = flags & ~RDMANODE_LOOP_EPOLL ? -EINVAL : 0;

	*loop = NULL;
	if (!made)
		return -ENOMEM;
	made->handle.close = close_loop;
	TAILQ_INIT(&made->due);
	made->buffer = malloc(BUFFER_SIZE);
	err = err ?: made->buffer ? rdmanode_node(&made->node) : -ENOMEM;
	err = err ?: make_poller(made, flags);
	if (err)
		free_loop(made);
	else
		*loop = made;
	return err;
}

static size_t largest_record(const struct rdmanode *object)
{
	uint32_t len = 0;

	if (object->connection)
		return CONNECTION_EVENT;
	if (object->kind == RDMANODE_CHANNEL)
		len = object->max_message ?: RDMANODE_MAX_MESSAGE;
	else if (object->kind == RDMANODE_MESH)
		len = RDMANODE_MAX_MESSAGE;
	return RDMANODE_RECORD_SIZE(len) + RDMANODE_EVENT_SIZE;
}

static size_t read_ahead(const struct rdmanode *object)
{
	return object->connection ? CONNECTION_EVENT : READ_AHEAD;
}

/* The objects that are served together. */
struct batch {
	unsigned int count, nr_reads;
	struct rn_watch *watches[RN_LOOP_READS];
	unsigned int news[RN_LOOP_READS];
	struct rn_read reads[RN_LOOP_READS];
};

static void fill_batch(struct rdmanode_loop *loop, struct batch *batch, unsigned int most)
{
	struct rn_watch *watch;
	size_t used = 0;

	batch->count = 0;
	batch->nr_reads = 0;
	while (batch->count < most && (watch = TAILQ_FIRST(&loop->due))) {
		size_t size = largest_record(watch->object) + read_ahead(watch->object);

		if (watch->news & RN_READABLE && !watch->paused && !watch->ended) {
			if (size > BUFFER_SIZE - used)
				return;
			batch->reads[batch->nr_reads++] =
				(struct rn_read){ watch, (char *)loop->buffer + used, size,
						  -EAGAIN };
			used += size;
		}
		TAILQ_REMOVE(&loop->due, watch, in_due);
		loop->nr_due--;
		watch->due = false;
		batch->watches[batch->count] = watch;
		batch->news[batch->count++] = watch->news;
		watch->news = 0;
	}
}

static int serve_batch(struct rdmanode_loop *loop, struct batch *batch)
{
	struct rn_read *read = batch->reads, *end = read + batch->nr_reads;
	int err = read < end ? loop->poller->read(loop->poller, read, batch->nr_reads) : 0;

	for (struct rn_read *at = read; at < end; at++)
		at->watch->unseen = at->result > 0;
	for (unsigned int i = 0; i < batch->count; i++) {
		struct rn_watch *watch = batch->watches[i];
		struct rn_read *own = read < end && read->watch == watch ? read++ : NULL;

		/* A read that left room for any record has taken all of them. */
		if (own && watch->object &&
		    (err || own->result > (ssize_t)read_ahead(watch->object)))
			rn_watch_add_news(watch, RN_READABLE);
		rn_dispatch(watch, batch->news[i], own);
	}
	return err;
}

/* Returns how long the pass may sleep. */
static int retry_starved(struct rdmanode_loop *loop, int timeout_ms)
{
	int left = rn_left(&loop->retry);
	struct rn_watch *watch;

	if (!loop->retry.timeout_ms)
		return timeout_ms;
	if (left)
		return timeout_ms < 0 || left < timeout_ms ? left : timeout_ms;
	loop->retry.timeout_ms = 0;
	LIST_FOREACH(watch, &loop->watches, in_all)
	if (watch->requested || watch->flushing)
		rn_watch_add_news(watch, 0);
	return timeout_ms;
}

static int pass(struct rdmanode_loop *loop, int timeout_ms)
{
	struct batch batch;
	int err;

	timeout_ms = retry_starved(loop, timeout_ms);
	flush(loop);
	err = loop->poller->wait(loop->poller, loop->nr_due ? 0 : timeout_ms);
	err = err < 0 ? err : 0;
	/* What becomes due from here on waits for the next pass. */
	for (unsigned int left = loop->nr_due; !err && left && loop->nr_due; left -= batch.count) {
		fill_batch(loop, &batch, left < RN_LOOP_READS ? left : RN_LOOP_READS);
		err = serve_batch(loop, &batch);
	}
	flush(loop);
	rn_watch_bury(loop);
	return err;
}

int rdmanode_loop_run(struct rdmanode_loop *loop, int timeout_ms)
{
	struct rn_deadline deadline = rn_deadline(timeout_ms);
	int ret;

	if (loop->running)
		return -EDEADLK;
	loop->running = true;
	loop->calls = 0;
	do
		ret = pass(loop, rn_left(&deadline));
	while (!ret && !loop->calls && rn_left(&deadline));
	loop->running = false;
	if (!ret)
		ret = loop->calls ?: timeout_ms ? -ETIMEDOUT : -EAGAIN;
	if (loop->closed)
		free_loop(loop);
	return ret;
}
