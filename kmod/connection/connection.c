// SPDX-License-Identifier: GPL-2.0-only
/* Turns commands into steps of cm, and its states into events. */
#include <rdma/ib_marshall.h>

#include "base/addr.h"
#include "cm/cm.h"
#include "connection/connection.h"

/* The object has one @ref and cm another, so closing never waits for the peer. */
struct connection {
	struct kref ref;
	struct rn_owner *owner;
	struct rn_cm cm;
	struct rn_object *object; /* NULL once released; cm.lock guards it */
};

static void free_connection(struct kref *ref)
{
	struct connection *connection = container_of(ref, struct connection, ref);

	rn_owner_uncharge(connection->owner, RN_QUOTA_CONNECTIONS);
	kfree(connection);
}

static struct rdmanode_report describe(const struct rn_cm *cm, u32 len)
{
	return (struct rdmanode_report){
		.flags = len && cm->padded ? RDMANODE_REPORT_PADDED : 0,
		.status = cm->status,
		.local = cm->local,
	};
}

static int collect_qp_steps(struct rn_cm *cm, struct ib_uverbs_qp_attr *steps)
{
	struct ib_qp_attr attr;
	int count, mask;

	for (count = 0; (mask = rn_cm_qp_step(cm, count, &attr)) > 0; count++) {
		ib_copy_qp_attr_to_user(cm->id->device, &steps[count], &attr);
		steps[count].qp_attr_mask = mask;
	}
	return mask ?: count;
}

static int push_event(struct connection *connection, enum rdmanode_record_type type, gfp_t gfp)
{
	struct ib_uverbs_qp_attr steps[RDMANODE_MAX_QP_STEPS] = {};
	struct rn_cm *cm = &connection->cm;
	u32 len = type == RDMANODE_REQUEST || type == RDMANODE_ACCEPTED ? cm->said.len : 0;
	int count = type == RDMANODE_ESTABLISHED ? 0 : collect_qp_steps(cm, steps);
	struct rdmanode_report report = describe(cm, len);
	struct rn_record *record;

	if (count < 0)
		return count;
	report.qp_steps = count;
	report.device = cm->id->device->index;
	report.port = cm->id->port_num;
	report.max_data = rn_cm_max_data(cm);
	report.max_reject_data = rn_cm_max_reject_data(cm);

	record = rn_record_report(connection->owner, type, &report, steps, cm->said.data, len, gfp);
	if (!record)
		return -ENOMEM;
	rn_queue_push(&connection->object->queue, record);
	return 0;
}

static int cm_changed(struct rn_cm *cm)
{
	struct connection *connection = container_of(cm, struct connection, cm);
	struct rdmanode_report report;

	if (!connection->object)
		return -ECANCELED;

	switch (cm->state) {
	case RN_CM_RESOLVED:
		return push_event(connection, RDMANODE_RESOLVED, GFP_KERNEL);
	case RN_CM_ACCEPTED:
		return push_event(connection, RDMANODE_ACCEPTED, GFP_KERNEL);
	case RN_CM_ESTABLISHED:
		return push_event(connection, RDMANODE_ESTABLISHED, GFP_KERNEL);
	default:
		report = describe(cm, cm->said.len);
		rn_queue_end(&connection->object->queue, &report, cm->said.data, cm->said.len);
		return 0;
	}
}

static void cm_released(struct rn_cm *cm)
{
	kref_put(&container_of(cm, struct connection, cm)->ref, free_connection);
}

static const struct rn_cm_ops cm_ops = { .changed = cm_changed, .released = cm_released };

static void release(struct rn_object *object)
{
	struct connection *connection = object->state;

	mutex_lock(&connection->cm.lock);
	connection->object = NULL;
	mutex_unlock(&connection->cm.lock);
	rn_cm_abort(&connection->cm, -ECANCELED, 0);
	kref_put(&connection->ref, free_connection);
}

