// SPDX-License-Identifier: MIT
/* rdmanode devices */
#include "tool.h"

int run_devices(const struct args *args)
{
	struct rdmanode_port *ports;
	int count = rdmanode_ports(&ports), version = rdmanode_module_version();

	if (count < 0)
		return fail_on(NULL, count);
	for (const struct rdmanode_port *port = ports; count && port < ports + count; port++) {
		line_begin("device");
		put_text("name", port->device);
		put_number("port", port->port);
		put_text("transport", port->transport);
		put_text("interface", port->interface);
		put_text("state", port->active ? "active" : "down");
		put_number("mtu", port->mtu);
		put_number("max_qps", port->max_qps);
		put_number("max_queue_depth", port->max_queue_depth);
		put_number("max_transfer", port->max_transfer);
		line_end();
	}
	free(ports);
	if (!count)
		fail("no RDMA device: channels and meshes work within this host only. Load its driver, or make a software one with 'rdma link add'");
	if (version < 0)
		return fail_on(NULL, version);

	line_begin("module");
	put_number("abi", version);
	put_number("max_name", RDMANODE_MAX_NAME);
	put_number("max_message", RDMANODE_MAX_MESSAGE);
	put_number("max_channel_data", RDMANODE_MAX_DATA);
	put_number("max_ranks", RDMANODE_MAX_RANKS);
	line_end();
	return EXIT_SUCCESS;
}
