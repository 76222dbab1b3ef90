// SPDX-License-Identifier: MIT
/* One request over a channel: request HOST NAME TEXT, where `rdmanode serve NAME` runs. */
#include <rdmanode.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
	struct rdmanode_result result;
	struct rdmanode_options options = { .result = &result };
	struct rdmanode *channel;
	char reply[1024];
	ssize_t len;

	if (argc != 4) {
		fputs("usage: request HOST NAME TEXT\n", stderr);
		return 2;
	}
	if (rdmanode_open(&channel, argv[1], argv[2], &options, 5000)) {
		fprintf(stderr, "request: %s\n", result.text);
		return 1;
	}
	len = rdmanode_send(channel, argv[3], strlen(argv[3]), 5000);
	len = len ?: rdmanode_recv(channel, reply, sizeof(reply), 5000);
	if (len < 0)
		fprintf(stderr, "request: %s\n", rdmanode_explain(channel, (int)len, &result));
	else
		printf("%zd bytes came back\n", len);
	rdmanode_shutdown(channel, 0);
	rdmanode_close(channel);
	return len < 0;
}
