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

static void sign(struct rn_mesh *mesh, struct rn_greeting *greeting, enum rn_greeting_step step)
{
	greeting->step = step;
	/* Should the hash fail, the greeting must match nothing that a peer can guess. */
	if (crypto_shash_tfm_digest(mesh->hmac, (u8 *)greeting, offsetof(struct rn_greeting, mac),
				    greeting->mac))
		get_random_bytes(greeting->mac, sizeof(greeting->mac));
}

/* Whether @heard is what a holder of the key would make of @expected. */
static int verify(struct rn_mesh *mesh, struct rn_greeting *expected, enum rn_greeting_step step,
		  const struct rn_greeting *heard)
{
	if (heard->version != RN_MESH_VERSION)
		return -EPROTONOSUPPORT;
	sign(mesh, expected, step);
	return crypto_memneq(expected, heard, sizeof(*heard)) ? -EKEYREJECTED : 0;
}

void rn_auth_ask(struct rn_edge *edge)
{
	struct rn_greeting *ask = &edge->said;
	struct rn_mesh *mesh = edge->mesh;

	*ask = (struct rn_greeting){
		.version = RN_MESH_VERSION,
		.kind = edge->kind,
		.from = cpu_to_le32(mesh->rank),
		.to = cpu_to_le32(edge->rank),
		.size = cpu_to_le32(mesh->size),
		.generation = cpu_to_le64(mesh->join.generation),
	};
	if (edge->kind == RN_EDGE_JOIN)
		memcpy(ask->id, mesh->server.name.bytes, sizeof(ask->id));
	else
		memcpy(ask->run, mesh->run, sizeof(ask->run));
	get_random_bytes(ask->ask_nonce, sizeof(ask->ask_nonce));
	sign(mesh, ask, RN_ASK);
}

int rn_auth_check_ask(struct rn_edge *edge)
{
	struct rn_greeting expected = edge->heard;

	return verify(edge->mesh, &expected, RN_ASK, &edge->heard);
}

/* Accepts the channel. One that has ended meanwhile has news that says more. */
int rn_auth_answer(struct rn_edge *edge)
{
	struct rn_greeting *answer = &edge->said;
	int err;

	*answer = edge->heard;
	memcpy(answer->run, edge->mesh->run, sizeof(answer->run));
	get_random_bytes(answer->answer_nonce, sizeof(answer->answer_nonce));
	sign(edge->mesh, answer, RN_ANSWER);
	err = rn_channel_accept(edge->channel, answer, sizeof(*answer), true);
	edge->mesh->answered = true;
	return err == -EPIPE ? 0 : err;
}

int rn_auth_check_answer(struct rn_edge *edge)
{
	struct rn_greeting expected = edge->said;

	memcpy(expected.answer_nonce, edge->heard.answer_nonce, sizeof(expected.answer_nonce));
	if (edge->kind == RN_EDGE_JOIN)
		memcpy(expected.run, edge->heard.run, sizeof(expected.run));
	return verify(edge->mesh, &expected, RN_ANSWER, &edge->heard);
}

/* The ask of a join is bound to no run, so only this shows that it was not replayed. */
int rn_auth_confirm(struct rn_edge *edge, u32 patience_ms)
{
	struct rn_greeting confirm = edge->heard;

	confirm.patience_ms = cpu_to_le32(patience_ms);
	sign(edge->mesh, &confirm, RN_CONFIRM);
	return rn_edge_send(edge, &confirm, sizeof(confirm), NULL, 0);
}

int rn_auth_check_confirm(struct rn_edge *edge, const struct rn_greeting *confirm)
{
	struct rn_greeting expected = edge->said;

	expected.patience_ms = confirm->patience_ms;
	return verify(edge->mesh, &expected, RN_CONFIRM, confirm);
}
