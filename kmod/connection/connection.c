// SPDX-License-Identifier: GPL-2.0-only
/* Turns commands into steps of cm, and its states into events. */
#include "connection/connection.h"

/* Zeroed, of @size bytes, which begin with the struct rn_connection. It has cm's reference. */
void *rn_connection_create(struct rn_owner *owner, size_t size, gfp_t gfp)
{
	struct rn_connection *connection;
	int err = rn_owner_charge(owner, RDMANODE_QUOTA_CONNECTIONS);

	if (err)
		return ERR_PTR(err);
	connection = rn_owner_zalloc(owner, size, gfp);
	if (!connection) {
		rn_owner_uncharge(owner, RDMANODE_QUOTA_CONNECTIONS);
		return ERR_PTR(-ENOMEM);
	}
	kref_init(&connection->ref);
	connection->owner = owner;
	return connection;
}

/* For one that never started. */
void rn_connection_free(struct rn_connection *connection)
{
	rn_owner_uncharge(connection->owner, RDMANODE_QUOTA_CONNECTIONS);
	kfree(connection);
}

static void free_connection(struct kref *ref)
{
	rn_connection_free(container_of(ref, struct rn_connection, ref));
}

void rn_connection_put(struct rn_connection *connection)
{
	kref_put(&connection->ref, free_connection);
}

/* Closing a verbs device waits for its QPs, and an iWARP connect holds one. */
static void abandon(struct rn_object *object)
{
	rn_cm_abort(((struct rn_connection *)object->state)->cm, -ECANCELED, 0);
}

static void release(struct rn_object *object)
{
	struct rn_connection *connection = object->state;

	mutex_lock(&connection->cm->lock);
	connection->object = NULL;
	mutex_unlock(&connection->cm->lock);
	abandon(object);
	rn_connection_put(connection);
}

static void describe(struct rn_object *object, struct rdmanode_info *info)
{
	rn_cm_describe(((struct rn_connection *)object->state)->cm, info);
}

static const struct rn_object_ops ops = {
	.kind = RDMANODE_CONNECTION,
	.abandon = abandon,
	.release = release,
	.describe = describe,
};

/* Makes @object this connection. */
void rn_connection_show(struct rn_connection *connection, struct rn_object *object)
{
	kref_get(&connection->ref);
	connection->object = object;
	rn_object_become(object, &ops, connection);
}

static struct rdmanode_tuning agreed(const struct rn_cm *cm, const struct ib_uverbs_qp_attr *steps,
				     int count)
{
	struct rdmanode_tuning tuning = { .set = RDMANODE_TUNE_READ_DEPTHS };

	rn_cm_read_depths(cm, &tuning.reads_in, &tuning.reads_out);
	/* iWARP leaves the rest to TCP. */
	if (count == RDMANODE_MAX_QP_STEPS) {
		tuning.set = 2 * RDMANODE_TUNE_TOS - 1;
		tuning.rnr_timer = steps[1].min_rnr_timer;
		tuning.tos = steps[1].ah_attr.grh.traffic_class;
		tuning.retries = steps[2].retry_cnt;
		tuning.rnr_retries = steps[2].rnr_retry;
		tuning.ack_timeout = steps[2].timeout;
	}
	return tuning;
}

/* Queues the event for the state that cm has just reached. */
int rn_connection_report(struct rn_connection *connection, gfp_t gfp)
{
	static const enum rdmanode_record_type events[] = {
		[RN_CM_ADDRESSED] = RDMANODE_ADDRESSED,	    [RN_CM_RESOLVED] = RDMANODE_RESOLVED,
		[RN_CM_ACCEPTED] = RDMANODE_ACCEPTED,	    [RN_CM_REQUESTED] = RDMANODE_REQUEST,
		[RN_CM_ESTABLISHED] = RDMANODE_ESTABLISHED, [RN_CM_ENDED] = RDMANODE_END,
	};
	struct ib_uverbs_qp_attr steps[RDMANODE_MAX_QP_STEPS] = {};
	struct rn_cm *cm = connection->cm;
	enum rdmanode_record_type type = events[cm->state];
	bool answered = type == RDMANODE_REQUEST || type == RDMANODE_ACCEPTED;
	struct rdmanode_report report = {
		.flags = cm->path.flags,
		.status = cm->status,
		.local = cm->local,
		.max_data = rn_cm_max_data(cm),
		.max_reject_data = cm->path.max_reject_data,
		.device = cm->path.device,
		.port = cm->path.port,
	};
	struct rn_record *record;
	int count = 0;

	if (!connection->object)
		return -ECANCELED;
	if (type == RDMANODE_END) {
		rn_queue_end(&connection->object->queue, &report, cm->said.data, cm->said.len);
		return 0;
	}
	if (type != RDMANODE_ESTABLISHED)
		count = cm->transport->qp_steps(cm, steps);
	if (count < 0)
		return count;
	report.qp_steps = count;
	if (answered && !(report.flags & RDMANODE_REPORT_DATAGRAM))
		report.tuning = agreed(cm, steps, count);

	record = rn_record_report(connection->owner, type, &report, steps, cm->said.data,
				  answered ? cm->said.len : 0, gfp);
	if (!record)
		return -ENOMEM;
	rn_queue_push(&connection->object->queue, record);
	return 0;
}

static struct rn_cm *cm_of(struct rn_object *object)
{
	return ((struct rn_connection *)object->state)->cm;
}

static int offer(struct rn_object *object, const struct rdmanode_cmd_offer *args,
		 int (*step)(struct rn_cm *cm, const struct rn_cm_offer *offer))
{
	struct rn_cm_offer offer = {
		.qp_num = args->qp_num,
		.srq = args->flags & RDMANODE_OFFER_SRQ,
		.data = rn_copy_data(args->data, args->data_len, RN_CM_MAX_DATA),
		.len = args->data_len,
		.timeout_ms = args->timeout_ms,
	};
	struct rn_cm *cm = cm_of(object);
	int err;

	if (IS_ERR(offer.data))
		return PTR_ERR(offer.data);
	mutex_lock(&cm->lock);
	cm->more = args->flags & RDMANODE_CMD_MORE;
	err = step(cm, &offer);
	cm->more = false;
	mutex_unlock(&cm->lock);
	kfree(offer.data);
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

int rn_connection_reject(struct rn_object *object, union rn_cmd *cmd)
{
	return offer(object, &cmd->offer, rn_cm_reject);
}

int rn_connection_route(struct rn_object *object, union rn_cmd *cmd)
{
	guard(mutex)(&cm_of(object)->lock);
	return rn_cm_route(cm_of(object), cmd->timed.timeout_ms);
}

int rn_connection_ready(struct rn_object *object, union rn_cmd *cmd)
{
	struct rn_cm *cm = cm_of(object);
	int err;

	guard(mutex)(&cm->lock);
	cm->more = cmd->flags & RDMANODE_CMD_MORE;
	err = rn_cm_ready(cm);
	cm->more = false;
	return err;
}

int rn_connection_shutdown(struct rn_object *object, union rn_cmd *cmd)
{
	guard(mutex)(&cm_of(object)->lock);
	return rn_cm_disconnect(cm_of(object), cmd->timed.timeout_ms);
}
