// SPDX-License-Identifier: MIT
/* Making consumers, and the producers that a channel keeps for its peer's. */
#include <endian.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "flow.h"

/* With the format's version. */
#define MAGIC "RNCONSU\1"
#define DEFAULT_DEPTH 64
/* With a lead, iWARP needs one more, and some devices have no more than four. */
#define DEFAULT_BUFFERS 3

/* The private data of a consumer's request. */
struct announcement {
	char magic[sizeof(MAGIC) - 1];
	__le32 id;
	__le32 depth;
};

/* A channel's tree holds pointers to the ids within these. */
struct indexed {
	struct rn_flow flow;
	struct rdmanode *object;
};

static int compare_ids(const void *a, const void *b)
{
	uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;

	return (first > second) - (first < second);
}

/* Gives a connection that has no QP yet its flow, and the shape of QP that this needs. */
static int add_flow(struct rdmanode *object, uint32_t id, uint32_t depth, bool consumer)
{
	struct rdmanode_verbs *given = &object->connection->given;
	struct indexed *entry;

	if (given->qp || given->srq || given->send_cq || given->recv_cq)
		return -EINVAL;
	entry = calloc(1, sizeof(*entry));
	if (!entry)
		return -ENOMEM;
	*entry = (struct indexed){ { .id = id, .depth = depth, .consumer = consumer }, object };
	object->connection->flow = &entry->flow;
	given->send_depth = depth;
	given->recv_depth = depth;
	given->max_buffers = (given->max_buffers ?: DEFAULT_BUFFERS) + 1;
	return 0;
}

static int make_consumer(struct rdmanode *object, const struct rdmanode_options *options)
{
	const struct announcement *announcement = options->data;

	return add_flow(object, le32toh(announcement->id), le32toh(announcement->depth), true);
}

int rdmanode_consumer(struct rdmanode **consumer, struct rdmanode *channel,
		      const struct rdmanode_options *options, int timeout_ms)
{
	struct rdmanode_options announcing = *rn_options(options);
	const struct rdmanode_verbs *verbs = &announcing.verbs;
	struct announcement announcement = {
		.id = htole32(++channel->last_consumer ?: ++channel->last_consumer),
		.depth = htole32(verbs->recv_depth ?: DEFAULT_DEPTH),
	};

	*consumer = NULL;
	if (verbs->recv_depth > RDMANODE_MAX_CONSUMER_DEPTH)
		return rn_fail(announcing.result, -ERANGE, "a consumer holds at most %u buffers",
			       RDMANODE_MAX_CONSUMER_DEPTH);
	if (announcing.data_len || verbs->qp || verbs->srq || verbs->send_cq || verbs->recv_cq)
		return rn_fail(announcing.result, -EINVAL,
			       "a consumer takes no private data, and no verbs object but a PD");
	memcpy(announcement.magic, MAGIC, sizeof(announcement.magic));
	announcing.data = &announcement;
	announcing.data_len = sizeof(announcement);
	return rn_connect_direct(consumer, channel, make_consumer, &announcing, timeout_ms);
}

/* Makes a request a producer, if it comes from a consumer and its channel takes those. */
int rn_meet_consumer(struct rdmanode *request, const void *data, size_t len)
{
	struct rdmanode *channel = request->parent;
	struct announcement announcement;
	uint32_t depth, **found;
	int err;

	if (!channel || !channel->takes_consumers || len != sizeof(announcement))
		return 0;
	memcpy(&announcement, data, len);
	if (memcmp(announcement.magic, MAGIC, sizeof(announcement.magic)) != 0)
		return 0;
	depth = le32toh(announcement.depth);
	if (!announcement.id || !depth || depth > RDMANODE_MAX_CONSUMER_DEPTH)
		return -EPROTO;
	err = add_flow(request, le32toh(announcement.id), depth, false);
	if (err)
		return err;
	found = tsearch(&request->connection->flow->id, &channel->producers, compare_ids);
	if (!found)
		return -ENOMEM;
	return *found == &request->connection->flow->id ? 0 : -EPROTO;
}

struct rdmanode *rdmanode_producer(const struct rdmanode *channel, uint32_t id)
{
	struct indexed **found = tfind(&id, &channel->producers, compare_ids);

	_Static_assert(!offsetof(struct indexed, flow.id), "an id's address is its entry's");
	return found ? (*found)->object : NULL;
}

uint32_t rdmanode_consumer_id(const struct rdmanode *object)
{
	return object->connection && object->connection->flow ? object->connection->flow->id : 0;
}

/* After the QP has gone. */
void rn_flow_free(struct rdmanode *object)
{
	struct rn_flow *flow = object->connection->flow;

	if (!flow)
		return;
	if (!flow->consumer && rdmanode_producer(object->parent, flow->id) == object)
		tdelete(&flow->id, &object->parent->producers, compare_ids);
	rdmanode_close(flow->region);
	free(flow->grants);
	free(flow);
}

int rdmanode_produce(struct rdmanode *channel, uint32_t id, struct rdmanode_buffer buffer,
		     uint32_t immediate, uint64_t tag, int timeout_ms)
{
	struct rdmanode_work work = {
		.op = RDMANODE_SEND,
		.flags = RDMANODE_IMMEDIATE,
		.buffers = &buffer,
		.count = buffer.len ? 1 : 0,
		.immediate = immediate,
		.tag = tag,
	};
	struct rdmanode *producer = rdmanode_producer(channel, id);
	struct rn_deadline deadline = rn_deadline(timeout_ms);

	return producer ? rn_post_patiently(producer, &work, &deadline) : -ESRCH;
}
