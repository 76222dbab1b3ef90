// SPDX-License-Identifier: GPL-2.0-only
/*
 * From a frame to the reader. The peer is not trusted: -EPROTO costs it the trunk. Our own
 * trouble ends the channel alone.
 */
#include "channel/internal.h"

static int receive_accept(struct rn_channel *channel, const void *body, u32 len)
{
	const struct rn_accept *accept = body;
	struct rn_terms terms;
	int err;

	if (channel->state != RN_CHANNEL_OPENING || len < sizeof(*accept) ||
	    len - sizeof(*accept) > RDMANODE_MAX_DATA)
		return -EPROTO;
	terms.max_message = le32_to_cpu(accept->max_message);
	terms.window = le32_to_cpu(accept->window);
	if (!rn_terms_valid(&terms) || terms.max_message > channel->terms.max_message ||
	    terms.window > channel->terms.window)
		return -EPROTO;

	channel->terms = terms;
	channel->uid = le32_to_cpu(accept->uid);
	rn_channel_start(channel);
	err = channel->ops->opened(channel, accept + 1, len - sizeof(*accept));
	if (err)
		rn_channel_abort(channel, err);
	return 0;
}

/* Starts a message. Without memory it ends the channel, and leaves no channel->partial. */
static int begin_message(struct rn_channel *channel, u32 len)
{
	int err;

	if (channel->partial || channel->heard & BIT(RN_FRAME_SHUTDOWN) ||
	    len > channel->terms.max_message || rn_message_cost(len) > channel->granted)
		return -EPROTO;
	channel->granted -= rn_message_cost(len);
	channel->in_offset = 0;
	err = rn_owner_may_queue(channel->owner);
	if (!err)
		channel->partial =
			rn_record_create(channel->owner, RDMANODE_MESSAGE, len, GFP_ATOMIC);
	if (!channel->partial)
		rn_channel_abort(channel, err ?: -ENOMEM);
	return 0;
}

static int receive_part(struct rn_channel *channel, const void *body, u32 len, u8 flags)
{
	struct rn_record *message = channel->partial;

	if (!message || len > message->head.len - channel->in_offset)
		return -EPROTO;
	rn_record_put(message, channel->in_offset, body, len);
	channel->in_offset += len;
	if (channel->in_offset < message->head.len)
		return 0;

	channel->partial = NULL;
	channel->received++;
	channel->received_bytes += message->head.len;
	channel->ops->deliver(channel, message);
	if (flags & RN_FRAME_RECEIPT)
		rn_channel_owe(channel, RN_FRAME_ACK);
	return 0;
}

static int receive_messages(struct rn_channel *channel, const void *body, u32 len, u32 count,
			    u8 flags)
{
	int err = count && !(len % count) ? 0 : -EPROTO;

	for (u32 i = 0; i < count && !err && channel->state == RN_CHANNEL_OPEN; i++) {
		err = begin_message(channel, len / count);
		if (!err && channel->partial)
			err = receive_part(channel, body + i * (len / count), len / count, flags);
	}
	return err;
}

/* The peer has queued @received messages in all: answers the receipts among them. */
static int confirm(struct rn_channel *channel, u32 received)
{
	u32 news = received - channel->confirmed;
	struct rn_record *receipt, *next;

	if (news > (u32)channel->accepted - channel->confirmed)
		return -EPROTO;
	list_for_each_entry_safe(receipt, next, &channel->receipts, node) {
		if ((u32)receipt->serial - channel->confirmed > news)
			break;
		list_del(&receipt->node);
		channel->ops->deliver(channel, receipt);
	}
	channel->confirmed = received;
	return 0;
}

static int receive_ack(struct rn_channel *channel, const struct rn_ack *ack)
{
	u32 credit = le32_to_cpu(ack->credit);

	/* Credit for messages that are still here would let the outbox grow without bound. */
	if (credit > channel->uncredited || confirm(channel, le32_to_cpu(ack->received)))
		return -EPROTO;
	channel->uncredited -= credit;
	WRITE_ONCE(channel->credit, channel->credit + credit);
	if (channel->blocked && credit) {
		channel->blocked = false;
		channel->ops->writable(channel);
	}
	return 0;
}

static int receive_shutdown(struct rn_channel *channel)
{
	struct rn_record *record;

	if (channel->partial || channel->heard & BIT(RN_FRAME_SHUTDOWN))
		return -EPROTO;
	record = rn_record_create(channel->owner, RDMANODE_SHUTDOWN, 0, GFP_ATOMIC);
	if (!record) {
		rn_channel_abort(channel, -ENOMEM);
		return 0;
	}
	channel->heard |= BIT(RN_FRAME_SHUTDOWN);
	channel->ops->deliver(channel, record);
	/* If we have shut down too, the close is due. */
	rn_trunk_want_turn(&channel->slot);
	return 0;
}

/* Clean means that the peer shut down, and that it queued everything that we accepted. */
static int close_errno(const struct rn_channel *channel, u32 reason)
{
	if (reason != RN_REASON_NONE)
		return rn_reason_errno(reason);
	if (channel->heard & BIT(RN_FRAME_SHUTDOWN) && channel->confirmed == (u32)channel->accepted)
		return 0;
	return -ECONNRESET;
}

