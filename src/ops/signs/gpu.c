/* The emitted kernel of pack_signs: a thread for each byte. */
#include "base/numbers.h"
#include "ops/gpu/operands.h"
#include "ops/signs/signs.h"

enum {
    X,
    MASK,
    OPERANDS
};
enum {
    THREADS = 256
};

static void emit(struct kb *b, const void *operands)
{
    struct gpu_tensor tensors[OPERANDS];
    kb_block_size(b, THREADS, 1, 1);
    gpu_declare(b, operands, tensors);
    kb_val rows = kb_param_u32(b, "rows");
    kb_val row = kb_global_thread(b);
    kb_exit_if(b, kb_ge(b, row, rows));

    struct gpu_tensor x = gpu_at_row(b, tensors[X], row);
    int pack = gpu_pack(operands, SIGNS_IN_A_BYTE);
    kb_val byte = kb_u32(b, 0);
    for (int first = 0; first < SIGNS_IN_A_BYTE; first += pack) {
        kb_vec values = gpu_load(b, KB_NONE, x, first, pack, 0);
        for (int i = 0; i < pack; i++) {
            kb_val is_clear = kb_le(b, values.v[i], kb_f32(b, 0));
            byte = kb_select(b, is_clear, byte, kb_addi(b, byte, 1 << (first + i)));
        }
    }
    kb_store(b, KB_MEM_U8, kb_index(b, tensors[MASK].address, row, 1), 0, byte);
}

static void bind(struct gpu_arguments *arguments, const void *operands,
                 const struct op_problem *problem, const struct op_call *call)
{
    (void)problem;
    arguments->grid[0] = divide_up(call->rows, THREADS);
    gpu_pass_operands(arguments, operands, call);
    gpu_pass_u32(arguments, (uint32_t)call->rows);
}

void pack_signs_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct gpu_operands operands = {0};
    gpu_list_input(&operands, problem, SIGNS_X, "x", GPU_ROWS);
    gpu_list_output(&operands, problem, SIGNS_MASK, "mask", GPU_FIXED);
    struct gpu_launch launch = {emit, bind, &operands, sizeof operands, .algorithm_passes = 1};
    gpu_add_variant(planner, &launch, "pack-signs", &operands, SIGNS_IN_A_BYTE, NULL);
}
