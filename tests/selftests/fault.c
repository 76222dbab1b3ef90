// SPDX-License-Identifier: MIT
/* Allocations and user copies that fail. The guest's leak scan and rmmod judge what is left. */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>

#include "scenes.h"
#include "trunk.h"

#define FAILED_PLAYS 25

static int nth_file;

static void prepare_faults(void)
{
	if (access(FAILSLAB, F_OK))
		skip("this kernel has no fault injection");
	OK(shell("cd " FAILSLAB " && echo 0 >verbose && echo 0 >../fail_usercopy/verbose"));
	OK(shell("cd " FAILSLAB " && echo N >ignore-gfp-wait && echo N >cache-filter"));
	nth_file = open("/proc/thread-self/fail-nth", O_RDWR);
	CHECK(nth_file >= 0);
}

static void fail_nth(unsigned int nth)
{
	char number[16];

	CHECK(write(nth_file, number, sprintf(number, "%u", nth)) > 0);
}

/* If the fault is still to come, it may hit either of these two calls, and is then spent. */
static bool fault_has_hit(void)
{
	char left = 0;
	bool hit = pread(nth_file, &left, 1, 0) == 1 && left == '0';

	CHECK(write(nth_file, "0", 1) == 1 || errno == EFAULT);
	return hit;
}

/* Gives whether the step got as far as the @nth allocation or copy. */
static bool fail_step_once(struct stage *stage, const struct step *step, size_t left,
			   unsigned int nth)
{
	struct call call = call_of(stage, step);
	bool hit;
	int err;

	fail_nth(nth);
	err = play_call(stage, step, &call);
	hit = fault_has_hit();
	if (!hit || (err != -ENOMEM && err != -EFAULT))
		OK(err);

	/* It may still end in a failure event; but if the CM lost a message, only at a deadline. */
	if (!err && !stage->connects)
		play(stage, step + 1, left - 1);
	/* One that failed has changed nothing, unless it was its results that were not copied. */
	if (err == -ENOMEM || (err && !(_IOC_DIR(call.number) & _IOC_READ)))
		OK(play(stage, step, left));
	return hit;
}

static void fail_step(const struct plot *plot, size_t index)
{
	bool hit = plot->steps[index].call;
	struct rdmanode *keeper = NULL;
	struct stage stage;

	if (!plot->opens_port)
		OK(rdmanode_serve(&keeper, "keeper", NULL));
	for (unsigned int nth = 1; hit; nth++) {
		set_scene(&stage, plot, index);
		hit = fail_step_once(&stage, &plot->steps[index], plot->count - index, nth);
		close_stage(&stage);
		/* Each step copies something. */
		CHECK(hit || nth > 1);
	}
	rdmanode_close(keeper);
}

TEST(fault_in_each_allocation_and_copy_of_each_command_is_a_clean_error, GUESTS)
{
	prepare_faults();
	at_every_step(fail_step, false);
}

TEST(fault_in_opening_the_device_is_a_clean_error, GUESTS)
{
	bool hit = true;

	prepare_faults();
	for (unsigned int nth = 1; hit; nth++) {
		int fd;

		fail_nth(nth);
		fd = blank_descriptor();
		hit = fault_has_hit();
		CHECK(fd >= 0 || (hit && (fd == -ENOMEM || fd == -EFAULT)));
		close(fd);
	}
}

/* Each open must dial: the peer has no server, and each namespace is new. */
TEST(fault_in_each_allocation_of_a_dial_is_a_clean_error, GUESTS)
{
	static const struct step open = { .actor = ASKER, .call = RDMANODE_CMD_OPEN };
	bool hit = true;

	prepare_faults();
	reload_both("");
	for (unsigned int nth = 1; hit; nth++) {
		struct stage stage;

		if (!at_a)
			OK(unshare(CLONE_NEWNET));
		open_stage(&stage, &(struct plot){ .steps = &open, .count = 1 });
		if (at_a)
			stage.host = parse_address(peer);
		hit = fail_step_once(&stage, &open, 1, nth);
		if (status_of(stage.fds[ASKER]).kind != RDMANODE_BLANK)
			EQUAL(wait_for(stage.fds[ASKER], 0, PATIENCE / 2), POLLHUP);
		close_stage(&stage);
	}
}

