// SPDX-License-Identifier: MIT
#include "rows.h"

/* clang-format off */
#define OURS(run) { "ours", run, HEADLINE, 0 }
#define VIA(name, run, interface) { name, run, VARIANT, interface }
#define PEER(name, run) { name, run, RIVAL, 0 }
#define ASIDE(name, run) { name, run, BYSTANDER, 0 }

#define BY_EPOLL(run) VIA("epoll", run, EPOLL)
#define BY_URING(run) VIA("uring", run, URING)
#define LIBRDMACM PEER("librdmacm", librdmacm_connect)
#define SEND_BW PEER("ib_send_bw", ib_send_bw_rate)
#define QPERF PEER("qperf rc_bw", qperf_rate)
#define RDS PEER("RDS", rds_rate)

#define RATE(name, size, ...) \
	{ name, "msg/s", { size, 0, BLOCKING_READ }, \
	  { OURS(channel_rate), BY_EPOLL(channel_rate), BY_URING(channel_rate), \
	    __VA_ARGS__, ASIDE("TCP", tcp_rate) } }
#define ROUND_TRIP(name, size, ...) \
	{ name, "us", { size, 0, BLOCKING }, \
	  { OURS(channel_round_trip), PEER("verbs", verbs_round_trip), \
	    BY_EPOLL(channel_round_trip), BY_URING(channel_round_trip), \
	    ASIDE("TCP", tcp_round_trip), ASIDE("RDS", rds_round_trip), \
	    ASIDE("libfabric", libfabric_round_trip), __VA_ARGS__ } }

const struct row rows[] = {
	/* First, as it must wait for the trunks that are there to go. */
	{ "open-cold", "us", { 64, 1, BLOCKING },
	  { OURS(channel_open_cold), PEER("librdmacm", librdmacm_first_connect) } },
	{ "open-serial", "us", { 64, 1, BLOCKING },
	  { OURS(channel_open), LIBRDMACM, BY_EPOLL(loop_open), BY_URING(loop_open) } },
	{ "open-32", "us", { 64, 32, BLOCKING },
	  { OURS(channel_open), LIBRDMACM, BY_EPOLL(loop_open), BY_URING(loop_open) } },
	{ "open-then-send", "us", { 64, 1, BLOCKING }, { OURS(channel_open_then_send), LIBRDMACM } },

	RATE("rate-64", 64, VIA("recv", channel_rate, BLOCKING), QPERF, SEND_BW, RDS),
	RATE("rate-4k", 4096, QPERF, RDS),
	RATE("rate-1m", 1 << 20, QPERF, RDS),
	{ "rate-batched", "msg/s", { 64, 1, URING },
	  { OURS(loop_rate), PEER("TCP", tcp_rate), PEER("qperf tcp_bw", qperf_tcp_rate),
	    BY_EPOLL(loop_rate), ASIDE("TCP batched", tcp_batched_rate) } },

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
	{ "stream", "MB/s", { 65536, 0, BLOCKING },
	  { OURS(channel_stream), PEER("rsockets", rsockets_stream), ASIDE("TCP", tcp_stream) } },

	{ "connect-serial", "us", { 64, 1, BLOCKING }, { OURS(connection_connect), LIBRDMACM } },
	{ "connect-32", "us", { 64, 32, EPOLL }, { OURS(connection_connect), LIBRDMACM } },
	{ "direct-serial", "us", { 64, 1, BLOCKING },
	  { OURS(connection_direct), LIBRDMACM, ASIDE("QPs alone", verbs_bare_connect) } },
	{ "direct-32", "us", { 64, 32, EPOLL },
	  { OURS(connection_direct), LIBRDMACM, ASIDE("QPs alone", verbs_bare_connect) } },
	{ "write-64k", "msg/s", { 65536, 0, BLOCKING },
	  { OURS(connection_write), PEER("ib_write_bw", ib_write_bw_rate) } },
	{ "producer-64k", "msg/s", { 65536, 0, BLOCKING }, { OURS(connection_produce), SEND_BW } },

	{ "mesh-up", "us", {},
	  { OURS(mesh_up), PEER("TCP, verbs", tcp_mesh_up), VIA("cold", mesh_up_cold, BLOCKING) } },
	{ "mesh-qps", "us", {},
	  { OURS(mesh_qps), PEER("librdmacm", librdmacm_mesh_qps), ASIDE("TCP, verbs", tcp_mesh_qps) } },
	{ "barrier", "us", {},
	  { OURS(mesh_barrier), PEER("verbs", verbs_barrier), PEER("MPI_Barrier", mpi_barrier) } },
	{},
};
/* clang-format on */
