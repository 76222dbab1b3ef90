// SPDX-License-Identifier: GPL-2.0-only
/*
 * With no path to borrow (iWARP, or one host), the QPs are connected by a CM exchange. The end
 * that was asked listens on a spare port, and takes the one request that has its token.
 */
#include <crypto/algapi.h>
#include <linux/random.h>

#include "base/addr.h"
#include "direct/direct.h"

/* How long a listener waits for its request, unless the program has said. */
#define PATIENCE_MS 60000

/* Its cm has one @ref, and the outer connection another. */
struct inner {
	struct rn_rdma rdma;
	struct kref ref;
	struct rn_direct *direct;
};

static struct inner *inner_of(struct rn_cm *cm)
{
	return container_of(cm, struct inner, rdma.cm);
}

static void free_inner(struct kref *ref)
{
	kfree(container_of(ref, struct inner, ref));
}

/* The inner lock nests within the outer one, so the inner connection only ever posts. */
static int inner_changed(struct rn_cm *inner)
{
	struct rn_direct *direct = inner_of(inner)->direct;
	int err = -inner->status.error;
	struct rn_cm_offer offer = {
		.qp_num = direct->cm.offer.qp_num,
		.srq = direct->cm.offer.srq,
		.data = direct->port.token,
		.len = sizeof(direct->port.token),
		.timeout_ms = RDMANODE_FOREVER,
	};

	switch (inner->state) {
	case RN_CM_RESOLVED:
		return inner->path.device == direct->path.device ? rn_cm_connect(inner, &offer) :
								   -EXDEV;
	case RN_CM_ACCEPTED:
		spin_lock_bh(&direct->hub->lock);
		direct->inner_accepted = true;
		rn_hub_join_accepts(direct);
		spin_unlock_bh(&direct->hub->lock);
		return 0;
	case RN_CM_ESTABLISHED:
		/* The asker's ready comes by the channel, where its end cannot overtake it. */
		return 0;
	default:
		/* If the peer ended it, the channel will say why. */
		if (err != -ENOTCONN && err != -ECONNABORTED && err != -ECONNRESET)
			rn_cm_abort(&direct->cm, err, inner->status.transport);
		return 0;
	}
}

static void inner_released(struct rn_cm *inner)
{
	struct rn_direct *direct = inner_of(inner)->direct;

	kref_put(&inner_of(inner)->ref, free_inner);
	rn_hub_put(direct->hub);
	rn_connection_put(&direct->base);
}

static const struct rn_cm_ops inner_ops = { .changed = inner_changed, .released = inner_released };

static struct rn_rdma *create_inner(struct rn_direct *direct)
{
	struct inner *inner = rn_owner_zalloc(direct->base.owner, sizeof(*inner), GFP_KERNEL);
	static struct lock_class_key inner_lock;

	if (!inner)
		return NULL;
	rn_rdma_init(&inner->rdma, &inner_ops, &direct->cm.tuning);
	lockdep_set_class(&inner->rdma.cm.lock, &inner_lock);
	kref_init(&inner->ref);
	kref_get(&inner->ref);
	inner->direct = direct;
	kref_get(&direct->base.ref);
	kref_get(&direct->hub->ref);
	return &inner->rdma;
}

static int request(struct rn_rdma_listener *listener, struct rn_rdma_request *request)
{
	struct rn_direct *direct = container_of(listener, struct rn_direct, listener);
	const struct rdma_conn_param *param = request->param;

	if (param->private_data_len < sizeof(direct->port.token) ||
	    crypto_memneq(param->private_data, direct->port.token, sizeof(direct->port.token)) ||
	    test_and_set_bit(0, &direct->claimed))
		return -EACCES;
	direct->inner = create_inner(direct);
	if (!direct->inner) {
		rn_cm_abort(&direct->cm, -ENOMEM, 0);
		return -ENOMEM;
	}
	rn_rdma_adopt(direct->inner, request);
	direct->path = direct->inner->cm.path;
	rn_cm_post(&direct->cm, RN_CM_GOT_REQUEST, NULL);
	return 0;
}