static int receive_close(struct rn_channel *channel, const void *body, u32 len)
{
	const struct rn_close *close = body;

	if (len < sizeof(*close) || len - sizeof(*close) > RDMANODE_MAX_DATA ||
	    confirm(channel, le32_to_cpu(close->received)))
		return -EPROTO;

	channel->heard |= BIT(RN_FRAME_CLOSE);
	rn_channel_end(channel, close_errno(channel, le32_to_cpu(close->reason)), close + 1,
		       len - sizeof(*close));
	/* Nobody is left to read it. Our close alone must follow. */
	rn_record_free_all(&channel->outbox);
	rn_record_free_all(&channel->signals);
	channel->due = 0;
	rn_channel_owe(channel, RN_FRAME_CLOSE);
	return 0;
}

static int receive(struct rn_channel *channel, const struct rn_frame *frame)
{
	u32 len = le16_to_cpu(frame->len);
	const void *body = frame->body;
	const struct rn_begin *begin = body;

	if (channel->heard & BIT(RN_FRAME_CLOSE))
		return -EPROTO;
	if (frame->type == RN_FRAME_CLOSE)
		return receive_close(channel, body, len);
	if (channel->state == RN_CHANNEL_ENDED)
		return 0;
	if (frame->type == RN_FRAME_ACCEPT)
		return receive_accept(channel, body, len);
	if (channel->state != RN_CHANNEL_OPEN)
		return -EPROTO;

	switch (frame->type) {
	case RN_FRAME_MESSAGE:
		return receive_messages(channel, body, len, 1, frame->flags);
	case RN_FRAME_ALIKE:
		return receive_messages(channel, body, len, frame->flags, 0);
	case RN_FRAME_BEGIN:
		if (len != sizeof(*begin))
			return -EPROTO;
		return begin_message(channel, le32_to_cpu(begin->len));
	case RN_FRAME_PART:
		return receive_part(channel, body, len, frame->flags);
	case RN_FRAME_ACK:
		return len == sizeof(struct rn_ack) ? receive_ack(channel, body) : -EPROTO;
	case RN_FRAME_SHUTDOWN:
		return receive_shutdown(channel);
	case RN_FRAME_SIGNAL:
		return channel->ops->signal ? channel->ops->signal(channel, body, len) : -EPROTO;
	default:
		return -EPROTO;
	}
}

/* The plain, short messages for this channel with which the @size bytes at @first begin. */
static struct rn_run find_run(const struct rn_channel *channel, const struct rn_frame *first,
			      u32 size)
{
	struct rn_run run = {};

	for (u32 at = 0; at < size;) {
		const struct rn_frame *frame = (const void *)first + at;
		u32 len = le16_to_cpu(frame->len), count = rn_frame_count(frame);

		at += rn_frame_size(len);
		if (frame->slot != first->slot || at > size || !count || len % count ||
		    len / count > channel->terms.max_message ||
		    !rn_run_add(&run, len / count, count))
			break;
	}
	return run;
}

/* Writes a frame's messages as records, and returns their size. */
static u32 unpack(void *records, const struct rn_frame *frame)
{
	u32 count = rn_frame_count(frame), len = le16_to_cpu(frame->len) / count;
	u32 size = RDMANODE_RECORD_SIZE(len);

	for (u32 i = 0; i < count; i++, records += size) {
		struct rdmanode_record *head = records;

		/* The padding. With no body this is the header, which is written next. */
		memset(records + size - sizeof(u64), 0, sizeof(u64));
		*head = (struct rdmanode_record){ .len = len, .type = RDMANODE_MESSAGE };
		memcpy(head + 1, frame->body + i * len, len);
	}
	return count * size;
}

/* Returns the bytes of frames that it took. With 0, they take the usual way, and fail there. */
static u32 receive_run(struct rn_channel *channel, const struct rn_frame *first, u32 size)
{
	struct rn_record *bundle;
	struct rn_run run;
	u32 at = 0;

	if (channel->state != RN_CHANNEL_OPEN || !channel->ops->takes_bundles || channel->partial ||
	    channel->heard)
		return 0;
	run = find_run(channel, first, size);
	if (run.count < 2 || rn_run_cost(&run) > channel->granted ||
	    rn_owner_may_queue(channel->owner))
		return 0;
	bundle = rn_bundle_create(channel->owner, &run, GFP_ATOMIC);
	if (!bundle)
		return 0;
	for (u32 offset = 0; offset < run.size;) {
		const struct rn_frame *frame = (const void *)first + at;

		offset += unpack(rn_bundle_at(bundle, offset), frame);
		at += rn_frame_size(le16_to_cpu(frame->len));
	}
	channel->granted -= rn_run_cost(&run);
	channel->received += run.count;
	channel->received_bytes += run.len;
	channel->ops->deliver(channel, bundle);
	return at;
}

int rn_channel_receive(struct rn_slot *slot, const struct rn_frame *frame, u32 after)
{
	u32 size = rn_frame_size(le16_to_cpu(frame->len));
	struct rn_channel *channel = rn_channel_of(slot);
	u32 taken = rn_frame_count(frame) ? receive_run(channel, frame, size + after) : 0;
	int err;

	if (taken)
		return taken - size;
	err = receive(channel, frame);
	rn_channel_settle(channel);
	return err;
}
