/* SPDX-License-Identifier: GPL-2.0-only */
/* The body of a channel's SIGNAL frames. Documentation/protocol.md has the rules. */
#ifndef RN_DIRECT_WIRE_H
#define RN_DIRECT_WIRE_H

#include <linux/types.h>

#define RN_DIRECT_MAX_ID 0x7fffffff

enum rn_signal_type {
	RN_SIGNAL_REQUEST = 1,
	RN_SIGNAL_PORT, /* there is no path to borrow: make a CM exchange with this port */
	RN_SIGNAL_ACCEPT,
	RN_SIGNAL_READY,
	RN_SIGNAL_END,
};

/* Private data follows a request, an accept, or an end that is a reject. */
struct rn_signal {
	u8 type;
	u8 from_asker; /* each end numbers the connections that it asks for */
	u8 reads_in;
	u8 reads_out;
	__le32 id;
	__le32 qp_num;
	__le32 psn;
	u8 rnr_retries;
	u8 reason;
	__le16 port;
	u8 token[12];
};

#endif
