/* The part of NCCL that we use, and the driver's calls that give it a card, a context and a
 * stream. The tables declare nothing by themselves, and a test holds each row against NVIDIA's
 * headers. */
#ifndef LM_NCCL_API_H
#define LM_NCCL_API_H

/* clang-format off */

/* X(name, definition). An enum with no negative value is passed as an unsigned int. */
#define LM_NCCL_TYPES(X)                                                                           \
    X(ncclResult_t, unsigned int)                                                                  \
    X(ncclDataType_t, unsigned int)                                                                \
    X(ncclRedOp_t, unsigned int)                                                                   \
    X(ncclComm_t, struct ncclComm *)                                                               \
    X(CUresult, unsigned int)                                                                      \
    X(CUdevice, int)                                                                               \
    X(CUuuid, struct CUuuid_st)                                                                    \
    X(CUcontext, struct CUctx_st *)                                                                \
    X(CUevent, struct CUevent_st *)                                                                \
    X(CUstream, struct CUstream_st *)

/* It is passed by value. */
#define LM_NCCL_UNIQUE_ID struct { char internal[128]; }

#define LM_UUID_BYTES 16

/* X(name, value) */
#define LM_NCCL_CONSTANTS(X)                                                                       \
    X(ncclSuccess, 0)                                                                              \
    X(ncclSum, 0)                                                                                  \
    X(ncclUint8, 1)                                                                                \
    X(ncclInt64, 4)                                                                                \
    X(ncclFloat32, 7)                                                                              \
    X(CUDA_SUCCESS, 0)                                                                             \
    X(CUDA_ERROR_NOT_READY, 600)                                                                   \
    X(CU_STREAM_NON_BLOCKING, 1)                                                                   \
    X(CU_EVENT_DISABLE_TIMING, 2)

/* X(result, name, parameters). All are in NCCL from 2.4. */
#define LM_NCCL_FUNCTIONS(X)                                                                       \
    X(ncclResult_t, ncclGetVersion, (int *version))                                                \
    X(const char *, ncclGetErrorString, (ncclResult_t result))                                     \
    X(ncclResult_t, ncclGetUniqueId, (ncclUniqueId *id))                                           \
    X(ncclResult_t, ncclCommInitRank, (ncclComm_t *comm, int ranks, ncclUniqueId id, int rank))    \
    X(ncclResult_t, ncclCommGetAsyncError, (ncclComm_t comm, ncclResult_t *error))                 \
    X(ncclResult_t, ncclCommDestroy, (ncclComm_t comm))                                            \
    X(ncclResult_t, ncclCommAbort, (ncclComm_t comm))                                              \
    X(ncclResult_t, ncclAllReduce, (const void *from, void *to, size_t count, ncclDataType_t type, \
                                    ncclRedOp_t op, ncclComm_t comm, CUstream stream))             \
    X(ncclResult_t, ncclReduce, (const void *from, void *to, size_t count, ncclDataType_t type,    \
                                 ncclRedOp_t op, int root, ncclComm_t comm, CUstream stream))      \
    X(ncclResult_t, ncclAllGather, (const void *from, void *to, size_t count, ncclDataType_t type, \
                                    ncclComm_t comm, CUstream stream))

#define LM_CARD_FUNCTIONS(X)                                                                       \
    X(CUresult, cuDeviceGet, (CUdevice *device, int ordinal))                                      \
    X(CUresult, cuDeviceGetUuid_v2, (CUuuid *uuid, CUdevice device))

#define LM_DRIVER_FUNCTIONS(X)                                                                     \
    X(CUresult, cuDeviceGet, (CUdevice *device, int ordinal))                                      \
    X(CUresult, cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice device))                   \
    X(CUresult, cuDevicePrimaryCtxRelease_v2, (CUdevice device))                                   \
    X(CUresult, cuCtxPushCurrent_v2, (CUcontext context))                                          \
    X(CUresult, cuCtxPopCurrent_v2, (CUcontext *context))                                          \
    X(CUresult, cuStreamCreateWithPriority, (CUstream *stream, unsigned int flags, int priority))  \
    X(CUresult, cuStreamDestroy_v2, (CUstream stream))                                             \
    X(CUresult, cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned int flags))           \
    X(CUresult, cuStreamQuery, (CUstream stream))                                                  \
    X(CUresult, cuEventCreate, (CUevent *event, unsigned int flags))                               \
    X(CUresult, cuEventDestroy_v2, (CUevent event))                                                \
    X(CUresult, cuEventRecord, (CUevent event, CUstream stream))

/* clang-format on */

#endif
