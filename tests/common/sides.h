/* SPDX-License-Identifier: MIT */
/*
 * A test or a benchmark runs twice at once, as side a and as side b, each time in fresh
 * processes: on two hosts, or both on one. The sides keep in step over TCP.
 */
#ifndef SIDES_H
#define SIDES_H

#include <errno.h>
#include <rdmanode.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* For what must succeed: long enough for the slowest kernel under emulation. */
#define PATIENCE 40000
#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))

struct verdict {
	double figure;
	int status;
	char why[500];
};

extern bool at_a, in_guests;
extern const char *self, *peer, *host_a, *host_b;

/* Reads the command line, finds the other side, and returns the names that were given. */
char **start_sides(int argc, char **argv);
bool is_picked(const char *name, char **names);
void run_sides(double (*body)(const void *context), const void *context, struct verdict *mine,
	       struct verdict *theirs);
/* Between bodies: whether this holds at both sides. */
bool both_say(bool mine);

/* Within a body. */
__attribute__((noreturn)) void stop(int status, const char *why);
/* Returns when the other side has got here too. */
void meet(void);
/* Sends @mine, and receives the other side's. */
void exchange(const void *mine, void *theirs, size_t len);

/* check.c */
extern struct rdmanode_result result;
/* Options that fill in the result above, which a failed check shows. */
#define WITH(...) (&(struct rdmanode_options){ .result = &result, __VA_ARGS__ })

#define CHECK(condition) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, #condition))
#define EQUAL(got, wanted) check_equal(__FILE__, __LINE__, #got, got, wanted)
#define OK(call) check_equal(__FILE__, __LINE__, #call, call, 0)
#define CONTAINS(whole, part) check_text(__FILE__, __LINE__, whole, part)

__attribute__((noreturn)) void fail_at(const char *file, int line, const char *why);
void check_equal(const char *file, int line, const char *what, long long got, long long wanted);
void check_text(const char *file, int line, const char *whole, const char *part);
void fill(void *bytes, size_t len, unsigned int seed);
bool is_filled(const void *bytes, size_t len, unsigned int seed);

/* system.c */
__attribute__((format(printf, 1, 2))) char *text(const char *format, ...);
#define shell(...) system(text(__VA_ARGS__))
/* Starts a command in this program's folder. The pipe has its output and its errors. */
FILE *start(const char *command);
double now_us(void);
long now_ms(void);
pid_t spawn(void);
void reap(pid_t child);

#endif
