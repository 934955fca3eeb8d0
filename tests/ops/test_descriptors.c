/* Every kind of bad op description is refused, with a message that names the cause. */
#include "ops/direct.h"
#include "ops/stage.h"

#include <stdlib.h>
#include <string.h>

#define INVALID SM86T_ERROR_INVALID
#define UNSUPPORTED SM86T_ERROR_UNSUPPORTED

static const sm86t_target cpu_target = {sizeof cpu_target, SM86T_BACKEND_CPU};

/* Reads a tensor such as "f32 2 3", or "f32 2 3 : 8 1" with strides. "-" is one left out. */
static const sm86t_tensor *parse_tensor(sm86t_tensor *tensor, char *text)
{
    *tensor = (sm86t_tensor){sizeof *tensor};
    char *rest;
    const char *word = strtok_r(text, " ", &rest);
    if (strcmp(word, "-") == 0)
        return NULL;
    while (!sm86t_dtype_name(tensor->dtype) || strcmp(sm86t_dtype_name(tensor->dtype), word) != 0)
        assert_true(++tensor->dtype <= SM86T_BOOL);
    for (int strides = 0; (word = strtok_r(NULL, " ", &rest));) {
        if (*word == ':')
            tensor->flags = SM86T_TENSOR_STRIDED;
        else if (tensor->flags)
            tensor->strides[strides++] = strtoll(word, NULL, 0);
        else
            tensor->shape[tensor->rank++] = strtoll(word, NULL, 0);
    }
    return tensor;
}

static struct tensors parse_tensors(sm86t_tensor *storage, const char *text)
{
    struct tensors tensors = {0};
    char *copy = strdup(text ? text : "");
    char *rest;
    for (char *each = strtok_r(copy, ",", &rest); each; each = strtok_r(NULL, ",", &rest)) {
        tensors.list[tensors.count] = parse_tensor(&storage[tensors.count], each);
        tensors.count++;
    }
    free(copy);
    return tensors;
}

struct refusal {
    sm86t_status status;
    const char *words;
    const char *contract;
    const char *inputs;
    const char *outputs; /* NULL leaves them to the contract */
    sm86t_attributes attributes;
    uint32_t accumulate;
};

#define QKV "f32 1 2 2 8, f32 1 3 1 8, f32 1 3 1 8"
#define NORM "f32 2 4, f32 4"
#define ADAMW "f32 8, f32"

