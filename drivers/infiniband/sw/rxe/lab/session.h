/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Private to lab/: a session of rxe-lab. */
#ifndef RXE_LAB_SESSION_H
#define RXE_LAB_SESSION_H

#include <linux/siphash.h>

#include "lab/subject.h"

#define RXE_MAX_OUTAGES 4

/* A device that is down or dead, for one session. */
struct rxe_outage {
	struct rxe_session *session;
	struct ib_device *ibdev;	/* with a reference to its memory; NULL if this is free */
	bool is_fatal;
	struct delayed_work work;
};

/* Verbs find a session under RCU. */
struct rxe_session {
	struct list_head node;
	u32 id;
	struct rxe_plan plan;
	struct pid *leader;
	u64 started;
	kuid_t user;

	atomic_t qps, stashed;
	atomic64_t findings, seen[RXE_LAB_MAX_RULES], fired[RXE_LAB_MAX_RULES];

	spinlock_t lock;	/* guards the rest; outages may be read without it */
	struct rxe_outage outages[RXE_MAX_OUTAGES];
	struct rb_root_cached sources;
};

extern const struct rxe_lab_ops *rxe_lab_ops;

/* A number that depends only on the seed and on these. */
static inline u32 rxe_session_draw(const struct rxe_session *session, u32 what, u32 qp, u64 nth)
{
	siphash_key_t key = { { session->plan.seed } };

	return siphash_3u64(what, qp, nth, &key);
}

/* session.c: the commands of rxe-lab, and the closing of its file. Both sleep. */
long rxe_session_command(struct file *file, unsigned int number, void __user *argument);
void rxe_session_close(struct file *file);
/* Under RCU. */
struct rxe_session *rxe_session_find(bool is_user);

/* rules.c */
bool rxe_rule_is_valid(const struct rxe_rule *rule);

/* outage.c. Ending them sleeps, and the session has no subject left. */
void rxe_outages_init(struct rxe_session *session);
void rxe_outages_end(struct rxe_session *session);
bool rxe_outage_hits(const struct rxe_session *session, const struct ib_device *ibdev,
		     bool only_fatal);

#endif
