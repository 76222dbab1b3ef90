// SPDX-License-Identifier: GPL-2.0-only
/* From a writer to the trunk's buffer: credit, order and fragments. */
#include <linux/slab.h>

#include "channel/internal.h"

/* Less room than this is left unused, rather than split a message over it. */
#define MIN_PART 512

static int check_room(const struct rn_channel *channel, u32 len)
{
	/* Pairs with rn_channel_start(). */
	enum rn_channel_state state = smp_load_acquire(&channel->state);

	if (state != RN_CHANNEL_OPEN)
		return state == RN_CHANNEL_ENDED ? -EPIPE : -EAGAIN;
	if (READ_ONCE(channel->shut))
		return -EPIPE;
	if (len == RN_LARGEST)
		len = channel->terms.max_message;
	if (len > channel->terms.max_message)
		return -EMSGSIZE;
	return rn_message_cost(len) > READ_ONCE(channel->credit) ? -EAGAIN : 0;
}

static void note_refusal(struct rn_channel *channel, int err)
{
	if (err != -EAGAIN || channel->blocked)
		return;
	channel->blocked = true;
	channel->stalls += channel->state == RN_CHANNEL_OPEN;
}

/* Whether a message of @len would be accepted now. After -EAGAIN, ops->writable will run. */
int rn_channel_room(struct rn_channel *channel, u32 len)
{
	struct rn_trunk *trunk = channel->slot.trunk;
	int err = check_room(channel, len);

	if (err != -EAGAIN)
		return err;
	spin_lock_bh(&trunk->lock);
	err = check_room(channel, len);
	note_refusal(channel, err);
	spin_unlock_bh(&trunk->lock);
	return err;
}

static void spend_credit(struct rn_channel *channel, u32 count, u32 len)
{
	WRITE_ONCE(channel->credit, channel->credit - len - count * RDMANODE_MESSAGE_OVERHEAD);
	channel->accepted += count;
	channel->accepted_bytes += len;
}

/* The plain, short messages for @rank with which @records begin, as far as there is credit now. */
struct rn_run rn_channel_fitting_run(struct rn_channel *channel, const void *records, u32 size,
				     u32 rank)
{
	u32 credit = check_room(channel, 0) ? 0 : READ_ONCE(channel->credit);
	struct rn_run run = {};

	while (credit && size - run.size >= sizeof(struct rdmanode_record)) {
		const struct rdmanode_record *head = records + run.size;

		if (head->type != RDMANODE_MESSAGE || head->flags || head->reserved ||
		    head->rank != rank || head->len > channel->terms.max_message ||
		    RDMANODE_RECORD_SIZE(head->len) > size - run.size ||
		    rn_run_cost(&run) + rn_message_cost(head->len) > credit ||
		    !rn_run_add(&run, head->len, 1))
			break;
	}
	return run;
}

/* Room for a plain message in the trunk's buffer: in the last frame, if that has its like. */
static void *place_message(struct rn_channel *channel, u32 len)
{
	struct rn_trunk *trunk = channel->slot.trunk;
	struct rn_frame *last = trunk->last;
	u32 count = last ? rn_frame_count(last) : 0;
	void *body;

	if (!count || le32_to_cpu(last->slot) != channel->slot.id ||
	    le16_to_cpu(last->len) != count * len ||
	    !rn_run_add(&(struct rn_run){}, len, count + 1))
		return rn_trunk_frame(trunk, channel->slot.id, RN_FRAME_MESSAGE, 0, len);
	body = rn_trunk_extend(trunk, len);
	if (body) {
		last->type = RN_FRAME_ALIKE;
		last->flags = count + 1;
	}
	return body;
}

/*
 * Puts a message straight into the trunk's buffer, if nothing is ahead of it. Otherwise it does
 * nothing, and rn_channel_send() will say why, or queue it.
 */
bool rn_channel_send_now(struct rn_channel *channel, const void *data, u32 len)
{
	struct rn_trunk *trunk = channel->slot.trunk;
	void *body = NULL;

	spin_lock_bh(&trunk->lock);
	if (list_empty(&trunk->turns) && list_empty(&channel->slot.turn) &&
	    !check_room(channel, len) && rn_trunk_has_buffer(trunk))
		body = place_message(channel, len);
	if (body) {
		memcpy(body, data, len);
		spend_credit(channel, 1, len);
		channel->uncredited += rn_message_cost(len);
		/* On a busy link, the next completion sends it. */
		if (!trunk->awaited)
			rn_trunk_pump(trunk);
	}
	spin_unlock_bh(&trunk->lock);
	return body;
}

