// SPDX-License-Identifier: MIT
/* The objects of a loop: how they join it, what is due to each, and how they leave. */
#include <poll.h>
#include <stdlib.h>

#include "loop.h"

void rn_watch_add_news(struct rn_watch *watch, unsigned int news)
{
	watch->news |= news;
	if (!watch->object || watch->due)
		return;
	watch->due = true;
	TAILQ_INSERT_TAIL(&watch->loop->due, watch, in_due);
	watch->loop->nr_due++;
}

/* With no events, or as its last, the report only has the interest armed again. */
void rn_loop_heard(struct rn_interest *interest, uint32_t events)
{
	struct rn_watch *watch = interest->watch;
	unsigned int news = events & POLLOUT ? RN_WRITABLE : 0;

	if (events & (POLLIN | POLLHUP))
		news |= interest == &watch->records ? RN_READABLE : RN_COMPLETED;
	rn_watch_add_news(watch, news);
}

/* What the library's other calls have done to an object, that no descriptor will show. */
void rn_watch_note(struct rdmanode *object, enum rn_news news)
{
	struct rn_watch *watch = object->watch;

	if (!watch)
		return;
	if (news == RN_REFUSED)
		watch->refused = true;
	else
		rn_watch_add_news(watch, news);
	rn_loop_hold(watch->loop, object);
}

static int arm(struct rn_interest *interest, int fd, uint32_t events)
{
	struct rn_poller *poller = interest->watch->loop->poller;
	int err;

	if (interest->state != RN_UNARMED || fd < 0)
		return 0;
	interest->fd = fd;
	err = poller->arm(poller, interest, events);
	interest->state = err ? RN_UNARMED : RN_ARMED;
	return err;
}

/* Without a callback for them, completions are left to rdmanode_complete(). */
int rn_watch_arm(struct rn_watch *watch)
{
	const struct rdmanode_handlers *handlers = watch->handlers;
	int completions = handlers->completion ? rdmanode_completion_fd(watch->object) : -1;

	if (watch->ended)
		return 0;
	if (completions >= 0 && watch->completions.state == RN_UNARMED)
		rn_watch_add_news(watch, RN_COMPLETED);
	return arm(&watch->records, watch->object->fd, POLLIN | POLLOUT) ?:
		       arm(&watch->completions, completions, POLLIN);
}

static void cancel(struct rn_interest *interest)
{
	struct rn_poller *poller = interest->watch->loop->poller;

	if (interest->state != RN_ARMED)
		return;
	interest->state = RN_CANCELLED;
	poller->cancel(poller, interest);
}

/* As the object is closed or taken apart. */
void rn_watch_end(struct rdmanode *object)
{
	struct rn_watch *watch = object->watch;
	struct rdmanode_loop *loop;

	if (!watch)
		return;
	loop = watch->loop;
	/* What was read for it is lost, so it must not go on as if it had no gap. */
	if (watch->unseen && object->kind != RDMANODE_SERVER && object->kind != RDMANODE_LISTENER)
		object->failure = -ECANCELED;
	object->watch = NULL;
	object->nonblocking = watch->was_nonblocking;
	watch->object = NULL;
	if (watch->due) {
		TAILQ_REMOVE(&loop->due, watch, in_due);
		loop->nr_due--;
	}
	LIST_REMOVE(watch, in_all);
	LIST_INSERT_HEAD(&loop->gone, watch, in_all);
	cancel(&watch->records);
	cancel(&watch->completions);
}

/* Outside any callback. A loop that has no poller any more frees them all. */
void rn_watch_bury(struct rdmanode_loop *loop)
{
	for (struct rn_watch *watch = LIST_FIRST(&loop->gone), *next; watch; watch = next) {
		next = LIST_NEXT(watch, in_all);
		if (loop->poller &&
		    (watch->records.state != RN_UNARMED || watch->completions.state != RN_UNARMED))
			continue;
		LIST_REMOVE(watch, in_all);
		free(watch->kept);
		free(watch);
	}
}

int rdmanode_watch(struct rdmanode_loop *loop, struct rdmanode *object,
		   const struct rdmanode_handlers *handlers, const struct rdmanode_options *options)
{
	static const struct rdmanode_handlers none;
	bool takes = object->kind == RDMANODE_SERVER || object->kind == RDMANODE_LISTENER;
	struct rn_watch *watch = object->watch;

	if (object->stream || object->kind == RDMANODE_BLANK || loop->closed ||
	    (watch && watch->loop != loop))
		return -EBADFD;
	if (memcmp(handlers->reserved, none.reserved, sizeof(none.reserved)) != 0)
		return -EINVAL;
	if (!watch && object->failure && !object->connection)
		return object->failure;
	if (!watch) {
		watch = calloc(1, sizeof(*watch));
		if (!watch)
			return -ENOMEM;
		*watch = (struct rn_watch){ .loop = loop,
					    .object = object,
					    .holds_name = object->kind != RDMANODE_CHANNEL &&
							  object->kind != RDMANODE_CONNECTION,
					    .was_nonblocking = object->nonblocking,
					    .requested = takes ? RDMANODE_MAX_BACKLOG : 0,
					    .records = { .watch = watch, .fd = object->fd },
					    .completions.watch = watch };
		LIST_INSERT_HEAD(&loop->watches, watch, in_all);
	}
	watch->handlers = handlers;
	if (options)
		watch->taking = *options;
	object->watch = watch;
	object->nonblocking = true;
	rn_loop_hold(loop, object);
	/* It is armed by the thread that runs the loop. */
	rn_watch_add_news(watch, RN_READABLE);
	return 0;
}

void rdmanode_resume(struct rdmanode *object)
{
	rn_watch_note(object, RN_RESUMED);
}
