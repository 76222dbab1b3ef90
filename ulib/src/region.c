// SPDX-License-Identifier: MIT
/* Registered memory, and how a peer is told of it. */
#include <endian.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "verbs.h"

/* "RNR", and the format's version. */
#define REMOTE_MAGIC 0x01524e52

struct encoding {
	__le32 magic;
	__le32 key;
	__le64 address;
	__le64 len;
};

_Static_assert(sizeof(struct encoding) == RDMANODE_REMOTE_SIZE, "the size is public");

static void close_region(struct rn_handle *handle)
{
	struct rdmanode_region *region = (struct rdmanode_region *)handle;

	if (region->own)
		ibv_dereg_mr(region->mr);
	free(region);
}

/* The kernel says ENOMEM for the limit, and EPERM if the limit is zero. */
static int register_errno(void)
{
	int err = rn_verbs_errno();
	struct rlimit limit;

	if ((err == -ENOMEM || err == -EPERM) && !getrlimit(RLIMIT_MEMLOCK, &limit) &&
	    limit.rlim_cur != RLIM_INFINITY)
		return -EMLINK;
	return err;
}

static int verbs_access(const struct ibv_pd *pd, size_t len, unsigned int access)
{
	if (!pd || !len || access >= 2 * RDMANODE_READ_ONLY ||
	    (access & RDMANODE_READ_ONLY &&
	     access & (RDMANODE_REMOTE_WRITE | RDMANODE_REMOTE_ATOMIC)))
		return -EINVAL;
	return (access & RDMANODE_READ_ONLY ? 0 : IBV_ACCESS_LOCAL_WRITE) |
	       (access & RDMANODE_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0) |
	       (access & RDMANODE_REMOTE_READ ? IBV_ACCESS_REMOTE_READ : 0) |
	       (access & RDMANODE_REMOTE_ATOMIC ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

int rdmanode_wrap_mr(struct rdmanode_region **region, struct ibv_mr *mr)
{
	*region = mr ? malloc(sizeof(**region)) : NULL;
	if (!*region)
		return mr ? -ENOMEM : -EINVAL;
	**region = (struct rdmanode_region){ .handle.close = close_region,
					     .mr = mr,
					     .address = (uintptr_t)mr->addr };
	return 0;
}

static int own_mr(struct rdmanode_region **region, struct ibv_mr *mr, uint64_t address)
{
	int err = mr ? rdmanode_wrap_mr(region, mr) : register_errno();

	if (!err && *region) {
		(*region)->own = true;
		(*region)->address = address;
	} else if (mr) {
		ibv_dereg_mr(mr);
	}
	return err;
}

int rdmanode_register(struct rdmanode_region **region, struct ibv_pd *pd, void *memory, size_t len,
		      unsigned int access)
{
	int flags = verbs_access(pd, len, access);

	*region = NULL;
	return flags < 0 ? flags :
			   own_mr(region, ibv_reg_mr(pd, memory, len, flags), (uintptr_t)memory);
}

int rdmanode_register_dmabuf(struct rdmanode_region **region, struct ibv_pd *pd, int fd,
			     uint64_t offset, size_t len, unsigned int access)
{
	int flags = verbs_access(pd, len, access);

	*region = NULL;
	return flags < 0 ? flags :
			   own_mr(region, ibv_reg_dmabuf_mr(pd, offset, len, offset, fd, flags),
				  offset);
}

struct ibv_mr *rdmanode_mr(const struct rdmanode_region *region)
{
	return region->mr;
}

struct rdmanode_remote rdmanode_remote(const struct rdmanode_region *region)
{
	return (struct rdmanode_remote){
		.address = region->address,
		.len = region->mr->length,
		.key = region->mr->rkey,
	};
}

int rdmanode_remote_range(struct rdmanode_remote *range, struct rdmanode_remote whole,
			  uint64_t offset, uint64_t len)
{
	if (offset > whole.len || len > whole.len - offset)
		return -ERANGE;
	*range = (struct rdmanode_remote){ whole.address + offset, len, whole.key };
	return 0;
}

void rdmanode_remote_encode(void *bytes, struct rdmanode_remote remote)
{
	struct encoding encoding = {
		.magic = htole32(REMOTE_MAGIC),
		.key = htole32(remote.key),
		.address = htole64(remote.address),
		.len = htole64(remote.len),
	};

	memcpy(bytes, &encoding, sizeof(encoding));
}

int rdmanode_remote_decode(struct rdmanode_remote *remote, const void *bytes, size_t len)
{
	struct encoding encoding;

	if (len < sizeof(encoding))
		return -EBADMSG;
	memcpy(&encoding, bytes, sizeof(encoding));
	if (le32toh(encoding.magic) != REMOTE_MAGIC ||
	    le64toh(encoding.len) > UINT64_MAX - le64toh(encoding.address))
		return -EBADMSG;
	remote->address = le64toh(encoding.address);
	remote->len = le64toh(encoding.len);
	remote->key = le32toh(encoding.key);
	return 0;
}
