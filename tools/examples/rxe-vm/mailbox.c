// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
/*
 * One message in another machine's persistent memory, on plain verbs.
 *
 *   mailbox serve ADDRESS DAX-NODE
 *   mailbox put SERVER TEXT        write it, read it back, and flush it
 *   mailbox get SERVER
 */
#include <errno.h>
#include <fcntl.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FAILED = 1, USAGE = 2, WRONG_DATA = 3 };
enum { MESSAGE_SIZE = 256, DAX_ALIGNMENT = 2 << 20, CONNECT_TRIES = 600 };

#ifdef HAVE_FLUSH
#define FLUSH_RIGHT IBV_ACCESS_FLUSH_PERSISTENT
#define FLUSH_OPERATION IBV_QP_EX_WITH_FLUSH
#else
#define FLUSH_RIGHT 0
#define FLUSH_OPERATION 0
#endif

/* The server accepts a connection with this. */
struct mailbox {
	uint64_t address;
	uint64_t rkey;
};

static void must(int holds, const char *what)
{
	if (!holds) {
		fprintf(stderr, "mailbox: cannot %s: %s\n", what, strerror(errno));
		exit(FAILED);
	}
}

static struct rdma_cm_id *make_endpoint(const char *host, int flags)
{
	struct rdma_addrinfo hints = { .ai_flags = flags, .ai_port_space = RDMA_PS_TCP }, *found;
	struct rdma_cm_id *id;

	must(!rdma_getaddrinfo(host, "7490", &hints, &found), "resolve the name");
	must(!rdma_create_ep(&id, found, NULL, NULL), "use the address");
	rdma_freeaddrinfo(found);
	return id;
}

static void make_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr_ex attributes = {
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_all = 1,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = id->pd,
		.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ |
				  FLUSH_OPERATION,
	};

	must(!rdma_create_qp_ex(id, &attributes), "create a QP");
}

static _Noreturn void serve(const char *address, const char *path)
{
	struct rdma_cm_id *listener = make_endpoint(address, RAI_PASSIVE), *client;
	struct mailbox mailbox;
	struct rdma_conn_param parameters = {
		.private_data = &mailbox,
		.private_data_len = sizeof(mailbox),
		.responder_resources = 1,
	};
	int file = open(path, O_RDWR);
	struct ibv_mr *region;
	void *memory;

	must(file >= 0, "open the memory");
	memory = mmap(NULL, DAX_ALIGNMENT, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	must(memory != MAP_FAILED, "map the memory");
	region = ibv_reg_mr(listener->pd, memory, MESSAGE_SIZE,
			    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
			    IBV_ACCESS_REMOTE_READ | FLUSH_RIGHT);
	must(region != NULL, "register the memory");
	mailbox = (struct mailbox){ (uintptr_t)memory, region->rkey };
	must(!rdma_listen(listener, 1), "listen");
	puts("listening");
	for (;;) {
		must(!rdma_get_request(listener, &client), "take a request");
		make_qp(client);
		must(!rdma_accept(client, &parameters), "accept");
	}
}

/* The machines start together, so the server may not be listening yet. */
static struct rdma_cm_id *connect_to(const char *host, struct mailbox *mailbox)
{
	struct rdma_conn_param parameters = { .initiator_depth = 1, .retry_count = 7 };

	for (int tries = 1;; tries++) {
		struct rdma_cm_id *id = make_endpoint(host, 0);

		make_qp(id);
		if (!rdma_connect(id, &parameters)) {
			memcpy(mailbox, id->event->param.conn.private_data, sizeof(*mailbox));
			return id;
		}
		must(errno == ECONNREFUSED && tries < CONNECT_TRIES, "connect");
		rdma_destroy_ep(id);
		usleep(100000);
	}
}

/* Posts the request that was begun with ibv_wr_start(), and waits for it. */
static void complete(struct rdma_cm_id *id, const char *operation)
{
	struct ibv_wc completion;

	errno = ibv_wr_complete(ibv_qp_to_qp_ex(id->qp));
	must(!errno, "post a request");
	must(rdma_get_send_comp(id, &completion) == 1, "get a completion");
	if (completion.status != IBV_WC_SUCCESS) {
		printf("not ok %s: %s\n", operation, ibv_wc_status_str(completion.status));
		exit(FAILED);
	}
}

static void transfer(struct rdma_cm_id *id, struct mailbox mailbox, char *message, int is_write)
{
	struct ibv_mr *region = rdma_reg_msgs(id, message, MESSAGE_SIZE);
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(id->qp);

	must(region != NULL, "register the message");
	ibv_wr_start(qp);
	if (is_write)
		ibv_wr_rdma_write(qp, mailbox.rkey, mailbox.address);
	else
		ibv_wr_rdma_read(qp, mailbox.rkey, mailbox.address);
	ibv_wr_set_sge(qp, region->lkey, (uintptr_t)message, MESSAGE_SIZE);
	complete(id, is_write ? "WRITE" : "READ");
	rdma_dereg_mr(region);
}

static int put(const char *host, const char *text)
{
	char sent[MESSAGE_SIZE] = "", found[MESSAGE_SIZE] = "";
	struct mailbox mailbox;
	struct rdma_cm_id *id = connect_to(host, &mailbox);

	strcpy(sent, text);
	transfer(id, mailbox, sent, 1);
	transfer(id, mailbox, found, 0);
	if (memcmp(sent, found, MESSAGE_SIZE)) {
		puts("not ok WRITE and READ: the message came back changed");
		return WRONG_DATA;
	}
	puts("ok WRITE and READ");
#ifdef HAVE_FLUSH
	ibv_wr_start(ibv_qp_to_qp_ex(id->qp));
	ibv_wr_flush(ibv_qp_to_qp_ex(id->qp), mailbox.rkey, mailbox.address, MESSAGE_SIZE,
		     IBV_FLUSH_PERSISTENT, IBV_FLUSH_RANGE);
	complete(id, "FLUSH");
	puts("ok FLUSH");
#else
	puts("ok FLUSH # SKIP this rdma-core has no ibv_wr_flush(); it came with version 45");
#endif
	return 0;
}

static int get(const char *host)
{
	char found[MESSAGE_SIZE] = "";
	struct mailbox mailbox;
	struct rdma_cm_id *id = connect_to(host, &mailbox);

	transfer(id, mailbox, found, 0);
	printf("%.*s\n", MESSAGE_SIZE, found);
	return 0;
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	if (argc == 4 && !strcmp(argv[1], "serve"))
		serve(argv[2], argv[3]);
	if (argc == 4 && !strcmp(argv[1], "put") && strlen(argv[3]) < MESSAGE_SIZE)
		return put(argv[2], argv[3]);
	if (argc == 3 && !strcmp(argv[1], "get"))
		return get(argv[2]);
	fputs("usage: mailbox serve ADDRESS DAX-NODE | put SERVER TEXT | get SERVER\n"
	      "The text may have 255 bytes.\n", stderr);
	return USAGE;
}
