/* Making chains, of one op or of several. */
#include "ops/elementwise/chain.h"

#include "base/numbers.h"

const struct formula_names formula_names[ELEMENTWISE_FORMULAS] = {
#define NAME(prefix, name, index) prefix #name,
#define FORMULA(name, kernel, inputs, owners, prefix, ...)                                         \
    {kernel,                                                                                       \
     LIST_COUNT inputs,                                                                            \
     LIST_COUNT(__VA_ARGS__),                                                                      \
     {LIST_EACH(NAME, "", inputs)},                                                                \
     {LIST_EACH(NAME, prefix, owners)}},
    EACH_FORMULA
#undef FORMULA
};

static const char *const operand_names[WALK_OPERANDS] = {"x0", "x1", "x2", "x3", "x4", "x5",
                                                         "x6", "x7", "x8", "x9", "y0", "y1",
                                                         "y2", "y3", "y4", "y5", "y6", "y7"};

const char *chain_operand_name(const struct chain *chain, int slot)
{
    const struct chain_step *step = &chain->steps[0];
    const struct formula_names *names = &formula_names[step->formula];
    for (int i = 0; chain->step_count == 1 && i < names->input_count; i++) {
        if (step->inputs[i] == slot)
            return names->inputs[i];
    }
    for (int i = 0; chain->step_count == 1 && i < names->output_count; i++) {
        if (step->outputs[i] == slot)
            return names->outputs[i];
    }
    if (chain->slots[slot].kind == CHAIN_STATE)
        return "random";
    return chain->slots[slot].kind == CHAIN_TENSOR ? operand_names[slot] : NULL;
}

void chain_begin(struct chain *chain)
{
    *chain = (struct chain){.slot_count = CHAIN_NO_SLOT + 1};
}

uint8_t chain_add_slot(struct chain *chain, struct chain_slot slot)
{
    if (chain->slot_count == CHAIN_SLOTS)
        return CHAIN_NO_SLOT;
    chain->slots[chain->slot_count] = slot;
    return (uint8_t)chain->slot_count++;
}

static bool is_read(const struct op_problem *problem, int input)
{
    return operand_present(&problem->inputs[input]) &&
           !(problem->contract->inputs[input].flags & OPERAND_SHAPE_ONLY);
}

static uint8_t slot_of_input(struct chain *chain, const struct op_problem *problem, int input,
                             uint8_t given)
{
    if (!is_read(problem, input)) {
        uint32_t bits = f32_bits(elementwise_constant(problem, problem->extents.rows));
        return chain_add_slot(chain, (struct chain_slot){CHAIN_CONSTANT, SM86T_F32, 0, bits});
    }
    if (!chain_input_is_state(problem->contract, input))
        return given;
    chain->slots[given].kind = CHAIN_STATE;
    return chain_add_slot(
        chain, (struct chain_slot){CHAIN_DRAWS, SM86T_F32, given, problem->attributes.salt});
}

bool chain_add_step(struct chain *chain, const struct op_problem *problem, const uint8_t *inputs,
                    const uint8_t *outputs)
{
    struct chain_step step = {elementwise_formula(problem)};
    const struct formula_names *names = &formula_names[step.formula];
    for (int i = 0; i < names->input_count; i++) {
        step.inputs[i] = slot_of_input(chain, problem, i, inputs[i]);
        if (step.inputs[i] == CHAIN_NO_SLOT)
            return false;
    }
    for (int i = 0; i < FORMULA_MOST_OUTPUTS; i++) {
        step.outputs[i] = outputs[i];
        step.accumulate |= problem->outputs[i].accumulate << i;
    }
    if (chain->step_count == CHAIN_MOST_STEPS)
        return false;
    chain->steps[chain->step_count++] = step;
    return true;
}

static struct chain_slot slot_of_operand(const struct operand *operands, int index)
{
    uint8_t kind = operand_present(&operands[index]) ? CHAIN_TENSOR : CHAIN_UNUSED;
    return (struct chain_slot){kind, (uint8_t)operands[index].dtype, (uint16_t)index};
}