static const struct refusal refusals[] = {
    /* Counts. */
    {INVALID, "input 1, b, is missing", "add", "f32 4"},
    {INVALID, "input 0, a, is missing", "add", "-, f32 4"},
    {INVALID, "3 inputs", "add", "f32 4, f32 4, f32 4"},
    {INVALID, "2 outputs", "relu", "f32 4", "f32 4, f32 4"},
    {INVALID, "y, is missing", "relu", "f32 4", "-"},
    {INVALID, "bias, is missing", "linear", "f32 2 4, f32 3 4"},
    {INVALID, "y cannot accumulate", "relu", "f32 4", .accumulate = 1},
    {INVALID, "accumulate is 0x2", "copy", "f32 4", .accumulate = 2},
    /* Types. */
    {INVALID, "x is i32", "relu", "i32 4"},
    {INVALID, "share a type", "matmul_nt", "f16 2 4, bf16 3 4"},
    {INVALID, "share a type", "matmul_nt", "f32 2 4, bf16 3 4"},
    {INVALID, "share a type", "sdpa", QKV, "bf16 1 2 2 8"},
    {INVALID, "ids is f32, and must be i32 or i64", "embedding", "f32 5 4, f32 2"},
    {INVALID, "rstd is bf16", "rms_norm", NORM, "f32 2 4, bf16 2"},
    {INVALID, "table is bf16", "rope", "bf16 1 2 1 4, bf16 2 4"},
    {INVALID, "gradient is bf16", "adamw", "bf16 8, f32"},
    /* Shapes. */
    {INVALID, "a is [2, 3] and b is [3, 2]", "add", "f32 2 3, f32 3 2"},
    {INVALID, "b is [2]", "add", "f32 2 3, f32 2"},
    {INVALID, "y is [3], but the inputs give it the shape [2, 3]", "add", "f32 2 3, f32 3",
     "f32 3"},
    {INVALID, "d_y is [2], but", "sum_backward", "f32 2, f32 2 3"},
    {INVALID, "d_y is [2, 4], but", "concat_backward", "f32 2 4, f32 2 3, f32 2 2"},
    {INVALID, "agree on K", "matmul_nt", "f32 2 4, f32 3 5"},
    {INVALID, "bias is [4]", "linear", "f32 2 4, f32 3 4, f32 4"},
    {INVALID, "y is [3, 3]", "matmul_nt", "f32 2 4, f32 3 4", "f32 3 3"},
    {INVALID, "wrong rank", "matmul_nt", "f32 2 4, f32 4"},
    {INVALID, "wrong rank", "argmax", "f32"},
    {INVALID, "negative", "relu", "f32 2 -1"},
    {INVALID, "too large", "relu", "f32 0x100000000 0x100000000"},
    {UNSUPPORTED, "4096 chunks", "linear_cross_entropy",
     "f32 0x3000000 4, f32 0x3000000 4, i32 0x3000000, -"},
    {UNSUPPORTED, "2^31", "rms_norm", "f32 0x80000000 4, f32 4"},
    {INVALID, "at least 1", "rms_norm", "f32 2 0, f32 0"},
    {INVALID, "at least 1", "argmax", "f32 2 0"},
    {INVALID, "at least 1", "cross_entropy", "f32 2 0, i32 2"},
    {INVALID, "labels is [3]", "cross_entropy", "f32 2 5, i32 3"},
    {INVALID, "rate is [2], and must be a scalar", "adamw", "f32 8, f32 2"},
    {INVALID, "would have rank 9", "embedding", "f32 5 4, i32 1 1 1 1 1 1 1 1"},
    {INVALID, "8", "pack_signs", "f32 2 7"},
    {INVALID, "3 heads", "sdpa", "f32 1 2 3 8, f32 1 2 2 8, f32 1 2 2 8"},
    {INVALID, "mask is [1, 1, 2, 2]", "sdpa", QKV ", bool 1 1 2 2"},
    {UNSUPPORTED, "257", "sdpa", "f32 1 1 1 257, f32 1 1 1 257, f32 1 1 1 257"},
    {INVALID, "even", "rope", "f32 1 2 1 3, f32 2 3"},
    {INVALID, "only 2 positions", "rope", "f32 1 3 1 4, f32 2 4"},
    /* Strides. */
    {INVALID, "negative", "relu", "f32 2 4 : -4 1"},
    {INVALID, "too large", "relu", "f32 3 4 : 0x7fffffffffffffff 1"},
    {UNSUPPORTED, "contiguous", "argmax", "f32 2 4 : 1 2"},
    {UNSUPPORTED, "evenly spaced", "argmax", "f32 2 3 4 : 16 4 1"},
    {UNSUPPORTED, "dense", "embedding", "f32 5 4, i32 2 3 : 4 1"},
    {UNSUPPORTED, "dense", "adamw", "f32 8 : 2, f32"},
    {INVALID, "overlaps itself", "relu", "f32 2 4", "f32 2 4 : 0 1"},
    {INVALID, "overlaps itself", "relu", "f32 2 4", "f32 2 4 : 3 1"},
    /* Attributes. */
    {INVALID, "epsilon is 1, but this op does not read it", "relu", "f32 4", NULL, {.epsilon = 1}},
    {INVALID, "causal", "rms_norm", NORM, NULL, {.causal = 1}},
    {INVALID, "epsilon is -1", "rms_norm", NORM, NULL, {.epsilon = -1}},
    {INVALID, "epsilon is nan", "rms_norm", NORM, NULL, {.epsilon = NAN}},
    {UNSUPPORTED, "gelu_form is 2", "gelu", "f32 4", NULL, {.gelu_form = 2}},
    {UNSUPPORTED, "rope_pairing is 2", "rope", "f32 1 2 1 4, f32 2 4", NULL, {.rope_pairing = 2}},
    {UNSUPPORTED, "causal is 3", "sdpa", QKV, NULL, {.causal = 3}},
    {INVALID, "scale is inf", "sdpa", QKV, NULL, {.scale = INFINITY}},
    {INVALID, "has_ignore_label", "cross_entropy", "f32 2 5, i32 2", NULL, {.ignore_label = 3}},
    {INVALID, "beta1 is 1", "adamw", ADAMW, NULL, {.beta1 = 1}},
    {INVALID, "beta2 is -0.5", "adamw", ADAMW, NULL, {.beta2 = -0.5F}},
    {INVALID, "weight_decay is -1", "adamw", ADAMW, NULL, {.weight_decay = -1}},
    {INVALID, "undecayed is 9", "adamw", ADAMW, NULL, {.undecayed = 9}},
    {INVALID, "activation is not set", "linear_activation", "f32 2 4, f32 3 4"},
    {UNSUPPORTED,
     "activation is 4",
     "linear_activation",
     "f32 2 4, f32 3 4",
     NULL,
     {.activation = 4}},
    {INVALID,
     "not GELU",
     "linear_activation",
     "f32 2 4, f32 3 4",
     NULL,
     {.activation = SM86T_ACTIVATION_RELU, .gelu_form = 1}},
    {INVALID, "window needs the attribute causal", "sdpa", QKV, NULL, {.window = 2}},
    {UNSUPPORTED, "dropout", "sdpa", QKV, NULL, {.dropout = 0.5F}},
    {INVALID, "documents need as many", "sdpa",
     "f32 1 2 1 4, f32 1 3 1 4, f32 1 3 1 4, -, i32 1 2"},
    {INVALID, "no op named \"convolve\"", "convolve", "f32 4"},
};

