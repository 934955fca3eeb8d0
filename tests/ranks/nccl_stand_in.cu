/* A strict stand-in for NCCL between emulators in processes of one host. It is C, built against
 * NVIDIA's own header.
 *
 * A collective is a task on its stream, so it runs as late as the emulator can put it off, and sees
 * stale data unless the stream was made to wait. The ranks meet in a file of the working folder.
 * Where the real library would hang or corrupt memory, this prints the rule and ends the process.
 *
 * STAND_IN_MODE=launches prints how many kernels came before each call. STAND_IN_MODE=lost makes
 * the communicator report an error after the first step, and STAND_IN_MODE=init refuses rank 1.
 * STAND_IN_MODE=cards holds each rank to the card of its own number. */
#include <cuda.h>
#include <nccl.h>
#include <sm86train/emu.h>

#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define RULE(holds)                                                                                \
    if (!(holds)) {                                                                                \
        fprintf(stderr, "NCCL's rule is broken: %s\n", #holds);                                    \
        _exit(3);                                                                                  \
    }

enum {
    MOST_RANKS = 4,
    MOST_BYTES = 1 << 24,
    MOST_NAPS = 600000,
    NAP_MICROSECONDS = 100,
    CALLS_BEFORE_LOSS = 30
};

enum kind {
    ALL_REDUCE,
    REDUCE,
    ALL_GATHER
};

static const char *const kind_names[] = {"ncclAllReduce", "ncclReduce", "ncclAllGather"};

/* What must be the same on every rank. */
struct shape {
    uint64_t kind, count, type, root;
};

struct meeting {
    atomic_int arrivals;
    struct seat {
        atomic_int is_taken;
        int ranks;
        struct shape shape;
        _Alignas(8) char data[MOST_BYTES];
    } seats[MOST_RANKS];
};

static struct ncclComm {
    struct meeting *meeting; /* NULL unless it is open */
    int rank, ranks;
    int meetings;
    int queued, done;
    CUcontext context;
    cudaStream_t stream;
} only;

struct collective {
    struct shape shape;
    uint64_t from, to, bytes;
};

static bool is_mode(const char *mode)
{
    const char *chosen = getenv("STAND_IN_MODE");
    return chosen && strcmp(chosen, mode) == 0;
}

static void meet(void)
{
    only.meetings++;
    only.meeting->arrivals++;
    for (int naps = 0; only.meeting->arrivals < only.meetings * only.ranks; naps++) {
        bool every_rank_makes_the_call = naps < MOST_NAPS;
        RULE(every_rank_makes_the_call);
        usleep(NAP_MICROSECONDS);
    }
}

ncclResult_t ncclGetVersion(int *version)
{
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclRemoteError ? "the peer was lost" : "a system call failed";
}

/* Its last byte is set too, to show whether all of it arrives. */
ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    *id = (ncclUniqueId){"meeting-XXXXXX"};
    int file = mkstemp(id->internal);
    RULE(file >= 0 && ftruncate(file, sizeof(struct meeting)) == 0 && close(file) == 0);
    id->internal[NCCL_UNIQUE_ID_BYTES - 1] = 1;
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank)
{
    if (is_mode("init") && rank == 1)
        return ncclSystemError;
    RULE(!only.meeting && rank >= 0 && rank < ranks && ranks <= MOST_RANKS);
    RULE(id.internal[NCCL_UNIQUE_ID_BYTES - 1] == 1);
    only = (struct ncclComm){.rank = rank, .ranks = ranks};
    RULE(cuCtxGetCurrent(&only.context) == CUDA_SUCCESS && only.context);
    CUdevice card;
    RULE(cuCtxGetDevice(&card) == CUDA_SUCCESS && (card == rank || !is_mode("cards")));
    int file = open(id.internal, O_RDWR);
    only.meeting = mmap(NULL, sizeof(struct meeting), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    RULE(only.meeting != MAP_FAILED && close(file) == 0);
    RULE(!atomic_exchange(&only.meeting->seats[rank].is_taken, 1));
    only.meeting->seats[rank].ranks = ranks;
    meet();
    RULE(only.meeting->seats[0].ranks == ranks);
    *comm = &only;
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error)
{
    RULE(comm == &only && only.meeting);
    *error = is_mode("lost") && only.queued > CALLS_BEFORE_LOSS ? ncclRemoteError : ncclSuccess;
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    RULE(comm == &only && only.meeting);
    only.meeting = NULL;
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    RULE(only.done == only.queued && !is_mode("lost"));
    return ncclCommAbort(comm);
}

__attribute__((destructor)) static void check_at_exit(void)
{
    RULE(!only.meeting);
}

static void add_up(const struct shape *shape, char *result)
{
    for (int rank = 0; rank < only.ranks; rank++) {
        const char *data = only.meeting->seats[rank].data;
        for (uint64_t at = 0; at < shape->count; at++) {
            if (shape->type == ncclInt64)
                ((int64_t *)result)[at] += ((const int64_t *)data)[at];
            else
                ((float *)result)[at] += ((const float *)data)[at];
        }
    }
}

static int run_collective(const void *data, sm86emu_move *move)
{
    if (!only.meeting) /* it was aborted */
        return CUDA_SUCCESS;
    const struct collective *call = data;
    struct seat *seats = only.meeting->seats;
    seats[only.rank].shape = call->shape;
    RULE(move(seats[only.rank].data, call->from, call->bytes, false) == CUDA_SUCCESS);
    meet();
    for (int rank = 0; rank < only.ranks; rank++) {
        RULE(memcmp(&seats[rank].shape, &call->shape, sizeof call->shape) == 0);
        if (call->shape.kind == ALL_GATHER)
            RULE(!move(seats[rank].data, call->to + rank * call->bytes, call->bytes, true));
    }
    if (call->shape.kind == ALL_REDUCE ||
        (call->shape.kind == REDUCE && call->shape.root == (uint64_t)only.rank)) {
        char *sums = calloc(1, call->bytes);
        add_up(&call->shape, sums);
        RULE(move(sums, call->to, call->bytes, true) == CUDA_SUCCESS);
        free(sums);
    }
    meet();
    only.done++;
    return CUDA_SUCCESS;
}

static bool is_on_device(uint64_t address, uint64_t bytes)
{
    CUdeviceptr base;
    size_t size;
    return cuMemGetAddressRange(&base, &size, address) == CUDA_SUCCESS &&
           address + bytes <= base + size;
}

static void print_launches(enum kind kind)
{
    sm86emu_counters counters = {0};
    RULE(cuStreamSynchronize(NULL) == CUDA_SUCCESS);
    sm86emu_read_counters(&counters);
    printf("%s after %llu\n", kind_names[kind], (unsigned long long)counters.launches);
}

static ncclResult_t queue(struct shape shape, const void *from, void *to, ncclComm_t comm,
                          cudaStream_t stream)
{
    static const uint64_t sizes[ncclNumTypes] = {[ncclUint8] = 1, [ncclInt64] = 8, [ncclFloat] = 4};
    CUcontext context;
    RULE(comm == &only && only.meeting);
    RULE(cuCtxGetCurrent(&context) == CUDA_SUCCESS && context == only.context);
    RULE(!only.queued || stream == only.stream); /* or their order could differ between ranks */
    RULE(shape.type < ncclNumTypes && sizes[shape.type] && shape.root < (uint64_t)only.ranks);

    struct collective call = {shape, (uint64_t)from, (uint64_t)to, shape.count * sizes[shape.type]};
    bool gathers = shape.kind == ALL_GATHER;
    uint64_t to_bytes = call.bytes * (gathers ? only.ranks : 1);
    bool is_in_place = call.from == call.to + (gathers ? only.rank * call.bytes : 0);
    RULE(call.bytes > 0 && call.bytes <= MOST_BYTES && (gathers || shape.type != ncclUint8));
    RULE(is_on_device(call.from, call.bytes) && is_on_device(call.to, to_bytes));
    RULE(call.from % sizes[shape.type] == 0 && call.to % sizes[shape.type] == 0);
    RULE(is_in_place || call.from + call.bytes <= call.to || call.to + to_bytes <= call.from);
    if (is_mode("launches") && only.rank == 0)
        print_launches(shape.kind);
    only.stream = stream;
    only.queued++;
    RULE(sm86emu_queue_task(stream, run_collective, &call, sizeof call) == CUDA_SUCCESS);
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    RULE(op == ncclSum);
    return queue((struct shape){ALL_REDUCE, count, type}, from, to, comm, stream);
}

ncclResult_t ncclReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream)
{
    RULE(op == ncclSum);
    return queue((struct shape){REDUCE, count, type, root}, from, to, comm, stream);
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream)
{
    return queue((struct shape){ALL_GATHER, count, type}, from, to, comm, stream);
}
