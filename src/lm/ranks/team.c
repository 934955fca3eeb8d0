#include "team.h"

#include "abi.h"
#include "library.h"
#include "mpi_api.h"

#include <dlfcn.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations. */
#define HANDLE_FIELD(name, symbol) void *name;
#define FUNCTION_FIELD(name, parameters) int(*name) parameters;
/* NOLINTEND(bugprone-macro-parentheses) */
#define HANDLE_SYMBOL(name, symbol) {#symbol, offsetof(struct mpi, name)},
#define FUNCTION_SYMBOL(name, parameters) {#name, offsetof(struct mpi, name)},

LM_MPI_TYPES(LM_TYPE_ROW)

enum {
    LM_MPI_CONSTANTS(LM_CONSTANT_ROW)
};

/* A process has one MPI, from its first team until it exits. */
static struct mpi {
    LM_MPI_HANDLES(HANDLE_FIELD)
    LM_MPI_FUNCTIONS(FUNCTION_FIELD)
    bool is_abandoned;
} mpi;

static const struct lm_symbol symbols[] = {LM_MPI_HANDLES(HANDLE_SYMBOL)
                                               LM_MPI_FUNCTIONS(FUNCTION_SYMBOL)};

/* In which Open MPI, MPICH and Slurm tell a process how many they started. */
static const char *const size_variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                             "SLURM_STEP_NUM_TASKS"};

/* A wait spins for this long, and then naps between its polls. */
static const double SPIN_SECONDS = 0.25;
static const struct timespec NAP = {.tv_nsec = 50000};

double lm_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static sm86t_status check(struct lm_team *team, int result)
{
    if (result == MPI_SUCCESS)
        return SM86T_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    mpi.MPI_Error_string(result, text, &length);
    team->is_broken = true;
    return lm_fail(SM86T_ERROR_IO, "the other ranks cannot be reached (%s)", text);
}

static long launched_count(void)
{
    for (size_t at = 0; at < COUNT_OF(size_variables); at++) {
        const char *count = lm_environment(size_variables[at]);
        if (count)
            return strtol(count, NULL, 10);
    }
    return 1;
}

/* It waits for every rank, so none exits, and has the job ended, before all have had their say. */
static void finalise(void)
{
    int is_finalised;
    if (!mpi.is_abandoned && mpi.MPI_Finalized(&is_finalised) == MPI_SUCCESS && !is_finalised)
        mpi.MPI_Finalize();
}

static sm86t_status start_mpi(struct lm_team *team)
{
    const char *named = lm_environment("SM86TRAIN_MPI");
    LM_TRY(lm_library_bind(&mpi, named ? named : "libmpi.so.40", RTLD_GLOBAL, symbols,
                           COUNT_OF(symbols)));
    int is_started;
    int provided;
    LM_TRY(check(team, mpi.MPI_Initialized(&is_started)));
    if (!is_started) {
        /* A binomial tree. Up to four ranks the default is a chain of 8 KiB pieces, which takes
         * several times as long over a bucket. */
        setenv("OMPI_MCA_coll_libnbc_ireduce_algorithm", "2", false);
        LM_TRY(check(team, mpi.MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided)));
        atexit(finalise);
    }
    LM_TRY(check(team, mpi.MPI_Comm_dup(mpi.MPI_COMM_WORLD, &team->communicator)));
    LM_TRY(check(team, mpi.MPI_Comm_set_errhandler(team->communicator, mpi.MPI_ERRORS_RETURN)));
    LM_TRY(check(team, mpi.MPI_Comm_rank(team->communicator, &team->rank)));
    return check(team, mpi.MPI_Comm_size(team->communicator, &team->size));
}

sm86t_status lm_team_join(struct lm_team *team)
{
    long launched = launched_count();
    if (launched <= 1)
        return SM86T_OK;
    LM_TRY(lm_within(start_mpi(team),
                     "%ld processes were launched, and need Open MPI to train together: install "
                     "openmpi-bin, or give the path of its libmpi.so in SM86TRAIN_MPI",
                     launched));
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, team->size == launched,
              "%ld processes were launched, but Open MPI joined only %d: launch them with its own "
              "mpirun, or with srun --mpi=pmix",
              launched, team->size);
    return SM86T_OK;
}

sm86t_status lm_team_leave(struct lm_team *team, sm86t_status status)
{
    lm_bytes_free(&team->requests);
    if (!team->communicator)
        return status;
    if (status == SM86T_OK || team->failed_together) {
        mpi.MPI_Comm_free(&team->communicator);
        return status;
    }
    mpi.is_abandoned = true;
    return lm_within(status, "rank %d", team->rank);
}

