// SPDX-License-Identifier: MIT
/* The delivery contract: whole, once and in order, or a failure at both ends. */
#include <poll.h>

#include "contract.h"

static char message[RDMANODE_MAX_MESSAGE + 1];

/* Mostly short, sometimes around a page or a link buffer, now and then the limit. */
static size_t length_of(unsigned int number, size_t limit)
{
	unsigned int seed = number, roll = rand_r(&seed) % 100, pick = rand_r(&seed);

	if (roll < 70)
		return pick % 200 % (limit + 1);
	if (roll < 90)
		return ((roll < 80 ? 4096 : 32768) - 100 + pick % 200) % (limit + 1);
	return roll < 98 ? pick % (limit + 1) : limit;
}

void trade_messages(struct rdmanode *channel, unsigned int count, size_t limit)
{
	unsigned int sent = 0, received = 0, mine = at_a ? 0 : count, theirs = count - mine;

	while (sent < count || received < count) {
		short ready = wait_for(rdmanode_fd(channel), POLLIN | (sent < count ? POLLOUT : 0),
				       PATIENCE);
		size_t len;

		CHECK(ready);
		if (ready & POLLOUT) {
			len = length_of(mine + sent, limit);
			fill(message, len, mine + sent++);
			/* EPOLLOUT promises room for the largest. */
			OK(rdmanode_send(channel, message, len, 0));
		}
		if (ready & POLLIN) {
			len = length_of(theirs + received, limit);
			EQUAL(rdmanode_recv(channel, message, limit, 0), len);
			CHECK(is_filled(message, len, theirs + received++));
		}
	}
}

unsigned int fill_window(struct rdmanode *channel)
{
	unsigned int count = 0;
	int err;

	do {
		fill(message, FILLER, count);
		err = rdmanode_send(channel, message, FILLER, 0);
	} while (!err && ++count);
	EQUAL(err, -EAGAIN);
	return count;
}

void drain_window(struct rdmanode *channel, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		EQUAL(rdmanode_recv(channel, message, FILLER, PATIENCE), FILLER);
		CHECK(is_filled(message, FILLER, i));
	}
}

TEST(contract_holds_from_an_empty_message_to_the_largest, NOTHING)
{
	static const size_t lens[] = { 0, 1, 4008, 4009, 32752, 32753, RDMANODE_MAX_MESSAGE };
	struct rdmanode *channel = channel_pair(WITH(.max_message = RDMANODE_MAX_MESSAGE));

	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		fill(message, lens[i], i + at_a);
		OK(rdmanode_send(channel, message, lens[i], PATIENCE));
		EQUAL(rdmanode_recv(channel, message, sizeof(message), PATIENCE), lens[i]);
		CHECK(is_filled(message, lens[i], i + !at_a));
	}
	EQUAL(rdmanode_send(channel, message, sizeof(message), 0), -EMSGSIZE);
}

TEST(contract_holds_both_ways_for_mixed_sizes, NOTHING)
{
	trade_messages(channel_pair(NULL), 1000, RDMANODE_DEFAULT_MESSAGE);
}

TEST(contract_holds_both_ways_at_the_least_credit, NOTHING)
{
	trade_messages(channel_pair(WITH(.max_message = 300, .window = 1)), 500, 300);
}

TEST(contract_delivers_what_a_killed_writer_had_accepted, NOTHING)
{
	unsigned int count = RDMANODE_DEFAULT_WINDOW / (FILLER + RDMANODE_MESSAGE_OVERHEAD);
	struct rdmanode *server = serve_at_b("doomed", NULL), *channel;

	if (at_a) {
		if (spawn())
			return;
		EQUAL(fill_window(open_or_accept(NULL, "doomed", NULL)), count);
		raise(SIGKILL);
	}
	channel = open_or_accept(server, NULL, NULL);
	/* Lingering does not wait for the reader: the end comes before anything is read. */
	EQUAL(wait_for(rdmanode_fd(channel), 0, PATIENCE), POLLHUP);
	drain_window(channel, count);
	EQUAL(rdmanode_recv(channel, message, FILLER, PATIENCE), -ECONNRESET);
	CONTAINS(rdmanode_explain(channel, -ECONNRESET, &result), "peer gone");
}

