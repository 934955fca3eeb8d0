/* The part of the CUDA Driver API that we use, as tables that declare nothing by themselves.
 * driver.h turns them into declarations, and a test holds each row against NVIDIA's headers. */
#ifndef RUNTIME_CUDA_API_H
#define RUNTIME_CUDA_API_H

/* clang-format off */

/* X(name, definition). An enum with no negative value is passed as an unsigned int. */
#define CUDA_TYPES(X)                                                                              \
    X(CUresult, unsigned int)                                                                      \
    X(CUdevice, int)                                                                               \
    X(CUdeviceptr, unsigned long long)                                                             \
    X(CUdevice_attribute, unsigned int)                                                            \
    X(CUfunction_attribute, unsigned int)                                                          \
    X(CUjit_option, unsigned int)                                                                  \
    X(CUstreamCaptureMode, unsigned int)                                                           \
    X(CUstreamCaptureStatus, unsigned int)                                                         \
    X(CUevent, struct CUevent_st *)                                                                \
    X(CUgraph, struct CUgraph_st *)                                                                \
    X(CUgraphExec, struct CUgraphExec_st *)                                                        \
    X(CUcontext, struct CUctx_st *)                                                                \
    X(CUmodule, struct CUmod_st *)                                                                 \
    X(CUfunction, struct CUfunc_st *)                                                              \
    X(CUstream, struct CUstream_st *)

/* X(name, value) */
#define CUDA_CONSTANTS(X)                                                                          \
    X(CUDA_SUCCESS, 0)                                                                             \
    X(CU_STREAM_NON_BLOCKING, 1)                                                                   \
    X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                                                      \
    X(CU_STREAM_CAPTURE_STATUS_NONE, 0)                                                            \
    X(CU_EVENT_DISABLE_TIMING, 2)                                                                  \
    X(CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 13)                    \
    X(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 36)                    \
    X(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 37)                    \
    X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5)                                                       \
    X(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 41)                                                  \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                            \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                            \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)                                   \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                                          \
    X(CU_JIT_ERROR_LOG_BUFFER, 5)                                                                  \
    X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)

/* X(name, value, meaning). We carry our own names, since the stub library gives none. */
#define CUDA_ERRORS(X)                                                                             \
    X(CUDA_ERROR_INVALID_VALUE, 1, "an argument is out of range")                                  \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2, "the device is out of memory")                                  \
    X(CUDA_ERROR_NOT_INITIALIZED, 3, "the driver is not started, or was started before a fork")    \
    X(CUDA_ERROR_DEINITIALIZED, 4, "the driver is shutting down")                                  \
    X(CUDA_ERROR_STUB_LIBRARY, 34,                                                                 \
      "libcuda.so.1 is the toolkit's stub, not a driver: take its folder off the library path")    \
    X(CUDA_ERROR_DEVICE_UNAVAILABLE, 46, "the GPU is busy, or reserved for another process")       \
    X(CUDA_ERROR_NO_DEVICE, 100, "the driver finds no GPU: see nvidia-smi, CUDA_VISIBLE_DEVICES")  \
    X(CUDA_ERROR_INVALID_DEVICE, 101, "there is no such GPU")                                      \
    X(CUDA_ERROR_INVALID_IMAGE, 200, "the driver refused the kernel's image")                      \
    X(CUDA_ERROR_INVALID_CONTEXT, 201, "the context is not valid")                                 \
    X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209, "the image is not for this GPU")                          \
    X(CUDA_ERROR_ECC_UNCORRECTABLE, 214, "the GPU's memory has an uncorrectable error")            \
    X(CUDA_ERROR_INVALID_PTX, 218, "the driver could not compile the PTX")                         \
    X(CUDA_ERROR_JIT_COMPILER_NOT_FOUND, 221, "the driver's PTX compiler is not installed")        \
    X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222, "the driver is too old for the PTX")                \
    X(CUDA_ERROR_JIT_COMPILATION_DISABLED, 223, "the driver's PTX compiler is switched off")       \
    X(CUDA_ERROR_OPERATING_SYSTEM, 304, "a call to the operating system failed")                   \
    X(CUDA_ERROR_INVALID_HANDLE, 400, "a handle, such as the stream, is not of this device")       \
    X(CUDA_ERROR_NOT_FOUND, 500, "the image has no kernel of that name")                           \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700, "a kernel used a bad address" CUDA_STICKY)                  \
    X(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701, "the block needs too many registers")               \
    X(CUDA_ERROR_LAUNCH_TIMEOUT, 702, "a kernel ran for too long" CUDA_STICKY)                     \
    X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709, "other code has reset the device")                     \
    X(CUDA_ERROR_ASSERT, 710, "a kernel failed an assertion" CUDA_STICKY)                          \
    X(CUDA_ERROR_HARDWARE_STACK_ERROR, 714, "a kernel overran its stack" CUDA_STICKY)              \
    X(CUDA_ERROR_ILLEGAL_INSTRUCTION, 715, "a kernel has an illegal instruction" CUDA_STICKY)      \
    X(CUDA_ERROR_MISALIGNED_ADDRESS, 716, "a kernel used a misaligned address" CUDA_STICKY)        \
    X(CUDA_ERROR_INVALID_ADDRESS_SPACE, 717, "a kernel used the wrong memory space" CUDA_STICKY)   \
    X(CUDA_ERROR_INVALID_PC, 718, "a kernel branched out of its code" CUDA_STICKY)                 \
    X(CUDA_ERROR_LAUNCH_FAILED, 719, "a kernel failed" CUDA_STICKY)                                \
    X(CUDA_ERROR_NOT_SUPPORTED, 801, "the driver does not support this")                           \
    X(CUDA_ERROR_SYSTEM_NOT_READY, 802, "the driver's services are not running yet")               \
    X(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803,                                                      \
      "libcuda.so.1 and the kernel module differ in version: reboot after a driver update")        \
    X(CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, 804,                                              \
      "libcuda.so.1 is from a forward-compatibility package, which this GPU cannot use")           \
    X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900, "this call cannot be made during a capture")     \
    X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901, "an earlier error spoiled the capture")          \
    X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906, "the default stream was used during a capture")     \
    X(CUDA_ERROR_UNKNOWN, 999, "the driver gives no reason")

