// SPDX-License-Identifier: MIT
/* The two ways into a mesh, its barrier and the way out. */
#include "internal.h"

static int create(struct rdmanode **mesh, uint32_t rank, uint32_t size,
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

static int start_join(struct rdmanode **mesh, const struct rdmanode_addr *root, void *context,
		      const struct rdmanode_options *options, int timeout_ms)
{
	struct rdmanode_cmd_join *args = context;

	args->root = *root;
	args->timeout_ms = timeout_ms;
	return create(mesh, args->rank, args->size, options) ?:
		       rn_command(*mesh, RDMANODE_CMD_JOIN, args);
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

int rdmanode_join(struct rdmanode **mesh, const struct rdmanode_job *job,
		  const struct rdmanode_options *options, int timeout_ms)
{
	char secret[RDMANODE_MAX_SECRET + 1];
	struct rdmanode_cmd_join args = {};
	struct rn_addresses found;
	int err;

	*mesh = NULL;
	options = rn_options(options);
	if (!job)
		return rn_fail(options->result, -EINVAL, "no job was given");
	args.rank = job->rank;
	args.size = job->size;
	args.generation = job->generation;
	args.max_message = options->max_message;
	err = rn_name(&args.job, job->name, options->result);
	err = err ?: rn_lookup(&found, job->root, RN_HOST, options->result);
	err = err ?: set_secret(&args, job, secret, options->result);
	err = err   ?:
		      rn_reach(mesh, &found, start_join, &args, RDMANODE_ESTABLISHED, options,
			       timeout_ms);
	explicit_bzero(secret, sizeof(secret));
	if (err == -EADDRNOTAVAIL && !job->rank)
		rn_fail(options->result, err,
			"rank 0 must run on the root, and this host is not '%s'", job->root);
	return rn_finish(mesh, err, options);
}

int rdmanode_endpoint(struct rdmanode **mesh, uint32_t rank, uint32_t size,
		      struct rdmanode_endpoint *endpoint, const struct rdmanode_options *options)
{
	struct rdmanode_cmd_endpoint args = { .rank = rank, .size = size };
	/* Without an RDMA device the wildcard stays, which means this host alone. */
	struct rn_addresses found = {};
	int err = 0;

	*mesh = NULL;
	options = rn_options(options);
	err = rn_local_addresses(&found, options->address, RN_HOST, options->result);
	if (!err && found.count && (options->address || !found.addr->scope))
		args.local = found.addr[0];
	args.max_message = options->max_message;
	err = err ?: create(mesh, rank, size, options);
	err = err ?: rn_command(*mesh, RDMANODE_CMD_ENDPOINT, &args);
	*endpoint = args.endpoint;
	return rn_finish(mesh, err, options);
}

static const char *fault_of_rank(int err)
{
	switch (err) {
	case -ENODATA:
		return "is missing";
	case -EEXIST:
		return "is duplicated";
	case -ERANGE:
		return "is out of range";
	case -EDOM:
		return "was made for a mesh of another size";
	case -ESTALE:
		return "is not the endpoint that this mesh made";
	case -EADDRNOTAVAIL:
		return "cannot be reached: only one of it and this rank has an RDMA address";
	default:
		return NULL;
	}
}

int rdmanode_gather(struct rdmanode *mesh, const struct rdmanode_endpoint *endpoints, size_t count,
		    struct rdmanode_result *result)
{
	struct rdmanode_cmd_gather args = { .count = rn_len32(count),
					    .endpoints = (uintptr_t)endpoints };
	int err = rn_command(mesh, RDMANODE_CMD_GATHER, &args);

	if (!err || !result)
		return err;
	if (fault_of_rank(err)) {
		rn_fail(result, err, "rank %u %s", args.culprit, fault_of_rank(err));
		result->status.rank = args.culprit;
	} else if (err == -EBADMSG || err == -EPROTONOSUPPORT) {
		rn_fail(result, err, "the endpoint at index %u is %s", args.culprit,
			err == -EBADMSG ? "damaged" : "from another version of rdmanode");
	} else {
		rdmanode_explain(mesh, err, result);
	}
	result->status.phase = RDMANODE_PHASE_GATHER;
	return err;
}

int rdmanode_handshake(struct rdmanode *mesh, int timeout_ms)
{
	struct rdmanode_cmd_timed args = { .timeout_ms = timeout_ms };
	int err = rn_command(mesh, RDMANODE_CMD_HANDSHAKE, &args);

	return err || mesh->nonblocking ? err : rn_await(mesh, RDMANODE_ESTABLISHED, NULL);
}

int rdmanode_barrier(struct rdmanode *mesh, int timeout_ms)
{
	struct rdmanode_cmd_timed args = { .timeout_ms = mesh->barrier_timeout_ms };
	struct rdmanode_cmd_wait wait = {
		.timeout_ms = timeout_ms,
		.types = RDMANODE_TYPE(RDMANODE_BARRIER),
		.keep = RDMANODE_TYPE(RDMANODE_END),
		.rank = RDMANODE_NO_RANK,
	};
	int err = mesh->in_barrier ? 0 : rn_command(mesh, RDMANODE_CMD_BARRIER, &args);

	if (err)
		return err;
	mesh->in_barrier = true;
	err = rn_wait(mesh, &wait);
	if (err)
		return err;
	mesh->in_barrier = false;
	return wait.record.type == RDMANODE_BARRIER ? 0 : rn_why_ended(mesh) ?: -EPIPE;
}

int rdmanode_leave(struct rdmanode *mesh)
{
	return rn_command(mesh, RDMANODE_CMD_LEAVE, &(struct rdmanode_cmd_plain){});
}
