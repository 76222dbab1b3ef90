// SPDX-License-Identifier: GPL-2.0-only
/* A mesh's channels, and how their callbacks hand news to the mesh's work. */
#include <linux/slab.h>

#include "base/module.h"
#include "direct/hub.h"
#include "mesh/mesh.h"

/* Unauthenticated opens that may wait, beyond those that the ranks may have. */
#define SPARE_STRANGERS 64

static struct rn_edge *lock_news(struct rn_channel *channel) __acquires(news_lock)
{
	struct rn_edge *edge = channel->context;

	spin_lock(&edge->mesh->news_lock);
	return edge;
}

static void publish(struct rn_edge *edge) __releases(news_lock)
{
	struct rn_mesh *mesh = edge->mesh;

	if (list_empty(&edge->news))
		list_add_tail(&edge->news, &mesh->news);
	spin_unlock(&mesh->news_lock);
	queue_work(rn_wq, &mesh->work);
}

/* A greeting of the wrong length fails its check like any other bad one. */
static int opened(struct rn_channel *channel, const void *data, u32 len)
{
	struct rn_edge *edge = lock_news(channel);

	memcpy_and_pad(&edge->heard, sizeof(edge->heard), data, len, 0);
	edge->greeted = true;
	publish(edge);
	return 0;
}

/* Has the work look at a held edge again: at its greeting, and then at its end if it has one. */
void rn_edge_replay(struct rn_edge *edge)
{
	local_bh_disable();
	lock_news(edge->channel)->greeted = true;
	publish(edge);
	local_bh_enable();
}

static void push(struct rn_mesh *mesh, struct rn_record *record)
{
	lockdep_assert_held(&mesh->news_lock);
	if (mesh->established)
		rn_queue_push(&mesh->object->queue, record);
	else
		list_add_tail(&record->node, &mesh->early);
}

/* The end of the handshake is the reader's first record, though other ranks may be ahead. */
void rn_edge_tell_reader(struct rn_mesh *mesh, struct rn_record *event)
{
	struct rn_record *record, *next;

	spin_lock_bh(&mesh->news_lock);
	mesh->established |= event->head.type == RDMANODE_ESTABLISHED;
	push(mesh, event);
	if (mesh->established) {
		list_for_each_entry_safe(record, next, &mesh->early, node)
			push(mesh, record);
		INIT_LIST_HEAD(&mesh->early);
	}
	spin_unlock_bh(&mesh->news_lock);
}

/* A rank sends on one channel only, as credit must go back where it came from. */
static bool pass_to_reader(struct rn_edge *edge, struct rn_peer *peer, struct rn_record *record)
{
	if (record->head.type != RDMANODE_MESSAGE ||
	    (READ_ONCE(peer->from) != edge->channel && cmpxchg(&peer->from, NULL, edge->channel)))
		return false;
	record->head.rank = edge->rank;
	push(edge->mesh, record);
	return true;
}

static void deliver(struct rn_channel *channel, struct rn_record *record)
{
	struct rn_edge *edge = lock_news(channel);

	if (edge->peer && pass_to_reader(edge, edge->peer, record)) {
		spin_unlock(&edge->mesh->news_lock);
		return;
	}
	list_add_tail(&record->node, &edge->inbox);
	publish(edge);
}

/* Messages may have followed the answer before it was checked. */
int rn_edge_give_to_reader(struct rn_edge *edge, struct rn_peer *peer)
{
	struct rn_record *record, *next;
	int err = 0;

	spin_lock_bh(&edge->mesh->news_lock);
	list_for_each_entry_safe(record, next, &edge->inbox, node) {
		list_del(&record->node);
		if (!pass_to_reader(edge, peer, record)) {
			rn_record_free(record);
			err = -EPROTO;
		}
	}
	edge->peer = peer;
	spin_unlock_bh(&edge->mesh->news_lock);
	return err;
}

static int signal(struct rn_channel *channel, const void *body, u32 len)
{
	struct rn_edge *edge = channel->context;

	return rn_hub_signal(READ_ONCE(edge->hub), channel, body, len);
}

static void writable(struct rn_channel *channel)
{
	struct rn_edge *edge = channel->context;

	if (edge->kind == RN_EDGE_DATA)
		rn_peer_stir(edge->mesh);
}