/* Takes over the message or bundle, unless it fails. Success means that the peer has room for it. */
int rn_channel_send(struct rn_channel *channel, struct rn_record *message)
{
	struct rn_trunk *trunk = channel->slot.trunk;
	struct rn_record *receipt = NULL;
	int err;

	if (message->head.flags & RDMANODE_RECORD_RECEIPT) {
		receipt = rn_record_create(channel->owner, RDMANODE_RECEIPT, 0, GFP_KERNEL);
		if (!receipt)
			return -ENOMEM;
		receipt->head.tag = message->head.tag;
	}

	spin_lock_bh(&trunk->lock);
	err = check_room(channel, message->head.len);
	if (!err && rn_record_cost(message) > channel->credit)
		err = -EAGAIN;
	if (!err && receipt && channel->nr_receipts >= RDMANODE_MAX_RECEIPTS)
		err = -ENOBUFS;
	if (err) {
		note_refusal(channel, err);
		spin_unlock_bh(&trunk->lock);
		rn_record_free(receipt);
		return err;
	}

	spend_credit(channel, rn_record_count(message), rn_record_len(message));
	if (receipt) {
		receipt->serial = channel->accepted;
		list_add_tail(&receipt->node, &channel->receipts);
		channel->nr_receipts++;
	}
	list_add_tail(&message->node, &channel->outbox);
	rn_trunk_want_turn(&channel->slot);
	rn_trunk_pump(trunk);
	spin_unlock_bh(&trunk->lock);
	return 0;
}

/* The reader has taken messages that cost @credit, and as many @receipts. */
void rn_channel_consumed(struct rn_channel *channel, u32 credit, u32 receipts)
{
	struct rn_trunk *trunk = channel->slot.trunk;

	spin_lock_bh(&trunk->lock);
	channel->nr_receipts -= receipts;
	channel->owed += credit;
	/* The peer is then left with more than the half that its largest message can need. */
	if (channel->state == RN_CHANNEL_OPEN && channel->owed >= channel->terms.window / 4) {
		rn_channel_owe(channel, RN_FRAME_ACK);
		rn_trunk_pump(trunk);
	}
	spin_unlock_bh(&trunk->lock);
}

static void *frame(struct rn_channel *channel, enum rn_frame_type type, u8 flags, u32 len)
{
	return rn_trunk_frame(channel->slot.trunk, channel->slot.id, type, flags, len);
}

/* A frame that is sent once in the channel's life. */
static void *single_frame(struct rn_channel *channel, enum rn_frame_type type, u32 len)
{
	void *body = frame(channel, type, 0, len);

	if (body) {
		channel->due &= ~BIT(type);
		channel->sent |= BIT(type);
	}
	return body;
}

/* Each of the following returns false if the buffer has no room for it. */
static bool emit_greeting(struct rn_channel *channel)
{
	enum rn_frame_type type = channel->due & BIT(RN_FRAME_OPEN) ? RN_FRAME_OPEN :
								      RN_FRAME_ACCEPT;
	struct rn_body *greeting = channel->greeting;
	int err;

	if (!(channel->due & BIT(type)))
		return true;
	if (greeting->len > rn_trunk_room(channel->slot.trunk))
		return false;
	if (type == RN_FRAME_OPEN) {
		err = rn_trunk_number(&channel->slot);
		if (err) {
			channel->due = 0;
			rn_channel_end(channel, err, NULL, 0);
			return true;
		}
	}

	memcpy(single_frame(channel, type, greeting->len), greeting->bytes, greeting->len);
	kfree(greeting);
	channel->greeting = NULL;
	return true;
}

