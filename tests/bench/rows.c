// SPDX-License-Identifier: MIT
#include "rows.h"

/* clang-format off */
#define OURS(run) { "ours", run, HEADLINE, 0 }
#define VIA(name, run, interface) { name, run, VARIANT, interface }
#define PEER(name, run) { name, run, RIVAL, 0 }
#define ASIDE(name, run) { name, run, BYSTANDER, 0 }

#define BY_EPOLL(run) VIA("epoll", run, EPOLL)
#define BY_URING(run) VIA("uring", run, URING)
#define EACH_WAY(run, peer, ...) { OURS(run), peer, BY_EPOLL(run), BY_URING(run), __VA_ARGS__ }
#define LIBRDMACM PEER("librdmacm", librdmacm_connect)
#define SEND_BW PEER("ib_send_bw", ib_send_bw_rate)
#define QPERF PEER("qperf rc_bw", qperf_rate)
#define RDS PEER("RDS", rds_rate)

#define RATE(name, size, ...) \
	{ name, "msg/s", { size, 0, BLOCKING_READ }, \
	  { OURS(channel_rate), QPERF, BY_EPOLL(channel_rate), BY_URING(channel_rate), \
	    RDS, ASIDE("TCP", tcp_rate), __VA_ARGS__ } }
#define ROUND_TRIP(name, size, ...) \
	{ name, "us", { size, 0, BLOCKING }, \
	  { OURS(channel_round_trip), PEER("verbs", verbs_round_trip), \
	    BY_EPOLL(channel_round_trip), BY_URING(channel_round_trip), \
	    ASIDE("TCP", tcp_round_trip), ASIDE("RDS", rds_round_trip), \
	    ASIDE("libfabric", libfabric_round_trip), __VA_ARGS__ } }
#define BATCHED(name, size) \
	{ name, "msg/s", { size, 1, URING }, \
	  { OURS(loop_rate), PEER("TCP", tcp_rate), PEER("qperf tcp_bw", qperf_tcp_rate), \
	    BY_EPOLL(loop_rate), ASIDE("TCP batched", tcp_batched_rate) } }
#define STREAM(name, size) \
	{ name, "MB/s", { size, 0, BLOCKING }, \
	  EACH_WAY(channel_stream, PEER("rsockets", rsockets_stream), ASIDE("TCP", tcp_stream)) }
#define WRITE(name, size) \
	{ name, "msg/s", { size, 0, BLOCKING }, \
	  EACH_WAY(connection_write, PEER("ib_write_bw", ib_write_bw_rate)) }
#define PRODUCER(name, size) \
	{ name, "msg/s", { size, 0, BLOCKING }, EACH_WAY(connection_produce, SEND_BW) }
#define CONNECTS(name, window, run, ...) \
	{ name, "us", { 64, window, BLOCKING }, EACH_WAY(run, LIBRDMACM, __VA_ARGS__) }

const struct row rows[] = {
	/* First, as it must wait for the trunks that are there to go. */
	{ "open-cold", "us", { 64, 1, BLOCKING },
	  EACH_WAY(channel_open_cold, PEER("librdmacm", librdmacm_first_connect)) },
	{ "open-serial", "us", { 64, 1, BLOCKING },
	  { OURS(channel_open), LIBRDMACM, BY_EPOLL(loop_open), BY_URING(loop_open) } },
	{ "open-32", "us", { 64, 32, BLOCKING },
	  { OURS(channel_open), LIBRDMACM, BY_EPOLL(loop_open), BY_URING(loop_open) } },
	{ "open-4k", "us", { 4096, 1, BLOCKING },
	  { OURS(channel_open), LIBRDMACM, BY_EPOLL(loop_open), BY_URING(loop_open) } },
	CONNECTS("open-then-send", 1, channel_open_then_send),

	RATE("rate-64", 64, VIA("recv", channel_rate, BLOCKING), SEND_BW),
	RATE("rate-4k", 4096),
	RATE("rate-1m", 1 << 20),
	BATCHED("rate-batched", 64),
	BATCHED("rate-batched-4k", 4096),

	ROUND_TRIP("round-trip", 64, VIA("tool", tool_ping, BLOCKING),
		   VIA("flooded", channel_flooded_round_trip, BLOCKING)),
	ROUND_TRIP("round-trip-4k", 4096),
	ROUND_TRIP("round-trip-1m", 1 << 20),
	{ "fan-in", "msg/s", { 64, 500, URING },
	  { OURS(loop_fan_in), PEER("verbs", verbs_fan_in), BY_EPOLL(loop_fan_in) } },
	{ "fan-in-1000", "msg/s", { 64, 1000, URING },
	  { OURS(loop_fan_in), PEER("verbs", verbs_fan_in), BY_EPOLL(loop_fan_in) } },
	{ "fan-in-1000-4k", "msg/s", { 4096, 1000, URING },
	  { OURS(loop_fan_in), PEER("verbs", verbs_fan_in), BY_EPOLL(loop_fan_in) } },

	STREAM("stream", 65536),
	STREAM("stream-64", 64),
	STREAM("stream-4k", 4096),
	STREAM("stream-1m", 1 << 20),

	CONNECTS("connect-serial", 1, connection_connect),
	CONNECTS("connect-32", 32, connection_connect),
	CONNECTS("direct-serial", 1, connection_direct, ASIDE("QPs alone", verbs_bare_connect)),
	CONNECTS("direct-32", 32, connection_direct, ASIDE("QPs alone", verbs_bare_connect)),
	WRITE("write-64k", 65536),
	WRITE("write-64", 64),
	WRITE("write-4k", 4096),
	WRITE("write-1m", 1 << 20),
	PRODUCER("producer-64k", 65536),
	PRODUCER("producer-64", 64),
	PRODUCER("producer-4k", 4096),
	PRODUCER("producer-1m", 1 << 20),

	{ "mesh-up", "us", { .interface = BLOCKING_READ },
	  EACH_WAY(mesh_up, PEER("TCP, verbs", tcp_mesh_up), VIA("recv", mesh_up, BLOCKING),
	    VIA("cold", mesh_up_cold, BLOCKING_READ)) },
	{ "mesh-qps", "us", {},
	  EACH_WAY(mesh_qps, PEER("librdmacm", librdmacm_mesh_qps),
	    ASIDE("TCP, verbs", tcp_mesh_qps)) },
	{ "barrier", "us", {},
	  EACH_WAY(mesh_barrier, PEER("verbs", verbs_barrier), PEER("MPI_Barrier", mpi_barrier)) },
	{},
};
/* clang-format on */
