/* The emitted kernel of clear: a pack of zeros to a thread. */
#include "ops/clear/clear.h"
#include "ops/gpu/operands.h"
#include "ops/gpu/spread.h"

static void store_zeros(struct kb *b, const void *context, kb_val first, int pack)
{
    const struct gpu_tensor *y = context;
    kb_vec zeros = {pack};
    for (int i = 0; i < pack; i++)
        zeros.v[i] = kb_f32(b, 0);
    gpu_overwrite(b, KB_NONE, gpu_at(b, *y, first), 0, zeros);
}

static void emit(struct kb *b, const void *operands)
{
    struct gpu_tensor y;
    gpu_declare(b, operands, &y);
    gpu_spread_run(b, kb_param_i64(b, "elements"), gpu_pack(operands, 0), store_zeros, &y);
}

static void bind(struct gpu_arguments *arguments, const void *operands,
                 const struct op_problem *problem, const struct op_call *call)
{
    (void)problem;
    arguments->grid[0] = gpu_run_blocks(call->rows, gpu_pack(operands, 0));
    gpu_pass_operands(arguments, operands, call);
    gpu_pass_i64(arguments, call->rows);
}

void clear_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct gpu_operands operands = {0};
    gpu_list_output(&operands, problem, CLEAR_Y, "y", GPU_DENSE);
    struct gpu_launch launch = {emit, bind, &operands, sizeof operands};
    gpu_add_variant(planner, &launch, "clear", &operands, 0, NULL);
}