static sm86t_status plan_refusal(const struct refusal *refusal, const sm86t_target *target,
                                 sm86t_telemetry *rejection)
{
    sm86t_tensor storage[2][MOST_OPERANDS];
    struct tensors inputs = parse_tensors(storage[0], refusal->inputs);
    struct tensors outputs = parse_tensors(storage[1], refusal->outputs);
    sm86t_attributes attributes = refusal->attributes;
    attributes.size = sizeof attributes;
    sm86t_op op =
        op_of(refusal->contract, &inputs, refusal->outputs ? &outputs : NULL, &attributes);
    op.accumulate = refusal->accumulate;
    sm86t_plan *plan = NULL;
    sm86t_status status = sm86t_plan_create(&plan, &op, target, rejection);
    assert_true((status == SM86T_OK) == (plan != NULL));
    sm86t_plan_free(plan);
    return status;
}

static void bad_descriptions_are_refused_on_every_target(void **state)
{
    (void)state;
    for (int i = 0; i < 2 * LENGTH(refusals); i++) {
        const struct refusal *refusal = &refusals[i / 2];
        assert_refused(plan_refusal(refusal, i % 2 ? NULL : &cpu_target, NULL), refusal->status,
                       refusal->words);
        assert_non_null(strstr(sm86t_last_error(), refusal->contract));
    }
}

static void a_rejection_has_the_failure_and_the_value(void **state)
{
    (void)state;
    sm86t_telemetry rejection = SM86T_INIT(sm86t_telemetry);
    struct refusal refusal = {.contract = "layer_norm_backward",
                              "f32 5 64, f32 8 64, f32 64, f32 8, f32 8"};
    assert_refused(plan_refusal(&refusal, NULL, &rejection), INVALID, "rows");
    assert_int_equal(rejection.failure, SM86T_FAILURE_GRADIENT_ROWS_MISMATCH);
    assert_int_equal(rejection.offending_value, 8);
    assert_string_equal(rejection.variant, "layer_norm_backward");
    assert_null(rejection.extents);

    refusal.inputs = "f32 8 64, f32 8 64, f32 64, f32 8, f32 7";
    assert_refused(plan_refusal(&refusal, NULL, &rejection), INVALID, "rstd");
    assert_int_equal(rejection.failure, SM86T_FAILURE_GRADIENT_ROWS_MISMATCH);
    assert_int_equal(rejection.offending_value, 7);

    refusal.inputs = "f32 8 64, f32 8 64, f32 63, f32 8, f32 8";
    assert_refused(plan_refusal(&refusal, NULL, &rejection), INVALID, "weight");
    assert_int_equal(rejection.failure, SM86T_FAILURE_NONE);
}

