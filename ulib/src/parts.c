// SPDX-License-Identifier: MIT
/* Taking an object apart, and making one of the caller's parts. */
#include <fcntl.h>
#include <sys/ioctl.h>

#include "verbs.h"

struct rdmanode_parts rdmanode_unwrap(struct rdmanode *object)
{
	struct rn_connection *connection = object->connection;
	struct rdmanode_parts parts = { .fd = object->fd };

	rn_watch_end(object);
	if (connection) {
		const struct rdmanode_verbs *given = &connection->given;

		parts.qp = connection->qp;
		parts.cq = connection->cq;
		parts.channel = connection->channel;
		if (connection->pd && !given->pd && !given->qp && !given->srq) {
			parts.pd = rn_devices_give_up(object->devices, connection->pd);
			object->devices = NULL;
		}
		connection->qp = NULL;
		connection->cq = NULL;
		connection->channel = NULL;
	}
	object->fd = -1;
	rdmanode_close(object);
	return parts;
}

int rdmanode_wrap(struct rdmanode **object, int fd, const struct rdmanode_options *options)
{
	struct rdmanode_cmd_info status = {};
	struct ibv_qp *qp;
	int err;

	*object = NULL;
	options = rn_options(options);
	qp = options->verbs.qp;
	if (ioctl(fd, RDMANODE_CMD_INFO, &status) || fcntl(fd, F_SETFL, O_NONBLOCK))
		return rn_fail(options->result, -EBADF, "descriptor %d is not of /dev/rdmanode",
			       fd);

	/* The descriptor comes last, so that a failure does not close it. */
	err = rn_wrap(object, -1, status.info.kind, options);
	if (!err && status.info.kind == RDMANODE_CONNECTION)
		err = rn_connection_attach(*object, *object, options);
	if (err)
		return rn_finish(object, err, options);
	if ((*object)->connection) {
		struct rn_connection *connection = (*object)->connection;

		connection->stepwise = true;
		connection->qp = qp;
		connection->pd = qp ? qp->pd : NULL;
		connection->max_buffers = RDMANODE_MAX_BUFFERS;
	}
	(*object)->stream = status.info.flags & RDMANODE_INFO_STREAM;
	(*object)->fd = fd;
	err = (*object)->kind == RDMANODE_MESH ? rn_mesh_attach(*object, options) : 0;
	if (err)
		(*object)->fd = -1;
	return rn_finish(object, err, options);
}
