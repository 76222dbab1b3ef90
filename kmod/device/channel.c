// SPDX-License-Identifier: GPL-2.0-only
#include <linux/slab.h>

#include "base/addr.h"
#include "base/status.h"
#include "cm/cm.h"
#include "device/channel.h"
#include "device/device.h"
#include "direct/hub.h"

struct server {
	struct rn_server server;
	struct rn_backlog backlog;
	bool takes_direct;
};

static void release_channel(struct rn_object *object)
{
	rn_channel_close(object->state, NULL, 0);
	rn_hub_release(object->hub);
	rn_channel_put(object->state);
}

static struct rn_channel *channel_of(struct rn_object *object, u32 rank)
{
	return rank ? ERR_PTR(-EINVAL) : object->state;
}

static const struct rn_object_ops channel_object_ops = {
	.kind = RDMANODE_CHANNEL,
	.release = release_channel,
	.channel_to = channel_of,
	.channel_from = channel_of,
};

static void become_channel(struct rn_object *object, struct rn_channel *channel)
{
	rn_hub_set_channel(object->hub, channel);
	rn_object_become(object, &channel_object_ops, channel);
}

static int add_hub(struct rn_object *object, bool takes, gfp_t gfp)
{
	struct rn_hub *hub = rn_hub_create(object, takes, gfp);

	if (!hub)
		return -ENOMEM;
	if (takes)
		object->backlog = &hub->backlog;
	else
		rn_hub_set_channel(hub, object->state);
	/* The channel's callbacks may be running. */
	smp_store_release(&object->hub, hub);
	return 0;
}

/* For an object that did not become a channel after all. */
static void remove_hub(struct rn_object *object)
{
	rn_hub_put(object->hub);
	object->hub = NULL;
	object->backlog = NULL;
}

static struct rn_hub *hub_of(struct rn_channel *channel)
{
	/* Pairs with add_hub(). */
	return smp_load_acquire(&((struct rn_object *)channel->context)->hub);
}

static struct rn_queue *queue_of(struct rn_channel *channel)
{
	return &((struct rn_object *)channel->context)->queue;
}

static int push_event(struct rn_channel *channel, enum rdmanode_record_type type,
		      enum rdmanode_phase phase, const void *data, u32 len)
{
	struct rdmanode_report report = {
		.status = rn_status(0, phase, &channel->peer),
		.max_data = RDMANODE_MAX_DATA,
		.max_reject_data = RDMANODE_MAX_DATA,
		.max_message = channel->terms.max_message,
		.window = channel->terms.window,
		.uid = channel->uid,
	};
	struct rn_record *record =
		rn_record_report(channel->owner, type, &report, NULL, data, len, GFP_ATOMIC);

	if (!record)
		return -ENOMEM;
	rn_queue_push(queue_of(channel), record);
	return 0;
}

static int opened(struct rn_channel *channel, const void *data, u32 len)
{
	/* The open command may not have got this far, and a reader may already be waiting. */
	become_channel(channel->context, channel);
	return push_event(channel, RDMANODE_ESTABLISHED, RDMANODE_PHASE_ESTABLISHED, data, len);
}

static void deliver(struct rn_channel *channel, struct rn_record *record)
{
	rn_queue_push(queue_of(channel), record);
}

static void writable(struct rn_channel *channel)
{
	rn_queue_stir(queue_of(channel));
}

static void ended(struct rn_channel *channel, const struct rdmanode_status *status,
		  const void *data, u32 len)
{
	struct rdmanode_report report = { .status = *status };

	rn_hub_end(hub_of(channel), -status->error);
	rn_queue_end(queue_of(channel), &report, data, len);
}

static int signal(struct rn_channel *channel, const void *body, u32 len)
{
	return rn_hub_signal(hub_of(channel), channel, body, len);
}

static const struct rn_channel_ops channel_ops = {
	.opened = opened,
	.deliver = deliver,
	.writable = writable,
	.signal = signal,
	.ended = ended,
};

int rn_channel_object_open(struct rn_object *object, union rn_cmd *cmd)
{
	struct rdmanode_cmd_open *args = &cmd->open;
	struct rn_open_args open = {
		.ops = &channel_ops,
		.context = object,
		.host = args->host,
		.uid = args->flags & RDMANODE_OPEN_UID ? args->uid : RN_ANY_UID,
		.timeout_ms = args->timeout_ms,
		.more = args->flags & RDMANODE_CMD_MORE,
		.len = args->data_len,
	};
	struct rn_channel *channel;
	int err;

	if (args->reserved || (args->flags & RDMANODE_OPEN_UID && args->uid == RN_ANY_UID))
		return -EINVAL;
	err = rn_addr_check_host(&open.host);
	err = err ?: rn_name_make(&open.name, RN_SPACE_PROGRAM, args->name.text, args->name.len);
	err = err ?: rn_terms_make(&open.terms, args->max_message, args->window);
	if (err)
		return err;

	open.data = rn_copy_data(args->data, args->data_len, RDMANODE_MAX_DATA);
	if (IS_ERR(open.data))
		return PTR_ERR(open.data);
	err = args->flags & RDMANODE_ALLOW_DIRECT ? add_hub(object, true, GFP_KERNEL) : 0;
	channel = err ? ERR_PTR(err) : rn_channel_open(object->owner, &open);
	kfree(open.data);
	if (IS_ERR(channel)) {
		remove_hub(object);
		return PTR_ERR(channel);
	}
	become_channel(object, channel);
	return 0;
}

