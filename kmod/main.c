// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>

#include "base/module.h"
#include "channel/channel.h"
#include "cm/cm.h"
#include "device/device.h"
#include "trunk/trunk.h"

struct workqueue_struct *rn_wq;
struct workqueue_struct *rn_slow_wq;
struct workqueue_struct *rn_connect_wq;

/* Also undoes an init that got only part of the way. */
static void free_shared(void)
{
	struct workqueue_struct *queues[] = { rn_connect_wq, rn_slow_wq, rn_wq };

	rn_spare_exit();
	for (int i = 0; i < ARRAY_SIZE(queues); i++)
		if (queues[i])
			destroy_workqueue(queues[i]);
	rn_port_exit();
	rn_channel_exit();
}

static int __init rn_init(void)
{
	int err;

	rn_params_init();
	rn_spare_init();
	rn_trunk_table_init();
	rn_wq = alloc_workqueue("rdmanode", 0, WQ_MAX_ACTIVE);
	rn_slow_wq = alloc_workqueue("rdmanode-slow", WQ_UNBOUND, WQ_MAX_ACTIVE);
	rn_connect_wq = alloc_workqueue("rdmanode-connect", WQ_UNBOUND, WQ_MAX_ACTIVE);
	err = rn_wq && rn_slow_wq && rn_connect_wq ? rn_port_init() : -ENOMEM;
	err = err ?: rn_channel_init();
	err = err ?: rn_device_init();
	if (err)
		free_shared();
	return err;
}

/* Descriptors hold the module, so only what outlives them is left. */
static void __exit rn_exit(void)
{
	rn_device_exit();
	rn_trunk_exit();
	rn_cm_exit();
	free_shared();
}

module_init(rn_init);
module_exit(rn_exit);
MODULE_DESCRIPTION("RDMA connections, channels and meshes behind a file descriptor");
MODULE_LICENSE("GPL");
MODULE_SOFTDEP("pre: hmac sha256");
