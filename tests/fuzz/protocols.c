// SPDX-License-Identifier: MIT
/* Real objects at both ends of a trunk, and a hostile hand on the frames between them. */
#include "fuzz.h"

/* Goes on with the plot, whatever has become of the actors. Nothing here may wait. */
static void push_on(struct stage *stage, const struct plot *plot, size_t *index)
{
	const struct step *step;
	struct call call;

	while (*index < plot->count && !plot->steps[*index].call)
		++*index;
	if (*index == plot->count)
		return;
	step = &plot->steps[(*index)++];
	call = call_of(stage, step);
	if (!step->gives || stage->fds[step->gives] < 0)
		play_call(stage, step, &call);
}

static void run_plot(const struct plot *plot, bool whole_frames)
{
	size_t index = 0, head_start = take_byte() % plot->count;
	struct stage stage;

	open_relay(whole_frames && take_byte() >= 240);
	open_stage(&stage, plot);
	while (index < head_start) {
		relay_all();
		push_on(&stage, plot, &index);
	}
	while (has_input()) {
		unsigned int how = take_byte() % 8;

		if (how == 0)
			relay_all();
		else if (how <= 2)
			push_on(&stage, plot, &index);
		else if (how == 3)
			take_call(&stage, false, NULL);
		else if (how <= 5 && whole_frames)
			inject_frame();
		else
			relay_badly(!whole_frames);
	}
	relay_all();
	close_stage(&stage);
	relay_all();
	close_relay();
}

void fuzz_trunk(void)
{
	static const char *const names[] = { "channel", "stream", "rejected_channel", "direct" };

	run_plot(find_plot(names[take_byte() % ARRAY_SIZE(names)]), true);
}

void fuzz_mesh(void)
{
	static const char *const names[] = { "joined_mesh", "gathered_mesh", "lazy_mesh",
					     "paired_ranks" };

	run_plot(find_plot(names[take_byte() % ARRAY_SIZE(names)]), false);
}
