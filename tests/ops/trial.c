/* Makes trials from cases: shapes, types, inputs and the results that are wanted. */
#include "ops/trial.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* clang-format off */
#define FAMILIES(ROW) \
    ROW(elementwise) ROW(matmul) ROW(norm) ROW(attention) ROW(rope) ROW(embedding) ROW(loss) \
    ROW(update) ROW(select) ROW(head_product) ROW(softmax) ROW(reduce) ROW(concat) \
    ROW(fused_norm) ROW(fused_rope) ROW(fused_group) ROW(fused_epilogue) ROW(head) \
    ROW(rotated_attention) ROW(random) ROW(grouped) ROW(routing) ROW(route_move) ROW(top_k) \
    ROW(row_dot) ROW(draw) ROW(sampled_logits) ROW(permute)

#define DECLARE(name) extern const struct op_family name##_family;
FAMILIES(DECLARE)

#define ADDRESS(name) &name##_family,
const struct op_family *const op_families[] = {FAMILIES(ADDRESS) NULL};
/* clang-format on */

#define BACKWARD_SUFFIX "_backward"

static const struct op_family *find_rule(const char *contract, const struct op_rule **rule)
{
    for (const struct op_family *const *family = op_families; *family; family++) {
        for (int i = 0; i < (*family)->rule_count; i++) {
            *rule = &(*family)->rules[i];
            if (strcmp((*rule)->contract, contract) == 0)
                return *family;
        }
    }
    *rule = NULL;
    return NULL;
}

const struct op_rule *rule_named(const char *contract)
{
    const struct op_rule *rule;
    find_rule(contract, &rule);
    return rule;
}

const struct op_rule *rule_backward(const struct op_rule *forward)
{
    char contract[64];
    snprintf(contract, sizeof contract, "%s" BACKWARD_SUFFIX, forward->contract);
    return rule_named(contract);
}

const struct op_family *rule_family(const struct op_rule *rule)
{
    return find_rule(rule->contract, &rule);
}

bool rule_has_forward(const struct op_rule *rule)
{
    char contract[64];
    const char *suffix = strstr(rule->contract, BACKWARD_SUFFIX);
    snprintf(contract, sizeof contract, "%.*s", suffix ? (int)(suffix - rule->contract) : 0,
             rule->contract);
    return rule_named(contract) != NULL;
}

int rule_operand_count(const struct op_rule *rule)
{
    int count = 0;
    while (count < MOST_OPERANDS && rule->operands[count].name)
        count++;
    return count;
}

void case_name(char name[CASE_NAME_BYTES], const struct op_case *declared)
{
    const char *letters = rule_family(rule_named(declared->contract))->letters;
    FILE *stream = fmemopen(name, CASE_NAME_BYTES, "w");
    fputs(declared->contract, stream);
    for (int i = 0; letters[i]; i++)
        fprintf(stream, "%c%" PRId64, i ? 'x' : '-', declared->sizes[i]);
    if (declared->note)
        fprintf(stream, "-%s", declared->note);
    fclose(stream);
}

uint64_t seed_of(uint64_t seed, const char *text)
{
    for (; text && *text; text++)
        seed = random_bits(&seed) + (uint8_t)*text;
    return seed;
}

int64_t trial_size(const struct trial *trial, char letter)
{
    const char *letters = trial->family->letters;
    if (letter == letters[0] && trial->variation.no_rows)
        return 0;
    return isdigit(letter) ? letter - '0'
                           : trial->declared.sizes[strcspn(letters, (char[]){letter, 0})];
}

struct array *trial_array(struct trial *trial, const char *name)
{
    for (int i = 0; i < trial->count; i++) {
        if (strcmp(trial->arrays[i].rule->name, name) == 0)
            return &trial->arrays[i];
    }
    return NULL;
}

real *trial_values(struct trial *trial, const char *name)
{
    struct array *array = trial_array(trial, name);
    return array && (array->present || array->rule->traits & OUT) ? array->values : NULL;
}

