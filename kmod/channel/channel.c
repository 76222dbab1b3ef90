// SPDX-License-Identifier: GPL-2.0-only
/* The life of a channel: open, accept, shutdown and the end. */
#include <linux/slab.h>

#include "base/module.h"
#include "base/status.h"
#include "base/trace.h"
#include "channel/internal.h"

/* Signals wait only for the link. This many mean a peer that keeps asking and never reads it. */
#define MAX_SIGNALS (2 * RDMANODE_MAX_BACKLOG)

/* kmalloc() would round a channel up to nearly twice its size. */
static struct kmem_cache *channels;

int rn_channel_init(void)
{
	channels = KMEM_CACHE(rn_channel, SLAB_ACCOUNT);
	return channels ? 0 : -ENOMEM;
}

void rn_channel_exit(void)
{
	kmem_cache_destroy(channels);
}

/* With room for two of the largest message, credit can come back in batches and never stall. */
bool rn_terms_valid(const struct rn_terms *terms)
{
	return terms->max_message <= RDMANODE_MAX_MESSAGE && terms->window <= RDMANODE_MAX_WINDOW &&
	       terms->window >= 2 * rn_message_cost(terms->max_message);
}

/* Terms from what a program asked for. Zero means the default; a small window is raised. */
int rn_terms_make(struct rn_terms *terms, u32 max_message, u32 window)
{
	terms->max_message = max_message ?: RDMANODE_DEFAULT_MESSAGE;
	terms->window =
		max(window ?: RDMANODE_DEFAULT_WINDOW, 2 * rn_message_cost(terms->max_message));
	return rn_terms_valid(terms) ? 0 : -ERANGE;
}

/* The lesser of two valid terms is valid. */
void rn_terms_limit(struct rn_terms *terms, const struct rn_terms *limit)
{
	terms->max_message = min(terms->max_message, limit->max_message);
	terms->window = min(terms->window, limit->window);
}

int rn_name_make(struct rn_name *name, enum rn_space space, const void *bytes, u32 len)
{
	if (len > sizeof(name->bytes))
		return -ENAMETOOLONG;
	if (!len)
		return -EINVAL;
	name->space = space;
	name->len = len;
	memcpy(name->bytes, bytes, len);
	return 0;
}

/* A body with @head bytes for the caller to fill, and then @data. */
static struct rn_body *make_body(struct rn_owner *owner, u32 head, sockptr_t data, u32 len)
{
	struct rn_body *body = rn_owner_alloc(owner, sizeof(*body) + head + len, GFP_KERNEL);

	if (!body)
		return ERR_PTR(-ENOMEM);
	body->len = head + len;
	if (!len || !copy_from_sockptr(body->bytes + head, data, len))
		return body;
	kfree(body);
	return ERR_PTR(-EFAULT);
}

static void free_channel(struct kref *ref)
{
	struct rn_channel *channel = container_of(ref, struct rn_channel, ref);

	rn_record_free_all(&channel->outbox);
	rn_record_free_all(&channel->signals);
	kfree(channel->greeting);
	kfree(channel->farewell);
	if (channel->slot.trunk)
		rn_trunk_put(channel->slot.trunk);
	rn_owner_uncharge(channel->owner, RDMANODE_QUOTA_CHANNELS);
	kmem_cache_free(channels, channel);
}

void rn_channel_put(struct rn_channel *channel)
{
	kref_put(&channel->ref, free_channel);
}

static enum rdmanode_phase phase_of(const struct rn_channel *channel)
{
	if (channel->state == RN_CHANNEL_OPENING)
		return RDMANODE_PHASE_OPEN;
	if (channel->state == RN_CHANNEL_REQUESTED)
		return RDMANODE_PHASE_ACCEPT;
	return channel->shut ? RDMANODE_PHASE_SHUTDOWN : RDMANODE_PHASE_ESTABLISHED;
}