TEST(contract_shutdown_ends_one_direction_and_then_the_channel, NOTHING)
{
	struct rdmanode *channel = channel_pair(NULL);

	if (at_a) {
		OK(rdmanode_send(channel, "last", 4, 0));
		OK(rdmanode_shutdown(channel, 0));
		EQUAL(rdmanode_send(channel, "more", 4, 0), -EPIPE);
		EQUAL(rdmanode_recv(channel, message, 9, PATIENCE), 6);
		EQUAL(next_event(channel).type, RDMANODE_SHUTDOWN);
		OK(await_end(channel));
		return;
	}
	EQUAL(rdmanode_recv(channel, message, 9, PATIENCE), 4);
	EQUAL(rdmanode_recv(channel, message, 9, PATIENCE), -ESHUTDOWN);
	EQUAL(rdmanode_recv(channel, message, 9, PATIENCE), -ESHUTDOWN);
	OK(rdmanode_send(channel, "answer", 6, 0));
	OK(rdmanode_shutdown(channel, PATIENCE));
}

TEST(contract_shutdown_then_close_is_a_clean_end, NOTHING)
{
	struct rdmanode *channel = channel_pair(NULL);

	echo_once(channel);
	if (at_a) {
		OK(rdmanode_shutdown(channel, 0));
		rdmanode_close(channel);
		return;
	}
	EQUAL(next_event(channel).type, RDMANODE_SHUTDOWN);
	OK(await_end(channel));
}

TEST(contract_shutdown_fails_if_the_peer_closes_or_never_answers, NOTHING)
{
	struct rdmanode *closed = channel_pair(NULL), *ignored = channel_pair(NULL);

	if (at_a) {
		EQUAL(rdmanode_shutdown(closed, PATIENCE), -ECONNRESET);
		EQUAL(rdmanode_shutdown(ignored, BRIEFLY), -ETIMEDOUT);
		return;
	}
	EQUAL(rdmanode_recv(closed, message, 1, PATIENCE), -ESHUTDOWN);
	rdmanode_close(closed);
}

TEST(contract_stopped_reader_stalls_only_its_own_channel, NOTHING)
{
	struct rdmanode *stalled = channel_pair(NULL), *other = channel_pair(NULL);
	unsigned int count = fill_window(stalled);

	CHECK(!(wait_for(rdmanode_fd(stalled), POLLOUT, 0) & POLLOUT));
	EQUAL(rdmanode_send(stalled, message, FILLER, BRIEFLY), -ETIMEDOUT);
	trade_messages(other, 100, RDMANODE_DEFAULT_MESSAGE);
	drain_window(stalled, count);
	CHECK(wait_for(rdmanode_fd(stalled), POLLOUT, PATIENCE) & POLLOUT);
}

int send_with_receipt(struct rdmanode *channel, uint64_t tag)
{
	struct rdmanode_record head = { .flags = RDMANODE_RECORD_RECEIPT, .tag = tag };

	return write(rdmanode_fd(channel), &head, sizeof(head)) < 0 ? -errno : 0;
}

TEST(contract_receipts_come_in_order_without_a_reader_and_are_bounded, NOTHING)
{
	struct rdmanode *channel = channel_pair(NULL);

	if (!at_a)
		return;
	for (uint64_t i = 0; i < RDMANODE_MAX_RECEIPTS; i++)
		OK(send_with_receipt(channel, i << 32 | 5));
	EQUAL(send_with_receipt(channel, 0), -ENOBUFS);
	for (uint64_t i = 0; i < RDMANODE_MAX_RECEIPTS; i++) {
		struct rdmanode_event event = next_event(channel);

		EQUAL(event.type, RDMANODE_RECEIPT);
		EQUAL(event.tag, i << 32 | 5);
		OK(event.error);
	}
	OK(send_with_receipt(channel, 0));
}
