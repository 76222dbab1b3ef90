// SPDX-License-Identifier: GPL-2.0-only
/* Takes connection requests on an address and port. */
#include "base/addr.h"
#include "base/status.h"
#include "cm/cm.h"
#include "connection/connection.h"

struct listener {
	struct rn_cm_listener cm;
	struct rn_backlog backlog;
	struct rdmanode_addr local;
};

static int request(struct rn_cm_listener *cm, struct rn_cm_request *request)
{
	struct rn_backlog *backlog = &container_of(cm, struct listener, cm)->backlog;

	return rn_backlog_full(backlog) ? -EBUSY : rn_connection_offer(backlog, request);
}

static void lost(struct rn_cm_listener *cm)
{
	struct listener *listener = container_of(cm, struct listener, cm);
	struct rdmanode_report report = {
		.status = rn_status(-ENODEV, RDMANODE_PHASE_LISTEN, &listener->local),
		.local = listener->local,
	};

	rn_queue_end(&listener->backlog.host->queue, &report, NULL, 0);
}

static void release(struct rn_object *object)
{
	struct listener *listener = object->state;

	rn_cm_unlisten(&listener->cm);
	rn_backlog_release(&listener->backlog);
	kfree(listener);
}

static const struct rn_object_ops ops = { .kind = RDMANODE_LISTENER, .release = release };

int rn_listener_listen(struct rn_object *object, union rn_cmd *cmd)
{
	struct listener *listener = rn_owner_zalloc(object->owner, sizeof(*listener), GFP_KERNEL);
	struct rdmanode_cmd_listen *args = &cmd->listen;
	int err;

	if (!listener)
		return -ENOMEM;
	listener->cm.request = request;
	listener->cm.lost = lost;
	listener->local = args->local;
	err = rn_addr_check(&listener->local);
	err = err ?: rn_backlog_init(&listener->backlog, object, args->backlog);
	if (err)
		goto free;

	err = rn_cm_listen(&listener->cm, object->owner->net, &listener->local,
			   listener->backlog.limit, false);
	if (err) {
		/* A wildcard may have had a request on one device before it failed on another. */
		rn_backlog_release(&listener->backlog);
		goto free;
	}
	args->local = listener->local;
	object->backlog = &listener->backlog;
	rn_object_become(object, &ops, listener);
	return 0;

free:
	kfree(listener);
	return err;
}