/* Gives the user its last reports. What was accepted for sending stays in the outbox. */
static void finish(struct rn_channel *channel, const struct rdmanode_status *status,
		   const void *data, u32 len)
{
	struct rn_record *receipt, *next;

	lockdep_assert_held(&channel->slot.trunk->lock);
	if (channel->state == RN_CHANNEL_ENDED)
		return;
	trace_rdmanode_channel(channel, &channel->peer, "ended", status->error);
	WRITE_ONCE(channel->state, RN_CHANNEL_ENDED);
	rn_record_free(channel->partial);
	channel->partial = NULL;
	if (!channel->ops) {
		rn_record_free_all(&channel->receipts);
		return;
	}

	list_for_each_entry_safe(receipt, next, &channel->receipts, node) {
		list_del(&receipt->node);
		receipt->head.flags = RDMANODE_RECORD_FAILED;
		channel->ops->deliver(channel, receipt);
	}
	channel->ops->ended(channel, status, data, len);
}

void rn_channel_end(struct rn_channel *channel, int err, const void *data, u32 len)
{
	struct rdmanode_status status = rn_status(err, phase_of(channel), &channel->peer);

	finish(channel, &status, data, len);
}

static void detach(struct rn_channel *channel)
{
	rn_trunk_detach(&channel->slot, channel->heard & BIT(RN_FRAME_CLOSE));
	rn_channel_put(channel);
}

/*
 * Leaves the trunk, which may free the channel, once nothing more is to be sent or learned. An
 * open that never left needs no close.
 */
void rn_channel_settle(struct rn_channel *channel)
{
	if (channel->state == RN_CHANNEL_ENDED && !list_empty(&channel->slot.attached) &&
	    (channel->sent & BIT(RN_FRAME_CLOSE) || channel->slot.id == RN_NO_SLOT))
		detach(channel);
}

/* Ends the channel from this side, and tells the peer @reason. */
static void hang_up(struct rn_channel *channel, int err, enum rn_reason reason)
{
	if (channel->state == RN_CHANNEL_ENDED)
		return;
	channel->reason = reason;
	rn_channel_end(channel, err, NULL, 0);
	rn_channel_owe(channel, RN_FRAME_CLOSE);
}

void rn_channel_abort(struct rn_channel *channel, int err)
{
	hang_up(channel, err, err == -ETIMEDOUT ? RN_REASON_GONE : rn_reason(err));
}

static void trunk_failed(struct rn_slot *slot, const struct rdmanode_status *cause)
{
	struct rn_channel *channel = rn_channel_of(slot);
	struct rdmanode_status status = *cause;

	status.peer = channel->peer;
	status.phase = status.phase ?: phase_of(channel);
	finish(channel, &status, NULL, 0);
	rn_record_free_all(&channel->outbox);
	detach(channel);
}

const struct rn_trunk_user rn_channel_trunk_user = {
	.open = rn_server_open,
	.receive = rn_channel_receive,
	.emit = rn_channel_emit,
	.fail = trunk_failed,
};

static void lock(struct rn_channel *channel) __acquires(&channel->slot.trunk->lock)
{
	spin_lock_bh(&channel->slot.trunk->lock);
}

/* Sends what the caller has made due. The caller holds a reference. */
static void unlock(struct rn_channel *channel) __releases(&channel->slot.trunk->lock)
{
	rn_channel_settle(channel);
	rn_trunk_pump(channel->slot.trunk);
	spin_unlock_bh(&channel->slot.trunk->lock);
}

/* Or, with @more, leaves that to a flush, or to the channel's next frame. */
static void unlock_more(struct rn_channel *channel, bool more)
	__releases(&channel->slot.trunk->lock)
{
	if (!more) {
		unlock(channel);
		return;
	}
	rn_trunk_put_off(&channel->slot);
	spin_unlock_bh(&channel->slot.trunk->lock);
	rn_trunk_hold(channel->slot.trunk);
}

static void check_deadline(struct timer_list *timer)
{
	struct rn_channel *channel = from_timer(channel, timer, timer);

	lock(channel);
	if (channel->timed && time_before(jiffies, channel->deadline))
		mod_timer(timer, jiffies + rn_towards(channel->deadline));
	else if (channel->timed)
		rn_channel_abort(channel, -ETIMEDOUT);
	unlock(channel);
}

