/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of the channel layer share. All of it runs under the trunk's lock. */
#ifndef RN_CHANNEL_INTERNAL_H
#define RN_CHANNEL_INTERNAL_H

#include "channel/channel.h"

extern const struct rn_trunk_user rn_channel_trunk_user;

static inline struct rn_channel *rn_channel_of(struct rn_slot *slot)
{
	return container_of(slot, struct rn_channel, slot);
}

static inline void rn_channel_owe(struct rn_channel *channel, enum rn_frame_type type)
{
	channel->due |= BIT(type) & ~channel->sent;
	rn_trunk_want_turn(&channel->slot);
}

/* channel.c */
bool rn_terms_valid(const struct rn_terms *terms);
struct rn_channel *rn_channel_create(struct rn_owner *owner, gfp_t gfp);
void rn_channel_start(struct rn_channel *channel);
void rn_channel_end(struct rn_channel *channel, int err, const void *data, u32 len);
void rn_channel_abort(struct rn_channel *channel, int err);
void rn_channel_settle(struct rn_channel *channel);

/* receive.c, send.c and server.c */
int rn_channel_receive(struct rn_slot *slot, const struct rn_frame *frame, u32 after);
bool rn_channel_emit(struct rn_slot *slot);
int rn_server_open(struct rn_trunk *trunk, const struct rn_frame *frame);

#endif
