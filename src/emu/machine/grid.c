/* Running a grid: its blocks are shared out among the host's cores. */
#include "base/memory.h"
#include "base/numbers.h"
#include "base/pages.h"
#include "base/pool.h"
#include "emu/machine/warp.h"
#include "emu/units/rounding.h"
#include "emu/units/unit.h"

#include <stdatomic.h>
#include <stdio.h>

enum {
    TASK_INSTRUCTIONS = 2048,     /* enough to hide the cost of starting a task */
    THREADED_INSTRUCTIONS = 8192, /* a smaller grid is done before another thread would wake */
    MOST_THREADS = 1024
};

#define NO_BLOCK UINT64_MAX

/* A prime above any count of blocks, so that multiplying by it permutes them. */
#define SCATTERING_PRIME UINT64_C(0xffffffffffffffc5)

struct grid {
    struct machine *machine;
    const struct launch *launch;
    uint64_t blocks, blocks_per_task;
    _Atomic uint64_t first_failure;
};

static void worker_free(struct worker *worker)
{
    if (!worker)
        return;
    for (int i = 0; i < MOST_WARPS; i++)
        memory_free(worker->warps[i].copies.items);
    pages_unmap(worker->storage, worker->storage_bytes);
    memory_free(worker);
}

static struct worker *worker_create(const struct machine *machine)
{
    struct worker *worker = memory_allocate_aligned(sizeof *worker);
    if (!worker)
        return NULL;
    memset(worker, 0, sizeof *worker);
    worker->machine = machine;
    for (int i = 0; i < MOST_WARPS; i++) {
        worker->warps[i].worker = worker;
        worker->warps[i].index = i;
    }
    return worker;
}

static void dismiss_workers(struct machine *machine)
{
    for (int i = 0; i < machine->worker_count; i++)
        worker_free(machine->workers[i]);
    memory_free(machine->workers);
    pool_free(machine->pool);
    machine->workers = NULL;
    machine->pool = NULL;
    machine->worker_count = 0;
}

static bool hire_workers(struct machine *machine)
{
    uint64_t setting = machine->settings[SM86EMU_THREADS];
    if (machine->pool && machine->worker_setting == setting)
        return true;
    dismiss_workers(machine);
    int count =
        setting ? (int)(setting < MOST_THREADS ? setting : MOST_THREADS) : pool_available_cores();
    machine->worker_setting = setting;
    machine->workers = MEMORY_NEW(struct worker *, count);
    for (int i = 0; machine->workers && i < count; i++) {
        machine->workers[i] = worker_create(machine);
        if (!machine->workers[i])
            return false;
        machine->worker_count++;
    }
    return machine->workers && pool_create(&machine->pool, count) == SM86T_OK;
}

/* Only a kernel that makes calls may use more stack than it declares. */
static uint32_t stack_bytes_of(const struct launch *launch)
{
    const struct kernel *kernel = launch->kernel;
    if (!kernel->uses_stack)
        return 0;
    return round_up(kernel->makes_calls ? launch->stack_bytes : kernel->source->header->local_bytes,
                    WIDEST_OPERAND * WORD_BYTES);
}

static bool equip(struct worker *worker, const struct launch *launch)
{
    const struct kernel *kernel = launch->kernel;
    worker->kernel = kernel;
    worker->launch = launch;
    worker->issue = kernel->units->issue;
    worker->tracer = NULL;
    worker->counters = (sm86emu_counters){0};
    worker->failed_block = NO_BLOCK;
    worker->shared_bytes = kernel->source->header->shared_bytes + launch->dynamic_shared_bytes;
    worker->stack_bytes = stack_bytes_of(launch);
    worker->warp_count =
        divide_up((int64_t)launch->block[0] * launch->block[1] * launch->block[2], WARP_LANES);
    size_t rows = ROW_REGISTERS + kernel->register_rows;
    size_t warp_bytes = rows * sizeof(union row) + (size_t)worker->stack_bytes * WARP_LANES;
    if (warp_bytes * worker->warp_count > worker->storage_bytes) {
        void *storage = pages_map(warp_bytes * worker->warp_count);
        if (!storage)
            return false;
        pages_unmap(worker->storage, worker->storage_bytes);
        worker->storage = storage;
        worker->storage_bytes = warp_bytes * worker->warp_count;
    }
    for (uint32_t i = 0; i < worker->warp_count; i++) {
        struct warp *warp = &worker->warps[i];
        warp->rows = (union row *)((uint8_t *)worker->storage + i * warp_bytes);
        warp->stack = (uint8_t *)(warp->rows + rows);
    }
    return true;
}

