/* SPDX-License-Identifier: GPL-2.0-only */
/* Tracepoints. They carry no payload, private data or secret. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rdmanode

#if !defined(RN_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define RN_TRACE_H

#include <linux/rdmanode.h>
#include <linux/tracepoint.h>

/* clang-format off */
DECLARE_EVENT_CLASS(rdmanode_state,
	TP_PROTO(const void *which, const struct rdmanode_addr *peer, const char *state, int error),
	TP_ARGS(which, peer, state, error),
	TP_STRUCT__entry(__field(const void *, which)
			 __array(u8, peer, 16)
			 __array(char, state, 16)
			 __field(int, error)),
	TP_fast_assign(__entry->which = which;
		       memcpy(__entry->peer, peer->ip, sizeof(__entry->peer));
		       strscpy_pad(__entry->state, state, sizeof(__entry->state));
		       __entry->error = error;),
	TP_printk("%p peer=%pI6c state=%s error=%d", __entry->which, __entry->peer, __entry->state,
		  __entry->error));

#define RN_STATE_EVENT(name)								\
	DEFINE_EVENT(rdmanode_state, name,						\
		     TP_PROTO(const void *which, const struct rdmanode_addr *peer,	\
			      const char *state, int error),				\
		     TP_ARGS(which, peer, state, error))

RN_STATE_EVENT(rdmanode_trunk);
RN_STATE_EVENT(rdmanode_channel);
RN_STATE_EVENT(rdmanode_connection);
RN_STATE_EVENT(rdmanode_mesh);

TRACE_EVENT(rdmanode_frame,
	TP_PROTO(const void *trunk, bool outgoing, u32 slot, u8 type, u8 flags, u16 len),
	TP_ARGS(trunk, outgoing, slot, type, flags, len),
	TP_STRUCT__entry(__field(const void *, trunk)
			 __field(u32, slot)
			 __field(u16, len)
			 __field(u8, type)
			 __field(u8, flags)
			 __field(bool, outgoing)),
	TP_fast_assign(__entry->trunk = trunk;
		       __entry->outgoing = outgoing;
		       __entry->slot = slot;
		       __entry->type = type;
		       __entry->flags = flags;
		       __entry->len = len;),
	TP_printk("%p %s slot=%u type=%s flags=%u len=%u", __entry->trunk,
		  __entry->outgoing ? "out" : "in", __entry->slot,
		  __print_symbolic(__entry->type, { 1, "open" }, { 2, "accept" }, { 3, "message" },
				   { 4, "begin" }, { 5, "part" }, { 6, "ack" }, { 7, "shutdown" },
				   { 8, "close" }, { 9, "signal" }, { 10, "alike" }),
		  __entry->flags, __entry->len));
/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH base
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