static bool emit_ack(struct rn_channel *channel)
{
	struct rn_ack *ack;

	if (!(channel->due & BIT(RN_FRAME_ACK)))
		return true;
	ack = frame(channel, RN_FRAME_ACK, 0, sizeof(*ack));
	if (!ack)
		return false;
	ack->credit = cpu_to_le32(channel->owed);
	ack->received = cpu_to_le32(channel->received);
	channel->granted += channel->owed;
	channel->owed = 0;
	channel->due &= ~BIT(RN_FRAME_ACK);
	return true;
}

static bool emit_signals(struct rn_channel *channel)
{
	struct rn_record *signal, *next;

	list_for_each_entry_safe(signal, next, &channel->signals, node) {
		void *body = frame(channel, RN_FRAME_SIGNAL, 0, signal->head.len);

		if (!body)
			return false;
		rn_record_get(signal, 0, body, signal->head.len);
		list_del(&signal->node);
		rn_record_free(signal);
		channel->nr_signals--;
	}
	return true;
}

static bool emit_message(struct rn_channel *channel, struct rn_record *message)
{
	u8 flags = message->head.flags & RDMANODE_RECORD_RECEIPT ? RN_FRAME_RECEIPT : 0;
	struct rn_trunk *trunk = channel->slot.trunk;
	u32 left = message->head.len - channel->out_offset, len;
	struct rn_begin *begin;
	void *body;

	if (!channel->begun) {
		body = flags ? frame(channel, RN_FRAME_MESSAGE, flags, left) :
			       place_message(channel, left);
		if (body) {
			rn_record_get(message, 0, body, left);
			return true;
		}
		if (rn_trunk_room(trunk) < MIN_PART)
			return false;
		begin = frame(channel, RN_FRAME_BEGIN, 0, sizeof(*begin));
		begin->len = cpu_to_le32(left);
		channel->begun = true;
	}

	len = min(left, rn_trunk_room(trunk));
	if (!len)
		return false;
	body = frame(channel, RN_FRAME_PART, len == left ? flags : 0, len);
	rn_record_get(message, channel->out_offset, body, len);
	channel->begun = len < left;
	channel->out_offset = channel->begun ? channel->out_offset + len : 0;
	return !channel->begun;
}

static bool emit_bundle(struct rn_channel *channel, struct rn_record *bundle)
{
	while (channel->out_offset < bundle->run.size) {
		const struct rdmanode_record *head = rn_bundle_at(bundle, channel->out_offset);
		void *body = place_message(channel, head->len);

		if (!body)
			return false;
		memcpy(body, head + 1, head->len);
		channel->out_offset += RDMANODE_RECORD_SIZE(head->len);
		channel->uncredited += rn_message_cost(head->len);
	}
	channel->out_offset = 0;
	return true;
}

static bool emit_messages(struct rn_channel *channel)
{
	struct rn_record *message, *next;

	list_for_each_entry_safe(message, next, &channel->outbox, node) {
		if (!(message->run.count ? emit_bundle : emit_message)(channel, message))
			return false;
		if (!message->run.count)
			channel->uncredited += rn_message_cost(message->head.len);
		list_del(&message->node);
		rn_record_free(message);
	}
	return true;
}

static bool emit_ending(struct rn_channel *channel)
{
	u32 len = channel->farewell ? channel->farewell->len : 0;
	struct rn_close *close;

	if (channel->due & BIT(RN_FRAME_SHUTDOWN) && !single_frame(channel, RN_FRAME_SHUTDOWN, 0))
		return false;
	if (!(channel->due & BIT(RN_FRAME_CLOSE)) &&
	    !(channel->sent & channel->heard & BIT(RN_FRAME_SHUTDOWN)))
		return true;

	close = single_frame(channel, RN_FRAME_CLOSE, sizeof(*close) + len);
	if (!close)
		return false;
	close->reason = cpu_to_le32(channel->reason);
	close->received = cpu_to_le32(channel->received);
	if (len)
		memcpy(close + 1, channel->farewell->bytes, len);
	return true;
}

bool rn_channel_emit(struct rn_slot *slot)
{
	struct rn_channel *channel = rn_channel_of(slot);

	if (!(channel->sent & BIT(RN_FRAME_CLOSE)) &&
	    !(emit_greeting(channel) && emit_ack(channel) && emit_signals(channel) &&
	      emit_messages(channel) && emit_ending(channel)))
		return true;
	rn_channel_settle(channel);
	return false;
}
