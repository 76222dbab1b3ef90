/* SPDX-License-Identifier: MIT */
/* For the tests that do something to a descriptor in each of its states. */
#ifndef SCENES_H
#define SCENES_H

#include "../common/stage.h"
#include "harness.h"

bool can_play(const struct plot *plot);
/* The sides share the steps between them. A failed check names the step. */
void at_every_step(void (*body)(const struct plot *plot, size_t index), bool only_new);
/* Opens the stage, and plays the first @count steps. */
void set_scene(struct stage *stage, const struct plot *plot, size_t count);

#endif
