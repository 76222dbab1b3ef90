/* SPDX-License-Identifier: GPL-2.0-only */
/* The direct connections of one channel, as the channel's descriptor sees them. */
#ifndef RN_HUB_H
#define RN_HUB_H

#include "channel/channel.h"
#include "queue/backlog.h"

/* The host has one @ref, and each connection another. */
struct rn_hub {
	struct kref ref;
	struct rn_owner *owner;
	struct rn_channel *channel; /* holds a reference once it is set */

	const struct rn_link_path *path; /* from then on too */
	struct rn_link_path *own_path; /* if it is not the trunk's */
	struct rdmanode_addr far; /* where the fallback dials; loopback means this end's address */

	struct rn_backlog backlog;
	bool takes; /* the peer may ask */
	bool paired; /* each request is awaited; see pair.c */

	spinlock_t lock; /* guards the rest */
	struct xarray asked; /* by this end */
	struct xarray answered;
	u32 next_id;
	u32 arriving; /* requests that are not yet in the backlog */
	int err; /* the channel has ended */
	struct xarray early; /* if paired: requests that are not yet awaited */
	struct rdmanode_status blame; /* and whom an end names */
};

struct rn_hub *rn_hub_create(struct rn_object *host, bool takes, gfp_t gfp);
void rn_hub_set_channel(struct rn_hub *hub, struct rn_channel *channel);
void rn_hub_put(struct rn_hub *hub);
void rn_hub_release(struct rn_hub *hub);

/* From the channel's callbacks. @hub may be NULL. */
int rn_hub_signal(struct rn_hub *hub, struct rn_channel *channel, const void *body, u32 len);
void rn_hub_end(struct rn_hub *hub, int err);

int rn_direct_ask(struct rn_hub *hub, struct rn_object *object,
		  const struct rdmanode_tuning *tuning);

/* pair.c */
struct rn_hub *rn_pair_hub(struct rn_object *host, const struct rdmanode_status *peer);
int rn_pair_start(struct rn_hub *hub, struct rn_channel *channel, const struct rn_link_path *path);
void rn_pair_end(struct rn_hub *hub, const struct rdmanode_status *why);
int rn_pair_connect(struct rn_hub *hub, struct rn_object *object, bool asker,
		    const struct rn_cm_path *device, const struct rdmanode_cmd_pair *args);

#endif
