// SPDX-License-Identifier: MIT
/*
 * The zero-copy path: a producer sends numbered buffers to a consumer, which checks them.
 *
 *   produce NAME           the producer, which waits for a consumer
 *   produce NAME HOST      the consumer
 */
#include <errno.h>
#include <rdmanode.h>
#include <stdio.h>
#include <string.h>

#define TIMEOUT_MS 30000
#define COUNT 32
#define DEPTH 4
#define SIZE 65536

static struct rdmanode_result result;
static struct rdmanode *channel;
static struct rdmanode_region *region;
static unsigned char memory[DEPTH][SIZE];

static struct rdmanode_buffer buffer(uint64_t number)
{
	return (struct rdmanode_buffer){ region, memory[number % DEPTH], SIZE };
}

static int complete_one(struct rdmanode *object, struct rdmanode_completion *done)
{
	int count = rdmanode_complete(object, done, 1, TIMEOUT_MS);

	return count < 0 ? count : done->error;
}

static int produce(const char *name)
{
	struct rdmanode_options options = { .flags = RDMANODE_TAKE_CONSUMERS, .result = &result };
	struct rdmanode *server, *producer = NULL;
	struct rdmanode_completion done;
	int err = rdmanode_serve(&server, name, &options);

	err = err ?: rdmanode_take(&channel, server, &options, RDMANODE_FOREVER);
	err = err ?: rdmanode_accept(channel, NULL, 0, 0);
	err = err ?: rdmanode_take(&producer, channel, &options, TIMEOUT_MS);
	err = err ?: rdmanode_accept(producer, NULL, 0, TIMEOUT_MS);
	err = err ?: rdmanode_register(&region, rdmanode_pd(producer), memory, sizeof(memory), 0);
	for (int n = 0; !err && n < COUNT; n++) {
		/* A buffer is ours again once its send has completed. */
		err = n < DEPTH ? 0 : complete_one(producer, &done);
		memset(memory[n % DEPTH], n, SIZE);
		if (!err)
			err = rdmanode_produce(channel, rdmanode_consumer_id(producer), buffer(n),
					       n, n, TIMEOUT_MS);
	}
	return err ?: rdmanode_shutdown(channel, TIMEOUT_MS);
}

static int post(struct rdmanode *consumer, uint64_t number)
{
	struct rdmanode_buffer room = buffer(number);
	struct rdmanode_work work = { RDMANODE_RECV, .buffers = &room, .count = 1, .tag = number };
	int count = rdmanode_post(consumer, &work, 1);

	return count < 0 ? count : 0;
}

static int consume(const char *name, const char *host)
{
	struct rdmanode_options options = { .flags = RDMANODE_WAIT_FOR_SERVER, .result = &result };
	struct rdmanode *consumer = NULL;
	struct rdmanode_completion done;
	int err = rdmanode_open(&channel, host, name, &options, TIMEOUT_MS);

	err = err ?: rdmanode_consumer(&consumer, channel, &options, TIMEOUT_MS);
	err = err ?: rdmanode_register(&region, rdmanode_pd(consumer), memory, sizeof(memory), 0);
	for (int n = 0; !err && n < DEPTH; n++)
		err = post(consumer, n);
	for (uint32_t n = 0; !err && n < COUNT; n++) {
		err = complete_one(consumer, &done);
		if (!err &&
		    (done.immediate != n || done.len != SIZE || memory[n % DEPTH][SIZE - 1] != n))
			err = -EBADMSG;
		err = err ?: post(consumer, n + DEPTH);
	}
	if (!err)
		printf("consumer %u checked %d buffers\n", rdmanode_consumer_id(consumer), COUNT);
	return err ?: rdmanode_shutdown(channel, TIMEOUT_MS);
}

int main(int argc, char **argv)
{
	int err;

	if (argc != 2 && argc != 3) {
		fputs("usage: produce NAME [HOST]\n", stderr);
		return 2;
	}
	err = argc == 2 ? produce(argv[1]) : consume(argv[1], argv[2]);
	if (err)
		fprintf(stderr, "produce: %s\n",
			result.text[0] ? result.text : rdmanode_explain(channel, err, &result));
	return !!err;
}
