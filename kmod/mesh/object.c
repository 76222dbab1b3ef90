// SPDX-License-Identifier: GPL-2.0-only
#include <linux/nospec.h>
#include <linux/slab.h>

#include "base/addr.h"
#include "mesh/mesh.h"
#include "mesh/object.h"

#define MAX_UNREAD_BARRIERS 1024

static void release(struct rn_object *object)
{
	rn_mesh_destroy(object->state);
}

static struct rn_channel *channel_to(struct rn_object *object, u32 rank)
{
	struct rn_mesh *mesh = object->state;
	/* Pairs with rn_mesh_move(). */
	enum rn_mesh_state state = smp_load_acquire(&mesh->state);

	if (rank >= mesh->size)
		return ERR_PTR(-EINVAL);
	if (state == RN_MESH_ENDED)
		return ERR_PTR(-EPIPE);
	if (state < RN_MESH_READY)
		return ERR_PTR(-EAGAIN);
	return mesh->peers[array_index_nospec(rank, mesh->size)].to;
}

static struct rn_channel *channel_from(struct rn_object *object, u32 rank)
{
	return ((struct rn_mesh *)object->state)->peers[rank].from;
}

static const struct rn_object_ops ops = {
	.kind = RDMANODE_MESH,
	.release = release,
	.channel_to = channel_to,
	.channel_from = channel_from,
};

int rn_mesh_object_endpoint(struct rn_object *object, union rn_cmd *cmd)
{
	struct rdmanode_cmd_endpoint *args = &cmd->endpoint;
	struct rn_mesh *mesh;
	int err = rn_addr_check_host(&args->local);

	if (err)
		return err;
	if (!rn_addr_is_local(object->owner->net, &args->local))
		return -EADDRNOTAVAIL;
	mesh = rn_mesh_create(object, args->rank, args->size, args->max_message);
	if (IS_ERR(mesh))
		return PTR_ERR(mesh);

	mutex_lock(&mesh->lock);
	mesh->home = args->local;
	rn_endpoint_make(mesh);
	mutex_unlock(&mesh->lock);
	memcpy(&args->endpoint, &mesh->endpoint, sizeof(args->endpoint));
	rn_object_become(object, &ops, mesh);
	return 0;
}

static int prepare_join(struct rn_mesh *mesh, const struct rdmanode_cmd_join *args,
			const void *secret)
{
	struct rn_name *job = &mesh->join.server.name;
	int err = rn_name_make(job, RN_SPACE_JOB, args->job.text, args->job.len);

	mesh->home = args->root;
	mesh->join.used = true;
	mesh->join.generation = args->generation;
	err = err ?: rn_auth_set_key(mesh, secret, args->secret_len, job->bytes, job->len);
	err = err ?: rn_mesh_start(mesh, RDMANODE_ESTABLISHED, args->timeout_ms);
	return err || mesh->rank ? err : rn_root_listen(mesh);
}

static int join(struct rn_object *object, struct rdmanode_cmd_join *args, const void *secret)
{
	struct rn_mesh *mesh = rn_mesh_create(object, args->rank, args->size, args->max_message);
	int err;

	if (IS_ERR(mesh))
		return PTR_ERR(mesh);

	mutex_lock(&mesh->lock);
	err = prepare_join(mesh, args, secret);
	/* A command that fails leaves the descriptor blank, with no event to come. */
	rn_mesh_move(mesh, err ? RN_MESH_ENDED : RN_MESH_JOINING);
	if (!err) {
		rn_object_become(object, &ops, mesh);
		if (mesh->rank)
			rn_join_knock(mesh);
		else
			rn_root_admit(mesh, 0, &rn_addr_loopback, mesh->server.name.bytes);
	}
	mutex_unlock(&mesh->lock);

	if (err)
		rn_mesh_destroy(mesh);
	return err;
}

int rn_mesh_object_join(struct rn_object *object, union rn_cmd *cmd)
{
	struct rdmanode_cmd_join *args = &cmd->join;
	void *secret;
	int err;

	if (args->reserved || rn_addr_check_host(&args->root))
		return -EINVAL;
	if (!args->secret_len)
		return -ENOKEY;
	secret = rn_copy_data(args->secret, args->secret_len, RDMANODE_MAX_SECRET);
	if (IS_ERR(secret))
		return PTR_ERR(secret);
	err = join(object, args, secret);
	kfree_sensitive(secret);
	return err;
}

static int expect(const struct rn_mesh *mesh, enum rn_mesh_state state)
{
	if (mesh->state == state)
		return 0;
	if (mesh->state == RN_MESH_BARRIER && state == RN_MESH_READY)
		return -EBUSY;
	return mesh->state == RN_MESH_ENDED ? -EPIPE : -EBADFD;
}

int rn_mesh_object_gather(struct rn_object *object, union rn_cmd *cmd)
{
	struct rdmanode_cmd_gather *args = &cmd->gather;
	struct rn_mesh *mesh = object->state;
	/* One more than the size is sure to show a rank that is repeated or out of range. */
	u32 count = min(args->count, mesh->size + 1);
	size_t len = count * sizeof(struct rn_endpoint);
	struct rn_endpoint *endpoints;
	int err;

	args->culprit = RDMANODE_NO_RANK;
	if (args->reserved)
		return -EINVAL;
	endpoints = vmemdup_user(u64_to_user_ptr(args->endpoints), len);
	if (IS_ERR(endpoints))
		return PTR_ERR(endpoints);

	mutex_lock(&mesh->lock);
	err = expect(mesh, RN_MESH_NEW) ?:
					  rn_endpoint_gather(mesh, endpoints, count, &args->culprit);
	mutex_unlock(&mesh->lock);
	kvfree_sensitive(endpoints, len);
	return err;
}

int rn_mesh_object_handshake(struct rn_object *object, union rn_cmd *cmd)
{
	struct rn_mesh *mesh = object->state;
	int err;

	guard(mutex)(&mesh->lock);
	err = expect(mesh, RN_MESH_GATHERED);
	err = err ?: rn_mesh_start(mesh, RDMANODE_ESTABLISHED, cmd->timed.timeout_ms);
	if (!err)
		rn_mesh_connect(mesh);
	return err;
}

int rn_mesh_object_barrier(struct rn_object *object, union rn_cmd *cmd)
{
	struct rn_mesh *mesh = object->state;
	int err;

	guard(mutex)(&mesh->lock);
	err = expect(mesh, RN_MESH_READY);
	/* Each rank may add one event by leaving; the rest are barriers that nobody has read. */
	if (!err && READ_ONCE(object->queue.nr_events) > mesh->size + MAX_UNREAD_BARRIERS)
		return -ENOBUFS;
	err = err ?: rn_mesh_start(mesh, RDMANODE_BARRIER, cmd->timed.timeout_ms);
	if (!err) {
		rn_mesh_move(mesh, RN_MESH_BARRIER);
		rn_mesh_advance(mesh);
	}
	return err;
}

int rn_mesh_object_leave(struct rn_object *object, union rn_cmd *cmd)
{
	struct rn_mesh *mesh = object->state;
	struct rdmanode_status status;
	int err;

	guard(mutex)(&mesh->lock);
	err = expect(mesh, RN_MESH_READY);
	if (!err) {
		status = rn_mesh_blame(mesh, 0, RDMANODE_NO_RANK);
		rn_mesh_end(mesh, &status);
	}
	return err;
}