static void set_deadline(struct rn_channel *channel, s32 timeout_ms)
{
	channel->timed = timeout_ms >= 0;
	channel->deadline = jiffies + rn_timeout(timeout_ms);
	if (channel->timed)
		mod_timer(&channel->timer, jiffies + rn_towards(channel->deadline));
}

/* The result has the user's reference alone. */
struct rn_channel *rn_channel_create(struct rn_owner *owner, gfp_t gfp)
{
	struct rn_channel *channel;
	int err = rn_owner_charge(owner, RDMANODE_QUOTA_CHANNELS);

	if (err)
		return ERR_PTR(err);
	channel = rn_owner_cache_alloc(owner, channels, gfp);
	if (!channel) {
		rn_owner_uncharge(owner, RDMANODE_QUOTA_CHANNELS);
		return ERR_PTR(-ENOMEM);
	}
	kref_init(&channel->ref);
	channel->owner = owner;
	INIT_LIST_HEAD(&channel->outbox);
	INIT_LIST_HEAD(&channel->signals);
	INIT_LIST_HEAD(&channel->receipts);
	timer_setup(&channel->timer, check_deadline, 0);
	return channel;
}

/* The terms are agreed. */
void rn_channel_start(struct rn_channel *channel)
{
	channel->timed = false;
	del_timer(&channel->timer);
	trace_rdmanode_channel(channel, &channel->peer, "open", 0);
	channel->blocked = false;
	channel->granted = channel->terms.window;
	WRITE_ONCE(channel->credit, channel->terms.window);
	/* rn_channel_room() reads the terms without the lock. */
	smp_store_release(&channel->state, RN_CHANNEL_OPEN);
}

static struct rn_body *make_open(struct rn_owner *owner, const struct rn_open_args *args,
				 bool local)
{
	struct rn_open open = {
		.max_message = cpu_to_le32(args->terms.max_message),
		.window = cpu_to_le32(args->terms.window),
		.uid = cpu_to_le32(args->uid),
		.space = args->name.space,
		.name_len = args->name.len,
		.addressed = local,
	};
	const struct rdmanode_addr *from = rn_addr_is_any(&args->local) ? &args->host :
									  &args->local;
	u32 named = sizeof(open) + open.name_len;
	struct rn_body *body = make_body(owner, named + (local ? sizeof(struct rn_ends) : 0),
					 args->data, args->len);
	struct rn_ends *ends;

	if (IS_ERR(body))
		return body;
	memcpy(body->bytes, &open, sizeof(open));
	memcpy(body->bytes + sizeof(open), args->name.bytes, open.name_len);
	if (local) {
		ends = (void *)body->bytes + named;
		memcpy(ends->from, from->ip, sizeof(ends->from));
		memcpy(ends->to, args->host.ip, sizeof(ends->to));
	}
	return body;
}

struct rn_channel *rn_channel_open(struct rn_owner *owner, const struct rn_open_args *args)
{
	bool local = rn_addr_is_local(owner->net, &args->host);
	bool bound = !rn_addr_is_any(&args->local);
	struct rn_channel *channel;
	struct rn_body *greeting;
	int err;

	if (bound && !rn_addr_is_local(owner->net, &args->local))
		return ERR_PTR(-EADDRNOTAVAIL);
	greeting = make_open(owner, args, local);
	if (IS_ERR(greeting))
		return ERR_CAST(greeting);
	channel = rn_channel_create(owner, GFP_KERNEL);
	if (IS_ERR(channel)) {
		kfree(greeting);
		return channel;
	}
	channel->ops = args->ops;
	channel->context = args->context;
	channel->peer = args->host;
	channel->terms = args->terms;
	trace_rdmanode_channel(channel, &channel->peer, "opening", 0);
	channel->greeting = greeting;
	rn_channel_get(channel);
	/* All of this host's own addresses share one trunk. */
	err = rn_trunk_attach(&channel->slot, owner, bound && !local ? &args->local : &rn_addr_any6,
			      local ? &rn_addr_loopback : &args->host, &rn_channel_trunk_user);
	if (err) {
		free_channel(&channel->ref);
		return ERR_PTR(err);
	}

