// SPDX-License-Identifier: GPL-2.0-only
/* Hands records to the program, and their credit back to the sender. */
#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include "base/module.h"
#include "channel/channel.h"
#include "device/device.h"

/* What a run of records from one rank has freed. */
struct freed {
	u32 rank;
	u32 credit;
	u32 receipts;
};

static void give_back(struct rn_object *object, struct freed *freed)
{
	if (freed->credit || freed->receipts)
		rn_channel_consumed(rn_object_ops(object)->channel_from(object, freed->rank),
				    freed->credit, freed->receipts);
	*freed = (struct freed){};
}

static void consume(struct rn_object *object, struct rn_record *record, struct freed *freed)
{
	const struct rdmanode_record *head = &record->head;

	if (head->type == RDMANODE_END)
		return;
	if (head->rank != freed->rank)
		give_back(object, freed);
	freed->rank = head->rank;
	if (head->type == RDMANODE_MESSAGE)
		freed->credit += rn_record_cost(record);
	freed->receipts += head->type == RDMANODE_RECEIPT;
	rn_record_free(record);
}

/* Frees a record that has been read, and returns its credit. */
void rn_consume(struct rn_object *object, struct rn_record *record)
{
	struct freed freed = {};

	consume(object, record, &freed);
	give_back(object, &freed);
}

/* Adds what it copies to @done. What it cannot copy goes back to the queue. */
static int copy_batch(struct rn_object *object, struct list_head *batch, struct iov_iter *to,
		      size_t *done)
{
	struct rn_record *record, *next;
	struct freed freed = {};
	int err = 0;

	list_for_each_entry_safe(record, next, batch, node) {
		size_t before = iov_iter_count(to);

		if (!rn_record_to_iter(record, to)) {
			iov_iter_revert(to, before - iov_iter_count(to));
			rn_queue_put_back(&object->queue, batch);
			err = -EFAULT;
			break;
		}
		*done += before - iov_iter_count(to);
		list_del(&record->node);
		consume(object, record, &freed);
	}
	give_back(object, &freed);
	return err;
}

ssize_t rn_read(struct rn_object *object, struct iov_iter *to, bool may_wait)
{
	struct rn_queue *queue = &object->queue;
	size_t done = 0;
	int ret;

	for (;;) {
		LIST_HEAD(batch);

		ret = rn_queue_take(queue, iov_iter_count(to), &batch);
		if (ret > 0)
			ret = copy_batch(object, &batch, to, &done);
		else if (ret == -EAGAIN && may_wait && !done)
			ret = wait_event_interruptible(queue->wait, rn_queue_poll(queue));
		else
			break;
		if (ret)
			break;
	}
	return done ?: ret;
}

static struct rn_record *sleep_for(struct rn_queue *queue, const struct rn_filter *filter,
				   struct rdmanode_cmd_wait *args)
{
	DEFINE_WAIT_FUNC(wait, woken_wake_function);
	long left = args->timeout_ms < 0 ? MAX_SCHEDULE_TIMEOUT : rn_timeout(args->timeout_ms);
	struct rn_record *record;

	add_wait_queue(&queue->wait, &wait);
	for (;;) {
		record = rn_queue_find(queue, filter, &args->record);
		if (record != ERR_PTR(-EAGAIN) || !left)
			break;
		if (signal_pending(current)) {
			/* Unless a handler ran, the call restarts with the time that is left. */
			record = ERR_PTR(-ERESTARTNOHAND);
			break;
		}
		left = wait_woken(&wait, TASK_INTERRUPTIBLE, left);
	}
	remove_wait_queue(&queue->wait, &wait);

	if (args->timeout_ms > 0)
		args->timeout_ms = min_t(u32, args->timeout_ms, jiffies_to_msecs(left));
	return record;
}

int rn_wait(struct rn_object *object, struct rdmanode_cmd_wait *args,
	    struct rdmanode_cmd_wait __user *user)
{
	struct rn_filter filter = {
		.types = args->types,
		.keep = args->keep,
		.rank = args->rank,
		.room = args->size,
	};
	struct rn_queue *queue = &object->queue;
	struct rn_record *record;
	LIST_HEAD(batch);

	if ((args->types | args->keep) & ~RDMANODE_ALL_TYPES)
		return -EINVAL;
	/* A stream's messages may be half read, and its shutdown must stay for read() to find. */
	if (READ_ONCE(object->stream) &&
	    args->types & (RDMANODE_TYPE(RDMANODE_MESSAGE) | RDMANODE_TYPE(RDMANODE_SHUTDOWN)))
		return -EBADFD;
	record = rn_queue_find(queue, &filter, &args->record);
	/* In a lazy mesh, only a channel to that rank will tell of its leaving. */
	if (record == ERR_PTR(-EAGAIN) && args->rank != RDMANODE_NO_RANK &&
	    rn_object_ops(object)->kind == RDMANODE_MESH)
		rn_object_ops(object)->channel_to(object, args->rank);
	if (record == ERR_PTR(-EAGAIN) && args->timeout_ms)
		record = sleep_for(queue, &filter, args);

	if (IS_ERR_OR_NULL(record)) {
		if (copy_to_user(user, args, sizeof(*args)))
			return -EFAULT;
		return record == ERR_PTR(-EAGAIN) ? -ETIME : PTR_ERR_OR_ZERO(record);
	}

	if (rn_record_to_user(record, u64_to_user_ptr(args->body)) &&
	    !copy_to_user(user, args, sizeof(*args))) {
		rn_consume(object, record);
		return 0;
	}
	if (record->head.type != RDMANODE_END) {
		list_add(&record->node, &batch);
		rn_queue_put_back(queue, &batch);
	}
	return -EFAULT;
}
