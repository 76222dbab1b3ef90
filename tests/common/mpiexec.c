// SPDX-License-Identifier: MIT
/* Open MPI's mpiexec across the two sides, which have no ssh: side b runs what it would have. */
#include <sys/stat.h>

#include "mpiexec.h"

#define OUTPUT_SIZE 8192

/* Loading every other component would take minutes under emulation. */
static const char *const settings[] = {
	"OMPI_MCA_pml=ob1",
	"OMPI_MCA_btl=self,vader,tcp",
	"OMPI_MCA_osc=pt2pt",
	"OMPI_MCA_io=ompio",
	"OMPI_MCA_coll=self,basic,tuned,libnbc",
	"OMPI_MCA_mtl=^ofi,psm,psm2",
	"OMPI_MCA_btl_vader_single_copy_mechanism=none",
	"OMPI_MCA_plm_rsh_no_tree_spawn=1",
	"OMPI_MCA_rmaps_base_oversubscribe=1",
	"OMPI_MCA_hwloc_base_binding_policy=none",
	"OMPI_ALLOW_RUN_AS_ROOT=1",
	"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
	"HWLOC_PLUGINS_PATH=/nonexistent",
};

/* An agent is given a host and a command. Ours only passes the command on. */
static char *make_agent(void)
{
	char *folder = mkdtemp(text("%s/agent-XXXXXX", getenv("TMPDIR") ?: "/tmp"));

	CHECK(folder);
	OK(mkfifo(text("%s/command", folder), 0600));
	OK(shell("echo 'shift; printf \"%%s\\n\" \"$*\" >%s/command' >%s/agent", folder, folder));
	return folder;
}

char *run_mpiexec(int each, const char *command)
{
	char mine[OUTPUT_SIZE] = "", theirs[OUTPUT_SIZE], *output = calloc(1, OUTPUT_SIZE), *folder;
	FILE *mpiexec, *fifo;

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		OK(putenv(text("%s", settings[i])));
	if (!at_a) {
		exchange(mine, theirs, sizeof(mine));
		OK(system(theirs));
		meet();
		return output;
	}

	folder = make_agent();
	mpiexec = start(text("mpiexec --mca plm_rsh_agent 'sh %s/agent' -H %s:%d,%s:%d -n %d %s",
			     folder, self, each, peer, each, 2 * each, command));
	fifo = fopen(text("%s/command", folder), "re");
	CHECK(fifo && fgets(mine, sizeof(mine), fifo));
	exchange(mine, theirs, sizeof(mine));
	CHECK(fread(output, 1, OUTPUT_SIZE - 1, mpiexec) < OUTPUT_SIZE - 1);
	if (pclose(mpiexec))
		stop(EXIT_FAILURE, text("mpiexec %s: %s", command, output));
	OK(shell("rm -r %s", folder));
	meet();
	return output;
}
