// SPDX-License-Identifier: MIT
/* rdmanode list */
#include <infiniband/verbs.h>
#include <pwd.h>

#include "tool.h"

static void put_owner(const struct rdmanode_info *info)
{
	static const struct passwd *user;

	if (!user || user->pw_uid != info->uid)
		user = getpwuid(info->uid);
	put_number("uid", info->uid);
	if (user)
		put_text("user", user->pw_name);
	if (info->pid)
		put_number("pid", info->pid);
}

static void put_ends(const struct rdmanode_info *info, struct ibv_device **devices)
{
	static const struct rdmanode_addr unknown;

	if (memcmp(&info->local, &unknown, sizeof(unknown)) != 0)
		put_addr("local", &info->local);
	if (memcmp(&info->peer, &unknown, sizeof(unknown)) != 0)
		put_addr("peer", &info->peer);
	for (; info->device != RDMANODE_NO_DEVICE && devices && *devices; devices++)
		if ((uint32_t)ibv_get_device_index(*devices) == info->device)
			put_text("device", ibv_get_device_name(*devices));
}

static void put_traffic(const struct rdmanode_info *info)
{
	bool trunk = info->kind == RDMANODE_TRUNK;

	if (!trunk) {
		put_number("unread", info->unread);
		put_number("unsent", info->unsent);
	}
	put_number("stalls", info->stalls);
	put_number(trunk ? "sent_buffers" : "sent", info->sent_messages);
	put_number("sent_bytes", info->sent_bytes);
	put_number(trunk ? "received_buffers" : "received", info->received_messages);
	put_number("received_bytes", info->received_bytes);
}

static void put_mesh(const struct rdmanode_info *info)
{
	uint32_t named = info->awaited < RDMANODE_INFO_RANKS ? info->awaited : RDMANODE_INFO_RANKS;

	put_number("rank", info->rank);
	put_number("size", info->size);
	if (!info->awaited)
		return;
	put_number("awaited", info->awaited);
	put_numbers("waits_for", info->waits_for, named);
}

static void print(const struct rdmanode_info *info, struct ibv_device **devices)
{
	static const char *const kinds[] = { RDMANODE_KIND_NAMES };
	static const char *const states[] = { RDMANODE_STATE_NAMES };
	enum rdmanode_kind kind = info->kind;

	line_begin(info->flags & RDMANODE_INFO_STREAM ? "stream" : kinds[kind]);
	put_number("id", info->id);
	put_text("state", states[info->state]);
	if (info->name.len)
		put_bytes("name", info->name.text, info->name.len);
	put_ends(info, devices);
	if (kind == RDMANODE_TRUNK)
		put_text("dialled", info->flags & RDMANODE_INFO_DIALLED ? "here" : "there");
	else
		put_owner(info);
	if (info->trunk)
		put_number("trunk", info->trunk);
	if (kind == RDMANODE_MESH)
		put_mesh(info);
	if (kind == RDMANODE_SERVER || kind == RDMANODE_LISTENER || info->requests)
		put_number("requests", info->requests);
	if (kind == RDMANODE_SERVER || kind == RDMANODE_TRUNK)
		put_number("channels", info->channels);
	if (kind == RDMANODE_CHANNEL || kind == RDMANODE_MESH || kind == RDMANODE_TRUNK)
		put_traffic(info);
	line_end();
}

int run_list(const struct args *args)
{
	struct rdmanode_info *all;
	struct ibv_device **devices;
	int count = rdmanode_list(&all);

	if (count < 0)
		return fail_on(NULL, count);
	devices = ibv_get_device_list(NULL);
	for (int i = 0; i < count; i++)
		if (all[i].kind != RDMANODE_BLANK)
			print(&all[i], devices);
	if (devices)
		ibv_free_device_list(devices);
	free(all);
	return EXIT_SUCCESS;
}
