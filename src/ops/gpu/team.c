/* How rows are shared among threads. */
#include "ops/gpu/team.h"

#include "base/numbers.h"

enum {
    LEAST_BLOCK = 64,    /* small, so that a few hundred rows still reach every SM */
    SUMMING_BLOCK = 128, /* two of these fit on an SM, whatever their registers */
    USUAL_STRIP = 48,    /* at most, of a row that is kept */
    WIDE_PACK = 4,
    SUMMING_STRIP = 32, /* which leaves registers for the sums */
    SHARED_WORDS = 4,   /* a thread's neighbouring words in shared memory: more would conflict */
    MOST_THREADS = 256, /* the largest block in which a thread may have every register */
    LOOP_STRIP = 32,    /* elements in a strip of a row that is too wide to keep */
    LINE_ELEMENTS = 32, /* a cache line of f32 */
    LINE_PACKS = 8      /* a cache line of the widest accesses */
};

/* Narrow accesses take a register for each element, even a 16-bit one, and so leave no room. */
static int longest_strip(const struct gpu_team_spec *spec)
{
    bool is_wide = gpu_pack(&spec->operands, spec->width) >= WIDE_PACK;
    return spec->has_long_strips && is_wide ? GPU_STRIP_MOST : USUAL_STRIP;
}

static bool is_kept(const struct gpu_team_spec *spec)
{
    return spec->width <= MOST_THREADS * longest_strip(spec);
}

/* The fewest threads that can hold the row, since each costs a fixed number of instructions; but
 * enough that each access of the team covers a cache line. */
static int team_threads(const struct gpu_team_spec *spec)
{
    int pack = gpu_pack(&spec->operands, spec->width);
    int64_t line = min_i64(spec->width, max_i64(LINE_ELEMENTS, LINE_PACKS * pack));
    int strip = spec->sums_columns ? SUMMING_STRIP : USUAL_STRIP;
    int threads = 1;
    while (threads * pack < line || (threads < MOST_THREADS && threads * strip < spec->width))
        threads *= 2;
    /* Sums take registers, so a team that has them spreads out as long as it needs no barrier. */
    if (spec->sums_columns && threads < KB_WARP && threads * strip / 2 < spec->width)
        threads *= 2;
    /* Half as many take longer strips if that saves a warp's share of the barriers and sums, or if
     * the other half would idle through a last pack. */
    int64_t half_team = threads / 2 * pack;
    bool is_worth_it = threads > KB_WARP || spec->width % (threads * pack) == half_team;
    if (spec->has_long_strips && threads > 1 && half_team >= line && is_worth_it &&
        spec->width <= threads / 2 * longest_strip(spec))
        threads /= 2;
    return threads;
}

int gpu_teams_per_block(const struct gpu_team_spec *spec)
{
    return divide_up(spec->sums_columns ? SUMMING_BLOCK : LEAST_BLOCK, team_threads(spec));
}

int gpu_team_passes(const struct gpu_team_spec *spec, int sweeps)
{
    return is_kept(spec) ? 1 : sweeps;
}

void gpu_bind_teams(struct gpu_arguments *arguments, const void *spec,
                    const struct op_problem *problem, const struct op_call *call)
{
    (void)problem;
    const struct gpu_team_spec *teams = spec;
    arguments->grid[0] = divide_up(call->rows, gpu_teams_per_block(teams));
    gpu_pass_operands(arguments, &teams->operands, call);
    gpu_pass_u32(arguments, call->rows);
}

/* `first` is the row of the block's first team. */
static void take_row(struct kb *b, struct gpu_team *team, kb_val first)
{
    team->row = first;
    if (team->per_block > 1) {
        kb_val row = kb_add(b, first, kb_thread_id(b, KB_Y));
        team->is_live = kb_lt(b, row, team->rows);
        team->row = kb_min(b, row, kb_addi(b, team->rows, -1));
    }
    team->leads = gpu_both(b, kb_eqi(b, kb_thread_id(b, KB_X), 0), team->is_live);
}

static kb_val first_row(struct kb *b, const struct gpu_team *team)
{
    return kb_muli(b, kb_block_id(b, KB_X), team->per_block);
}

