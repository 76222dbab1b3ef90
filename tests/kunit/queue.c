// SPDX-License-Identifier: GPL-2.0-only
/* Records, and the order in which a queue gives them out. */
#include <linux/random.h>

#include "queue/queue.h"
#include "support.h"

KUNIT_DEFINE_ACTION_WRAPPER(destroy_queue, rn_queue_destroy, struct rn_queue *);

static int make_queue(struct kunit *test)
{
	struct rn_queue *queue = kunit_kzalloc(test, sizeof(*queue), GFP_KERNEL);

	test->priv = queue;
	KUNIT_ASSERT_EQ(test, rn_queue_init(queue, rn_test_owner(test), GFP_KERNEL), 0);
	rn_queue_set_lanes(queue, 3);
	for (u32 rank = 0; rank < 3; rank++)
		KUNIT_ASSERT_EQ(test, rn_queue_add_lane(queue, rank), 0);
	return kunit_add_action_or_reset(test, destroy_queue, queue);
}

static void push(struct rn_queue *queue, enum rdmanode_record_type type, u32 rank, u64 tag)
{
	struct rn_record *record = rn_record_create(queue->owner, type, 0, GFP_KERNEL);

	record->head.rank = rank;
	record->head.tag = tag;
	rn_queue_push(queue, record);
}

/* The tag of the record that was taken, or the error. */
static long take(struct rn_queue *queue, u32 types, u32 rank)
{
	struct rn_filter filter = { .types = types, .rank = rank };
	struct rdmanode_record head;
	struct rn_record *record = rn_queue_find(queue, &filter, &head);

	if (IS_ERR(record))
		return PTR_ERR(record);
	rn_record_free(record);
	return head.tag;
}

static void record_keeps_its_bytes_across_pages(struct kunit *test)
{
	static const u32 lens[] = { 1, PAGE_SIZE - sizeof(struct rn_record),
				    PAGE_SIZE - sizeof(struct rn_record) + 1, 3 * PAGE_SIZE + 5 };
	u8 *in = kunit_kmalloc(test, 4 * PAGE_SIZE, GFP_KERNEL);
	u8 *out = kunit_kmalloc(test, 4 * PAGE_SIZE, GFP_KERNEL);
	struct rn_owner *owner = rn_test_owner(test);

	for (int i = 0; i < ARRAY_SIZE(lens); i++) {
		struct rn_record *record = rn_record_create(owner, 0, lens[i], GFP_KERNEL);

		get_random_bytes(in, lens[i]);
		for (u32 at = 0; at < lens[i]; at += 1000)
			rn_record_put(record, at, in + at, min(1000U, lens[i] - at));
		rn_record_get(record, 0, out, lens[i]);
		KUNIT_EXPECT_MEMEQ(test, in, out, lens[i]);
		rn_record_free(record);
	}
}

static void queue_gives_the_oldest_of_a_type_or_rank(struct kunit *test)
{
	u32 message = RDMANODE_TYPE(RDMANODE_MESSAGE), left = RDMANODE_TYPE(RDMANODE_SHUTDOWN);
	struct rn_queue *queue = test->priv;

	push(queue, RDMANODE_MESSAGE, 2, 1);
	push(queue, RDMANODE_BARRIER, 0, 2);
	push(queue, RDMANODE_MESSAGE, 1, 3);
	push(queue, RDMANODE_SHUTDOWN, 1, 4);
	push(queue, RDMANODE_MESSAGE, 2, 5);

	KUNIT_EXPECT_EQ(test, take(queue, message | left, 0), -EAGAIN);
	KUNIT_EXPECT_EQ(test, take(queue, message, 3), -EINVAL);
	KUNIT_EXPECT_EQ(test, take(queue, message | left, 1), 3);
	KUNIT_EXPECT_EQ(test, take(queue, message | left, 1), 4);
	KUNIT_EXPECT_EQ(test, take(queue, RDMANODE_ALL_TYPES, RDMANODE_NO_RANK), 1);
	KUNIT_EXPECT_EQ(test, take(queue, message, RDMANODE_NO_RANK), 5);
	KUNIT_EXPECT_EQ(test, take(queue, RDMANODE_ALL_TYPES, RDMANODE_NO_RANK), 2);
	KUNIT_EXPECT_FALSE(test, rn_queue_poll(queue));
}

static void queue_takes_back_records_in_their_order(struct kunit *test)
{
	struct rn_queue *queue = test->priv;
	LIST_HEAD(first);
	LIST_HEAD(second);

	for (int tag = 1; tag <= 5; tag++)
		push(queue, RDMANODE_MESSAGE, tag % 2, tag);
	KUNIT_EXPECT_EQ(test, rn_queue_take(queue, 2 * RDMANODE_RECORD_SIZE(0), &first), 2);
	KUNIT_EXPECT_EQ(test, rn_queue_take(queue, 2 * RDMANODE_RECORD_SIZE(0), &second), 2);
	rn_queue_put_back(queue, &first);
	rn_queue_put_back(queue, &second);

	KUNIT_EXPECT_EQ(test, take(queue, RDMANODE_ALL_TYPES, 0), 2);
	for (int tag = 1; tag <= 5; tag += tag == 1 ? 2 : 1)
		KUNIT_EXPECT_EQ(test, take(queue, RDMANODE_ALL_TYPES, RDMANODE_NO_RANK), tag);
}

static void queue_end_is_read_once_but_found_always(struct kunit *test)
{
	struct rdmanode_report report = { .status.error = ECONNRESET };
	struct rn_filter filter = { .rank = RDMANODE_NO_RANK, .room = PAGE_SIZE };
	struct rn_queue *queue = test->priv;
	struct rdmanode_status status;
	struct rdmanode_record head;
	LIST_HEAD(batch);

	KUNIT_EXPECT_FALSE(test, rn_queue_status(queue, &status));
	rn_queue_end(queue, &report, "why", 3);
	KUNIT_EXPECT_EQ(test, rn_queue_take(queue, sizeof(head), &batch), -EMSGSIZE);
	KUNIT_EXPECT_EQ(test, rn_queue_take(queue, PAGE_SIZE, &batch), 1);
	KUNIT_EXPECT_EQ(test, rn_queue_take(queue, PAGE_SIZE, &batch), 0);
	KUNIT_EXPECT_PTR_EQ(test, rn_queue_find(queue, &filter, &head), queue->end);
	KUNIT_EXPECT_EQ(test, head.len, sizeof(report) + 3);
	KUNIT_EXPECT_TRUE(test, rn_queue_status(queue, &status));
	KUNIT_EXPECT_EQ(test, status.error, ECONNRESET);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(record_keeps_its_bytes_across_pages),
	KUNIT_CASE(queue_gives_the_oldest_of_a_type_or_rank),
	KUNIT_CASE(queue_takes_back_records_in_their_order),
	KUNIT_CASE(queue_end_is_read_once_but_found_always),
	{},
};

static struct kunit_suite suite = { .name = "rdmanode-queue",
				    .init = make_queue,
				    .test_cases = cases };
kunit_test_suite(suite);
