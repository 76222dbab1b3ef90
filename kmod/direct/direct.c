// SPDX-License-Identifier: GPL-2.0-only
/* A channel as cm's transport: the ends swap QP numbers, and borrow the path of the link. */
#include <linux/random.h>

#include "base/status.h"
#include "direct/direct.h"

#define PSN_MASK 0xffffff

static struct rn_direct *direct_of(struct rn_cm *cm)
{
	return container_of(cm, struct rn_direct, cm);
}

/* Adds the connection's name, and the first @len bytes of its offer's private data. */
int rn_direct_send(struct rn_direct *direct, struct rn_signal signal, u32 len)
{
	bool more = direct->cm.more && signal.type != RN_SIGNAL_END &&
		    signal.type != RN_SIGNAL_PORT;
	int err;

	signal.from_asker = direct->asker;
	signal.id = cpu_to_le32(direct->id);
	direct->known = signal.type != RN_SIGNAL_END;
	err = rn_channel_signal(direct->hub->channel, &signal, sizeof(signal),
				direct->cm.offer.data, len, more);
	/* A mesh tells of the end of its channel a little later, and knows whom to blame. */
	return err == -ECONNRESET && direct->hub->paired ? 0 : err;
}

static int send_offer(struct rn_direct *direct)
{
	const struct rn_cm_message *offer = &direct->cm.offer;
	struct rn_signal signal = {
		.type = direct->asker ? RN_SIGNAL_REQUEST : RN_SIGNAL_ACCEPT,
		.reads_in = offer->reads_in,
		.reads_out = offer->reads_out,
		.qp_num = cpu_to_le32(offer->qp_num),
		.psn = cpu_to_le32(direct->psn),
		.rnr_retries = direct->cm.tuning.rnr_retries,
	};

	return rn_direct_send(direct, signal, offer->len);
}

static int send_end(struct rn_direct *direct, enum rn_reason reason, u32 len)
{
	return rn_direct_send(direct, (struct rn_signal){ .type = RN_SIGNAL_END, .reason = reason },
			      len);
}

void rn_direct_set_device(struct rn_direct *direct, const struct rn_cm_path *device)
{
	struct rn_cm_path *path = &direct->cm.path;

	*path = *device;
	path->flags = 0;
	path->max_connect_data = RDMANODE_MAX_DIRECT_DATA;
	path->max_accept_data = RDMANODE_MAX_DIRECT_DATA;
	path->max_reject_data = RDMANODE_MAX_DIRECT_DATA;
}

static void learn_path(struct rn_cm *cm)
{
	if (!direct_of(cm)->asker)
		cm->said = direct_of(cm)->message;
	cm->local = direct_of(cm)->local;
	rn_direct_set_device(direct_of(cm), &direct_of(cm)->path);
}

static int qp_steps(struct rn_cm *cm, struct ib_uverbs_qp_attr *steps)
{
	struct ib_uverbs_qp_attr *init = &steps[0], *rtr = &steps[1], *rts = &steps[2];
	struct rn_direct *direct = direct_of(cm);

	if (!direct->borrows)
		return rn_fallback_qp_steps(direct, steps);
	memcpy(steps, direct->hub->path->steps, RDMANODE_MAX_QP_STEPS * sizeof(*steps));
	init->qp_access_flags = IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ |
				IB_ACCESS_REMOTE_ATOMIC;
	if (cm->state == RN_CM_RESOLVED)
		return 1;

	rn_cm_read_depths(cm, &rtr->max_dest_rd_atomic, &rts->max_rd_atomic);
	/* With the link's flow label, every QP would share its way through the fabric. */
	rtr->ah_attr.grh.flow_label = 0;
	rtr->dest_qp_num = cm->said.qp_num;
	rtr->rq_psn = le32_to_cpu(direct->heard.psn) & PSN_MASK;
	rtr->min_rnr_timer = cm->tuning.rnr_timer;
	rts->sq_psn = direct->psn;
	rts->retry_cnt = cm->tuning.retries;
	rts->rnr_retry = direct->heard.rnr_retries & 7;
	if (cm->tuning.set & RDMANODE_TUNE_ACK_TIMEOUT)
		rts->timeout = cm->tuning.ack_timeout;
	if (cm->tuning.set & RDMANODE_TUNE_TOS)
		rtr->ah_attr.grh.traffic_class = cm->tuning.tos;
	return RDMANODE_MAX_QP_STEPS;
}

static int nudge(struct rn_cm *cm)
{
	return rn_fallback_start(direct_of(cm));
}

static int connect(struct rn_cm *cm)
{
	int err;

	if (!cm->mutual || cm->more)
		return send_offer(direct_of(cm));
	/* Offers that were made ahead fall due in bursts. */
	cm->more = true;
	err = send_offer(direct_of(cm));
	cm->more = false;
	rn_trunk_flush_soon();
	return err;
}

static int accept(struct rn_cm *cm)
{
	return rn_fallback_ready(direct_of(cm)) ?: connect(cm);
}

