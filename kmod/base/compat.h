/* SPDX-License-Identifier: GPL-2.0-only */
/* Every difference between the kernels that the module supports. */
#ifndef RN_COMPAT_H
#define RN_COMPAT_H

#ifdef RN_HAVE_URING_CMD_H /* from Kbuild */
#include <linux/io_uring/cmd.h>

static inline const void *rn_uring_payload(struct io_uring_cmd *cmd)
{
	return io_uring_sqe_cmd(cmd->sqe);
}
#else
#include <linux/io_uring.h>

static inline const void *rn_uring_payload(struct io_uring_cmd *cmd)
{
	return cmd->cmd;
}
#endif

#endif
