// SPDX-License-Identifier: GPL-2.0-only
#include <linux/nospec.h>
#include <linux/slab.h>

#include "base/addr.h"
#include "direct/hub.h"
#include "mesh/mesh.h"
#include "mesh/object.h"

#define MAX_UNREAD 1024
/* After this long, we look whether a rank that has not asked for its connection is still there. */
#define ASKER_PATIENCE_MS 2000

static void release(struct rn_object *object)
{
	rn_mesh_destroy(object->state);
}

static struct rn_channel *channel_to(struct rn_object *object, u32 rank)
{
	return rn_peer_channel_to(object->state, rank);
}

static struct rn_channel *channel_from(struct rn_object *object, u32 rank)
{
	struct rn_peer *peer = xa_load(&((struct rn_mesh *)object->state)->peers, rank);

	return READ_ONCE(peer->from);
}

static void add_awaited(struct rdmanode_info *info, u32 rank)
{
	if (info->awaited < ARRAY_SIZE(info->waits_for))
		info->waits_for[info->awaited] = rank;
	info->awaited++;
}

/* A rank knows only of its neighbours in the tree. */
static void describe_wait(const struct rn_mesh *mesh, struct rdmanode_info *info)
{
	for (struct rn_branch *child = mesh->children; child != mesh->children_end; child++)
		if (!READ_ONCE(child->token))
			add_awaited(info, child->rank);
	if (!info->awaited && mesh->rank)
		add_awaited(info, mesh->parent.rank);
}

/* The counters are the sums over all peers. */
static void describe(struct rn_object *object, struct rdmanode_info *info)
{
	struct rn_mesh *mesh = object->state;
	/* Pairs with rn_mesh_move(): by a collective, the branches are all there. */
	enum rn_mesh_state state = smp_load_acquire(&mesh->state);
	struct rn_peer *peer;
	unsigned long rank;

	xa_for_each(&mesh->peers, rank, peer) {
		for (int i = 0; i < ARRAY_SIZE(peer->channels); i++) {
			struct rn_channel *channel = READ_ONCE(peer->channels[i]);

			if (channel)
				rn_channel_describe(channel, info);
		}
	}
	info->state = state < RN_MESH_JOINING ? RDMANODE_STATE_IDLE :
		      state < RN_MESH_READY   ? RDMANODE_STATE_CONNECTING :
						RDMANODE_STATE_OPEN;
	rn_addr_from_wire(&info->local, mesh->self.rails[0], mesh->home.scope);
	info->peer = rn_addr_any6;
	info->trunk = 0;
	info->device = RDMANODE_NO_DEVICE;
	info->port = 0;
	info->max_message = mesh->data_terms.max_message;
	info->window = mesh->data_terms.window;
	info->rank = mesh->rank;
	info->size = mesh->size;
	info->name.len = mesh->join.server.name.len;
	memcpy(info->name.text, mesh->join.server.name.bytes, info->name.len);
	if (state == RN_MESH_MEETING || state == RN_MESH_COLLECTING)
		describe_wait(mesh, info);
}

static const struct rn_object_ops ops = {
	.kind = RDMANODE_MESH,
	.release = release,
	.describe = describe,
	.channel_to = channel_to,
	.channel_from = channel_from,
};

int rn_mesh_object_endpoint(struct rn_object *object, union rn_cmd *cmd)
{
	struct rdmanode_cmd_endpoint *args = &cmd->endpoint;
	struct rn_mesh *mesh = rn_mesh_create(object, args->rank, args->size, args->max_message);
	int err;

	if (IS_ERR(mesh))
		return PTR_ERR(mesh);

	mutex_lock(&mesh->lock);
	/* With no address, it is for this host alone. */
	err = rn_addr_check_host(args->rails);
	err = err ?: rn_rail_choose(mesh, args->rails, args->flags & RDMANODE_MESH_FIND_RAILS);
	mesh->home = args->rails[0];
	rn_endpoint_make(mesh);
	err = err ?: rn_mesh_serve(mesh);
	mutex_unlock(&mesh->lock);
	if (err) {
		rn_mesh_destroy(mesh);
		return err;
	}
	memcpy(&args->endpoint, &mesh->endpoint, sizeof(args->endpoint));
	rn_object_become(object, &ops, mesh);
	return 0;
}

