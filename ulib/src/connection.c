// SPDX-License-Identifier: MIT
/* The library's half of a connection: at each event it readies the QP and takes the next step. */
#include <stdlib.h>

#include "verbs.h"

/* siw never completes what was posted to a QP that had already failed. */
#define FLUSH_MS 2000

int rn_check_tuning(const struct rdmanode_options *options)
{
	const struct rdmanode_tuning *tuning = &options->tuning;

	if (tuning->retries > 7 || tuning->rnr_retries > 7)
		return rn_fail(options->result, -ERANGE, "retries are from 0 to 7");
	if (tuning->rnr_timer > 31 || tuning->ack_timeout > 31)
		return rn_fail(options->result, -ERANGE,
			       "the RNR timer and the ACK timeout are codes from 0 to 31");
	return 0;
}

/* Unless it has a node, it shares the devices of @parent: its listener, its channel or itself. */
int rn_connection_attach(struct rdmanode *object, struct rdmanode *parent,
			 const struct rdmanode_options *options)
{
	struct rn_connection *connection = calloc(1, sizeof(*connection));

	if (!connection)
		return -ENOMEM;
	object->connection = connection;
	connection->given = options->verbs;
	connection->stepwise = options->flags & RDMANODE_QP_LATER;
	if (object->devices)
		return 0;
	return rn_devices_share(parent == object ? NULL : &object->devices, &parent->devices);
}

/* Has RESOLVED lead on to the connect. */
static void plan_connect(struct rn_connection *connection, const struct rdmanode_options *options,
			 int timeout_ms)
{
	connection->stepwise = false;
	connection->deadline = rn_deadline(timeout_ms);
	/* Too much is refused once the transport, and so the limit, is known. */
	connection->data_len = options->data_len;
	if (options->data_len && options->data_len <= sizeof(connection->data))
		memcpy(connection->data, options->data, options->data_len);
}

struct resolving {
	struct rdmanode_cmd_resolve args;
	struct rn_addresses own;
};

static int resolve(struct rdmanode **object, const struct rdmanode_addr *peer, void *context,
		   const struct rdmanode_options *options, int timeout_ms)
{
	struct resolving *resolving = context;
	struct rdmanode_cmd_resolve *args = &resolving->args;
	int err = rn_source_for(&args->local, &resolving->own, peer);

	err = err ?: rn_create(object, RDMANODE_CONNECTION, options);
	err = err ?: rn_connection_attach(*object, *object, options);
	if (err)
		return err;
	(*object)->connection->stepwise = true;
	if (!(args->flags & RDMANODE_RESOLVE_ADDRESS))
		plan_connect((*object)->connection, options, timeout_ms);
	args->peer = *peer;
	args->timeout_ms = timeout_ms;
	return rn_command(*object, RDMANODE_CMD_RESOLVE, args);
}

static int reach(struct rdmanode **connection, const char *address, bool address_only,
		 const struct rdmanode_options *options, int timeout_ms)
{
	struct resolving resolving;
	struct rn_addresses found;
	int err = rn_check_tuning(options);

	*connection = NULL;
	resolving.own.count = 0;
	resolving.args = (struct rdmanode_cmd_resolve){
		.flags = (address_only ? RDMANODE_RESOLVE_ADDRESS : 0) |
			 (options->flags & RDMANODE_REUSE_ADDRESS ? RDMANODE_BIND_REUSE : 0),
		.tuning = options->tuning,
		.space = options->space,
	};
	if (!err && options->address)
		err = rn_local_addresses(&resolving.own, options->address, RN_SOURCE,
					 options->result);
	err = err ?: rn_lookup(&found, address, RN_HOST_PORT, options->result);
	if (!err)
		err = rn_reach(connection, &found, resolve, &resolving,
			       address_only ? RDMANODE_ADDRESSED : RDMANODE_ESTABLISHED, options,
			       timeout_ms);
	return rn_finish(connection, err, options);
}