int rn_channel_object_direct(struct rn_object *object, union rn_cmd *cmd)
{
	struct rn_channel *channel = object->state;
	struct rn_object *connection;
	int err = cmd->direct.reserved ? -EINVAL : rn_cm_check_tuning(&cmd->direct.tuning);

	if (!err && !object->hub)
		err = add_hub(object, false, GFP_KERNEL);
	/* After the hub is there, so that an end is either seen here or reaches it. */
	err = err ?: rn_channel_check_open(channel);
	if (err)
		return err;

	connection = rn_direct_ask(object->hub, &cmd->direct.tuning);
	if (IS_ERR(connection))
		return PTR_ERR(connection);
	err = rn_device_install(connection, NULL, cmd->flags);
	if (err < 0)
		rn_object_release(connection);
	return err;
}

static int answer(struct rn_channel *channel, const struct rdmanode_cmd_offer *args, bool accept)
{
	void *data;
	int err;

	if (args->qp_num || args->flags & RDMANODE_OFFER_SRQ)
		return -EINVAL;
	data = rn_copy_data(args->data, args->data_len, RDMANODE_MAX_DATA);
	if (IS_ERR(data))
		return PTR_ERR(data);
	if (accept)
		err = rn_channel_accept(channel, data, args->data_len,
					args->flags & RDMANODE_CMD_MORE);
	else
		err = rn_channel_reject(channel, data, args->data_len);
	kfree(data);
	return err;
}

int rn_channel_object_accept(struct rn_object *object, union rn_cmd *cmd)
{
	return answer(object->state, &cmd->offer, true);
}

int rn_channel_object_reject(struct rn_object *object, union rn_cmd *cmd)
{
	return answer(object->state, &cmd->offer, false);
}

int rn_channel_object_flush(struct rn_object *object, union rn_cmd *cmd)
{
	rn_trunk_flush_held();
	return 0;
}

int rn_channel_object_shutdown(struct rn_object *object, union rn_cmd *cmd)
{
	return rn_channel_shutdown(object->state, cmd->timed.timeout_ms);
}

static int request(struct rn_server *server, struct rn_channel *channel, const void *data, u32 len)
{
	struct server *host = container_of(server, struct server, server);
	struct rn_object *object;
	int err;

	if (rn_backlog_full(&host->backlog))
		return -EBUSY;
	object = rn_object_create(server->owner, GFP_ATOMIC);
	if (!object)
		return -ENOMEM;
	channel->ops = &channel_ops;
	channel->context = object;
	err = host->takes_direct ? add_hub(object, true, GFP_ATOMIC) : 0;
	become_channel(object, channel);

	err = err ?: push_event(channel, RDMANODE_REQUEST, RDMANODE_PHASE_ACCEPT, data, len);
	err = err ?: rn_backlog_offer(&host->backlog, object);
	if (err) {
		remove_hub(object);
		rn_object_free(object);
	}
	return err;
}

static void release_server(struct rn_object *object)
{
	struct server *server = object->state;

	rn_server_unregister(&server->server);
	rn_backlog_release(&server->backlog);
	kfree(server);
}

static const struct rn_object_ops server_ops = {
	.kind = RDMANODE_SERVER,
	.release = release_server,
};

int rn_channel_object_serve(struct rn_object *object, union rn_cmd *cmd)
{
	struct rdmanode_cmd_serve *args = &cmd->serve;
	struct server *server;
	int err;

	if (args->reserved)
		return -EINVAL;
	server = rn_owner_zalloc(object->owner, sizeof(*server), GFP_KERNEL);
	if (!server)
		return -ENOMEM;
	server->server.owner = object->owner;
	server->server.request = request;
	server->takes_direct = args->flags & RDMANODE_ALLOW_DIRECT;

	err = rn_name_make(&server->server.name, RN_SPACE_PROGRAM, args->name.text, args->name.len);
	err = err ?: rn_terms_make(&server->server.terms, args->max_message, args->window);
	err = err ?: rn_backlog_init(&server->backlog, object, args->backlog);
	err = err ?: rn_server_register(&server->server);
	if (err) {
		kfree(server);
		return err;
	}
	object->backlog = &server->backlog;
	rn_object_become(object, &server_ops, server);
	return 0;
}
