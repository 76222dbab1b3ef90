// SPDX-License-Identifier: MIT
/* The rows, and how they are run and reported. Documentation/performance.md has the method. */
#include <sys/prctl.h>

#include "bench.h"

#define ROUNDS 5
#define PROFILED_ROUNDS 2
#define CONTENDERS 4

struct contender {
	const char *name;
	double (*run)(const struct work *work);
	bool aside; /* it is shown, and is not what the ratio is taken against */
};

/* The first contender is ours. */
struct row {
	const char *name;
	const char *unit;
	struct work work;
	struct contender contenders[CONTENDERS];
};

/* clang-format off */
#define OURS(run) { "ours", run, false }
#define PEER(name, run) { name, run, false }
#define ASIDE(name, run) { name, run, true }
#define LIBRDMACM PEER("librdmacm", librdmacm_connect)
#define VERBS PEER("verbs", verbs_round_trip)
#define QPERF PEER("qperf rc_bw", qperf_rate)
#define SEND_BW PEER("ib_send_bw", ib_send_bw_rate)
#define WRITE_BW PEER("ib_write_bw", ib_write_bw_rate)
#define RDS PEER("RDS", rds_rate)

static const struct row rows[] = {
	{ "open-serial", "us", { 64, 1, BLOCKING }, { OURS(channel_open), LIBRDMACM } },
	{ "open-32", "us", { 64, 32, BLOCKING }, { OURS(channel_open), LIBRDMACM } },
	{ "rate-64", "msg/s", { 64, 0, BLOCKING_READ }, { OURS(channel_rate), QPERF, SEND_BW, RDS } },
	{ "round-trip", "us", { 64, 0, BLOCKING }, { OURS(channel_round_trip), VERBS, ASIDE("TCP", tcp_round_trip) } },
	{ "connect-serial", "us", { 64, 1, BLOCKING }, { OURS(connection_connect), LIBRDMACM } },
	{ "direct-serial", "us", { 64, 1, BLOCKING }, { OURS(connection_direct), LIBRDMACM } },
	{ "direct-32", "us", { 64, 32, EPOLL }, { OURS(connection_direct), LIBRDMACM } },
	{ "write-64k", "msg/s", { 65536, 0, BLOCKING }, { OURS(connection_write), WRITE_BW } },
	{ "rate-batched", "msg/s", { 64, 0, URING },
	  { OURS(loop_rate), PEER("TCP", tcp_rate), ASIDE("TCP batched", tcp_batched_rate) } },
	{ "fan-in", "msg/s", { 64, 500, URING }, { OURS(loop_fan_in), PEER("verbs", verbs_fan_in) } },
	{ "stream", "MB/s", { 65536, 0, BLOCKING },
	  { OURS(channel_stream), PEER("rsockets", rsockets_stream), ASIDE("TCP", tcp_stream) } },
	{ "producer-64k", "msg/s", { 65536, 0, BLOCKING }, { OURS(connection_produce), SEND_BW } },

	{ "connect-32", "us", { 64, 32, EPOLL }, { OURS(connection_connect), LIBRDMACM } },
	{ "open-then-send", "us", { 64, 1, BLOCKING }, { OURS(channel_open_then_send), LIBRDMACM } },
	{ "rate-64-recv", "msg/s", { 64, 0, BLOCKING }, { OURS(channel_rate), QPERF } },
	{ "rate-64-epoll", "msg/s", { 64, 0, EPOLL }, { OURS(channel_rate), QPERF } },
	{ "rate-64-uring", "msg/s", { 64, 0, URING }, { OURS(channel_rate), QPERF } },
	{ "rate-1k", "msg/s", { 1000, 0, BLOCKING }, { OURS(channel_rate), QPERF } },
	{ "rate-64k", "msg/s", { 65536, 0, BLOCKING }, { OURS(channel_rate), QPERF, SEND_BW } },
	{ "round-trip-epoll", "us", { 64, 0, EPOLL }, { OURS(channel_round_trip), VERBS } },
	{ "round-trip-uring", "us", { 64, 0, URING }, { OURS(channel_round_trip), VERBS } },
	{ "round-trip-tool", "us", { 64, 0, BLOCKING }, { OURS(tool_ping), VERBS } },
	{ "round-trip-flood", "us", { 64, 0, BLOCKING }, { OURS(channel_flooded_round_trip), VERBS } },
	{ "rate-batched-epoll", "msg/s", { 64, 0, EPOLL }, { OURS(loop_rate), PEER("TCP", tcp_rate) } },
	{ "fan-in-epoll", "msg/s", { 64, 500, EPOLL }, { OURS(loop_fan_in), PEER("verbs", verbs_fan_in) } },
	{ "round-trip-64k", "us", { 65536, 0, BLOCKING }, { OURS(channel_round_trip), VERBS } },
};
/* clang-format on */

