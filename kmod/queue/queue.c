// SPDX-License-Identifier: GPL-2.0-only
#include <linux/slab.h>

#include "queue/bundle.h"
#include "queue/queue.h"

/* One read takes at most this many records under the lock; it comes back for more. */
#define BATCH 256

int rn_queue_init(struct rn_queue *queue, struct rn_owner *owner, gfp_t gfp)
{
	*queue = (struct rn_queue){ .owner = owner, .nr_lanes = 1 };
	xa_init_flags(&queue->lanes, XA_FLAGS_ACCOUNT);
	spin_lock_init(&queue->lock);
	INIT_LIST_HEAD(&queue->records);
	INIT_LIST_HEAD(&queue->events);
	INIT_LIST_HEAD(&queue->first_lane);
	init_waitqueue_head(&queue->wait);
	queue->end = rn_record_create(owner, RDMANODE_END, sizeof(struct rdmanode_report), gfp);
	return queue->end ? 0 : -ENOMEM;
}

/* Lets a reader of an empty queue ask for any of @count ranks. */
void rn_queue_set_lanes(struct rn_queue *queue, u32 count)
{
	WRITE_ONCE(queue->nr_lanes, count);
}

static struct list_head *find_lane(struct rn_queue *queue, u32 rank)
{
	return rank ? xa_load(&queue->lanes, rank) : &queue->first_lane;
}

/* Before @rank's first message. A lane for every rank would make a job's memory quadratic. */
int rn_queue_add_lane(struct rn_queue *queue, u32 rank)
{
	struct list_head *lane;
	int err;

	if (find_lane(queue, rank))
		return 0;
	lane = rn_owner_alloc(queue->owner, sizeof(*lane), GFP_KERNEL);
	if (!lane)
		return -ENOMEM;
	INIT_LIST_HEAD(lane);
	err = xa_insert(&queue->lanes, rank, lane, GFP_KERNEL);
	if (err)
		kfree(lane);
	return err;
}

void rn_queue_destroy(struct rn_queue *queue)
{
	struct list_head *lane;
	unsigned long rank;

	rn_record_free_all(&queue->records);
	rn_record_free(queue->end);
	if (xa_empty(&queue->lanes))
		return;
	xa_for_each(&queue->lanes, rank, lane)
		kfree(lane);
	xa_destroy(&queue->lanes);
}

static void wake(struct rn_queue *queue, __poll_t events)
{
	if (wq_has_sleeper(&queue->wait))
		wake_up_poll(&queue->wait, events);
}

/* Has every waiter look again. io_uring would take an EPOLLOUT here as a promise. */
void rn_queue_stir(struct rn_queue *queue)
{
	wake(queue, 0);
}

static bool is_event(const struct rn_record *record)
{
	return record->head.type != RDMANODE_MESSAGE;
}

static struct list_head *lane_of(struct rn_queue *queue, const struct rn_record *record)
{
	return is_event(record) ? &queue->events : find_lane(queue, record->head.rank);
}

static void tally(struct rn_queue *queue, const struct rn_record *record, int change)
{
	if (is_event(record))
		queue->nr_events += change;
	if (record->head.type == RDMANODE_PENDING)
		queue->nr_pending += change;
}

static void unlink_record(struct rn_queue *queue, struct rn_record *record)
{
	list_del(&record->node);
	list_del(&record->lane);
	tally(queue, record, -1);
}

void rn_queue_push(struct rn_queue *queue, struct rn_record *record)
{
	bool opens = record->head.type == RDMANODE_ESTABLISHED;

	spin_lock_bh(&queue->lock);
	record->serial = queue->serial;
	queue->serial += rn_record_count(record);
	list_add_tail(&record->node, &queue->records);
	list_add_tail(&record->lane, lane_of(queue, record));
	tally(queue, record, 1);
	spin_unlock_bh(&queue->lock);
	wake(queue, opens ? 0 : EPOLLIN | EPOLLRDNORM);
}

/* Called once, after the last push. Without memory for @data, the status says so. */
void rn_queue_end(struct rn_queue *queue, const struct rdmanode_report *report, const void *data,
		  u32 len)
{
	struct rdmanode_report bare = *report;
	struct rn_record *record = NULL;

	bare.size = sizeof(bare);
	if (len) {
		record = rn_record_report(queue->owner, RDMANODE_END, report, NULL, data, len,
					  GFP_ATOMIC);
		bare.status.error = ENOMEM;
	}

	spin_lock_bh(&queue->lock);
	if (record)
		swap(queue->end, record);
	else
		rn_record_put(queue->end, 0, &bare, sizeof(bare));
	WRITE_ONCE(queue->ended, true);
	spin_unlock_bh(&queue->lock);

	rn_record_free(record);
	wake_up_all(&queue->wait);
}

/* Drops the oldest PENDING record if more than @count are queued. */
void rn_queue_trim_pending(struct rn_queue *queue, u32 count)
{
	struct rn_record *record = NULL;

	spin_lock_bh(&queue->lock);
	if (queue->nr_pending > count) {
		list_for_each_entry(record, &queue->events, lane)
			if (record->head.type == RDMANODE_PENDING)
				break;
		unlink_record(queue, record);
	}
	spin_unlock_bh(&queue->lock);
	rn_record_free(record);
}

/* Puts a bundle's messages in its place, and returns the first. Any other record stays. */
static struct rn_record *unbundle(struct rn_record *record)
{
	struct rn_record *message;
	LIST_HEAD(messages);

