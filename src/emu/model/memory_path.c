#include "emu/model/memory_path.h"

#include "base/numbers.h"

enum {
    ADDRESS_CYCLES = 4,    /* a partition sends an instruction this often */
    LEAST_L1_CYCLES = 2,   /* and the SM takes one this often */
    RESULT_ROW_CYCLES = 2, /* a partition gets 64 bytes a cycle */
    SOURCE_LATENCY = 9,
    SHARED_LATENCY = 22, /* these two come after the cycles in L1 */
    L1_LATENCY = 30,
    L2_LATENCY = 190, /* and each of these adds to the one before */
    DRAM_LATENCY = 280,
    PORT_BYTES = 64,   /* a cycle, from the crossbar to an SM; half as many go the other way */
    BURST_CYCLES = 256 /* the other SMs are not all asking at the same moment */
};

static struct channel channel_of(double bytes_per_cycle, double burst)
{
    return (struct channel){SECTOR_BYTES / bytes_per_cycle, burst, 0};
}

bool memory_path_create(struct memory_path *path, const struct study *study)
{
    /* The SM gets as large a share of L2 and DRAM as it has of the work. */
    double share = study->schedule.busiest_work / study->schedule.total_work;
    const struct card *card = study->card;
    *path = (struct memory_path){
        .shares = study->dram,
        .owed = MEMORY_NEW(struct dram_share, study->kernel->count),
        .inward = channel_of(PORT_BYTES, 0),
        .outward = channel_of(PORT_BYTES / 2.0, 0),
        .l2 = channel_of(share * card_l2_rate(card), BURST_CYCLES),
        .dram_reads = channel_of(share * card_dram_rate(card), BURST_CYCLES),
        .dram = channel_of(share * card_dram_rate(card), 0),
        .write_back_cycles = card->l2_bytes / 2.0 / card_dram_rate(card),
    };
    int l1_bytes = l1_bytes_beside(study->kernel->source->header, study->resident,
                                   study->launch->dynamic_shared_bytes);
    return cache_create(&path->l1, l1_bytes / LINE_BYTES) && path->owed;
}

void memory_path_free(struct memory_path *path)
{
    memory_free(path->l1.lines);
    memory_free(path->owed);
}

static double later(double a, double b)
{
    return a > b ? a : b;
}

static double pass(struct channel *channel, double arrival, unsigned sectors)
{
    channel->free =
        later(channel->free, arrival - channel->burst) + sectors * channel->cycles_per_sector;
    return later(channel->free, arrival);
}

/* Whole lines go to DRAM, as often as keeps an instruction at its share. */
static bool pay(float *owed, unsigned sectors)
{
    bool pays = 2 * *owed >= (float)sectors;
    *owed -= pays ? (float)sectors : 0;
    return pays;
}

/* Reads go before stores, until L2 has no room for more of those. */
static double use_dram(struct memory_path *path, double arrival, unsigned sectors)
{
    return later(arrival, pass(&path->dram, arrival, sectors) - path->write_back_cycles);
}

static double read_l2(struct memory_path *path, double arrival, size_t index, unsigned sectors)
{
    if (!pay(&path->owed[index].read, sectors))
        return arrival;
    return later(pass(&path->dram_reads, arrival, sectors), use_dram(path, arrival, sectors)) +
           DRAM_LATENCY;
}

/* L1 stops while all its requests are in flight. Returns when this one can leave. */
static int64_t await_room(struct memory_path *path, int64_t start, int64_t oldest_ends)
{
    path->l1_free = max_i64(path->l1_free, oldest_ends);
    return max_i64(start, oldest_ends);
}

static int64_t fetch(struct memory_path *path, int64_t start, size_t index, unsigned sectors)
{
    int64_t *ends = &path->loads[path->load_count++ % LOADS_IN_FLIGHT];
    double sent = (double)await_room(path, start, *ends);
    double served = later(pass(&path->inward, sent, sectors), pass(&path->l2, sent, sectors));
    path->l2_sectors += sectors;
    return *ends = (int64_t)later(served, read_l2(path, sent, index, sectors)) + L2_LATENCY;
}

