// SPDX-License-Identifier: MIT
/* Barrier, allgather, broadcast and share. A wait that ran out is taken up by the next call. */
#include <stdlib.h>

#include "mesh.h"

/* Its event, or the end, has been read some other way. */
void rn_mesh_collected(struct rn_mesh *mesh)
{
	if (mesh)
		mesh->entered = false;
}

/* In @call, a barrier has no sender. */
#define BARRIER (RDMANODE_NO_RANK - 1)

static int enter(struct rdmanode *object, struct rdmanode_cmd_collect call)
{
	struct rn_mesh *mesh = object->mesh;
	int err;

	if (mesh->entered)
		return mesh->call.from == call.from && mesh->call.len == call.len ? 0 : -EBUSY;
	call.timeout_ms = mesh->deadline_ms;
	if (call.from == BARRIER)
		err = rn_command(object, RDMANODE_CMD_BARRIER,
				 &(struct rdmanode_cmd_timed){ .timeout_ms = call.timeout_ms });
	else
		err = rn_command(object, RDMANODE_CMD_COLLECT, &call);
	mesh->entered = !err;
	mesh->call = call;
	return err;
}

static int collect(struct rdmanode *mesh, uint32_t from, const void *data, size_t len, void *result,
		   int timeout_ms)
{
	struct rdmanode_cmd_collect call = { .from = from,
					     .len = rn_len32(len),
					     .data = (uintptr_t)data };
	struct rdmanode_cmd_wait wait = {
		.timeout_ms = timeout_ms,
		.types = RDMANODE_TYPE(from == BARRIER ? RDMANODE_BARRIER : RDMANODE_COLLECTED),
		.keep = RDMANODE_TYPE(RDMANODE_END),
		.rank = RDMANODE_NO_RANK,
		.size = call.len * (from == RDMANODE_NO_RANK ? rdmanode_size(mesh) : 1),
		.body = (uintptr_t)result,
	};
	int err = mesh->mesh ? enter(mesh, call) : -EBADFD;

	/* Its event is the loop's to read. */
	if (!err && !timeout_ms && mesh->watch && !mesh->failure)
		return -EAGAIN;
	err = err ?: rn_wait(mesh, &wait);
	if (err)
		return err;
	mesh->mesh->entered = false;
	return wait.record.type == RDMANODE_END ? rn_why_ended(mesh) ?: -EPIPE : 0;
}

int rdmanode_barrier(struct rdmanode *mesh, int timeout_ms)
{
	return collect(mesh, BARRIER, NULL, 0, NULL, timeout_ms);
}

int rdmanode_allgather(struct rdmanode *mesh, const void *mine, size_t len, void *all,
		       int timeout_ms)
{
	return collect(mesh, RDMANODE_NO_RANK, mine, len, all, timeout_ms);
}

int rdmanode_broadcast(struct rdmanode *mesh, uint32_t from, void *buffer, size_t len,
		       int timeout_ms)
{
	return from < BARRIER ? collect(mesh, from, buffer, len, buffer, timeout_ms) : -EINVAL;
}

int rdmanode_share(struct rdmanode *mesh, const struct rdmanode_region *region,
		   struct rdmanode_remote *all, int timeout_ms)
{
	uint8_t mine[RDMANODE_REMOTE_SIZE], (*encoded)[RDMANODE_REMOTE_SIZE];
	int err;

	if (!mesh->mesh)
		return -EBADFD;
	encoded = calloc(mesh->mesh->size, sizeof(*encoded));
	if (!encoded)
		return -ENOMEM;
	rdmanode_remote_encode(mine, region ? rdmanode_remote(region) : (struct rdmanode_remote){});
	err = rdmanode_allgather(mesh, mine, sizeof(mine), encoded, timeout_ms);
	for (uint32_t rank = 0; !err && rank < mesh->mesh->size; rank++)
		err = rdmanode_remote_decode(&all[rank], encoded[rank], sizeof(*encoded));
	free(encoded);
	return err;
}
