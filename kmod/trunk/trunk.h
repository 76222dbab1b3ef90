/* SPDX-License-Identifier: GPL-2.0-only */
/* A trunk multiplexes the channels of every process over one link. It never waits for a reader. */
#ifndef RN_TRUNK_H
#define RN_TRUNK_H

#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "base/addr.h"
#include "base/owner.h"
#include "link/link.h"
#include "trunk/wire.h"

#define RN_NO_SLOT U32_MAX
#define RN_SLOT_GFP (GFP_ATOMIC | __GFP_NOWARN)

struct rn_trunk;

/* A channel, as its trunk sees it. The trunk's lock guards it. */
struct rn_slot {
	struct rn_trunk *trunk;
	struct list_head attached;
	struct list_head turn;
	u32 id;
	bool held; /* its turn may be on the list for later */
};

/* The layer above. All run under the trunk's lock, and may detach the slot. */
struct rn_trunk_user {
	/*
	 * Calls rn_trunk_bind(), or returns the refusal. -EPROTO fails the trunk. -EAGAIN is an
	 * -ENOENT that rn_lobby_call() may soon mend.
	 */
	int (*open)(struct rn_trunk *trunk, const struct rn_frame *frame);
	/*
	 * Returns how many of the @after bytes that follow the frame it has dealt with too. An
	 * error means that the peer broke the protocol.
	 */
	int (*receive)(struct rn_slot *slot, const struct rn_frame *frame, u32 after);
	/* Writes frames. Returns true if it ran out of room. */
	bool (*emit)(struct rn_slot *slot);
	/* Must detach the slot. */
	void (*fail)(struct rn_slot *slot, const struct rdmanode_status *status);
};

enum rn_trunk_state {
	RN_TRUNK_DIALLING,
	RN_TRUNK_UP,
	RN_TRUNK_DOWN,
};

/* The link has one @ref, until it is released; each channel has another. */
struct rn_trunk {
	struct kref ref;

	/* Constant. */
	const struct rn_trunk_user *user;
	struct net *net;
	struct rn_owner *dialler; /* pays for the dial; NULL on the side that accepted */
	struct rdmanode_addr source; /* that the dial was bound to, or all zeros */
	bool as_routed; /* routing would have picked @source too */
	struct rdmanode_addr peer;
	u32 id;
	struct rn_hello hello;
	struct rn_link_path path; /* once a channel is open */

	struct hlist_node node; /* the table's lock guards it */
	struct list_head held; /* and this */
	struct delayed_work tick;

	spinlock_t lock; /* guards the rest, and every channel on the trunk */
	enum rn_trunk_state state;
	struct rn_link *link;
	unsigned int redials;

	/*
	 * A slot holds a struct rn_slot, or a value: at the dialler while only the peer's close is
	 * missing, and at the acceptor while the open is in the lobby.
	 */
	struct xarray slots;
	struct list_head attached;
	struct list_head turns;
	struct list_head later;
	u32 nr_slots;

	/* For each slot, the reason of a refusal that is not yet sent. Needs no allocation. */
	u8 *refusals;
	u32 nr_refusals;
	u32 first_refusal;

	void *out; /* the buffer being filled */
	struct rn_frame *last; /* in it, or NULL */
	u32 out_len;
	u32 out_size;
	u32 in_flight;
	u32 awaited; /* sends that will be reported; the link is busy while there are any */
	u32 depth;
	u32 credits; /* buffers that we may send */
	u32 owed; /* buffers received, and not yet credited */
	bool may_send;
	bool beat;

	u32 tick_ms;
	u32 silent_ms;
	u32 idle_ms;
	u32 idle_limit_ms;
	u32 closing_ms;

	/* Only to be shown. */
	u32 nr_attached;
	u64 buffers[2], bytes[2]; /* in, and out */
	u64 stalls;
};

/* trunk/table.c: finding and making trunks. */
int rn_trunk_attach(struct rn_slot *slot, struct rn_owner *owner,
		    const struct rdmanode_addr *source, const struct rdmanode_addr *peer,
		    const struct rn_trunk_user *user);
struct rn_trunk *rn_trunk_admit(struct net *net, const struct rdmanode_addr *peer,
				const struct rn_trunk_user *user);
void rn_trunk_use_link(struct rn_trunk *trunk, struct rn_link *link);
void rn_trunk_abandon(struct rn_trunk *trunk, int err);
void rn_trunk_hold(struct rn_trunk *trunk);
void rn_trunk_flush_held(void);
void rn_trunk_flush_soon(void);
void rn_trunk_put(struct rn_trunk *trunk);
void rn_trunk_table_init(void);
void rn_trunk_exit(void);

/* trunk/life.c: handshake, heartbeats and the end. */
extern bool rn_trunks_closing;
void rn_trunk_init(struct rn_trunk *trunk);
void rn_trunk_greet(struct rn_trunk *trunk, const struct rn_hello *theirs);
void rn_trunk_fail(struct rn_trunk *trunk, int err, int transport);

/* trunk/frames.c: under the trunk's lock, but for the last two. */
void rn_trunk_enlist(struct rn_trunk *trunk, struct rn_slot *slot);
int rn_trunk_bind(struct rn_trunk *trunk, struct rn_slot *slot, u32 id);
int rn_trunk_number(struct rn_slot *slot);
void rn_trunk_detach(struct rn_slot *slot, bool peer_closed);
void rn_trunk_want_turn(struct rn_slot *slot);
void *rn_trunk_frame(struct rn_trunk *trunk, u32 id, enum rn_frame_type type, u8 flags, u32 len);
void *rn_trunk_extend(struct rn_trunk *trunk, u32 len);
bool rn_trunk_has_buffer(struct rn_trunk *trunk);
void rn_trunk_put_off(struct rn_slot *slot);
void rn_trunk_flush(struct rn_trunk *trunk);
void rn_trunk_pump(struct rn_trunk *trunk);
int rn_trunk_take_open(struct rn_trunk *trunk, const struct rn_frame *frame, bool may_wait);
void rn_trunk_received(void *context, const void *buffer, u32 len);
void rn_trunk_sent(void *context, u32 count);

static inline bool rn_trunk_is_local(const struct rn_trunk *trunk)
{
	return rn_addr_same_host(&trunk->peer, &rn_addr_loopback);
}

/* The longest body that a frame could have now. */
static inline u32 rn_trunk_room(const struct rn_trunk *trunk)
{
	u32 room = trunk->out_size - trunk->out_len;

	return room ? room - sizeof(struct rn_frame) : 0;
}

/* trunk/lobby.c: opens that wait for their server. */
bool rn_lobby_enter(struct rn_trunk *trunk, const struct rn_frame *frame);
void rn_lobby_call(void);
void rn_lobby_empty(void);

/* trunk/show.c: the list, and the trace. */
int rn_trunk_show(struct rn_trunk *trunk);
void rn_trunk_hide(struct rn_trunk *trunk);
int rn_trunk_next(struct net *net, unsigned long *id, struct rdmanode_info *info);
void rn_trunk_note_buffer(struct rn_trunk *trunk, bool outgoing, const void *buffer, u32 len);

/* trunk/port.c: the listener for trunks, while a namespace has servers. */
int rn_port_get(struct net *net, const struct rn_trunk_user *user);
void rn_port_put(struct net *net);
int rn_port_init(void);
void rn_port_exit(void);

#endif
