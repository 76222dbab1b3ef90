// SPDX-License-Identifier: GPL-2.0-only
/* The accepting end of a real trunk, with a real server, against a peer that the test plays. */

#include "base/addr.h"
#include "channel/internal.h"
#include "support.h"

#define MAX_MESSAGE 100
#define WINDOW 1000
#define SLOTS 64

struct mock {
	struct rn_link link;
	struct rn_trunk *trunk;
	bool closed;
	unsigned int sends;
	unsigned int completed;
	u64 quiet; /* a bit for each send */
	u32 len;
	u8 out[RN_LINK_BUFFER] __aligned(8);
	u8 last[RN_LINK_BUFFER] __aligned(8);

	struct rn_server server;
	struct rn_channel *channel;
	unsigned int messages;
	int error;
};

/* A frame to feed in. Its body is these words, cut or padded with zeros to @len. */
struct frame {
	u8 type;
	u16 len;
	u32 words[5];
	u32 slot;
	u8 flags;
};

/* To the server "k". */
#define OPEN(id)                                                                        \
	{                                                                               \
		RN_FRAME_OPEN, 17, { MAX_MESSAGE, WINDOW, RN_ANY_UID, 1 << 8, 'k' }, id \
	}

/* To the root of the job "k". */
#define KNOCK(id)                                                                           \
	{                                                                                   \
		RN_FRAME_OPEN, 17,                                                          \
			{ MAX_MESSAGE, WINDOW, RN_ANY_UID, 1 << 8 | RN_SPACE_JOB, 'k' }, id \
	}

static struct mock *mock_of(struct rn_link *link)
{
	return container_of(link, struct mock, link);
}

static void *mock_buffer(struct rn_link *link)
{
	return memset(mock_of(link)->out, 0xa5, RN_LINK_BUFFER);
}

static void mock_send(struct rn_link *link, u32 len, bool quiet)
{
	struct mock *mock = mock_of(link);

	memcpy(mock->last, mock->out, len);
	mock->len = len;
	mock->quiet |= (u64)quiet << mock->sends++;
}

static void mock_close(struct rn_link *link)
{
	mock_of(link)->closed = true;
}

static const struct rn_link_ops link_ops = { .buffer = mock_buffer,
					     .send = mock_send,
					     .close = mock_close };

static void deliver(struct rn_channel *channel, struct rn_record *record)
{
	((struct mock *)channel->context)->messages += record->head.type == RDMANODE_MESSAGE;
	rn_record_free(record);
}

static void writable(struct rn_channel *channel)
{
}

static void ended(struct rn_channel *channel, const struct rdmanode_status *status,
		  const void *data, u32 len)
{
	((struct mock *)channel->context)->error = status->error;
}

static const struct rn_channel_ops channel_ops = { .deliver = deliver,
						   .writable = writable,
						   .ended = ended };

static int request(struct rn_server *server, struct rn_channel *channel, const void *data, u32 len)
{
	struct mock *mock = container_of(server, struct mock, server);

	if (mock->channel)
		return -EBUSY;
	mock->channel = channel;
	channel->ops = &channel_ops;
	channel->context = mock;
	return 0;
}

static void feed(struct mock *mock, u16 credits, const struct frame *frames, int count)
{
	u8 *buffer = kzalloc(RN_LINK_BUFFER, GFP_KERNEL), *exact;
	u32 len = sizeof(struct rn_buffer_head);

	((struct rn_buffer_head *)buffer)->credits = cpu_to_le16(credits);
	for (const struct frame *from = frames; from < frames + count && from->type; from++) {
		struct rn_frame *frame = (void *)(buffer + len);

		*frame = (struct rn_frame){ .slot = cpu_to_le32(from->slot),
					    .type = from->type,
					    .flags = from->flags,
					    .len = cpu_to_le16(from->len) };
		for (int i = 0; i < ARRAY_SIZE(from->words) && 4 * i < from->len; i++)
			((__le32 *)frame->body)[i] = cpu_to_le32(from->words[i]);
		/* A length past any buffer stands for a frame that is cut short. */
		len += sizeof(*frame) + (from->len > RN_LINK_BUFFER ? 0 : ALIGN(from->len, 8));
	}
	/* Of the exact size, so that KASAN sees a read past its end. */
	exact = kmemdup(buffer, len, GFP_KERNEL);
	mock->link.user->received(mock->link.context, exact, len);
	kfree(exact);
	kfree(buffer);
}