struct gpu_team gpu_declare_teams(struct kb *b, const struct gpu_team_spec *spec,
                                  struct gpu_tensor *tensors)
{
    struct gpu_team team = {spec->width, gpu_pack(&spec->operands, spec->width), team_threads(spec),
                            gpu_teams_per_block(spec), is_kept(spec)};
    kb_block_size(b, team.threads, team.per_block, 1);
    gpu_declare(b, &spec->operands, tensors);
    team.rows = kb_param_u32(b, "rows");
    team.column = kb_muli(b, kb_thread_id(b, KB_X), team.pack);
    if (!spec->sums_columns)
        take_row(b, &team, first_row(b, &team));
    return team;
}

struct gpu_row gpu_row(struct kb *b, const struct gpu_team *team, struct gpu_tensor tensor)
{
    return (struct gpu_row){gpu_at_row(b, gpu_at(b, tensor, team->column), team->row)};
}

struct gpu_sweep gpu_sweep(struct kb *b, const struct gpu_team *team)
{
    return (struct gpu_sweep){b, team};
}

/* A wide row is a loop over whole strips and then what is left. A kept row is only the latter. */
bool gpu_next_strip(struct gpu_sweep *sweep)
{
    struct kb *b = sweep->b;
    int64_t width = sweep->team->width;
    if (sweep->in_loop)
        kb_end_for(b);
    sweep->in_loop = sweep->done == 0 && !sweep->team->keeps_row;
    if (sweep->in_loop) {
        sweep->columns = sweep->team->threads * LOOP_STRIP;
        sweep->done = width - width % sweep->columns;
        sweep->start = kb_for(b, kb_u32(b, 0), kb_u32(b, sweep->done), kb_u32(b, sweep->columns));
        return true;
    }
    sweep->start = kb_u32(b, sweep->done);
    sweep->columns = width - sweep->done;
    sweep->done = width;
    return sweep->columns > 0;
}

kb_val gpu_strip_column(const struct gpu_sweep *sweep)
{
    return kb_add(sweep->b, sweep->start, sweep->team->column);
}

int gpu_strip_offset(const struct gpu_sweep *sweep, int i)
{
    int in_pack = i % sweep->team->pack;
    return (i - in_pack) * sweep->team->threads + in_pack;
}

/* Whether element i is in the row; KB_NONE if it is for every thread. */
static kb_val is_in_row(const struct gpu_sweep *sweep, int i)
{
    const struct gpu_team *team = sweep->team;
    int64_t left = sweep->columns - gpu_strip_offset(sweep, i - i % team->pack);
    return left >= team->threads * team->pack ? KB_NONE : kb_lti(sweep->b, team->column, left);
}

kb_val gpu_or_zero(const struct gpu_sweep *sweep, int i, kb_val value)
{
    kb_val in_row = is_in_row(sweep, i);
    return in_row.id ? kb_select(sweep->b, in_row, value, kb_f32(sweep->b, 0)) : value;
}

static struct gpu_tensor at_strip(const struct gpu_sweep *sweep, const struct gpu_row *row)
{
    return sweep->team->keeps_row ? row->tensor : gpu_at(sweep->b, row->tensor, sweep->start);
}

struct gpu_strip gpu_read(const struct gpu_sweep *sweep, struct gpu_row *row)
{
    if (row->kept.count)
        return row->kept;
    int pack = sweep->team->pack;
    struct gpu_tensor tensor = at_strip(sweep, row);
    struct gpu_strip strip = {0};
    while (gpu_strip_offset(sweep, strip.count) < sweep->columns) {
        kb_val is_read = gpu_both(sweep->b, row->is_read, is_in_row(sweep, strip.count));
        int offset = gpu_strip_offset(sweep, strip.count);
        kb_vec values = gpu_load(sweep->b, is_read, tensor, offset, pack, row->fill);
        for (int i = 0; i < pack; i++)
            strip.v[strip.count++] = values.v[i];
    }
    if (sweep->team->keeps_row)
        row->kept = strip;
    return strip;
}

void gpu_keep(struct kb *b, const struct gpu_team *team, struct gpu_row *row)
{
    for (struct gpu_sweep sweep = gpu_sweep(b, team); team->keeps_row && gpu_next_strip(&sweep);)
        gpu_read(&sweep, row);
}

void gpu_write(const struct gpu_sweep *sweep, const struct gpu_row *row,
               const struct gpu_strip *strip)
{
    struct kb *b = sweep->b;
    int pack = sweep->team->pack;
    struct gpu_tensor tensor = at_strip(sweep, row);
    kb_val is_written[GPU_STRIP_MOST];
    kb_vec packs[GPU_STRIP_MOST];
    for (int first = 0; first < strip->count; first += pack) {
        kb_vec values = {pack};
        for (int i = 0; i < pack; i++)
            values.v[i] = strip->v[first + i];
        is_written[first] = gpu_both(b, sweep->team->is_live, is_in_row(sweep, first));
        packs[first] =
            gpu_accumulated(b, is_written[first], tensor, gpu_strip_offset(sweep, first), values);
    }
    for (int first = 0; first < strip->count; first += pack)
        gpu_overwrite(b, is_written[first], tensor, gpu_strip_offset(sweep, first), packs[first]);
}

