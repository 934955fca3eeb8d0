/* The emitted kernels that move rows between the tokens' order and the experts'. */
#include "ops/routing/routing.h"

#include "ops/gpu/spread.h"
#include "ops/row_dot/gpu.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    FROM,
    INDICES,
    FACTORS,
    TO,
    FLAG,
    OPERANDS
};

struct spec {
    struct gpu_team_spec rows; /* its operands and width serve the kernels without teams too */
    int64_t choices;
};

static int pack_of(const struct spec *spec)
{
    return gpu_pack(&spec->rows.operands, spec->rows.width);
}

/* An entry of `places` or `sources`. */
struct entry {
    kb_val value;
    kb_val in_range;
};

static struct entry look_up(struct kb *b, const struct gpu_tensor *tensors, kb_val at,
                            kb_val assignments)
{
    kb_val index = gpu_load_index(b, KB_NONE, gpu_at(b, tensors[INDICES], at));
    return (struct entry){kb_low(b, index), kb_lt(b, index, kb_widen(b, assignments))};
}

/* An assignment's element of a tensor [tokens, K]. */
static struct gpu_tensor at_assignment(struct kb *b, const struct spec *spec,
                                       struct gpu_tensor tensor, kb_val assignment)
{
    return gpu_at(b, gpu_at_row(b, tensor, kb_divi(b, assignment, spec->choices)),
                  kb_remi(b, assignment, spec->choices));
}

/* A thread that has one pack of one row of the output. */
struct mover {
    const struct spec *spec;
    struct gpu_tensor tensors[OPERANDS]; /* FROM and TO start at its column */
    int pack;
    kb_val rows;
    kb_val row;
};

static struct mover declare_mover(struct kb *b, const struct spec *spec)
{
    struct mover mover = {spec, .pack = pack_of(spec)};
    gpu_declare(b, &spec->rows.operands, mover.tensors);
    mover.rows = kb_param_u32(b, "rows");
    struct gpu_place place = gpu_spread_rows(b, mover.rows, spec->rows.width / mover.pack);
    kb_val column = kb_muli(b, place.unit, mover.pack);
    mover.row = place.row;
    mover.tensors[FROM] = gpu_at(b, mover.tensors[FROM], column);
    mover.tensors[TO] = gpu_at_row(b, gpu_at(b, mover.tensors[TO], column), place.row);
    return mover;
}

/* The pack of row `row`, times the assignment's gate. Out of range, it is zeros. */
static kb_vec load_gated(struct kb *b, const struct mover *mover, kb_val in_range, kb_val row,
                         kb_val assignment)
{
    kb_vec values =
        gpu_load(b, in_range, gpu_at_row(b, mover->tensors[FROM], row), 0, mover->pack, 0);
    if (gpu_present(mover->tensors[FACTORS])) {
        struct gpu_tensor at = at_assignment(b, mover->spec, mover->tensors[FACTORS], assignment);
        kb_val gate = gpu_load(b, in_range, at, 0, 1, 0).v[0];
        for (int i = 0; i < values.count; i++)
            values.v[i] = kb_mul(b, values.v[i], gate);
    }
    gpu_raise_flag(b, kb_not(b, in_range), mover->tensors[FLAG]);
    return values;
}

static void emit_spread(struct kb *b, const void *spec)
{
    struct mover mover = declare_mover(b, spec);
    struct entry source = look_up(b, mover.tensors, mover.row, mover.rows);
    kb_val token = kb_divi(b, source.value, mover.spec->choices);
    kb_vec values = load_gated(b, &mover, source.in_range, token, source.value);
    gpu_store(b, KB_NONE, mover.tensors[TO], 0, values);
}

static void emit_collect(struct kb *b, const void *spec)
{
    struct mover mover = declare_mover(b, spec);
    int64_t choices = mover.spec->choices;
    kb_var sums[KB_VEC_MOST];
    for (int i = 0; i < mover.pack; i++)
        sums[i] = kb_variable(b, kb_f32(b, 0));

    kb_val choice = kb_for(b, kb_u32(b, 0), kb_u32(b, choices), kb_u32(b, 1));
    kb_val assignment = kb_madi(b, mover.row, choices, choice);
    struct entry place = look_up(b, mover.tensors, assignment, kb_muli(b, mover.rows, choices));
    kb_vec values = load_gated(b, &mover, place.in_range, place.value, assignment);
    for (int i = 0; i < mover.pack; i++)
        gpu_add_to(b, sums[i], values.v[i]);
    kb_end_for(b);

    for (int i = 0; i < mover.pack; i++)
        values.v[i] = kb_get(b, sums[i]);
    gpu_store(b, KB_NONE, mover.tensors[TO], 0, values);
}