real *trial_zeros(struct trial *trial, const char *name)
{
    struct array *array = trial_array(trial, name);
    return memset(array->values, 0, (size_t)array->count * sizeof *array->values);
}

bool trial_index_fits(struct trial *trial, real index, int64_t limit)
{
    bool fits = index.value >= 0 && index.value < (double)limit;
    trial->bad_index |= !fits;
    return fits;
}

real attribute_or(float attribute, float otherwise)
{
    return exact(attribute == 0 && !signbit(attribute) ? otherwise : attribute);
}

double draw_index(struct draw draw, int64_t limit, bool astray)
{
    /* 2^32 is in range for a kernel that drops the high word. As an i32 it is clamped. */
    const double outside[] = {(double)limit, -1, 0x1p32, INT32_MIN};
    if (astray && draw.index % 3 == 1)
        return outside[draw.index / 3 % LENGTH(outside)];
    return limit ? (double)random_between(draw.seed, 0, limit - 1) : 0;
}

void array_set(struct array *array, int64_t index, double value)
{
    array->before[index] = round_to(array->dtype, value);
    if (array->dtype == SM86T_I32)
        array->before[index] = fmin(value, INT32_MAX);
    array->values[index] = exact(array->before[index]);
}

static sm86t_dtype dtype_of(const struct trial *trial, enum element_kind kind, bool is_retyped)
{
    static const sm86t_dtype other_floats[][2] = {[SM86T_F32] = {SM86T_BF16, SM86T_F16},
                                                  [SM86T_BF16] = {SM86T_F32, SM86T_F16},
                                                  [SM86T_F16] = {SM86T_F32, SM86T_BF16}};
    static const sm86t_dtype only[] = {[ONLY_F32] = SM86T_F32,
                                       [ONLY_I64] = SM86T_I64,
                                       [ONLY_U8] = SM86T_U8,
                                       [ONLY_BOOL] = SM86T_BOOL};
    if (kind <= SHARED_FLOAT)
        return is_retyped ? other_floats[trial->dtype][trial->variation.to_last_type]
                          : trial->dtype;
    if (kind == ANY_INDEX)
        return (trial->dtype == SM86T_F32) != is_retyped ? SM86T_I64 : SM86T_I32;
    if (kind == ANY_HALF)
        return is_retyped ? SM86T_F16 : SM86T_BF16;
    return only[kind];
}

sm86t_dtype trial_plain_dtype(const struct trial *trial, enum element_kind kind)
{
    return dtype_of(trial, kind, false);
}

static struct given given_for(const struct trial *trial, const struct operand_rule *rule)
{
    struct given given = {0};
    for (int i = 0; i < MOST_GIVEN; i++) {
        const struct given *candidate = &trial->declared.given[i];
        if (candidate->name && strcmp(candidate->name, rule->name) == 0)
            given = *candidate;
    }
    given.fill = given.fill ? given.fill : rule->fill;
    given.shape = given.shape ? given.shape : rule->shape;
    given.kind = given.kind ? given.kind : rule->kind;
    return given;
}

static void shape_array(struct trial *trial, int operand)
{
    const struct variation *variation = &trial->variation;
    const struct operand_rule *rule = &trial->rule->operands[operand];
    struct given given = given_for(trial, rule);
    struct array *array = &trial->arrays[operand];
    *array = (struct array){.rule = rule, .letters = given.shape, .count = 1};
    array->dtype = dtype_of(trial, given.kind, has(variation->retyped, operand));
    array->present = rule->traits & OUT ? !has(variation->skipped, operand)
                                        : given.name || !(rule->traits & OPTIONAL);
    for (; given.shape[array->rank]; array->rank++) {
        array->shape[array->rank] = trial_size(trial, given.shape[array->rank]);
        array->count *= array->shape[array->rank];
    }
    size_t room = (size_t)array->count + 1;
    array->values = calloc(room, sizeof *array->values);
    array->before = calloc(room, sizeof *array->before);
    array->got = calloc(room, sizeof *array->got);
}