static void complete_sends(struct mock *mock)
{
	for (unsigned int i = mock->completed; i < mock->sends; i++) {
		u32 count = i + 1 - mock->completed;

		if (mock->quiet & BIT_ULL(i))
			continue;
		mock->completed += count;
		mock->link.user->sent(mock->link.context, count);
	}
}

static int send_message(struct mock *mock, u32 len)
{
	struct rn_record *record = rn_record_create(mock->server.owner, 0, len, GFP_KERNEL);
	int err;

	memset(record->bytes, 0, len);
	err = rn_channel_send(mock->channel, record);
	if (err)
		rn_record_free(record);
	return err;
}

/* Leaves one channel open, in slot 0, and the link idle with all its credits. */
static int connect(struct kunit *test)
{
	struct mock *mock = kunit_kzalloc(test, sizeof(*mock), GFP_KERNEL);
	struct rn_hello hello;

	test->priv = mock;
	mock->server.owner = rn_test_owner(test);
	mock->server.request = request;
	rn_name_make(&mock->server.name, RN_SPACE_PROGRAM, "k", 1);
	rn_terms_make(&mock->server.terms, 0, 0);
	KUNIT_ASSERT_EQ(test, rn_server_register(&mock->server), 0);

	mock->link.ops = &link_ops;
	mock->trunk =
		rn_trunk_admit(mock->server.owner->net, &rn_addr_loopback, &rn_channel_trunk_user);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, mock->trunk);
	rn_trunk_use_link(mock->trunk, &mock->link);
	rn_hello_fill(&hello);
	hello.slots = cpu_to_le32(SLOTS);
	hello.depth = cpu_to_le16(RN_MIN_DEPTH);
	mock->link.user->up(mock->link.context, &hello, sizeof(hello));
	/* No heartbeat may disturb the counts. */
	cancel_delayed_work_sync(&mock->trunk->tick);

	feed(mock, 0, &(struct frame)OPEN(0), 1);
	KUNIT_ASSERT_NOT_NULL(test, mock->channel);
	KUNIT_ASSERT_EQ(test, rn_channel_accept(mock->channel, KERNEL_SOCKPTR(NULL), 0, false), 0);
	complete_sends(mock);
	feed(mock, 1, NULL, 0);
	KUNIT_ASSERT_EQ(test, mock->sends, 1);
	return 0;
}

static void disconnect(struct kunit *test)
{
	struct rdmanode_status status = { .error = ECONNRESET };
	struct mock *mock = test->priv;

	if (mock->channel) {
		rn_channel_close(mock->channel, NULL, 0, false);
		rn_channel_put(mock->channel);
	}
	if (mock->link.user) {
		mock->link.user->down(mock->link.context, &status, NULL, 0);
		mock->link.user->released(mock->link.context);
	}
	rn_server_unregister(&mock->server);
}

