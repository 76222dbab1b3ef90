// SPDX-License-Identifier: MIT
/* From an object's news to its callbacks. After each of those, the object may be gone. */
#include <stdlib.h>
#include <string.h>

#include "loop.h"

/* Requests or completions in one pass, so that others get their turn. */
#define TURN 64
/* Between tries at a request that lacked a descriptor or memory, and at a QP that is slow to stop. */
#define RETRY_MS 100
#define ACCEPT_TIMEOUT_MS 15000

#define CALL(watch, name, ...) \
	(counts(watch, (watch)->handlers->name) ? (watch)->handlers->name(__VA_ARGS__) : (void)0)

static bool counts(struct rn_watch *watch, bool has_callback)
{
	watch->loop->calls += has_callback;
	return has_callback;
}

static bool is_producer(const struct rdmanode *object)
{
	return object->parent && rdmanode_consumer_id(object);
}

static void tell_of_consumer(struct rdmanode *producer, bool expired)
{
	struct rdmanode *channel = rdmanode_parent(producer);

	if (channel && channel->watch)
		CALL(channel->watch, consumer, channel, rdmanode_consumer_id(producer), expired);
}

static void retry_later(struct rdmanode_loop *loop)
{
	if (!loop->retry.timeout_ms)
		loop->retry = rn_deadline(RETRY_MS);
}

/* Returns what rdmanode_complete() did, or 0 if there is nobody to tell. */
static int complete_some(struct rn_watch *watch)
{
	struct rdmanode_completion done[TURN];
	int count = 0;

	if (watch->handlers->completion && rdmanode_completion_fd(watch->object) >= 0)
		count = rdmanode_complete(watch->object, done, TURN, 0);
	for (int i = 0; i < count && watch->object; i++)
		CALL(watch, completion, watch->object, &done[i]);
	return watch->object ? count : 0;
}

/* The end is the last that the program hears, so it waits until the QP has given all work back. */
static bool has_flushed(struct rn_watch *watch)
{
	int ret;

	do
		ret = complete_some(watch);
	while (ret > 0);
	watch->flushing = ret == -EAGAIN || ret == -EINTR;
	if (watch->flushing)
		retry_later(watch->loop);
	return !watch->flushing;
}

static void connected(struct rn_watch *watch, const struct rdmanode_event *event)
{
	watch->announced = is_producer(watch->object);
	if (watch->announced)
		tell_of_consumer(watch->object, false);
	else
		CALL(watch, connected, watch->object, event);
}

static void ended(struct rn_watch *watch, const struct rdmanode_event *event)
{
	watch->ended = true;
	if (!is_producer(watch->object) && watch->handlers->disconnected) {
		CALL(watch, disconnected, watch->object, event);
		return;
	}
	if (watch->announced)
		tell_of_consumer(watch->object, true);
	if (watch->taken)
		rdmanode_close(watch->object);
}

/* Returns false if the event was put off. */
static bool deliver(struct rn_watch *watch, const struct rdmanode_event *event)
{
	struct rdmanode *object = watch->object;

	switch (event->type) {
	case RDMANODE_MESSAGE:
		return !counts(watch, watch->handlers->message) ||
		       watch->handlers->message(object, event) != -EAGAIN;
	case RDMANODE_PENDING:
		watch->requested++;
		break;
	case RDMANODE_RECEIPT:
		CALL(watch, receipt, object, event);
		break;
	case RDMANODE_SHUTDOWN:
		if (!watch->handlers->shutdown && object->kind == RDMANODE_CHANNEL)
			rdmanode_shutdown(object, 0);
		CALL(watch, shutdown, object, event);
		break;
	case RDMANODE_ESTABLISHED:
		connected(watch, event);
		break;
	case RDMANODE_END:
		if (!has_flushed(watch))
			return false;
		if (watch->object)
			ended(watch, event);
		break;
	default:
		/* The library's answer to a step of a connection may have been held. */
		rn_loop_hold(watch->loop, object);
		CALL(watch, other, object, event);
		break;
	}
	return true;
}

/* Leaves in @records and @len those from a message that was put off. */
static void deliver_all(struct rn_watch *watch, const void **records, size_t *len)
{
	struct rdmanode_event event;
	const void *at = *records;
	size_t left = *len;

	while (watch->object && rdmanode_unpack(watch->object, &event, &at, &left) > 0) {
		watch->unseen = left;
		watch->paused = !deliver(watch, &event);
		watch->unseen |= watch->paused;
		if (watch->paused)
			return;
		*records = at;
		*len = left;
	}
}

