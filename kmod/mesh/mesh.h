/* SPDX-License-Identifier: GPL-2.0-only */
/* One rank of a mesh, as the files of this layer share it. */
#ifndef RN_MESH_H
#define RN_MESH_H

#include "channel/channel.h"
#include "mesh/table.h"
#include "queue/object.h"

/* How long a verdict is held back, at most, for a better one. */
#define RN_GRACE_MS 500

enum rn_mesh_state {
	RN_MESH_NEW,
	RN_MESH_GATHERED,
	RN_MESH_JOINING, /* until the table is here */
	RN_MESH_CONNECTING, /* until our own channels are open */
	RN_MESH_MEETING, /* collective 0: until everyone's are */
	RN_MESH_READY,
	RN_MESH_COLLECTING,
	RN_MESH_ENDED,
};

enum rn_edge_state {
	RN_EDGE_OPENING,
	RN_EDGE_MISSED, /* its rank's server was not there */
	RN_EDGE_ASKED, /* by a stranger, so far */
	RN_EDGE_ANSWERED, /* a join that is not yet confirmed */
	RN_EDGE_UP,
};

enum rn_alarm {
	RN_ALARM_RETRY,
	RN_ALARM_VERDICT,
	RN_ALARM_WARNING, /* shortly before the deadline: time to find out who is missing */
	RN_ALARM_CUTOFF, /* of the roll call */
	RN_ALARM_DEADLINE,
	RN_ALARMS,
};

/* How a mesh ends. */
struct rn_verdict {
	struct rdmanode_status status;
	struct rdmanode_missing missing;
};

/*
 * A rank that has a data channel with this one, or two if both opened at once. Each end sends on
 * the first that it had. Readers and writers take no lock, so all of this lasts until release.
 */
struct rn_peer {
	struct rn_channel *channels[2]; /* by rn_edge.outgoing */
	struct rn_channel *to;
	struct rn_channel *from;
	bool left; /* or was found gone */
	bool said_leave; /* the mesh's lock guards this and the next */
	u32 edges; /* that have not ended */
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
	bool routed; /* as the confirm said */
	u32 rank;
	unsigned long missed_at;
	struct rn_greeting said;
	u8 counterproof[RN_PROOF_SIZE]; /* the half of the latest HMAC that has not been sent */

	/* Once these are set, messages and signals no longer pass through the mesh's work. */
	struct rn_peer *peer;
	struct rn_hub *hub;

	/* The channel's callbacks fill these in under mesh.news_lock, each once but @inbox. */
	struct list_head news;
	struct list_head inbox;
	bool greeted;
	bool ended;
	bool cut; /* and not by the peer's close */
	bool has_notice;
	struct rn_greeting heard;
	struct rdmanode_status status;
	struct rn_notice notice;
};

/* A neighbour in the tree. */
struct rn_branch {
	struct rn_edge *edge; /* while it is up */
	struct rn_record *token; /* from a child, for the collective that is next to complete */
	u32 rank;
	bool left;
	bool released; /* from that collective: a child by us, or we by the parent */
	bool answered; /* the roll call */
};

/*
 * The protocol runs in @work, in @timer and in commands, under @lock. Channel callbacks only leave
 * news for @work, so they never hold one trunk's lock while wanting another's.
 */
struct rn_mesh {
	/* Constant. */
	struct rn_object *object;
	struct rn_owner *owner;
	u32 rank;
	u32 size;
	struct rn_terms data_terms;
	struct crypto_shash *hmac;
	struct pid *process;
	struct rn_member self;
	struct rdmanode_addr home; /* the root's host, or our first rail; it gives the scope */
	bool routed; /* routing picks the source address on the first rail */
	bool sub;

	/* Their own locks guard these. */
	struct xarray peers;
	struct xarray wanted; /* ranks that a reader or a writer needs a channel to */

	struct mutex lock; /* guards the rest, down to @news_lock */
	enum rn_mesh_state state;
	bool lazy;
	bool unflushed; /* opens and accepts wait for a flush, to share packets */
	struct rn_server server;
	struct list_head edges;
	u32 opening;
	u32 backoff_ms;
	u8 run[RN_ID_SIZE];
	struct rn_table *table;
	struct rn_endpoint endpoint;
	struct rn_verdict suspect; /* unless a better one comes before the alarm */
	bool tree_failed; /* word of it has come that way */
	struct rn_verdict outcome;
	unsigned long alarms; /* those that are set */
	unsigned long due[RN_ALARMS];
	bool wound; /* @timer is to run */
	unsigned long wound_for;

	struct xarray hubs;

	struct rn_branch parent;
	struct rn_branch *children;
	struct rn_branch *children_end;

	u64 sequence;
	struct rn_call call;
	void *gift; /* our own part of the token */
	bool passed; /* the token has gone up */
	struct rn_record *done; /* the event for what is under way */

