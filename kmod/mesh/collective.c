// SPDX-License-Identifier: GPL-2.0-only
/*
 * Barrier, allgather and broadcast. Tokens go up the tree with what the ranks give, and a release
 * comes down with the result. None of it wakes a process before the end.
 *
 * A barrier has no result, so rank 0 releases its last child ahead of that child's token. The two
 * then cross, and the last ranks to arrive are spared a round trip.
 */
#include "base/module.h"
#include "mesh/mesh.h"

/* The fullest token has the whole result, and the number of every rank. */
static_assert(sizeof(struct rn_control) + RDMANODE_MAX_COLLECTIVE +
		      RDMANODE_MAX_RANKS * sizeof(__le32) <=
	      RDMANODE_MAX_MESSAGE);

static u32 givers(const struct rn_mesh *mesh)
{
	switch (le32_to_cpu(mesh->call.phase)) {
	case RDMANODE_PHASE_ALLGATHER:
		return mesh->size;
	case RDMANODE_PHASE_BROADCAST:
		return 1;
	default:
		return 0;
	}
}

/* The handshake ends with one. */
static bool is_barrier(const struct rn_call *call)
{
	return call->phase == cpu_to_le32(RDMANODE_PHASE_BARRIER) ||
	       call->phase == cpu_to_le32(RDMANODE_PHASE_HANDSHAKE);
}

static struct rn_call call_of(struct rn_record *message)
{
	struct rn_call call;

	rn_record_get(message, offsetof(struct rn_control, call), &call, sizeof(call));
	return call;
}

static u32 result_len(const struct rn_mesh *mesh)
{
	return givers(mesh) * le32_to_cpu(mesh->call.len);
}

static u32 gift_len(const struct rn_mesh *mesh)
{
	return sizeof(__le32) + le32_to_cpu(mesh->call.len);
}

static u32 body_len(const struct rn_record *message)
{
	return message->head.len - sizeof(struct rn_control);
}

static void *make_buffer(struct rn_mesh *mesh, u32 len)
{
	return len ? rn_owner_array(mesh->owner, len, 1) : ZERO_SIZE_PTR;
}

/* Takes over @gift, this rank's number and bytes, unless it fails. It reserves the event. */
int rn_collective_enter(struct rn_mesh *mesh, enum rdmanode_phase phase,
			const struct rdmanode_cmd_collect *args, void *gift)
{
	mesh->call = (struct rn_call){ cpu_to_le32(phase), cpu_to_le32(args->from),
				       cpu_to_le32(args->len) };
	mesh->done = rn_record_create(mesh->owner,
				      givers(mesh) ? RDMANODE_COLLECTED : RDMANODE_BARRIER,
				      result_len(mesh), GFP_KERNEL);
	if (!mesh->done)
		return -ENOMEM;
	mesh->done->head.tag = mesh->sequence;
	mesh->gift = gift;
	rn_alarm_by(mesh, RN_ALARM_DEADLINE, jiffies + rn_timeout(args->timeout_ms));
	rn_alarm_warn(mesh, args->timeout_ms);
	rn_mesh_move(mesh, RN_MESH_COLLECTING);
	rn_mesh_advance(mesh);
	return 0;
}

static int release(struct rn_mesh *mesh, struct rn_branch *child, const void *result)
{
	if (child->released)
		return 0;
	child->released = true;
	return rn_tree_send(child, RN_CONTROL_RELEASE, &mesh->call, result, result_len(mesh));
}

/* The releases have been accepted by their channels before the event is there to be read. */
static int finish(struct rn_mesh *mesh, const void *result)
{
	for (struct rn_branch *child = mesh->children; child != mesh->children_end; child++) {
		int err = release(mesh, child, result);

		if (err)
			return err;
		rn_record_free(child->token);
		child->token = NULL;
		child->released = false;
	}
	if (mesh->state == RN_MESH_MEETING && !mesh->rank)
		rn_root_close_joins(mesh);

	mesh->sequence++;
	mesh->passed = false;
	mesh->parent.released = false;
	mesh->roll.called = false;
	rn_alarm_clear(mesh, RN_ALARM_WARNING);
	rn_alarm_clear(mesh, RN_ALARM_CUTOFF);
	rn_alarm_clear(mesh, RN_ALARM_DEADLINE);
	rn_record_put(mesh->done, 0, result, result_len(mesh));
	rn_mesh_move(mesh, RN_MESH_READY);
	rn_edge_tell_reader(mesh, mesh->done);
	mesh->done = NULL;
	return 0;
}

