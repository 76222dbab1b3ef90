// SPDX-License-Identifier: MIT
/* Built for 32 bits, and so without the library: a channel to itself, by pointers and records. */
#include <errno.h>
#include <fcntl.h>
#include <linux/rdmanode.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CHECK(condition) check(condition, #condition)
#define RUN(fd, name, type, ...) \
	ioctl(fd, RDMANODE_CMD_##name, &(struct rdmanode_cmd_##type){ __VA_ARGS__ })

static struct {
	struct rdmanode_report report;
	char data[8];
} event;

static void check(int holds, const char *what)
{
	if (holds)
		return;
	printf("%s: %m\n", what);
	exit(EXIT_FAILURE);
}

static int await(int fd, enum rdmanode_record_type type)
{
	return RUN(fd, WAIT, wait, .timeout_ms = RDMANODE_FOREVER, .types = RDMANODE_TYPE(type),
		   .rank = RDMANODE_NO_RANK, .size = sizeof(event), .body = (uintptr_t)&event);
}

int main(void)
{
	int server = open("/dev/rdmanode", O_RDWR), asker = RUN(server, CLONE, plain), taker;
	struct {
		struct rdmanode_record head;
		char body[8];
	} sent = { { .len = 8 }, "message" }, got;
	struct rdmanode_name name = {};

	name.len = sprintf(name.text, "i386-%d", getpid());
	CHECK(!RUN(server, SERVE, serve, .name = name));
	CHECK(!RUN(asker, OPEN, open, .timeout_ms = RDMANODE_FOREVER, .name = name,
		   .data = (uintptr_t) "private", .data_len = 8));
	CHECK(!await(server, RDMANODE_PENDING));
	taker = RUN(server, TAKE, plain);
	CHECK(!await(taker, RDMANODE_REQUEST));
	CHECK(event.report.size == sizeof(event.report) && !strcmp(event.data, "private"));
	CHECK(!RUN(taker, ACCEPT, offer));
	CHECK(write(taker, &sent, sizeof(sent)) == sizeof(sent));
	CHECK(!await(asker, RDMANODE_ESTABLISHED));
	CHECK(read(asker, &got, sizeof(got)) == sizeof(got) && !memcmp(&got, &sent, sizeof(got)));
	puts("done");
	return EXIT_SUCCESS;
}