kb_val gpu_fold(struct kb *b, gpu_combine *combine, struct gpu_strip strip)
{
    for (int distance = 1; distance < strip.count; distance *= 2) {
        for (int i = 0; i + distance < strip.count; i += 2 * distance)
            strip.v[i] = combine(b, strip.v[i], strip.v[i + distance]);
    }
    return strip.v[0];
}

bool gpu_can_sum_columns(int64_t width)
{
    return width <= MOST_THREADS * SUMMING_STRIP;
}

void gpu_begin_rows(struct kb *b, struct gpu_team *team)
{
    kb_val step = kb_muli(b, kb_grid_size(b, KB_X), team->per_block);
    take_row(b, team, kb_for(b, first_row(b, team), team->rows, step));
}

void gpu_end_rows(struct kb *b, struct gpu_team *team)
{
    /* The next row's reductions use the same shared memory. */
    if (team->threads > KB_WARP)
        kb_barrier(b);
    kb_end_for(b);
    team->row = team->is_live = team->leads = KB_NONE;
}

struct gpu_strip_sums gpu_strip_sums(struct kb *b, const struct gpu_team *team,
                                     struct gpu_tensor parts)
{
    struct gpu_strip_sums sums = {0};
    if (gpu_present(parts))
        sums.count = divide_up(team->width, team->threads * team->pack) * team->pack;
    for (int i = 0; i < sums.count; i++)
        sums.v[i] = kb_variable(b, kb_f32(b, 0));
    return sums;
}

/* Adds the other teams' sums to those of the first, which alone is left in an open `if`. They go
 * through shared memory as [piece of the strip][thread][word]. */
static void gather_in_first_team(struct kb *b, const struct gpu_team *team,
                                 const struct gpu_strip_sums *sums)
{
    int words = min_i64(team->pack, SHARED_WORDS);
    int block = team->threads * team->per_block;
    int bytes = block * sums->count * (int)sizeof(float);
    struct gpu_tensor shared = {SM86T_F32, .address = kb_shared(b, bytes, OP_VECTOR_BYTES)};
    shared = gpu_at(b, shared, kb_muli(b, kb_thread_id(b, KB_X), words));
    int team_words = team->threads * words;
    struct gpu_tensor own = gpu_at(b, shared, kb_muli(b, kb_thread_id(b, KB_Y), team_words));
    for (int first = 0; first < sums->count; first += words) {
        kb_vec piece = {words};
        for (int i = 0; i < words; i++)
            piece.v[i] = kb_get(b, sums->v[first + i]);
        gpu_store(b, KB_NONE, own, first * block, piece);
    }
    kb_barrier(b);

    kb_if(b, kb_eqi(b, kb_thread_id(b, KB_Y), 0));
    kb_val step = kb_u32(b, team_words);
    struct gpu_tensor other = gpu_at(b, shared, kb_for(b, step, kb_u32(b, block * words), step));
    for (int first = 0; first < sums->count; first += words) {
        kb_vec piece = gpu_load(b, KB_NONE, other, first * block, words, 0);
        for (int i = 0; i < words; i++)
            gpu_add_to(b, sums->v[first + i], piece.v[i]);
    }
    kb_end_for(b);
}

void gpu_store_part(struct kb *b, const struct gpu_team *team, const struct gpu_strip_sums *sums,
                    struct gpu_tensor parts)
{
    if (!gpu_present(parts))
        return;
    if (team->per_block > 1)
        gather_in_first_team(b, team, sums);
    struct gpu_strip strip = {sums->count};
    for (int i = 0; i < sums->count; i++)
        strip.v[i] = kb_get(b, sums->v[i]);
    kb_val start = kb_muli(b, kb_block_id(b, KB_X), team->width);
    struct gpu_row part = gpu_row(b, team, gpu_at(b, parts, start));
    for (struct gpu_sweep sweep = gpu_sweep(b, team); gpu_next_strip(&sweep);)
        gpu_write(&sweep, &part, &strip);
    if (team->per_block > 1)
        kb_end_if(b);
}
