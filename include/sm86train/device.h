/* Devices, their memory and their streams.
 *
 * Work is queued on a stream, and may run after the call that queued it returns. On a GPU a stream
 * is a CUstream or cudaStream_t of the device's primary context, and NULL is the default stream.
 * The CPU device ignores the stream, and finishes each call before it returns.
 *
 * Copies to and from the host, and waiting, fail on a stream that is being captured, and leave the
 * capture as it was.
 *
 * A device may be used from several threads at once. In a forked child, a device that the parent
 * opened refuses work with SM86T_ERROR_NO_DEVICE, and its handles may be freed. The child may open
 * a CPU device of its own, but a GPU only if the parent had not started the driver. */
#ifndef SM86TRAIN_DEVICE_H
#define SM86TRAIN_DEVICE_H

#include <sm86train/status.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sm86t_device sm86t_device;
typedef struct sm86t_evidence sm86t_evidence;
typedef void *sm86t_stream;

/* What runs an op. Each is one bit, so that a set of them is a mask. */
typedef uint32_t sm86t_backend;
enum {
    SM86T_BACKEND_SM86 = 1, /* our machine code */
    SM86T_BACKEND_PTX = 2,  /* the same kernel as PTX, which the driver compiles */
    SM86T_BACKEND_CUBLASLT = 4,
    SM86T_BACKEND_CPU = 8,
    SM86T_BACKEND_CALLER = 16 /* an op that the application supplies */
};

/* The CPU kernels' instruction sets. Each includes those before it. */
typedef uint32_t sm86t_vector_set;
enum {
    SM86T_VECTOR_PORTABLE = 0,
    SM86T_VECTOR_AVX2 = 1,
    SM86T_VECTOR_AVX512 = 2,
    SM86T_VECTOR_AVX512_BF16 = 3 /* with its dot products of bf16 pairs */
};

/* All that planning needs to know of a device. The defaults describe an RTX 3090. */
typedef struct sm86t_target {
    uint32_t size;
    sm86t_backend backends;           /* those that it can run; default SM86 and PTX */
    uint32_t compute_capability;      /* 10 * major + minor; default 86 */
    uint32_t multiprocessors;         /* default 82 */
    uint32_t shared_bytes;            /* the most that a block may use; default 101376 */
    uint32_t threads;                 /* of the CPU device; default 1 */
    sm86t_vector_set vector_set;      /* of the CPU device */
    sm86t_backend preferred_backends; /* tried first, whatever the size of the op */
    const sm86t_evidence *evidence;   /* a device's own, which lasts as long as it does; or NULL */
    uint32_t tensor_rate; /* an SM's 16-bit multiply-adds a cycle, with FP32 sums; default 256 */
    uint32_t reserved;
} sm86t_target;

typedef struct sm86t_requirements sm86t_requirements; /* in admission.h */

typedef struct sm86t_device_options {
    uint32_t size;
    uint32_t threads; /* for the CPU device; default: the cores that this process may use */
    const sm86t_requirements *requirements; /* default: what any program needs */
    const char *evidence; /* a file from `sm86train qualify`; default SM86TRAIN_EVIDENCE */
} sm86t_device_options;

/* The strings and the target belong to the device. */
typedef struct sm86t_device_info {
    uint32_t size;
    uint32_t is_emulated;
    const char *name;        /* "cpu", "emu" or "cuda:N": what "auto" came to */
    const char *description; /* one line for people: the processor or card, and how it is driven */
    const sm86t_target *target;
    uint64_t memory_bytes;
    /* What has run on this device since it was opened. */
    uint64_t cubin_launches;
    uint64_t ptx_launches;
    uint64_t cpu_kernels;
    uint64_t replays; /* launches of a whole CUDA graph; its kernels are counted above */
    uint64_t cublaslt_calls;
    /* Why a GPU runs PTX after all, or why "auto" came to the CPU; otherwise NULL. */
    const char *note;
    uint32_t driver_version; /* of CUDA, as 1000 * major + 10 * minor; 0 for the CPU */
    uint32_t reserved;
} sm86t_device_info;

/* Opens "cpu", "emu:N", "cuda:N" or "auto"; ":0" may be left out. NULL is "auto": the device that
 * SM86TRAIN_DEVICE names, else the first admitted GPU, else the CPU. `options` may be NULL.
 *
 * Opening a GPU runs a few small kernels against the CPU. If its machine code is refused or gives a
 * wrong result, it runs PTX instead, and its description has a note of why.
 *
 * SM86TRAIN_CODEGEN=ptx makes a GPU run PTX. SM86TRAIN_VECTOR (portable, avx2, avx512 or
 * avx512bf16) holds the CPU device to that instruction set or a narrower one.
 *
 * Large products go to cuBLASLt if it is found, or if SM86TRAIN_CUBLASLT gives its path.
 * SM86TRAIN_MATMUL=cublaslt sends it those of any size, and SM86TRAIN_MATMUL=own none.
 *
 * Fails with SM86T_ERROR_INVALID for an unknown name, or SM86T_ERROR_NO_DEVICE if there is no
 * such device or it is refused. */
SM86T_API sm86t_status sm86t_device_open(sm86t_device **out, const char *name,
                                         const sm86t_device_options *options);

/* The device lives on until its memory, plans, stores and graphs are freed too. */
SM86T_API void sm86t_device_free(sm86t_device *device);

/* What the device is, and what has run on it so far. It does not wait. */
SM86T_API sm86t_status sm86t_device_describe(const sm86t_device *device, sm86t_device_info *info);

/* Device memory, aligned to 256 bytes and not cleared. Zero bytes gives NULL. Release it after
 * the work that uses it is done, which may be after the device is freed. */
SM86T_API sm86t_status sm86t_device_allocate(sm86t_device *device, void **out, uint64_t bytes);

/* Gives back what sm86t_device_allocate gave. NULL is harmless. */
SM86T_API void sm86t_device_release(sm86t_device *device, void *memory);

/* Queues a copy from the host. The source may be reused at once, unless the caller pinned it. */
SM86T_API sm86t_status sm86t_device_upload(sm86t_device *device, void *destination,
                                           const void *source, uint64_t bytes, sm86t_stream stream);

/* Copies to the host after the stream's earlier work, and waits for the copy. */
SM86T_API sm86t_status sm86t_device_download(sm86t_device *device, void *destination,
                                             const void *source, uint64_t bytes,
                                             sm86t_stream stream);

/* Waits for the stream. An op that meets an index out of range touches no memory for it, and
 * sets a flag: this call then fails with SM86T_ERROR_INDEX, once, and the device stays usable. */
SM86T_API sm86t_status sm86t_device_synchronize(sm86t_device *device, sm86t_stream stream);

/* "sm86", "ptx", "cublaslt", "cpu" or "caller"; NULL for anything but one backend. */
SM86T_API const char *sm86t_backend_name(sm86t_backend backend);

/* As SM86TRAIN_VECTOR spells it, such as "avx2"; NULL for a value that names none. */
SM86T_API const char *sm86t_vector_set_name(sm86t_vector_set set);

#ifdef __cplusplus
}
#endif

#endif