static int ready(struct rn_cm *cm)
{
	struct rn_direct *direct = direct_of(cm);

	return rn_fallback_ready(direct) ?:
		       rn_direct_send(direct, (struct rn_signal){ .type = RN_SIGNAL_READY }, 0);
}

static int reject(struct rn_cm *cm)
{
	return send_end(direct_of(cm), RN_REASON_REJECTED, cm->offer.len);
}

static int disconnect(struct rn_cm *cm)
{
	return send_end(direct_of(cm), RN_REASON_NONE, 0);
}

static void destroy(struct rn_cm *cm)
{
	rn_fallback_stop(direct_of(cm));
	rn_hub_remove(direct_of(cm));
}

static const struct rn_cm_transport transport = {
	.learn_path = learn_path,
	.qp_steps = qp_steps,
	.nudge = nudge,
	.connect = connect,
	.accept = accept,
	.reject = reject,
	.ready = ready,
	.disconnect = disconnect,
	.destroy = destroy,
};

/* A request gets its descriptor's object only once there is something to show. */
static int offer_request(struct rn_direct *direct)
{
	struct rn_object *object = rn_object_create(direct->base.owner, GFP_KERNEL);
	int err;

	if (!object)
		return -ENOMEM;
	rn_connection_show(&direct->base, object);
	err = rn_connection_report(&direct->base, GFP_KERNEL) ?: rn_hub_offer(direct, object);
	if (err) {
		direct->base.object = NULL;
		rn_object_free(object);
		rn_connection_put(&direct->base);
	}
	return err;
}

static void name_rank(struct rn_direct *direct)
{
	struct rn_hub *hub = direct->hub;

	spin_lock_bh(&hub->lock);
	direct->cm.status.rank = hub->blame.rank;
	direct->cm.status.reporter = hub->blame.reporter;
	direct->cm.status.peer = hub->blame.peer;
	spin_unlock_bh(&hub->lock);
}

static int cm_changed(struct rn_cm *cm)
{
	struct rn_direct *direct = direct_of(cm);

	if (cm->state == RN_CM_REQUESTED)
		return offer_request(direct);
	if (cm->state == RN_CM_ENDED && direct->hub->paired)
		name_rank(direct);
	/* Before the program hears, and closes the channel. Our timeout is not the peer's. */
	if (cm->state == RN_CM_ENDED && direct->known)
		send_end(direct,
			 cm->status.error == ETIMEDOUT ? RN_REASON_GONE :
							 rn_reason(-cm->status.error),
			 0);
	return rn_connection_report(&direct->base, GFP_KERNEL);
}

static void cm_released(struct rn_cm *cm)
{
	rn_hub_put(direct_of(cm)->hub);
	rn_connection_put(&direct_of(cm)->base);
}

static const struct rn_cm_ops cm_ops = { .changed = cm_changed, .released = cm_released };

/* Once the hub has its channel. */
void rn_direct_borrow(struct rn_direct *direct)
{
	const struct rn_link_path *link = direct->hub->path;

	direct->borrows = link->lends;
	direct->path = link->device;
	direct->local = link->local;
}

struct rn_direct *rn_direct_create(struct rn_hub *hub, bool asker,
				   const struct rdmanode_tuning *tuning, gfp_t gfp)
{
	/* Pairs with rn_pair_start(). */
	const struct rn_link_path *link = smp_load_acquire(&hub->path);
	struct rn_direct *direct = rn_connection_create(hub->owner, sizeof(*direct), gfp);

	if (IS_ERR(direct))
		return direct;
	rn_cm_init(&direct->cm, &cm_ops, &transport, tuning);
	direct->cm.status = rn_status(0, asker ? RDMANODE_PHASE_CONNECT : RDMANODE_PHASE_ACCEPT,
				      hub->paired ? &hub->far : &hub->channel->peer);
	direct->base.cm = &direct->cm;
	direct->hub = hub;
	direct->asker = asker;
	direct->psn = get_random_u32() & PSN_MASK;
	if (link)
		rn_direct_borrow(direct);
	return direct;
}

/* Makes @object a new connection over an open channel. RESOLVED is its first event. */
int rn_direct_ask(struct rn_hub *hub, struct rn_object *object,
		  const struct rdmanode_tuning *tuning)
{
	struct rn_direct *direct = rn_direct_create(hub, true, tuning, GFP_KERNEL);
	int err = 0;

	if (IS_ERR(direct))
		return PTR_ERR(direct);
	if (!direct->borrows)
		err = rn_rdma_find_device(hub->owner->net, &direct->local, &direct->path);
	if (err)
		goto free;

	/* Once it is in the hub it can end, so everything must be in place. */
	rn_connection_show(&direct->base, object);
	mutex_lock(&direct->cm.lock);
	learn_path(&direct->cm);
	direct->cm.state = RN_CM_RESOLVED;
	err = rn_connection_report(&direct->base, GFP_KERNEL) ?: rn_hub_add(direct);
	if (!err) {
		kref_get(&hub->ref);
		rn_cm_commit();
	}
	mutex_unlock(&direct->cm.lock);
free:
	if (err)
		rn_connection_free(&direct->base);
	return err;
}
