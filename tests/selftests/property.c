// SPDX-License-Identifier: MIT
/*
 * The delivery contract, under seeded mixtures of terms, sizes, ways to send and to read, and
 * ends. SEED in the environment of both sides picks other mixtures.
 */
#include <poll.h>

#include "harness.h"

#define CASES 24
#define BATCH 200

enum ending {
	CLEANLY,
	WRITER_CLOSES,
	READER_CLOSES,
	ENDINGS
};

struct plan {
	unsigned int seed, count, limit, window;
	enum ending ending;
};

/* What one side knows in the end. */
struct tally {
	unsigned int messages, confirmed;
	int error;
};

static unsigned int dice;

static unsigned int roll(unsigned int sides)
{
	return rand_r(&dice) % sides;
}

static size_t length_of(const struct plan *plan, unsigned int number)
{
	unsigned int seed = plan->seed + number * 7919, kind = rand_r(&seed) % 64;
	size_t lens[] = { 0, 1, plan->limit, rand_r(&seed) % (plan->limit + 1) };

	return kind < ARRAY_SIZE(lens) ? lens[kind] : lens[3] % 300;
}

/* Receipts come once each and in order, and none succeeds after one has failed. */
static void read_receipts(struct rdmanode *channel, struct tally *tally, unsigned int *unanswered,
			  uint64_t *last, bool to_the_end)
{
	uint64_t body[RDMANODE_EVENT_SIZE / sizeof(uint64_t)];
	struct rdmanode_event event;

	while (!rdmanode_next(channel, &event, body, sizeof(body), to_the_end ? PATIENCE : 0)) {
		if (event.type == RDMANODE_END) {
			tally->error = event.error;
			OK(*unanswered);
			return;
		}
		if (event.type != RDMANODE_RECEIPT)
			continue;
		CHECK(event.tag > *last && (*unanswered)--);
		CHECK(event.error || tally->confirmed == *last);
		tally->confirmed = event.error ? tally->confirmed : event.tag;
		*last = event.tag;
	}
	CHECK(!to_the_end);
}

static struct tally write_all(struct rdmanode *channel, const struct plan *plan)
{
	char *bytes = malloc((size_t)BATCH * plan->limit);
	struct rdmanode_message batch[BATCH];
	unsigned int unanswered = 0;
	struct tally tally = {};
	uint64_t last = 0;

	for (int took = 0; took >= 0 && tally.messages < plan->count;) {
		unsigned int size = 1 + roll(roll(2) ? BATCH : 2), first = tally.messages;

		size = size < plan->count - first ? size : plan->count - first;
		for (unsigned int i = 0; i < size; i++) {
			batch[i] = (struct rdmanode_message){
				bytes + (size_t)i * plan->limit, length_of(plan, first + i),
				.flags = roll(40) ? 0 : RDMANODE_RECORD_RECEIPT,
				.tag = first + i + 1
			};
			fill((void *)batch[i].data, batch[i].len, plan->seed + first + i);
		}
		took = rdmanode_send_batch(channel, batch, size, roll(2) ? PATIENCE : 0);
		if (took == -EAGAIN)
			took = !wait_for(rdmanode_fd(channel), POLLOUT, PATIENCE) * -ETIMEDOUT;
		CHECK(took >= 0 || (took == -ECONNRESET && plan->ending == READER_CLOSES));
		for (int i = 0; i < took; i++, tally.messages++)
			unanswered += !!batch[i].flags;
		read_receipts(channel, &tally, &unanswered, &last, false);
	}
	if (plan->ending == CLEANLY)
		OK(rdmanode_shutdown(channel, 0));
	if (plan->ending != WRITER_CLOSES)
		read_receipts(channel, &tally, &unanswered, &last, true);
	free(bytes);
	return tally;
}

/* Returns false at the end. */
static bool check_event(struct rdmanode *channel, const struct plan *plan, struct tally *tally,
			const struct rdmanode_event *event)
{
	if (event->type == RDMANODE_MESSAGE) {
		EQUAL(event->len, length_of(plan, tally->messages));
		CHECK(is_filled(event->data, event->len, plan->seed + tally->messages++));
	} else if (event->type == RDMANODE_SHUTDOWN) {
		OK(rdmanode_shutdown(channel, 0));
	}
	tally->error = event->error;
	return event->type != RDMANODE_END;
}

static struct tally read_all(struct rdmanode *channel, const struct plan *plan)
{
	static uint64_t buffer[2 * RDMANODE_DEFAULT_MESSAGE / sizeof(uint64_t)];
	struct rdmanode_event event;
	struct tally tally = {};
	bool more = true;

	while (more && (plan->ending != READER_CLOSES || tally.messages < plan->count / 2)) {
		size_t room = roll(2) ? sizeof(buffer) : roll(2000), left;
		const void *at = buffer;
		ssize_t ret;

		CHECK(wait_for(rdmanode_fd(channel), POLLIN, PATIENCE));
		if (roll(3)) {
			ret = read(rdmanode_fd(channel), buffer, room ?: 1);
			CHECK(ret > 0 || errno == EMSGSIZE);
			left = ret > 0 ? ret : 0;
			while (rdmanode_unpack(channel, &event, &at, &left) > 0)
				more = check_event(channel, plan, &tally, &event);
			OK(left);
		} else {
			ret = rdmanode_next(channel, &event, buffer, room, 0);
			CHECK(!ret || (ret == -EMSGSIZE && event.len > room));
			more = ret || check_event(channel, plan, &tally, &event);
		}
	}
	return tally;
}

static void run_case(unsigned int seed)
{
	static const unsigned int limits[] = { 1, 200, 5000, RDMANODE_DEFAULT_MESSAGE };
	struct plan plan = { .seed = seed, .ending = seed % ENDINGS };
	struct tally mine, theirs, *writer = &mine, *reader = &theirs;
	struct rdmanode *channel;
	bool writes;

	dice = seed;
	plan.count = 1 + roll(600);
	plan.limit = limits[roll(ARRAY_SIZE(limits))];
	plan.window = 1 << roll(21);
	writes = roll(2) == at_a;
	channel = channel_pair(WITH(.max_message = plan.limit, .window = plan.window));
	snprintf(result.text, sizeof(result.text), "seed %u", seed);
	mine = (writes ? write_all : read_all)(channel, &plan);
	rdmanode_close(channel);
	exchange(&mine, &theirs, sizeof(mine));
	if (!writes)
		return;
	if (plan.ending == READER_CLOSES) {
		CHECK(writer->error == -ECONNRESET && reader->messages <= writer->messages);
		return;
	}
	CHECK(reader->messages == plan.count && writer->messages == plan.count);
	EQUAL(reader->error, plan.ending == CLEANLY ? 0 : -ECONNRESET);
	OK(writer->error);
}

TEST(contract_holds_for_seeded_mixtures, NOTHING)
{
	unsigned int first = strtoul(getenv("SEED") ?: "0", NULL, 10) * CASES;

	for (unsigned int seed = first; seed < first + CASES; seed++)
		run_case(seed);
}