	lock(channel);
	set_deadline(channel, args->timeout_ms);
	rn_channel_owe(channel, RN_FRAME_OPEN);
	unlock_more(channel, args->more);
	return channel;
}

static int expect(const struct rn_channel *channel, enum rn_channel_state state)
{
	if (channel->state == RN_CHANNEL_ENDED)
		return -EPIPE;
	return channel->state == state ? 0 : -EBADFD;
}

int rn_channel_check_open(struct rn_channel *channel)
{
	int err;

	lock(channel);
	err = expect(channel, RN_CHANNEL_OPEN);
	spin_unlock_bh(&channel->slot.trunk->lock);
	return err;
}

int rn_channel_lower_terms(struct rn_channel *channel, u32 max_message, u32 window)
{
	struct rn_terms limit;
	int err;

	lock(channel);
	err = expect(channel, RN_CHANNEL_REQUESTED);
	if (!err)
		err = rn_terms_make(&limit, min_not_zero(max_message, channel->terms.max_message),
				    min_not_zero(window, channel->terms.window));
	if (!err)
		rn_terms_limit(&channel->terms, &limit);
	spin_unlock_bh(&channel->slot.trunk->lock);
	return err == -EBADFD ? -EALREADY : err;
}

/* Adds its counters to those that are there. */
void rn_channel_describe(struct rn_channel *channel, struct rdmanode_info *info)
{
	static const enum rdmanode_state states[] = {
		[RN_CHANNEL_OPENING] = RDMANODE_STATE_CONNECTING,
		[RN_CHANNEL_REQUESTED] = RDMANODE_STATE_REQUESTED,
		[RN_CHANNEL_OPEN] = RDMANODE_STATE_OPEN,
		[RN_CHANNEL_ENDED] = RDMANODE_STATE_ENDED,
	};
	const struct rn_link_path *path = &channel->slot.trunk->path;

	lock(channel);
	info->state = states[channel->state];
	info->trunk = list_empty(&channel->slot.attached) ? 0 : channel->slot.trunk->id;
	info->peer = channel->peer;
	info->max_message = channel->terms.max_message;
	info->window = channel->terms.window;
	if (channel->slot.id != RN_NO_SLOT) {
		info->local = path->local;
		info->device = path->device.device;
		info->port = path->device.port;
	}
	if (channel->state == RN_CHANNEL_OPEN) {
		if (channel->shut)
			info->state = RDMANODE_STATE_CLOSING;
		info->unread += channel->terms.window - channel->granted - channel->owed;
		info->unsent += channel->terms.window - channel->credit - channel->uncredited;
	}
	info->sent_messages += channel->accepted;
	info->sent_bytes += channel->accepted_bytes;
	info->received_messages += channel->received;
	info->received_bytes += channel->received_bytes;
	info->stalls += channel->stalls;
	spin_unlock_bh(&channel->slot.trunk->lock);
}

int rn_channel_accept(struct rn_channel *channel, sockptr_t data, u32 len, bool more)
{
	struct rn_accept accept = {
		.max_message = cpu_to_le32(channel->terms.max_message),
		.window = cpu_to_le32(channel->terms.window),
		.uid = cpu_to_le32(channel->uid),
	};
	struct rn_body *body = make_body(channel->owner, sizeof(accept), data, len);
	int err;

	if (IS_ERR(body))
		return PTR_ERR(body);
	memcpy(body->bytes, &accept, sizeof(accept));

	lock(channel);
	err = expect(channel, RN_CHANNEL_REQUESTED);
	if (!err) {
		swap(channel->greeting, body);
		rn_channel_start(channel);
		rn_channel_owe(channel, RN_FRAME_ACCEPT);
		channel->ops->writable(channel);
	}
	unlock_more(channel, more && !err);
	kfree(body);
	return err;
}

