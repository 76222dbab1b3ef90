// SPDX-License-Identifier: GPL-2.0-only
/*
 * Connections that both ends ask for, as two ranks do. One end of the channel only asks and the
 * other only answers, and the nth connection of one pairs with the nth of the other. Either may
 * come first, and before the channel is open.
 */
#include "direct/direct.h"

#define XA_GFP (GFP_ATOMIC | __GFP_NOWARN)

struct early {
	u32 len;
	struct rn_signal signal;
	u8 data[];
};

struct rn_hub *rn_pair_hub(struct rn_object *host, const struct rdmanode_status *peer)
{
	struct rn_hub *hub = rn_hub_create(host, false, GFP_KERNEL);

	if (hub) {
		hub->paired = true;
		hub->blame = *peer;
		hub->far = peer->peer;
	}
	return hub;
}

/* The channel is open. A @path stands in for that of its trunk. */
int rn_pair_start(struct rn_hub *hub, struct rn_channel *channel, const struct rn_link_path *path)
{
	struct rn_direct *direct;
	unsigned long id;

	if (path) {
		hub->own_path = rn_owner_alloc(hub->owner, sizeof(*path), GFP_KERNEL);
		if (!hub->own_path)
			return -ENOMEM;
		*hub->own_path = *path;
	}

	spin_lock_bh(&hub->lock);
	hub->channel = rn_channel_get(channel);
	/* rn_direct_create() reads it without the lock. */
	smp_store_release(&hub->path, hub->own_path ?: &channel->slot.trunk->path);
	xa_for_each(&hub->answered, id, direct)
		rn_direct_borrow(direct);
	xa_for_each(&hub->asked, id, direct) {
		rn_direct_borrow(direct);
		rn_cm_post(&direct->cm, RN_CM_GOT_ROUTE, NULL);
	}
	spin_unlock_bh(&hub->lock);
	return 0;
}

void rn_pair_end(struct rn_hub *hub, const struct rdmanode_status *why)
{
	spin_lock_bh(&hub->lock);
	if (!hub->err)
		hub->blame = *why;
	spin_unlock_bh(&hub->lock);
	rn_hub_end(hub, -why->error ?: -ESHUTDOWN);
}

/* Takes a signal that has no connection: a request that is early, or the end of one. */
int rn_pair_keep(struct rn_hub *hub, const struct rn_signal *signal, u32 len)
{
	u32 id = le32_to_cpu(signal->id), ahead = (id - hub->next_id) & RN_DIRECT_MAX_ID;
	struct early *early = xa_load(&hub->early, id);
	int err;

	if (early && signal->type == RN_SIGNAL_END)
		*early = (struct early){ .signal = *signal };
	if (signal->type != RN_SIGNAL_REQUEST)
		return 0;
	if (early || !signal->from_asker)
		return -EPROTO;
	/* One that is behind was awaited in vain. */
	if (ahead >= hub->backlog.limit)
		return ahead > RN_DIRECT_MAX_ID / 2 ? -ECONNRESET : -EBUSY;

	early = rn_owner_alloc(hub->owner, sizeof(*early) + len, GFP_ATOMIC);
	if (!early)
		return -ENOMEM;
	early->len = len;
	early->signal = *signal;
	memcpy(early->data, signal + 1, len);
	err = xa_insert(&hub->early, id, early, XA_GFP);
	if (err)
		kfree(early);
	return err;
}

void rn_pair_forget(struct rn_hub *hub)
{
	struct early *early;
	unsigned long id;

	xa_for_each(&hub->early, id, early)
		kfree(xa_erase(&hub->early, id));
}

static int enter(struct rn_hub *hub, struct rn_direct *direct)
{
	struct early *early;
	int err;

	lockdep_assert_held(&hub->lock);
	direct->id = hub->next_id;
	err = xa_insert(direct->asker ? &hub->asked : &hub->answered, direct->id, direct, XA_GFP);
	if (err)
		return err;
	hub->next_id = (hub->next_id + 1) & RN_DIRECT_MAX_ID;
	kref_get(&hub->ref);
	rn_cm_commit();
	if (hub->err)
		rn_cm_abort(&direct->cm, hub->err, 0);
	if (hub->err || !hub->path)
		return 0;

	rn_direct_borrow(direct);
	if (direct->asker)
		rn_cm_post(&direct->cm, RN_CM_GOT_ROUTE, NULL);
	early = xa_erase(&hub->early, direct->id);
	if (early)
		rn_hub_pass_on(direct, &early->signal, early->len);
	kfree(early);
	return 0;
}

static int start(struct rn_direct *direct, const struct rdmanode_cmd_pair *args, const void *data)
{
	struct rn_cm_offer offer = {
		.qp_num = args->qp_num,
		.srq = args->flags & RDMANODE_OFFER_SRQ,
		.data = data,
		.len = args->data_len,
	};
	int err;

	guard(mutex)(&direct->cm.lock);
	err = rn_cm_offer_ahead(&direct->cm, &offer);
	if (err)
		return err;

	spin_lock_bh(&direct->hub->lock);
	err = enter(direct->hub, direct);
	spin_unlock_bh(&direct->hub->lock);
	if (err)
		return err;
	direct->cm.more = args->flags & RDMANODE_CMD_MORE;
	rn_cm_catch_up(&direct->cm, args->timeout_ms);
	direct->cm.more = false;
	return 0;
}

/* Makes @object a connection for a QP of @device. Its first event is ACCEPTED. */
int rn_pair_connect(struct rn_hub *hub, struct rn_object *object, bool asker,
		    const struct rn_cm_path *device, const struct rdmanode_cmd_pair *args)
{
	struct rn_direct *direct = rn_direct_create(hub, asker, &args->tuning, GFP_KERNEL);
	void *data;
	int err;

	if (IS_ERR(direct))
		return PTR_ERR(direct);
	rn_direct_set_device(direct, device);
	rn_connection_show(&direct->base, object);
	data = rn_copy_data(args->data, args->data_len, RDMANODE_MAX_DIRECT_DATA);
	err = PTR_ERR_OR_ZERO(data);
	if (!err) {
		err = start(direct, args, data);
		kfree(data);
	}
	if (err)
		rn_connection_free(&direct->base);
	return err;
}
