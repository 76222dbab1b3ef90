// SPDX-License-Identifier: GPL-2.0-only
/* The life of a rank: its states, its handshake and its work. */
#include <crypto/hash.h>
#include <linux/random.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>

#include "base/module.h"
#include "base/status.h"
#include "base/trace.h"
#include "mesh/mesh.h"

/* Less than a channel's, as a rank may have one from each of the others. */
#define DATA_WINDOW SZ_256K
#define MIN_BACKOFF_MS 4U
#define MAX_BACKOFF_MS 500U

void rn_mesh_move(struct rn_mesh *mesh, enum rn_mesh_state state)
{
	static const char *const names[] = { "new",	"gathered", "joining",	  "connecting",
					     "meeting", "ready",    "collecting", "ended" };

	lockdep_assert_held(&mesh->lock);
	trace_rdmanode_mesh(mesh, &mesh->home, names[state], mesh->outcome.status.error);
	/* Writers read it without the lock. */
	smp_store_release(&mesh->state, state);
}

/* Starts the clock of the handshake, and reserves its event, so that success cannot be lost. */
int rn_mesh_prepare(struct rn_mesh *mesh, u32 flags, s32 timeout_ms)
{
	struct rdmanode_report report = {
		.status = rn_status(0, RDMANODE_PHASE_ESTABLISHED, &mesh->home),
		.max_message = mesh->data_terms.max_message,
		.window = mesh->data_terms.window,
	};

	mesh->done = rn_record_report(mesh->owner, RDMANODE_ESTABLISHED, &report, NULL, NULL, 0,
				      GFP_KERNEL);
	if (!mesh->done)
		return -ENOMEM;
	mesh->lazy = flags & RDMANODE_MESH_LAZY;
	mesh->call.phase = cpu_to_le32(RDMANODE_PHASE_HANDSHAKE);
	rn_alarm_by(mesh, RN_ALARM_DEADLINE, jiffies + rn_timeout(timeout_ms));
	return 0;
}

/* The table is complete, and the key and the run are known. */
int rn_mesh_share_table(struct rn_mesh *mesh)
{
	u8 id[RN_MAC_SIZE];

	return rn_auth_derive(mesh, "table", 0, id) ?: rn_table_share(&mesh->table, id);
}

static int open_branches(struct rn_mesh *mesh)
{
	const struct rn_place *places = mesh->table->places;
	u32 first = places[mesh->rank].child, count = 0;

	mesh->parent.rank = places[mesh->rank].parent;
	if (mesh->parent.edge && mesh->parent.edge->rank != mesh->parent.rank)
		return -EPROTO;
	for (u32 rank = first; rank != RDMANODE_NO_RANK; rank = places[rank].sibling)
		count++;
	mesh->children = rn_owner_array(mesh->owner, count, sizeof(*mesh->children));
	mesh->children_end = mesh->children;
	if (!mesh->children)
		return -ENOMEM;

	for (u32 rank = first; rank != RDMANODE_NO_RANK; rank = places[rank].sibling) {
		struct rn_edge *edge = rn_edge_open(mesh, RN_EDGE_TREE, rank, 0);

		if (IS_ERR(edge))
			return PTR_ERR(edge);
		mesh->children_end++->rank = rank;
	}
	return 0;
}

/* The table is shared: the handshake begins. */
void rn_mesh_connect(struct rn_mesh *mesh)
{
	struct rn_edge *edge;
	int err;

	rn_mesh_move(mesh, RN_MESH_CONNECTING);
	rn_alarm_clear(mesh, RN_ALARM_WARNING);
	rn_alarm_warn(mesh, rn_alarm_left_ms(mesh, RN_ALARM_DEADLINE));
	err = open_branches(mesh);
	if (!err && !mesh->lazy)
		err = rn_peer_open_share(mesh);
	if (err) {
		rn_mesh_fail(mesh, err, mesh->rank);
		return;
	}
	/* Ranks that were ahead of us have been kept waiting. */
	list_for_each_entry(edge, &mesh->edges, node)
		if (edge->held)
			rn_edge_replay(edge);
}

/* With jitter, so that many ranks do not try at once. */
void rn_mesh_retry_later(struct rn_mesh *mesh)
{
	u32 ms = clamp(2 * mesh->backoff_ms, MIN_BACKOFF_MS, MAX_BACKOFF_MS);

	if (test_bit(RN_ALARM_RETRY, &mesh->alarms))
		return;
	mesh->backoff_ms = ms;
	rn_alarm_in(mesh, RN_ALARM_RETRY, ms / 2 + get_random_u32() % (ms / 2));
}

/* Does whatever has become possible. It ends each command, each run of the work and each alarm. */
void rn_mesh_advance(struct rn_mesh *mesh)
{
	if (mesh->state == RN_MESH_JOINING && mesh->table && mesh->table->places)
		rn_mesh_connect(mesh);
	if (mesh->state == RN_MESH_CONNECTING && !mesh->opening)
		rn_mesh_move(mesh, RN_MESH_MEETING);
	if (mesh->unflushed)
		rn_trunk_flush_soon();
	mesh->unflushed = false;
	if (mesh->state == RN_MESH_MEETING || mesh->state == RN_MESH_COLLECTING)
		rn_collective_advance(mesh);
	if (mesh->state != RN_MESH_ENDED)
		rn_roll_advance(mesh, false);
}

