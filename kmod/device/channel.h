/* SPDX-License-Identifier: GPL-2.0-only */
/* A channel as a descriptor. */
#ifndef RN_CHANNEL_OBJECT_H
#define RN_CHANNEL_OBJECT_H

#include "queue/object.h"

int rn_channel_object_open(struct rn_object *object, union rn_cmd *cmd);
int rn_channel_object_accept(struct rn_object *object, union rn_cmd *cmd);
int rn_channel_object_reject(struct rn_object *object, union rn_cmd *cmd);
int rn_channel_object_shutdown(struct rn_object *object, union rn_cmd *cmd);
int rn_channel_object_direct(struct rn_object *object, struct rn_object *made, union rn_cmd *cmd);
int rn_channel_object_flush(struct rn_object *object, union rn_cmd *cmd);
int rn_channel_object_terms(struct rn_object *object, union rn_cmd *cmd);
int rn_channel_object_stream(struct rn_object *object, union rn_cmd *cmd);

struct rn_object *rn_channel_object_request(struct rn_channel *channel, bool takes_direct,
					    const void *data, u32 len);
void rn_channel_object_discard(struct rn_object *object);

#endif
