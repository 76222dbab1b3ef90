// SPDX-License-Identifier: MIT
/* The descriptor itself: commands, read, write and poll, with good and bad arguments. */
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "contract.h"

#define HEAD sizeof(struct rdmanode_record)
#define ERROR_OF(call) ((call) < 0 ? errno : 0)

static uint64_t buffer[1024];

static size_t pack(size_t at, const char *message)
{
	struct rdmanode_record head = { .len = strlen(message) };
	ssize_t size = rdmanode_pack((char *)buffer + at, sizeof(buffer) - at, head, message);

	CHECK(size > 0);
	return at + size;
}

static void expect_message(struct rdmanode *channel, const char *message)
{
	struct rdmanode_event event = next_event(channel);

	EQUAL(event.type, RDMANODE_MESSAGE);
	EQUAL(event.len, strlen(message));
	OK(memcmp(event.data, message, event.len));
}

/* Side a sends three messages in one write and ends; side b returns when all is queued. */
static struct rdmanode *queued_channel(void)
{
	struct rdmanode *channel = channel_pair(NULL);
	size_t len = pack(pack(pack(0, "first"), ""), "the third one");

	if (at_a) {
		EQUAL(write(rdmanode_fd(channel), buffer, len), len);
		rdmanode_close(channel);
		return NULL;
	}
	EQUAL(wait_for(rdmanode_fd(channel), 0, PATIENCE), POLLHUP);
	return channel;
}

TEST(descriptor_read_returns_whole_records_and_then_the_end, NOTHING)
{
	struct rdmanode *channel = queued_channel();
	struct rdmanode_event event;
	const void *at = buffer;
	size_t len;
	int fd;

	if (at_a)
		return;
	fd = rdmanode_fd(channel);
	EQUAL(ERROR_OF(read(fd, buffer, HEAD + 7)), EMSGSIZE);
	EQUAL(rdmanode_recv(channel, buffer, 4, 0), -EMSGSIZE);
	memset(buffer, 0xff, sizeof(buffer));
	EQUAL(read(fd, buffer, 3 * HEAD + 8 + 15), 2 * HEAD + 8);
	OK(memcmp((char *)buffer + HEAD, "first\0\0", 8));

	len = read(fd, buffer, sizeof(buffer));
	EQUAL(rdmanode_unpack(channel, &event, &at, &len), 1);
	CHECK(event.len == 13 && !memcmp(event.data, "the third one", 13));
	EQUAL(rdmanode_unpack(channel, &event, &at, &len), 1);
	CHECK(event.type == RDMANODE_END && event.error == -ECONNRESET);
	OK(rdmanode_unpack(channel, &event, &at, &len));
	OK(read(fd, buffer, sizeof(buffer)));
	EQUAL(ERROR_OF(write(fd, buffer, pack(0, "late"))), EPIPE);
}

/* The last @len bytes before a page that faults. */
static char *before_a_hole(size_t len)
{
	char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	OK(mprotect(pages + 4096, 4096, PROT_NONE));
	return pages + 4096 - len;
}

TEST(descriptor_loses_nothing_to_a_bad_pointer, NOTHING)
{
	struct rdmanode *channel = queued_channel();

	if (at_a)
		return;
	EQUAL(ERROR_OF(read(rdmanode_fd(channel), before_a_hole(HEAD + 2), 4096)), EFAULT);
	EQUAL(rdmanode_recv(channel, before_a_hole(2), 64, 0), -EFAULT);
	EQUAL(read(rdmanode_fd(channel), before_a_hole(HEAD + 16), 4096), HEAD + 8);
	expect_message(channel, "");
	expect_message(channel, "the third one");
	EQUAL(await_end(channel), -ECONNRESET);
}

TEST(descriptor_write_stops_between_records_at_a_bad_one, NOTHING)
{
	static const struct rdmanode_record bad[] = {
		{ .type = RDMANODE_END },
		{ .flags = 0x8000 },
		{ .reserved = 1 },
		{ .rank = 1 },
		{ .len = 1 },
		{ .len = UINT32_MAX },
	};
	struct rdmanode *channel = channel_pair(NULL);
	int fd = rdmanode_fd(channel);
	size_t good = pack(0, "good");

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		memcpy((char *)buffer + good, &bad[i], HEAD);
		EQUAL(write(fd, buffer, good + HEAD), good);
		EQUAL(ERROR_OF(write(fd, &bad[i], HEAD)), EINVAL);
		expect_message(channel, "good");
	}
	EQUAL(ERROR_OF(write(fd, buffer, HEAD - 1)), EINVAL);
	EQUAL(ERROR_OF(write(fd, memcpy(before_a_hole(HEAD + 2), buffer, HEAD), good)), EFAULT);
	echo_once(channel);
}

TEST(descriptor_blocks_in_plain_read_and_write, NOTHING)
{
	struct rdmanode *channel = channel_pair(WITH(.max_message = 8, .window = 1));
	int fd = rdmanode_fd(channel);

	OK(fcntl(fd, F_SETFL, 0));
	for (int i = 0; i < 100; i++) {
		char *message = text("%8d", i);

		if (at_a) {
			EQUAL(write(fd, buffer, pack(0, message)), HEAD + 8);
		} else {
			EQUAL(read(fd, buffer, HEAD + 8), HEAD + 8);
			OK(memcmp((char *)buffer + HEAD, message, 8));
		}
	}
}

