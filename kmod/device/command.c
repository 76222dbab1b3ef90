// SPDX-License-Identifier: GPL-2.0-only
/* The one table of commands, for ioctl and io_uring alike. */
#include <linux/nospec.h>
#include <linux/uaccess.h>

#include "connection/connection.h"
#include "device/channel.h"
#include "device/device.h"
#include "device/server.h"
#include "mesh/object.h"

typedef int (*command_fn)(struct rn_object *object, union rn_cmd *cmd);

struct command {
	unsigned int number;
	u32 flags; /* those that it knows */
	command_fn any_kind; /* runs without the object's lock */
	command_fn by_kind[RDMANODE_MESH + 1];
};

static int query(struct rn_object *object, union rn_cmd *cmd);

static int status(struct rn_object *object, union rn_cmd *cmd)
{
	cmd->status = (struct rdmanode_cmd_status){ .kind = rn_object_ops(object)->kind,
						    .quota = READ_ONCE(object->owner->refused_by) };
	cmd->status.ended = rn_queue_status(&object->queue, &cmd->status.status);
	return 0;
}

static int open_new(struct rn_object *object, struct rn_object *made, union rn_cmd *cmd)
{
	return rn_channel_object_open(made, cmd);
}

static int open(struct rn_object *object, union rn_cmd *cmd)
{
	if (cmd->flags & RDMANODE_OPEN_NEW)
		return rn_device_spawn(object, cmd, open_new);
	return cmd->flags & RDMANODE_FD_NONBLOCK ? -EINVAL : rn_channel_object_open(object, cmd);
}

static int direct(struct rn_object *object, union rn_cmd *cmd)
{
	return rn_device_spawn(object, cmd, rn_channel_object_direct);
}

static int submesh(struct rn_object *object, union rn_cmd *cmd)
{
	return rn_device_spawn(object, cmd, rn_mesh_object_submesh);
}

static int pair(struct rn_object *object, union rn_cmd *cmd)
{
	return rn_device_spawn(object, cmd, rn_mesh_object_pair);
}