static int listen(struct rn_direct *direct)
{
	struct rn_rdma_binding binding = { .net = direct->base.owner->net };
	int err = rn_rdma_find_device(binding.net, &direct->local, &direct->path);

	binding.local = direct->local;
	direct->listener.request = request;
	direct->port.type = RN_SIGNAL_PORT;
	get_random_bytes(direct->port.token, sizeof(direct->port.token));
	err = err ?: rn_rdma_listen(&direct->listener, &binding, 1);
	if (err)
		return err;
	direct->listening = true;
	direct->port.port = cpu_to_le16(binding.local.port);
	if (!direct->hub->paired)
		rn_cm_set_deadline(&direct->cm, PATIENCE_MS);
	return rn_direct_send(direct, direct->port, 0);
}

static int dial(struct rn_direct *direct)
{
	struct rn_rdma_binding binding = { .net = direct->base.owner->net,
					   .owner = direct->base.owner,
					   .local = direct->local };
	struct rdmanode_addr peer = direct->hub->far;
	int err;

	if (direct->cm.state != RN_CM_CONNECTING)
		return -EPROTO;
	/* On one host both ends have found the same address. */
	if (rn_addr_is_loopback(&peer))
		peer = direct->local;
	peer.port = le16_to_cpu(direct->port.port);
	direct->inner = create_inner(direct);
	if (!direct->inner)
		return -ENOMEM;
	err = rn_rdma_resolve(direct->inner, &binding, &peer, RDMANODE_FOREVER);
	if (err) {
		kref_put(&inner_of(&direct->inner->cm)->ref, free_inner);
		inner_released(&direct->inner->cm);
		direct->inner = NULL;
	}
	return err;
}

int rn_fallback_start(struct rn_direct *direct)
{
	return direct->asker ? dial(direct) : listen(direct);
}

int rn_fallback_qp_steps(struct rn_direct *direct, struct ib_uverbs_qp_attr *steps)
{
	struct rn_cm *inner;

	/* There is no CM id yet, but the QP must be able to take receives. */
	if (direct->cm.state == RN_CM_RESOLVED) {
		steps->qp_state = IB_QPS_INIT;
		steps->port_num = direct->path.port;
		steps->qp_attr_mask = IB_QP_STATE | IB_QP_PORT | IB_QP_ACCESS_FLAGS |
				      (direct->path.iwarp ? 0 : IB_QP_PKEY_INDEX);
		return 1;
	}
	inner = &direct->inner->cm;
	guard(mutex)(&inner->lock);
	return inner->state == RN_CM_ENDED ? -ECONNRESET : inner->transport->qp_steps(inner, steps);
}

/* The QP has taken its steps: the CM exchange, if there is one, may end. */
int rn_fallback_ready(struct rn_direct *direct)
{
	struct rn_cm_offer offer = {
		.qp_num = direct->cm.offer.qp_num,
		.srq = direct->cm.offer.srq,
		.timeout_ms = RDMANODE_FOREVER,
	};
	struct rn_cm *inner;
	int err;

	if (direct->borrows)
		return 0;
	inner = &direct->inner->cm;
	guard(mutex)(&inner->lock);
	err = direct->asker ? rn_cm_ready(inner) : rn_cm_accept(inner, &offer);
	/* A step that fails ends the inner connection, and says nothing else. */
	return err || inner->state == RN_CM_ENDED ? -ECONNRESET : 0;
}

void rn_fallback_stop(struct rn_direct *direct)
{
	if (direct->listening)
		rn_rdma_unlisten(&direct->listener);
	if (!direct->inner)
		return;
	rn_cm_abort(&direct->inner->cm, -ECANCELED, 0);
	kref_put(&inner_of(&direct->inner->cm)->ref, free_inner);
}
