// SPDX-License-Identifier: MIT
/* What a test may do to its guest, and how that is undone. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "harness.h"

#define GIDS "/sys/class/infiniband/rdma0/ports/1/gids"

struct changes {
	bool cable;
	bool alias;
};

/* Shared with the harness, which outlives a test that fails. */
static struct changes *changed;

__attribute__((constructor)) static void share_changes(void)
{
	changed = mmap(NULL, sizeof(*changed), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		       -1, 0);
}

bool is_checking_kernel(void)
{
	return in_guests && !access("/sys/module/kunit", F_OK);
}

/* What this side sends goes through netem with these arguments; NULL mends the cable. */
void set_cable(const char *netem)
{
	changed->cable = netem;
	OK(shell("tc qdisc change dev eth0 root netem limit 100000 %s", netem ?: ""));
}

/* Adds an address in 192.0.2.8/29 or 198.51.100.0/24, and returns once the device has it too. */
void add_alias(const char *ip)
{
	uint32_t number = ntohl(inet_addr(ip));

	changed->alias = true;
	OK(shell("ip address add %s/24 dev eth0", ip));
	if (!is_iwarp())
		OK(shell("until grep -qs %04x:%04x " GIDS "/?; do :; done", number >> 16,
			 number & 0xffff));
}

void reload_module(const char *params)
{
	int module = open(getenv("MODULE") ?: "", O_RDONLY);

	OK(syscall(SYS_delete_module, "rdmanode", O_NONBLOCK));
	OK(syscall(SYS_finit_module, module, params, 0));
	close(module);
}

void reload_both(const char *params)
{
	reload_module(params);
	meet();
}

void restore_machine(void)
{
	int probability = open(FAILSLAB "/probability", O_WRONLY);

	CHECK(probability < 0 || (write(probability, "0", 1) == 1 && !close(probability)));
	if (changed->cable)
		set_cable(NULL);
	if (access("/sys/class/infiniband/rdma0", F_OK))
		OK(shell("rdma link add rdma0 type $DRIVER netdev eth0"));
	/* First, as rxe complains of a trunk that sends from an address which has gone. */
	reload_module("");
	if (changed->alias)
		OK(shell(
			"for net in 192.0.2.8/29 198.51.100.0/24; do ip address flush dev eth0 to $net; done"));
	changed->alias = false;
}
