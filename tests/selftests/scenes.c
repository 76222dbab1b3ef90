// SPDX-License-Identifier: MIT
#include <poll.h>
#include <sys/wait.h>

#include "scenes.h"

/* iWARP looks the QP up, and these plots have none. */
bool can_play(const struct plot *plot)
{
	return !plot->connects || !is_iwarp();
}

void at_every_step(void (*body)(const struct plot *plot, size_t index), bool only_new)
{
	unsigned int turn = 0;

	for (const struct plot *plot = plots; plot < plots + nr_plots; plot++) {
		size_t count = can_play(plot) ? plot->count : 0;

		for (size_t i = only_new ? plot->first_new : 0; i < count; i++) {
			snprintf(result.text, sizeof(result.text), "%s, step %zu", plot->name, i);
			if (turn++ % 2 == at_a)
				body(plot, i);
		}
	}
}

void set_scene(struct stage *stage, const struct plot *plot, size_t count)
{
	open_stage(stage, plot);
	OK(play(stage, plot->steps, count));
}

TEST(scenes_use_every_command, NOTHING)
{
	struct stage stage;
	struct call call;
	uint64_t used = 0;

	for (const struct plot *plot = plots; plot < plots + nr_plots; plot++)
		for (const struct step *step = plot->steps; step < plot->steps + plot->count;
		     step++)
			if (_IOC_TYPE(step->call) == RDMANODE_IOCTL)
				used |= 1ULL << _IOC_NR(step->call);
	open_stage(&stage, plots);
	call = call_of(&stage, &(struct step){ .call = RDMANODE_CMD_QUERY });
	OK(make_call(&stage, &call, NULL));
	EQUAL(used, call.args.query.commands);
}

static void close_party(struct stage *stage, bool askers)
{
	for (enum actor actor = 0; actor < ACTORS; actor++) {
		if (stage->fds[actor] < 0 || (actor < HOST) != askers)
			continue;
		close(stage->fds[actor]);
		stage->fds[actor] = -1;
	}
}

/* A process that alone holds one party's descriptors sleeps on them, and is killed. */
static void kill_party(struct stage *stage, bool askers)
{
	struct pollfd fds[ACTORS] = {};
	int ready[2], status;
	pid_t victim;

	OK(pipe(ready));
	victim = spawn();
	if (!victim) {
		close_party(stage, !askers);
		close(ready[1]);
		for (enum actor actor = 0; actor < ACTORS; actor++)
			fds[actor].fd = stage->fds[actor];
		poll(fds, ACTORS, -1);
		pause();
	}
	close_party(stage, askers);
	close(ready[1]);
	OK(read(ready[0], &status, 1));
	close(ready[0]);
	OK(kill(victim, SIGKILL));
	EQUAL(waitpid(victim, &status, 0), victim);
}

static void kill_either_party(const struct plot *plot, size_t index)
{
	for (int askers = 0; askers < 2; askers++) {
		struct stage stage;

		set_scene(&stage, plot, index + 1);
		kill_party(&stage, askers);
		for (enum actor actor = 0; stage.bound && actor < ACTORS; actor++)
			if (actor != HOST && stage.fds[actor] >= 0)
				EQUAL(wait_for(stage.fds[actor], 0, PATIENCE / 2), POLLHUP);
		close_stage(&stage);
	}
}

TEST(scenes_end_for_the_survivor_of_a_kill_in_any_state, DEVICE)
{
	at_every_step(kill_either_party, true);
}
