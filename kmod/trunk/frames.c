// SPDX-License-Identifier: GPL-2.0-only
/* The fast path of a trunk: slots, frames in and out, link credits and coalescing. */
#include <linux/nospec.h>

#include "trunk/trunk.h"

/* So that credits never answer credits, they go alone only once this many are owed. */
#define CREDIT_BATCH (RN_LINK_DEPTH / 2)

/* Puts a slot on the trunk, as yet without a number. */
void rn_trunk_enlist(struct rn_trunk *trunk, struct rn_slot *slot)
{
	lockdep_assert_held(&trunk->lock);
	kref_get(&trunk->ref);
	slot->trunk = trunk;
	slot->id = RN_NO_SLOT;
	INIT_LIST_HEAD(&slot->turn);
	list_add_tail(&slot->attached, &trunk->attached);
	trunk->nr_attached++;
}

/* The dialler numbers a slot when it is about to send the open. */
int rn_trunk_number(struct rn_slot *slot)
{
	struct rn_trunk *trunk = slot->trunk;
	u32 id;
	int err = xa_alloc(&trunk->slots, &id, slot, XA_LIMIT(0, trunk->nr_slots - 1), RN_SLOT_GFP);

	if (err)
		return err == -EBUSY ? -ENOSPC : err;
	slot->id = id;
	return 0;
}

/* The acceptor takes the number that the open came with. */
int rn_trunk_bind(struct rn_trunk *trunk, struct rn_slot *slot, u32 id)
{
	int err = xa_insert(&trunk->slots, id, slot, RN_SLOT_GFP);

	if (err)
		return err;
	rn_trunk_enlist(trunk, slot);
	slot->id = id;
	return 0;
}

/* The dialler keeps the number out of use until the peer's close has come. */
void rn_trunk_detach(struct rn_slot *slot, bool peer_closed)
{
	struct rn_trunk *trunk = slot->trunk;

	lockdep_assert_held(&trunk->lock);
	list_del_init(&slot->attached);
	trunk->nr_attached--;
	list_del_init(&slot->turn);
	trunk->idle_ms = 0;
	if (slot->id == RN_NO_SLOT)
		return;
	if (peer_closed || !trunk->dialler)
		xa_erase(&trunk->slots, slot->id);
	else /* replaces an entry, so it allocates nothing */
		xa_store(&trunk->slots, slot->id, xa_mk_value(0), RN_SLOT_GFP);
}

/* The slot has something to send. The caller pumps, unless a frame is being received. */
void rn_trunk_want_turn(struct rn_slot *slot)
{
	lockdep_assert_held(&slot->trunk->lock);
	if ((list_empty(&slot->turn) || slot->held) && !list_empty(&slot->attached))
		list_move_tail(&slot->turn, &slot->trunk->turns);
	slot->held = false;
}

/* Puts off the slot's turn until a flush. The caller then calls rn_trunk_hold(). */
void rn_trunk_put_off(struct rn_slot *slot)
{
	lockdep_assert_held(&slot->trunk->lock);
	if (list_empty(&slot->turn))
		return;
	list_move_tail(&slot->turn, &slot->trunk->later);
	slot->held = true;
}

/* Adds a frame to the buffer and returns its body to be filled, or NULL if it does not fit. */
void *rn_trunk_frame(struct rn_trunk *trunk, u32 id, enum rn_frame_type type, u8 flags, u32 len)
{
	struct rn_frame *frame = trunk->out + trunk->out_len;

	if (rn_frame_size(len) > trunk->out_size - trunk->out_len)
		return NULL;
	trunk->out_len += rn_frame_size(len);
	/* The padding. With no body this is the header, which is written next. */
	memset(trunk->out + trunk->out_len - RN_FRAME_ALIGN, 0, RN_FRAME_ALIGN);
	trunk->last = frame;
	frame->slot = cpu_to_le32(id);
	frame->type = type;
	frame->flags = flags;
	frame->len = cpu_to_le16(len);
	return frame->body;
}