void chain_of_copy(struct chain *chain, const struct op_problem *problem, int output, int input)
{
    chain_begin(chain);
    chain->slots[0] = slot_of_operand(problem->inputs, input);
    chain->slots[WALK_FIRST_OUTPUT] = slot_of_operand(problem->outputs, output);
    chain->steps[chain->step_count++] = (struct chain_step){
        ELEMENTWISE_COPY, problem->outputs[output].accumulate, {0}, {WALK_FIRST_OUTPUT}};
}

static void chain_of_one(struct chain *chain, const struct op_problem *problem)
{
    static const uint8_t inputs[FORMULA_MOST_INPUTS] = {0, 1, 2, 3};
    static const uint8_t outputs[FORMULA_MOST_OUTPUTS] = {WALK_FIRST_OUTPUT, WALK_FIRST_OUTPUT + 1};
    chain_begin(chain);
    for (int i = 0; i < FORMULA_MOST_INPUTS && is_read(problem, i); i++)
        chain->slots[inputs[i]] = slot_of_operand(problem->inputs, i);
    for (int i = 0; i < FORMULA_MOST_OUTPUTS; i++)
        chain->slots[outputs[i]] = slot_of_operand(problem->outputs, i);
    chain_add_step(chain, problem, inputs, outputs);
    if (chain->slots[chain->slot_count - 1].kind == CHAIN_CONSTANT)
        chain->slots[chain->slot_count - 1].kind = CHAIN_OP_CONSTANT;
}

bool chain_pass_of(struct chain_pass *pass, const struct op_problem *problem)
{
    const struct operand *shaped = &problem->outputs[!operand_present(&problem->outputs[0])];
    if (!operand_present(shaped))
        return false;
    if (chain_admits(problem->contract))
        chain_of_one(&pass->chain, problem);
    else
        pass->chain = ((const struct chain_op *)problem->contract)->chain;
    walk_begin(&pass->walk, shaped);
    for (int i = 0; i < WALK_OPERANDS; i++) {
        const struct chain_slot *slot = &pass->chain.slots[i];
        const struct operand *operands = i < WALK_FIRST_OUTPUT ? problem->inputs : problem->outputs;
        if (slot->kind == CHAIN_TENSOR)
            walk_add(&pass->walk, i, &operands[slot->operand]);
    }
    walk_simplify(&pass->walk);
    pass->first_row = 0;
    pass->rows = problem->extents.rows;
    pass->width = problem->extents.width;
    return true;
}

int64_t chain_pass_elements(const struct chain_pass *pass, const struct op_call *call)
{
    return max_i64(0, min_i64(call->rows - pass->first_row, pass->rows)) * pass->width;
}

float chain_constant(const struct chain_slot *slot, const struct op_problem *problem,
                     const struct op_call *call)
{
    return slot->kind == CHAIN_OP_CONSTANT ? elementwise_constant(problem, call->rows)
                                           : f32_from_bits(slot->bits);
}

void chain_op_finish(struct chain_op *op)
{
    struct op_contract *contract = &op->contract;
    *contract = (struct op_contract){
        .name = CHAIN_OP_NAME,
        .version = 1,
        .op_type = "elementwise-chain",
        .providers = SM86T_PROVIDER_ELEMENTWISE,
        .extents = {.rows = '*'},
        .shape_rule = elementwise_shape_rule,
        .fused_by = SM86T_PROVIDER_ELEMENTWISE,
        ELEMENTWISE_KERNELS(0),
    };
    for (int i = 0; i < WALK_OPERANDS; i++) {
        const struct chain_slot *slot = &op->chain.slots[i];
        struct operand_rule rule = {operand_names[i], ".",
                                    slot->kind == CHAIN_STATE ? TYPE_I64 : TYPE_ANY,
                                    i < WALK_FIRST_OUTPUT ? 0 : OPERAND_ACCUMULATES, LAYOUT_ANY};
        if (slot->kind != CHAIN_UNUSED)
            (i < WALK_FIRST_OUTPUT ? contract->inputs : contract->outputs)[slot->operand] = rule;
    }
}
