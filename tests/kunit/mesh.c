// SPDX-License-Identifier: GPL-2.0-only
/* The mesh's greetings, its tree and its lists of missing ranks. */
#include <crypto/hash.h>

#include "mesh/mesh.h"
#include "support.h"

static void free_hmac(void *hmac)
{
	crypto_free_shash(hmac);
}

static struct rn_edge *make_edge(struct kunit *test, const char *secret, const char *job)
{
	struct rn_mesh *mesh = kunit_kzalloc(test, sizeof(*mesh), GFP_KERNEL);
	struct rn_edge *edge = kunit_kzalloc(test, sizeof(*edge), GFP_KERNEL);

	mesh->hmac = crypto_alloc_shash("hmac(sha256)", 0, 0);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, mesh->hmac);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, free_hmac, mesh->hmac), 0);
	KUNIT_ASSERT_EQ(test, rn_auth_set_key(mesh, secret, strlen(secret), job, strlen(job)), 0);
	edge->mesh = mesh;
	edge->kind = RN_EDGE_DATA;
	return edge;
}

static void ask_needs_the_secret_and_the_job(struct kunit *test)
{
	struct rn_edge *asker = make_edge(test, "secret", "job");
	struct rn_edge *others[] = { make_edge(test, "secret", "job"),
				     make_edge(test, "secreT", "job"),
				     make_edge(test, "secret", "joB") };

	rn_auth_ask(asker, 0);
	for (int i = 0; i < ARRAY_SIZE(others); i++) {
		others[i]->heard = asker->said;
		KUNIT_EXPECT_EQ(test, rn_auth_check_ask(others[i]), i ? -EKEYREJECTED : 0);
	}
}

static void ask_is_signed_in_every_byte(struct kunit *test)
{
	struct rn_edge *edge = make_edge(test, "secret", "job");

	rn_auth_ask(edge, 0);
	for (int i = 0; i < sizeof(edge->heard); i++) {
		edge->heard = edge->said;
		((u8 *)&edge->heard)[i] ^= 1;
		KUNIT_EXPECT_NE_MSG(test, rn_auth_check_ask(edge), 0, "byte %d", i);
	}
}

static void ask_sent_back_is_neither_an_answer_nor_a_confirm(struct kunit *test)
{
	struct rn_edge *edge = make_edge(test, "secret", "job");

	rn_auth_ask(edge, 0);
	edge->heard = edge->said;
	KUNIT_EXPECT_EQ(test, rn_auth_check_answer(edge), -EKEYREJECTED);
	KUNIT_EXPECT_EQ(test, rn_auth_check_confirm(edge, &edge->heard), -EKEYREJECTED);
}

/* Each kind of edge: some answers have an HMAC of their own, and some half of the ask's. */
static void answer_fits_only_its_own_ask_in_every_byte(struct kunit *test)
{
	struct rn_edge *asker = make_edge(test, "secret", "job");
	struct rn_edge *other = make_edge(test, "secret", "job");

	for (asker->kind = RN_EDGE_JOIN; asker->kind <= RN_EDGE_RAIL; asker->kind++) {
		rn_auth_ask(asker, 0);
		other->heard = asker->said;
		KUNIT_ASSERT_EQ(test, rn_auth_check_ask(other), 0);
		rn_auth_answer(other);
		KUNIT_EXPECT_MEMNEQ(test, other->said.proof, asker->said.proof, RN_PROOF_SIZE);
		for (int i = 0; i < sizeof(asker->heard); i++) {
			asker->heard = other->said;
			((u8 *)&asker->heard)[i] ^= 1;
			KUNIT_EXPECT_NE_MSG(test, rn_auth_check_answer(asker), 0, "byte %d", i);
		}
		asker->heard = other->said;
		KUNIT_EXPECT_EQ(test, rn_auth_check_answer(asker), 0);

		rn_auth_ask(asker, 0);
		asker->heard.ask_nonce = asker->said.ask_nonce;
		KUNIT_EXPECT_EQ(test, rn_auth_check_answer(asker), -EKEYREJECTED);
	}
}

KUNIT_DEFINE_ACTION_WRAPPER(put_table, rn_table_put, struct rn_table *);

/* Ranks are dealt out to the hosts in turn, and rank 0's address is not the lowest. */
static struct rn_table *make_table(struct kunit *test, struct rn_owner *owner, u32 size, u32 hosts)
{
	struct rn_table *table = rn_table_create(owner, size);
	u8 id[RN_MAC_SIZE] = {};

	KUNIT_ASSERT_NOT_NULL(test, table);
	for (u32 rank = 0; rank < size; rank++) {
		u32 host = (rank + hosts / 2) % hosts;

		memcpy(table->members[rank].rails[0], &host, sizeof(host));
	}
	memcpy(id, &hosts, sizeof(hosts));
	KUNIT_ASSERT_EQ(test, rn_table_share(&table, id), 0);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, put_table, table), 0);
	return table;
}