static const struct rn_object_ops ops = { .kind = RDMANODE_CONNECTION, .release = release };

static struct connection *create(struct rn_object *object, gfp_t gfp)
{
	struct connection *connection;
	int err = rn_owner_charge(object->owner, RN_QUOTA_CONNECTIONS);

	if (err)
		return ERR_PTR(err);
	connection = rn_owner_zalloc(object->owner, sizeof(*connection), gfp);
	if (!connection) {
		rn_owner_uncharge(object->owner, RN_QUOTA_CONNECTIONS);
		return ERR_PTR(-ENOMEM);
	}
	kref_init(&connection->ref);
	kref_get(&connection->ref);
	connection->owner = object->owner;
	connection->object = object;
	rn_cm_init(&connection->cm, &cm_ops);
	rn_object_become(object, &ops, connection);
	return connection;
}

/* Runs on rdma_cm's shared workqueue, which a full memory cgroup must not stall. */
int rn_connection_offer(struct rn_backlog *backlog, const struct rn_cm_request *request)
{
	struct rn_object *object = rn_object_create(backlog->host->owner, GFP_ATOMIC);
	struct connection *connection;
	int err;

	if (!object)
		return -ENOMEM;
	connection = create(object, GFP_ATOMIC);
	err = PTR_ERR_OR_ZERO(connection);
	if (err)
		goto free_object;

	rn_cm_adopt(&connection->cm, request);
	err = push_event(connection, RDMANODE_REQUEST, GFP_ATOMIC);
	err = err ?: rn_backlog_offer(backlog, object);
	if (!err)
		return 0;

	free_connection(&connection->ref);
free_object:
	rn_object_free(object);
	return err;
}

int rn_connection_resolve(struct rn_object *object, union rn_cmd *cmd)
{
	struct rdmanode_cmd_resolve *args = &cmd->resolve;
	struct connection *connection;

	if (rn_addr_check(&args->peer) || !args->peer.port)
		return -EINVAL;
	connection = create(object, GFP_KERNEL);
	if (IS_ERR(connection))
		return PTR_ERR(connection);
	rn_cm_resolve(&connection->cm, object->owner->net, &args->peer, args->timeout_ms);
	return 0;
}

static struct rn_cm *cm_of(struct rn_object *object)
{
	return &((struct connection *)object->state)->cm;
}

static int offer(struct rn_object *object, const struct rdmanode_cmd_offer *args,
		 int (*step)(struct rn_cm *, u32, const void *, u32, s32))
{
	void *data = rn_copy_data(args->data, args->data_len, U8_MAX);
	struct rn_cm *cm = cm_of(object);
	int err;

	if (IS_ERR(data))
		return PTR_ERR(data);
	mutex_lock(&cm->lock);
	err = step(cm, args->qp_num, data, args->data_len, args->timeout_ms);
	mutex_unlock(&cm->lock);
	kfree(data);
	return err;
}

int rn_connection_connect(struct rn_object *object, union rn_cmd *cmd)
{
	return offer(object, &cmd->offer, rn_cm_connect);
}

int rn_connection_accept(struct rn_object *object, union rn_cmd *cmd)
{
	return offer(object, &cmd->offer, rn_cm_accept);
}

static int reject(struct rn_cm *cm, u32 qp_num, const void *data, u32 len, s32 timeout_ms)
{
	return rn_cm_reject(cm, data, len);
}

int rn_connection_reject(struct rn_object *object, union rn_cmd *cmd)
{
	return offer(object, &cmd->offer, reject);
}

int rn_connection_ready(struct rn_object *object, union rn_cmd *cmd)
{
	guard(mutex)(&cm_of(object)->lock);
	return rn_cm_ready(cm_of(object));
}

int rn_connection_shutdown(struct rn_object *object, union rn_cmd *cmd)
{
	guard(mutex)(&cm_of(object)->lock);
	return rn_cm_disconnect(cm_of(object), cmd->timed.timeout_ms);
}