static const struct bad_input {
	const char *name;
	struct frame frames[6];
	u16 credits;
} bad_inputs[] = {
	{ "credits that were never spent", {}, 1 },
	{ "unknown frame", { { RN_FRAME_ALIKE + 1 } } },
	{ "frame cut short", { { RN_FRAME_MESSAGE, U16_MAX } } },
	{ "slot out of range", { OPEN(SLOTS) } },
	{ "open of a slot in use", { OPEN(0) } },
	{ "open of a slot whose refusal is pending", { OPEN(1), OPEN(1) } },
	{ "open of a slot that waits in the lobby", { KNOCK(1), OPEN(1) } },
	{ "short open", { { RN_FRAME_OPEN, 15, {}, 1 } } },
	{ "name past the open", { { RN_FRAME_OPEN, 17, { 100, WINDOW, 0, 2 << 8 }, 1 } } },
	{ "name too long", { { RN_FRAME_OPEN, 300, { 100, WINDOW, 0, 129 << 8 }, 1 } } },
	{ "too much private data",
	  { { RN_FRAME_OPEN, 17 + 4097, { 100, WINDOW, 0, 1 << 8 }, 1 } } },
	{ "window too small", { { RN_FRAME_OPEN, 17, { 100, 455, 0, 1 << 8 }, 1 } } },
	{ "message size that wraps", { { RN_FRAME_OPEN, 17, { -128, WINDOW, 0, 1 << 8 }, 1 } } },
	{ "accept from the dialler", { { RN_FRAME_ACCEPT, 16, { MAX_MESSAGE, WINDOW } } } },
	{ "message too long", { { RN_FRAME_MESSAGE, MAX_MESSAGE + 1 } } },
	{ "message without credit",
	  { { RN_FRAME_MESSAGE, 100 },
	    { RN_FRAME_MESSAGE, 100 },
	    { RN_FRAME_MESSAGE, 100 },
	    { RN_FRAME_MESSAGE, 100 },
	    { RN_FRAME_MESSAGE, 0 } } },
	{ "no messages alike", { { RN_FRAME_ALIKE, 0 } } },
	{ "messages that are not alike", { { RN_FRAME_ALIKE, 7, .flags = 2 } } },
	{ "messages alike, and too long", { { RN_FRAME_ALIKE, 2 * MAX_MESSAGE + 2, .flags = 2 } } },
	{ "messages alike, without credit", { { RN_FRAME_ALIKE, 0, .flags = 8 } } },
	{ "begin too long", { { RN_FRAME_BEGIN, 4, { U32_MAX } } } },
	{ "empty begin", { { RN_FRAME_BEGIN, 0 } } },
	{ "part of nothing", { { RN_FRAME_PART, 1 } } },
	{ "part too long", { { RN_FRAME_BEGIN, 4, { 10 } }, { RN_FRAME_PART, 11 } } },
	{ "message within a message", { { RN_FRAME_BEGIN, 4, { 10 } }, { RN_FRAME_MESSAGE, 1 } } },
	{ "shutdown within a message", { { RN_FRAME_BEGIN, 4, { 10 } }, { RN_FRAME_SHUTDOWN } } },
	{ "message after shutdown", { { RN_FRAME_SHUTDOWN }, { RN_FRAME_MESSAGE, 1 } } },
	{ "two shutdowns", { { RN_FRAME_SHUTDOWN }, { RN_FRAME_SHUTDOWN } } },
	{ "credit for nothing", { { RN_FRAME_ACK, 8, { 1, 0 } } } },
	{ "receipt for nothing", { { RN_FRAME_ACK, 8, { 0, 1 } } } },
	{ "short ack", { { RN_FRAME_ACK, 4 } } },
	{ "signal that nobody takes", { { RN_FRAME_SIGNAL, 32 } } },
	{ "short close", { { RN_FRAME_CLOSE, 7 } } },
};

KUNIT_ARRAY_PARAM_DESC(bad_input, bad_inputs, name);

static void trunk_is_dropped_for_bad_input(struct kunit *test)
{
	const struct bad_input *input = test->param_value;
	struct mock *mock = test->priv;

	feed(mock, input->credits, input->frames, ARRAY_SIZE(input->frames));
	KUNIT_EXPECT_TRUE(test, mock->closed);
	KUNIT_EXPECT_EQ(test, mock->error, EPROTO);
}

