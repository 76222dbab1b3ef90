// SPDX-License-Identifier: GPL-2.0-only
/* The life of a rank: its states, its deadline and its end. */
#include <crypto/hash.h>
#include <linux/random.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>

#include "base/addr.h"
#include "base/module.h"
#include "base/status.h"
#include "mesh/mesh.h"

/* Collective frames are read at once, so this need only hold the largest table. */
static_assert(sizeof(struct rn_control) + RDMANODE_MAX_RANKS * sizeof(struct rn_member) <=
	      RDMANODE_MAX_MESSAGE);
/* Less than a channel's, as a rank has one from each of the others. */
#define DATA_WINDOW SZ_256K

static const enum rdmanode_phase phases[RN_MESH_ENDED + 1] = {
	[RN_MESH_NEW] = RDMANODE_PHASE_GATHER,
	[RN_MESH_GATHERED] = RDMANODE_PHASE_GATHER,
	[RN_MESH_JOINING] = RDMANODE_PHASE_JOIN,
	[RN_MESH_CONNECTING] = RDMANODE_PHASE_HANDSHAKE,
	[RN_MESH_MEETING] = RDMANODE_PHASE_HANDSHAKE,
	[RN_MESH_READY] = RDMANODE_PHASE_ESTABLISHED,
	[RN_MESH_BARRIER] = RDMANODE_PHASE_BARRIER,
};

void rn_mesh_move(struct rn_mesh *mesh, enum rn_mesh_state state)
{
	lockdep_assert_held(&mesh->lock);
	/* A writer that sees READY uses mesh->peers without the lock. */
	smp_store_release(&mesh->state, state);
}

/* All zeros if it is not known. */
struct rdmanode_addr rn_mesh_address(const struct rn_mesh *mesh, u32 rank)
{
	struct rdmanode_addr addr = {};

	if (rn_mesh_knows(mesh, rank))
		rn_addr_from_wire(&addr, mesh->table[rank].ip, mesh->home.scope);
	return rn_addr_is_loopback(&addr) || (mesh->join.used && !rank) ? mesh->home : addr;
}

/* A failure that this rank has seen for itself. */
struct rdmanode_status rn_mesh_blame(const struct rn_mesh *mesh, int err, u32 rank)
{
	struct rdmanode_addr addr = rn_mesh_address(mesh, rank);
	struct rdmanode_status status = rn_status(err, phases[mesh->state], &addr);

	status.rank = rank;
	status.reporter = mesh->rank;
	return status;
}

/* The first end sticks. Every peer hears it in the close of each channel. */
void rn_mesh_end(struct rn_mesh *mesh, const struct rdmanode_status *status)
{
	struct rdmanode_report report = { .status = *status };

	if (mesh->state == RN_MESH_ENDED)
		return;
	rn_mesh_move(mesh, RN_MESH_ENDED);
	mesh->outcome = *status;
	rn_edge_close_all(mesh, &mesh->outcome);
	rn_queue_end(&mesh->object->queue, &report, NULL, 0);
}

void rn_mesh_fail(struct rn_mesh *mesh, int err, u32 rank)
{
	struct rdmanode_status status = rn_mesh_blame(mesh, err, rank);

	rn_mesh_end(mesh, &status);
}

static bool alarm_matters(const struct rn_mesh *mesh)
{
	return mesh->state != RN_MESH_ENDED && (mesh->done || mesh->suspect.error);
}

static void set_alarm(struct rn_mesh *mesh, unsigned long when)
{
	mesh->alarm = when;
	mod_delayed_work(rn_wq, &mesh->timer, rn_towards(when));
}

/* Gives up at @when, unless it is to do so sooner. */
static void give_up_by(struct rn_mesh *mesh, unsigned long when)
{
	if (!alarm_matters(mesh) || time_before(when, mesh->alarm))
		set_alarm(mesh, when);
}

void rn_mesh_hasten(struct rn_mesh *mesh, u32 ms)
{
	give_up_by(mesh, jiffies + msecs_to_jiffies(ms));
}

