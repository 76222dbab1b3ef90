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
#define RN_SECRET_SIZE 32

/* Where a rank's server is. A loopback address stands for the root's host. */
struct rn_member {
	u8 ip[16];
	u8 id[RN_ID_SIZE];
};

struct rn_endpoint {
	__le32 magic;
	__le32 version;
	__le32 rank;
	__le32 size;
	struct rn_member member;
	u8 secret[RN_SECRET_SIZE];
	u8 reserved[44];
	__le32 crc;
};

static_assert(sizeof(struct rn_endpoint) == RDMANODE_ENDPOINT_SIZE);

enum rn_edge_kind {
	RN_EDGE_JOIN,
	RN_EDGE_CONTROL,
	RN_EDGE_DATA,
};

enum rn_greeting_step {
	RN_ASK, /* private data of the open */
	RN_ANSWER, /* private data of the accept */
	RN_CONFIRM, /* a message, on a join only */
};

/* Each step repeats the last one, adds its own fields and signs all of it. */
struct rn_greeting {
	u8 version;
	u8 kind;
	u8 step;
	u8 reserved;
	__le32 from;
	__le32 to;
	__le32 size;
	__le64 generation;
	__le32 patience_ms; /* in a confirm: how much longer the rank waits */
	__le32 reserved2;
	u8 run[RN_ID_SIZE]; /* on a join, from the answer on */
	u8 id[RN_ID_SIZE]; /* on a join: the name of the rank's server */
	u8 ask_nonce[RN_ID_SIZE];
	u8 answer_nonce[RN_ID_SIZE];
	u8 mac[RN_MAC_SIZE];
};

enum rn_control_type {
	RN_CONTROL_TOKEN,
	RN_CONTROL_TABLE, /* a struct rn_member for each rank follows */
};

struct rn_control {
	__le32 type;
	__le32 round;
	__le64 sequence;
	u8 run[RN_ID_SIZE];
};

/* The private data of a close. RN_REASON_NONE is a clean leave; no notice at all is a death. */
struct rn_notice {
	__le32 reason;
	__le32 cause;
	__le32 phase;
	__le32 rank;
	__le32 reporter;
};

#endif