	struct {
		bool called;
		bool answered;
		enum rdmanode_phase phase;
		struct rdmanode_missing missing;
	} roll;

	struct {
		bool used;
		bool elsewhere; /* the root has other addresses to try */
		u64 generation;
		struct rn_server server; /* the root registers it; the others open its name */
		bool confirmed;
		u32 present; /* entries of the table */
		int last_err;
		u32 wrong_key_rank;
	} join;

	spinlock_t news_lock; /* guards the rest of this paragraph */
	struct list_head news;
	struct list_head arrivals;
	u32 strangers;
	bool established;
	struct list_head early; /* records for the reader that came before that */

	struct work_struct work;
	struct delayed_work timer;
	wait_queue_entry_t exit_watch;
};

/* mesh.c */
struct rn_mesh *rn_mesh_create(struct rn_object *object, u32 rank, u32 size, u32 max_message);
int rn_mesh_serve(struct rn_mesh *mesh);
void rn_mesh_destroy(struct rn_mesh *mesh);
void rn_mesh_move(struct rn_mesh *mesh, enum rn_mesh_state state);
int rn_mesh_prepare(struct rn_mesh *mesh, u32 flags, s32 timeout_ms);
int rn_mesh_share_table(struct rn_mesh *mesh);
void rn_mesh_connect(struct rn_mesh *mesh);
void rn_mesh_retry_later(struct rn_mesh *mesh);
void rn_mesh_advance(struct rn_mesh *mesh);

/* alarm.c */
void rn_alarm_ring(struct work_struct *work);
void rn_alarm_by(struct rn_mesh *mesh, enum rn_alarm alarm, unsigned long when);
void rn_alarm_in(struct rn_mesh *mesh, enum rn_alarm alarm, u32 ms);
u32 rn_alarm_left_ms(const struct rn_mesh *mesh, enum rn_alarm alarm);
void rn_alarm_warn(struct rn_mesh *mesh, u32 ms);

/* failure.c */
struct rn_verdict rn_mesh_blame(const struct rn_mesh *mesh, int err, u32 rank);
struct rn_verdict rn_mesh_blame_all(const struct rn_mesh *mesh, int err,
				    const struct rdmanode_missing *missing);
void rn_mesh_end(struct rn_mesh *mesh, const struct rn_verdict *verdict);
void rn_mesh_fail(struct rn_mesh *mesh, int err, u32 rank);
u32 rn_notice_make(struct rn_notice *notice, const struct rn_verdict *verdict);
void rn_edge_ended(struct rn_edge *edge);
void rn_edge_retry_all(struct rn_mesh *mesh);

/* edge.c: channels, and the news that they leave. */
struct rn_edge *rn_edge_open(struct rn_mesh *mesh, enum rn_edge_kind kind, u32 rank, u32 rail);
int rn_edge_request(struct rn_mesh *mesh, enum rn_edge_kind kind, struct rn_channel *channel,
		    const void *data, u32 len);
int rn_edge_accept(struct rn_edge *edge);
void rn_edge_replay(struct rn_edge *edge);
void rn_edge_set_up(struct rn_edge *edge);
int rn_edge_give_to_reader(struct rn_edge *edge, struct rn_peer *peer);
void rn_edge_tell_reader(struct rn_mesh *mesh, struct rn_record *event);
int rn_edge_send(struct rn_edge *edge, const void *head, u32 head_len, const void *rest, u32 len);
void rn_edge_close(struct rn_edge *edge, const struct rn_verdict *why);
void rn_edge_refuse(struct rn_edge *edge, int err);
void rn_edge_close_all(struct rn_mesh *mesh, const struct rn_verdict *why);
void rn_edge_run_news(struct rn_mesh *mesh);

/* protocol.c: what the news means. Either of the first two may close the edge. */
void rn_edge_greeted(struct rn_edge *edge);
void rn_edge_message(struct rn_edge *edge, struct rn_record *message);
struct rn_branch *rn_edge_branch(struct rn_edge *edge);
int rn_tree_send(struct rn_branch *branch, enum rn_control_type type, const struct rn_call *call,
		 const void *body, u32 len);

/* auth.c */
int rn_auth_set_key(struct rn_mesh *mesh, const void *secret, size_t len, const void *label,
		    u32 label_len);
int rn_auth_derive(struct rn_mesh *mesh, const char *purpose, u64 serial, u8 *out);
void rn_auth_ask(struct rn_edge *edge, u32 rail);
int rn_auth_check_ask(struct rn_edge *edge);
void rn_auth_answer(struct rn_edge *edge);
int rn_auth_check_answer(struct rn_edge *edge);
void rn_auth_confirm(struct rn_edge *edge, struct rn_greeting *confirm);
int rn_auth_check_confirm(struct rn_edge *edge, const struct rn_greeting *confirm);