/* Reserves the event of a handshake or a barrier, so that its success cannot be lost. */
int rn_mesh_start(struct rn_mesh *mesh, enum rdmanode_record_type event, s32 timeout_ms)
{
	struct rdmanode_report report = {
		.status = rn_status(0, RDMANODE_PHASE_ESTABLISHED, &mesh->home),
		.max_message = mesh->data_terms.max_message,
		.window = mesh->data_terms.window,
	};

	mesh->deadline = jiffies + rn_timeout(timeout_ms);
	give_up_by(mesh, mesh->deadline);
	if (event == RDMANODE_BARRIER)
		mesh->done = rn_record_create(mesh->owner, event, 0, GFP_KERNEL);
	else
		mesh->done =
			rn_record_report(mesh->owner, event, &report, NULL, NULL, 0, GFP_KERNEL);
	if (!mesh->done)
		return -ENOMEM;
	mesh->done->head.tag = mesh->sequence;
	return 0;
}

static int open_edges(struct rn_mesh *mesh)
{
	struct rn_edge *edge;

	/* First the barrier's, which also pass the table on. */
	for (u32 round = 0; round < mesh->nr_rounds; round++) {
		edge = rn_edge_open(mesh, RN_EDGE_CONTROL, rn_barrier_target(mesh, round));
		if (IS_ERR(edge))
			return PTR_ERR(edge);
		mesh->rounds[round].out = edge;
	}
	for (u32 i = 0; i < mesh->size; i++) {
		u32 rank = (mesh->rank + i) % mesh->size;

		edge = rn_edge_open(mesh, RN_EDGE_DATA, rank);
		if (IS_ERR(edge))
			return PTR_ERR(edge);
		mesh->peers[rank].to = rn_channel_get(edge->channel);
		cond_resched();
	}
	return 0;
}

/* The table is complete: the handshake begins. */
void rn_mesh_connect(struct rn_mesh *mesh)
{
	struct rn_edge *edge, *next;
	int err;

	rn_mesh_move(mesh, RN_MESH_CONNECTING);
	set_alarm(mesh, mesh->deadline);
	/* Ranks that were ahead of us have been kept waiting. */
	if (!mesh->join.used)
		list_for_each_entry_safe(edge, next, &mesh->edges, node)
			if (edge->held && !rn_edge_greeted(edge) && mesh->state == RN_MESH_ENDED)
				return;

	mesh->opening = mesh->nr_rounds + mesh->size;
	err = open_edges(mesh);
	rn_trunk_flush_held();
	if (err)
		rn_mesh_fail(mesh, err, mesh->rank);
}

/* Until now the root has been the only rank that everyone could hear from. */
static void close_joins(struct rn_mesh *mesh)
{
	struct rdmanode_status done = rn_mesh_blame(mesh, 0, mesh->rank);
	struct rn_edge *edge, *next;

	list_for_each_entry_safe(edge, next, &mesh->edges, node)
		if (edge->kind == RN_EDGE_JOIN && edge->state == RN_EDGE_UP)
			rn_edge_close(edge, &done);
}

void rn_mesh_advance(struct rn_mesh *mesh)
{
	if (mesh->state == RN_MESH_CONNECTING && !mesh->opening)
		rn_mesh_move(mesh, RN_MESH_MEETING);
	if ((mesh->state != RN_MESH_MEETING && mesh->state != RN_MESH_BARRIER) ||
	    !rn_barrier_advance(mesh))
		return;

	if (mesh->state == RN_MESH_MEETING)
		close_joins(mesh);
	rn_mesh_move(mesh, RN_MESH_READY);
	rn_queue_push(&mesh->object->queue, mesh->done);
	mesh->done = NULL;
}

static u32 first_unanswered(struct rn_mesh *mesh)
{
	struct rn_edge *edge;

	list_for_each_entry(edge, &mesh->edges, node)
		if (edge->state == RN_EDGE_OPENING)
			return edge->rank;
	return RDMANODE_NO_RANK;
}