static void ended(struct rn_channel *channel, const struct rdmanode_status *status,
		  const void *data, u32 len)
{
	struct rn_edge *edge = lock_news(channel);

	edge->ended = true;
	edge->status = *status;
	edge->cut = !(channel->heard & BIT(RN_FRAME_CLOSE));
	edge->has_notice = len >= offsetof(struct rn_notice, missing);
	if (edge->has_notice)
		memcpy(&edge->notice, data, min_t(u32, len, sizeof(edge->notice)));
	publish(edge);
}

static const struct rn_channel_ops ops = {
	.opened = opened,
	.deliver = deliver,
	.writable = writable,
	.signal = signal,
	.ended = ended,
};

static struct rn_edge *create(struct rn_mesh *mesh, enum rn_edge_kind kind, gfp_t gfp)
{
	struct rn_edge *edge = rn_owner_zalloc(mesh->owner, sizeof(*edge), gfp);

	if (edge) {
		edge->mesh = mesh;
		edge->kind = kind;
		INIT_LIST_HEAD(&edge->news);
		INIT_LIST_HEAD(&edge->inbox);
	}
	return edge;
}

/* It leaves with the next flush. */
struct rn_edge *rn_edge_open(struct rn_mesh *mesh, enum rn_edge_kind kind, u32 rank, u32 rail)
{
	struct rn_edge *edge = create(mesh, kind, GFP_KERNEL);
	struct rn_open_args args = {
		.ops = &ops,
		.context = edge,
		.host = rn_rail_address(mesh, rank, rail),
		.local = rn_rail_source(mesh, kind, rank, rail),
		.name = mesh->join.server.name,
		.terms = kind == RN_EDGE_DATA ? mesh->data_terms : mesh->server.terms,
		.uid = RN_ANY_UID,
		.timeout_ms = RDMANODE_FOREVER,
		.more = true,
		.len = sizeof(edge->said),
	};
	struct rn_channel *channel;

	lockdep_assert_held(&mesh->lock);
	if (!edge)
		return ERR_PTR(-ENOMEM);
	edge->outgoing = true;
	edge->rank = rank;
	rn_auth_ask(edge, rail);
	args.data = KERNEL_SOCKPTR(&edge->said);
	if (kind != RN_EDGE_JOIN)
		rn_name_make(&args.name, RN_SPACE_RANK, mesh->table->members[rank].id, RN_ID_SIZE);

	channel = rn_channel_open(mesh->owner, &args);
	if (IS_ERR(channel)) {
		kfree(edge);
		return ERR_CAST(channel);
	}
	edge->channel = channel;
	mesh->unflushed = true;
	mesh->opening += kind != RN_EDGE_JOIN;
	list_add_tail(&edge->node, &mesh->edges);
	return edge;
}

/* From a server's request callback. @kind tells only a join from the rest. */
int rn_edge_request(struct rn_mesh *mesh, enum rn_edge_kind kind, struct rn_channel *channel,
		    const void *data, u32 len)
{
	struct rn_edge *edge = create(mesh, kind, GFP_ATOMIC);
	bool room;

	if (!edge)
		return -ENOMEM;
	edge->channel = channel;
	edge->state = RN_EDGE_ASKED;
	channel->ops = &ops;
	channel->context = edge;

	spin_lock(&mesh->news_lock);
	room = mesh->strangers < (2 + RDMANODE_MAX_RAILS) * mesh->size + SPARE_STRANGERS;
	if (room) {
		mesh->strangers++;
		list_add_tail(&edge->node, &mesh->arrivals);
	}
	spin_unlock(&mesh->news_lock);
	if (room)
		return opened(channel, data, len);
	kfree(edge);
	return -EBUSY;
}

/* It leaves with the next flush. A channel that has ended meanwhile has news that says more. */
int rn_edge_accept(struct rn_edge *edge)
{
	int err;

	rn_auth_answer(edge);
	err = rn_channel_accept(edge->channel, KERNEL_SOCKPTR(&edge->said), sizeof(edge->said),
				true);
	edge->mesh->unflushed = true;
	return err == -EPIPE ? 0 : err;
}

static bool is_stranger(const struct rn_edge *edge)
{
	return !edge->outgoing && edge->state != RN_EDGE_UP;
}

