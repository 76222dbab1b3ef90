// SPDX-License-Identifier: GPL-2.0-only

#include "queue/bundle.h"

/* The caller fills in all of the run, padding too. */
struct rn_record *rn_bundle_create(const struct rn_owner *owner, const struct rn_run *run,
				   gfp_t gfp)
{
	struct rn_record *bundle =
		rn_record_create(owner, RDMANODE_MESSAGE, run->size - sizeof(bundle->head), gfp);

	if (bundle)
		bundle->run = *run;
	return bundle;
}

/* Copies each message into a record of its own, numbered on from the bundle; or none. */
int rn_bundle_split(struct rn_record *bundle, struct list_head *messages)
{
	for (u32 i = 0, offset = 0; i < bundle->run.count; i++) {
		const struct rdmanode_record *head = rn_bundle_at(bundle, offset);
		struct rn_record *message =
			rn_record_create(bundle->owner, RDMANODE_MESSAGE, head->len, GFP_ATOMIC);

		if (!message) {
			rn_record_free_all(messages);
			return -ENOMEM;
		}
		rn_record_put(message, 0, head + 1, head->len);
		message->serial = bundle->serial + i;
		list_add_tail(&message->node, messages);
		offset += RDMANODE_RECORD_SIZE(head->len);
	}
	return 0;
}
