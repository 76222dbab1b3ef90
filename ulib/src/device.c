// SPDX-License-Identifier: MIT
/* Opens the device that the kernel chose. */
#include <stdlib.h>

#include "verbs.h"

static struct ibv_context *open_index(uint32_t index)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	if (!list)
		return NULL;
	errno = ENODEV;
	for (struct ibv_device **at = list; *at && !context; at++)
		if (ibv_get_device_index(*at) == (int)index)
			context = ibv_open_device(*at);
	ibv_free_device_list(list);
	return context;
}

static int open_device(struct rn_device **device, uint32_t index)
{
	struct ibv_context *context = open_index(index);
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
	int err;

	*device = pd ? calloc(1, sizeof(**device)) : NULL;
	if (*device) {
		(*device)->users = 1;
		(*device)->pd = pd;
		return 0;
	}
	err = rn_verbs_errno();
	if (pd)
		ibv_dealloc_pd(pd);
	if (context)
		ibv_close_device(context);
	return err;
}

/* With @shared, the device comes from that list or joins it. */
int rn_device_get(struct rn_device **device, struct rn_device **shared, uint32_t index)
{
	int err;

	for (*device = shared ? *shared : NULL; *device; *device = (*device)->next) {
		if (ibv_get_device_index((*device)->pd->context->device) == (int)index) {
			(*device)->users++;
			return 0;
		}
	}
	err = open_device(device, index);
	if (!err && shared) {
		(*device)->users++;
		(*device)->next = *shared;
		*shared = *device;
	}
	return err;
}

void rn_device_put(struct rn_device *device)
{
	struct ibv_context *context;

	if (!device || --device->users)
		return;
	context = device->pd->context;
	ibv_dealloc_pd(device->pd);
	ibv_close_device(context);
	free(device);
}
