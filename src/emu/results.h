/* The Driver API's result codes. */
#ifndef EMU_RESULTS_H
#define EMU_RESULTS_H

/* clang-format off */
#define EMU_RESULTS(X) \
    X(CUDA_SUCCESS, 0, "no error") \
    X(CUDA_ERROR_INVALID_VALUE, 1, "an argument is not valid") \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2, "out of memory") \
    X(CUDA_ERROR_NOT_INITIALIZED, 3, "cuInit has not been called in this process") \
    X(CUDA_ERROR_DEINITIALIZED, 4, "the driver is shutting down") \
    X(CUDA_ERROR_STUB_LIBRARY, 34, "the driver is a stub") \
    X(CUDA_ERROR_NO_DEVICE, 100, "there is no device") \
    X(CUDA_ERROR_INVALID_DEVICE, 101, "no device has that number") \
    X(CUDA_ERROR_INVALID_IMAGE, 200, "the image is damaged or is not a cubin") \
    X(CUDA_ERROR_INVALID_CONTEXT, 201, "no context is current, or the context is not valid") \
    X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209, "the image is for another kind of GPU") \
    X(CUDA_ERROR_UNSUPPORTED_LIMIT, 215, "the device has no such limit") \
    X(CUDA_ERROR_INVALID_PTX, 218, "the PTX did not compile") \
    X(CUDA_ERROR_JIT_COMPILER_NOT_FOUND, 221, "there is no compiler for PTX") \
    X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222, "the PTX is newer than the driver") \
    X(CUDA_ERROR_JIT_COMPILATION_DISABLED, 223, "compiling PTX is switched off") \
    X(CUDA_ERROR_FILE_NOT_FOUND, 301, "the file could not be read") \
    X(CUDA_ERROR_INVALID_HANDLE, 400, "a handle is not valid") \
    X(CUDA_ERROR_ILLEGAL_STATE, 401, "the object is not in a state for that") \
    X(CUDA_ERROR_NOT_FOUND, 500, "nothing has that name") \
    X(CUDA_ERROR_NOT_READY, 600, "the work has not finished") \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700, "a kernel used memory out of bounds") \
    X(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701, "the launch needs more than the device has") \
    X(CUDA_ERROR_LAUNCH_TIMEOUT, 702, "a kernel ran for too long") \
    X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709, "the current context has been destroyed") \
    X(CUDA_ERROR_ASSERT, 710, "an assertion failed in a kernel") \
    X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712, "the host memory is pinned already") \
    X(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, 713, "the host memory is not registered") \
    X(CUDA_ERROR_ILLEGAL_INSTRUCTION, 715, "a kernel holds an illegal instruction") \
    X(CUDA_ERROR_MISALIGNED_ADDRESS, 716, "a kernel used a misaligned address") \
    X(CUDA_ERROR_INVALID_ADDRESS_SPACE, 717, "a kernel used the wrong address space") \
    X(CUDA_ERROR_INVALID_PC, 718, "a kernel jumped outside its code") \
    X(CUDA_ERROR_LAUNCH_FAILED, 719, "a kernel failed") \
    X(CUDA_ERROR_NOT_PERMITTED, 800, "the call is not permitted here") \
    X(CUDA_ERROR_NOT_SUPPORTED, 801, "the call is not supported") \
    X(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803, "the driver does not match the kernel module") \
    X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900, "the call is not allowed during a capture") \
    X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901, "an earlier error spoiled the capture") \
    X(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, 903, "the capture began on another stream") \
    X(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, 904, "a stream of the capture was never joined") \
    X(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, 905, "a capture would wait for work outside it") \
    X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906, "the default stream would wait for a capture") \
    X(CUDA_ERROR_CAPTURED_EVENT, 907, "the event was recorded in a capture") \
    X(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, 908, "the capture began on another thread") \
    X(CUDA_ERROR_UNKNOWN, 999, "an unknown error")
/* clang-format on */

#endif
