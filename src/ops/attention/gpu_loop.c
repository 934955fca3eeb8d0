/* The loop over the streamed tokens. A team copies its next unit of work into one stage of shared
 * memory while it multiplies by the other. A unit is a tile of one head; teams take them in turn.
 */
#include "ops/attention/flash.h"

#include "ops/gpu/access.h"

struct unit {
    kb_val at;
    kb_val member;
    kb_val exists;
};

/* The keys pass goes down from the last query, through the whole group at each tile. So blocks that
 * start together read the same queries together, whichever keys they have, and share them in L2. */
static struct unit unit_at(struct kb *b, const struct flash *flash, kb_val turn)
{
    const struct flash_stream *stream = &flash->stream;
    kb_val number = kb_add(b, turn, flash->team);
    struct unit unit = {.exists = kb_lt(b, number, stream->units)};
    kb_val tile = number;
    if (flash_visits_group(flash->spec)) {
        tile = kb_div(b, number, flash->group);
        unit.member = kb_sub(b, number, kb_mul(b, tile, flash->group));
    }
    if (flash->spec->pass == FLASH_KEYS)
        tile = kb_sub(b, kb_addi(b, stream->tiles, -1), tile);
    unit.at = kb_madi(b, tile, flash->spec->step, stream->span.from);
    return unit;
}

static void fetch(struct kb *b, const struct flash *flash, struct unit unit, kb_val stage)
{
    const struct flash_stream *stream = &flash->stream;
    kb_if(b, unit.exists);
    for (int i = 0; i < stream->count; i++) {
        struct tile_copy copy = stream->copies[i];
        copy.shared = tile_cursor_shifted(b, copy.shared, stage);
        if (tile_given(unit.member))
            copy.global.address =
                tile_stride_step(b, copy.global.address, unit.member, stream->head_strides[i],
                                 tile_element_bytes(copy.global.format.dtype));
        copy.global = tile_matrix_from(b, copy.global, unit.at, KB_NONE);
        tile_copy_in(b, &copy);
    }
    kb_end_if(b);
    kb_copy_commit(b);
}

static void await(struct kb *b)
{
    kb_copy_wait(b, 0);
    kb_barrier(b);
}

void flash_start_stream(struct kb *b, struct flash *flash)
{
    struct flash_stream *stream = &flash->stream;
    int step = flash->spec->step;
    kb_val tokens = kb_max_signed(b, kb_sub(b, stream->span.to, stream->span.from), kb_u32(b, 0));
    stream->tiles = kb_divi(b, kb_addi(b, tokens, step - 1), step);
    stream->units = stream->tiles;
    if (flash_visits_group(flash->spec))
        stream->units = kb_mul(b, stream->tiles, flash->group);
    if (flash->spec->stages > 1)
        fetch(b, flash, unit_at(b, flash, kb_u32(b, 0)), kb_u32(b, 0));
}

/* The loop's first barrier comes between these reads and the copies that overwrite their tiles. */
static void hold_residents(struct kb *b, struct flash *flash)
{
    await(b);
    for (int i = 0; i < flash->resident_count; i++) {
        struct flash_resident *resident = &flash->residents_kept[i];
        int step = tile_product_step(resident->factor.dtype);
        for (int depth = 0; depth < resident->factor.depth; depth += step) {
            tile_slice_at(&resident->slices[depth / step], &resident->factor, depth);
            tile_slice_load(b, &resident->slices[depth / step]);
        }
    }
}

