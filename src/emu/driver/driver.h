/* The state behind the Driver API. One lock guards all of it, and is held while work runs. */
#ifndef EMU_DRIVER_DRIVER_H
#define EMU_DRIVER_DRIVER_H

#include "base/buffer.h"
#include "emu/driver/profile.h"
#include "emu/driver_api.h"
#include "emu/machine/machine.h"

#define TRY_DRIVER(call)                                                                           \
    do {                                                                                           \
        CUresult tried_ = (call);                                                                  \
        if (tried_ != CUDA_SUCCESS)                                                                \
            return tried_;                                                                         \
    } while (0)

/* Every handle starts with a link, and is valid while it is on its owner's list. */
struct link {
    struct link *next;
};

void list_add(struct link **list, struct link *item);
void list_remove(struct link **list, const struct link *item);
bool list_holds(const struct link *list, const void *item);

/* A place in a stream's work. Streams are named by number, since one may be gone. */
struct stream_mark {
    uint64_t stream;
    uint64_t position;
};

enum {
    MOST_DEVICES = 8,
    CAPTURE_MOST_STREAMS = 16
};

/* How much work has been captured on each of a capture's streams. */
struct capture_clock {
    uint32_t counts[CAPTURE_MOST_STREAMS];
};

struct CUstream_st {
    struct link link;
    CUcontext context;
    uint64_t number;
    unsigned flags;
    const void *thread; /* whose default stream it is, if anyone's */
    struct work *first, *last;
    uint64_t queued, done;
    uint64_t last_queued_at;
    uint64_t polled_at; /* `queued` when a query last found it busy */
    struct capture *capture;
};

struct CUevent_st {
    struct link link;
    CUcontext context;
    unsigned flags;
    struct stream_mark mark; /* zeros until it is recorded */
    bool polled;
    double seconds;
    uint64_t capture_number; /* of the capture that it was last recorded in, or 0 */
    struct capture_clock clock;
};

struct CUfunc_st {
    CUmodule module;
    struct kernel_source source;
    struct kernel *kernel; /* made when it is first asked for */
    int dynamic_shared_limit;
    int carveout;
};

struct CUmod_st {
    struct link link;
    CUcontext context;
    uint8_t *image;
    struct cubin cubin;
    uint64_t *section_addresses;
    struct CUfunc_st *functions;
};

struct CUctx_st {
    struct link link;
    unsigned flags;
    CUdevice device;
    bool active;
    int references; /* of a primary context */
    CUresult sticky_error;
    uint32_t stack_bytes;
    struct link *modules, *streams, *events;
    CUstream default_stream;
};

struct driver {
    int64_t process; /* that called cuInit */
    struct machine machine;
    struct link *contexts;
    struct CUctx_st primaries[MOST_DEVICES];
    uint64_t serial; /* numbers streams, and orders work across them */
    char message[FAULT_MESSAGE_BYTES];
};

extern struct driver emu;

enum driver_need {
    NEED_NOTHING,
    NEED_INIT,
    NEED_CONTEXT /* a current one, with no sticky error */
};

/* `call` is NULL for one of our own extensions, which is neither counted nor made to fail. */
CUresult driver_enter(enum driver_need need, const char *call);
void driver_leave(const CUresult *entered);

/* Starts an entry point: takes the lock until it returns, and returns if the need is not met. */
#define ENTER(need) ENTER_AS(need, __func__)
#define ENTER_AS(need, call)                                                                       \
    __attribute__((cleanup(driver_leave))) const CUresult entered_ = driver_enter(need, call);     \
    TRY_DRIVER(entered_)

/* The error that this call has been told to give, if any. */
CUresult injection_check(const char *call);

/* Prints a fault, or a refusal that its code alone would not explain. */
void driver_report(const char *format, ...) PRINTF_LIKE(1, 2);
#define refusal(code, ...) (driver_report(__VA_ARGS__), (code))

uint64_t device_memory_bytes(void);
CUresult device_check(CUdevice device);

/* Appends the cubin for this PTX. */
CUresult jit_compile(const char *ptx, struct buffer *cubin);

/* The top of the calling thread's stack, or NULL. */
CUcontext context_current(void);

void module_free(CUmodule module);
bool function_is_valid(CUfunction function);

#endif