/* Adds @len bytes to the body of the buffer's last frame, as rn_trunk_frame() adds a frame. */
void *rn_trunk_extend(struct rn_trunk *trunk, u32 len)
{
	u32 old = le16_to_cpu(trunk->last->len);
	u32 growth = rn_frame_size(old + len) - rn_frame_size(old);

	if (growth > trunk->out_size - trunk->out_len)
		return NULL;
	trunk->out_len += growth;
	if (growth)
		memset(trunk->out + trunk->out_len - RN_FRAME_ALIGN, 0, RN_FRAME_ALIGN);
	trunk->last->len = cpu_to_le16(old + len);
	return trunk->last->body + old;
}

/* Both of these return true if the buffer is full. */
static bool emit_refusals(struct rn_trunk *trunk)
{
	while (trunk->nr_refusals) {
		u8 *reason = memchr_inv(trunk->refusals + trunk->first_refusal, 0,
					trunk->nr_slots - trunk->first_refusal);
		struct rn_close *close;

		trunk->first_refusal = reason - trunk->refusals;
		close = rn_trunk_frame(trunk, trunk->first_refusal, RN_FRAME_CLOSE, 0,
				       sizeof(*close));
		if (!close)
			return true;
		*close = (struct rn_close){ .reason = cpu_to_le32(*reason) };
		*reason = 0;
		trunk->nr_refusals--;
	}
	return false;
}

static bool emit_turns(struct rn_trunk *trunk)
{
	while (!list_empty(&trunk->turns)) {
		struct rn_slot *slot = list_first_entry(&trunk->turns, struct rn_slot, turn);

		list_del_init(&slot->turn);
		if (trunk->user->emit(slot)) {
			rn_trunk_want_turn(slot);
			return true;
		}
	}
	return false;
}

static bool should_send(const struct rn_trunk *trunk, bool full)
{
	/* The last credit is kept for returning credits, so two full ends recover. */
	if (trunk->owed >= CREDIT_BATCH)
		return trunk->credits;
	if (trunk->credits <= 1)
		return false;
	/* While the link is busy, frames gather; the next completion sends them. */
	return full ||
	       (!trunk->awaited && (trunk->beat || trunk->out_len > sizeof(struct rn_buffer_head)));
}

/*
 * With every credit back, all that was sent has arrived, and this buffer is alone on the link:
 * a request or an answer. Hearing of its completion would cost a wake-up and tell nothing. The
 * same holds for a @batch that follows one other, as its sender has done the gathering.
 */
static bool may_be_quiet(const struct rn_trunk *trunk, bool batch)
{
	return trunk->credits + batch >= trunk->depth && trunk->out_len <= RN_LINK_QUIET &&
	       !trunk->beat && trunk->in_flight < RN_LINK_SENDS - 1;
}

/* Whether there is a buffer to add frames to. */
bool rn_trunk_has_buffer(struct rn_trunk *trunk)
{
	lockdep_assert_held(&trunk->lock);
	if (!trunk->out && trunk->may_send && trunk->in_flight < RN_LINK_SENDS &&
	    trunk->awaited < RN_LINK_AWAITED) {
		trunk->out = trunk->link->ops->buffer(trunk->link);
		trunk->out_len = sizeof(struct rn_buffer_head);
		trunk->last = NULL;
	}
	return trunk->out;
}

static void pump(struct rn_trunk *trunk, bool batch)
{
	while (rn_trunk_has_buffer(trunk)) {
		struct rn_buffer_head *head;
		bool quiet;

		if (!should_send(trunk, emit_refusals(trunk) || emit_turns(trunk)))
			break;

		head = trunk->out;
		*head = (struct rn_buffer_head){ .credits = cpu_to_le16(trunk->owed) };
		quiet = may_be_quiet(trunk, batch);
		rn_trunk_note_buffer(trunk, true, trunk->out, trunk->out_len);
		trunk->link->ops->send(trunk->link, trunk->out_len, quiet);
		trunk->awaited += !quiet;
		trunk->out = NULL;
		trunk->owed = 0;
		trunk->beat = false;
		trunk->stalls += --trunk->credits == 1;
		trunk->in_flight++;
	}
}