/* A team has one assignment. */
static void emit_dots(struct kb *b, const void *opaque)
{
    const struct spec *spec = opaque;
    struct gpu_tensor tensors[OPERANDS];
    struct gpu_team team = gpu_declare_teams(b, &spec->rows, tensors);
    struct entry place = look_up(b, tensors, team.row, team.rows);
    struct gpu_team at_place = team;
    struct gpu_team at_token = team;
    at_place.row = place.value;
    at_token.row = kb_divi(b, team.row, spec->choices);
    struct gpu_row sorted = gpu_row(b, &at_place, tensors[FROM]);
    struct gpu_row token = gpu_row(b, &at_token, tensors[FACTORS]);
    sorted.is_read = place.in_range;
    token.is_read = place.in_range;
    kb_val dot = gpu_row_dot(b, &team, sorted, token);
    gpu_store_one(b, team.leads, at_assignment(b, spec, tensors[TO], team.row), dot);
    gpu_raise_flag(b, kb_not(b, place.in_range), tensors[FLAG]);
}

static void pass_mover(struct gpu_arguments *arguments, const struct spec *spec,
                       const struct op_call *call, int64_t rows)
{
    arguments->grid[0] = gpu_row_blocks(rows, spec->rows.width / pack_of(spec));
    gpu_pass_operands(arguments, &spec->rows.operands, call);
    gpu_pass_u32(arguments, rows);
}

static void bind_spread(struct gpu_arguments *arguments, const void *spec,
                        const struct op_problem *problem, const struct op_call *call)
{
    pass_mover(arguments, spec, call, call->rows * problem->extents.depth);
}

static void bind_collect(struct gpu_arguments *arguments, const void *spec,
                         const struct op_problem *problem, const struct op_call *call)
{
    (void)problem;
    pass_mover(arguments, spec, call, call->rows);
}

static void bind_dots(struct gpu_arguments *arguments, const void *spec,
                      const struct op_problem *problem, const struct op_call *call)
{
    struct op_call assignments = *call;
    assignments.rows *= problem->extents.depth;
    gpu_bind_teams(arguments, spec, problem, &assignments);
}

/* Two ops share each kernel, so its parameters are named for their part in the move. */
static const struct kernel {
    const char *name;
    const char *indices;
    const char *factors;
    enum gpu_layout factors_layout;
    enum gpu_layout to_layout;
    struct gpu_launch launch;
} spread = {"route-spread", "sources", "gates", GPU_SINGLES, GPU_ROWS, {emit_spread, bind_spread}},
  collect = {"route-collect", "places", "gates",
             GPU_SINGLES,     GPU_ROWS, {emit_collect, bind_collect}},
  dots = {"route-dots", "places",    "tokens",
          GPU_ROWS,     GPU_SINGLES, {emit_dots, bind_dots, .reduction_passes = 1}};

static void add_move(struct gpu_planner *planner, const struct op_problem *problem,
                     const struct kernel *kernel, struct route_move move)
{
    if (move.to == ROUTE_NO_OPERAND)
        return;
    struct spec spec = {.rows.width = problem->extents.width, .choices = problem->extents.depth};
    struct gpu_operands *operands = &spec.rows.operands;
    struct gpu_operand factors = {0};
    if (move.factors != ROUTE_NO_OPERAND)
        factors = gpu_input(problem, move.factors);
    gpu_list_input(operands, problem, move.from, "from", GPU_ROWS);
    gpu_list_input(operands, problem, move.indices, kernel->indices, GPU_INDICES);
    gpu_list(operands, factors, kernel->factors, kernel->factors_layout);
    gpu_list_output(operands, problem, move.to, "to", kernel->to_layout);
    gpu_list_index_flag(operands);

    struct gpu_launch launch = kernel->launch;
    launch.spec = &spec;
    launch.spec_bytes = sizeof spec;
    launch.algorithm_passes = 1;
    char shape[SM86T_VARIANT_BYTES];
    snprintf(shape, sizeof shape, "%" PRId64 "x%" PRId64, spec.choices, spec.rows.width);
    gpu_add_variant(planner, &launch, kernel->name, operands, spec.rows.width, shape);
}

void route_moves_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct route_moves moves = route_moves_of(problem);
    add_move(planner, problem, &spread, moves.spread);
    add_move(planner, problem, &collect, moves.collect);
    add_move(planner, problem, &dots, moves.dots);
}