/* A forked child may hold the descriptor long after the rank's own process has gone. */
static bool has_exited(struct pid *process)
{
	struct task_struct *leader;
	bool exited;

	rcu_read_lock();
	leader = pid_task(process, PIDTYPE_TGID);
	exited = !leader || (READ_ONCE(leader->exit_state) && thread_group_empty(leader));
	rcu_read_unlock();
	return exited;
}

static int process_changed(wait_queue_entry_t *entry, unsigned int mode, int flags, void *key)
{
	queue_work(rn_wq, &container_of(entry, struct rn_mesh, exit_watch)->work);
	return 0;
}

static void run(struct work_struct *work)
{
	struct rn_mesh *mesh = container_of(work, struct rn_mesh, work);

	guard(mutex)(&mesh->lock);
	rn_edge_run_news(mesh);
	rn_peer_open_wanted(mesh);
	if (has_exited(mesh->process)) {
		rn_mesh_fail(mesh, -ECONNRESET, mesh->rank);
		rn_server_unregister(&mesh->join.server);
	}
	rn_mesh_advance(mesh);
}

static int request(struct rn_server *server, struct rn_channel *channel, const void *data, u32 len)
{
	return rn_edge_request(container_of(server, struct rn_mesh, server), RN_EDGE_TREE, channel,
			       data, len);
}

/* From here on other ranks can ask. */
int rn_mesh_serve(struct rn_mesh *mesh)
{
	struct rn_server *server = &mesh->server;

	return rn_name_make(&server->name, RN_SPACE_RANK, mesh->self.id, RN_ID_SIZE) ?:
		       rn_server_register(server);
}

static int furnish(struct rn_mesh *mesh, u32 max_message)
{
	struct crypto_shash *hmac = crypto_alloc_shash("hmac(sha256)", 0, 0);

	if (IS_ERR(hmac))
		return PTR_ERR(hmac);
	mesh->hmac = hmac;
	get_random_bytes(mesh->self.id, sizeof(mesh->self.id));
	mesh->server.owner = mesh->owner;
	mesh->server.request = request;
	rn_queue_set_lanes(&mesh->object->queue, mesh->size);
	/* Polling for room must not open a channel from every rank to rank 0. */
	mesh->object->blocked_rank = mesh->rank;
	/* The tree's messages are read at once, so its window need only hold the whole table. */
	return rn_terms_make(&mesh->data_terms, max_message, DATA_WINDOW) ?:
		       rn_terms_make(&mesh->server.terms, RDMANODE_MAX_MESSAGE, SZ_4M);
}

struct rn_mesh *rn_mesh_create(struct rn_object *object, u32 rank, u32 size, u32 max_message)
{
	struct rn_mesh *mesh;
	int err;

	if (rank >= size || size > RDMANODE_MAX_RANKS)
		return ERR_PTR(-ERANGE);
	mesh = rn_owner_zalloc(object->owner, sizeof(*mesh), GFP_KERNEL);
	if (!mesh)
		return ERR_PTR(-ENOMEM);
	mesh->object = object;
	mesh->owner = object->owner;
	mesh->rank = rank;
	mesh->size = size;
	xa_init_flags(&mesh->peers, XA_FLAGS_ACCOUNT);
	xa_init_flags(&mesh->wanted, XA_FLAGS_ACCOUNT);
	xa_init_flags(&mesh->hubs, XA_FLAGS_ACCOUNT);
	mutex_init(&mesh->lock);
	spin_lock_init(&mesh->news_lock);
	INIT_LIST_HEAD(&mesh->edges);
	INIT_LIST_HEAD(&mesh->news);
	INIT_LIST_HEAD(&mesh->arrivals);
	INIT_LIST_HEAD(&mesh->early);
	INIT_WORK(&mesh->work, run);
	INIT_DELAYED_WORK(&mesh->timer, rn_alarm_ring);
	mesh->process = get_pid(task_tgid(current));
	init_waitqueue_func_entry(&mesh->exit_watch, process_changed);
	add_wait_queue(&mesh->process->wait_pidfd, &mesh->exit_watch);

	err = furnish(mesh, max_message);
	if (err) {
		rn_mesh_destroy(mesh);
		return ERR_PTR(err);
	}
	return mesh;
}

/* Channels close without a notice, which peers take for a death. */
void rn_mesh_destroy(struct rn_mesh *mesh)
{
	remove_wait_queue(&mesh->process->wait_pidfd, &mesh->exit_watch);
	mutex_lock(&mesh->lock);
	rn_server_unregister(&mesh->join.server);
	rn_server_unregister(&mesh->server);
	/* Asks that came after a leave must not take it for a death. */
	rn_edge_close_all(mesh, READ_ONCE(mesh->object->queue.ended) ? &mesh->outcome : NULL);
	rn_mesh_move(mesh, RN_MESH_ENDED);
	mesh->alarms = 0;
	mutex_unlock(&mesh->lock);
	cancel_work_sync(&mesh->work);
	cancel_delayed_work_sync(&mesh->timer);

	rn_rail_free_all(mesh);
	rn_peer_free_all(mesh);
	for (struct rn_branch *child = mesh->children; child != mesh->children_end; child++)
		rn_record_free(child->token);
	kvfree(mesh->children);
	kvfree(mesh->gift);
	put_pid(mesh->process);
	crypto_free_shash(mesh->hmac);
	rn_record_free(mesh->done);
	rn_record_free_all(&mesh->early);
	rn_table_put(mesh->table);
	/* A command that failed leaves the descriptor blank. */
	mesh->object->blocked_rank = 0;
	rn_queue_set_lanes(&mesh->object->queue, 1);
	kfree_sensitive(mesh);
}
