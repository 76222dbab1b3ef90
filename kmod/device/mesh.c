// SPDX-License-Identifier: GPL-2.0-only
/* The commands of a mesh that return a descriptor. */
#include "device/device.h"
#include "mesh/object.h"

static int install(struct rn_object *object, u32 flags)
{
	int fd;

	if (IS_ERR(object))
		return PTR_ERR(object);
	fd = rn_device_install(object, NULL, flags);
	if (fd < 0)
		rn_object_release(object);
	return fd;
}

int rn_device_submesh(struct rn_object *object, union rn_cmd *cmd)
{
	return install(rn_mesh_object_submesh(object, &cmd->submesh), cmd->flags);
}

int rn_device_pair(struct rn_object *object, union rn_cmd *cmd)
{
	return install(rn_mesh_object_pair(object, &cmd->pair), cmd->flags);
}
