// SPDX-License-Identifier: MIT
/* Runs the rows, and reports. Documentation/performance.md has the method. */
#include <sys/prctl.h>

#include "rows.h"

#define ROUNDS 5

struct entry {
	const struct row *row;
	const struct contender *contender;
	double figures[ROUNDS];
};

static double run_entry(const void *context)
{
	const struct entry *entry = context;
	struct work work = entry->row->work;

	if (entry->contender->role == VARIANT)
		work.interface = entry->contender->interface;
	return entry->contender->run(&work);
}

/* Returns 0 if it cannot be run here. */
static double measure(const struct entry *entry)
{
	struct verdict mine, theirs;

	run_sides(run_entry, entry, &mine, &theirs);
	if (mine.status == EXIT_SKIP || theirs.status == EXIT_SKIP) {
		printf("%-24s skipped: %s\n", entry->row->name,
		       mine.status == EXIT_SKIP ? mine.why : theirs.why);
		return 0;
	}
	if (mine.status || theirs.status)
		stop(EXIT_FAILURE, text("%s, %s: %s; %s", entry->row->name, entry->contender->name,
					mine.why, theirs.why));
	return at_a ? mine.figure : 1;
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* Above 1 when @ours is ahead. */
static double ratio(const struct row *row, double ours, double theirs)
{
	return strcmp(row->unit, "us") ? ours / theirs : theirs / ours;
}

static double median(const struct entry *entry)
{
	return entry->figures[ROUNDS / 2];
}

static void report(struct entry *entries, int count, FILE *table)
{
	const struct row *row = entries->row;
	double best = 0;

	for (struct entry *at = entries; at < entries + count; at++) {
		qsort(at->figures, ROUNDS, sizeof(double), compare);
		if (at->contender->role == RIVAL && (!best || ratio(row, median(at), best) > 1))
			best = median(at);
	}
	for (const struct entry *at = entries; at < entries + count; at++) {
		enum role role = at->contender->role;
		const char *name = role == HEADLINE ? row->name :
				   role == VARIANT ? text("%s-%s", row->name, at->contender->name) :
						     text("  %s", at->contender->name);

		printf("%-24s %10.1f %-5s (%.1f to %.1f)", name, median(at), row->unit,
		       at->figures[0], at->figures[ROUNDS - 1]);
		if (role > VARIANT) {
			putchar('\n');
			continue;
		}
		printf("  ratio %.2f\n", ratio(row, median(at), best));
		fprintf(table, "%s\t%.1f\t%.1f\t%s\t%.2f\n", name, median(at), best, row->unit,
			ratio(row, median(at), best));
	}
	fflush(table);
}

static void run_row(const struct row *row, FILE *table)
{
	struct entry entries[CONTENDERS];
	int count = 0;

	for (const struct contender *at = row->contenders; at < row->contenders + CONTENDERS; at++)
		if (at->run && (!getenv("BRIEF") || at->role == HEADLINE || at->role == RIVAL))
			entries[count++] = (struct entry){ .row = row, .contender = at };
	/* Each round starts with another contender, so that none always follows the same one. */
	for (int round = 0; round < ROUNDS; round++) {
		for (int i = round; i < round + count; i++) {
			entries[i % count].figures[round] = measure(&entries[i % count]);
			if (!entries[i % count].figures[round] &&
			    entries[i % count].contender->role != BYSTANDER)
				return;
		}
	}
	if (at_a)
		report(entries, count, table);
}

/* For a profile. */
static void run_alone(const struct row *row, unsigned long index)
{
	CHECK(index < CONTENDERS && row->contenders[index].run);
	printf("%s %.1f\n", row->name,
	       measure(&(struct entry){ .row = row, .contender = &row->contenders[index] }));
}

static bool is_named(const char *name, char **names)
{
	for (char **given = names; *given; given++)
		if (!strcmp(name, *given))
			return true;
	return !*names;
}

int main(int argc, char **argv)
{
	char **names = start_sides(argc, argv);
	FILE *table = fopen(at_a ? text("%s/bench.tsv", getenv("OUT") ?: ".") : "/dev/null", "we");
	int picked = 0;

	/* Clearing one huge page takes longer under emulation than some whole runs. */
	OK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
	CHECK(table);
	fputs("row\tours\tpeer\tunit\tratio\n", table);
	fflush(table);
	if (at_a)
		printf("Median and range of %d interleaved runs. Above 1, we are ahead.\n", ROUNDS);
	for (size_t i = 0; rows[i].name; i++) {
		if (!is_named(rows[i].name, names))
			continue;
		if (getenv("CONTENDER"))
			run_alone(&rows[i], strtoul(getenv("CONTENDER"), NULL, 10));
		else
			run_row(&rows[i], table);
		picked++;
	}
	if (!picked)
		stop(2, "no row has such a name");
	return fclose(table) ? EXIT_FAILURE : EXIT_SUCCESS;
}
