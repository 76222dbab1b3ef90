// SPDX-License-Identifier: GPL-2.0-only
/*
 * Opens that came a moment before their server, as those of a job's ranks do. Waiting here spares
 * them a refusal and a pause. It is only ever an economy, so whatever does not fit is refused.
 */
#include <linux/slab.h>

#include "base/module.h"
#include "trunk/trunk.h"

#define WAIT_MS 50
/* Nobody pays for the copies, so together they take 2 MiB at most. */
#define MAX_WAITING 4096
#define MAX_BODY 384

struct waiting {
	struct list_head node;
	struct rn_trunk *trunk;
	void *ticket; /* the value in its slot, until the dialler gives up */
	u8 frame[] __aligned(RN_FRAME_ALIGN);
};

static void call_all(struct work_struct *work);

static DECLARE_DELAYED_WORK(call, call_all);
static DEFINE_SPINLOCK(lobby_lock);
static LIST_HEAD(lobby);
static atomic_long_t tickets;
static atomic_t nr_waiting;

static void leave(struct waiting *waiting)
{
	kfree(waiting);
	atomic_dec(&nr_waiting);
}

/* Keeps a copy of the open, and its slot, or returns false. */
bool rn_lobby_enter(struct rn_trunk *trunk, const struct rn_frame *frame)
{
	u32 len = le16_to_cpu(frame->len), size = sizeof(*frame) + len;
	struct waiting *waiting = NULL;

	lockdep_assert_held(&trunk->lock);
	if (atomic_inc_return(&nr_waiting) <= MAX_WAITING && len <= MAX_BODY)
		waiting = kmalloc(struct_size(waiting, frame, size), RN_SLOT_GFP);
	if (!waiting) {
		leave(NULL);
		return false;
	}
	memcpy(waiting->frame, frame, size);
	waiting->trunk = trunk;
	waiting->ticket = xa_mk_value(atomic_long_inc_return(&tickets) & LONG_MAX);
	if (xa_insert(&trunk->slots, le32_to_cpu(frame->slot), waiting->ticket, RN_SLOT_GFP)) {
		leave(waiting);
		return false;
	}

	kref_get(&trunk->ref);
	spin_lock(&lobby_lock);
	list_add_tail(&waiting->node, &lobby);
	spin_unlock(&lobby_lock);
	queue_delayed_work(rn_wq, &call, msecs_to_jiffies(WAIT_MS));
	return true;
}

/* Their refusals leave with the next flush. */
static void call_one(struct waiting *waiting)
{
	const struct rn_frame *frame = (const void *)waiting->frame;
	struct rn_trunk *trunk = waiting->trunk;
	u32 id = le32_to_cpu(frame->slot);

	spin_lock_bh(&trunk->lock);
	if (trunk->state == RN_TRUNK_UP && xa_load(&trunk->slots, id) == waiting->ticket) {
		xa_erase(&trunk->slots, id);
		if (rn_trunk_take_open(trunk, frame, false))
			rn_trunk_fail(trunk, -EPROTO, 0);
	}
	spin_unlock_bh(&trunk->lock);
	rn_trunk_hold(trunk);
	rn_trunk_put(trunk);
}

static void call_all(struct work_struct *work)
{
	struct waiting *waiting, *next;
	LIST_HEAD(all);

	spin_lock_bh(&lobby_lock);
	list_splice_init(&lobby, &all);
	spin_unlock_bh(&lobby_lock);
	list_for_each_entry_safe(waiting, next, &all, node) {
		call_one(waiting);
		leave(waiting);
		cond_resched();
	}
	rn_trunk_flush_soon();
}

/* A server has come. Each open now finds its own, or is refused. */
void rn_lobby_call(void)
{
	if (atomic_read(&nr_waiting))
		mod_delayed_work(rn_wq, &call, 0);
}

/* Calls them all now and waits for that, after which the lobby holds none of their trunks. */
void rn_lobby_empty(void)
{
	flush_delayed_work(&call);
}
