// SPDX-License-Identifier: GPL-2.0-only
/* Finds the connection that a signal is for, and holds the requests that nobody has taken. */
#include "direct/direct.h"

#define XA_GFP (GFP_ATOMIC | __GFP_NOWARN)

struct rn_hub *rn_hub_create(struct rn_object *host, bool takes, gfp_t gfp)
{
	struct rn_hub *hub = rn_owner_zalloc(host->owner, sizeof(*hub), gfp);

	if (!hub)
		return NULL;
	kref_init(&hub->ref);
	hub->owner = rn_owner_get(host->owner);
	hub->takes = takes;
	rn_backlog_init(&hub->backlog, host, 0);
	spin_lock_init(&hub->lock);
	xa_init_flags(&hub->asked, XA_FLAGS_ALLOC);
	xa_init(&hub->answered);
	xa_init(&hub->early);
	return hub;
}

/* Whoever first knows the channel says so: the open command, or a callback that overtook it. */
void rn_hub_set_channel(struct rn_hub *hub, struct rn_channel *channel)
{
	if (!hub)
		return;
	spin_lock_bh(&hub->lock);
	if (!hub->channel) {
		hub->channel = rn_channel_get(channel);
		hub->path = &channel->slot.trunk->path;
		hub->far = channel->slot.trunk->peer;
	}
	spin_unlock_bh(&hub->lock);
}

static void free_hub(struct kref *ref)
{
	struct rn_hub *hub = container_of(ref, struct rn_hub, ref);

	if (hub->channel)
		rn_channel_put(hub->channel);
	kfree(hub->own_path);
	rn_owner_put(hub->owner);
	kfree(hub);
}

void rn_hub_put(struct rn_hub *hub)
{
	if (hub)
		kref_put(&hub->ref, free_hub);
}

/* A connection ends when its channel does, and never cleanly that way. */
void rn_hub_end(struct rn_hub *hub, int err)
{
	struct rn_direct *direct;
	unsigned long id;

	if (!hub)
		return;
	spin_lock_bh(&hub->lock);
	hub->err = hub->err ?: err ?: -ECONNRESET;
	xa_for_each(&hub->asked, id, direct)
		rn_cm_abort(&direct->cm, hub->err, 0);
	xa_for_each(&hub->answered, id, direct)
		rn_cm_abort(&direct->cm, hub->err, 0);
	rn_pair_forget(hub);
	spin_unlock_bh(&hub->lock);
}

/* The channel has been closed. */
void rn_hub_release(struct rn_hub *hub)
{
	if (!hub)
		return;
	rn_hub_end(hub, -ECANCELED);
	rn_backlog_release(&hub->backlog);
	rn_hub_put(hub);
}

/* Gives a connection that this end asks for its number. */
int rn_hub_add(struct rn_direct *direct)
{
	struct rn_hub *hub = direct->hub;
	int err;

	/* Numbers go round slowly, so a late signal finds no successor. */
	spin_lock_bh(&hub->lock);
	err = hub->err ? -EPIPE :
			 xa_alloc_cyclic(&hub->asked, &direct->id, direct,
					 XA_LIMIT(0, RN_DIRECT_MAX_ID), &hub->next_id, XA_GFP);
	spin_unlock_bh(&hub->lock);
	return min(err, 0);
}

static void stop_arriving(struct rn_direct *direct)
{
	direct->hub->arriving -= direct->arriving;
	direct->arriving = false;
}

int rn_hub_offer(struct rn_direct *direct, struct rn_object *object)
{
	struct rn_hub *hub = direct->hub;
	int err;

	spin_lock_bh(&hub->lock);
	stop_arriving(direct);
	/* Nothing may be queued behind the channel's end, or for a host that has gone. */
	err = hub->err ?: rn_backlog_offer(&hub->backlog, object);
	spin_unlock_bh(&hub->lock);
	return err;
}

void rn_hub_remove(struct rn_direct *direct)
{
	struct rn_hub *hub = direct->hub;

	spin_lock_bh(&hub->lock);
	stop_arriving(direct);
	xa_erase(direct->asker ? &hub->asked : &hub->answered, direct->id);
	spin_unlock_bh(&hub->lock);
}

/* The accept's private data comes by the channel and, in the fallback, its QP's by the CM. */
void rn_hub_join_accepts(struct rn_direct *direct)
{
	lockdep_assert_held(&direct->hub->lock);
	if (direct->heard.type && (direct->borrows || direct->inner_accepted))
		rn_cm_post(&direct->cm, RN_CM_GOT_ACCEPT, &direct->message);
}

