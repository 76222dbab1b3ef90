// SPDX-License-Identifier: GPL-2.0-only
/* The greetings with which two ranks show each other that they know the secret. */
#include <crypto/algapi.h>
#include <crypto/hash.h>
#include <linux/random.h>

#include "mesh/mesh.h"

/* The key is HMAC(@secret, @label), so one secret gives each job a key of its own. */
int rn_auth_set_key(struct rn_mesh *mesh, const void *secret, size_t len, const void *label,
		    u32 label_len)
{
	u8 key[RN_MAC_SIZE];
	int err = crypto_shash_setkey(mesh->hmac, secret, len);

	err = err ?: crypto_shash_tfm_digest(mesh->hmac, label, label_len, key);
	err = err ?: crypto_shash_setkey(mesh->hmac, key, sizeof(key));
	memzero_explicit(key, sizeof(key));
	return err;
}

/* RN_MAC_SIZE bytes that only this run's ranks can know. Its text is never that of a greeting. */
int rn_auth_derive(struct rn_mesh *mesh, const char *purpose, u64 serial, u8 *out)
{
	struct {
		char purpose[16];
		u8 run[RN_ID_SIZE];
		__le64 serial;
	} text = { .serial = cpu_to_le64(serial) };

	strscpy(text.purpose, purpose, sizeof(text.purpose));
	memcpy(text.run, mesh->run, sizeof(text.run));
	return crypto_shash_tfm_digest(mesh->hmac, (u8 *)&text, sizeof(text), out);
}

/* Between ranks that have the table, the answer has nothing to add to the ask. */
static bool is_bare(const struct rn_greeting *greeting, enum rn_greeting_step step)
{
	return step == RN_ANSWER &&
	       (greeting->kind == RN_EDGE_DATA || greeting->kind == RN_EDGE_RAIL);
}

/* Half of an HMAC proves a greeting. The other half then proves a bare answer to it. */
static void sign(struct rn_edge *edge, struct rn_greeting *greeting, enum rn_greeting_step step)
{
	u8 mac[RN_MAC_SIZE];

	greeting->step = step;
	if (is_bare(greeting, step)) {
		memcpy(greeting->proof, edge->counterproof, RN_PROOF_SIZE);
		return;
	}
	/* Should the hash fail, the greeting must match nothing that a peer can guess. */
	if (crypto_shash_tfm_digest(edge->mesh->hmac, (u8 *)greeting,
				    offsetof(struct rn_greeting, proof), mac))
		get_random_bytes(mac, sizeof(mac));
	memcpy(greeting->proof, mac, RN_PROOF_SIZE);
	memcpy(edge->counterproof, mac + RN_PROOF_SIZE, RN_PROOF_SIZE);
}

/* Whether @heard is what a holder of the key would make of @expected. */
static int verify(struct rn_edge *edge, struct rn_greeting *expected, enum rn_greeting_step step,
		  const struct rn_greeting *heard)
{
	if (heard->version != RN_MESH_VERSION)
		return -EPROTONOSUPPORT;
	sign(edge, expected, step);
	return crypto_memneq(expected, heard, sizeof(*heard)) ? -EKEYREJECTED : 0;
}

void rn_auth_ask(struct rn_edge *edge, u32 rail)
{
	struct rn_greeting *ask = &edge->said;
	struct rn_mesh *mesh = edge->mesh;

	*ask = (struct rn_greeting){
		.version = RN_MESH_VERSION,
		.kind = edge->kind,
		.rail = rail,
		.from = cpu_to_le32(mesh->rank),
		.to = cpu_to_le32(edge->rank),
		.ask_nonce = cpu_to_le64(get_random_u64()),
	};
	if (edge->kind == RN_EDGE_JOIN)
		ask->generation = cpu_to_le64(mesh->join.generation);
	else
		memcpy(ask->run, mesh->run, sizeof(ask->run));
	sign(edge, ask, RN_ASK);
}

int rn_auth_check_ask(struct rn_edge *edge)
{
	struct rn_greeting expected = edge->heard;

	return verify(edge, &expected, RN_ASK, &edge->heard);
}

/* The ask has passed its check. */
void rn_auth_answer(struct rn_edge *edge)
{
	struct rn_greeting *answer = &edge->said;

	*answer = edge->heard;
	if (!is_bare(answer, RN_ANSWER)) {
		memcpy(answer->run, edge->mesh->run, sizeof(answer->run));
		answer->wants_table = cpu_to_le32(edge->kind == RN_EDGE_TREE && !edge->mesh->table);
		answer->answer_nonce = cpu_to_le64(get_random_u64());
	}
	sign(edge, answer, RN_ANSWER);
}

int rn_auth_check_answer(struct rn_edge *edge)
{
	struct rn_greeting expected = edge->said;

	if (!is_bare(&expected, RN_ANSWER)) {
		expected.answer_nonce = edge->heard.answer_nonce;
		expected.wants_table = edge->heard.wants_table;
	}
	if (edge->kind == RN_EDGE_JOIN)
		memcpy(expected.run, edge->heard.run, sizeof(expected.run));
	return verify(edge, &expected, RN_ANSWER, &edge->heard);
}

/* The ask of a join is bound to no run, so only this shows that it was not replayed. */
void rn_auth_confirm(struct rn_edge *edge, struct rn_greeting *confirm)
{
	*confirm = edge->heard;
	sign(edge, confirm, RN_CONFIRM);
}

int rn_auth_check_confirm(struct rn_edge *edge, const struct rn_greeting *confirm)
{
	struct rn_greeting expected = edge->said;

	return verify(edge, &expected, RN_CONFIRM, confirm);
}