#define CUDA_STICKY ": restart the program to use the GPU again"

/* X(symbol, its type in cudaTypedefs.h, parameters). cuda.h renames functions by macro, which a
 * look-up at run time does not see, so each symbol is exact. All are in drivers from CUDA 11.0. */
#define CUDA_FUNCTIONS(X)                                                                          \
    X(cuInit, PFN_cuInit_v2000, (unsigned int flags))                                              \
    X(cuDriverGetVersion, PFN_cuDriverGetVersion_v2020, (int *version))                            \
    X(cuDeviceGetCount, PFN_cuDeviceGetCount_v2000, (int *count))                                  \
    X(cuDeviceGet, PFN_cuDeviceGet_v2000, (CUdevice *device, int ordinal))                         \
    X(cuDeviceGetName, PFN_cuDeviceGetName_v2000, (char *name, int bytes, CUdevice device))        \
    X(cuDeviceGetAttribute, PFN_cuDeviceGetAttribute_v2000,                                        \
      (int *value, CUdevice_attribute attribute, CUdevice device))                                 \
    X(cuDeviceTotalMem_v2, PFN_cuDeviceTotalMem_v3020, (size_t *bytes, CUdevice device))           \
    X(cuDevicePrimaryCtxRetain, PFN_cuDevicePrimaryCtxRetain_v7000,                                \
      (CUcontext *context, CUdevice device))                                                       \
    X(cuDevicePrimaryCtxRelease_v2, PFN_cuDevicePrimaryCtxRelease_v11000, (CUdevice device))       \
    X(cuCtxGetCurrent, PFN_cuCtxGetCurrent_v4000, (CUcontext *context))                            \
    X(cuCtxPushCurrent_v2, PFN_cuCtxPushCurrent_v4000, (CUcontext context))                        \
    X(cuCtxPopCurrent_v2, PFN_cuCtxPopCurrent_v4000, (CUcontext *context))                         \
    X(cuCtxSynchronize, PFN_cuCtxSynchronize_v2000, (void))                                        \
    X(cuStreamSynchronize, PFN_cuStreamSynchronize_v2000, (CUstream stream))                       \
    X(cuStreamCreate, PFN_cuStreamCreate_v2000, (CUstream *stream, unsigned int flags))            \
    X(cuStreamDestroy_v2, PFN_cuStreamDestroy_v4000, (CUstream stream))                            \
    X(cuStreamIsCapturing, PFN_cuStreamIsCapturing_v10000,                                         \
      (CUstream stream, CUstreamCaptureStatus *status))                                            \
    X(cuStreamWaitEvent, PFN_cuStreamWaitEvent_v3020,                                              \
      (CUstream stream, CUevent event, unsigned int flags))                                        \
    X(cuEventCreate, PFN_cuEventCreate_v2000, (CUevent *event, unsigned int flags))                \
    X(cuEventDestroy_v2, PFN_cuEventDestroy_v4000, (CUevent event))                                \
    X(cuEventRecord, PFN_cuEventRecord_v2000, (CUevent event, CUstream stream))                    \
    X(cuEventSynchronize, PFN_cuEventSynchronize_v2000, (CUevent event))                           \
    X(cuEventElapsedTime, PFN_cuEventElapsedTime_v2000,                                            \
      (float *milliseconds, CUevent start, CUevent end))                                           \
    X(cuMemGetInfo_v2, PFN_cuMemGetInfo_v3020, (size_t *free_bytes, size_t *total_bytes))          \
    X(cuMemHostAlloc, PFN_cuMemHostAlloc_v2020, (void **memory, size_t bytes, unsigned int flags)) \
    X(cuMemFreeHost, PFN_cuMemFreeHost_v2000, (void *memory))                                      \
    X(cuMemAlloc_v2, PFN_cuMemAlloc_v3020, (CUdeviceptr *address, size_t bytes))                   \
    X(cuMemFree_v2, PFN_cuMemFree_v3020, (CUdeviceptr address))                                    \
    X(cuMemcpyHtoDAsync_v2, PFN_cuMemcpyHtoDAsync_v3020,                                           \
      (CUdeviceptr to, const void *from, size_t bytes, CUstream stream))                           \
    X(cuMemcpyDtoHAsync_v2, PFN_cuMemcpyDtoHAsync_v3020,                                           \
      (void *to, CUdeviceptr from, size_t bytes, CUstream stream))                                 \
    X(cuMemcpyDtoDAsync_v2, PFN_cuMemcpyDtoDAsync_v3020,                                           \
      (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream))                           \
    X(cuMemsetD8Async, PFN_cuMemsetD8Async_v3020,                                                  \
      (CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream))                        \
    X(cuModuleLoadDataEx, PFN_cuModuleLoadDataEx_v2010,                                            \
      (CUmodule *module, const void *image, unsigned int option_count, CUjit_option *options,      \
       void **values))                                                                             \
    X(cuModuleUnload, PFN_cuModuleUnload_v2000, (CUmodule module))                                 \
    X(cuModuleGetFunction, PFN_cuModuleGetFunction_v2000,                                          \
      (CUfunction *function, CUmodule module, const char *name))                                   \
    X(cuFuncSetAttribute, PFN_cuFuncSetAttribute_v9000,                                            \
      (CUfunction function, CUfunction_attribute attribute, int value))                            \
    X(cuLaunchKernel, PFN_cuLaunchKernel_v4000,                                                    \
      (CUfunction function, unsigned int grid_x, unsigned int grid_y, unsigned int grid_z,         \
       unsigned int block_x, unsigned int block_y, unsigned int block_z,                           \
       unsigned int dynamic_shared_bytes, CUstream stream, void **arguments, void **extra))

/* A driver that lacks one of these, as those before 11.4 do, works without graphs. */
#define CUDA_GRAPH_FUNCTIONS(X)                                                                    \
    X(cuStreamBeginCapture_v2, PFN_cuStreamBeginCapture_v10010,                                    \
      (CUstream stream, CUstreamCaptureMode mode))                                                 \
    X(cuStreamEndCapture, PFN_cuStreamEndCapture_v10000, (CUstream stream, CUgraph *graph))        \
    X(cuGraphInstantiateWithFlags, PFN_cuGraphInstantiateWithFlags_v11040,                         \
      (CUgraphExec *executable, CUgraph graph, unsigned long long flags))                          \
    X(cuGraphLaunch, PFN_cuGraphLaunch_v10000, (CUgraphExec executable, CUstream stream))          \
    X(cuGraphExecDestroy, PFN_cuGraphExecDestroy_v10000, (CUgraphExec executable))                 \
    X(cuGraphDestroy, PFN_cuGraphDestroy_v10000, (CUgraph graph))

/* clang-format on */

#endif