static void fail(struct rn_watch *watch, int err)
{
	struct rdmanode_report report = { .size = sizeof(report), .status.error = -err };

	watch->paused = false;
	watch->object->failure = err;
	rn_connection_stop(watch->object);
	ended(watch, &(struct rdmanode_event){ .type = RDMANODE_END,
					       .error = err,
					       .user = rdmanode_user(watch->object),
					       .report = &report });
}

static void deliver_read(struct rn_watch *watch, const struct rn_read *read)
{
	const void *records = read->buffer;
	size_t len = read->result;

	if (read->result < 0) {
		if (read->result != -EAGAIN)
			fail(watch, (int)read->result);
		return;
	}
	deliver_all(watch, &records, &len);
	if (!watch->paused || !watch->object)
		return;
	watch->kept = malloc(len);
	watch->kept_at = watch->kept;
	watch->kept_len = len;
	if (watch->kept)
		memcpy(watch->kept, records, len);
	else
		fail(watch, -ENOMEM);
}

static void deliver_kept(struct rn_watch *watch)
{
	deliver_all(watch, &watch->kept_at, &watch->kept_len);
	if (watch->paused)
		return;
	free(watch->kept);
	watch->kept = NULL;
	rn_watch_add_news(watch, RN_READABLE);
}

static void welcome(struct rn_watch *watch, const struct rdmanode_result *request)
{
	struct rdmanode_report report = {
		.size = sizeof(report),
		.flags = request->padded ? RDMANODE_REPORT_PADDED : 0,
		.status = request->status,
		.local = request->local,
		.max_message = request->max_message,
		.uid = request->uid,
		.tuning = request->tuning,
	};
	struct rdmanode_event event = {
		.type = RDMANODE_REQUEST,
		.user = rdmanode_user(watch->object),
		.data = request->data,
		.len = request->len,
		.report = &report,
	};

	watch->taken = true;
	watch->news &= ~RN_READABLE;
	if (watch->handlers->request && !is_producer(watch->object))
		CALL(watch, request, watch->object, &event);
	else if (rdmanode_accept(watch->object, NULL, 0, ACCEPT_TIMEOUT_MS))
		rdmanode_close(watch->object);
}

static bool is_shortage(int err)
{
	return err == -EMFILE || err == -ENFILE || err == -ENOMEM || err == -EDQUOT;
}

/* Requests that come meanwhile wait for the next pass, so that they hold up no answer to these. */
static void take_some(struct rn_watch *from)
{
	struct rdmanode_options options = from->taking;
	struct rdmanode_loop *loop = from->loop;
	struct rdmanode_result result;
	struct rdmanode *request;

	options.flags |= RDMANODE_NONBLOCK | RDMANODE_MORE;
	options.result = &result;
	for (int turn = 0; turn < TURN && from->requested && from->object && !from->ended; turn++) {
		int err;

		options.user = from->taking.user ?: rdmanode_user(from->object);
		err = rdmanode_take(&request, from->object, &options, 0);
		err = err ?: rdmanode_watch(loop, request, from->handlers, &from->taking);
		if (!err) {
			from->requested--;
			welcome(request->watch, &result);
			continue;
		}
		rdmanode_close(request);
		if (is_shortage(err)) {
			retry_later(loop);
			return;
		}
		/* Any other failure was that one request's, and its peer has been told. */
		if (err == -EAGAIN || rn_why_ended(from->object) <= 0)
			from->requested = 0;
	}
	if (from->requested && !from->ended)
		rn_watch_add_news(from, 0);
}

/* @read is NULL if the object was not read in this pass. */
void rn_dispatch(struct rn_watch *watch, unsigned int news, const struct rn_read *read)
{
	int err;

	if (watch->object && news & RN_ACCEPTED)
		connected(watch, &(struct rdmanode_event){ .type = RDMANODE_ESTABLISHED,
							   .user = rdmanode_user(watch->object) });
	if (watch->object && watch->paused &&
	    (watch->flushing || news & (RN_WRITABLE | RN_RESUMED)))
		deliver_kept(watch);
	if (watch->object && read)
		deliver_read(watch, read);
	if (watch->object && news & RN_COMPLETED && !watch->ended && !watch->flushing) {
		if (complete_some(watch) > 0)
			rn_watch_add_news(watch, RN_COMPLETED);
		if (watch->object && rn_flow_revived(watch->object))
			CALL(watch, writable, watch->object);
	}
	if (watch->object && news & RN_WRITABLE && watch->refused && !watch->ended) {
		watch->refused = false;
		CALL(watch, writable, watch->object);
	}
	if (watch->object && watch->requested)
		take_some(watch);
	err = watch->object ? rn_watch_arm(watch) : 0;
	if (err)
		fail(watch, err);
}
