/* SPDX-License-Identifier: GPL-2.0-only */
/* One rank of a mesh, as the files of this layer share it. */
#ifndef RN_MESH_H
#define RN_MESH_H

#include <linux/log2.h>

#include "channel/channel.h"
#include "mesh/wire.h"
#include "queue/object.h"

#define RN_MAX_ROUNDS const_ilog2(RDMANODE_MAX_RANKS)

enum rn_mesh_state {
	RN_MESH_NEW,
	RN_MESH_GATHERED,
	RN_MESH_JOINING, /* until the table is here */
	RN_MESH_CONNECTING, /* until our own channels are open */
	RN_MESH_MEETING, /* barrier 0: until everyone's are */
	RN_MESH_READY,
	RN_MESH_BARRIER,
	RN_MESH_ENDED,
};

enum rn_edge_state {
	RN_EDGE_OPENING,
	RN_EDGE_ASKED, /* by a stranger, so far */
	RN_EDGE_ANSWERED, /* a join that is not yet confirmed */
	RN_EDGE_UP,
};

/* One channel of the mesh. It is freed when it closes. */
struct rn_edge {
	struct rn_mesh *mesh;
	struct rn_channel *channel;
	struct list_head node;
	enum rn_edge_state state;
	enum rn_edge_kind kind;
	bool outgoing;
	bool held; /* its ask came before we had the key */
	bool for_reader; /* its messages go to the descriptor */
	u32 rank;
	struct rn_greeting said;

	/* The channel's callbacks fill these in under mesh.news_lock, each once but @inbox. */
	struct list_head news;
	struct list_head inbox;
	bool greeted;
	bool ended;
	bool has_notice;
	struct rn_greeting heard;
	struct rdmanode_status status;
	struct rn_notice notice;
};

/* Round k of a barrier tells rank + 2^k, and hears from rank - 2^k. */
struct rn_round {
	struct rn_edge *out; /* NULL once that rank has left */
	u64 heard;
	bool in_seen;
	bool in_left;
};

/* The references last until release, so that readers and writers need no lock. */
struct rn_peer {
	struct rn_channel *to;
	struct rn_channel *from;
	bool sending; /* @from has not ended; the mesh's lock guards this */
};

/*
 * The protocol runs in @work and in commands, under @lock. Channel callbacks only leave news
 * for @work, so they never hold one trunk's lock while wanting another's.
 */
struct rn_mesh {
	/* Constant. */
	struct rn_object *object;
	struct rn_owner *owner;
	u32 rank;
	u32 size;
	u32 nr_rounds;
	struct rn_terms data_terms;
	struct rn_peer *peers;
	struct crypto_shash *hmac;
	struct pid *process;

	struct mutex lock; /* guards the rest, down to @news_lock */
	enum rn_mesh_state state;
	struct rn_server server;
	struct list_head edges;
	u32 opening;
	bool answered; /* accepts wait for a flush, to share packets */
	u8 run[RN_ID_SIZE];
	struct rn_member *table;
	struct rdmanode_addr home; /* the root's host, or with endpoints our own */
	struct rn_endpoint endpoint;
	struct rdmanode_status
		suspect; /* the verdict, unless a better one comes before the alarm */
	struct rdmanode_status outcome;
	unsigned long deadline;
	unsigned long alarm; /* the deadline, or sooner */
	struct rn_record *done; /* the event for what is under way */

	u64 sequence;
	u32 round;
	bool token_sent;
	struct rn_round rounds[RN_MAX_ROUNDS];

	struct {
		bool used;
		u64 generation;
		struct rn_server server; /* the root registers it; the others open its name */
		u32 present;
		u32 backoff_ms;
		int last_err;
		u32 wrong_key_rank;
		struct delayed_work retry;
	} join;

	spinlock_t news_lock; /* guards the rest of this paragraph */
	struct list_head news;
	struct list_head arrivals;
	u32 strangers;

	struct work_struct work;
	struct delayed_work timer;
	wait_queue_entry_t exit_watch;
};

