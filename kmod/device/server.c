// SPDX-License-Identifier: GPL-2.0-only

#include <linux/slab.h>

#include "channel/channel.h"
#include "device/channel.h"
#include "device/server.h"
#include "queue/backlog.h"

/* Counts a server and its clients, whose channels may outlive it. */
struct rn_seats {
	atomic_t taken;
};

struct server {
	struct rn_server server;
	struct rn_backlog backlog;
	struct rn_seats *seats;
	u32 max_clients;
	bool takes_direct;
	struct rdmanode_subnet subnets[];
};

void rn_seats_leave(struct rn_seats *seats)
{
	if (seats && atomic_dec_and_test(&seats->taken))
		kfree(seats);
}

static int offer(struct server *host, struct rn_channel *channel, const void *data, u32 len)
{
	struct rn_object *object =
		rn_channel_object_request(channel, host->takes_direct, data, len);
	int err;

	if (IS_ERR(object))
		return PTR_ERR(object);
	object->seats = host->seats;
	err = rn_backlog_offer(&host->backlog, object);
	if (err)
		rn_channel_object_discard(object);
	return err;
}

static int request(struct rn_server *server, struct rn_channel *channel, const void *data, u32 len)
{
	struct server *host = container_of(server, struct server, server);
	int err;

	if (rn_backlog_full(&host->backlog))
		return -EBUSY;
	if (!atomic_add_unless(&host->seats->taken, 1, host->max_clients + 1))
		return -EUSERS;
	err = offer(host, channel, data, len);
	if (err)
		rn_seats_leave(host->seats);
	return err;
}

static void release(struct rn_object *object)
{
	struct server *server = object->state;

	rn_server_unregister(&server->server);
	rn_backlog_release(&server->backlog);
	rn_seats_leave(server->seats);
	kfree(server);
}

static void describe(struct rn_object *object, struct rdmanode_info *info)
{
	struct server *host = object->state;
	const struct rn_server *server = &host->server;

	info->state = RDMANODE_STATE_LISTENING;
	if (server->locals.count)
		memcpy(info->local.ip, server->locals.list->ip, sizeof(info->local.ip));
	info->max_message = server->terms.max_message;
	info->window = server->terms.window;
	info->channels = atomic_read(&host->seats->taken) - 1;
	info->name.len = server->name.len;
	memcpy(info->name.text, server->name.bytes, server->name.len);
}

static const struct rn_object_ops ops = {
	.kind = RDMANODE_SERVER,
	.release = release,
	.describe = describe,
};

static int copy_subnets(struct rn_subnets *subnets, struct rdmanode_subnet *room, u64 address,
			u32 count)
{
	if (copy_from_user(room, u64_to_user_ptr(address), count * sizeof(*room)))
		return -EFAULT;
	for (u32 i = 0; i < count; i++)
		if (room[i].bits > 8 * sizeof(room->ip))
			return -EINVAL;
	*subnets = (struct rn_subnets){ room, count };
	return 0;
}

static int furnish(struct server *host, struct rn_object *object,
		   const struct rdmanode_cmd_serve *args)
{
	struct rn_server *server = &host->server;
	int err;

	host->seats = rn_owner_zalloc(object->owner, sizeof(*host->seats), GFP_KERNEL);
	if (!host->seats)
		return -ENOMEM;
	atomic_set(&host->seats->taken, 1);
	host->max_clients = min_not_zero(args->max_clients, (u32)INT_MAX - 1);
	host->takes_direct = args->flags & RDMANODE_ALLOW_DIRECT;
	server->owner = object->owner;
	server->request = request;

	err = copy_subnets(&server->locals, host->subnets, args->locals, args->nr_locals);
	if (!err)
		err = copy_subnets(&server->peers, host->subnets + args->nr_locals, args->peers,
				   args->nr_peers);
	err = err ?: rn_name_make(&server->name, RN_SPACE_PROGRAM, args->name.text, args->name.len);
	err = err ?: rn_terms_make(&server->terms, args->max_message, args->window);
	return err ?: rn_backlog_init(&host->backlog, object, args->backlog);
}

int rn_server_object_serve(struct rn_object *object, union rn_cmd *cmd)
{
	struct rdmanode_cmd_serve *args = &cmd->serve;
	struct server *host;
	int err;

	if (args->nr_locals > RDMANODE_MAX_SUBNETS || args->nr_peers > RDMANODE_MAX_SUBNETS)
		return -ERANGE;
	host = rn_owner_zalloc(object->owner,
			       struct_size(host, subnets, args->nr_locals + args->nr_peers),
			       GFP_KERNEL);
	if (!host)
		return -ENOMEM;
	err = furnish(host, object, args) ?: rn_server_register(&host->server);
	if (err) {
		kfree(host->seats);
		kfree(host);
		return err;
	}
	object->backlog = &host->backlog;
	rn_object_become(object, &ops, host);
	return 0;
}

/* A server has started from the moment that it is one. */
int rn_server_object_terms(struct rn_object *object, union rn_cmd *cmd)
{
	return -EALREADY;
}
