/* A warp's tile of sums: its layout, and its way to and from global memory. */
#include "ops/tile/sums.h"

#include "ops/gpu/access.h"

enum {
    SECTOR_BYTES = 32,
    LEAST_BANDS = 4, /* with fewer, one pass of the whole block is quicker */
    MMA_RUN = 2,
    CHUNK_FLOATS = TILE_CHUNK_BYTES / sizeof(float)
};

static struct tile_axis axis_of(struct kb *b, struct tile_axis axis, kb_val warp, kb_val lane,
                                int extent)
{
    axis.count = extent / axis.lanes;
    axis.origin = axis.warps > 1 ? kb_muli(b, warp, extent) : kb_u32(b, 0);
    axis.first = kb_madi(b, lane, axis.run, axis.origin);
    return axis;
}

struct tile_axis tile_axis_down(struct kb *b, kb_val warp, int warps, int extent, int run)
{
    struct tile_axis axis = {.warps = warps, .lanes = TILE_LANES_DOWN, .run = run};
    return axis_of(b, axis, warp, kb_divi(b, kb_lane(b), TILE_LANES_ACROSS), extent);
}

struct tile_axis tile_axis_across(struct kb *b, kb_val warp, int warps, int extent, int run)
{
    struct tile_axis axis = {.warps = warps, .lanes = TILE_LANES_ACROSS, .run = run};
    return axis_of(b, axis, warp, kb_remi(b, kb_lane(b), TILE_LANES_ACROSS), extent);
}

static int block_extent(const struct tile_axis *axis)
{
    return axis->warps * axis->lanes * axis->count;
}

void tile_sums_create(struct kb *b, struct tile_sums *sums, struct tile_axis rows,
                      struct tile_axis columns)
{
    if (rows.count > TILE_ROWS_MOST || rows.count * columns.count > TILE_SUMS_MOST) {
        kb_fail(b, "a lane cannot hold %d x %d sums", rows.count, columns.count);
        rows.count = 0;
        columns.count = 0;
    }
    sums->rows = rows;
    sums->columns = columns;
    for (int i = 0; i < rows.count * columns.count; i++)
        sums->values[i] = kb_variable(b, kb_f32(b, 0));
}

void tile_sums_scale_row(struct kb *b, const struct tile_sums *sums, int row, kb_val factor)
{
    for (int column = 0; column < sums->columns.count; column++) {
        kb_var sum = tile_sum(sums, row, column);
        kb_set(b, sum, kb_mul(b, kb_get(b, sum), factor));
    }
}

kb_val tile_row_reduce(struct kb *b, kb_val x, kb_val (*combine)(struct kb *, kb_val, kb_val))
{
    for (int distance = 1; distance < TILE_LANES_ACROSS; distance *= 2) {
        kb_val other = kb_shuffle_xor(b, x, distance);
        x = combine(b, x, other);
    }
    return x;
}

struct tile_matrix tile_lane_window(struct kb *b, const struct tile_axis *rows,
                                    const struct tile_axis *columns, struct tile_matrix matrix)
{
    int reach = block_extent(columns) - 1 - tile_axis_offset(columns, columns->count - 1);
    return tile_matrix_for_thread(b, matrix, rows->first, columns->first, reach);
}

void tile_sums_add(struct kb *b, const struct tile_sums *sums, struct tile_matrix matrix)
{
    struct tile_matrix window = tile_lane_window(b, &sums->rows, &sums->columns, matrix);
    int run = sums->columns.run;
    for (int column = 0; column < sums->columns.count; column += run) {
        kb_vec terms = {0};
        for (int row = 0; row < sums->rows.count; row++) {
            if (row == 0 || tile_given(matrix.stride))
                terms = tile_matrix_load(b, &window, tile_axis_offset(&sums->rows, row),
                                         tile_axis_offset(&sums->columns, column), run);
            for (int i = 0; i < run; i++) {
                kb_var sum = tile_sum(sums, row, column + i);
                kb_set(b, sum, kb_add(b, kb_get(b, sum), terms.v[i]));
            }
        }
    }
}

static kb_vec run_at(struct kb *b, const struct tile_sums *sums, int row, int column)
{
    kb_vec values = {.count = sums->columns.run};
    for (int i = 0; i < values.count; i++)
        values.v[i] = kb_get(b, tile_sum(sums, row, column + i));
    return values;
}

static void store_directly(struct kb *b, const struct tile_sums *sums, struct tile_matrix matrix)
{
    struct tile_matrix window = tile_lane_window(b, &sums->rows, &sums->columns, matrix);
    for (int column = 0; column < sums->columns.count; column += sums->columns.run)
        for (int row = 0; row < sums->rows.count; row++)
            tile_matrix_store(b, &window, tile_axis_offset(&sums->rows, row),
                              tile_axis_offset(&sums->columns, column),
                              run_at(b, sums, row, column));
}

/* A lane's runs would cover at most a sector of each line. So each warp passes a band of its
 * rows at a time through a tile of its own, and stores whole lines. */
static struct tile band_tile(const struct tile_sums *sums, sm86t_dtype dtype)
{
    struct tile band = tile_for_sums(sums, dtype);
    band.rows = TILE_LANES_DOWN;
    band.columns = sums->columns.count * TILE_LANES_ACROSS;
    return band;
}

