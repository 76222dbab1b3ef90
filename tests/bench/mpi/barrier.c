// SPDX-License-Identifier: MIT
/* barrier COUNT: rank 0 prints the microseconds that one MPI_Barrier takes. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

/* The first ones open the connections. */
#define WARM_UP 5
#define SLACK_NS 200000000

int main(int argc, char **argv)
{
	long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
	double begun;
	int rank;

	if (count < 1)
		return 2;
	/* Starting and ending poll with short sleeps, and so starve the ranks that are behind. */
	prctl(PR_SET_TIMERSLACK, SLACK_NS);
	MPI_Init(&argc, &argv);
	prctl(PR_SET_TIMERSLACK, 0);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (int i = 0; i < WARM_UP; i++)
		MPI_Barrier(MPI_COMM_WORLD);
	begun = MPI_Wtime();
	for (long i = 0; i < count; i++)
		MPI_Barrier(MPI_COMM_WORLD);
	if (!rank)
		printf("barrier_us=%.1f\n", (MPI_Wtime() - begun) * 1e6 / (double)count);
	prctl(PR_SET_TIMERSLACK, SLACK_NS);
	return MPI_Finalize();
}
