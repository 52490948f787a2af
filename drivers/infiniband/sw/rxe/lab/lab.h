/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/*
 * The lab is the driver's test instruments: the watch of rflush-powercut, and the faults and checks
 * of rxe-lab. They share one control file and one static key. Each layer above keeps its calls into
 * the lab in a lab.c of its own, and RXE_LAB=n leaves all of that out of the build.
 *
 * A session is one run of rxe-lab. Its members are the processes that it applies to, and its
 * subjects are their QPs.
 */
#ifndef RXE_LAB_LAB_H
#define RXE_LAB_LAB_H

#include <linux/jump_label.h>
#include <rdma/rxe_lab.h>

struct ib_device;
struct rxe_session;
struct rxe_subject;

/* With a key of 0, this marks a request that rxe-lab sends only in order to have it refused. */
#define RXE_INJECTED_ADDRESS 0x7278652d6c616200ull

DECLARE_STATIC_KEY_FALSE(rxe_lab_key);

/* While this is false, no call into the lab is needed, other than to set up and tear down. */
static __always_inline bool rxe_lab_is_on(void)
{
	return RXE_LAB && static_branch_unlikely(&rxe_lab_key);
}

/* How the lab reaches QPs and devices. All of these sleep. */
struct rxe_lab_ops {
	/* Makes subjects of the QPs that exist already and belong to the session. */
	void (*adopt)(struct rxe_session *session);
	/* Calls @visit on each subject, with its engines stopped, and adds up the results. */
	int (*visit)(struct rxe_session *session, int (*visit)(struct rxe_subject *subject));
	/* Makes ordinary QPs of all its subjects. */
	void (*dismiss)(struct rxe_session *session);
	/* rxe_lab_reported_limits() has changed. */
	void (*limits_changed)(void);
};

/* Both sleep. No device is left when the lab exits. */
int rxe_lab_init(const struct rxe_lab_ops *ops);
void rxe_lab_exit(void);

/* What a verb's caller is subject to. It is all zeros if the caller is in no session. */
struct rxe_terms {
	u32 session;
	u32 checks;
	struct rxe_limits limits;
};

/* These work in any context. @is_user says that the current process is the caller. */
struct rxe_terms rxe_lab_terms(bool is_user);
/* Counts a verb, and returns 0 or the error that it is to fail with. */
int rxe_lab_verb(const struct ib_device *ibdev, enum rxe_op verb, bool is_user);
/* Whether the current process is to see the device's port as down. */
bool rxe_lab_port_is_down(const struct ib_device *ibdev);
/* The smallest limits of any session. */
struct rxe_limits rxe_lab_reported_limits(void);

static inline struct rxe_terms rxe_terms_of_caller(bool is_user)
{
	return rxe_lab_is_on() ? rxe_lab_terms(is_user) : (struct rxe_terms){};
}

#endif
