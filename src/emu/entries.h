/* The Driver API calls that the emulator serves. A row gives the base name, the suffix of the
 * exported symbol, the CUDA version that brought this signature, and the parameters. */
#ifndef EMU_ENTRIES_H
#define EMU_ENTRIES_H

/* clang-format off */
#define EMU_ENTRIES(X) \
    X(cuInit, , 2000, (unsigned flags)) \
    X(cuDriverGetVersion, , 2020, (int *version)) \
    X(cuGetErrorName, , 6000, (CUresult error, const char **name)) \
    X(cuGetErrorString, , 6000, (CUresult error, const char **text)) \
    X(cuGetProcAddress, , 11030, (const char *name, void **function, int version, \
                                  cuuint64_t flags)) \
    X(cuGetProcAddress, _v2, 12000, (const char *name, void **function, int version, \
                                     cuuint64_t flags, CUdriverProcAddressQueryResult *verdict)) \
    /* Devices. */ \
    X(cuDeviceGet, , 2000, (CUdevice *device, int ordinal)) \
    X(cuDeviceGetCount, , 2000, (int *count)) \
    X(cuDeviceGetName, , 2000, (char *name, int capacity, CUdevice device)) \
    X(cuDeviceGetUuid, _v2, 11040, (CUuuid *uuid, CUdevice device)) \
    X(cuDeviceGetAttribute, , 2000, (int *value, CUdevice_attribute attribute, CUdevice device)) \
    X(cuDeviceComputeCapability, , 2000, (int *major, int *minor, CUdevice device)) \
    X(cuDeviceTotalMem, _v2, 3020, (size_t *bytes, CUdevice device)) \
    /* Contexts. */ \
    X(cuDevicePrimaryCtxRetain, , 7000, (CUcontext *context, CUdevice device)) \
    X(cuDevicePrimaryCtxRelease, _v2, 11000, (CUdevice device)) \
    X(cuDevicePrimaryCtxReset, _v2, 11000, (CUdevice device)) \
    X(cuDevicePrimaryCtxSetFlags, _v2, 11000, (CUdevice device, unsigned flags)) \
    X(cuDevicePrimaryCtxGetState, , 7000, (CUdevice device, unsigned *flags, int *active)) \
    X(cuCtxCreate, _v2, 3020, (CUcontext *context, unsigned flags, CUdevice device)) \
    X(cuCtxCreate, _v4, 12050, (CUcontext *context, CUctxCreateParams *parameters, \
                                unsigned flags, CUdevice device)) \
    X(cuCtxDestroy, _v2, 4000, (CUcontext context)) \
    X(cuCtxPushCurrent, _v2, 4000, (CUcontext context)) \
    X(cuCtxPopCurrent, _v2, 4000, (CUcontext *context)) \
    X(cuCtxSetCurrent, , 4000, (CUcontext context)) \
    X(cuCtxGetCurrent, , 4000, (CUcontext *context)) \
    X(cuCtxGetDevice, , 2000, (CUdevice *device)) \
    X(cuCtxGetLimit, , 3010, (size_t *value, CUlimit limit)) \
    X(cuCtxSetLimit, , 3010, (CUlimit limit, size_t value)) \
    X(cuCtxSynchronize, , 2000, (void)) \
    /* Modules and launches. */ \
    X(cuModuleLoad, , 2000, (CUmodule *module, const char *path)) \
    X(cuModuleLoadData, , 2000, (CUmodule *module, const void *image)) \
    X(cuModuleLoadDataEx, , 2010, (CUmodule *module, const void *image, unsigned count, \
                                   CUjit_option *options, void **values)) \
    X(cuModuleUnload, , 2000, (CUmodule module)) \
    X(cuModuleGetFunction, , 2000, (CUfunction *function, CUmodule module, const char *name)) \
    X(cuModuleGetGlobal, _v2, 3020, (CUdeviceptr *address, size_t *bytes, CUmodule module, \
                                     const char *name)) \
    X(cuFuncGetAttribute, , 2020, (int *value, CUfunction_attribute attribute, \
                                   CUfunction function)) \
    X(cuFuncSetAttribute, , 9000, (CUfunction function, CUfunction_attribute attribute, \
                                   int value)) \
    X(cuFuncSetCacheConfig, , 3000, (CUfunction function, CUfunc_cache preference)) \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, , 6050, (int *blocks, CUfunction function, \
                                                            int threads, size_t shared_bytes)) \
    X(cuLaunchKernel, , 4000, (CUfunction function, unsigned grid_x, unsigned grid_y, \
                               unsigned grid_z, unsigned block_x, unsigned block_y, \
                               unsigned block_z, unsigned shared_bytes, CUstream stream, \
                               void **parameters, void **extra)) \
    /* Memory. */ \
    X(cuMemGetInfo, _v2, 3020, (size_t *free_bytes, size_t *total_bytes)) \
    X(cuMemAlloc, _v2, 3020, (CUdeviceptr *address, size_t bytes)) \
    X(cuMemFree, _v2, 3020, (CUdeviceptr address)) \
    X(cuMemGetAddressRange, _v2, 3020, (CUdeviceptr *base, size_t *bytes, CUdeviceptr address)) \
    X(cuPointerGetAttribute, , 4000, (void *value, CUpointer_attribute attribute, \
                                      CUdeviceptr address)) \
    X(cuMemAllocHost, _v2, 3020, (void **pointer, size_t bytes)) \
    X(cuMemHostAlloc, , 2020, (void **pointer, size_t bytes, unsigned flags)) \
    X(cuMemFreeHost, , 2000, (void *pointer)) \
    X(cuMemHostRegister, _v2, 6050, (void *pointer, size_t bytes, unsigned flags)) \
    X(cuMemHostUnregister, , 4000, (void *pointer)) \
    X(cuMemHostGetDevicePointer, _v2, 3020, (CUdeviceptr *address, void *pointer, unsigned flags)) \
    X(cuMemcpy, , 4000, (CUdeviceptr target, CUdeviceptr source, size_t bytes)) \
    X(cuMemcpyHtoD, _v2, 3020, (CUdeviceptr target, const void *source, size_t bytes)) \
    X(cuMemcpyDtoH, _v2, 3020, (void *target, CUdeviceptr source, size_t bytes)) \
    X(cuMemcpyDtoD, _v2, 3020, (CUdeviceptr target, CUdeviceptr source, size_t bytes)) \
    X(cuMemcpyAsync, , 4000, (CUdeviceptr target, CUdeviceptr source, size_t bytes, \
                              CUstream stream)) \
    X(cuMemcpyHtoDAsync, _v2, 3020, (CUdeviceptr target, const void *source, size_t bytes, \
                                     CUstream stream)) \
    X(cuMemcpyDtoHAsync, _v2, 3020, (void *target, CUdeviceptr source, size_t bytes, \
                                     CUstream stream)) \
    X(cuMemcpyDtoDAsync, _v2, 3020, (CUdeviceptr target, CUdeviceptr source, size_t bytes, \
                                     CUstream stream)) \
    X(cuMemsetD8, _v2, 3020, (CUdeviceptr target, unsigned char value, size_t count)) \
    X(cuMemsetD16, _v2, 3020, (CUdeviceptr target, unsigned short value, size_t count)) \
    X(cuMemsetD32, _v2, 3020, (CUdeviceptr target, unsigned value, size_t count)) \
    X(cuMemsetD8Async, , 3020, (CUdeviceptr target, unsigned char value, size_t count, \
                                CUstream stream)) \
    X(cuMemsetD16Async, , 3020, (CUdeviceptr target, unsigned short value, size_t count, \
                                 CUstream stream)) \
    X(cuMemsetD32Async, , 3020, (CUdeviceptr target, unsigned value, size_t count, \
                                 CUstream stream)) \
    /* Graphs. */ \
    X(cuStreamBeginCapture, _v2, 10010, (CUstream stream, CUstreamCaptureMode mode)) \
    X(cuStreamEndCapture, , 10000, (CUstream stream, CUgraph *graph)) \
    X(cuGraphGetNodes, , 10000, (CUgraph graph, CUgraphNode *nodes, size_t *count)) \
    X(cuGraphInstantiateWithFlags, , 11040, (CUgraphExec *executable, CUgraph graph, \
                                             unsigned long long flags)) \
    X(cuGraphLaunch, , 10000, (CUgraphExec executable, CUstream stream)) \
    X(cuGraphExecDestroy, , 10000, (CUgraphExec executable)) \
    X(cuGraphDestroy, , 10000, (CUgraph graph)) \
    /* Streams and events. */ \
    X(cuStreamCreate, , 2000, (CUstream *stream, unsigned flags)) \
    X(cuStreamCreateWithPriority, , 5050, (CUstream *stream, unsigned flags, int priority)) \
    X(cuStreamDestroy, _v2, 4000, (CUstream stream)) \
    X(cuStreamGetFlags, , 5050, (CUstream stream, unsigned *flags)) \
    X(cuStreamGetCtx, , 9020, (CUstream stream, CUcontext *context)) \
    X(cuStreamIsCapturing, , 10000, (CUstream stream, CUstreamCaptureStatus *status)) \
    X(cuStreamQuery, , 2000, (CUstream stream)) \
    X(cuStreamSynchronize, , 2000, (CUstream stream)) \
    X(cuStreamWaitEvent, , 3020, (CUstream stream, CUevent event, unsigned flags)) \
    X(cuEventCreate, , 2000, (CUevent *event, unsigned flags)) \
    X(cuEventDestroy, _v2, 4000, (CUevent event)) \
    X(cuEventRecord, , 2000, (CUevent event, CUstream stream)) \
    X(cuEventQuery, , 2000, (CUevent event)) \
    X(cuEventSynchronize, , 2000, (CUevent event)) \
    X(cuEventElapsedTime, , 2000, (float *milliseconds, CUevent start, CUevent end)) \
    X(cuEventElapsedTime, _v2, 12080, (float *milliseconds, CUevent start, CUevent end))

/* Names that cuda.h replaces by macro. A caller reaches these only by a mistake with dlsym. */
#define EMU_OLD_NAMES(X) \
    X(cuDeviceTotalMem) X(cuDevicePrimaryCtxRelease) X(cuDevicePrimaryCtxReset) \
    X(cuDevicePrimaryCtxSetFlags) X(cuCtxCreate) X(cuCtxDestroy) X(cuCtxPushCurrent) \
    X(cuCtxPopCurrent) X(cuModuleGetGlobal) X(cuMemGetInfo) X(cuMemAlloc) X(cuMemFree) \
    X(cuMemGetAddressRange) X(cuMemAllocHost) X(cuMemHostRegister) X(cuMemHostGetDevicePointer) \
    X(cuMemcpyHtoD) X(cuMemcpyDtoH) X(cuMemcpyDtoD) X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) \
    X(cuMemcpyDtoDAsync) X(cuMemsetD8) X(cuMemsetD16) X(cuMemsetD32) X(cuStreamDestroy) \
    X(cuEventDestroy) X(cuStreamBeginCapture)
/* clang-format on */

#endif
