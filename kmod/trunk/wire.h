/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * All that trunks and channels put on the wire. Documentation/protocol.md has the rules.
 * Integers are little-endian. Reserved fields are sent as zero and ignored.
 */
#ifndef RN_WIRE_H
#define RN_WIRE_H

#include <linux/rdmanode.h>

#define RN_MAGIC 0x45444f4e /* "NODE" */
#define RN_VERSION 1
/* The least that a peer may offer: room for the largest open, and for the credit rules. */
#define RN_MIN_BUFFER 8192
#define RN_MIN_DEPTH 4

/* The private data of the dial and of its accept. */
struct rn_hello {
	__le32 magic;
	__le16 oldest;
	__le16 newest;
	__le32 features;
	__le32 buffer_size;
	__le16 depth;
	__le16 reserved;
	__le32 slots;
	__le32 peer_timeout_ms;
	__le32 idle_timeout_ms;
	u8 instance[16];
};

/* Begins each buffer. Frames follow; a buffer without any is a heartbeat. */
struct rn_buffer_head {
	__le16 credits;
	u8 reserved[6];
};

enum rn_frame_type {
	RN_FRAME_OPEN = 1, /* struct rn_open, the name, private data */
	RN_FRAME_ACCEPT, /* struct rn_accept, private data */
	RN_FRAME_MESSAGE, /* a whole message */
	RN_FRAME_BEGIN, /* struct rn_begin */
	RN_FRAME_PART, /* the next bytes of the message that was begun */
	RN_FRAME_ACK, /* struct rn_ack */
	RN_FRAME_SHUTDOWN,
	RN_FRAME_CLOSE, /* struct rn_close, private data */
	RN_FRAME_SIGNAL, /* for the kernel at the other end, and so needs no credit */
	RN_FRAME_ALIKE, /* as many short messages of one length as the flags say, end to end */
};

#define RN_FRAME_RECEIPT 1 /* on the frame that completes a message: acknowledge it now */
#define RN_FRAME_ALIGN 8

struct rn_frame {
	__le32 slot;
	u8 type;
	u8 flags;
	__le16 len; /* of the body, which is padded with zeros to RN_FRAME_ALIGN */
	u8 body[];
};

static inline u32 rn_frame_size(u32 len)
{
	return sizeof(struct rn_frame) + ALIGN(len, RN_FRAME_ALIGN);
}

/* How many whole messages that ask for no receipt the frame is. */
static inline u32 rn_frame_count(const struct rn_frame *frame)
{
	if (frame->type == RN_FRAME_ALIKE)
		return frame->flags;
	return frame->type == RN_FRAME_MESSAGE && !frame->flags;
}

/* Names live in separate spaces, so a program can neither squat on a mesh nor open one. */
enum rn_space {
	RN_SPACE_PROGRAM,
	RN_SPACE_JOB,
	RN_SPACE_RANK,
};

#define RN_ANY_UID 0xffffffffU

struct rn_open {
	__le32 max_message;
	__le32 window;
	__le32 uid;
	u8 space;
	u8 name_len;
	u8 addressed; /* a struct rn_ends follows the name */
	u8 reserved;
};

/* The memory link stands for all of a host's addresses, so there an open says which it meant. */
struct rn_ends {
	u8 from[16];
	u8 to[16];
};

struct rn_accept {
	__le32 max_message;
	__le32 window;
	__le32 uid;
	__le32 reserved;
};

struct rn_begin {
	__le32 len;
};

struct rn_ack {
	__le32 credit;
	__le32 received; /* messages queued so far, modulo 2^32 */
};

struct rn_close {
	__le32 reason;
	__le32 received;
};

/* Errno values differ between architectures, so the wire has its own. */
enum rn_reason {
	RN_REASON_NONE,
	RN_REASON_GONE,
	RN_REASON_REJECTED,
	RN_REASON_NO_NAME,
	RN_REASON_BACKLOG,
	RN_REASON_WRONG_UID,
	RN_REASON_QUOTA,
	RN_REASON_NO_MEMORY,
	RN_REASON_NO_SLOT,
	RN_REASON_TIMEOUT,
	RN_REASON_PROTOCOL,
	RN_REASON_VERSION,
	RN_REASON_NO_LISTENER,
	RN_REASON_UNREACHABLE,
	RN_REASON_NO_ROUTE,
	RN_REASON_NO_DEVICE,
	RN_REASON_SILENT,
	RN_REASON_WRONG_KEY,
	RN_REASON_GENERATION,
	RN_REASON_SIZE,
	RN_REASON_DUPLICATE,
	RN_REASON_LEFT,
	RN_REASON_DEADLINE,
	RN_REASON_CLIENTS,
	RN_REASON_WRONG_PEER,
	RN_REASONS,
};

enum rn_reason rn_reason(int err);
int rn_reason_errno(u32 reason);
void rn_hello_fill(struct rn_hello *hello);
int rn_hello_check(struct rn_hello *hello, const void *data, u32 len);

#endif
