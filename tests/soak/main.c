// SPDX-License-Identifier: MIT
/*
 * Runs rounds for $DURATION seconds. A round is traffic under faults, then calm, in which all
 * traffic must recover, then silence, in which the kernel's memory is measured.
 */
#include <sys/mman.h>
#include <sys/wait.h>

#include "soak.h"

#define KMEMLEAK "/sys/kernel/debug/kmemleak"
#define PARAMETERS "/sys/module/rdmanode/parameters"
#define FAULTS_MS 40000
#define PEER_TIMEOUT_MS 3000
/* Partly filled slabs make the figure wander by some hundreds. */
#define FLAT_KIB 1536

static const struct worker workers[] = {
	{ "first", .session = serve_channel },
	{ "first", .session = open_channel },
	{ "second", .session = serve_channel },
	{ "second", .session = open_channel },
	{ "local", .session = serve_channel, .local = true },
	{ "local", .session = open_channel, .local = true },
	{ "direct", .session = serve_direct },
	{ "direct", .session = open_direct },
	{ "connection", .session = take_connection },
	{ "connection", .session = make_connection },
	{ "mesh", .session = run_rank, .rank = 0 },
	{ "mesh", .session = run_rank, .rank = 2 },
};

static pid_t pids[ARRAY_SIZE(workers)];

static void start_worker(size_t index);

static void kill_worker(void)
{
	size_t index = random() % ARRAY_SIZE(workers);
	int status;

	OK(kill(pids[index], SIGKILL));
	EQUAL(waitpid(pids[index], &status, 0), pids[index]);
	EQUAL(status, SIGKILL);
	start_worker(index);
}

static void disturb_cable(const char *netem, long ms)
{
	OK(shell("tc qdisc change dev eth0 root netem limit 100000 %s", netem));
	usleep(ms * 1000);
	OK(shell("tc qdisc change dev eth0 root netem limit 100000"));
}

static void lose_packets(void)
{
	disturb_cable("delay 2ms loss 5% reorder 5%", 2000);
}

/* For less than the peer timeout, or for more. */
static void cut_cable(void)
{
	disturb_cable("loss 100%", random() % (2 * PEER_TIMEOUT_MS));
}

static void remove_device(void)
{
	pid_t remover = spawn();
	int status;

	if (!remover)
		exit(!!shell(
			"rdma link delete rdma0 && rdma link add rdma0 type $DRIVER netdev eth0"));
	for (long begun = now_ms(); !waitpid(remover, &status, WNOHANG); usleep(100000)) {
		if (now_ms() - begun < PATIENCE)
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
			shell("ls -l /proc/%d/fd | grep -q uverbs && echo worker %zu holds it",
			      pids[i], i);
		stop(EXIT_FAILURE, "the removal of the device does not end");
	}
	OK(status);
}

static const struct {
	const char *name;
	void (*run)(void);
	int one_in;
} faults[] = {
	{ "kills", kill_worker, 2 },
	{ "spells of loss", lose_packets, 16 },
	{ "cable cuts", cut_cable, 32 },
	{ "device removals", remove_device, 48 },
};

struct shared {
	struct tally tally;
	unsigned long faults[ARRAY_SIZE(faults)];
	unsigned long clean[ARRAY_SIZE(workers)];
	int error[ARRAY_SIZE(workers)];
};

static struct shared *shared;
struct tally *tally;

static void start_worker(size_t index)
{
	unsigned int seed = random();

	pids[index] = spawn();
	if (pids[index])
		return;
	srandom(seed);
	for (;;) {
		int err = workers[index].session(&workers[index]);

		/* No fault here makes a peer break the protocol, or uses up a quota. */
		if (err == -EPROTO || err == -EDQUOT || err == -ENOSPC)
			OK(err);
		shared->error[index] = err;
		if (err) {
			COUNT(tally->broken, 1);
			usleep(100000);
		} else {
			COUNT(tally->clean, 1);
			COUNT(shared->clean[index], 1);
		}
	}
}

/* A worker ends by itself only when a check has failed. */
static void watch_workers(long ms)
{
	usleep(ms * 1000);
	OK(waitpid(-1, NULL, WNOHANG));
}

static void await_recovery(void)
{
	long begun = now_ms();

	memset(shared->clean, 0, sizeof(shared->clean));
	for (size_t i = 0; i < ARRAY_SIZE(workers); i++) {
		while (!shared->clean[i] && now_ms() - begun < 2 * PATIENCE)
			watch_workers(100);
		if (!shared->clean[i])
			stop(EXIT_FAILURE, text("worker %zu, '%s', has not recovered: %s", i,
						workers[i].name, strerror(-shared->error[i])));
	}
}

static double run_round(const void *context)
{
	srandom(*(const unsigned int *)context);
	for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
		start_worker(i);
	for (long begun = now_ms(); now_ms() - begun < FAULTS_MS; watch_workers(500)) {
		for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
			if (random() % faults[i].one_in)
				continue;
			faults[i].run();
			shared->faults[i]++;
		}
	}
	meet();
	await_recovery();
	return 0;
}

/* What the kernel holds and cannot reclaim, in KiB, once the trunks have idled out. */
static long kernel_memory(void)
{
	char line[32] = "";
	FILE *from;

	for (long begun = now_ms(); !shell("rdma resource show qp | grep -q 'type RC'");)
		CHECK(now_ms() - begun < PATIENCE);
	OK(shell("echo 2 >/proc/sys/vm/drop_caches"));
	shell("test -e " KMEMLEAK " || echo 1 | tee /sys/kernel/slab/*/shrink >/dev/null");
	from = start("awk '/^(SUnr|VmallocU|Percpu)/ { n += $2 } END { print n }' /proc/meminfo");
	CHECK(fgets(line, sizeof(line), from));
	OK(pclose(from));
	return atol(line);
}

static void report(long seconds, long first, long last)
{
	printf("# %ld s: %lu messages checked (%lu MiB); %lu sessions clean, %lu broken off;",
	       seconds, tally->messages, tally->bytes >> 20, tally->clean, tally->broken);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		printf(" %lu %s;", shared->faults[i], faults[i].name);
	printf(" kernel memory %ld KiB after the first round, %ld now\n", first, last);
}

int main(int argc, char **argv)
{
	long begun = now_ms(), duration = atol(getenv("DURATION") ?: "0"), first = 0, last;
	unsigned int seed = atol(getenv("SEED") ?: "0");

	start_sides(argc, argv);
	CHECK(in_guests);
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	tally = &shared->tally;
	OK(shell("echo %d >" PARAMETERS "/peer_timeout_ms", PEER_TIMEOUT_MS));
	OK(shell("echo 1000 >" PARAMETERS "/idle_timeout_ms"));
	printf("# seed %u\n", seed);

	for (seed = 2 * seed + at_a;; seed += 2) {
		struct verdict mine, theirs;

		run_sides(run_round, &seed, &mine, &theirs);
		if (mine.status || theirs.status)
			stop(EXIT_FAILURE, text("here: %s; there: %s", mine.why, theirs.why));
		last = kernel_memory();
		first = first ?: last;
		report((now_ms() - begun) / 1000, first, last);
		if (!both_say(now_ms() - begun < duration * 1000))
			break;
	}
	/* KASAN holds freed memory back, so there the guest's leak scan is the judge. */
	CHECK(last - first < FLAT_KIB || !access(KMEMLEAK, F_OK));
	return EXIT_SUCCESS;
}