void rn_trunk_pump(struct rn_trunk *trunk)
{
	pump(trunk, false);
}

void rn_trunk_flush(struct rn_trunk *trunk)
{
	list_splice_tail_init(&trunk->later, &trunk->turns);
	pump(trunk, true);
}

static void refuse(struct rn_trunk *trunk, u32 id, int err)
{
	trunk->refusals[id] = rn_reason(err);
	trunk->first_refusal = trunk->nr_refusals++ ? min(trunk->first_refusal, id) : id;
}

/* Its slot is in range, and free. Returns -EPROTO or 0. */
int rn_trunk_take_open(struct rn_trunk *trunk, const struct rn_frame *frame, bool may_wait)
{
	u32 id = array_index_nospec(le32_to_cpu(frame->slot), trunk->nr_slots);
	int err;

	if (trunk->dialler || trunk->refusals[id])
		return -EPROTO;
	trunk->idle_ms = 0;
	err = trunk->user->open(trunk, frame);
	if (err == -EAGAIN)
		err = may_wait && rn_lobby_enter(trunk, frame) ? 0 : -ENOENT;
	if (!err || err == -EPROTO)
		return err;
	refuse(trunk, id, err);
	return 0;
}

static int receive_frame(struct rn_trunk *trunk, const struct rn_frame *frame, u32 after)
{
	u32 id = le32_to_cpu(frame->slot);
	void *slot;

	if (id >= trunk->nr_slots || frame->type < RN_FRAME_OPEN || frame->type > RN_FRAME_ALIKE)
		return -EPROTO;
	id = array_index_nospec(id, trunk->nr_slots);
	slot = xa_load(&trunk->slots, id);

	if (frame->type == RN_FRAME_OPEN)
		return slot ? -EPROTO : rn_trunk_take_open(trunk, frame, true);
	/* The acceptor forgets a slot when it has sent its close; frames may still cross that. */
	if (!slot)
		return trunk->dialler ? -EPROTO : 0;
	if (!xa_is_value(slot))
		return trunk->user->receive(slot, frame, after);
	if (frame->type != RN_FRAME_CLOSE)
		return 0;
	xa_erase(&trunk->slots, id);
	if (!trunk->dialler)
		refuse(trunk, id, -ENOENT);
	return 0;
}

static int receive_buffer(struct rn_trunk *trunk, const void *buffer, u32 len)
{
	const struct rn_buffer_head *head = buffer;

	if (len < sizeof(*head) || !IS_ALIGNED(len, RN_FRAME_ALIGN))
		return -EPROTO;
	trunk->credits += le16_to_cpu(head->credits);
	if (trunk->credits > trunk->depth || ++trunk->owed > RN_LINK_DEPTH)
		return -EPROTO;

	for (u32 at = sizeof(*head); at < len;) {
		const struct rn_frame *frame = buffer + at;
		int more;

		at += rn_frame_size(le16_to_cpu(frame->len));
		more = at > len ? -EPROTO : receive_frame(trunk, frame, len - at);
		if (more < 0)
			return -EPROTO;
		at += more;
	}
	return 0;
}

void rn_trunk_received(void *context, const void *buffer, u32 len)
{
	struct rn_trunk *trunk = context;

	spin_lock_bh(&trunk->lock);
	if (trunk->state != RN_TRUNK_DOWN) {
		rn_trunk_note_buffer(trunk, false, buffer, len);
		trunk->silent_ms = 0;
		trunk->may_send = true;
		if (trunk->state == RN_TRUNK_DIALLING || receive_buffer(trunk, buffer, len))
			rn_trunk_fail(trunk, -EPROTO, 0);
		rn_trunk_pump(trunk);
	}
	spin_unlock_bh(&trunk->lock);
}

void rn_trunk_sent(void *context, u32 count)
{
	struct rn_trunk *trunk = context;

	spin_lock_bh(&trunk->lock);
	trunk->in_flight -= count;
	trunk->awaited--;
	rn_trunk_pump(trunk);
	spin_unlock_bh(&trunk->lock);
}
