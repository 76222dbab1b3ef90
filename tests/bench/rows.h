/* SPDX-License-Identifier: MIT */
/* The table of what is timed against what. */
#ifndef ROWS_H
#define ROWS_H

#include "bench.h"

#define CONTENDERS 10

enum role {
	HEADLINE, /* ours, and the first of its row */
	VARIANT, /* ours through another interface; its name is added to the row's */
	RIVAL, /* the ratio is taken against the best of these */
	BYSTANDER, /* only shown */
};

struct contender {
	const char *name;
	double (*run)(const struct work *work);
	enum role role;
	enum interface interface; /* of a variant */
};

struct row {
	const char *name;
	const char *unit;
	struct work work;
	struct contender contenders[CONTENDERS];
};

/* Ends with one that has no name. */
extern const struct row rows[];

#endif
