// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rflush/error.hpp>

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <cerrno>
#include <memory>
#include <string_view>

/// Move-only owners of libibverbs and librdmacm objects, for programs that also use raw verbs.
namespace rflush::verbs {

template <auto Destroy>
struct Deleter {
    template <class T>
    void operator()(T* object) const noexcept {
        Destroy(object);
    }
};

template <class T, auto Destroy>
using Owner = std::unique_ptr<T, Deleter<Destroy>>;

using DeviceList = Owner<ibv_device*, ibv_free_device_list>;
using Context = Owner<ibv_context, ibv_close_device>;
using Pd = Owner<ibv_pd, ibv_dealloc_pd>;
using Mr = Owner<ibv_mr, ibv_dereg_mr>;
using CompChannel = Owner<ibv_comp_channel, ibv_destroy_comp_channel>;
using Cq = Owner<ibv_cq, ibv_destroy_cq>;
using Qp = Owner<ibv_qp, ibv_destroy_qp>;
using Srq = Owner<ibv_srq, ibv_destroy_srq>;
using Ah = Owner<ibv_ah, ibv_destroy_ah>;
using EventChannel = Owner<rdma_event_channel, rdma_destroy_event_channel>;
using CmId = Owner<rdma_cm_id, rdma_destroy_id>;
using CmEvent = Owner<rdma_cm_event, rdma_ack_cm_event>;

/// Takes the result of a verb that returns null and sets errno:
/// `auto pd = own<Pd>(ibv_alloc_pd(context), "allocate a protection domain");`
template <class O>
O own(typename O::pointer object, const char* action) {
    if (object == nullptr) {
        const int number = errno;
        throw_errno(number, action);
    }
    return O(object);
}

/// Takes the result of a verb that returns 0, an errno value, or -1 with errno set.
inline void check(int result, const char* action) {
    if (result != 0) {
        const int number = result > 0 ? result : errno;
        throw_errno(number, action);
    }
}

/// Opens the device of that name, such as "rxe0".
Context open_device(std::string_view name);

} // namespace rflush::verbs
