// SPDX-License-Identifier: GPL-2.0-only
/* The module's parameters. Documentation/limits.md explains them. */
#include <linux/mm.h>
#include <linux/moduleparam.h>

#include "base/module.h"

struct rn_params rn_params = {
	.trunk_port = 921,
	.peer_timeout_ms = 10000,
	.idle_timeout_ms = 60000,
	.trunk_slots = 1 << 17,
	.source_trunks = 8,
	.user_descriptors = 1 << 19,
	.user_channels = 1 << 18,
	.user_connections = 1 << 16,
};

/* The limits on memory that no cgroup pays for follow the size of the machine, unless given. */
void rn_params_init(void)
{
	unsigned int mb = totalram_pages() >> (20 - PAGE_SHIFT);

	rn_params.inbound_trunks = rn_params.inbound_trunks ?: mb / 8;
	rn_params.user_dials = rn_params.user_dials ?: mb / 8;
	rn_params.user_queue_mb = rn_params.user_queue_mb ?: mb / 4;
}

#define RN_PARAM(name, min, max, mode, text)                                        \
	static int set_##name(const char *value, const struct kernel_param *param)  \
	{                                                                           \
		return param_set_uint_minmax(value, param, min, max);               \
	}                                                                           \
	module_param_call(name, set_##name, param_get_uint, &rn_params.name, mode); \
	MODULE_PARM_DESC(name, text)

RN_PARAM(trunk_port, 1, U16_MAX, 0444, "RDMA-CM port of trunks; the same on every host");
RN_PARAM(peer_timeout_ms, RN_MIN_TIMEOUT_MS, 3600000, 0644, "Longest outage that a trunk survives");
RN_PARAM(idle_timeout_ms, RN_MIN_TIMEOUT_MS, 86400000, 0644, "How long an unused trunk stays");
RN_PARAM(trunk_slots, 1, 1 << 22, 0644, "Most channels on one trunk");
RN_PARAM(inbound_trunks, 1, INT_MAX, 0644, "Most trunks that other hosts may dial");
RN_PARAM(source_trunks, 0, INT_MAX, 0644, "Most trunks that one address may dial");
RN_PARAM(user_descriptors, 0, INT_MAX, 0644, "Most descriptors of a user, of any kind");
RN_PARAM(user_channels, 0, INT_MAX, 0644, "Most channels of a user, untaken and lingering too");
RN_PARAM(user_connections, 0, INT_MAX, 0644, "Most connections of a user, untaken too");
RN_PARAM(user_dials, 1, INT_MAX, 0644, "Most live trunks dialled for a user");
RN_PARAM(user_queue_mb, 1, INT_MAX, 0644, "Most MiB of messages queued for or by a user");