/* peer.c: data channels. */
struct rn_channel *rn_peer_channel_to(struct rn_mesh *mesh, u32 rank);
void rn_peer_stir(struct rn_mesh *mesh);
int rn_peer_open(struct rn_mesh *mesh, u32 rank);
int rn_peer_open_share(struct rn_mesh *mesh);
void rn_peer_open_wanted(struct rn_mesh *mesh);
int rn_peer_add(struct rn_edge *edge);
u32 rn_peer_patience_ms(struct rn_mesh *mesh, u32 rank);
bool rn_peer_said_leave(struct rn_mesh *mesh, u32 rank);
int rn_peer_drop(struct rn_edge *edge, int how);
void rn_peer_free_all(struct rn_mesh *mesh);

/* rail.c: addresses, and the channels that carry QP connections. */
int rn_rail_choose(struct rn_mesh *mesh, struct rdmanode_addr *given, bool find);
struct rdmanode_addr rn_rail_address(const struct rn_mesh *mesh, u32 rank, u32 rail);
struct rdmanode_addr rn_rail_own(const struct rn_mesh *mesh, u32 rail);
struct rdmanode_addr rn_rail_source(const struct rn_mesh *mesh, enum rn_edge_kind kind, u32 rank,
				    u32 rail);
int rn_rail_loop(struct rn_mesh *mesh, u32 rail, const struct rn_link_path **path);
struct rn_hub *rn_rail_hub(struct rn_mesh *mesh, u32 rank, u32 rail, bool asker);
int rn_rail_add(struct rn_edge *edge);
void rn_rail_note_leave(struct rn_mesh *mesh, u32 rank, int how);
void rn_rail_seek_askers(struct rn_mesh *mesh);
void rn_rail_end_all(struct rn_mesh *mesh, const struct rdmanode_status *why);
void rn_rail_free_all(struct rn_mesh *mesh);

/* collective.c */
int rn_collective_enter(struct rn_mesh *mesh, enum rdmanode_phase phase,
			const struct rdmanode_cmd_collect *args, void *gift);
int rn_collective_token(struct rn_branch *child, struct rn_record *token);
int rn_collective_release(struct rn_mesh *mesh, struct rn_record *message);
void rn_collective_advance(struct rn_mesh *mesh);

/* roll.c: who is missing. */
void rn_missing_add(struct rdmanode_missing *missing, u32 rank);
void rn_missing_write(struct rn_missing *wire, const struct rdmanode_missing *missing);
void rn_missing_merge(struct rdmanode_missing *missing, const struct rn_missing *wire, u32 size);
void rn_roll_call(struct rn_mesh *mesh, struct rn_branch *caller, u32 phase, u32 left_ms);
int rn_roll_answered(struct rn_branch *child, struct rn_record *message);
void rn_roll_advance(struct rn_mesh *mesh, bool cut_off);
void rn_roll_give_up(struct rn_mesh *mesh);

/* endpoint.c */
void rn_endpoint_make(struct rn_mesh *mesh);
int rn_endpoint_gather(struct rn_mesh *mesh, const struct rn_endpoint *endpoints, u32 count,
		       u32 *culprit);

/* sub.c */
struct rn_mesh *rn_sub_create(struct rn_object *object, struct rn_mesh *whole, const u32 *ranks,
			      const struct rdmanode_cmd_submesh *args);

/* join.c for every rank, root.c for rank 0 */
void rn_join_knock(struct rn_mesh *mesh);
int rn_join_answered(struct rn_edge *edge);
void rn_join_refused(struct rn_mesh *mesh, const struct rn_verdict *verdict);
void rn_join_find_table(struct rn_mesh *mesh);
int rn_join_take_table(struct rn_mesh *mesh, struct rn_record *message);
int rn_join_pass_table(struct rn_branch *child);
struct rn_verdict rn_join_timeout(const struct rn_mesh *mesh);
int rn_root_listen(struct rn_mesh *mesh);
void rn_root_admit(struct rn_mesh *mesh, u32 rank, const struct rn_member *member);
void rn_root_asked(struct rn_edge *edge);
void rn_root_confirmed(struct rn_edge *edge, struct rn_record *message);
void rn_root_close_joins(struct rn_mesh *mesh);
struct rn_verdict rn_root_timeout(const struct rn_mesh *mesh);

static inline void rn_alarm_clear(struct rn_mesh *mesh, enum rn_alarm alarm)
{
	__clear_bit(alarm, &mesh->alarms);
}

static inline bool rn_mesh_is_running(const struct rn_mesh *mesh)
{
	return mesh->state == RN_MESH_READY || mesh->state == RN_MESH_COLLECTING;
}

/* Ids are random, so an entry of zeros is one that has not been filled. */
static inline bool rn_mesh_knows(const struct rn_mesh *mesh, u32 rank)
{
	return mesh->table && rank < mesh->size &&
	       memchr_inv(mesh->table->members[rank].id, 0, RN_ID_SIZE);
}

#endif