static struct rdmanode_status explain_timeout(struct rn_mesh *mesh)
{
	if (mesh->suspect.error)
		return mesh->suspect;
	if (mesh->state == RN_MESH_JOINING)
		return mesh->rank ? rn_join_timeout(mesh) : rn_root_timeout(mesh);
	if (mesh->state == RN_MESH_CONNECTING)
		return rn_mesh_blame(mesh, -ETIMEDOUT, first_unanswered(mesh));
	/* A caller's own wait also times out, and may be repeated. This may not. */
	return rn_mesh_blame(mesh, mesh->state == RN_MESH_BARRIER ? -ETIME : -ETIMEDOUT,
			     rn_barrier_source(mesh, mesh->round));
}

static void check_alarm(struct work_struct *work)
{
	struct rn_mesh *mesh = container_of(work, struct rn_mesh, timer.work);
	struct rdmanode_status status;

	guard(mutex)(&mesh->lock);
	if (!alarm_matters(mesh))
		return;
	if (time_before(jiffies, mesh->alarm)) {
		set_alarm(mesh, mesh->alarm);
		return;
	}
	status = explain_timeout(mesh);
	rn_mesh_end(mesh, &status);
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
	if (mesh->answered)
		rn_trunk_flush_held();
	mesh->answered = false;
	if (has_exited(mesh->process)) {
		rn_mesh_fail(mesh, -ECONNRESET, mesh->rank);
		rn_server_unregister(&mesh->join.server);
	}
	rn_mesh_advance(mesh);
}

static int request(struct rn_server *server, struct rn_channel *channel, const void *data, u32 len)
{
	return rn_edge_request(container_of(server, struct rn_mesh, server), RN_EDGE_CONTROL,
			       channel, data, len);
}

static int furnish(struct rn_mesh *mesh, u32 max_message)
{
	struct crypto_shash *hmac;
	u8 id[RN_ID_SIZE];
	int err;

	mesh->table = rn_owner_array(mesh->owner, mesh->size, sizeof(*mesh->table));
	mesh->peers = rn_owner_array(mesh->owner, mesh->size, sizeof(*mesh->peers));
	if (!mesh->table || !mesh->peers)
		return -ENOMEM;
	hmac = crypto_alloc_shash("hmac(sha256)", 0, 0);
	if (IS_ERR(hmac))
		return PTR_ERR(hmac);
	mesh->hmac = hmac;

	get_random_bytes(id, sizeof(id));
	mesh->server.owner = mesh->owner;
	mesh->server.request = request;
	err = rn_terms_make(&mesh->data_terms, max_message, DATA_WINDOW);
	err = err ?: rn_terms_make(&mesh->server.terms, RDMANODE_MAX_MESSAGE, 0);
	err = err ?: rn_name_make(&mesh->server.name, RN_SPACE_RANK, id, sizeof(id));
	err = err ?: rn_queue_set_lanes(&mesh->object->queue, mesh->size);
	return err ?: rn_server_register(&mesh->server);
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
	mesh->nr_rounds = order_base_2(size);
	mutex_init(&mesh->lock);
	spin_lock_init(&mesh->news_lock);
	INIT_LIST_HEAD(&mesh->edges);
	INIT_LIST_HEAD(&mesh->news);
	INIT_LIST_HEAD(&mesh->arrivals);
	INIT_WORK(&mesh->work, run);
	INIT_DELAYED_WORK(&mesh->timer, check_alarm);
	INIT_DELAYED_WORK(&mesh->join.retry, rn_join_retry);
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
	rn_mesh_move(mesh, RN_MESH_ENDED);
	rn_edge_close_all(mesh, NULL);
	mutex_unlock(&mesh->lock);
	cancel_work_sync(&mesh->work);
	cancel_delayed_work_sync(&mesh->timer);
	cancel_delayed_work_sync(&mesh->join.retry);

	for (u32 rank = 0; mesh->peers && rank < mesh->size; rank++) {
		if (mesh->peers[rank].to)
			rn_channel_put(mesh->peers[rank].to);
		if (mesh->peers[rank].from)
			rn_channel_put(mesh->peers[rank].from);
	}
	put_pid(mesh->process);
	crypto_free_shash(mesh->hmac);
	rn_record_free(mesh->done);
	kvfree(mesh->peers);
	kvfree(mesh->table);
	kfree_sensitive(mesh);
}
