#include "ops/shapes.h"

#include "ops/operand.h"

#include <stdio.h>
#include <string.h>

static bool has_leading(const struct operand_rule *rule)
{
    return rule->shape[0] == '.';
}

static const char *letters_of(const struct operand_rule *rule)
{
    return rule->shape + has_leading(rule);
}

/* Such as "[..., K]". */
static struct shape_text pattern_text(const struct operand_rule *rule)
{
    struct shape_text out = {"["};
    size_t used = 1;
    for (const char *at = rule->shape; *at; at++)
        used += snprintf(out.text + used, sizeof out.text - used, "%s%s%c",
                         at == rule->shape ? "" : ", ", *at == '.' ? ".." : "", *at);
    out.text[used] = ']';
    return out;
}

static sm86t_status refuse_mismatch(const struct shape_source *known, const struct operand *operand,
                                    const struct operand_rule *rule, const char *what)
{
    return failure(SM86T_ERROR_INVALID,
                   "%s is %s and %s is %s, but as %s and %s they must agree on %s",
                   known->rule->name, shape_text(known->operand->shape, known->operand->rank).text,
                   rule->name, shape_text(operand->shape, operand->rank).text,
                   pattern_text(known->rule).text, pattern_text(rule).text, what);
}

static sm86t_status bind_leading(struct shapes *shapes, const struct operand *operand,
                                 const struct operand_rule *rule, int count)
{
    struct shape_source *known = &shapes->leading;
    if (!known->operand)
        *known = (struct shape_source){operand, rule, count};
    if (known->dimension == count &&
        memcmp(known->operand->shape, operand->shape, count * sizeof operand->shape[0]) == 0)
        return SM86T_OK;
    shapes->stray_rows = operand;
    bool is_whole_shape = !*letters_of(rule) && !*letters_of(known->rule);
    return refuse_mismatch(known, operand, rule, is_whole_shape ? "their shape" : "their rows");
}

sm86t_status shapes_bind(struct shapes *shapes, const struct operand *operand,
                         const struct operand_rule *rule)
{
    if (!*rule->shape) {
        REQUIRE(operand_elements(operand) == 1, "%s is %s, and must be a scalar", rule->name,
                shape_text(operand->shape, operand->rank).text);
        return SM86T_OK;
    }
    const char *letters = letters_of(rule);
    int leading = operand->rank - (int)strlen(letters);
    REQUIRE(has_leading(rule) ? leading >= 0 : leading == 0,
            "%s is %s, which is the wrong rank for %s", rule->name,
            shape_text(operand->shape, operand->rank).text, pattern_text(rule).text);
    if (has_leading(rule))
        TRY(bind_leading(shapes, operand, rule, leading));

    for (int i = leading; i < operand->rank; i++) {
        char letter = letters[i - leading];
        struct shape_source *known = &shapes->letters[letter - 'A'];
        if ((rule->flags & OPERAND_BROADCASTS) && operand->shape[i] == 1)
            continue;
        if (!known->operand)
            *known = (struct shape_source){operand, rule, i};
        if (shapes_size(shapes, letter) != operand->shape[i])
            return refuse_mismatch(known, operand, rule, (char[]){letter, '\0'});
    }
    return SM86T_OK;
}

sm86t_status shapes_infer(const struct shapes *shapes, const struct operand_rule *rule,
                          sm86t_tensor *tensor)
{
    const char *letters = letters_of(rule);
    int leading = has_leading(rule) ? shapes->leading.dimension : 0;
    int rank = leading + (int)strlen(letters);
    REQUIRE(rank <= SM86T_MAX_RANK, "%s would have rank %d, and the most is %d", rule->name, rank,
            SM86T_MAX_RANK);
    tensor->rank = rank;
    for (int i = 0; i < rank; i++)
        tensor->shape[i] = i < leading ? shapes->leading.operand->shape[i]
                                       : shapes_size(shapes, letters[i - leading]);
    return SM86T_OK;
}

int64_t shapes_size(const struct shapes *shapes, char letter)
{
    if (!letter)
        return 0;
    if (letter == '.')
        return shape_elements(shapes->leading.operand->shape, shapes->leading.dimension);
    const struct shape_source *known = &shapes->letters[letter - 'A'];
    return known->operand->shape[known->dimension];
}

sm86t_status shapes_bind_inputs(const struct op_problem *problem)
{
    struct shapes shapes = {0};
    for (int i = 0; i < OP_MAX_INPUTS; i++) {
        if (operand_present(&problem->inputs[i]))
            TRY(shapes_bind(&shapes, &problem->inputs[i], &problem->contract->inputs[i]));
    }
    return SM86T_OK;
}

static bool has_shape(const struct operand *operand, const int64_t *shape, int rank)
{
    return operand->rank == rank && memcmp(operand->shape, shape, rank * sizeof *shape) == 0;
}

sm86t_status shapes_require(const struct operand *output, const char *name,
                            const sm86t_tensor *ruled)
{
    REQUIRE(ruled->rank ? has_shape(output, ruled->shape, (int)ruled->rank)
                        : operand_elements(output) == 1,
            "%s is %s, but the inputs give it the shape %s", name,
            shape_text(output->shape, output->rank).text,
            shape_text(ruled->shape, (int)ruled->rank).text);
    return SM86T_OK;
}

bool shapes_are_equal(const struct operand *a, const struct operand *b)
{
    return has_shape(a, b->shape, b->rank);
}

void shapes_take(sm86t_tensor *tensor, const struct operand *operand)
{
    tensor->rank = operand->rank;
    memcpy(tensor->shape, operand->shape, sizeof tensor->shape);
}

sm86t_status shapes_refuse(const struct op_problem *problem, int first, int second,
                           const char *rule)
{
    const struct operand_rule *rules = problem->contract->inputs;
    const struct operand *a = &problem->inputs[first];
    const struct operand *b = &problem->inputs[second];
    return failure(SM86T_ERROR_INVALID, "%s is %s and %s is %s, but %s", rules[first].name,
                   shape_text(a->shape, a->rank).text, rules[second].name,
                   shape_text(b->shape, b->rank).text, rule);
}

void shapes_set_rows_first(sm86t_extents *extents, const int64_t *shape, int rank)
{
    extents->rows = rank ? shape[0] : 1;
    extents->width = shape_elements(shape + 1, rank - 1);
}