/* The other end has proved itself. */
void rn_edge_set_up(struct rn_edge *edge)
{
	spin_lock_bh(&edge->mesh->news_lock);
	edge->mesh->strangers -= is_stranger(edge);
	spin_unlock_bh(&edge->mesh->news_lock);
	edge->state = RN_EDGE_UP;
}

/* A channel that has ended is no error here: its news is on the way, and says more. */
int rn_edge_send(struct rn_edge *edge, const void *head, u32 head_len, const void *rest, u32 len)
{
	struct rn_record *message =
		rn_record_create(edge->mesh->owner, RDMANODE_MESSAGE, head_len + len, GFP_KERNEL);
	int err;

	if (!message)
		return -ENOMEM;
	rn_record_put(message, 0, head, head_len);
	rn_record_put(message, head_len, rest, len);
	err = rn_channel_send(edge->channel, message);
	if (err)
		rn_record_free(message);
	/* A rank that follows the protocol always has room for it. */
	if (err == -EAGAIN || err == -EMSGSIZE)
		return -EPROTO;
	return err == -EPIPE ? 0 : err;
}

/* Frees the edge. The peer is told @why, if there is one. */
void rn_edge_close(struct rn_edge *edge, const struct rn_verdict *why)
{
	struct rn_branch *branch = rn_edge_branch(edge);
	struct rn_mesh *mesh = edge->mesh;
	/* The root closes them all at once. */
	bool more = edge->kind == RN_EDGE_JOIN && !edge->outgoing;
	struct rn_notice notice;

	lockdep_assert_held(&mesh->lock);
	if (branch && branch->edge == edge)
		branch->edge = NULL;
	rn_channel_close(edge->channel, &notice, why ? rn_notice_make(&notice, why) : 0, more);
	if (more)
		rn_trunk_flush_soon();
	rn_channel_put(edge->channel);

	spin_lock_bh(&mesh->news_lock);
	list_del(&edge->news);
	mesh->strangers -= is_stranger(edge);
	spin_unlock_bh(&mesh->news_lock);
	list_del(&edge->node);
	rn_record_free_all(&edge->inbox);
	kfree(edge);
}

/* Turns a stranger away, at no cost to the mesh. */
void rn_edge_refuse(struct rn_edge *edge, int err)
{
	struct rn_verdict why = rn_mesh_blame(edge->mesh, err, le32_to_cpu(edge->heard.from));

	rn_edge_close(edge, &why);
}

void rn_edge_close_all(struct rn_mesh *mesh, const struct rn_verdict *why)
{
	struct rn_edge *edge, *next;

	spin_lock_bh(&mesh->news_lock);
	list_splice_tail_init(&mesh->arrivals, &mesh->edges);
	spin_unlock_bh(&mesh->news_lock);
	list_for_each_entry_safe(edge, next, &mesh->edges, node) {
		rn_edge_close(edge, why);
		cond_resched();
	}
}

/* One piece of news: a greeting, a message or, with neither, the end. */
struct news {
	struct rn_edge *edge;
	bool greeted;
	struct rn_record *message;
};

static struct news next_news(struct rn_mesh *mesh)
{
	struct rn_edge *edge, *next;
	struct news news = {};

	spin_lock_bh(&mesh->news_lock);
	list_splice_tail_init(&mesh->arrivals, &mesh->edges);
	list_for_each_entry_safe(edge, next, &mesh->news, news) {
		if (edge->greeted) {
			news.greeted = true;
			edge->greeted = false;
		} else if (!list_empty(&edge->inbox)) {
			news.message = list_first_entry(&edge->inbox, struct rn_record, node);
			list_del(&news.message->node);
		} else {
			list_del_init(&edge->news);
			if (!edge->ended)
				continue;
		}
		news.edge = edge;
		break;
	}
	spin_unlock_bh(&mesh->news_lock);
	return news;
}

/* Handles each edge's news in the order in which it happened. */
void rn_edge_run_news(struct rn_mesh *mesh)
{
	/* Bounded, so that a flood of strangers cannot keep the lock from the rank's own calls. */
	for (int budget = 256; budget--;) {
		struct news news = next_news(mesh);

		if (!news.edge)
			return;
		if (news.greeted)
			rn_edge_greeted(news.edge);
		else if (news.message)
			rn_edge_message(news.edge, news.message);
		else
			rn_edge_ended(news.edge);
	}
	queue_work(rn_wq, &mesh->work);
}
