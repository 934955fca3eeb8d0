/* The contracts of draw_classes and sampled_logits. */
#include "ops/contract.h"
#include "ops/random/random.h"
#include "ops/sampled/sampled.h"
#include "ops/shapes.h"

#include <inttypes.h>
#include <math.h>

/* clang-format off */
#define CLASSES {"classes", "S", TYPE_INDEX, 0, LAYOUT_DENSE}
#define LOG_EXPECTED {"log_expected", "S", TYPE_F32, OPERAND_OPTIONAL, LAYOUT_DENSE}
#define PER_ROW(name, types, flags) {name, ".", types, flags, LAYOUT_DENSE}
/* clang-format on */

/* ---- draw_classes ---- */

uint64_t draw_series_term(int n)
{
    uint64_t term = UINT64_C(1) << DRAW_POWER_BITS;
    for (; n > 1; n--)
        term /= n;
    return term;
}

struct draw_constants draw_constants_of(const sm86t_attributes *attributes)
{
    double classes = (double)attributes->classes;
    double total = attributes->distribution == SM86T_DRAW_UNIFORM ? classes : log(classes + 1);
    return (struct draw_constants){(uint64_t)ldexp(log2(classes + 1), DRAW_EXPONENT_BITS),
                                   (float)log((double)attributes->count / total)};
}

static sm86t_status draw_shapes(struct op_problem *problem, sm86t_tensor *outputs)
{
    TRY(shapes_bind_inputs(problem));
    TRY(random_check_state(problem, DRAW_RANDOM));
    for (int i = DRAW_CLASSES; i <= DRAW_LOG_EXPECTED; i++)
        outputs[i] = (sm86t_tensor){.rank = 1, .shape = {problem->attributes.count}};
    problem->extents.rows = 1;
    problem->extents.width = problem->attributes.count;
    problem->extents.depth = problem->attributes.classes;
    return SM86T_OK;
}

static const struct op_sample draw_samples[] = {
    {"Z=2 S=300", {.distribution = SM86T_DRAW_LOG_UNIFORM, .classes = 151936, .count = 300}},
    {"Z=2 S=300", {.distribution = SM86T_DRAW_UNIFORM, .classes = 151936, .count = 300}},
    {0},
};

const struct op_contract draw_classes_contract = {
    .name = "draw_classes",
    .version = 1,
    .op_type = "draw-classes",
    .inputs = {RANDOM_OPERAND(0)},
    .outputs = {CLASSES, LOG_EXPECTED},
    .extents = {.rows = '*'},
    .attributes = ATTRIBUTE_CLASSES | ATTRIBUTE_COUNT | ATTRIBUTE_DISTRIBUTION | ATTRIBUTE_SALT,
    .shape_rule = draw_shapes,
    .plan_gpu = draw_classes_plan_gpu,
    .cpu = CPU_KERNELS(draw_classes_cpu),
    .samples = draw_samples,
};

/* ---- sampled_logits ---- */

static sm86t_status logits_shapes(struct op_problem *problem, sm86t_tensor *outputs)
{
    const struct operand *negative = &problem->inputs[SAMPLED_NEGATIVE];
    TRY(shapes_bind_inputs(problem));
    shapes_take(&outputs[SAMPLED_LOGITS], negative);
    outputs[SAMPLED_LOGITS].shape[negative->rank - 1]++;
    shapes_take(&outputs[SAMPLED_TARGETS], &problem->inputs[SAMPLED_LABELS]);
    problem->extents.rows = negative->rows;
    problem->extents.width = negative->width + 1;
    problem->extents.depth = negative->width;
    return SM86T_OK;
}

static sm86t_status refine_logits(struct op_problem *problem)
{
    REQUIRE(problem->extents.width == problem->extents.depth + 1,
            "there are %" PRId64 " logits in a row, and there must be one more than the %" PRId64
            " classes",
            problem->extents.width, problem->extents.depth);
    REQUIRE(problem->attributes.label_smoothing == 0,
            "the attribute label_smoothing is %g, but this op does not read it",
            problem->attributes.label_smoothing);
    return SM86T_OK;
}

static const struct op_sample logits_samples[] = {
    {".=96 S=64 W=65 log_expected:f32"},
    {0},
};

/* clang-format off */
#define SAMPLED_LOGITS_ROW \
    .version = 1, \
    .extents = {.rows = '.', .width = 'W', .depth = 'S'}, \
    .attributes = ATTRIBUTE_LABELS, \
    .refine = refine_logits
/* clang-format on */

const struct op_contract sampled_logits_backward_contract = {
    .name = "sampled_logits_backward",
    .op_type = "sampled-logits-backward",
    SAMPLED_LOGITS_ROW,
    .inputs = {{"d_logits", ".W", TYPE_FLOAT}, PER_ROW("labels", TYPE_INDEX, 0), CLASSES},
    .outputs = {PER_ROW("d_positive", TYPE_FLOAT, OPERAND_GRADIENT),
                {"d_negative", ".S", TYPE_FLOAT, OPERAND_GRADIENT}},
    .is_backward = true,
    .plan_gpu = sampled_logits_backward_plan_gpu,
    .cpu = CPU_KERNELS(sampled_logits_backward_cpu),
};

const struct op_contract sampled_logits_contract = {
    .name = "sampled_logits",
    .op_type = "sampled-logits",
    SAMPLED_LOGITS_ROW,
    .inputs = {PER_ROW("positive", TYPE_FLOAT, 0),
               {"negative", ".S", TYPE_FLOAT},
               PER_ROW("labels", TYPE_INDEX, 0),
               CLASSES,
               LOG_EXPECTED},
    .outputs = {{"logits", ".W", TYPE_FLOAT}, PER_ROW("targets", TYPE_INDEX, 0)},
    .shape_rule = logits_shapes,
    .backward = &sampled_logits_backward_contract,
    .plan_gpu = sampled_logits_plan_gpu,
    .cpu = CPU_KERNELS(sampled_logits_cpu),
    .samples = logits_samples,
};