/* mesh.c */
struct rn_mesh *rn_mesh_create(struct rn_object *object, u32 rank, u32 size, u32 max_message);
void rn_mesh_destroy(struct rn_mesh *mesh);
int rn_mesh_start(struct rn_mesh *mesh, enum rdmanode_record_type event, s32 timeout_ms);
void rn_mesh_move(struct rn_mesh *mesh, enum rn_mesh_state state);
void rn_mesh_hasten(struct rn_mesh *mesh, u32 ms);
void rn_mesh_connect(struct rn_mesh *mesh);
void rn_mesh_advance(struct rn_mesh *mesh);
struct rdmanode_addr rn_mesh_address(const struct rn_mesh *mesh, u32 rank);
struct rdmanode_status rn_mesh_blame(const struct rn_mesh *mesh, int err, u32 rank);
void rn_mesh_end(struct rn_mesh *mesh, const struct rdmanode_status *status);
void rn_mesh_fail(struct rn_mesh *mesh, int err, u32 rank);

/* edge.c: channels, and the news that they leave. */
struct rn_edge *rn_edge_open(struct rn_mesh *mesh, enum rn_edge_kind kind, u32 rank);
int rn_edge_request(struct rn_mesh *mesh, enum rn_edge_kind kind, struct rn_channel *channel,
		    const void *data, u32 len);
void rn_edge_set_up(struct rn_edge *edge);
int rn_edge_send(struct rn_edge *edge, const void *head, u32 head_len, const void *rest, u32 len);
void rn_edge_close(struct rn_edge *edge, const struct rdmanode_status *why);
void rn_edge_refuse(struct rn_edge *edge, int err);
void rn_edge_close_all(struct rn_mesh *mesh, const struct rdmanode_status *why);
void rn_edge_run_news(struct rn_mesh *mesh);

/* protocol.c: what the news means. Each returns false if it closed the edge. */
bool rn_edge_greeted(struct rn_edge *edge);
bool rn_edge_message(struct rn_edge *edge, struct rn_record *message);
void rn_edge_ended(struct rn_edge *edge);

/* auth.c */
int rn_auth_set_key(struct rn_mesh *mesh, const void *secret, size_t len, const void *label,
		    u32 label_len);
void rn_auth_ask(struct rn_edge *edge);
int rn_auth_check_ask(struct rn_edge *edge);
int rn_auth_answer(struct rn_edge *edge);
int rn_auth_check_answer(struct rn_edge *edge);
int rn_auth_confirm(struct rn_edge *edge, u32 patience_ms);
int rn_auth_check_confirm(struct rn_edge *edge, const struct rn_greeting *confirm);

/* barrier.c */
u32 rn_barrier_target(const struct rn_mesh *mesh, u32 round);
u32 rn_barrier_source(const struct rn_mesh *mesh, u32 round);
int rn_barrier_round(const struct rn_mesh *mesh, u32 from, u32 to);
int rn_barrier_token(struct rn_edge *edge, const struct rn_control *token);
bool rn_barrier_advance(struct rn_mesh *mesh);

/* endpoint.c */
void rn_endpoint_make(struct rn_mesh *mesh);
int rn_endpoint_gather(struct rn_mesh *mesh, const struct rn_endpoint *endpoints, u32 count,
		       u32 *culprit);

/* join.c for every rank, root.c for rank 0 */
void rn_join_retry(struct work_struct *work);
void rn_join_knock(struct rn_mesh *mesh);
int rn_join_answered(struct rn_edge *edge);
void rn_join_refused(struct rn_mesh *mesh, const struct rdmanode_status *status);
int rn_join_take_table(struct rn_edge *edge, struct rn_record *message);
int rn_join_pass_table(struct rn_edge *edge);
struct rdmanode_status rn_join_timeout(const struct rn_mesh *mesh);
int rn_root_listen(struct rn_mesh *mesh);
void rn_root_admit(struct rn_mesh *mesh, u32 rank, const struct rdmanode_addr *host, const u8 *id);
bool rn_root_asked(struct rn_edge *edge);
bool rn_root_confirmed(struct rn_edge *edge, struct rn_record *message);
struct rdmanode_status rn_root_timeout(const struct rn_mesh *mesh);

/* Ids are random, so an entry of zeros is one that has not been filled. */
static inline bool rn_mesh_knows(const struct rn_mesh *mesh, u32 rank)
{
	return rank < mesh->size && memchr_inv(mesh->table[rank].id, 0, RN_ID_SIZE);
}

#endif
