/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* What both halves of a subject do alike. The owner of @engine calls these. */
#ifndef RXE_QUEUE_LAB_H
#define RXE_QUEUE_LAB_H

#include "lab/subject.h"
#include "queue/connection.h"
#include "queue/cq.h"

/* Whether the side's request is delayed or held. If so, the engine is woken when that ends. */
bool rxe_lab_waits(struct rxe_engine *engine);

/*
 * Raises the event and begins the silence that the side's orders ask for, if any. @cq is the one
 * that is to overflow. Returns false if the QP has failed by it.
 */
bool rxe_lab_strike(struct rxe_connection *conn, struct rxe_engine *engine, struct rxe_cq *cq);

/* Call it after each run, with no batch open. */
void rxe_lab_end_run(struct rxe_connection *conn, struct rxe_engine *engine);

#endif