/* All that the module allocates for a peer's sake is charged, and so comes from these caches. */
static int aim_at_the_receive_path(void)
{
	int probability = open(FAILSLAB "/probability", O_WRONLY);

	OK(shell(
		"cd /sys/kernel/slab && echo 1 | tee kmalloc-cg-*/failslab rn_*/failslab >/dev/null"));
	OK(shell("cd " FAILSLAB " && echo Y >cache-filter && echo -1 >times"));
	return probability;
}

static void set_chance(int probability, const char *percent)
{
	CHECK(write(probability, percent, strlen(percent)) > 0);
}

TEST(fault_in_receiving_ends_only_the_object_that_it_hits, GUESTS)
{
	struct rdmanode *server, *bystander;
	int probability;

	prepare_faults();
	probability = aim_at_the_receive_path();
	OK(rdmanode_serve(&server, "bystander", WITH()));
	OK(rdmanode_open(&bystander, self, "bystander", WITH(.flags = RDMANODE_NONBLOCK),
			 RDMANODE_FOREVER));
	EQUAL(next_event(server).type, RDMANODE_PENDING);
	for (const struct plot *plot = plots + at_a; plot < plots + nr_plots; plot += 2) {
		snprintf(result.text, sizeof(result.text), "%s", plot->name);
		for (int failed = can_play(plot) ? 0 : FAILED_PLAYS; failed < FAILED_PLAYS;) {
			struct stage stage;
			int err;

			open_stage(&stage, plot);
			set_chance(probability, "5");
			err = play(&stage, plot->steps, plot->count);
			close_stage(&stage);
			set_chance(probability, "0");
			if (err == -EPROTO)
				OK(err);
			failed += !!err;
		}
	}
	/* It shares the trunk with them all. */
	OK(wait_for(rdmanode_fd(bystander), 0, 0));
}

/* Gives whether a message was lost, which must have ended the channel at both sides. */
static bool receive_shakily(struct rdmanode *channel, int probability)
{
	static char message[3 * 4096];
	ssize_t mine = 0, theirs;

	if (!at_a)
		set_chance(probability, "10");
	meet();
	for (size_t len = 3; len <= sizeof(message) && mine >= 0; len *= 8) {
		fill(message, len, at_a ? len : 0);
		/* A read that fails for want of memory leaves its message queued. */
		do
			mine = at_a ? rdmanode_send(channel, message, len, PATIENCE) :
				      rdmanode_recv(channel, message, len, PATIENCE);
		while (mine == -ENOMEM && !wait_for(rdmanode_fd(channel), 0, 0));
		CHECK(mine < 0 || is_filled(message, len, len));
	}
	if (!at_a)
		set_chance(probability, "0");
	exchange(&mine, &theirs, sizeof(mine));
	if ((at_a ? theirs : mine) >= 0)
		return false;
	while (rdmanode_recv(channel, message, sizeof(message), 0) >= 0)
		;
	EQUAL(await_end(channel), -ENOMEM);
	return true;
}

TEST(fault_in_receiving_from_another_host_spares_the_trunk, GUESTS)
{
	struct rdmanode *server, *bystander, *channel;
	int probability;

	prepare_faults();
	probability = aim_at_the_receive_path();
	server = serve_at_b("shaky", NULL);
	bystander = channel_pair(NULL);
	for (int failed = 0; failed < FAILED_PLAYS; rdmanode_close(channel)) {
		channel = open_or_accept(server, "shaky", NULL);
		failed += receive_shakily(channel, probability);
	}
	echo_once(bystander);
}

TEST(fault_in_admitting_a_trunk_refuses_that_dial_alone, GUESTS)
{
	struct rdmanode *bystander, *stranger;
	int probability = -1;

	prepare_faults();
	reload_both("source_trunks=1000");
	serve_at_b("open", NULL);
	bystander = channel_pair(NULL);
	if (!at_a) {
		probability = aim_at_the_receive_path();
		set_chance(probability, "40");
	}
	meet();
	for (int refused = 0; at_a && refused < 12; rdmanode_close(stranger)) {
		int err = dial_as(1, &stranger);

		CHECK(!err || err == -EBUSY);
		refused += !!err;
	}
	meet();
	if (!at_a)
		set_chance(probability, "0");
	meet();
	echo_once(bystander);
}
