// SPDX-License-Identifier: MIT
/* A mesh within an MPI job: MPI_Allgather passes the endpoints round. mpiexec -n 4 mpi_endpoints */
#include <mpi.h>
#include <rdmanode.h>
#include <stdio.h>
#include <stdlib.h>

#define TIMEOUT_MS 60000

static void check(int err, struct rdmanode *mesh, struct rdmanode_result *result)
{
	if (err >= 0)
		return;
	fprintf(stderr, "mpi_endpoints: %s\n",
		result->text[0] ? result->text : rdmanode_explain(mesh, err, result));
	MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char **argv)
{
	struct rdmanode_result result;
	struct rdmanode_options options = { .result = &result };
	struct rdmanode_endpoint mine, *all;
	uint32_t from = RDMANODE_ANY_RANK;
	struct rdmanode *mesh = NULL;
	int rank, size, heard = -1;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	all = calloc(size, sizeof(*all));
	if (!all)
		MPI_Abort(MPI_COMM_WORLD, 1);

	check(rdmanode_endpoint(&mesh, rank, size, &mine, &options), NULL, &result);
	MPI_Allgather(&mine, sizeof(mine), MPI_BYTE, all, sizeof(mine), MPI_BYTE, MPI_COMM_WORLD);
	check(rdmanode_gather(mesh, all, size, &result), mesh, &result);
	check(rdmanode_handshake(mesh, TIMEOUT_MS), mesh, &result);

	check(rdmanode_send_to(mesh, (rank + 1) % size, &rank, sizeof(rank), TIMEOUT_MS), mesh,
	      &result);
	check((int)rdmanode_recv_from(mesh, &from, &heard, sizeof(heard), TIMEOUT_MS), mesh,
	      &result);
	printf("rank %d of %d heard from rank %d\n", rank, size, heard);

	check(rdmanode_leave(mesh), mesh, &result);
	rdmanode_close(mesh);
	free(all);
	return MPI_Finalize();
}