static void trunk_takes_good_input(struct kunit *test)
{
	static const struct frame frames[] = {
		{ RN_FRAME_MESSAGE, 100 }, { RN_FRAME_BEGIN, 4, { 10 } },
		{ RN_FRAME_PART, 9 },	   { RN_FRAME_ACK, 8 },
		{ RN_FRAME_PART, 1 },	   { RN_FRAME_ALIKE, 9, .flags = 3 },
		{ RN_FRAME_SHUTDOWN },	   { RN_FRAME_CLOSE, 8 },
	};
	struct mock *mock = test->priv;

	mock->error = -1;
	feed(mock, 0, frames, ARRAY_SIZE(frames));
	KUNIT_EXPECT_FALSE(test, mock->closed);
	KUNIT_EXPECT_EQ(test, mock->messages, 5);
	KUNIT_EXPECT_EQ(test, mock->error, 0);
}

static void trunk_close_that_missed_a_message_is_not_clean(struct kunit *test)
{
	static const struct frame frames[] = { { RN_FRAME_SHUTDOWN }, { RN_FRAME_CLOSE, 8 } };
	struct mock *mock = test->priv;

	KUNIT_EXPECT_EQ(test, send_message(mock, 1), 0);
	feed(mock, 0, frames, ARRAY_SIZE(frames));
	KUNIT_EXPECT_EQ(test, mock->error, ECONNRESET);
}

static void trunk_sends_at_once_when_idle_and_coalesces_when_busy(struct kunit *test)
{
	struct mock *mock = test->priv;

	/* The first is alone, and needs no completion. The second makes the link busy. */
	for (int i = 0; i < 6; i++) {
		KUNIT_EXPECT_EQ(test, send_message(mock, 3), 0);
		KUNIT_EXPECT_EQ(test, mock->sends, i ? 3 : 2);
	}
	KUNIT_EXPECT_EQ(test, mock->quiet, 0b011);
	complete_sends(mock);
	KUNIT_EXPECT_EQ(test, mock->sends, 4);
	KUNIT_EXPECT_EQ(test, mock->len, 8 + 8 + ALIGN(4 * 3, 8));
	/* Not one byte of what the buffer held before has left with it. */
	KUNIT_EXPECT_NULL(test, memchr(mock->last, 0xa5, mock->len));
}

static void trunk_never_runs_out_of_buffers_by_quiet_sends(struct kunit *test)
{
	struct mock *mock = test->priv;

	for (int i = 0; i < 3 * RN_LINK_SENDS; i++) {
		static const struct frame ack = { RN_FRAME_ACK, 8, { RDMANODE_MESSAGE_OVERHEAD } };

		KUNIT_ASSERT_EQ(test, send_message(mock, 0), 0);
		KUNIT_ASSERT_EQ(test, mock->sends, i + 2);
		complete_sends(mock);
		feed(mock, 1, &ack, 1);
	}
}

static void trunk_keeps_its_last_credit_for_returning_credits(struct kunit *test)
{
	struct mock *mock = test->priv;

	for (int i = 0; i < RN_MIN_DEPTH + 1; i++) {
		KUNIT_EXPECT_EQ(test, send_message(mock, 0), 0);
		complete_sends(mock);
	}
	KUNIT_EXPECT_EQ(test, mock->sends - 1, RN_MIN_DEPTH - 1);

	for (int i = 0; i < RN_LINK_DEPTH / 2; i++)
		feed(mock, 0, NULL, 0);
	KUNIT_EXPECT_EQ(test, mock->sends - 1, RN_MIN_DEPTH);
	KUNIT_EXPECT_EQ(test, le16_to_cpup((__le16 *)mock->last), RN_LINK_DEPTH / 2);

	/* A peer that goes on sending, and gives no credit back, runs out of its own. */
	for (int i = 0; i < RN_LINK_DEPTH; i++)
		feed(mock, 0, NULL, 0);
	KUNIT_EXPECT_FALSE(test, mock->closed);
	feed(mock, 0, NULL, 0);
	KUNIT_EXPECT_TRUE(test, mock->closed);
}

