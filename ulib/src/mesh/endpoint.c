// SPDX-License-Identifier: MIT
/* The way into a mesh by endpoints that the program passes round. */
#include "mesh.h"

/* Without an RDMA device the wildcard stays, which means this host alone. */
static int choose_rails(struct rdmanode_cmd_endpoint *args, const struct rdmanode_options *options)
{
	int err = rn_choose_rails(args->rails, NULL, options);
	struct rn_addresses found;

	if (err)
		return err < 0 ? err : 0;
	args->flags = RDMANODE_MESH_FIND_RAILS;
	err = rn_local_addresses(&found, NULL, RN_HOST, options->result);
	if (!err && found.count && !found.addr->scope)
		args->rails[0] = found.addr[0];
	return err;
}

int rdmanode_endpoint(struct rdmanode **mesh, uint32_t rank, uint32_t size,
		      struct rdmanode_endpoint *endpoint, const struct rdmanode_options *options)
{
	struct rdmanode_cmd_endpoint args = { .rank = rank, .size = size };
	int err;

	*mesh = NULL;
	options = rn_options(options);
	args.max_message = options->max_message;
	err = choose_rails(&args, options) ?: rn_mesh_create(mesh, rank, size, options);
	err = err ?: rn_command(*mesh, RDMANODE_CMD_ENDPOINT, &args);
	*endpoint = args.endpoint;
	return rn_finish(mesh, err ?: rn_mesh_attach(*mesh, options), options);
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
	struct rdmanode_cmd_timed args = {
		.flags = mesh->mesh && mesh->mesh->lazy ? RDMANODE_MESH_LAZY : 0,
		.timeout_ms = timeout_ms,
	};
	int err = rn_command(mesh, RDMANODE_CMD_HANDSHAKE, &args);

	return err || mesh->nonblocking ? err : rn_await(mesh, RDMANODE_ESTABLISHED, NULL);
}
