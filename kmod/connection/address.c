// SPDX-License-Identifier: GPL-2.0-only
/* Connections by address, and their listeners: on the wire, plain RDMA-CM. */
#include "base/addr.h"
#include "base/status.h"
#include "cm/rdma.h"
#include "connection/connection.h"

struct connection {
	struct rn_connection base;
	struct rn_rdma rdma;
};

struct listener {
	struct rn_rdma_listener rdma;
	struct rn_backlog backlog;
	struct rn_rdma_binding binding;
	struct rdmanode_tuning tuning;
};

static struct rn_connection *connection_of(struct rn_cm *cm)
{
	return &container_of(cm, struct connection, rdma.cm)->base;
}

static int cm_changed(struct rn_cm *cm)
{
	return rn_connection_report(connection_of(cm), GFP_ATOMIC);
}

static void cm_released(struct rn_cm *cm)
{
	rn_connection_put(connection_of(cm));
}

static const struct rn_cm_ops cm_ops = { .changed = cm_changed,
					 .brief = true,
					 .released = cm_released };

static struct connection *create(struct rn_owner *owner, const struct rdmanode_tuning *tuning,
				 gfp_t gfp)
{
	struct connection *connection = rn_connection_create(owner, sizeof(*connection), gfp);

	if (!IS_ERR(connection)) {
		rn_rdma_init(&connection->rdma, &cm_ops, tuning);
		connection->base.cm = &connection->rdma.cm;
	}
	return connection;
}

int rn_connection_resolve(struct rn_object *object, union rn_cmd *cmd)
{
	struct rdmanode_cmd_resolve *args = &cmd->resolve;
	struct rn_rdma_binding binding = {
		.net = object->owner->net,
		.owner = object->owner,
		.local = args->local,
		.space = args->space,
		.reuse = args->flags & RDMANODE_BIND_REUSE,
	};
	struct connection *connection;
	int err = rn_cm_check_tuning(&args->tuning);

	if (err || rn_addr_check(&args->peer) || !args->peer.port || rn_addr_check(&binding.local))
		return err ?: -EINVAL;
	connection = create(object->owner, &args->tuning, GFP_KERNEL);
	if (IS_ERR(connection))
		return PTR_ERR(connection);
	connection->rdma.address_only = args->flags & RDMANODE_RESOLVE_ADDRESS;

	/* Events may come, and even the release, before the object is shown. */
	connection->base.object = object;
	kref_get(&connection->base.ref);
	err = rn_rdma_resolve(&connection->rdma, &binding, &args->peer, args->timeout_ms);
	if (err) {
		rn_connection_free(&connection->base);
		return err;
	}
	rn_connection_show(&connection->base, object);
	rn_connection_put(&connection->base);
	return 0;
}

/* Runs on rdma_cm's shared workqueue, which a full memory cgroup must not stall. */
static int request(struct rn_rdma_listener *rdma, struct rn_rdma_request *request)
{
	struct listener *listener = container_of(rdma, struct listener, rdma);
	struct rn_owner *owner = listener->backlog.host->owner;
	struct connection *connection;
	struct rn_object *object;
	int err = -ENOMEM;

	if (rn_backlog_full(&listener->backlog))
		return -EBUSY;
	connection = create(owner, &listener->tuning, GFP_ATOMIC);
	if (IS_ERR(connection))
		return PTR_ERR(connection);

	object = rn_object_create(owner, GFP_ATOMIC);
	if (object) {
		rn_rdma_adopt(&connection->rdma, request);
		rn_connection_show(&connection->base, object);
		err = rn_connection_report(&connection->base, GFP_ATOMIC);
		err = err ?: rn_backlog_offer(&listener->backlog, object);
		if (!err)
			return 0;
		rn_object_free(object);
	}
	rn_connection_free(&connection->base);
	return err;
}

static void lost(struct rn_rdma_listener *rdma)
{
	struct listener *listener = container_of(rdma, struct listener, rdma);
	struct rdmanode_report report = {
		.status = rn_status(-ENODEV, RDMANODE_PHASE_LISTEN, &listener->binding.local),
		.local = listener->binding.local,
	};

	rn_queue_end(&listener->backlog.host->queue, &report, NULL, 0);
}

static void release_listener(struct rn_object *object)
{
	struct listener *listener = object->state;

	rn_rdma_unlisten(&listener->rdma);
	rn_backlog_release(&listener->backlog);
	kfree(listener);
}

static void describe_listener(struct rn_object *object, struct rdmanode_info *info)
{
	info->state = RDMANODE_STATE_LISTENING;
	info->local = ((struct listener *)object->state)->binding.local;
}

static const struct rn_object_ops listener_ops = {
	.kind = RDMANODE_LISTENER,
	.release = release_listener,
	.describe = describe_listener,
};

int rn_listener_listen(struct rn_object *object, union rn_cmd *cmd)
{
	struct listener *listener = rn_owner_zalloc(object->owner, sizeof(*listener), GFP_KERNEL);
	struct rdmanode_cmd_listen *args = &cmd->listen;
	int err;

	if (!listener)
		return -ENOMEM;
	listener->rdma.request = request;
	listener->rdma.lost = lost;
	listener->tuning = args->tuning;
	listener->binding = (struct rn_rdma_binding){
		.net = object->owner->net,
		.local = args->local,
		.space = args->space,
		.reuse = args->flags & RDMANODE_BIND_REUSE,
	};
	err = rn_addr_check(&listener->binding.local) ?: rn_cm_check_tuning(&args->tuning);
	err = err ?: rn_backlog_init(&listener->backlog, object, args->backlog);
	if (err)
		goto free;

	err = rn_rdma_listen(&listener->rdma, &listener->binding, listener->backlog.limit);
	if (err) {
		/* A wildcard may have had a request on one device before it failed on another. */
		rn_backlog_release(&listener->backlog);
		goto free;
	}
	args->local = listener->binding.local;
	object->backlog = &listener->backlog;
	rn_object_become(object, &listener_ops, listener);
	return 0;

free:
	kfree(listener);
	return err;
}