static void read_message(struct rn_cm_message *said, const struct rn_signal *signal, u32 len)
{
	*said = (struct rn_cm_message){
		.qp_num = le32_to_cpu(signal->qp_num) & IB_QPN_MASK,
		.reads_in = signal->reads_out,
		.reads_out = signal->reads_in,
		.len = len,
	};
	memcpy(said->data, signal + 1, len);
}

static void hear_request(struct rn_direct *direct, const struct rn_signal *signal, u32 len)
{
	direct->known = true;
	direct->heard = *signal;
	read_message(&direct->message, signal, len);
	rn_cm_post(&direct->cm, direct->borrows ? RN_CM_GOT_REQUEST : RN_CM_GOT_NUDGE, NULL);
}

static int admit(struct rn_hub *hub, const struct rn_signal *signal, u32 len)
{
	struct rn_direct *direct;
	int err;

	if (hub->arriving + READ_ONCE(hub->backlog.len) >= hub->backlog.limit)
		return -EBUSY;
	direct = rn_direct_create(hub, false, NULL, GFP_ATOMIC);
	if (IS_ERR(direct))
		return PTR_ERR(direct);
	direct->id = le32_to_cpu(signal->id);
	err = xa_insert(&hub->answered, direct->id, direct, XA_GFP);
	if (err) {
		rn_connection_free(&direct->base);
		return err == -EBUSY ? -EPROTO : err;
	}

	kref_get(&hub->ref);
	hub->arriving++;
	direct->arriving = true;
	rn_cm_commit();
	hear_request(direct, signal, len);
	return 0;
}

int rn_hub_pass_on(struct rn_direct *direct, const struct rn_signal *signal, u32 len)
{
	struct rn_cm_message said;

	if (signal->type == RN_SIGNAL_END) {
		read_message(&said, signal, len);
		rn_cm_post_end(&direct->cm, rn_reason_errno(signal->reason), 0, &said);
	} else if (signal->type == RN_SIGNAL_REQUEST && !direct->asker && !direct->heard.type) {
		hear_request(direct, signal, len);
	} else if (signal->type == RN_SIGNAL_READY && (!direct->asker || direct->hub->paired)) {
		rn_cm_post(&direct->cm, RN_CM_GOT_READY, NULL);
	} else if (signal->type == RN_SIGNAL_ACCEPT && direct->asker && !direct->heard.type) {
		direct->heard = *signal;
		read_message(&direct->message, signal, len);
		rn_hub_join_accepts(direct);
	} else if (signal->type == RN_SIGNAL_PORT && direct->asker && !direct->borrows &&
		   !direct->port.type) {
		direct->port = *signal;
		rn_cm_post(&direct->cm, RN_CM_GOT_NUDGE, NULL);
	} else {
		return -EPROTO;
	}
	return 0;
}

/* An error but -EPROTO refuses a request. */
static int route(struct rn_hub *hub, const struct rn_signal *signal, u32 len)
{
	bool request = signal->type == RN_SIGNAL_REQUEST;
	struct rn_direct *direct;

	if (!hub->paired && request)
		return hub->takes ? admit(hub, signal, len) : -ECONNREFUSED;
	if (hub->paired && hub->err)
		return request ? hub->err : 0;
	if (hub->paired && !hub->path)
		return -EPROTO;
	direct =
		xa_load(signal->from_asker ? &hub->answered : &hub->asked, le32_to_cpu(signal->id));
	/* It ended before it knew of the asker, and so has told it nothing. */
	if (direct && request && READ_ONCE(direct->cm.state) == RN_CM_ENDED)
		return -ECONNRESET;
	if (direct)
		return rn_hub_pass_on(direct, signal, len);
	/* A signal may cross the end of its connection. */
	return hub->paired ? rn_pair_keep(hub, signal, len) : 0;
}

/* Returns -EPROTO if the peer broke the protocol. */
int rn_hub_signal(struct rn_hub *hub, struct rn_channel *channel, const void *body, u32 len)
{
	const struct rn_signal *signal = body;
	struct rn_signal refusal = { .type = RN_SIGNAL_END };
	int err;

	if (len < sizeof(*signal) || len - sizeof(*signal) > RDMANODE_MAX_DIRECT_DATA ||
	    le32_to_cpu(signal->id) > RN_DIRECT_MAX_ID)
		return -EPROTO;
	if (hub) {
		spin_lock(&hub->lock);
		err = route(hub, signal, len - sizeof(*signal));
		spin_unlock(&hub->lock);
	} else {
		err = signal->type == RN_SIGNAL_REQUEST ? -ECONNREFUSED : 0;
	}
	if (!err || err == -EPROTO)
		return err;
	refusal.id = signal->id;
	refusal.reason = rn_reason(err);
	rn_channel_signal_back(channel, &refusal, sizeof(refusal));
	return 0;
}