int rn_channel_reject(struct rn_channel *channel, sockptr_t data, u32 len)
{
	struct rn_body *body = make_body(channel->owner, 0, data, len);
	int err;

	if (IS_ERR(body))
		return PTR_ERR(body);

	lock(channel);
	err = expect(channel, RN_CHANNEL_REQUESTED);
	if (!err) {
		swap(channel->farewell, body);
		hang_up(channel, 0, RN_REASON_REJECTED);
	}
	unlock(channel);
	kfree(body);
	return err;
}

/* Takes over @signal. Losing one would leave the peer waiting, so that ends the channel. */
static int queue_signal(struct rn_channel *channel, struct rn_record *signal)
{
	int err = channel->state == RN_CHANNEL_OPEN ? 0 : -ECONNRESET;

	if (!err) {
		err = !signal || channel->nr_signals >= MAX_SIGNALS ?
			      -ENOMEM :
			      rn_owner_may_queue(channel->owner);
		if (err) {
			rn_record_free_all(&channel->signals);
			rn_channel_abort(channel, err);
		}
	}
	if (err) {
		rn_record_free(signal);
		return err;
	}
	list_add_tail(&signal->node, &channel->signals);
	channel->nr_signals++;
	return 0;
}

static struct rn_record *make_signal(struct rn_channel *channel, const void *head, u32 head_len,
				     const void *rest, u32 len, gfp_t gfp)
{
	struct rn_record *signal = rn_record_create(channel->owner, 0, head_len + len, gfp);

	if (signal) {
		rn_record_put(signal, 0, head, head_len);
		rn_record_put(signal, head_len, rest, len);
	}
	return signal;
}

/* Sends a few bytes to the peer's signal callback, ahead of any messages that wait. */
int rn_channel_signal(struct rn_channel *channel, const void *head, u32 head_len, const void *rest,
		      u32 len, bool more)
{
	struct rn_record *signal = make_signal(channel, head, head_len, rest, len, GFP_KERNEL);
	int err;

	lock(channel);
	/* A turn that is already due to something else must not be put off. */
	more = more && (list_empty(&channel->slot.turn) || channel->slot.held);
	err = queue_signal(channel, signal);
	rn_trunk_want_turn(&channel->slot);
	unlock_more(channel, more && !err);
	return err;
}

void rn_channel_signal_back(struct rn_channel *channel, const void *body, u32 len)
{
	queue_signal(channel, make_signal(channel, body, len, NULL, 0, GFP_ATOMIC));
	rn_trunk_want_turn(&channel->slot);
}

/* Ends this direction. The channel ends when the peer has ended its own, or at the timeout. */
int rn_channel_shutdown(struct rn_channel *channel, s32 timeout_ms)
{
	int err;

	lock(channel);
	err = expect(channel, RN_CHANNEL_OPEN);
	if (!err) {
		set_deadline(channel, timeout_ms);
		WRITE_ONCE(channel->shut, true);
		rn_channel_owe(channel, RN_FRAME_SHUTDOWN);
		channel->ops->writable(channel);
	}
	unlock(channel);
	return err;
}

/*
 * The user is done and hears no more, but still has its reference. What was accepted goes out
 * first, then the close, with @data if there is memory for it.
 */
void rn_channel_close(struct rn_channel *channel, void *data, u32 len, bool more)
{
	struct rn_body *body = len ? make_body(channel->owner, 0, KERNEL_SOCKPTR(data), len) : NULL;

	if (IS_ERR(body))
		body = NULL;
	lock(channel);
	channel->ops = NULL;
	channel->timed = false;
	if (channel->state != RN_CHANNEL_ENDED)
		swap(channel->farewell, body);
	hang_up(channel, -ECANCELED, RN_REASON_NONE);
	unlock_more(channel, more && channel->slot.id != RN_NO_SLOT);
	del_timer_sync(&channel->timer);
	kfree(body);
}