int rdmanode_connect(struct rdmanode **connection, const char *address,
		     const struct rdmanode_options *options, int timeout_ms)
{
	return reach(connection, address, false, rn_options(options), timeout_ms);
}

int rdmanode_resolve_address(struct rdmanode **connection, const char *address,
			     const struct rdmanode_options *options, int timeout_ms)
{
	return reach(connection, address, true, rn_options(options), timeout_ms);
}

int rdmanode_resolve_route(struct rdmanode *connection, int timeout_ms)
{
	int err = rn_command(connection, RDMANODE_CMD_ROUTE,
			     &(struct rdmanode_cmd_timed){ .timeout_ms = timeout_ms });

	return err || connection->nonblocking ? err : rn_await(connection, RDMANODE_RESOLVED, NULL);
}

/* @prepare, if there is one, sees the object before it has a QP. */
int rn_connect_direct(struct rdmanode **connection, struct rdmanode *channel,
		      int (*prepare)(struct rdmanode *object,
				     const struct rdmanode_options *options),
		      const struct rdmanode_options *options, int timeout_ms)
{
	struct rdmanode_cmd_direct args = { .flags = RDMANODE_FD_NONBLOCK };
	int fd, err;

	*connection = NULL;
	options = rn_options(options);
	args.tuning = options->tuning;
	fd = rn_check_tuning(options) ?: rn_command(channel, RDMANODE_CMD_DIRECT, &args);
	if (fd < 0) {
		if (options->result && !options->result->text[0])
			rdmanode_explain(channel, fd, options->result);
		return fd;
	}
	err = rn_wrap(connection, fd, RDMANODE_CONNECTION, options);
	err = err ?: rn_connection_attach(*connection, channel, options);
	if (!err && prepare)
		err = prepare(*connection, options);
	if (!err) {
		plan_connect((*connection)->connection, options, timeout_ms);
		/* RESOLVED is there already, so even a non-blocking call gets as far as the connect. */
		err = rn_await(*connection,
			       (*connection)->nonblocking ? RDMANODE_RESOLVED :
							    RDMANODE_ESTABLISHED,
			       options->result);
	}
	return rn_finish(connection, err, options);
}

int rdmanode_connect_direct(struct rdmanode **connection, struct rdmanode *channel,
			    const struct rdmanode_options *options, int timeout_ms)
{
	return rn_connect_direct(connection, channel, NULL, options, timeout_ms);
}

int rdmanode_create_qp(struct rdmanode *connection, const struct rdmanode_verbs *verbs)
{
	if (!connection->connection || !rdmanode_pd(connection) || rdmanode_qp(connection))
		return -EBADFD;
	if (verbs)
		connection->connection->given = *verbs;
	rn_watch_note(connection, RN_COMPLETED);
	return rn_qp_create(connection);
}

/* Names the QP in a connect or an accept, making it first if need be. */
int rn_connection_offer(struct rdmanode *object, struct rdmanode_cmd_offer *args)
{
	int err = rdmanode_qp(object) ? 0 : rdmanode_create_qp(object, NULL);

	if (err)
		return err;
	args->qp_num = object->connection->qp->qp_num;
	args->flags |= object->connection->qp->srq ? RDMANODE_OFFER_SRQ : 0;
	return 0;
}

static int send_request(struct rdmanode *object, const void *data, size_t len, int timeout_ms)
{
	struct rdmanode_cmd_offer args = {
		.flags = object->nonblocking ? object->more : 0,
		.timeout_ms = timeout_ms,
		.data_len = rn_len32(len),
		.data = (uintptr_t)data,
	};
	int err = rn_connection_offer(object, &args);

	return err ?: rn_command(object, RDMANODE_CMD_CONNECT, &args);
}

int rdmanode_establish(struct rdmanode *connection, const void *data, size_t len,
		       struct rdmanode_result *result, int timeout_ms)
{
	int err = send_request(connection, data, len, timeout_ms);

	rn_watch_note(connection, RN_HELD);
	rn_clear_result(result);
	if (!err && !connection->nonblocking)
		err = rn_await(connection, RDMANODE_ESTABLISHED, result);
	if (err && result)
		rdmanode_explain(connection, err, result);
	return err;
}