static void trunk_refuses_every_slot_in_one_buffer(struct kunit *test)
{
	struct frame *opens = kunit_kcalloc(test, SLOTS, sizeof(*opens), GFP_KERNEL);
	struct mock *mock = test->priv;

	for (int id = 1; id < SLOTS; id++)
		opens[id - 1] = (struct frame)OPEN(SLOTS - id);
	feed(mock, 0, opens, SLOTS);
	KUNIT_ASSERT_EQ(test, mock->len, 8 + (SLOTS - 1) * 16);
	for (int id = 1; id < SLOTS; id++) {
		const struct rn_frame *frame = (void *)(mock->last + 16 * id - 8);

		KUNIT_EXPECT_EQ(test, le32_to_cpu(frame->slot), id);
		KUNIT_EXPECT_EQ(test, frame->type, RN_FRAME_CLOSE);
		KUNIT_EXPECT_EQ(test, frame->body[0], RN_REASON_BACKLOG);
	}
	KUNIT_EXPECT_EQ(test, send_message(mock, 1), 0);
}

/* Empties the lobby. Returns the reason of the one frame that was sent since @sends, a close. */
static int refusal_since(struct kunit *test, unsigned int sends, u32 id)
{
	struct mock *mock = test->priv;
	const struct rn_frame *frame = (void *)(mock->last + sizeof(struct rn_buffer_head));

	rn_lobby_empty();
	rn_trunk_flush_held();
	KUNIT_ASSERT_EQ(test, mock->sends, sends + 1);
	KUNIT_ASSERT_EQ(test, mock->len, 8 + 16);
	KUNIT_EXPECT_EQ(test, le32_to_cpu(frame->slot), id);
	KUNIT_EXPECT_EQ(test, frame->type, RN_FRAME_CLOSE);
	KUNIT_EXPECT_NULL(test, xa_load(&mock->trunk->slots, id));
	return frame->body[0];
}

static void lobby_refuses_a_knock_whose_root_never_comes(struct kunit *test)
{
	feed(test->priv, 0, &(struct frame)KNOCK(1), 1);
	KUNIT_EXPECT_EQ(test, refusal_since(test, 1, 1), RN_REASON_NO_NAME);
}

static void lobby_answers_a_knock_that_was_withdrawn_only_once(struct kunit *test)
{
	static const struct frame frames[] = { KNOCK(1), { RN_FRAME_CLOSE, 8, .slot = 1 } };
	struct mock *mock = test->priv;

	feed(mock, 0, frames, ARRAY_SIZE(frames));
	KUNIT_EXPECT_EQ(test, mock->sends, 2);
	KUNIT_EXPECT_EQ(test, refusal_since(test, 1, 1), RN_REASON_NO_NAME);
}

static int turn_away(struct rn_server *server, struct rn_channel *channel, const void *data,
		     u32 len)
{
	return -EBUSY;
}

/* On a slow machine the lobby's own time may run out first, so the root has several tries. */
static void lobby_hands_a_knock_to_a_root_that_comes_after_it(struct kunit *test)
{
	struct mock *mock = test->priv;
	struct rn_server *root = kunit_kzalloc(test, sizeof(*root), GFP_KERNEL);
	int reason = RN_REASON_NO_NAME;

	root->owner = mock->server.owner;
	root->terms = mock->server.terms;
	root->request = turn_away;
	rn_name_make(&root->name, RN_SPACE_JOB, "k", 1);
	for (int i = 0; i < 10 && reason == RN_REASON_NO_NAME; i++) {
		feed(mock, !!i, &(struct frame)KNOCK(1), 1);
		KUNIT_ASSERT_EQ(test, rn_server_register(root), 0);
		rn_lobby_empty();
		rn_server_unregister(root);
		reason = refusal_since(test, i + 1, 1);
		complete_sends(mock);
	}
	KUNIT_EXPECT_EQ(test, reason, RN_REASON_BACKLOG);
}

