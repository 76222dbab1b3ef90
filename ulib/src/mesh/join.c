// SPDX-License-Identifier: MIT
/* The way into a mesh by its root. */
#include <netinet/in.h>
#include <stdlib.h>

#include "mesh.h"

static int start_join(struct rdmanode **mesh, const struct rdmanode_addr *root, void *context,
		      const struct rdmanode_options *options, int timeout_ms)
{
	struct rdmanode_cmd_join *args = context;
	int chosen = rn_choose_rails(args->rails, root, options), err;

	if (chosen < 0)
		return chosen;
	args->flags &= ~RDMANODE_MESH_FIND_RAILS;
	args->flags |= chosen ? 0 : RDMANODE_MESH_FIND_RAILS;
	args->root = *root;
	args->timeout_ms = timeout_ms;
	err = rn_mesh_create(mesh, args->rank, args->size, options);
	err = err ?: rn_command(*mesh, RDMANODE_CMD_JOIN, args);
	if (!err && args->flags & RDMANODE_CMD_MORE)
		err = rn_flush_last(*mesh, RN_BRIEF_PATIENCE_MS);
	return err ?: rn_mesh_attach(*mesh, options);
}

static int set_secret(struct rdmanode_cmd_join *args, const struct rdmanode_job *job, char *found,
		      struct rdmanode_result *result)
{
	ssize_t len = job->secret ? (ssize_t)job->secret_len : rn_find_secret(found, result);

	if (!job->secret && len < 0)
		return (int)len;
	if (len < 1 || len > RDMANODE_MAX_SECRET)
		return rn_fail(result, -ENOKEY, "the secret must have from 1 to %u bytes",
			       RDMANODE_MAX_SECRET);
	args->secret = (uintptr_t)(job->secret ?: found);
	args->secret_len = len;
	return 0;
}

/* Whether it is this host's, and of no use for RDMA. */
static bool lacks_device(const struct rdmanode_addr *addr)
{
	struct rdmanode_limits limits;

	return !rn_limits_at(addr, &limits) && limits.device == RDMANODE_NO_DEVICE;
}

/* Those of this host's addresses that have no device come last. */
static int find_root(struct rn_addresses *found, const char *root, struct rdmanode_result *result)
{
	const char *rest = root ?: "";
	char word[RN_WORD_SIZE];
	struct rn_addresses more;
	int err = 0;

	found->count = 0;
	while (!err && rn_next_word(&rest, word)) {
		err = rn_lookup(&more, word, RN_HOST, result);
		for (int i = 0; !err && i < more.count && found->count < RN_MAX_ADDRESSES; i++)
			found->addr[found->count++] = more.addr[i];
	}
	if (!err && !found->count)
		return rn_fail(result, -EINVAL, "the root is missing");
	for (int left = found->count - 1; !err && left && lacks_device(found->addr); left--) {
		more.addr[0] = found->addr[0];
		memmove(found->addr, found->addr + 1, (found->count - 1) * sizeof(*found->addr));
		found->addr[found->count - 1] = more.addr[0];
	}
	return err;
}

/* The module waits at one address. Of several, this finds one where a host answers, if it can. */
static int reach_root(struct rdmanode **mesh, const struct rn_addresses *found,
		      struct rdmanode_cmd_join *args, const struct rdmanode_options *options,
		      int timeout_ms)
{
	struct rn_deadline deadline = rn_deadline(timeout_ms);
	bool several = found->count > 1 && !(options->flags & RDMANODE_NONBLOCK);
	int err;

	args->flags |= several ? RDMANODE_MESH_ELSEWHERE : 0;
	err = rn_reach(mesh, found, start_join, args, RDMANODE_ESTABLISHED, options, timeout_ms);
	if (!several || !rn_try_next_address(err) || rn_got_through(*mesh))
		return err;
	/* The root's host may be down for now. */
	args->flags &= ~RDMANODE_MESH_ELSEWHERE;
	return rn_reach(mesh, found, start_join, args, RDMANODE_ESTABLISHED, options,
			rn_left(&deadline));
}

static void explain_root(struct rdmanode *mesh, int err, const struct rdmanode_job *job,
			 const struct rdmanode_addr *root, struct rdmanode_result *result)
{
	char text[RDMANODE_ADDR_TEXT];

	if (result->text[0])
		return;
	if (err == -EADDRNOTAVAIL && !job->rank) {
		rn_fail(result, err, "rank 0 must run on the root, and this host is not '%s'",
			job->root);
		return;
	}
	rdmanode_explain(mesh, err, result);
	if (result->status.phase != RDMANODE_PHASE_JOIN)
		return;
	if (job->rank ? err == -ENODEV : err == -ETIMEDOUT && lacks_device(root))
		rn_append(result, "; the root '%s' is %s, which is not an RDMA address", job->root,
			  rdmanode_addr_text(root, text));
}

static int join(struct rdmanode **mesh, const struct rdmanode_job *job,
		const struct rdmanode_options *options, int timeout_ms)
{
	char secret[RN_SECRET_ROOM];
	struct rdmanode_cmd_join args = {
		.flags = options->flags & RDMANODE_LAZY ? RDMANODE_MESH_LAZY : 0,
		.rank = job->rank,
		.size = job->size,
		.generation = job->generation,
		.max_message = options->max_message,
	};
	struct rn_addresses found;
	int err = rn_name(&args.job, job->name, options->result);

	if (job->rank && !(options->flags & RDMANODE_NONBLOCK))
		args.flags |= RDMANODE_CMD_MORE;
	err = err ?: find_root(&found, job->root, options->result);
	err = err ?: set_secret(&args, job, secret, options->result);
	err = err ?: reach_root(mesh, &found, &args, options, timeout_ms);
	explicit_bzero(secret, sizeof(secret));
	if (err && options->result)
		explain_root(*mesh, err, job, &args.root, options->result);
	return err;
}

int rdmanode_join(struct rdmanode **mesh, const struct rdmanode_job *job,
		  const struct rdmanode_options *options, int timeout_ms)
{
	struct rdmanode_job *launched = NULL;
	int err;

	*mesh = NULL;
	options = rn_options(options);
	err = job ? 0 : rdmanode_job_from_env(&launched, options->result);
	if (job || launched)
		err = join(mesh, job ?: launched, options, timeout_ms);
	free(launched);
	return rn_finish(mesh, err, options);
}
