// SPDX-License-Identifier: GPL-2.0-only
#include <linux/nospec.h>
#include <linux/once.h>
#include <linux/random.h>

#include "base/module.h"
#include "link/link.h"
#include "trunk/wire.h"

static const int errnos[RN_REASONS] = {
	[RN_REASON_GONE] = -ECONNRESET,
	[RN_REASON_REJECTED] = -ECONNABORTED,
	[RN_REASON_NO_NAME] = -ENOENT,
	[RN_REASON_BACKLOG] = -EBUSY,
	[RN_REASON_WRONG_UID] = -EACCES,
	[RN_REASON_QUOTA] = -EDQUOT,
	[RN_REASON_NO_MEMORY] = -ENOMEM,
	[RN_REASON_NO_SLOT] = -ENOSPC,
	[RN_REASON_TIMEOUT] = -ETIMEDOUT,
	[RN_REASON_PROTOCOL] = -EPROTO,
	[RN_REASON_VERSION] = -EPROTONOSUPPORT,
	[RN_REASON_NO_LISTENER] = -ECONNREFUSED,
	[RN_REASON_UNREACHABLE] = -EHOSTUNREACH,
	[RN_REASON_NO_ROUTE] = -ENETUNREACH,
	[RN_REASON_NO_DEVICE] = -ENODEV,
	[RN_REASON_SILENT] = -EHOSTDOWN,
	[RN_REASON_WRONG_KEY] = -EKEYREJECTED,
	[RN_REASON_GENERATION] = -ESTALE,
	[RN_REASON_SIZE] = -ERANGE,
	[RN_REASON_DUPLICATE] = -EEXIST,
	[RN_REASON_LEFT] = -ESHUTDOWN,
	[RN_REASON_DEADLINE] = -ETIME,
	[RN_REASON_CLIENTS] = -EUSERS,
	[RN_REASON_WRONG_PEER] = -EPERM,
};

/* An error that the wire has no word for becomes "gone", at either end. */
enum rn_reason rn_reason(int err)
{
	for (int reason = 0; reason < RN_REASONS; reason++)
		if (errnos[reason] == err)
			return reason;
	return RN_REASON_GONE;
}

int rn_reason_errno(u32 reason)
{
	return errnos[reason < RN_REASONS ? array_index_nospec(reason, RN_REASONS) :
					    RN_REASON_GONE];
}

void rn_hello_fill(struct rn_hello *hello)
{
	static u8 instance[sizeof(hello->instance)];

	get_random_once(instance, sizeof(instance));
	*hello = (struct rn_hello){
		.magic = cpu_to_le32(RN_MAGIC),
		.oldest = cpu_to_le16(RN_VERSION),
		.newest = cpu_to_le16(RN_VERSION),
		.buffer_size = cpu_to_le32(RN_LINK_BUFFER),
		.depth = cpu_to_le16(RN_LINK_DEPTH),
		.slots = cpu_to_le32(READ_ONCE(rn_params.trunk_slots)),
		.peer_timeout_ms = cpu_to_le32(READ_ONCE(rn_params.peer_timeout_ms)),
		.idle_timeout_ms = cpu_to_le32(READ_ONCE(rn_params.idle_timeout_ms)),
	};
	memcpy(hello->instance, instance, sizeof(instance));
}

/* Copies a peer's private data to @hello, and says whether we can talk to that peer. */
int rn_hello_check(struct rn_hello *hello, const void *data, u32 len)
{
	if (len < offsetofend(struct rn_hello, newest))
		return -EPROTO;
	memcpy_and_pad(hello, sizeof(*hello), data, len, 0);

	if (le32_to_cpu(hello->magic) != RN_MAGIC)
		return -EPROTO;
	if (le16_to_cpu(hello->oldest) > RN_VERSION || le16_to_cpu(hello->newest) < RN_VERSION)
		return -EPROTONOSUPPORT;
	if (len < sizeof(*hello) || le32_to_cpu(hello->buffer_size) < RN_MIN_BUFFER ||
	    le16_to_cpu(hello->depth) < RN_MIN_DEPTH || !hello->slots ||
	    le32_to_cpu(hello->peer_timeout_ms) < RN_MIN_TIMEOUT_MS ||
	    le32_to_cpu(hello->idle_timeout_ms) < RN_MIN_TIMEOUT_MS)
		return -EPROTO;
	return 0;
}
