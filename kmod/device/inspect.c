// SPDX-License-Identifier: GPL-2.0-only
/* The commands that only look. */

#include "base/addr.h"
#include "base/module.h"
#include "cm/rdma.h"
#include "device/device.h"
#include "queue/backlog.h"

static void describe(struct rn_object *object, struct rdmanode_info *info)
{
	const struct rn_object_ops *ops = rn_object_ops(object);

	*info = (struct rdmanode_info){ .kind = ops->kind, .device = RDMANODE_NO_DEVICE };
	if (ops->describe)
		ops->describe(object, info);
	/* While the object is blank, a command may yet take its backlog away again. */
	if (ops->kind != RDMANODE_BLANK && object->backlog)
		info->requests = READ_ONCE(object->backlog->len);
	if (READ_ONCE(object->queue.ended))
		info->state = RDMANODE_STATE_ENDED;
}

int rn_inspect_info(struct rn_object *object, union rn_cmd *cmd)
{
	describe(object, &cmd->info.info);
	return cmd->info.reserved ? -EINVAL : 0;
}

int rn_inspect_limits(struct rn_object *object, union rn_cmd *cmd)
{
	struct rn_cm_path path = { .device = RDMANODE_NO_DEVICE };
	struct rdmanode_addr local = cmd->limits.local;
	int err = rn_addr_check_host(&local);

	if (!err && !rn_addr_is_local(object->owner->net, &local))
		err = -EADDRNOTAVAIL;
	if (err)
		return err;
	if (!rn_addr_is_loopback(&local))
		err = rn_rdma_find_device(object->owner->net, &local, &path);
	cmd->limits.limits = (struct rdmanode_limits){
		.device = path.device,
		.port = path.port,
		.max_name = RDMANODE_MAX_NAME,
		.max_message = RDMANODE_MAX_MESSAGE,
		.max_data = RDMANODE_MAX_DATA,
		.max_window = RDMANODE_MAX_WINDOW,
		.max_clients = READ_ONCE(rn_params.user_channels),
		.max_sends = RDMANODE_MAX_RECEIPTS,
	};
	return err == -ENODEV || err == -EADDRNOTAVAIL ? 0 : err;
}