void flash_loop_begin(struct kb *b, struct flash *flash)
{
    const struct flash_spec *spec = flash->spec;
    struct flash_stream *stream = &flash->stream;
    kb_val zero = kb_u32(b, 0);
    kb_copy_commit(b); /* of the resident tiles */
    struct unit unit = unit_at(b, flash, zero);
    kb_var stage = kb_variable(b, zero);
    kb_var at = kb_variable(b, unit.at);
    if (spec->holds_residents)
        hold_residents(b, flash);

    kb_val turn = kb_for(b, zero, stream->units, kb_u32(b, spec->teams));
    unit = unit_at(b, flash, turn);
    stream->member = unit.member;
    if (spec->stages > 1) {
        stream->stage = kb_get(b, stage);
        stream->at = kb_get(b, at);
        struct unit next = unit_at(b, flash, kb_addi(b, turn, spec->teams));
        kb_set(b, stage, kb_sub(b, kb_u32(b, flash_stage_bytes(spec)), stream->stage));
        kb_set(b, at, next.at);
        await(b);
        fetch(b, flash, next, kb_get(b, stage));
    } else {
        stream->stage = zero;
        stream->at = unit.at;
        kb_barrier(b);
        fetch(b, flash, unit, zero);
        await(b);
    }
    stream->is_needed =
        gpu_both(b, spec->teams > 1 ? unit.exists : KB_NONE, flash_warp_needs_tile(b, flash));
    if (tile_given(stream->is_needed))
        kb_if(b, stream->is_needed);
}

void flash_loop_end(struct kb *b, struct flash *flash)
{
    if (tile_given(flash->stream.is_needed))
        kb_end_if(b);
    kb_end_for(b);
    kb_copy_commit(b);
    await(b);
}

void flash_dots(struct kb *b, const struct flash *flash, struct tile_sums *dots,
                struct flash_resident *resident, const struct flash_streamed *streamed)
{
    struct tile_factor right = tile_factor_shifted(b, streamed->for_scores, flash->stream.stage);
    tile_sums_create(b, dots, flash->rows, flash->score_columns);
    if (!flash->spec->holds_residents) {
        tile_product(b, dots, &resident->factor, &right);
        return;
    }
    int step = tile_product_step(right.dtype);
    for (int depth = 0; depth < right.depth; depth += step) {
        struct tile_slice slice;
        tile_slice_at(&slice, &right, depth);
        tile_product_of_slices(b, dots, &resident->slices[depth / step], &slice);
    }
}

void flash_accumulate(struct kb *b, const struct flash *flash, const struct tile_sums *sums,
                      const struct tile_sums *weights, const struct flash_streamed *streamed)
{
    struct tile_factor right = tile_factor_shifted(b, streamed->for_sums, flash->stream.stage);
    tile_product_of_sums(b, sums, weights, &right);
}

/* Each team leaves its sums in its own scratch space, and adds those of the other. */
void flash_join_teams(struct kb *b, const struct flash *flash, const struct tile_sums *sums)
{
    enum {
        CHUNK_FLOATS = TILE_CHUNK_BYTES / sizeof(float)
    };
    int count = sums->rows.count * sums->columns.count;
    int pitch = flash->spec->warps * KB_WARP * (int)sizeof(float);
    kb_val own = kb_madi(b, kb_thread_id(b, KB_X), TILE_CHUNK_BYTES, flash->scratch.address);
    kb_val others = kb_madi(b, flash->team, -2 * (int64_t)flash->scratch.bytes,
                            kb_addi(b, own, flash->scratch.bytes));
    for (int first = 0; first < count; first += CHUNK_FLOATS) {
        kb_vec chunk = {CHUNK_FLOATS};
        for (int i = 0; i < CHUNK_FLOATS; i++)
            chunk.v[i] = kb_get(b, sums->values[first + i]);
        kb_store_vec(b, own, first * pitch, chunk);
    }
    kb_barrier(b);
    for (int first = 0; first < count; first += CHUNK_FLOATS) {
        kb_vec chunk = kb_load_vec(b, KB_F32, CHUNK_FLOATS, others, first * pitch);
        for (int i = 0; i < CHUNK_FLOATS; i++) {
            kb_var sum = sums->values[first + i];
            kb_set(b, sum, kb_add(b, kb_get(b, sum), chunk.v[i]));
        }
    }
    kb_barrier(b);
}