static void fill_array(struct trial *trial, int operand)
{
    struct array *array = &trial->arrays[operand];
    unsigned traits = array->rule->traits;
    bool is_read =
        !(traits & OUT) || traits & UPDATED || has(trial->variation.accumulated, operand);
    fill_function *fill = given_for(trial, array->rule).fill;
    uint64_t seed = seed_of((uint64_t)trial->declared.sizes[1], array->rule->name);
    bool repeats = has(trial->variation.repeated, operand) && array->count;
    int64_t period = repeats ? array->count / array->shape[0] : array->count;
    for (int64_t i = 0; i < array->count; i++) {
        if (!is_read || !array->present)
            array->before[i] = NAN;
        else if (i >= period)
            array_set(array, i, array->before[i - period]);
        else
            array_set(array, i,
                      fill ? fill((struct draw){trial, i, &seed}) : random_uniform(&seed, -2, 2));
    }
}

void trial_shape(struct trial *trial, const struct op_rule *rule, const struct op_case *declared,
                 sm86t_dtype dtype, const struct variation *variation)
{
    *trial =
        (struct trial){.declared = *declared, .dtype = dtype, .count = rule_operand_count(rule)};
    trial->family = rule_family(rule);
    trial->rule = rule;
    trial->declared.attributes.size = sizeof(sm86t_attributes);
    if (variation)
        trial->variation = *variation;
    if (trial->variation.no_rows && !trial->variation.spare_rows)
        trial->declared.attributes.undecayed = 0; /* it counts planned elements */
    for (int i = 0; i < trial->count; i++)
        shape_array(trial, i);
}

void trial_draw(struct trial *trial, const struct op_rule *rule, const struct op_case *declared,
                sm86t_dtype dtype, const struct variation *variation)
{
    trial_shape(trial, rule, declared, dtype, variation);
    for (int i = 0; i < trial->count; i++)
        fill_array(trial, i);
}

void trial_save_forward(struct trial *backward, bool rounded)
{
    unsigned traits = 0;
    for (int i = 0; i < backward->count; i++)
        traits |= backward->arrays[i].rule->traits;
    if (!(traits & SAVED))
        return;

    struct trial forward;
    trial_draw(&forward, rule_named(backward->declared.contract), &backward->declared,
               backward->dtype, &(struct variation){.no_rows = backward->variation.no_rows});
    for (int i = 0; i < forward.count; i++) {
        struct array *input = &forward.arrays[i];
        const real *ours = trial_values(backward, input->rule->name);
        if (ours && !(input->rule->traits & OUT))
            memcpy(input->values, ours, (size_t)input->count * sizeof *ours);
    }
    trial_solve(&forward);
    for (int i = 0; i < backward->count; i++) {
        struct array *saved = &backward->arrays[i];
        const real *result = trial_values(&forward, saved->rule->name);
        for (int64_t j = 0; saved->rule->traits & SAVED && j < saved->count; j++) {
            array_set(saved, j, result[j].value);
            if (!rounded)
                saved->values[j] = exact(result[j].value);
        }
    }
    trial_free(&forward);
}

void trial_solve(struct trial *trial)
{
    trial->rule->reference(trial);
    for (int i = 0; i < trial->count; i++) {
        struct array *array = &trial->arrays[i];
        for (int64_t j = 0; has(trial->variation.accumulated, i) && j < array->count; j++) {
            real terms[] = {exact(array->before[j]), array->values[j]};
            array->values[j] = total_of(terms, 1, LENGTH(terms));
        }
    }
}

void trial_make(struct trial *trial, const struct op_rule *rule, const struct op_case *declared,
                sm86t_dtype dtype, const struct variation *variation)
{
    trial_draw(trial, rule, declared, dtype, variation);
    trial_save_forward(trial, true);
    trial_solve(trial);
}

void trial_free(struct trial *trial)
{
    for (int i = 0; i < trial->count; i++) {
        free(trial->arrays[i].values);
        free(trial->arrays[i].before);
        free(trial->arrays[i].got);
    }
}
