/* tally as a kernel of one thread. */
#include "emit/kb.h"
#include "ops/tally/tally.h"

struct spec {
    bool has_count;
    bool accumulates[2];
};

static void emit(struct kb *b, const void *spec_pointer)
{
    static const enum kb_element elements[] = {
        [TALLY_SUM] = KB_MEM_F32, [TALLY_COUNT] = KB_MEM_I64};
    const struct spec *spec = spec_pointer;
    kb_block_size(b, 1, 1, 1);
    kb_val sum = kb_param_ptr(b, "sum");
    kb_val count = kb_param_ptr(b, "count");
    kb_val totals[2];
    totals[TALLY_SUM] = kb_param_ptr(b, "total_sum");
    totals[TALLY_COUNT] = kb_param_ptr(b, "total_count");
    kb_val rows = kb_param_u32(b, "rows");

    kb_val has_row = kb_eqi(b, rows, 1);
    kb_val batch[2];
    batch[TALLY_SUM] = kb_load_if(b, has_row, KB_MEM_F32, sum, 0, KB_NONE);
    batch[TALLY_COUNT] =
        spec->has_count ? kb_load_if(b, has_row, KB_MEM_I64, count, 0, KB_NONE) : kb_widen(b, rows);
    for (int i = TALLY_SUM; i <= TALLY_COUNT; i++) {
        if (spec->accumulates[i]) {
            kb_val before = kb_load(b, elements[i], totals[i], 0);
            batch[i] = kb_add(b, before, batch[i]);
        }
        kb_store(b, elements[i], totals[i], 0, batch[i]);
    }
}

static void bind(struct gpu_arguments *arguments, const void *spec,
                 const struct op_problem *problem, const struct op_call *call)
{
    (void)spec;
    (void)problem;
    gpu_pass_pointer(arguments, call->inputs[TALLY_SUM]);
    gpu_pass_pointer(arguments, call->inputs[TALLY_COUNT]);
    gpu_pass_pointer(arguments, call->outputs[TALLY_SUM]);
    gpu_pass_pointer(arguments, call->outputs[TALLY_COUNT]);
    gpu_pass_u32(arguments, (uint32_t)call->rows);
}

void tally_plan_gpu(struct gpu_planner *planner, const struct op_problem *problem)
{
    struct spec spec = {
        .has_count = operand_present(&problem->inputs[TALLY_COUNT]),
        .accumulates = {problem->outputs[TALLY_SUM].accumulate,
                        problem->outputs[TALLY_COUNT].accumulate},
    };
    struct gpu_launch launch = {emit, bind, &spec, sizeof spec, .algorithm_passes = 1};
    gpu_add_launch(planner, &launch, "sm86-tally-f32%s%s%s-v1", spec.has_count ? "" : "-nocount",
                   spec.accumulates[TALLY_SUM] ? "-addsum" : "",
                   spec.accumulates[TALLY_COUNT] ? "-addcount" : "");
}
