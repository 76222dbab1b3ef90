// SPDX-License-Identifier: MIT
/* A mesh as an object: its ranks and rails, its sub-meshes and the way out. */
#include <sched.h>
#include <search.h>
#include <stdlib.h>

#include "mesh.h"

#define DEADLINE_MS (30 * 60 * 1000)
/* One yield does not let all the others run. */
#define YIELDS 8
#define FNV_BASIS 0xcbf29ce484222325
#define FNV_PRIME 0x100000001b3

/* For a descriptor that is a mesh already. */
int rn_mesh_attach(struct rdmanode *object, const struct rdmanode_options *options)
{
	struct rdmanode_cmd_member args = { .rank = RDMANODE_NO_RANK };
	int err = rn_command(object, RDMANODE_CMD_MEMBER, &args);

	if (err)
		return err;
	object->mesh = calloc(1, sizeof(*object->mesh));
	if (!object->mesh)
		return -ENOMEM;
	object->mesh->fd = object->fd;
	object->mesh->rank = args.rank;
	object->mesh->size = args.size;
	object->mesh->lazy = options->flags & RDMANODE_LAZY;
	object->mesh->deadline_ms = options->barrier_timeout_ms ?: DEADLINE_MS;
	pthread_rwlock_init(&object->mesh->lock, NULL);
	return rn_devices_share(NULL, &object->devices);
}

/* Once its last connection is closed too. */
void rn_mesh_free(struct rn_mesh *mesh)
{
	if (!mesh)
		return;
	pthread_rwlock_destroy(&mesh->lock);
	tdestroy(mesh->sublists, free);
	free(mesh);
}

int rn_mesh_create(struct rdmanode **mesh, uint32_t rank, uint32_t size,
		   const struct rdmanode_options *options)
{
	if (!size || size > RDMANODE_MAX_RANKS)
		return rn_fail(options->result, -ERANGE, "the size is %u; it must be from 1 to %u",
			       size, RDMANODE_MAX_RANKS);
	if (rank >= size)
		return rn_fail(options->result, -ERANGE, "rank %u is out of range: the size is %u",
			       rank, size);
	return rn_check_terms(options) ?: rn_create(mesh, RDMANODE_MESH, options);
}

/* A flush, once ranks that share this CPU have had the chance to add their frames to it. */
int rn_flush_last(struct rdmanode *object, int patience_ms)
{
	struct rn_deadline deadline = rn_deadline(patience_ms);

	for (int i = 0; i < YIELDS && rn_left(&deadline); i++)
		sched_yield();
	return rdmanode_flush(object);
}

static int choose_rail(struct rdmanode_addr *rail, const char *word,
		       const struct rdmanode_addr *root, struct rdmanode_result *result)
{
	struct rn_addresses own;
	int err = rn_local_addresses(&own, word, RN_HOST, result);

	if (!err && (!root || rn_source_for(rail, &own, root)))
		*rail = own.addr[0];
	return err;
}

/* Returns how many the program or the user has chosen, of @root's family if there is a choice. */
int rn_choose_rails(struct rdmanode_addr *rails, const struct rdmanode_addr *root,
		    const struct rdmanode_options *options)
{
	const char *text = options->address ?: secure_getenv("RDMANODE_ADDRESS");
	int count = 0, err = 0;
	char word[RN_WORD_SIZE];

	for (const char *rest = text ?: ""; !err && rn_next_word(&rest, word);) {
		if (count == RDMANODE_MAX_RAILS)
			err = rn_fail(options->result, -ERANGE, "'%s' has more than %u rails", text,
				      RDMANODE_MAX_RAILS);
		else
			err = choose_rail(&rails[count++], word, root, options->result);
	}
	return err ?: count;
}

uint32_t rdmanode_rank(const struct rdmanode *mesh)
{
	return mesh->mesh ? mesh->mesh->rank : RDMANODE_NO_RANK;
}

uint32_t rdmanode_size(const struct rdmanode *mesh)
{
	return mesh->mesh ? mesh->mesh->size : 0;
}

int rdmanode_rails(struct rdmanode *mesh, uint32_t rank, struct rdmanode_addr *rails)
{
	struct rdmanode_cmd_member args = { .rank = rank };
	int count = 0, err = rn_command(mesh, RDMANODE_CMD_MEMBER, &args);

	for (; count < RDMANODE_MAX_RAILS && !rn_is_unset(&args.rails[count]); count++)
		rails[count] = args.rails[count];
	return err ?: count;
}

