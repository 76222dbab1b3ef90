/* SPDX-License-Identifier: GPL-2.0-only */
/* Opens a channel again and again, until its server has started or the deadline has passed. */
#ifndef RN_SEEKER_H
#define RN_SEEKER_H

#include "channel/channel.h"
#include "queue/object.h"

struct rn_seeker *rn_seeker_create(struct rn_object *object, const struct rn_open_args *args);
void rn_seeker_start(struct rn_seeker *seeker);
bool rn_seeker_retries(struct rn_seeker *seeker, struct rdmanode_status *status);
struct rn_channel *rn_seeker_stop(struct rn_seeker *seeker);
void rn_seeker_free(struct rn_seeker *seeker);

#endif
