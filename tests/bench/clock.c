// SPDX-License-Identifier: MIT
/* The clock of a run. Under tests/bench/profile, perf records only while it goes. */
#include <fcntl.h>

#include "bench.h"

static double begun;

static bool tell_perf(const char *command)
{
	const char *control = getenv("PERF_CONTROL");
	int fd = control ? open(control, O_WRONLY | O_CLOEXEC) : -1;

	CHECK(!control || (write(fd, command, strlen(command)) > 0 && !close(fd)));
	return control;
}

void start_clock(void)
{
	tell_perf("enable\n");
	begun = now_us();
}

bool has_run(double us)
{
	return now_us() - begun > us;
}

double stop_clock(double operations)
{
	double took = now_us() - begun;

	if (tell_perf("disable\n"))
		printf("operations %.0f\n", operations);
	return took / operations;
}
