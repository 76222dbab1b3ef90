// SPDX-License-Identifier: GPL-2.0-only
/* The mesh's arithmetic and its greetings. */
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

	rn_auth_ask(asker);
	for (int i = 0; i < ARRAY_SIZE(others); i++) {
		others[i]->heard = asker->said;
		KUNIT_EXPECT_EQ(test, rn_auth_check_ask(others[i]), i ? -EKEYREJECTED : 0);
	}
}

static void ask_is_signed_in_every_byte(struct kunit *test)
{
	struct rn_edge *edge = make_edge(test, "secret", "job");

	rn_auth_ask(edge);
	for (int i = 0; i < sizeof(edge->heard); i++) {
		edge->heard = edge->said;
		((u8 *)&edge->heard)[i] ^= 1;
		KUNIT_EXPECT_NE_MSG(test, rn_auth_check_ask(edge), 0, "byte %d", i);
	}
}

static void ask_sent_back_is_neither_an_answer_nor_a_confirm(struct kunit *test)
{
	struct rn_edge *edge = make_edge(test, "secret", "job");

	rn_auth_ask(edge);
	edge->heard = edge->said;
	KUNIT_EXPECT_EQ(test, rn_auth_check_answer(edge), -EKEYREJECTED);
	KUNIT_EXPECT_EQ(test, rn_auth_check_confirm(edge, &edge->heard), -EKEYREJECTED);
}

/* After the last round, each rank must have heard of every other. */
static void barrier_rounds_reach_every_rank(struct kunit *test)
{
	struct rn_mesh *mesh = kunit_kzalloc(test, sizeof(*mesh), GFP_KERNEL);
	u64 *known = kunit_kcalloc(test, 2 * 64, sizeof(*known), GFP_KERNEL), *before = known + 64;

	for (mesh->size = 1; mesh->size <= 64; mesh->size++) {
		for (u32 rank = 0; rank < mesh->size; rank++)
			known[rank] = BIT_ULL(rank);
		for (u32 round = 0; round < order_base_2(mesh->size); round++) {
			memcpy(before, known, 64 * sizeof(*known));
			for (mesh->rank = 0; mesh->rank < mesh->size; mesh->rank++) {
				u32 source = rn_barrier_source(mesh, round);
				u32 target = rn_barrier_target(mesh, round);

				KUNIT_ASSERT_EQ(test, rn_barrier_round(mesh, source, mesh->rank),
						round);
				KUNIT_ASSERT_EQ(test, rn_barrier_round(mesh, mesh->rank, target),
						round);
				known[mesh->rank] |= before[source];
			}
		}
		for (u32 rank = 0; rank < mesh->size; rank++)
			KUNIT_ASSERT_EQ(test, known[rank], GENMASK_ULL(mesh->size - 1, 0));
	}
}

static int token(struct rn_edge *edge, u32 round, u64 sequence)
{
	struct rn_control control = { .round = cpu_to_le32(round),
				      .sequence = cpu_to_le64(sequence) };

	return rn_barrier_token(edge, &control);
}

static void barrier_refuses_a_token_out_of_turn(struct kunit *test)
{
	struct rn_edge *edge = make_edge(test, "secret", "job");

	edge->mesh->size = 4;
	edge->rank = 2;
	KUNIT_EXPECT_EQ(test, token(edge, 0, 0), -EPROTO);
	KUNIT_EXPECT_EQ(test, token(edge, 1, 1), -EPROTO);
	KUNIT_EXPECT_EQ(test, token(edge, 1, 0), 0);
	KUNIT_EXPECT_EQ(test, token(edge, 1, 0), -EPROTO);
	KUNIT_EXPECT_EQ(test, token(edge, 1, 1), 0);
	KUNIT_EXPECT_EQ(test, token(edge, 1, 2), -EPROTO);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(ask_needs_the_secret_and_the_job),
	KUNIT_CASE(ask_is_signed_in_every_byte),
	KUNIT_CASE(ask_sent_back_is_neither_an_answer_nor_a_confirm),
	KUNIT_CASE(barrier_rounds_reach_every_rank),
	KUNIT_CASE(barrier_refuses_a_token_out_of_turn),
	{},
};

static struct kunit_suite suite = { .name = "rdmanode-mesh", .test_cases = cases };
kunit_test_suite(suite);