static bool suits_bands(const struct tile_sums *sums, struct tile_format format,
                        struct tile_scratch scratch)
{
    struct tile band = band_tile(sums, format.dtype);
    int warps = sums->rows.warps * sums->columns.warps;
    return format.access_bytes == TILE_CHUNK_BYTES && sums->columns.run == MMA_RUN &&
           band.columns * tile_element_bytes(format.dtype) % TILE_LINE_BYTES == 0 &&
           sums->rows.run == 1 && sums->rows.count >= LEAST_BANDS &&
           warps * tile_bytes(band) <= scratch.bytes;
}

static void store_in_bands(struct kb *b, const struct tile_sums *sums, struct tile_matrix matrix,
                           struct tile_scratch scratch)
{
    struct tile band = band_tile(sums, matrix.format.dtype);
    band.address = kb_madi(b, kb_warp(b), tile_bytes(band), scratch.address);
    struct tile_sums part = {tile_axis_down(b, KB_NONE, 1, band.rows, 1),
                             tile_axis_across(b, KB_NONE, 1, band.columns, sums->columns.run)};
    matrix = tile_matrix_from(b, matrix, sums->rows.origin, sums->columns.origin);
    for (int row = 0; row < sums->rows.count; row++) {
        for (int i = 0; i < sums->columns.count; i++)
            part.values[i] = tile_sum(sums, row, i);
        if (row > 0)
            kb_warp_barrier(b);
        tile_sums_put(b, &part, band);
        kb_warp_barrier(b);
        kb_val first_row = kb_u32(b, tile_axis_offset(&sums->rows, row));
        struct tile_copy copy =
            tile_copy_prepare_for_warp(b, band, tile_matrix_from(b, matrix, first_row, KB_NONE));
        tile_copy_out(b, &copy);
    }
}

void tile_sums_gather(struct kb *b, struct tile_sums *sums, struct tile_scratch scratch)
{
    /* Each lane's sums lie in chunks between those of the other lanes, warp by warp. */
    int warps = sums->rows.count;
    int row_bytes = sums->columns.count * KB_WARP * (int)sizeof(float);
    kb_val lane = kb_madi(b, kb_lane(b), TILE_CHUNK_BYTES, scratch.address);
    kb_val own_sums = kb_madi(b, kb_warp(b), warps * row_bytes, lane);
    for (int i = 0; i < warps * sums->columns.count; i += CHUNK_FLOATS) {
        kb_vec chunk = {.count = CHUNK_FLOATS};
        for (int j = 0; j < CHUNK_FLOATS; j++)
            chunk.v[j] = kb_get(b, sums->values[i + j]);
        kb_store_vec(b, own_sums, i * KB_WARP * (int)sizeof(float), chunk);
    }
    kb_barrier(b);

    kb_val own_row = kb_madi(b, kb_warp(b), row_bytes, lane);
    for (int warp = 0; warp < warps; warp++) {
        for (int i = 0; i < sums->columns.count; i += CHUNK_FLOATS) {
            int offset = warp * warps * row_bytes + i * KB_WARP * (int)sizeof(float);
            kb_vec chunk = kb_load_vec(b, KB_F32, CHUNK_FLOATS, own_row, offset);
            for (int j = 0; j < CHUNK_FLOATS; j++) {
                kb_var sum = sums->values[i + j];
                kb_set(b, sum, warp == 0 ? chunk.v[j] : kb_add(b, kb_get(b, sum), chunk.v[j]));
            }
        }
    }
    kb_barrier(b);

    struct tile_axis *rows = &sums->rows;
    rows->first = kb_madi(b, kb_warp(b), tile_axis_offset(rows, 1), rows->first);
    rows->warps = warps;
    rows->count = 1;
}

struct tile tile_for_sums(const struct tile_sums *sums, sm86t_dtype dtype)
{
    return (struct tile){
        .dtype = dtype,
        .rows = block_extent(&sums->rows),
        .columns = block_extent(&sums->columns),
        .swizzle_bytes = TILE_LANES_ACROSS * sums->columns.run * tile_element_bytes(dtype),
    };
}

void tile_sums_put(struct kb *b, const struct tile_sums *sums, struct tile tile)
{
    struct tile_cursor cursor = tile_cursor_at(b, tile, sums->rows.first, sums->columns.first);
    for (int column = 0; column < sums->columns.count; column += sums->columns.run) {
        for (int row = 0; row < sums->rows.count; row++) {
            struct tile_place to = tile_cursor_place(b, &cursor, tile_axis_offset(&sums->rows, row),
                                                     tile_axis_offset(&sums->columns, column));
            struct gpu_tensor place = {.dtype = tile.dtype, .address = to.address};
            gpu_overwrite(b, KB_NONE, place, to.offset / tile_element_bytes(tile.dtype),
                          run_at(b, sums, row, column));
        }
    }
}

void tile_sums_store(struct kb *b, const struct tile_sums *sums, struct tile_matrix matrix,
                     struct tile_scratch scratch)
{
    if (matrix.format.accumulate)
        tile_sums_add(b, sums, matrix);

    if (suits_bands(sums, matrix.format, scratch)) {
        store_in_bands(b, sums, matrix, scratch);
        return;
    }
    struct tile tile = tile_for_sums(sums, matrix.format.dtype);
    bool whole_sectors = tile.swizzle_bytes >= SECTOR_BYTES;
    if (whole_sectors || matrix.format.access_bytes < TILE_CHUNK_BYTES ||
        tile_bytes(tile) > scratch.bytes) {
        store_directly(b, sums, matrix);
        return;
    }
    tile.address = scratch.address;
    tile_sums_put(b, sums, tile);
    kb_barrier(b);
    struct tile_copy copy = tile_copy_prepare(b, tile, matrix, tile_sums_threads(sums));
    tile_copy_out(b, &copy);
}