static void check_tree(struct kunit *test, const struct rn_table *table, u32 hosts)
{
	const struct rn_place *places = table->places;
	u32 linked = 0, crossings = 0;

	KUNIT_ASSERT_EQ(test, places[0].parent, RDMANODE_NO_RANK);
	for (u32 rank = 0; rank < table->size; rank++) {
		u32 children = 0;

		for (u32 at = places[rank].child; at != RDMANODE_NO_RANK; at = places[at].sibling) {
			KUNIT_ASSERT_EQ(test, places[at].parent, rank);
			KUNIT_ASSERT_EQ(test, places[at].depth, places[rank].depth + 1);
			KUNIT_ASSERT_LE(test, places[at].depth, RN_MAX_DEPTH);
			crossings += !rn_table_same_host(table, rank, at);
			children++;
		}
		KUNIT_ASSERT_LE(test, children, 2 * RN_FAN_OUT);
		linked += children;
	}
	KUNIT_EXPECT_EQ(test, linked, table->size - 1);
	KUNIT_EXPECT_EQ(test, crossings, hosts - 1);
}

static void tree_reaches_every_rank_and_each_host_once(struct kunit *test)
{
	static const u32 shapes[][2] = { { 1, 1 },
					 { 2, 2 },
					 { 18, 1 },
					 { 33, 2 },
					 { 300, 300 },
					 { 1000, 7 },
					 { RDMANODE_MAX_RANKS, 18 },
					 { RDMANODE_MAX_RANKS, 4400 } };
	struct rn_owner *owner = rn_test_owner(test);

	for (int i = 0; i < ARRAY_SIZE(shapes); i++)
		check_tree(test, make_table(test, owner, shapes[i][0], shapes[i][1]), shapes[i][1]);
}

static void table_is_shared_only_within_one_user(struct kunit *test)
{
	struct rn_owner *one = rn_test_owner(test), *other = rn_test_owner(test);
	struct rn_table *table = make_table(test, one, 8, 2);

	KUNIT_EXPECT_PTR_EQ(test, make_table(test, rn_test_owner(test), 8, 2), table);
	KUNIT_EXPECT_PTR_NE(test, make_table(test, one, 8, 4), table);
	other->uid = KUIDT_INIT(1000);
	KUNIT_EXPECT_PTR_NE(test, make_table(test, other, 8, 2), table);
}

static void missing_keeps_the_lowest_ranks_and_counts_the_rest(struct kunit *test)
{
	struct rdmanode_missing even = {}, odd = {};
	struct rn_missing wire;

	for (u32 rank = 100; rank--;)
		rn_missing_add(rank % 2 ? &odd : &even, rank);
	rn_missing_add(&even, 4);
	rn_missing_write(&wire, &odd);
	rn_missing_merge(&even, &wire, 1000);
	KUNIT_EXPECT_EQ(test, even.count, 100);
	for (u32 i = 0; i < RDMANODE_MAX_MISSING; i++)
		KUNIT_EXPECT_EQ(test, even.ranks[i], i);
}

static void missing_takes_no_rank_that_is_out_of_range(struct kunit *test)
{
	struct rdmanode_missing missing = {};
	struct rn_missing wire;

	memset(&wire, 0xff, sizeof(wire));
	wire.ranks[2] = cpu_to_le32(7);
	rn_missing_merge(&missing, &wire, 1000);
	KUNIT_EXPECT_EQ(test, missing.count, 1);
	KUNIT_EXPECT_EQ(test, missing.ranks[0], 7);
}

KUNIT_DEFINE_ACTION_WRAPPER(free_message, rn_record_free, struct rn_record *);

static void tree_refuses_a_message_out_of_turn(struct kunit *test)
{
	struct rn_branch child = { .edge = make_edge(test, "secret", "job") };
	struct rn_record *message = rn_record_create(rn_test_owner(test), RDMANODE_MESSAGE,
						     sizeof(struct rn_control), GFP_KERNEL);
	struct rn_mesh *mesh = child.edge->mesh;

	KUNIT_ASSERT_NOT_NULL(test, message);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, free_message, message), 0);
	KUNIT_EXPECT_EQ(test, rn_collective_release(mesh, message), -EPROTO);
	KUNIT_EXPECT_EQ(test, rn_roll_answered(&child, message), -EPROTO);
	KUNIT_EXPECT_EQ(test, rn_join_take_table(mesh, message), -EPROTO);
	KUNIT_EXPECT_EQ(test, rn_collective_token(&child, message), 0);
	KUNIT_EXPECT_EQ(test, rn_collective_token(&child, message), -EPROTO);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(ask_needs_the_secret_and_the_job),
	KUNIT_CASE(ask_is_signed_in_every_byte),
	KUNIT_CASE(ask_sent_back_is_neither_an_answer_nor_a_confirm),
	KUNIT_CASE(answer_fits_only_its_own_ask_in_every_byte),
	KUNIT_CASE(tree_reaches_every_rank_and_each_host_once),
	KUNIT_CASE(tree_refuses_a_message_out_of_turn),
	KUNIT_CASE(table_is_shared_only_within_one_user),
	KUNIT_CASE(missing_keeps_the_lowest_ranks_and_counts_the_rest),
	KUNIT_CASE(missing_takes_no_rank_that_is_out_of_range),
	{},
};

static struct kunit_suite suite = { .name = "rdmanode-mesh", .test_cases = cases };
kunit_test_suite(suite);