static void malformed_structs_are_refused(void **state)
{
    (void)state;
    const struct {
        sm86t_tensor x;
        const char *words;
    } tensors[] = {
        {{0, SM86T_F32}, "size 0"},
        {{sizeof(sm86t_tensor)}, "dtype 0"},
        {{sizeof(sm86t_tensor), 99}, "dtype 99"},
        {{sizeof(sm86t_tensor), SM86T_F32, .rank = SM86T_MAX_RANK + 1}, "rank 9"},
        {{sizeof(sm86t_tensor), SM86T_F32, (void *)2}, "not aligned"},
    };
    sm86t_plan *plan;
    sm86t_op op = SM86T_INIT(sm86t_op);
    for (int i = 0; i < LENGTH(tensors); i++) {
        struct tensors inputs = TENSORS(&tensors[i].x);
        op = op_of("relu", &inputs, NULL, NULL);
        assert_refused(sm86t_plan_create(&plan, &op, &cpu_target, NULL),
                       tensors[i].x.dtype == 99 ? UNSUPPORTED : INVALID, tensors[i].words);
    }
    op.inputs = NULL;
    assert_refused(sm86t_plan_create(&plan, &op, &cpu_target, NULL), INVALID, "inputs is NULL");
    op.contract = NULL;
    assert_refused(sm86t_plan_create(&plan, &op, &cpu_target, NULL), INVALID, "contract is NULL");
    assert_refused(sm86t_plan_create(&plan, NULL, &cpu_target, NULL), INVALID, "op is NULL");
    assert_refused(sm86t_plan_create(NULL, &op, &cpu_target, NULL), INVALID, "out is NULL");
}

/* Puts an awkward number in one field of one operand. */
static void damage(sm86t_tensor *tensor, uint64_t *seed)
{
    static const int64_t awkward[] = {
        0,         1,        2, 7, 9, 257, -1, INT32_MAX, INT64_C(1) << 31, INT64_C(1) << 47,
        INT64_MAX, INT64_MIN};
    int64_t number = awkward[random_between(seed, 0, LENGTH(awkward) - 1)];
    uint32_t *small[] = {&tensor->dtype, &tensor->rank, &tensor->flags};
    int64_t *large[] = {tensor->shape, tensor->strides};
    if (random_bits(seed) & 1)
        *small[random_between(seed, 0, LENGTH(small) - 1)] = (uint32_t)number;
    else
        large[random_between(seed, 0, 1)][random_between(seed, 0, ARRAY_RANK - 1)] = number;
}

static void damaged_descriptions_never_crash(void **state)
{
    (void)state;
    uint64_t seed = 1;
    int refused = 0;
    for (const struct op_family *const *family = op_families; *family; family++) {
        for (int i = 0; i < (*family)->rule_count; i++) {
            struct trial trial;
            trial_draw(&trial, &(*family)->rules[i], &(struct op_case){"", {2, 2, 2, 2, 2, 2}},
                       SM86T_F32, NULL);
            for (int round = 0; round < 500; round++) {
                struct description description;
                trial_describe(&trial, &description);
                for (int hits = 0; hits <= round % 3; hits++)
                    damage(&description.tensors[random_between(&seed, 0, trial.count - 1)], &seed);
                sm86t_plan *plan = NULL;
                sm86t_status status = sm86t_plan_create(&plan, &description.op, &cpu_target, NULL);
                assert_in_range(status, SM86T_OK, UNSUPPORTED);
                refused += status != SM86T_OK;
                sm86t_plan_free(plan);
            }
            trial_free(&trial);
        }
    }
    assert_true(refused > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_descriptions_are_refused_on_every_target),
        cmocka_unit_test(a_rejection_has_the_failure_and_the_value),
        cmocka_unit_test(malformed_structs_are_refused),
        cmocka_unit_test(damaged_descriptions_never_crash),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
