// SPDX-License-Identifier: MIT
/* Strings, clocks and processes. */
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <time.h>

#include "sides.h"

/* Never freed: the process is short-lived. */
char *text(const char *format, ...)
{
	va_list args;
	char *made;

	va_start(args, format);
	if (vasprintf(&made, format, args) < 0)
		abort();
	va_end(args);
	return made;
}

FILE *start(const char *command)
{
	char program[PATH_MAX] = "";
	FILE *pipe;

	CHECK(readlink("/proc/self/exe", program, sizeof(program) - 1) > 0);
	pipe = popen(text("exec 2>&1; cd '%s' && %s", dirname(program), command), "r");
	CHECK(pipe);
	return pipe;
}

double now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

long now_ms(void)
{
	return now_us() / 1000;
}

pid_t spawn(void)
{
	pid_t child = fork();

	CHECK(child >= 0);
	return child;
}

void reap(pid_t child)
{
	int status;

	EQUAL(waitpid(child, &status, 0), child);
	OK(status);
}
