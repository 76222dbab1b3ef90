// SPDX-License-Identifier: MIT
/* Channels as streams of bytes. */
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include "contract.h"

#define LONG (3 << 20)

static int stream_of(struct rdmanode *channel)
{
	int fd = rdmanode_stream(channel);

	CHECK(fd >= 0);
	return fd;
}

TEST(stream_keeps_bytes_in_order_whatever_the_sizes_and_closes_by_halves, NOTHING)
{
	struct rdmanode *channel = channel_pair(WITH(.window = 1));
	char *bytes = malloc(LONG + 1);
	int fd = stream_of(channel);
	unsigned int seed = 1;
	size_t done = 0;

	if (at_a) {
		fill(bytes, LONG, 3);
		OK(write(fd, bytes, 0));
		EQUAL(write(fd, bytes, 1), 1);
		EQUAL(write(fd, bytes + 1, LONG - 1), LONG - 1);
		OK(rdmanode_shutdown(channel, 0));
		CHECK(write(fd, bytes, 1) < 0 && errno == EPIPE);
		EQUAL(read(fd, bytes, 9), 5);
		OK(read(fd, bytes, 9));
		OK(rdmanode_shutdown(channel, PATIENCE));
		return;
	}
	for (ssize_t got = 1; got; done += got) {
		size_t want = 1 + rand_r(&seed) % (rand_r(&seed) % 2 ? 100 : 100000);

		got = read(fd, bytes + done, want < LONG + 1 - done ? want : LONG + 1 - done);
		CHECK(got >= 0);
	}
	CHECK(done == LONG && is_filled(bytes, LONG, 3));
	EQUAL(wait_for(fd, POLLIN, 0), POLLIN);
	OK(read(fd, bytes, 1));
	EQUAL(write(fd, "enjoy", 5), 5);
	OK(rdmanode_shutdown(channel, PATIENCE));
}

TEST(stream_that_is_cut_short_gives_its_bytes_and_then_an_error, NOTHING)
{
	char *guarded = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), bytes[9];
	struct rdmanode *channel = channel_pair(NULL);
	int fd;

	if (at_a) {
		/* Messages that were sent before it became a stream are its first bytes. */
		OK(rdmanode_send(channel, "ab", 2, 0));
		OK(rdmanode_send(channel, NULL, 0, 0));
		fd = stream_of(channel);
		EQUAL(rdmanode_send(channel, "x", 1, 0), -EBADFD);
		CHECK(write(fd, guarded, 1) < 0 && errno == EFAULT);
		EQUAL(write(fd, "cde", 3), 3);
		rdmanode_close(channel);
		return;
	}
	EQUAL(wait_for(rdmanode_fd(channel), 0, PATIENCE), POLLHUP);
	fd = stream_of(channel);
	CHECK(read(fd, guarded, 1) < 0 && errno == EFAULT);
	EQUAL(read(fd, bytes, 1), 1);
	EQUAL(rdmanode_recv(channel, bytes, 9, 0), -EBADFD);
	EQUAL(read(fd, bytes + 1, 8), 4);
	OK(memcmp(bytes, "abcde", 5));
	for (int i = 0; i < 2; i++)
		CHECK(read(fd, bytes, 9) < 0 && errno == ECONNRESET);
	CONTAINS(rdmanode_explain(channel, -ECONNRESET, &result), "peer gone");
}

TEST(stream_polls_truthfully_when_it_does_not_block, NOTHING)
{
	static char bytes[2 * RDMANODE_DEFAULT_WINDOW];
	int fd = stream_of(channel_pair(NULL));
	ssize_t accepted = 0, other;

	OK(fcntl(fd, F_SETFL, O_NONBLOCK));
	EQUAL(wait_for(fd, POLLIN | POLLOUT, 0), POLLOUT);
	CHECK(read(fd, bytes, 1) < 0 && errno == EAGAIN);
	meet();
	if (at_a) {
		accepted = write(fd, bytes, sizeof(bytes));
		CHECK(accepted > 0 && accepted < RDMANODE_DEFAULT_WINDOW);
		OK(wait_for(fd, POLLOUT, 0));
		CHECK(write(fd, bytes, sizeof(bytes)) < 0 && errno == EAGAIN);
	}
	exchange(&accepted, &other, sizeof(other));
	for (ssize_t got; other; other -= got) {
		EQUAL(wait_for(fd, POLLIN, PATIENCE), POLLIN);
		got = read(fd, bytes, sizeof(bytes));
		CHECK(got > 0);
	}
	EQUAL(wait_for(fd, POLLIN | POLLOUT, PATIENCE), POLLOUT);
}

TEST(stream_is_the_stdin_and_stdout_of_a_child, NOTHING)
{
	struct rdmanode *channel = channel_pair(NULL);
	int fd = stream_of(channel);
	char sorted[9] = "";
	pid_t child;

	if (at_a) {
		EQUAL(write(fd, "c\na\nb\n", 6), 6);
		OK(rdmanode_shutdown(channel, PATIENCE));
		EQUAL(read(fd, sorted, 8), 6);
		OK(strcmp(sorted, "a\nb\nc\n"));
		return;
	}
	child = spawn();
	if (!child) {
		CHECK(dup2(fd, STDIN_FILENO) >= 0 && dup2(fd, STDOUT_FILENO) >= 0);
		OK(execlp("sort", "sort", NULL));
	}
	reap(child);
	OK(rdmanode_shutdown(channel, PATIENCE));
}

static void interrupt(int number)
{
}

TEST(stream_reader_gives_way_to_a_signal_under_a_flood_of_empty_messages, NOTHING)
{
	static const struct rdmanode_message empties[1000];
	struct rdmanode *channel = channel_pair(NULL);
	char byte;

	if (at_a) {
		while (rdmanode_send_batch(channel, empties, ARRAY_SIZE(empties), PATIENCE) > 0)
			;
		return;
	}
	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = interrupt }, NULL));
	ualarm(BRIEFLY * 1000, BRIEFLY * 1000);
	CHECK(read(stream_of(channel), &byte, 1) < 0 && errno == EINTR);
	ualarm(0, 0);
	rdmanode_close(channel);
}
