/* Composes references. */
#include "ops/parts.h"

#include "ops/devices.h"

#include <stdio.h>
#include <string.h>

enum {
    NAME_BYTES = 32
};

struct composition {
    struct trial *whole;
    int count;
    struct trial parts[MOST_PARTS];
};

/* The whole op's name for one of a part's operands. */
static void name_of(char name[NAME_BYTES], const struct part *part, int operand)
{
    const char *word = part->operands;
    for (; operand > 0; operand--) {
        word += strcspn(word, " ");
        word += *word == ' ';
    }
    snprintf(name, NAME_BYTES, "%.*s", (int)strcspn(word, " "), word);
}

/* What an earlier part gave under this name, or NULL. */
static const struct array *passed_on(const struct composition *composition, const char *name)
{
    for (int i = 0; i < composition->count; i++) {
        for (int operand = 0; operand < composition->parts[i].count; operand++) {
            char its_name[NAME_BYTES];
            const struct array *array = &composition->parts[i].arrays[operand];
            name_of(its_name, &composition->whole->rule->parts[i], operand);
            if (array->rule->traits & OUT && strcmp(its_name, name) == 0)
                return array;
        }
    }
    return NULL;
}

static const struct op_rule *rule_of(const struct trial *whole, const struct part *part)
{
    static const char *const activations[] = {[SM86T_ACTIVATION_RELU] = "relu",
                                              [SM86T_ACTIVATION_GELU] = "gelu",
                                              [SM86T_ACTIVATION_SILU] = "silu"};
    if (rule_named(part->contract))
        return rule_named(part->contract);
    const struct op_rule *activation =
        rule_named(activations[whole->declared.attributes.activation]);
    return strcmp(part->contract, "f") == 0 ? activation : rule_backward(activation);
}

struct array *part_operand(struct trial *whole, const struct part *part, int operand)
{
    char name[NAME_BYTES];
    name_of(name, part, operand);
    return trial_array(whole, name);
}

struct op_case part_case(struct trial *whole, const struct part *part)
{
    const struct op_rule *rule = rule_of(whole, part);
    const char *letters = rule_family(rule)->letters;
    struct op_case declared = {rule->contract};
    if (rule_family(rule) != rule_family(rule_named("linear")) &&
        rule != rule_named("add")) /* which read none */
        declared.attributes = whole->declared.attributes;
    declared.attributes.activation = 0;
    for (int operand = 0; operand < rule_operand_count(rule); operand++) {
        const struct array *array = part_operand(whole, part, operand);
        for (int axis = 0; array && axis < array->rank; axis++)
            declared.sizes[strchr(letters, rule->operands[operand].shape[axis]) - letters] =
                array->shape[axis];
    }
    return declared;
}

/* cuBLASLt's epilogues skip the rounding, and with it an overflow that other routes have. */
static real perhaps_rounded(sm86t_dtype dtype, real a)
{
    real value = stored(dtype, a);
    bool may_overflow = isinf(round_to(dtype, fabs(value.value) + value.slack));
    return isfinite(a.value) && may_overflow ? unspecified() : value;
}

/* A part whose results are all skipped is not run, so it meets none of its indices. */
static bool is_needed(struct trial *whole, const struct part *part, const struct trial *trial)
{
    for (int operand = 0; operand < trial->count; operand++) {
        const struct array *array = part_operand(whole, part, operand);
        if (trial->arrays[operand].rule->traits & OUT && (!array || array->present))
            return true;
    }
    return false;
}

static void solve_part(struct composition *composition, const struct part *part)
{
    struct trial *whole = composition->whole;
    struct trial *trial = &composition->parts[composition->count];
    real (*pass)(sm86t_dtype, real) = cublaslt_is_allowed() ? perhaps_rounded : rounded;
    struct op_case declared = part_case(whole, part);
    trial_draw(trial, rule_named(declared.contract), &declared, whole->dtype, NULL);
    for (int operand = 0; operand < trial->count; operand++) {
        char name[NAME_BYTES];
        name_of(name, part, operand);
        struct array *input = &trial->arrays[operand];
        const struct array *passed = passed_on(composition, name);
        const real *given = trial_values(whole, name);
        input->present = passed || given;
        for (int64_t i = 0; input->present && !(input->rule->traits & OUT) && i < input->count; i++)
            input->values[i] = passed ? pass(whole->dtype, passed->values[i]) : given[i];
    }
    trial_solve(trial);
    whole->bad_index |= trial->bad_index && is_needed(whole, part, trial);

    for (int operand = 0; operand < trial->count; operand++) {
        char name[NAME_BYTES];
        name_of(name, part, operand);
        const struct array *output = &trial->arrays[operand];
        real *result = output->rule->traits & OUT ? trial_values(whole, name) : NULL;
        bool adds = passed_on(composition, name);
        for (int64_t i = 0; result && i < output->count; i++)
            result[i] =
                adds ? total_of((real[]){result[i], output->values[i]}, 1, 2) : output->values[i];
    }
    composition->count++;
}

void compose_parts(struct trial *whole)
{
    struct composition composition = {whole};
    for (int i = 0; i < MOST_PARTS && whole->rule->parts[i].contract; i++)
        solve_part(&composition, &whole->rule->parts[i]);
    for (int i = 0; i < composition.count; i++)
        trial_free(&composition.parts[i]);
}