static int64_t load(struct memory_path *path, int64_t start, const struct timing *timing,
                    size_t index, touch touched)
{
    unsigned sectors = touch_sectors(touched);
    if (timing->skips_l1)
        return fetch(path, start, index, count_sectors_in(sectors));
    struct cache_line *line = cache_use(&path->l1, touch_line(touched));
    if (sectors & ~line->valid) {
        line->ready = max_i64(line->ready,
                              fetch(path, start, index, count_sectors_in(sectors & ~line->valid)));
        line->valid |= sectors;
    }
    return max_i64(start, line->ready);
}

/* Stores and atomics go through to L2. Only a stack's lines stay in L1 as well. */
static int64_t store(struct memory_path *path, int64_t start, const struct timing *timing,
                     size_t index, touch touched)
{
    unsigned sectors = count_sectors_in(touch_sectors(touched));
    int64_t *ends = &path->stores[path->store_count++ % STORES_IN_FLIGHT];
    double sent = (double)await_room(path, start, *ends);
    double taken = later(pass(&path->outward, sent, sectors), pass(&path->l2, sent, sectors));
    if (pay(&path->owed[index].written, sectors))
        taken = later(taken, use_dram(path, sent, sectors));
    if (timing->effects == WRITES_LOCAL)
        cache_use(&path->l1, touch_line(touched))->valid |= touch_sectors(touched);
    path->l2_sectors += sectors;
    *ends = (int64_t)taken;
    return (int64_t)later(taken, read_l2(path, sent, index, sectors)) + L2_LATENCY;
}

static int64_t serve_touches(struct memory_path *path, int64_t start, const struct timing *timing,
                             size_t index, const union tape_word *access)
{
    int64_t done = start;
    bool stores = timing->effects & (WRITES_GLOBAL | WRITES_LOCAL);
    for (int i = 1; i <= access->access.touches; i++) {
        touch touched = access[i].touched;
        float sectors = (float)count_sectors_in(touch_sectors(touched));
        path->owed[index].read += sectors * path->shares[index].read;
        path->owed[index].written += sectors * path->shares[index].written;
        done = max_i64(done, (stores ? store : load)(path, start, timing, index, touched));
    }
    path->drained = max_i64(path->drained, done);
    return done;
}

struct memory_times memory_path_issue(struct memory_path *path, int partition, int64_t now,
                                      const struct timing *timing, size_t index,
                                      const union tape_word *access)
{
    /* In a cycle, L1 looks up one line, or makes one pass through the banks. */
    struct tape_access what = access->access;
    int64_t cycles = max_i64(max_i64(LEAST_L1_CYCLES, what.touches), what.shared_cycles);
    struct partition_queue *queue = &path->queues[partition];
    int64_t start = max_i64(max_i64(now, queue->addresses_free), path->l1_free);
    queue->addresses_free = max_i64(now, queue->addresses_free) + ADDRESS_CYCLES;
    path->l1_free = max_i64(path->l1_free, now) + cycles;
    path->l1_cycles += cycles;

    int64_t rows = what.has_lanes ? timing->result_rows : 0;
    queue->results_free = max_i64(queue->results_free, start) + rows * RESULT_ROW_CYCLES;
    int64_t served = max_i64(start + cycles, queue->results_free);
    struct memory_times times = {start + SOURCE_LATENCY, served + SHARED_LATENCY};
    if (what.touches)
        times.done =
            max_i64(served, serve_touches(path, start, timing, index, access)) + L1_LATENCY;

    queue->departures[queue->oldest] = max_i64(start, served - cycles - rows * RESULT_ROW_CYCLES);
    queue->oldest = (queue->oldest + 1) % PARTITION_QUEUE;
    times.room = queue->departures[queue->oldest];
    return times;
}