static uint32_t next_edge(int epoll)
{
	struct epoll_event event;

	EQUAL(epoll_wait(epoll, &event, 1, PATIENCE), 1);
	return event.events;
}

TEST(descriptor_wakes_an_edge_triggered_epoll, NOTHING)
{
	struct epoll_event event = { .events = EPOLLET | (at_a ? EPOLLOUT : EPOLLIN) };
	struct rdmanode *channel = channel_pair(NULL);
	unsigned int count = at_a ? fill_window(channel) : 0, theirs;
	int epoll = epoll_create1(0);

	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, rdmanode_fd(channel), &event));
	if (at_a)
		OK(epoll_wait(epoll, &event, 1, 0));
	exchange(&count, &theirs, sizeof(count));
	EQUAL(next_edge(epoll), at_a ? EPOLLOUT : EPOLLIN);
	drain_window(channel, theirs);
	meet();
	if (at_a)
		rdmanode_close(channel);
	else
		EQUAL(next_edge(epoll), EPOLLIN | EPOLLHUP);
}

TEST(descriptor_commands_refuse_what_they_do_not_know, NOTHING)
{
	struct {
		struct rdmanode_cmd_query query;
		uint64_t more;
	} grown = {};
	unsigned long grown_query = _IOWR(RDMANODE_IOCTL, _IOC_NR(RDMANODE_CMD_QUERY), grown);
	int fd = open("/dev/rdmanode", O_RDWR | O_NONBLOCK);
	struct rdmanode_cmd_status status = {};

	OK(ioctl(fd, grown_query, &grown));
	EQUAL(grown.query.abi_version, RDMANODE_ABI_VERSION);
	grown.more = 1;
	EQUAL(ERROR_OF(ioctl(fd, grown_query, &grown)), E2BIG);
	EQUAL(ERROR_OF(ioctl(fd, _IOWR(RDMANODE_IOCTL, 0, int), &grown)), EINVAL);
	EQUAL(ERROR_OF(ioctl(fd, _IOW(RDMANODE_IOCTL, 63, int), &grown)), ENOTTY);
	EQUAL(ERROR_OF(ioctl(fd, RDMANODE_CMD_QUERY, NULL)), EFAULT);
	EQUAL(ERROR_OF(ioctl(fd, RDMANODE_CMD_QUERY, &(struct rdmanode_cmd_query){ .flags = 1 })),
	      EINVAL);
	EQUAL(ERROR_OF(ioctl(fd, RDMANODE_CMD_BARRIER, &(struct rdmanode_cmd_timed){})), EBADFD);
	EQUAL(ERROR_OF(ioctl(fd, RDMANODE_CMD_SERVE,
			     &(struct rdmanode_cmd_serve){ .name.len = UINT32_MAX })),
	      ENAMETOOLONG);
	EQUAL(ERROR_OF(write(fd, buffer, pack(0, "x"))), EBADFD);
	EQUAL(ERROR_OF(read(fd, buffer, sizeof(buffer))), EAGAIN);
	OK(ioctl(fd, RDMANODE_CMD_STATUS, &status));
	CHECK(status.kind == RDMANODE_BLANK && !status.ended);
}

TEST(descriptor_shortage_loses_no_request, NOTHING)
{
	struct rdmanode *server = serve_at_b("short", NULL), *channel;
	struct rlimit files;

	if (!at_a) {
		OK(getrlimit(RLIMIT_NOFILE, &files));
		EQUAL(wait_for(rdmanode_fd(server), POLLIN, PATIENCE), POLLIN);
		OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 1, files.rlim_max }));
		EQUAL(rdmanode_take(&channel, server, WITH(), 0), -EMFILE);
		OK(setrlimit(RLIMIT_NOFILE, &files));
	}
	channel = open_or_accept(server, "short", NULL);
	EQUAL(fcntl(rdmanode_fd(channel), F_GETFD), FD_CLOEXEC);
	if (!at_a)
		OK(wait_for(rdmanode_fd(server), POLLIN, 0));
}

TEST(descriptor_is_unharmed_by_a_child_that_exits, NOTHING)
{
	struct rdmanode *channel = channel_pair(NULL);
	pid_t child = spawn();

	if (!child)
		exit(0);
	reap(child);
	echo_once(channel);
}

static void ignore(int signal)
{
}

TEST(descriptor_wait_gives_way_to_a_signal, NOTHING)
{
	struct rdmanode *channel = channel_pair(NULL);

	signal(SIGALRM, ignore);
	ualarm(50000, 50000);
	EQUAL(rdmanode_recv(channel, buffer, 8, RDMANODE_FOREVER), -EINTR);
	ualarm(0, 0);
	meet();
	EQUAL(rdmanode_recv(channel, buffer, 8, BRIEFLY), -ETIMEDOUT);
	EQUAL(rdmanode_recv(channel, buffer, 8, 0), -EAGAIN);
}

TEST(descriptor_works_in_a_32_bit_program, NOTHING)
{
	FILE *program = start("./selftest-i386");
	char line[200] = "";

	CHECK(fgets(line, sizeof(line), program));
	CONTAINS(line, "done");
	OK(pclose(program));
}