#define COMMAND(name, ...) \
	[_IOC_NR(RDMANODE_CMD_##name)] = { .number = RDMANODE_CMD_##name, __VA_ARGS__ }
#define ON(kind, run) .by_kind[RDMANODE_##kind] = run

/* clang-format off */
static const struct command commands[] = {
	COMMAND(QUERY, .any_kind = query),
	COMMAND(STATUS, .any_kind = status),
	COMMAND(WAIT),
	COMMAND(LISTEN, .flags = RDMANODE_BIND_REUSE, ON(BLANK, rn_listener_listen)),
	COMMAND(SERVE, .flags = RDMANODE_ALLOW_DIRECT, ON(BLANK, rn_server_object_serve)),
	COMMAND(TAKE, .flags = RDMANODE_FD_NONBLOCK, ON(LISTENER, rn_device_take),
		ON(SERVER, rn_device_take), ON(CHANNEL, rn_device_take)),
	COMMAND(RESOLVE, .flags = RDMANODE_BIND_REUSE | RDMANODE_RESOLVE_ADDRESS,
		ON(BLANK, rn_connection_resolve)),
	COMMAND(ROUTE, ON(CONNECTION, rn_connection_route)),
	COMMAND(DIRECT, .flags = RDMANODE_FD_NONBLOCK, ON(CHANNEL, direct)),
	COMMAND(CONNECT, .flags = RDMANODE_CMD_MORE | RDMANODE_OFFER_SRQ,
		ON(CONNECTION, rn_connection_connect)),
	COMMAND(READY, .flags = RDMANODE_CMD_MORE, ON(CONNECTION, rn_connection_ready)),
	COMMAND(OPEN, .flags = RDMANODE_CMD_MORE | RDMANODE_ALLOW_DIRECT | RDMANODE_OPEN_UID |
			       RDMANODE_OPEN_WAIT | RDMANODE_OPEN_NEW | RDMANODE_FD_NONBLOCK,
		ON(BLANK, open)),
	COMMAND(ACCEPT, .flags = RDMANODE_CMD_MORE | RDMANODE_OFFER_SRQ,
		ON(CONNECTION, rn_connection_accept), ON(CHANNEL, rn_channel_object_accept)),
	COMMAND(REJECT, ON(CONNECTION, rn_connection_reject),
		ON(CHANNEL, rn_channel_object_reject)),
	COMMAND(SHUTDOWN, ON(CONNECTION, rn_connection_shutdown),
		ON(CHANNEL, rn_channel_object_shutdown)),
	COMMAND(ENDPOINT, .flags = RDMANODE_MESH_FIND_RAILS, ON(BLANK, rn_mesh_object_endpoint)),
	COMMAND(GATHER, ON(MESH, rn_mesh_object_gather)),
	COMMAND(HANDSHAKE, .flags = RDMANODE_MESH_LAZY, ON(MESH, rn_mesh_object_handshake)),
	COMMAND(JOIN, .flags = RDMANODE_MESH_LAZY | RDMANODE_MESH_FIND_RAILS |
			       RDMANODE_MESH_ELSEWHERE | RDMANODE_CMD_MORE,
		ON(BLANK, rn_mesh_object_join)),
	COMMAND(BARRIER, ON(MESH, rn_mesh_object_barrier)),
	COMMAND(COLLECT, ON(MESH, rn_mesh_object_collect)),
	COMMAND(SUBMESH, .flags = RDMANODE_FD_NONBLOCK | RDMANODE_MESH_LAZY,
		ON(MESH, submesh)),
	COMMAND(PAIR, .flags = RDMANODE_FD_NONBLOCK | RDMANODE_PAIR_FAR | RDMANODE_CMD_MORE |
			       RDMANODE_OFFER_SRQ,
		ON(MESH, pair)),
	COMMAND(MEMBER, .flags = RDMANODE_MEMBER_DEVICE, ON(MESH, rn_mesh_object_member)),
	COMMAND(LEAVE, ON(MESH, rn_mesh_object_leave)),
	COMMAND(FLUSH, .any_kind = rn_channel_object_flush),
	COMMAND(CLONE, .flags = RDMANODE_FD_NONBLOCK, ON(BLANK, rn_device_clone)),
	COMMAND(INFO, .any_kind = rn_inspect_info),
	COMMAND(STREAM, ON(CHANNEL, rn_channel_object_stream)),
	COMMAND(LIMITS, .any_kind = rn_inspect_limits),
	COMMAND(TERMS, ON(CHANNEL, rn_channel_object_terms), ON(SERVER, rn_server_object_terms)),
	COMMAND(LIST, ON(BLANK, rn_inspect_list)),
};
/* clang-format on */

static int query(struct rn_object *object, union rn_cmd *cmd)
{
	cmd->query.abi_version = RDMANODE_ABI_VERSION;
	cmd->query.commands = GENMASK_ULL(ARRAY_SIZE(commands) - 1, 0);
	return 0;
}

static int run(const struct command *command, struct rn_object *object, union rn_cmd *cmd)
{
	command_fn fn;
	int ret;

	if (command->any_kind)
		return command->any_kind(object, cmd);
	if (mutex_lock_killable(&object->lock))
		return -EINTR;
	fn = command->by_kind[object->ops->kind];
	ret = fn ? fn(object, cmd) : -EBADFD;
	mutex_unlock(&object->lock);
	return ret;
}

/* Never gives -EAGAIN, which would send an io_uring command to a worker thread. */
long rn_command(struct rn_object *object, unsigned int number, void __user *arg, bool may_wait)
{
	const struct command *command;
	union rn_cmd cmd;
	size_t size;
	int ret;

	if (_IOC_TYPE(number) != RDMANODE_IOCTL || _IOC_NR(number) >= ARRAY_SIZE(commands))
		return -ENOTTY;
	command = &commands[array_index_nospec(_IOC_NR(number), ARRAY_SIZE(commands))];
	size = _IOC_SIZE(command->number);
	if (_IOC_DIR(number) != _IOC_DIR(command->number) || _IOC_SIZE(number) < size)
		return -EINVAL;
	ret = copy_struct_from_user(&cmd, size, arg, _IOC_SIZE(number));
	if (ret)
		return ret;
	if (cmd.flags & ~command->flags)
		return -EINVAL;

	/* It writes its results itself, because it must put the record back if that fails. */
	if (command->number == RDMANODE_CMD_WAIT)
		return cmd.wait.timeout_ms && !may_wait ? -EINVAL : rn_wait(object, &cmd.wait, arg);

	ret = run(command, object, &cmd);
	if (_IOC_DIR(number) & _IOC_READ && copy_to_user(arg, &cmd, size))
		return -EFAULT;
	return ret == -EAGAIN ? -ENOBUFS : ret;
}