struct entry {
	const struct row *row;
	int index;
};

static double run_entry(const void *context)
{
	const struct entry *entry = context;

	return entry->row->contenders[entry->index].run(&entry->row->work);
}

static double measure(const struct row *row, int index)
{
	struct verdict mine, theirs;

	run_sides(run_entry, &(struct entry){ row, index }, &mine, &theirs);
	if (mine.status || theirs.status)
		stop(EXIT_FAILURE, text("%s, %s: %s; %s", row->name, row->contenders[index].name,
					mine.why, theirs.why));
	return mine.figure;
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* Above 1 when @ours is ahead. */
static double ratio(const struct row *row, double ours, double theirs)
{
	return strcmp(row->unit, "us") ? ours / theirs : theirs / ours;
}

static void run_row(const struct row *row, FILE *table)
{
	double figures[CONTENDERS][ROUNDS], ours, best = 0;
	int count = 0;

	while (count < CONTENDERS && row->contenders[count].run)
		count++;
	/* Each round starts with another contender, so that none always follows the same one. */
	for (int round = 0; round < ROUNDS; round++)
		for (int i = round; i < round + count; i++)
			figures[i % count][round] = measure(row, i % count);
	if (!at_a)
		return;

	for (int i = 0; i < count; i++) {
		qsort(figures[i], ROUNDS, sizeof(double), compare);
		printf("%-18s %-12s %10.1f %-5s (%.1f to %.1f)\n", i ? "" : row->name,
		       row->contenders[i].name, figures[i][ROUNDS / 2], row->unit, figures[i][0],
		       figures[i][ROUNDS - 1]);
		if (i == 1 || (i && !row->contenders[i].aside &&
			       ratio(row, figures[i][ROUNDS / 2], best) > 1))
			best = figures[i][ROUNDS / 2];
	}
	ours = figures[0][ROUNDS / 2];
	printf("%-18s %-12s %10.2f\n", "", "ratio", ratio(row, ours, best));
	fprintf(table, "%s\t%.1f\t%.1f\t%s\t%.2f\n", row->name, ours, best, row->unit,
		ratio(row, ours, best));
	fflush(table);
}

/* For a profile. */
static void run_alone(const struct row *row, unsigned long index)
{
	CHECK(index < CONTENDERS && row->contenders[index].run);
	for (int round = 0; round < PROFILED_ROUNDS; round++)
		measure(row, index);
}

static bool is_named(const char *name, char **names)
{
	for (char **given = names; *given; given++)
		if (!strcmp(name, *given))
			return true;
	return !*names;
}

int main(int argc, char **argv)
{
	char **names = start_sides(argc, argv);
	FILE *table = fopen(at_a ? text("%s/bench.tsv", getenv("OUT") ?: ".") : "/dev/null", "we");
	int picked = 0;

	/* Clearing one huge page takes longer under emulation than some whole runs. */
	OK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
	CHECK(table);
	fputs("row\tours\tpeer\tunit\tratio\n", table);
	fflush(table);
	if (at_a)
		printf("Median and range of %d interleaved runs. Above 1, we are ahead.\n", ROUNDS);
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		if (!is_named(rows[i].name, names))
			continue;
		if (getenv("CONTENDER"))
			run_alone(&rows[i], strtoul(getenv("CONTENDER"), NULL, 10));
		else
			run_row(&rows[i], table);
		picked++;
	}
	if (!picked)
		stop(2, "no row has such a name");
	return fclose(table) ? EXIT_FAILURE : EXIT_SUCCESS;
}
