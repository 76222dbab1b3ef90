/* SPDX-License-Identifier: GPL-2.0-only */
/* Channels and their servers: names, credit and the delivery contract. */
#ifndef RN_CHANNEL_H
#define RN_CHANNEL_H

#include <linux/sockptr.h>
#include <linux/timer.h>

#include "queue/bundle.h"
#include "trunk/trunk.h"

/* For rn_channel_room(): a message of the agreed maximum. */
#define RN_LARGEST U32_MAX

struct rn_channel;

/* All run under the trunk's lock, and never after @ended or rn_channel_close(). */
struct rn_channel_ops {
	/* The server accepted. An error ends the channel. */
	int (*opened)(struct rn_channel *channel, const void *data, u32 len);
	/* Takes over a message, a receipt or the peer's shutdown. */
	void (*deliver)(struct rn_channel *channel, struct rn_record *record);
	bool takes_bundles; /* in place of a run of messages */
	void (*writable)(struct rn_channel *channel);
	/* Optional. An error means that the peer broke the protocol. */
	int (*signal)(struct rn_channel *channel, const void *body, u32 len);
	/* @data is what the peer gave with its reject or close. */
	void (*ended)(struct rn_channel *channel, const struct rdmanode_status *status,
		      const void *data, u32 len);
};

enum rn_channel_state {
	RN_CHANNEL_OPENING,
	RN_CHANNEL_REQUESTED,
	RN_CHANNEL_OPEN,
	RN_CHANNEL_ENDED, /* for its user; it may linger on the trunk */
};

struct rn_terms {
	u32 max_message;
	u32 window;
};

/* The body of a frame that waits to be sent. */
struct rn_body {
	u32 len;
	u8 bytes[];
};

/*
 * The user has one @ref, and the trunk another while the slot is attached. The trunk's lock
 * guards all that changes; @terms and @uid are constant once the channel is open, and until then the
 * server's user may lower the terms.
 */
struct rn_channel {
	struct rn_slot slot;
	struct kref ref;
	struct rn_owner *owner;
	const struct rn_channel_ops *ops;
	void *context;
	struct rdmanode_addr peer;
	struct rn_terms terms;
	u32 uid;
	enum rn_channel_state state;
	struct timer_list timer;
	unsigned long deadline;
	bool timed;
	bool shut; /* the user has sent its last message */

	/* Masks of frame types. */
	u16 due;
	u16 sent;
	u16 heard;
	bool blocked; /* someone waits for credit */
	bool begun; /* the first message of @outbox is on its way in parts */
	enum rn_reason reason;
	struct rn_body *greeting; /* the open or accept */
	struct rn_body *farewell; /* private data for the close */

	struct list_head signals;
	u32 nr_signals;
	struct list_head outbox;
	u32 out_offset;
	u32 credit;
	u32 uncredited; /* the cost of what has left, and has not been credited back */
	u64 accepted; /* messages */
	u64 accepted_bytes;
	u32 confirmed; /* of those, modulo 2^32 */
	u32 stalls;
	struct list_head receipts; /* each one's serial is its message's number */
	u32 nr_receipts; /* unanswered or unread */

	struct rn_record *partial;
	u32 in_offset;
	u32 granted; /* credit that the peer has */
	u32 owed; /* credit that the reader has freed */
	u64 received;
	u64 received_bytes;
};

struct rn_name {
	u8 space;
	u8 len;
	u8 bytes[RDMANODE_MAX_NAME];
};

struct rn_open_args {
	const struct rn_channel_ops *ops;
	void *context;
	struct rdmanode_addr host;
	struct rdmanode_addr local; /* all zeros leaves it to routing */
	struct rn_name name;
	struct rn_terms terms;
	u32 uid;
	s32 timeout_ms;
	bool more; /* the open may wait for rn_trunk_flush_held() */
	sockptr_t data;
	u32 len;
};

/* Constant while it is registered. */
struct rn_server {
	struct hlist_node node;
	struct rn_owner *owner;
	struct rn_name name;
	struct rn_terms terms;
	struct rn_subnets locals;
	struct rn_subnets peers;
	/*
	 * Under the trunk's lock. Sets the channel's ops and context and becomes its user, or
	 * returns the refusal.
	 */
	int (*request)(struct rn_server *server, struct rn_channel *channel, const void *data,
		       u32 len);
};

static inline u32 rn_message_cost(u32 len)
{
	return len + RDMANODE_MESSAGE_OVERHEAD;
}

static inline struct rn_channel *rn_channel_get(struct rn_channel *channel)
{
	kref_get(&channel->ref);
	return channel;
}

int rn_channel_init(void);
void rn_channel_exit(void);
int rn_terms_make(struct rn_terms *terms, u32 max_message, u32 window);
void rn_terms_limit(struct rn_terms *terms, const struct rn_terms *limit);
int rn_name_make(struct rn_name *name, enum rn_space space, const void *bytes, u32 len);

/* These may sleep. The ops may run before rn_channel_open() returns. */
struct rn_channel *rn_channel_open(struct rn_owner *owner, const struct rn_open_args *args);
int rn_channel_accept(struct rn_channel *channel, sockptr_t data, u32 len, bool more);
int rn_channel_reject(struct rn_channel *channel, sockptr_t data, u32 len);
int rn_channel_shutdown(struct rn_channel *channel, s32 timeout_ms);
void rn_channel_close(struct rn_channel *channel, void *data, u32 len, bool more);
int rn_channel_send(struct rn_channel *channel, struct rn_record *message);
int rn_channel_signal(struct rn_channel *channel, const void *head, u32 head_len, const void *rest,
		      u32 len, bool more);

/* From the signal callback. */
void rn_channel_signal_back(struct rn_channel *channel, const void *body, u32 len);

struct rn_run rn_channel_fitting_run(struct rn_channel *channel, const void *records, u32 size,
				     u32 rank);
bool rn_channel_send_now(struct rn_channel *channel, const void *data, u32 len);
int rn_channel_lower_terms(struct rn_channel *channel, u32 max_message, u32 window);
void rn_channel_describe(struct rn_channel *channel, struct rdmanode_info *info);
int rn_channel_check_open(struct rn_channel *channel);
int rn_channel_room(struct rn_channel *channel, u32 len);
void rn_channel_consumed(struct rn_channel *channel, u32 credit, u32 receipts);
void rn_channel_put(struct rn_channel *channel);

int rn_server_register(struct rn_server *server);
void rn_server_unregister(struct rn_server *server);

#endif
