// SPDX-License-Identifier: MIT
/* All that the tool prints. Bytes from a user or a peer never reach a terminal as they are. */
#include <inttypes.h>
#include <stdarg.h>
#include <time.h>

#include "tool.h"

bool json;

/* As in a C string. JSON then needs one more backslash for each. */
static void escape(FILE *to, const void *bytes, size_t len, bool quoted)
{
	const char *backslash = json && quoted ? "\\\\" : "\\";

	for (const unsigned char *at = bytes; len--; at++) {
		if (*at < ' ' || *at > '~')
			fprintf(to, "%sx%02x", backslash, *at);
		else if (quoted && *at == '\\')
			fprintf(to, "%s%s", backslash, backslash);
		else if (quoted && *at == '"')
			fputs("\\\"", to);
		else
			fputc(*at, to);
	}
}

void line_begin(const char *event)
{
	printf(json ? "{\"event\":\"%s\"" : "%s:", event);
}

static void put_key(const char *key)
{
	printf(json ? ",\"%s\":" : " %s=", key);
}

void put_bytes(const char *key, const void *bytes, size_t len)
{
	put_key(key);
	putchar('"');
	escape(stdout, bytes, len, true);
	putchar('"');
}

void put_text(const char *key, const char *text)
{
	if (json || !*text || strpbrk(text, " \"\\")) {
		put_bytes(key, text, strlen(text));
		return;
	}
	put_key(key);
	escape(stdout, text, strlen(text), false);
}

void put_number(const char *key, uint64_t number)
{
	put_key(key);
	printf("%" PRIu64, number);
}

void put_numbers(const char *key, const uint32_t *numbers, size_t count)
{
	put_key(key);
	fputs(json ? "[" : "", stdout);
	for (size_t i = 0; i < count; i++)
		printf("%s%" PRIu32, i ? "," : "", numbers[i]);
	fputs(json ? "]" : "", stdout);
}

void put_decimal(const char *key, double number)
{
	put_key(key);
	printf("%.1f", number);
}

void put_addr(const char *key, const struct rdmanode_addr *addr)
{
	char text[RDMANODE_ADDR_TEXT];

	put_text(key, rdmanode_addr_text(addr, text));
}

void line_end(void)
{
	puts(json ? "}" : "");
	fflush(stdout);
}

int fail(const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	/* One write, so that the lines of ranks that share a terminal stay whole. */
	setvbuf(stderr, NULL, _IOLBF, 0);
	fputs("rdmanode: ", stderr);
	escape(stderr, text, strlen(text), false);
	fputc('\n', stderr);
	return EXIT_FAILURE;
}

int fail_on(struct rdmanode *object, int err)
{
	struct rdmanode_result result;

	return fail("%s", rdmanode_explain(object, err, &result));
}

/* An argument that the library could not read is bad usage. */
int fail_to(const char *verb, const char *what, const struct rdmanode_result *result)
{
	fail("cannot %s '%s': %s", verb, what, result->text);
	if (result->status.phase ||
	    (result->status.error != EINVAL && result->status.error != ENAMETOOLONG))
		return EXIT_FAILURE;
	return EXIT_USAGE;
}

double now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}