/* Each buffer repeats an open that is refused, in a slot of its own, and an empty message. */
static void trunk_is_dropped_by_a_peer_that_only_sends(struct kunit *test)
{
	struct mock *mock = test->priv;
	u32 id;

	for (id = 1; id < SLOTS && !mock->closed; id++) {
		struct frame frames[] = { OPEN(id), { RN_FRAME_MESSAGE, 0 } };

		feed(mock, 0, frames, ARRAY_SIZE(frames));
		complete_sends(mock);
		rn_channel_consumed(mock->channel, RDMANODE_MESSAGE_OVERHEAD, 0);
	}
	KUNIT_EXPECT_LE(test, id, RN_MIN_DEPTH + 2 * RN_LINK_DEPTH);
	KUNIT_EXPECT_LE(test, mock->sends, 1 + RN_MIN_DEPTH);
	KUNIT_EXPECT_EQ(test, mock->error, EPROTO);
}

static void hello_is_checked_field_by_field(struct kunit *test)
{
	static const struct {
		size_t offset;
		u16 value;
		int err;
	} changes[] = {
		{ offsetof(struct rn_hello, newest), RN_VERSION + 5, 0 },
		{ offsetof(struct rn_hello, features), U16_MAX, 0 },
		{ offsetof(struct rn_hello, magic), 0, -EPROTO },
		{ offsetof(struct rn_hello, oldest), RN_VERSION + 1, -EPROTONOSUPPORT },
		{ offsetof(struct rn_hello, newest), RN_VERSION - 1, -EPROTONOSUPPORT },
		{ offsetof(struct rn_hello, buffer_size), RN_MIN_BUFFER - 1, -EPROTO },
		{ offsetof(struct rn_hello, depth), RN_MIN_DEPTH - 1, -EPROTO },
		{ offsetof(struct rn_hello, peer_timeout_ms), 1, -EPROTO },
	};
	struct rn_hello hello, copy;

	for (int i = 0; i < ARRAY_SIZE(changes); i++) {
		rn_hello_fill(&hello);
		*(__le16 *)((u8 *)&hello + changes[i].offset) = cpu_to_le16(changes[i].value);
		KUNIT_EXPECT_EQ(test, rn_hello_check(&copy, &hello, sizeof(hello)), changes[i].err);
	}
	rn_hello_fill(&hello);
	KUNIT_EXPECT_EQ(test, rn_hello_check(&copy, &hello, sizeof(hello) - 1), -EPROTO);
	KUNIT_EXPECT_EQ(test, rn_hello_check(&copy, NULL, 0), -EPROTO);
}

static struct kunit_case cases[] = {
	KUNIT_CASE_PARAM(trunk_is_dropped_for_bad_input, bad_input_gen_params),
	KUNIT_CASE(trunk_takes_good_input),
	KUNIT_CASE(trunk_close_that_missed_a_message_is_not_clean),
	KUNIT_CASE(trunk_sends_at_once_when_idle_and_coalesces_when_busy),
	KUNIT_CASE(trunk_never_runs_out_of_buffers_by_quiet_sends),
	KUNIT_CASE(trunk_keeps_its_last_credit_for_returning_credits),
	KUNIT_CASE(trunk_refuses_every_slot_in_one_buffer),
	KUNIT_CASE(trunk_is_dropped_by_a_peer_that_only_sends),
	KUNIT_CASE(lobby_refuses_a_knock_whose_root_never_comes),
	KUNIT_CASE(lobby_answers_a_knock_that_was_withdrawn_only_once),
	KUNIT_CASE(lobby_hands_a_knock_to_a_root_that_comes_after_it),
	KUNIT_CASE(hello_is_checked_field_by_field),
	{},
};

static struct kunit_suite suite = { .name = "rdmanode-trunk",
				    .init = connect,
				    .exit = disconnect,
				    .test_cases = cases };
kunit_test_suite(suite);