	if (!record->run.count)
		return record;
	if (rn_bundle_split(record, &messages))
		return ERR_PTR(-ENOMEM);
	list_for_each_entry(message, &messages, node)
		list_add_tail(&message->lane, &record->lane);
	message = list_first_entry(&messages, struct rn_record, node);
	list_splice(&messages, &record->node);
	list_del(&record->node);
	list_del(&record->lane);
	rn_record_free(record);
	return message;
}

static struct rn_record *oldest_message(struct rn_queue *queue, u32 rank)
{
	struct rn_record *record;

	if (queue->nr_lanes == 1 && rank == RDMANODE_NO_RANK)
		rank = 0;
	if (rank != RDMANODE_NO_RANK) {
		struct list_head *lane = find_lane(queue, rank);

		return lane ? list_first_entry_or_null(lane, struct rn_record, lane) : NULL;
	}
	list_for_each_entry(record, &queue->records, node)
		if (!is_event(record))
			return record;
	return NULL;
}

static struct rn_record *oldest_match(struct rn_queue *queue, const struct rn_filter *filter)
{
	struct rn_record *message = NULL, *event;

	if (filter->types & RDMANODE_TYPE(RDMANODE_MESSAGE))
		message = oldest_message(queue, filter->rank);

	list_for_each_entry(event, &queue->events, lane) {
		if (message && message->serial < event->serial)
			break;
		if (!(filter->types & RDMANODE_TYPE(event->head.type)))
			continue;
		if (event->head.type != RDMANODE_SHUTDOWN || filter->rank == RDMANODE_NO_RANK ||
		    filter->rank == event->head.rank)
			return event;
	}
	return message ?: queue->ended ? queue->end : NULL;
}

/*
 * Takes the oldest record that matches and copies its header to @head. The caller owns the
 * result unless it is the end. A kept record gives NULL, none -EAGAIN.
 */
struct rn_record *rn_queue_find(struct rn_queue *queue, const struct rn_filter *filter,
				struct rdmanode_record *head)
{
	struct rn_record *record = ERR_PTR(-EINVAL);

	spin_lock_bh(&queue->lock);
	if (filter->rank != RDMANODE_NO_RANK && filter->rank >= queue->nr_lanes)
		goto out;
	record = oldest_match(queue, filter);
	record = record ? unbundle(record) : ERR_PTR(-EAGAIN);
	if (IS_ERR(record))
		goto out;

	*head = record->head;
	if (filter->keep & RDMANODE_TYPE(head->type))
		record = NULL;
	else if (head->len > filter->room)
		record = ERR_PTR(-EMSGSIZE);
	else if (record != queue->end)
		unlink_record(queue, record);
out:
	spin_unlock_bh(&queue->lock);
	return record;
}

/*
 * Moves the oldest records that fit in @room to @batch, the end among them only once. Returns
 * their number, 0 after the end, -EAGAIN, or -EMSGSIZE if the first does not fit.
 */
int rn_queue_take(struct rn_queue *queue, size_t room, struct list_head *batch)
{
	int count = 0, err = 0;

	spin_lock_bh(&queue->lock);
	while (count < BATCH) {
		struct rn_record *record =
			list_first_entry_or_null(&queue->records, struct rn_record, node);

		if (!record && (!queue->ended || queue->end_read)) {
			err = queue->ended ? 0 : -EAGAIN;
			break;
		}
		record = record ?: queue->end;
		if (rn_record_size(record) > room)
			record = unbundle(record);
		if (IS_ERR(record) || check_sub_overflow(room, rn_record_size(record), &room)) {
			err = PTR_ERR_OR_ZERO(record) ?: -EMSGSIZE;
			break;
		}
		if (record == queue->end)
			queue->end_read = true;
		else
			unlink_record(queue, record);
		list_add_tail(&record->node, batch);
		count++;
	}
	spin_unlock_bh(&queue->lock);
	return count ?: err;
}

/* Returns records that could not be copied out, each to its place in the order. */
void rn_queue_put_back(struct rn_queue *queue, struct list_head *batch)
{
	struct rn_record *record, *previous, *next;

	spin_lock_bh(&queue->lock);
	list_for_each_entry_safe_reverse(record, previous, batch, node) {
		if (record == queue->end) {
			queue->end_read = false;
			continue;
		}
		list_for_each_entry(next, &queue->records, node)
			if (next->serial > record->serial)
				break;
		list_add_tail(&record->node, &next->node);
		list_for_each_entry(next, lane_of(queue, record), lane)
			if (next->serial > record->serial)
				break;
		list_add_tail(&record->lane, &next->lane);
		tally(queue, record, 1);
	}
	spin_unlock_bh(&queue->lock);
	wake(queue, EPOLLIN | EPOLLRDNORM);
}

/* Whether the queue has ended and, if so, how. */
bool rn_queue_status(struct rn_queue *queue, struct rdmanode_status *status)
{
	bool ended;

	spin_lock_bh(&queue->lock);
	ended = queue->ended;
	if (ended)
		rn_record_get(queue->end, offsetof(struct rdmanode_report, status), status,
			      sizeof(*status));
	spin_unlock_bh(&queue->lock);
	return ended;
}

__poll_t rn_queue_poll(struct rn_queue *queue)
{
	__poll_t events = 0;

	spin_lock_bh(&queue->lock);
	if (queue->ended || !list_empty(&queue->records))
		events = EPOLLIN | EPOLLRDNORM;
	if (queue->ended)
		events |= EPOLLHUP;
	spin_unlock_bh(&queue->lock);
	return events;
}
