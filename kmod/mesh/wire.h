/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What ranks say to each other, inside channels. Documentation/protocol.md has the rules.
 * Integers are little-endian.
 */
#ifndef RN_MESH_WIRE_H
#define RN_MESH_WIRE_H

#include <linux/rdmanode.h>

#define RN_MESH_VERSION 1
#define RN_ENDPOINT_MAGIC 0x50454e52 /* "RNEP" */
#define RN_ID_SIZE 16
#define RN_MAC_SIZE 32
#define RN_PROOF_SIZE (RN_MAC_SIZE / 2)
#define RN_SECRET_SIZE 24
#define RN_IP_SIZE 16

/* Where a rank's server is. Rails that it lacks are zeros. */
struct rn_member {
	u8 id[RN_ID_SIZE];
	u8 rails[RDMANODE_MAX_RAILS][RN_IP_SIZE];
};

struct rn_endpoint {
	__le32 magic;
	__le32 version;
	__le32 rank;
	__le32 size;
	struct rn_member member;
	u8 secret[RN_SECRET_SIZE];
	__le32 reserved;
	__le32 crc;
};

static_assert(sizeof(struct rn_endpoint) == RDMANODE_ENDPOINT_SIZE);

enum rn_edge_kind {
	RN_EDGE_JOIN,
	RN_EDGE_TREE,
	RN_EDGE_DATA,
	RN_EDGE_RAIL,
};

enum rn_greeting_step {
	RN_ASK, /* private data of the open */
	RN_ANSWER, /* private data of the accept */
	RN_CONFIRM, /* a message, on a join only */
};

/* Each step repeats the last one, adds its own fields and signs all of it: one block of SHA-256. */
struct rn_greeting {
	u8 version;
	u8 kind;
	u8 step;
	u8 rail;
	__le32 from;
	__le32 to;
	__le32 wants_table; /* in the answer to a parent */
	union {
		u8 run[RN_ID_SIZE];
		__le64 generation; /* in the ask of a join */
	};
	__le64 ask_nonce;
	__le64 answer_nonce;
	u8 proof[RN_PROOF_SIZE]; /* half of an HMAC */
};

struct rn_confirm {
	struct rn_greeting greeting;
	struct rn_member member;
	__le32 size;
	__le32 patience_ms; /* how much longer the rank waits */
	__le32 routed; /* its first rail is to be the address that the root sees */
	__le32 reserved;
};

enum rn_control_type {
	RN_CONTROL_TABLE, /* down: the next struct rn_member follow */
	RN_CONTROL_TOKEN, /* up: all below have entered; a rank and its bytes follow, for each giver */
	RN_CONTROL_RELEASE, /* down: the result follows */
	RN_CONTROL_OVERDUE, /* both ways: who is missing? */
	RN_CONTROL_MISSING, /* up: struct rn_missing follows */
};

/* Which collective a rank has entered. */
struct rn_call {
	__le32 phase;
	__le32 from;
	__le32 len;
};

/* Begins each message on the tree. */
struct rn_control {
	__le32 type;
	struct rn_call call; /* when overdue, @len is the time left in milliseconds */
	__le64 sequence;
	u8 run[RN_ID_SIZE];
};

struct rn_missing {
	__le32 count;
	__le32 ranks[RDMANODE_MAX_MISSING];
};

/* The private data of a close. RN_REASON_NONE is a clean leave; no notice at all is a death. */
struct rn_notice {
	__le32 reason;
	__le32 cause;
	__le32 phase;
	__le32 rank;
	__le32 reporter;
	struct rn_missing missing; /* left out if there are none */
};

#endif