/* Fills in the device and port of one of this rank's rails. */
int rn_own_rail(const struct rdmanode *mesh, uint32_t rail, struct rdmanode_cmd_member *own)
{
	*own = (struct rdmanode_cmd_member){
		.flags = RDMANODE_MEMBER_DEVICE,
		.rank = RDMANODE_NO_RANK,
		.rail = rail,
	};
	return rn_command((struct rdmanode *)mesh, RDMANODE_CMD_MEMBER, own);
}

struct ibv_pd *rdmanode_rail_pd(const struct rdmanode *mesh, uint32_t rail)
{
	struct rdmanode_cmd_member own;
	struct ibv_pd *pd = NULL;
	int err = rn_own_rail(mesh, rail, &own);

	errno = -(err ?: rn_devices_pd(mesh->devices, own.device, &pd));
	return pd;
}

static int compare_sublists(const void *left, const void *right)
{
	const struct rn_sublist *a = left, *b = right;

	return (a->hash > b->hash) - (a->hash < b->hash);
}

/* All on a list make its sub-meshes in one order, whatever others each of them makes. */
static struct rn_sublist *find_sublist(struct rn_mesh *mesh, const uint32_t *ranks, size_t count)
{
	struct rn_sublist *fresh = calloc(1, sizeof(*fresh)), **found;

	if (!fresh)
		return NULL;
	fresh->hash = FNV_BASIS;
	for (size_t i = 0; i < count * sizeof(*ranks); i++)
		fresh->hash = (fresh->hash ^ ((const uint8_t *)ranks)[i]) * FNV_PRIME;
	found = tsearch(fresh, &mesh->sublists, compare_sublists);
	if (!found || *found != fresh)
		free(fresh);
	return found ? *found : NULL;
}

/* Returns its descriptor. */
static int start_submesh(struct rdmanode *mesh, const uint32_t *ranks, size_t count,
			 const struct rdmanode_options *options, int timeout_ms)
{
	struct rdmanode_cmd_submesh args = {
		.flags = RDMANODE_FD_NONBLOCK |
			 (options->flags & RDMANODE_LAZY ? RDMANODE_MESH_LAZY : 0),
		.timeout_ms = timeout_ms,
		.count = rn_len32(count),
		.ranks = (uintptr_t)ranks,
	};
	struct rn_sublist *sublist = find_sublist(mesh->mesh, ranks, count);
	int fd;

	if (!sublist)
		return -ENOMEM;
	args.serial = sublist->count;
	fd = rn_command(mesh, RDMANODE_CMD_SUBMESH, &args);
	sublist->count += fd >= 0;
	if (fd == -ENODATA)
		return rn_fail(options->result, fd, "the list lacks this rank, %u",
			       mesh->mesh->rank);
	if (fd == -EEXIST)
		return rn_fail(options->result, fd, "the list has a rank twice");
	if (fd == -ERANGE)
		return rn_fail(options->result, fd, "the list must have ranks below %u, each once",
			       mesh->mesh->size);
	return fd;
}

int rdmanode_submesh(struct rdmanode **submesh, struct rdmanode *mesh, const uint32_t *ranks,
		     size_t count, const struct rdmanode_options *options, int timeout_ms)
{
	struct rn_sublist *sublist;
	int fd, err;

	*submesh = NULL;
	options = rn_options(options);
	fd = mesh->mesh ? start_submesh(mesh, ranks, count, options, timeout_ms) : -EBADFD;
	err = fd < 0 ? fd : rn_wrap(submesh, fd, RDMANODE_MESH, options);
	/* Regions that were registered for the whole serve here too. */
	if (!err && !options->node)
		err = rn_devices_share(&(*submesh)->devices, &mesh->devices);
	err = err ?: rn_mesh_attach(*submesh, options);
	if (!err && !(*submesh)->nonblocking)
		err = rn_await(*submesh, RDMANODE_ESTABLISHED, options->result);
	/* The next attempt must meet a rank that comes late for this one. */
	sublist = err == -ETIMEDOUT && mesh->mesh ? find_sublist(mesh->mesh, ranks, count) : NULL;
	if (sublist)
		sublist->count--;
	return rn_finish(submesh, err, options);
}

int rdmanode_leave(struct rdmanode *mesh)
{
	int err = rn_command(mesh, RDMANODE_CMD_LEAVE, &(struct rdmanode_cmd_plain){});

	if (!err)
		rn_mesh_stop(mesh->mesh);
	return err;
}
