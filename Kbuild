# SPDX-License-Identifier: GPL-2.0-only
obj-m := rdmanode.o

ccflags-y := -I$(src)/kmod -I$(src)/uapi -D'pr_fmt(fmt)=KBUILD_MODNAME ": " fmt'
ccflags-y += $(if $(wildcard $(srctree)/include/linux/io_uring/cmd.h),-DRN_HAVE_URING_CMD_H)

rdmanode-y := $(addprefix kmod/, main.o \
	$(addprefix base/, addr.o line.o owner.o params.o trace.o) \
	$(addprefix queue/, backlog.o bundle.o object.o queue.o record.o) \
	$(addprefix cm/, cm.o listener.o loop.o offer.o path.o rdma.o) \
	$(addprefix link/, memory.o qp.o spare.o) \
	$(addprefix trunk/, frames.o life.o lobby.o port.o show.o table.o wire.o) \
	$(addprefix channel/, channel.o receive.o send.o server.o) \
	$(addprefix mesh/, alarm.o auth.o collective.o edge.o endpoint.o failure.o join.o mesh.o) \
	$(addprefix mesh/, object.o peer.o protocol.o rail.o roll.o root.o sub.o table.o) \
	$(addprefix connection/, address.o connection.o) \
	$(addprefix direct/, direct.o fallback.o hub.o pair.o) \
	$(addprefix device/, channel.o command.o device.o inspect.o read.o seeker.o server.o) \
	$(addprefix device/, stream.o write.o))

# With RDMANODE_KUNIT=y the suites are part of the module, and run when it is loaded.
rdmanode-$(RDMANODE_KUNIT) += $(patsubst $(src)/%.c,%.o,$(wildcard $(src)/tests/kunit/*.c))
