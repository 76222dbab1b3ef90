// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>

#include "base/module.h"
#include "cm/cm.h"
#include "device/device.h"
#include "trunk/trunk.h"

struct workqueue_struct *rn_wq;
struct workqueue_struct *rn_slow_wq;

static int __init rn_init(void)
{
	int err = -ENOMEM;

	rn_wq = alloc_workqueue("rdmanode", 0, WQ_MAX_ACTIVE);
	if (!rn_wq)
		return err;
	rn_slow_wq = alloc_workqueue("rdmanode-slow", WQ_UNBOUND, WQ_MAX_ACTIVE);
	if (!rn_slow_wq)
		goto destroy_wq;
	err = rn_port_init();
	if (err)
		goto destroy_slow_wq;
	err = rn_device_init();
	if (err)
		goto exit_port;
	return 0;

exit_port:
	rn_port_exit();
destroy_slow_wq:
	destroy_workqueue(rn_slow_wq);
destroy_wq:
	destroy_workqueue(rn_wq);
	return err;
}

/* Descriptors hold the module, so only what outlives them is left. */
static void __exit rn_exit(void)
{
	rn_device_exit();
	rn_trunk_exit();
	rn_cm_exit();
	rn_port_exit();
	destroy_workqueue(rn_slow_wq);
	destroy_workqueue(rn_wq);
}

module_init(rn_init);
module_exit(rn_exit);
MODULE_DESCRIPTION("RDMA connections, channels and meshes behind a file descriptor");
MODULE_LICENSE("GPL");
MODULE_SOFTDEP("pre: hmac sha256");
