#include "nccl.h"

#include "abi.h"
#include "card.h"
#include "nccl_api.h"

#include <dlfcn.h>
#include <stdlib.h>

#define FUNCTION_SYMBOL(result, name, parameters) {#name, offsetof(struct lm_nccl, name)},

LM_NCCL_TYPES(LM_TYPE_ROW)
typedef LM_NCCL_UNIQUE_ID ncclUniqueId;

enum {
    LM_NCCL_CONSTANTS(LM_CONSTANT_ROW)
};

enum {
    /* So that a sum need not wait for all the blocks of the backward pass that are queued. */
    HIGH_PRIORITY = -1
};

struct lm_nccl {
    LM_NCCL_FUNCTIONS(LM_FUNCTION_FIELD)
    LM_DRIVER_FUNCTIONS(LM_FUNCTION_FIELD)
    int version;
    struct lm_team *team;
    CUdevice device;
    CUcontext context;
    bool is_current;
    CUstream stream;
    CUevent ready;
    ncclComm_t communicator;
};

static const struct lm_symbol nccl_symbols[] = {LM_NCCL_FUNCTIONS(FUNCTION_SYMBOL)};
static const struct lm_symbol driver_symbols[] = {LM_DRIVER_FUNCTIONS(FUNCTION_SYMBOL)};

static sm86t_status check_nccl(const struct lm_nccl *nccl, ncclResult_t result, const char *call)
{
    LM_DEMAND(SM86T_ERROR_DEVICE, result == ncclSuccess,
              "%s failed: %s (NCCL_DEBUG=WARN says more)", call, nccl->ncclGetErrorString(result));
    return SM86T_OK;
}

static sm86t_status check_driver(CUresult result, const char *call)
{
    LM_DEMAND(SM86T_ERROR_DEVICE, result == CUDA_SUCCESS, "%s gave CUDA error %u", call, result);
    return SM86T_OK;
}

#define NCCL(nccl, name, ...) check_nccl(nccl, (nccl)->name(__VA_ARGS__), #name)
#define DRIVER(nccl, name, ...) check_driver((nccl)->name(__VA_ARGS__), #name)

sm86t_status lm_nccl_load(struct lm_nccl **out, const sm86t_device_info *device)
{
    struct lm_nccl *nccl = *out = calloc(1, sizeof *nccl);
    if (!nccl)
        return lm_out_of_memory();
    const char *named = lm_environment("SM86TRAIN_NCCL");
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, named || !device->is_emulated,
              "NCCL runs only on NVIDIA's driver");
    sm86t_status status = lm_library_bind(nccl, named ? named : "libnccl.so.2", RTLD_LOCAL,
                                          nccl_symbols, COUNT_OF(nccl_symbols));
    LM_REQUIRE(status == SM86T_OK || !named, "SM86TRAIN_NCCL: %s", sm86t_last_error());
    LM_TRY(status);
    LM_TRY(lm_card_bind(nccl, device, driver_symbols, COUNT_OF(driver_symbols)));
    return NCCL(nccl, ncclGetVersion, &nccl->version);
}

int lm_nccl_version(const struct lm_nccl *nccl)
{
    return nccl->version;
}

/* NCCL takes its GPU from the current context. The device's own is the primary one. */
static sm86t_status enter_context(struct lm_nccl *nccl, const sm86t_device_info *device)
{
    LM_TRY(DRIVER(nccl, cuDeviceGet, &nccl->device, lm_card_ordinal(device)));
    LM_TRY(DRIVER(nccl, cuDevicePrimaryCtxRetain, &nccl->context, nccl->device));
    LM_TRY(DRIVER(nccl, cuCtxPushCurrent_v2, nccl->context));
    nccl->is_current = true;
    return SM86T_OK;
}

sm86t_status lm_nccl_connect(struct lm_nccl *nccl, struct lm_team *team,
                             const sm86t_device_info *device)
{
    nccl->team = team;
    LM_TRY(enter_context(nccl, device));
    LM_TRY(DRIVER(nccl, cuStreamCreateWithPriority, &nccl->stream, CU_STREAM_NON_BLOCKING,
                  HIGH_PRIORITY));
    LM_TRY(DRIVER(nccl, cuEventCreate, &nccl->ready, CU_EVENT_DISABLE_TIMING));
    ncclUniqueId id = {0};
    if (lm_team_leads(team))
        LM_TRY(NCCL(nccl, ncclGetUniqueId, &id));
    LM_TRY(lm_team_pass(team, LM_BROADCAST, &id, sizeof id, 0));
    return NCCL(nccl, ncclCommInitRank, &nccl->communicator, team->size, id, team->rank);
}

void lm_nccl_free(struct lm_nccl *nccl, bool has_failed)
{
    if (!nccl)
        return;
    /* Destroying may wait for the other ranks, and aborting does not. */
    if (nccl->communicator)
        (has_failed ? nccl->ncclCommAbort : nccl->ncclCommDestroy)(nccl->communicator);
    if (nccl->ready)
        nccl->cuEventDestroy_v2(nccl->ready);
    if (nccl->stream)
        nccl->cuStreamDestroy_v2(nccl->stream);
    CUcontext ours;
    if (nccl->is_current)
        nccl->cuCtxPopCurrent_v2(&ours);
    if (nccl->context)
        nccl->cuDevicePrimaryCtxRelease_v2(nccl->device);
    free(nccl);
}

sm86t_status lm_nccl_start(struct lm_nccl *nccl, struct lm_transfer transfer)
{
    LM_TRY(DRIVER(nccl, cuEventRecord, nccl->ready, NULL));
    LM_TRY(DRIVER(nccl, cuStreamWaitEvent, nccl->stream, nccl->ready, 0));
    char *data = transfer.data;
    if (transfer.kind == LM_GATHER) {
        size_t bytes = transfer.count * sm86t_dtype_bytes(transfer.dtype);
        return NCCL(nccl, ncclAllGather, data + nccl->team->rank * bytes, data, bytes, ncclUint8,
                    nccl->communicator, nccl->stream);
    }
    ncclDataType_t type = transfer.dtype == SM86T_I64 ? ncclInt64 : ncclFloat32;
    if (transfer.kind == LM_SUM_TO_PEER)
        return NCCL(nccl, ncclReduce, data, data, transfer.count, type, ncclSum, transfer.peer,
                    nccl->communicator, nccl->stream);
    return NCCL(nccl, ncclAllReduce, data, data, transfer.count, type, ncclSum, nccl->communicator,
                nccl->stream);
}

static sm86t_status poll_stream(void *context, bool *is_done)
{
    struct lm_nccl *nccl = context;
    ncclResult_t error;
    CUresult result = nccl->cuStreamQuery(nccl->stream);
    *is_done = result != CUDA_ERROR_NOT_READY;
    LM_TRY(NCCL(nccl, ncclCommGetAsyncError, nccl->communicator, &error));
    LM_TRY(check_nccl(nccl, error, "a transfer between the GPUs"));
    return *is_done ? check_driver(result, "cuStreamQuery") : SM86T_OK;
}

sm86t_status lm_nccl_finish(struct lm_nccl *nccl)
{
    return lm_team_wait(nccl->team, poll_stream, nccl);
}
