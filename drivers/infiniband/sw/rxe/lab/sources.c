// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/* The send buffers that have been summed, and that the device itself has not stored to since. */
#include <linux/interval_tree_generic.h>

#include "lab/session.h"

#define FIRST(source)	((source)->first)
#define LAST(source)	((source)->last)

INTERVAL_TREE_DEFINE(struct rxe_source, node, u64, subtree_last, FIRST, LAST, static, tree)

static void remove_source(struct rxe_session *session, struct rxe_source *source)
{
	tree_remove(source, &session->sources);
	RB_CLEAR_NODE(&source->node);
}

void rxe_source_begin(struct rxe_subject *subject, struct rxe_source *source)
{
	guard(spinlock)(&subject->session->lock);
	tree_insert(source, &subject->session->sources);
}

bool rxe_source_end(struct rxe_subject *subject, struct rxe_source *source)
{
	guard(spinlock)(&subject->session->lock);
	if (RB_EMPTY_NODE(&source->node))
		return false;
	remove_source(subject->session, source);
	return true;
}

void rxe_sources_overwrite(struct rxe_subject *subject, const struct mm_struct *mm, u64 address,
			   u32 size)
{
	struct rxe_session *session = subject->session;
	struct rxe_source *source, *next;
	u64 last = address + size - 1;

	if (!(subject->checks & RXE_CHECK_SEND_BUFFER))
		return;
	guard(spinlock)(&session->lock);
	for (source = tree_iter_first(&session->sources, address, last); source; source = next) {
		next = tree_iter_next(source, address, last);
		if (source->mm == mm)
			remove_source(session, source);
	}
}
