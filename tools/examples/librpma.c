// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A plain librpma program, which knows nothing of rxe-flush. See Documentation/driver/librpma.md.
//   librpma serve ADDRESS FILE    offers the first 2 MiB of FILE to one client
//   librpma write ADDRESS TEXT    writes TEXT there, and flushes it to persistence
#include <fcntl.h>
#include <librpma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define PORT "7204"
#define SIZE (2 << 20)
#define MUST(call) must(call, #call)

static void must(int result, const char* call) {
    if (result != 0) {
        fprintf(stderr, "%.*s: %s\n", (int)strcspn(call, "("), call, rpma_err_2str(result));
        exit(1);
    }
}

static struct rpma_peer* peer_for(const char* address, enum rpma_util_ibv_context_type whose) {
    struct ibv_context* context;
    struct rpma_peer* peer;
    MUST(rpma_utils_get_ibv_context(address, whose, &context));
    MUST(rpma_peer_new(context, &peer));
    return peer;
}

static void expect(struct rpma_conn* connection, enum rpma_conn_event wanted) {
    enum rpma_conn_event event;
    MUST(rpma_conn_next_event(connection, &event));
    if (event != wanted) {
        fprintf(stderr, "%s\n", rpma_utils_conn_event_2str(event));
        exit(1);
    }
}

static int serve(const char* address, const char* file) {
    const int fd = open(file, O_RDWR);
    void* memory = fd < 0 ? MAP_FAILED : mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        perror(file);
        return 1;
    }
    struct rpma_peer* peer = peer_for(address, RPMA_UTIL_IBV_CONTEXT_LOCAL);
    struct rpma_mr_local* region;
    MUST(rpma_mr_reg(peer, memory, SIZE,
                     RPMA_MR_USAGE_WRITE_DST | RPMA_MR_USAGE_FLUSH_TYPE_PERSISTENT, &region));

    char descriptor[UINT8_MAX];
    size_t size;
    MUST(rpma_mr_get_descriptor_size(region, &size));
    MUST(rpma_mr_get_descriptor(region, descriptor));
    const struct rpma_conn_private_data greeting = {descriptor, (uint8_t)size};

    struct rpma_ep* listener;
    struct rpma_conn_req* request;
    struct rpma_conn* connection;
    MUST(rpma_ep_listen(peer, address, PORT, &listener));
    puts("listening");
    fflush(stdout);
    MUST(rpma_ep_next_conn_req(listener, NULL, &request));
    MUST(rpma_conn_req_connect(&request, &greeting, &connection));
    expect(connection, RPMA_CONN_ESTABLISHED);
    expect(connection, RPMA_CONN_CLOSED);
    return 0;
}

static int write_durably(const char* address, char* text) {
    struct rpma_peer* peer = peer_for(address, RPMA_UTIL_IBV_CONTEXT_REMOTE);
    struct rpma_conn_req* request;
    struct rpma_conn* connection;
    MUST(rpma_conn_req_new(peer, address, PORT, NULL, &request));
    MUST(rpma_conn_req_connect(&request, NULL, &connection));
    expect(connection, RPMA_CONN_ESTABLISHED);

    // librpma refuses a persistent flush without this, even a native one.
    struct rpma_peer_cfg* server;
    MUST(rpma_peer_cfg_new(&server));
    MUST(rpma_peer_cfg_set_direct_write_to_pmem(server, true));
    MUST(rpma_conn_apply_remote_peer_cfg(connection, server));

    const size_t length = strlen(text);
    struct rpma_conn_private_data greeting;
    struct rpma_mr_remote* target;
    struct rpma_mr_local* source;
    MUST(rpma_conn_get_private_data(connection, &greeting));
    MUST(rpma_mr_remote_from_descriptor(greeting.ptr, greeting.len, &target));
    MUST(rpma_mr_reg(peer, text, length, RPMA_MR_USAGE_WRITE_SRC, &source));
    MUST(rpma_write(connection, target, 0, source, 0, length, RPMA_F_COMPLETION_ON_ERROR, NULL));
    MUST(rpma_flush(connection, target, 0, length, RPMA_FLUSH_TYPE_PERSISTENT,
                    RPMA_F_COMPLETION_ALWAYS, NULL));

    struct rpma_cq* queue;
    struct ibv_wc done;
    MUST(rpma_conn_get_cq(connection, &queue));
    MUST(rpma_cq_wait(queue));
    MUST(rpma_cq_get_wc(queue, 1, &done, NULL));
    MUST(rpma_conn_disconnect(connection));
    if (done.status != IBV_WC_SUCCESS) {
        fprintf(stderr, "%s\n", ibv_wc_status_str(done.status));
        return 1;
    }
    printf("flushed by %s\n", done.opcode == IBV_WC_RDMA_READ ? "a READ" : "a native FLUSH");
    return 0;
}

int main(int argc, char** argv) {
    if (argc == 4 && strcmp(argv[1], "serve") == 0) {
        return serve(argv[2], argv[3]);
    }
    if (argc == 4 && strcmp(argv[1], "write") == 0) {
        return write_durably(argv[2], argv[3]);
    }
    fprintf(stderr, "usage: %s serve ADDRESS FILE | write ADDRESS TEXT\n", argv[0]);
    return 2;
}
