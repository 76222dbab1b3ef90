// SPDX-License-Identifier: GPL-2.0-only
/* What a greeting or a message on one of its channels means to a rank. */
#include "mesh/mesh.h"

/* Ends the mesh, which closes every edge. */
static void fail(struct rn_edge *edge, int err)
{
	struct rn_mesh *mesh = edge->mesh;

	rn_mesh_fail(mesh, err, err == -ENOMEM ? mesh->rank : edge->rank);
}

/* NULL unless it is an edge of the tree. A parent opens those to its children. */
struct rn_branch *rn_edge_branch(struct rn_edge *edge)
{
	struct rn_mesh *mesh = edge->mesh;

	if (edge->kind != RN_EDGE_TREE)
		return NULL;
	if (!edge->outgoing)
		return mesh->parent.edge == edge ? &mesh->parent : NULL;
	for (struct rn_branch *child = mesh->children; child != mesh->children_end; child++)
		if (child->rank == edge->rank)
			return child;
	return NULL;
}

int rn_tree_send(struct rn_branch *branch, enum rn_control_type type, const struct rn_call *call,
		 const void *body, u32 len)
{
	struct rn_control head = { .type = cpu_to_le32(type), .call = *call };

	if (!branch->edge)
		return 0;
	head.sequence = cpu_to_le64(branch->edge->mesh->sequence);
	memcpy(head.run, branch->edge->mesh->run, sizeof(head.run));
	if (!len && rn_channel_send_now(branch->edge->channel, &head, sizeof(head)))
		return 0;
	return rn_edge_send(branch->edge, &head, sizeof(head), body, len);
}

/* While we are joining, only the table will show whether it is our parent. */
static int add_parent(struct rn_edge *edge)
{
	struct rn_mesh *mesh = edge->mesh;

	if (mesh->parent.edge || mesh->parent.left || !mesh->rank ||
	    (mesh->state != RN_MESH_JOINING && edge->rank != mesh->parent.rank))
		return -EEXIST;
	mesh->parent.edge = edge;
	if (mesh->state == RN_MESH_JOINING)
		rn_join_find_table(mesh);
	return 0;
}

static int add_child(struct rn_edge *edge)
{
	struct rn_branch *child = rn_edge_branch(edge);

	if (memcmp(&edge->channel->terms, &edge->mesh->server.terms, sizeof(struct rn_terms)))
		return -EPROTO;
	child->edge = edge;
	return edge->heard.wants_table ? rn_join_pass_table(child) : 0;
}

/* Each rank opens one channel of a kind to us at most, so a replayed ask finds its place taken. */
static int add(struct rn_edge *edge)
{
	switch (edge->kind) {
	case RN_EDGE_TREE:
		return edge->outgoing ? add_child(edge) : add_parent(edge);
	case RN_EDGE_DATA:
		return rn_peer_add(edge);
	case RN_EDGE_RAIL:
		return rn_rail_add(edge);
	default:
		return edge->outgoing ? rn_join_answered(edge) : -EPROTO;
	}
}

static int check_ask(struct rn_edge *edge)
{
	struct rn_mesh *mesh = edge->mesh;
	u32 from = le32_to_cpu(edge->heard.from);
	int err = rn_auth_check_ask(edge);

	if (err)
		return err;
	if (from >= mesh->size || le32_to_cpu(edge->heard.to) != mesh->rank ||
	    memcmp(edge->heard.run, mesh->run, sizeof(mesh->run)))
		return -ESTALE;
	edge->kind = edge->heard.kind;
	edge->rank = from;
	return 0;
}

static void asked(struct rn_edge *edge)
{
	struct rn_mesh *mesh = edge->mesh;
	int err;

	if (mesh->state == RN_MESH_ENDED) {
		rn_edge_close(edge, &mesh->outcome);
		return;
	}
	edge->held = mesh->state < RN_MESH_JOINING;
	if (edge->held)
		return;

	err = check_ask(edge) ?: add(edge);
	if (err && err != -ENOMEM) {
		rn_edge_refuse(edge, err);
		return;
	}
	rn_edge_set_up(edge);
	err = err ?: rn_edge_accept(edge);
	if (err)
		fail(edge, err);
}

static void answered(struct rn_edge *edge)
{
	int err = rn_auth_check_answer(edge) ?: add(edge);

	rn_edge_set_up(edge);
	edge->mesh->opening -= edge->kind != RN_EDGE_JOIN;
	if (err)
		fail(edge, err);
}

void rn_edge_greeted(struct rn_edge *edge)
{
	if (edge->outgoing)
		answered(edge);
	else if (edge->kind == RN_EDGE_JOIN)
		rn_root_asked(edge);
	else
		asked(edge);
}

/* Returns 1 if it has kept the message. */
static int tree_message(struct rn_edge *edge, struct rn_record *message)
{
	struct rn_branch *branch = rn_edge_branch(edge);
	struct rn_mesh *mesh = edge->mesh;
	struct rn_control head;
	u64 sequence;
	u32 type;

	if (!branch || message->head.len < sizeof(head))
		return -EPROTO;
	rn_record_get(message, 0, &head, sizeof(head));
	rn_channel_consumed(edge->channel, rn_message_cost(message->head.len), 0);
	sequence = le64_to_cpu(head.sequence);
	type = le32_to_cpu(head.type);
	/* The question may cross the release that it was waiting for. */
	if (type == RN_CONTROL_OVERDUE && sequence < mesh->sequence)
		return 0;
	if (sequence != mesh->sequence || memcmp(head.run, mesh->run, sizeof(head.run)))
		return -EPROTO;

	switch (type) {
	case RN_CONTROL_TABLE:
		return edge->outgoing ? -EPROTO : rn_join_take_table(mesh, message);
	case RN_CONTROL_TOKEN:
		return edge->outgoing ? rn_collective_token(branch, message) ?: 1 : -EPROTO;
	case RN_CONTROL_RELEASE:
		return edge->outgoing ? -EPROTO : rn_collective_release(mesh, message);
	case RN_CONTROL_OVERDUE:
		rn_roll_call(mesh, branch, le32_to_cpu(head.call.phase),
			     le32_to_cpu(head.call.len));
		return 0;
	case RN_CONTROL_MISSING:
		return edge->outgoing ? rn_roll_answered(branch, message) : -EPROTO;
	default:
		return -EPROTO;
	}
}

/* Takes over the message. */
void rn_edge_message(struct rn_edge *edge, struct rn_record *message)
{
	int ret = 0;

	if (edge->state == RN_EDGE_ANSWERED)
		rn_root_confirmed(edge, message);
	else if (edge->kind == RN_EDGE_JOIN && edge->outgoing)
		ret = rn_join_take_table(edge->mesh, message);
	else
		ret = tree_message(edge, message);
	if (ret <= 0)
		rn_record_free(message);
	if (ret < 0)
		fail(edge, ret);
}