static void keep_steps(struct rn_connection *connection, const struct rdmanode_report *report)
{
	connection->device = report->device;
	connection->port = report->port;
	connection->datagram = report->flags & RDMANODE_REPORT_DATAGRAM;
	connection->nr_steps = report->qp_steps;
	memcpy(connection->steps, (const char *)report + report->size,
	       report->qp_steps * sizeof(*connection->steps));
}

/* The first half of what an event calls for. */
static int take_steps(struct rdmanode *object)
{
	struct rn_connection *connection = object->connection;
	int err = 0;

	if (connection->heard == RDMANODE_ESTABLISHED)
		return 0;
	if (!connection->qp)
		return rn_qp_find_pd(object);
	if (connection->pairing) {
		for (uint32_t i = 0; i < connection->nr_steps && !err; i++)
			err = rn_pairing_apply_step(object, i);
		return err;
	}
	/* A datagram QP was made ready by the first event, and cannot go back to INIT. */
	return connection->datagram && connection->nr_steps > 1 ? 0 : rn_qp_apply_steps(connection);
}

/* The second half. */
int rn_connection_proceed(struct rdmanode *object)
{
	struct rdmanode_cmd_plain ready = { .flags = object->nonblocking ? object->more : 0 };
	struct rn_connection *connection = object->connection;

	/* Its mesh has ended, and on iWARP saying ready would start the QP. */
	if (connection->pairing && connection->nr_steps)
		return 0;
	if (connection->heard == RDMANODE_ACCEPTED)
		return rn_command(object, RDMANODE_CMD_READY, &ready);
	if (connection->stepwise && !connection->flow)
		return 0;
	if (connection->heard == RDMANODE_REQUEST)
		return rn_qp_create(object);
	if (connection->heard == RDMANODE_RESOLVED)
		return send_request(object, connection->data, connection->data_len,
				    rn_left(&connection->deadline));
	return 0;
}

int rn_connection_event(struct rdmanode *object, const struct rdmanode_event *event)
{
	struct rn_connection *connection = object->connection;
	int err;

	connection->heard = event->type;
	if (event->type != RDMANODE_ESTABLISHED)
		keep_steps(connection, event->report);
	if (connection->batched)
		return 0;
	err = take_steps(object);
	if (!err && event->type == RDMANODE_REQUEST)
		err = rn_meet_consumer(object, event->data, event->len);
	return err ?: rn_connection_proceed(object);
}

/* Ends the connection, so that even a failure of the library's is told by the one last event. */
void rn_connection_abort(struct rdmanode *object, int err)
{
	object->failure = err;
	rn_command(object, RDMANODE_CMD_SHUTDOWN, &(struct rdmanode_cmd_timed){});
}

/* Before anyone hears of the end, the peer must have lost its way into our memory. */
void rn_connection_stop(struct rdmanode *object)
{
	struct rn_connection *connection = object->connection;

	rn_mesh_stop(object->mesh);
	if (connection && connection->pairing)
		rn_pairing_stop(object);
	if (!connection || !connection->qp || connection->stopped)
		return;
	connection->stopped = true;
	connection->flushed = rn_deadline(FLUSH_MS);
	rn_qp_stop(connection->qp);
	if (connection->twin && rdmanode_qp(connection->twin))
		rn_qp_stop(rdmanode_qp(connection->twin));
}

void rn_connection_free(struct rdmanode *object)
{
	struct rn_connection *connection = object->connection;

	if (!connection)
		return;
	rdmanode_close(connection->twin);
	if (connection->pairing)
		rn_pairing_free(object);
	rn_qp_destroy(connection);
	rn_flow_free(object);
	if (connection->ah)
		ibv_destroy_ah(connection->ah);
	free(connection->early);
	free(connection);
}

struct ibv_pd *rdmanode_pd(const struct rdmanode *connection)
{
	if (connection->mesh)
		return rdmanode_rail_pd(connection, 0);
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
