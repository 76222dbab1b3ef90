// SPDX-License-Identifier: GPL-2.0-only
/* The slow path of a trunk: its handshake, its clock and its end. */
#include "base/module.h"
#include "base/status.h"
#include "base/trace.h"
#include "trunk/trunk.h"

#define BEATS_PER_TIMEOUT 20

/* Set when the module unloads: each trunk then goes as soon as it has nothing left to deliver. */
bool rn_trunks_closing;

void rn_trunk_fail(struct rn_trunk *trunk, int err, int transport)
{
	enum rdmanode_phase phase = trunk->state == RN_TRUNK_DIALLING ? RDMANODE_PHASE_CONNECT :
									RDMANODE_PHASE_NONE;
	struct rdmanode_status status = rn_status(err, phase, &trunk->peer);

	lockdep_assert_held(&trunk->lock);
	if (trunk->state == RN_TRUNK_DOWN)
		return;
	trace_rdmanode_trunk(trunk, &trunk->peer, "down", -err);
	status.transport = transport;
	WRITE_ONCE(trunk->state, RN_TRUNK_DOWN);
	trunk->may_send = false;
	trunk->out = NULL;
	while (!list_empty(&trunk->attached))
		trunk->user->fail(list_first_entry(&trunk->attached, struct rn_slot, attached),
				  &status);
	if (trunk->link)
		trunk->link->ops->close(trunk->link);
	trunk->link = NULL;
}

/* Nothing is attached, and nothing that was accepted is still on this side. */
static bool is_idle(const struct rn_trunk *trunk)
{
	return list_empty(&trunk->attached) && xa_empty(&trunk->slots) && !trunk->nr_refusals &&
	       (!trunk->out || trunk->out_len == sizeof(struct rn_buffer_head));
}

/* Time is counted in ticks, so a pause of this machine is not blamed on the peer. */
static int advance_clock(struct rn_trunk *trunk)
{
	u32 timeout_ms = le32_to_cpu(trunk->hello.peer_timeout_ms);

	trunk->silent_ms += trunk->tick_ms;
	/* An outage of just under the timeout may start before a beat and end after a retry. */
	if (trunk->silent_ms > timeout_ms + trunk->link->recovery_ms + 2 * trunk->tick_ms)
		return -EHOSTDOWN;

	trunk->idle_ms = is_idle(trunk) ? trunk->idle_ms + trunk->tick_ms : 0;
	if (trunk->idle_ms > trunk->idle_limit_ms)
		return -ECONNRESET;

	if (READ_ONCE(rn_trunks_closing)) {
		trunk->closing_ms += trunk->tick_ms;
		if ((is_idle(trunk) && (!trunk->in_flight || trunk->credits == trunk->depth)) ||
		    trunk->closing_ms > timeout_ms)
			return -ECONNRESET;
	}
	return 0;
}

static void tick(struct work_struct *work)
{
	struct rn_trunk *trunk = container_of(work, struct rn_trunk, tick.work);
	int err;

	spin_lock_bh(&trunk->lock);
	if (trunk->state == RN_TRUNK_UP) {
		err = advance_clock(trunk);
		if (err) {
			rn_trunk_fail(trunk, err, 0);
		} else {
			trunk->beat = true;
			rn_trunk_flush(trunk);
			queue_delayed_work(rn_wq, &trunk->tick, msecs_to_jiffies(trunk->tick_ms));
		}
	}
	spin_unlock_bh(&trunk->lock);
}

/* Settles the terms with a peer whose hello has passed rn_hello_check(). */
void rn_trunk_greet(struct rn_trunk *trunk, const struct rn_hello *theirs)
{
	const struct rn_hello *ours = &trunk->hello;
	u32 timeout_ms = le32_to_cpu(ours->peer_timeout_ms);
	u32 idle_ms = le32_to_cpu(ours->idle_timeout_ms);

	lockdep_assert_held(&trunk->lock);
	trace_rdmanode_trunk(trunk, &trunk->peer, "up", 0);
	trunk->out_size = round_down(min_t(u32, RN_LINK_BUFFER, le32_to_cpu(theirs->buffer_size)),
				     RN_FRAME_ALIGN);
	trunk->depth = le16_to_cpu(theirs->depth);
	trunk->credits = trunk->depth;
	trunk->nr_slots = min(le32_to_cpu(ours->slots), le32_to_cpu(theirs->slots));
	trunk->tick_ms = min(timeout_ms, le32_to_cpu(theirs->peer_timeout_ms)) / BEATS_PER_TIMEOUT;

	/* Only the dialler knows that no open is on its way, so it must be the one to hang up. */
	if (trunk->dialler)
		trunk->idle_limit_ms = min(idle_ms, le32_to_cpu(theirs->idle_timeout_ms));
	else
		trunk->idle_limit_ms = 2 * (idle_ms + timeout_ms);

	/* iWARP lets the acceptor send only after it has received. */
	trunk->may_send = trunk->dialler;
	trunk->beat = trunk->dialler;
	WRITE_ONCE(trunk->state, RN_TRUNK_UP);
	queue_delayed_work(rn_wq, &trunk->tick, msecs_to_jiffies(trunk->tick_ms));
	rn_trunk_pump(trunk);
}

void rn_trunk_init(struct rn_trunk *trunk)
{
	kref_init(&trunk->ref);
	spin_lock_init(&trunk->lock);
	xa_init_flags(&trunk->slots, XA_FLAGS_ALLOC);
	INIT_LIST_HEAD(&trunk->attached);
	INIT_LIST_HEAD(&trunk->turns);
	INIT_LIST_HEAD(&trunk->later);
	INIT_LIST_HEAD(&trunk->held);
	INIT_DELAYED_WORK(&trunk->tick, tick);
	rn_hello_fill(&trunk->hello);
}
