/* SPDX-License-Identifier: MIT */
/* libFuzzer's input is a program, which a target runs against the module. */
#ifndef FUZZ_H
#define FUZZ_H

#include "../common/stage.h"

/* input.c. Past its end, the input is all zeros. */
void start_input(const uint8_t *bytes, size_t len);
bool has_input(void);
uint8_t take_byte(void);
/* Mostly small, or close to a power of two. */
uint32_t take_number(void);
/* Changes one byte, or one aligned field. */
void garble(void *bytes, size_t len);

/* relay.c: a trunk within this host, whose buffers pass through this process. */
enum way {
	OUT, /* from the dialler */
	BACK,
};

/* With @garbled, the input changes the hellos. */
void open_relay(bool garbled);
void close_relay(void);
/* Passes buffers on, unchanged, until there are none. */
void relay_all(void);
/* Passes the next buffers on, and lets the input tamper with the frames of each. */
void relay_badly(bool bodies_only);
void inject_frame(void);

/* commands.c */
const struct plot *find_plot(const char *name);
enum actor take_actor(const struct stage *stage);
/* Makes a call that the input picks. With @garbled, it changes the arguments too. */
void take_call(struct stage *stage, bool garbled, struct io_uring *ring);

/* The targets. */
void fuzz_commands(void);
void fuzz_endpoints(void);
void fuzz_trunk(void);
void fuzz_mesh(void);

#endif