static int prepare_join(struct rn_mesh *mesh, struct rdmanode_cmd_join *args, const void *secret)
{
	struct rn_name *job = &mesh->join.server.name;
	int err = rn_name_make(job, RN_SPACE_JOB, args->job.text, args->job.len);

	mesh->home = args->root;
	mesh->join.used = true;
	mesh->join.elsewhere = args->flags & RDMANODE_MESH_ELSEWHERE;
	mesh->join.generation = args->generation;
	err = err ?: rn_rail_choose(mesh, args->rails, args->flags & RDMANODE_MESH_FIND_RAILS);
	err = err ?: rn_auth_set_key(mesh, secret, args->secret_len, job->bytes, job->len);
	err = err ?: rn_mesh_serve(mesh) ?: rn_mesh_prepare(mesh, args->flags, args->timeout_ms);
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
	if (err) {
		/* A command that fails leaves the descriptor blank, with no event to come. */
		rn_mesh_move(mesh, RN_MESH_ENDED);
		mesh->alarms = 0;
	} else {
		rn_mesh_move(mesh, RN_MESH_JOINING);
		rn_object_become(object, &ops, mesh);
		if (mesh->rank)
			rn_join_knock(mesh);
		else
			rn_root_admit(mesh, 0, &mesh->self);
		if (!mesh->rank || !(args->flags & RDMANODE_CMD_MORE))
			rn_mesh_advance(mesh);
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
	if (mesh->state == RN_MESH_COLLECTING && state == RN_MESH_READY)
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
	err = expect(mesh, RN_MESH_NEW);
	err = err ?: rn_endpoint_gather(mesh, endpoints, count, &args->culprit);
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
	err = err ?: rn_mesh_prepare(mesh, cmd->flags, cmd->timed.timeout_ms);
	if (!err) {
		rn_mesh_connect(mesh);
		rn_mesh_advance(mesh);
	}
	return err;
}

static int enter(struct rn_mesh *mesh, enum rdmanode_phase phase,
		 const struct rdmanode_cmd_collect *args, void *gift)
{
	int err;

	guard(mutex)(&mesh->lock);
	err = expect(mesh, RN_MESH_READY);
	/* Each rank may add one event by leaving; the rest are collectives that nobody has read. */
	if (!err && READ_ONCE(mesh->object->queue.nr_events) > mesh->size + MAX_UNREAD)
		return -ENOBUFS;
	return err ?: rn_collective_enter(mesh, phase, args, gift);
}

int rn_mesh_object_barrier(struct rn_object *object, union rn_cmd *cmd)
{
	struct rdmanode_cmd_collect args = { .timeout_ms = cmd->timed.timeout_ms };

	return enter(object->state, RDMANODE_PHASE_BARRIER, &args, NULL);
}

int rn_mesh_object_collect(struct rn_object *object, union rn_cmd *cmd)
{
	const struct rdmanode_cmd_collect *args = &cmd->collect;
	bool all = args->from == RDMANODE_NO_RANK;
	struct rn_mesh *mesh = object->state;
	__le32 *gift = NULL;
	int err;

	if (!all && args->from >= mesh->size)
		return -EINVAL;
	if (args->len > RDMANODE_MAX_COLLECTIVE / (all ? mesh->size : 1))
		return -EMSGSIZE;
	err = rn_owner_may_queue(object->owner);
	if (!err && (all || args->from == mesh->rank)) {
		gift = rn_owner_array(object->owner, sizeof(*gift) + args->len, 1);
		if (!gift)
			return -ENOMEM;
		*gift = cpu_to_le32(mesh->rank);
		if (copy_from_user(gift + 1, u64_to_user_ptr(args->data), args->len))
			err = -EFAULT;
	}
	if (!err)
		err = enter(mesh, all ? RDMANODE_PHASE_ALLGATHER : RDMANODE_PHASE_BROADCAST, args,
			    gift);
	if (err)
		kvfree(gift);
	return err;
}

int rn_mesh_object_member(struct rn_object *object, union rn_cmd *cmd)
{
	struct rdmanode_cmd_member *args = &cmd->member;
	struct rn_mesh *mesh = object->state;
	const struct rn_link_path *loop;
	int err;

	if (args->rank == RDMANODE_NO_RANK)
		args->rank = mesh->rank;
	if (args->rank >= mesh->size || args->rail >= RDMANODE_MAX_RAILS)
		return -EINVAL;
	args->size = mesh->size;

	guard(mutex)(&mesh->lock);
	for (u32 rail = 0; rail < RDMANODE_MAX_RAILS; rail++)
		args->rails[rail] =
			rn_rail_address(mesh, array_index_nospec(args->rank, mesh->size), rail);
	if (!(args->flags & RDMANODE_MEMBER_DEVICE))
		return 0;
	if (!mesh->table || !mesh->table->places)
		return -EBADFD;
	err = rn_rail_loop(mesh, array_index_nospec(args->rail, RDMANODE_MAX_RAILS), &loop);
	if (err)
		return err;
	args->device = loop->device.device;
	args->port = loop->device.port;
	return 0;
}

int rn_mesh_object_leave(struct rn_object *object, union rn_cmd *cmd)
{
	struct rn_mesh *mesh = object->state;
	int err;

	guard(mutex)(&mesh->lock);
	/* A failure that has reached this rank must be passed on. */
	rn_edge_run_news(mesh);
	if (mesh->suspect.status.error)
		rn_mesh_end(mesh, &mesh->suspect);
	rn_mesh_advance(mesh);
	err = expect(mesh, RN_MESH_READY);
	if (!err)
		rn_mesh_fail(mesh, 0, RDMANODE_NO_RANK);
	return err;
}

static bool has_table(struct rn_mesh *mesh)
{
	guard(mutex)(&mesh->lock);
	return mesh->table && mesh->table->places;
}

int rn_mesh_object_submesh(struct rn_object *object, struct rn_object *made, union rn_cmd *cmd)
{
	const struct rdmanode_cmd_submesh *args = &cmd->submesh;
	struct rn_mesh *whole = object->state, *mesh;
	u32 *ranks;

	if (args->reserved)
		return -EINVAL;
	if (!has_table(whole))
		return -EBADFD;
	if (args->count > whole->size)
		return -ERANGE;
	ranks = vmemdup_user(u64_to_user_ptr(args->ranks), args->count * sizeof(*ranks));
	if (IS_ERR(ranks))
		return PTR_ERR(ranks);

	mesh = rn_sub_create(made, whole, ranks, args);
	kvfree(ranks);
	if (IS_ERR(mesh))
		return PTR_ERR(mesh);
	rn_object_become(made, &ops, mesh);
	return 0;
}

static struct rn_hub *find_hub(struct rn_mesh *mesh, const struct rdmanode_cmd_pair *args,
			       bool asker, const struct rn_link_path **loop)
{
	u32 rail = array_index_nospec(args->rail, RDMANODE_MAX_RAILS);
	struct rn_hub *hub;
	int err;

	guard(mutex)(&mesh->lock);
	if (!rn_mesh_is_running(mesh))
		return ERR_PTR(expect(mesh, RN_MESH_READY));
	err = rn_rail_loop(mesh, rail, loop);
	if (err)
		return ERR_PTR(err);
	hub = rn_rail_hub(mesh, array_index_nospec(args->rank, mesh->size), rail, asker);
	if (!asker)
		rn_alarm_in(mesh, RN_ALARM_RETRY, ASKER_PATIENCE_MS);
	if (!(args->flags & RDMANODE_CMD_MORE))
		rn_mesh_advance(mesh);
	return hub;
}

int rn_mesh_object_pair(struct rn_object *object, struct rn_object *made, union rn_cmd *cmd)
{
	const struct rdmanode_cmd_pair *args = &cmd->pair;
	struct rn_mesh *mesh = object->state;
	bool far = args->flags & RDMANODE_PAIR_FAR, asker = mesh->rank <= args->rank && !far;
	int err = rn_cm_check_tuning(&args->tuning);
	const struct rn_link_path *loop;
	struct rn_hub *hub;

	if (err)
		return err;
	if (args->rank >= mesh->size || args->rail >= RDMANODE_MAX_RAILS ||
	    (far && args->rank != mesh->rank))
		return -EINVAL;
	hub = find_hub(mesh, args, asker, &loop);
	return IS_ERR(hub) ? PTR_ERR(hub) : rn_pair_connect(hub, made, asker, &loop->device, args);
}