static void put(uint8_t *bank, size_t offset, uint64_t value, size_t bytes)
{
    memcpy(bank + offset, &value, bytes);
}

static void fill_bank0(const struct launch *launch)
{
    const struct cubin_kernel *header = launch->kernel->source->header;
    uint8_t *bank = launch->kernel->bank0;
    memcpy(bank + CUBIN_BANK0_BLOCK_SIZE, launch->block, sizeof launch->block);
    memcpy(bank + CUBIN_BANK0_GRID_SIZE, launch->grid, sizeof launch->grid);
    put(bank, CUBIN_BANK0_SHARED_WINDOW, SHARED_WINDOW, sizeof(uint64_t));
    put(bank, CUBIN_BANK0_LOCAL_WINDOW, LOCAL_WINDOW, sizeof(uint64_t));
    put(bank, CUBIN_BANK0_STACK_POINTER, STACK_TOP, WORD_BYTES);
    put(bank, CUBIN_BANK0_DYNAMIC_SHARED_BYTES, launch->dynamic_shared_bytes, WORD_BYTES);
    put(bank, CUBIN_BANK0_DESCRIPTOR, DESCRIPTOR_VALUE, sizeof(uint64_t));
    memcpy(bank + header->parameter_base, launch->parameters, header->parameter_bytes);
}

/* A row that has not changed is left alone, and so stays in every core's cache. */
static void fill_constants(const struct kernel *kernel)
{
    for (size_t i = 0; i < kernel->constant_count; i++) {
        const struct constant *constant = &kernel->constants[i];
        uint32_t words[2] = {(uint32_t)constant->value, constant->value >> 32};
        if (constant->from_bank) {
            struct region bank = kernel_bank(kernel, constant->bank);
            copy_flipped((uint8_t *)words, bank.storage + constant->value,
                         constant->words * WORD_BYTES, bank.flip);
        }
        for (int word = 0; word <= (constant->words > 1); word++) {
            union row *row = &kernel->constant_rows[2 * i + word];
            if (row->u[0] != words[word])
                for (int lane = 0; lane < WARP_LANES; lane++)
                    row->u[lane] = words[word];
        }
    }
}

static uint64_t block_at(const struct grid *grid, uint64_t place)
{
    uint64_t order = grid->machine->settings[SM86EMU_BLOCK_ORDER];
    if (order == SM86EMU_ORDER_FORWARD)
        return place;
    if (order == SM86EMU_ORDER_REVERSE)
        return grid->blocks - 1 - place;
    unsigned __int128 scattered = place;
    for (uint64_t round = 0; round <= order % 8; round++)
        scattered = (scattered * SCATTERING_PRIME + order) % grid->blocks;
    return (uint64_t)scattered;
}

static void run_block(struct worker *worker, uint64_t block)
{
    const uint32_t *extents = worker->launch->grid;
    worker->block_index[0] = block % extents[0];
    worker->block_index[1] = block / extents[0] % extents[1];
    worker->block_index[2] = block / extents[0] / extents[1];
    block_run(worker);
}

bool worker_try_block(struct worker *worker, uint64_t block)
{
    float_state callers = float_state_reset();
    worker->fault.code = CUDA_SUCCESS;
    if (setjmp(worker->escape) == 0)
        run_block(worker, block);
    float_state_restore(&callers);
    return worker->fault.code == CUDA_SUCCESS;
}

static void run_blocks(struct grid *grid, struct worker *worker, uint64_t first)
{
    uint64_t end = first + grid->blocks_per_task;
    for (uint64_t place = first; place < end && place < grid->blocks; place++) {
        if (place > atomic_load_explicit(&grid->first_failure, memory_order_relaxed))
            return;
        worker->place = place;
        run_block(worker, block_at(grid, place));
    }
}

