// SPDX-License-Identifier: GPL-2.0-only
#include <linux/slab.h>
#include <linux/string.h>

#include "queue/object.h"

static const struct rn_object_ops blank = { .kind = RDMANODE_BLANK };

struct rn_object *rn_object_create(struct rn_owner *owner, gfp_t gfp)
{
	struct rn_object *object = rn_owner_zalloc(owner, sizeof(*object), gfp);

	if (!object)
		return NULL;
	if (rn_queue_init(&object->queue, owner, gfp)) {
		kfree(object);
		return NULL;
	}
	mutex_init(&object->lock);
	object->owner = rn_owner_get(owner);
	object->ops = &blank;
	return object;
}

/* For an object that nothing else knows of. It does not sleep. */
void rn_object_free(struct rn_object *object)
{
	rn_queue_destroy(&object->queue);
	rn_owner_put(object->owner);
	kfree(object);
}

/* For one that nothing else knows of, whose state has been freed. */
void rn_object_blank(struct rn_object *object)
{
	rn_object_become(object, &blank, NULL);
}

void rn_object_release(struct rn_object *object)
{
	if (object->ops->release)
		object->ops->release(object);
	rn_object_free(object);
}

/* Copies the bytes that a command points to. kfree() frees them. */
void *rn_copy_data(u64 address, u32 len, u32 limit)
{
	if (len > limit)
		return ERR_PTR(-EMSGSIZE);
	return len ? memdup_user(u64_to_user_ptr(address), len) : ZERO_SIZE_PTR;
}
