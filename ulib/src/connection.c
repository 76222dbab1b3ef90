// SPDX-License-Identifier: MIT
/* The library's half of a connection: at each event it readies the QP and takes the next step. */
#include <stdlib.h>

#include "verbs.h"

static int attach(struct rdmanode *object, const struct rdmanode_options *options)
{
	object->connection = calloc(1, sizeof(*object->connection));
	if (!object->connection)
		return -ENOMEM;
	object->connection->pd = options->pd;
	return 0;
}

int rn_connection_taken(struct rdmanode *object, struct rdmanode *listener,
			const struct rdmanode_options *options)
{
	int err = attach(object, options);

	if (!err)
		object->connection->listener = listener;
	return err;
}

static int resolve(struct rdmanode **object, const struct rdmanode_addr *peer, void *context,
		   const struct rdmanode_options *options, int timeout_ms)
{
	struct rdmanode_cmd_resolve args = { .timeout_ms = timeout_ms, .peer = *peer };
	int err = rn_create(object, RDMANODE_CONNECTION, options) ?: attach(*object, options);
	struct rn_connection *connection;

	if (err)
		return err;
	connection = (*object)->connection;
	connection->deadline = rn_deadline(timeout_ms);
	/* Too much is refused once the transport, and so the limit, is known. */
	connection->data_len = options->data_len;
	if (options->data_len && options->data_len <= sizeof(connection->data))
		memcpy(connection->data, options->data, options->data_len);
	return rn_command(*object, RDMANODE_CMD_RESOLVE, &args);
}

int rdmanode_connect(struct rdmanode **connection, const char *address,
		     const struct rdmanode_options *options, int timeout_ms)
{
	struct rn_addresses found;
	int err;

	*connection = NULL;
	options = rn_options(options);
	err = rn_lookup(&found, address, RN_HOST_PORT, options->result);
	err = err ?: rn_reach(connection, &found, resolve, NULL, options, timeout_ms);
	return rn_finish(connection, err, options);
}

static int make_qp(struct rn_connection *connection, const struct rdmanode_report *report)
{
	struct rdmanode *listener = connection->listener;
	int err;

	connection->listener = NULL;
	if (!connection->pd) {
		err = rn_device_get(&connection->device, listener ? &listener->devices : NULL,
				    report->device);
		if (err)
			return err;
		connection->pd = connection->device->pd;
	}
	if (ibv_get_device_index(connection->pd->context->device) != (int)report->device)
		return -EXDEV;
	return rn_qp_create(connection) ?: rn_qp_apply(connection->qp, report);
}

static int send_request(struct rdmanode *object)
{
	struct rn_connection *connection = object->connection;
	struct rdmanode_cmd_offer args = {
		.timeout_ms = rn_left(&connection->deadline),
		.qp_num = connection->qp->qp_num,
		.data_len = rn_len32(connection->data_len),
		.data = (uintptr_t)connection->data,
	};

	return rn_command(object, RDMANODE_CMD_CONNECT, &args);
}

int rn_connection_event(struct rdmanode *object, const struct rdmanode_event *event)
{
	struct rn_connection *connection = object->connection;

	switch (event->type) {
	case RDMANODE_REQUEST:
		return make_qp(connection, event->report);
	case RDMANODE_RESOLVED:
		return make_qp(connection, event->report) ?: send_request(object);
	case RDMANODE_ACCEPTED:
		return rn_qp_apply(connection->qp, event->report) ?:
			       rn_command(object, RDMANODE_CMD_READY,
					  &(struct rdmanode_cmd_plain){});
	default:
		return 0;
	}
}

/* Before anyone hears of the end, the peer must have lost its way into our memory. */
void rn_connection_stop(struct rdmanode *object)
{
	struct rn_connection *connection = object->connection;

	if (!connection || !connection->qp || connection->stopped)
		return;
	connection->stopped = true;
	ibv_modify_qp(connection->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
		      IBV_QP_STATE);
}

void rn_connection_free(struct rdmanode *object)
{
	while (object->devices) {
		struct rn_device *device = object->devices;

		object->devices = device->next;
		rn_device_put(device);
	}
	if (!object->connection)
		return;
	rn_qp_destroy(object->connection);
	rn_device_put(object->connection->device);
	free(object->connection);
}

struct ibv_pd *rdmanode_pd(const struct rdmanode *connection)
{
	return connection->connection ? connection->connection->pd : NULL;
}

struct ibv_context *rdmanode_context(const struct rdmanode *connection)
{
	struct ibv_pd *pd = rdmanode_pd(connection);

	return pd ? pd->context : NULL;
}

struct ibv_qp *rdmanode_qp(const struct rdmanode *connection)
{
	return connection->connection ? connection->connection->qp : NULL;
}