/* Keeps a child's token, which may come before we have entered. */
int rn_collective_token(struct rn_branch *child, struct rn_record *token)
{
	if (child->token || child->answered)
		return -EPROTO;
	child->token = token;
	/* It has gone on, and its next message may be here already. */
	if (child->released)
		rn_collective_advance(child->edge->mesh);
	return 0;
}

/* If this rank has entered something else, the root will find that out. */
static int finish_barrier(struct rn_mesh *mesh)
{
	if (!mesh->passed || !mesh->parent.released || !is_barrier(&mesh->call))
		return 0;
	return finish(mesh, NULL);
}

int rn_collective_release(struct rn_mesh *mesh, struct rn_record *message)
{
	struct rn_call call = call_of(message);
	void *result;
	int err;

	if (mesh->parent.released)
		return -EPROTO;
	mesh->parent.released = true;
	if (is_barrier(&call))
		return body_len(message) ? -EPROTO : finish_barrier(mesh);
	if (!mesh->passed || body_len(message) != result_len(mesh))
		return -EPROTO;
	result = make_buffer(mesh, result_len(mesh));
	if (!result)
		return -ENOMEM;
	rn_record_get(message, sizeof(struct rn_control), result, result_len(mesh));
	err = finish(mesh, result);
	kvfree(result);
	return err;
}

/* At rank 0: puts each gift in its place. */
static int conclude(struct rn_mesh *mesh, const u8 *gifts, u32 len)
{
	u32 each = le32_to_cpu(mesh->call.len);
	u8 *result;
	__le32 rank;
	int err;

	if (len != givers(mesh) * gift_len(mesh))
		return -EPROTO;
	result = make_buffer(mesh, result_len(mesh));
	if (!result)
		return -ENOMEM;
	for (u32 at = 0; at < len; at += gift_len(mesh)) {
		memcpy(&rank, gifts + at, sizeof(rank));
		memcpy(result + le32_to_cpu(rank) % givers(mesh) * each, gifts + at + sizeof(rank),
		       each);
	}
	err = finish(mesh, result);
	kvfree(result);
	return err;
}

static int pass_up(struct rn_mesh *mesh)
{
	u32 at = mesh->gift ? gift_len(mesh) : 0, len = at;
	u8 *gifts;
	int err;

	for (struct rn_branch *child = mesh->children; child != mesh->children_end; child++)
		len += body_len(child->token);
	if (len > givers(mesh) * gift_len(mesh))
		return -EPROTO;
	gifts = make_buffer(mesh, len);
	if (!gifts)
		return -ENOMEM;
	if (mesh->gift)
		memcpy(gifts, mesh->gift, at);
	kvfree(mesh->gift);
	mesh->gift = NULL;
	for (struct rn_branch *child = mesh->children; child != mesh->children_end; child++) {
		rn_record_get(child->token, sizeof(struct rn_control), gifts + at,
			      body_len(child->token));
		at += body_len(child->token);
	}

	mesh->passed = true;
	err = mesh->rank ? rn_tree_send(&mesh->parent, RN_CONTROL_TOKEN, &mesh->call, gifts, len) :
			   conclude(mesh, gifts, len);
	kvfree(gifts);
	return err;
}

/* Whether a child has entered what we have. If it never will, the mesh fails. */
static bool has_entered(struct rn_mesh *mesh, const struct rn_branch *child)
{
	struct rn_call call;

	if (!child->token) {
		if (child->left)
			rn_mesh_fail(mesh, -ESHUTDOWN, child->rank);
		return false;
	}
	call = call_of(child->token);
	if (!memcmp(&call, &mesh->call, sizeof(call)))
		return true;
	rn_mesh_fail(mesh, -ERANGE, child->rank);
	return false;
}

void rn_collective_advance(struct rn_mesh *mesh)
{
	bool ready = !mesh->passed && !mesh->roll.answered && (!mesh->rank || mesh->parent.edge);
	struct rn_branch *last = NULL;
	int awaited = 0, err = 0;

	if (mesh->parent.left) {
		rn_mesh_fail(mesh, -ESHUTDOWN, mesh->parent.rank);
		return;
	}
	for (struct rn_branch *child = mesh->children; child != mesh->children_end; child++) {
		if (!has_entered(mesh, child)) {
			last = child;
			awaited++;
		}
	}
	if (ready && !awaited)
		err = pass_up(mesh) ?: finish_barrier(mesh);
	else if (ready && awaited == 1 && !mesh->rank && is_barrier(&mesh->call))
		err = release(mesh, last, NULL);
	if (err)
		rn_mesh_fail(mesh, err, err == -ENOMEM ? mesh->rank : RDMANODE_NO_RANK);
}
