// SPDX-License-Identifier: MIT
/* The tie between a mesh and its connections, which may belong to other threads. */
#include <poll.h>
#include <stdlib.h>

#include "mesh.h"

/* The connection has offered its QP. */
int rn_pairing_tie(struct rdmanode *object, struct rdmanode *mesh)
{
	struct rn_pairing *pairing = calloc(1, sizeof(*pairing));

	if (!pairing)
		return -ENOMEM;
	pairing->qp = object->connection->qp;
	object->connection->pairing = pairing;
	object->parent = mesh;
	__atomic_add_fetch(&mesh->children, 1, __ATOMIC_RELAXED);
	pthread_rwlock_wrlock(&mesh->mesh->lock);
	if (mesh->mesh->fd < 0)
		rn_qp_stop(pairing->qp);
	LIST_INSERT_HEAD(&mesh->mesh->pairings, pairing, node);
	pthread_rwlock_unlock(&mesh->mesh->lock);
	return 0;
}

/* Before anyone hears that the mesh has ended, no rank may have a way into our memory. */
void rn_mesh_stop(struct rn_mesh *mesh)
{
	struct rn_pairing *pairing;

	if (!mesh)
		return;
	pthread_rwlock_wrlock(&mesh->lock);
	mesh->fd = -1;
	LIST_FOREACH(pairing, &mesh->pairings, node)
	{
		if (pairing->qp)
			rn_qp_stop(pairing->qp);
		pairing->qp = NULL;
	}
	pthread_rwlock_unlock(&mesh->lock);
}

/* An event from before the mesh's end must not start a QP after it. The connection's end follows. */
int rn_pairing_apply_step(struct rdmanode *object, uint32_t index)
{
	struct rn_mesh *mesh = object->parent->mesh;
	int err;

	if (index >= object->connection->nr_steps)
		return 0;
	pthread_rwlock_rdlock(&mesh->lock);
	err = mesh->fd < 0 ? 0 : rn_qp_apply_step(object->connection, index);
	pthread_rwlock_unlock(&mesh->lock);
	return err;
}

/* The end of a connection may be the first that the program hears of its mesh's. */
void rn_pairing_stop(struct rdmanode *object)
{
	struct rn_mesh *mesh = object->parent->mesh;
	bool ended;

	pthread_rwlock_rdlock(&mesh->lock);
	ended = poll(&(struct pollfd){ .fd = mesh->fd }, 1, 0) > 0;
	pthread_rwlock_unlock(&mesh->lock);
	if (ended)
		rn_mesh_stop(mesh);
}

void rn_pairing_free(struct rdmanode *object)
{
	struct rn_pairing *pairing = object->connection->pairing;
	struct rn_mesh *mesh = object->parent->mesh;

	pthread_rwlock_wrlock(&mesh->lock);
	LIST_REMOVE(pairing, node);
	pthread_rwlock_unlock(&mesh->lock);
	free(pairing);
}