static int start(const struct lm_team *team, struct lm_transfer transfer, MPI_Request *request)
{
    MPI_Datatype types[] = {[SM86T_F32] = mpi.MPI_FLOAT,
                            [SM86T_BF16] = mpi.MPI_UINT16_T, /* it is never summed */
                            [SM86T_I64] = mpi.MPI_INT64_T,
                            [SM86T_U8] = mpi.MPI_BYTE};
    MPI_Datatype type = types[transfer.dtype];
    MPI_Comm all = team->communicator;
    void *in_place = (void *)MPI_IN_PLACE;
    void *data = transfer.data;
    int count = (int)transfer.count;
    bool is_peer = team->rank == transfer.peer;
    switch (transfer.kind) {
    case LM_SUM:
        return mpi.MPI_Iallreduce(in_place, data, count, type, mpi.MPI_SUM, all, request);
    case LM_SUM_TO_PEER:
        return mpi.MPI_Ireduce(is_peer ? in_place : data, is_peer ? data : NULL, count, type,
                               mpi.MPI_SUM, transfer.peer, all, request);
    case LM_GATHER:
        return mpi.MPI_Iallgather(in_place, count, type, data, count, type, all, request);
    case LM_BROADCAST:
        return mpi.MPI_Ibcast(data, count, type, transfer.peer, all, request);
    case LM_SEND:
        return mpi.MPI_Isend(data, count, type, transfer.peer, 0, all, request);
    default:
        return mpi.MPI_Irecv(data, count, type, transfer.peer, 0, all, request);
    }
}

sm86t_status lm_team_start(struct lm_team *team, struct lm_transfer transfer)
{
    if (team->size == 1)
        return SM86T_OK;
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, transfer.count <= INT_MAX,
              "a shard has %lld elements, and MPI passes at most %d: use more ranks",
              (long long)transfer.count, INT_MAX);
    MPI_Request request;
    LM_TRY(check(team, start(team, transfer, &request)));
    lm_bytes_append(&team->requests, &request, sizeof(MPI_Request));
    team->is_broken |= lm_bytes_status(&team->requests) != SM86T_OK;
    return lm_bytes_status(&team->requests);
}

sm86t_status lm_team_poll(struct lm_team *team, bool *is_done)
{
    int count = (int)(team->requests.size / sizeof(MPI_Request));
    int are_done = 1;
    if (count)
        LM_TRY(check(team, mpi.MPI_Testall(count, (MPI_Request *)team->requests.data, &are_done,
                                           (MPI_Status *)MPI_STATUSES_IGNORE)));
    if (are_done)
        team->requests.size = 0;
    *is_done = are_done;
    return SM86T_OK;
}

sm86t_status lm_team_wait(struct lm_team *team, sm86t_status (*poll)(void *context, bool *is_done),
                          void *context)
{
    for (double began = lm_now();;) {
        bool is_done = false;
        double waited = lm_now() - began;
        sm86t_status status = poll(context, &is_done);
        if (status == SM86T_OK && !is_done && waited > team->timeout)
            status = lm_fail(SM86T_ERROR_IO,
                             "another rank has not answered for %g seconds: it is stuck or cut "
                             "off, or else rank_timeout is too short",
                             team->timeout);
        team->is_broken |= status != SM86T_OK;
        if (status != SM86T_OK || is_done)
            return status;
        if (waited < SPIN_SECONDS)
            sched_yield();
        else
            nanosleep(&NAP, NULL);
    }
}

static sm86t_status poll_team(void *team, bool *is_done)
{
    return lm_team_poll(team, is_done);
}

sm86t_status lm_team_finish(struct lm_team *team)
{
    return lm_team_wait(team, poll_team, team);
}

sm86t_status lm_team_pass(struct lm_team *team, enum lm_transfer_kind kind, void *data,
                          size_t bytes, int peer)
{
    LM_TRY(lm_team_start(team, (struct lm_transfer){kind, SM86T_U8, data, (int64_t)bytes, peer}));
    return lm_team_finish(team);
}

sm86t_status lm_team_collect(struct lm_team *team, void *all, const void *own, size_t bytes)
{
    char *parts = calloc(team->size, bytes);
    memcpy(all, &parts, sizeof parts);
    if (!parts)
        return lm_out_of_memory();
    memcpy(parts + team->rank * bytes, own, bytes);
    return lm_team_pass(team, LM_GATHER, parts, bytes, 0);
}