static void note_failure(struct grid *grid, struct worker *worker)
{
    worker->failed_block = worker->place;
    uint64_t first = atomic_load(&grid->first_failure);
    while (worker->place < first &&
           !atomic_compare_exchange_weak(&grid->first_failure, &first, worker->place)) {
    }
}

static void run_task(void *context, int64_t task, int worker_index)
{
    struct grid *grid = context;
    struct worker *worker = grid->machine->workers[worker_index];
    float_state callers = float_state_reset();
    if (setjmp(worker->escape) == 0)
        run_blocks(grid, worker, task * grid->blocks_per_task);
    else
        note_failure(grid, worker);
    float_state_restore(&callers);
}

void counters_add(sm86emu_counters *total, const sm86emu_counters *more)
{
    uint64_t sums[sizeof *total / sizeof(uint64_t)], terms[COUNT_OF(sums)];
    memcpy(sums, total, sizeof sums);
    memcpy(terms, more, sizeof terms);
    for (size_t i = 0; i < COUNT_OF(sums); i++)
        sums[i] += terms[i];
    memcpy(total, sums, sizeof sums);
}

/* Returns how many instructions the worker had counted. */
static uint64_t collect_counters(sm86emu_counters *total, sm86emu_counters *part)
{
    for (int pipe = 0; pipe < SM86EMU_PIPE_COUNT; pipe++)
        part->instructions += part->instructions_by_pipe[pipe];
    counters_add(total, part);
    return part->instructions;
}

static CUresult fail_for_memory(const struct launch *launch, struct fault *fault)
{
    snprintf(fault->message, sizeof fault->message, "kernel %s: the host is out of memory",
             launch->kernel->source->header->name);
    return fault->code = CUDA_ERROR_OUT_OF_MEMORY;
}

static bool is_worth_threads(const struct grid *grid)
{
    const struct kernel *kernel = grid->launch->kernel;
    bool is_small = kernel->block_cost && grid->blocks < THREADED_INSTRUCTIONS / kernel->block_cost;
    return grid->blocks > 1 && !is_small && !kernel->block_order_matters;
}

struct worker *machine_lend_worker(struct machine *machine, const struct launch *launch)
{
    if (!hire_workers(machine) || !equip(machine->workers[0], launch))
        return NULL;
    fill_bank0(launch);
    fill_constants(launch->kernel);
    return machine->workers[0];
}

CUresult machine_run(struct machine *machine, const struct launch *launch, struct fault *fault)
{
    struct kernel *kernel = launch->kernel;
    if (kernel->flaw.code != CUDA_SUCCESS) {
        *fault = kernel->flaw;
        return fault->code;
    }
    if (!hire_workers(machine))
        return fail_for_memory(launch, fault);
    uint64_t blocks = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
    struct grid grid = {machine, launch, blocks, blocks, NO_BLOCK};
    int workers = is_worth_threads(&grid) ? machine->worker_count : 1;
    for (int i = 0; i < workers; i++)
        if (!equip(machine->workers[i], launch))
            return fail_for_memory(launch, fault);
    fill_bank0(launch);
    fill_constants(kernel);
    if (workers > 1) {
        grid.blocks_per_task = kernel->block_cost ? 1 + TASK_INSTRUCTIONS / kernel->block_cost : 1;
        pool_run(machine->pool, (blocks - 1) / grid.blocks_per_task + 1, run_task, &grid);
    } else {
        run_task(&grid, 0, 0);
    }
    uint64_t instructions = 0;
    fault->code = CUDA_SUCCESS;
    for (int i = 0; i < workers; i++) {
        struct worker *worker = machine->workers[i];
        instructions += collect_counters(&machine->counters, &worker->counters);
        if (worker->failed_block != NO_BLOCK && worker->failed_block == grid.first_failure)
            *fault = worker->fault;
    }
    machine->counters.launches++;
    kernel->block_cost = instructions / blocks;
    return fault->code;
}
