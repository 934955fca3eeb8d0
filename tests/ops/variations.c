/* Lists every way that the contract lets a caller vary an op: each alone, and seeded mixtures. */
#include "ops/variations.h"

#include "ops/devices.h"

#include <stdio.h>
#include <string.h>

enum {
    ALIGNED_PADDING = 8, /* elements: rows stay aligned to 16 bytes in every type */
    ODD_PADDING = 3,
    SPARE_ROWS = 37,
    MIXTURES = 2,
    SWEEP_MIXTURES = 4
};

/* The operands that each variation can apply to. */
struct choices {
    const struct op_rule *rule;
    const char *prefix;
    struct variation all;
    uint32_t outputs;
};

static struct choices choices_of(const struct op_rule *rule, const struct op_case *declared)
{
    struct choices choices = {rule, strcmp(rule->contract, declared->contract) ? "backward-" : ""};
    struct variation *all = &choices.all;
    struct trial trial;
    struct op_case empty = *declared;
    memset(empty.sizes, 0, sizeof empty.sizes);
    trial_draw(&trial, rule, &empty, SM86T_F32, NULL);
    for (int i = 0; i < trial.count; i++) {
        const struct array *array = &trial.arrays[i];
        unsigned traits = array->rule->traits;
        enum element_kind kind = array->rule->kind;
        uint32_t bit = (uint32_t)array->present << i;
        choices.outputs |= traits & OUT ? bit : 0;
        all->skipped |= traits & OUT && traits & OPTIONAL ? bit : 0;
        all->accumulated |= traits & ADDS ? bit : 0;
        all->retyped |= kind == ANY_FLOAT || kind == ANY_INDEX || kind == ANY_HALF ? bit : 0;
        all->misaligned |= bit;
        bool is_dense = kind == ANY_INDEX || kind == ONLY_F32; /* as are statistics and angles */
        all->padded |= array->rank > 1 && !is_dense ? bit : 0;
        all->permuted |= array->rank == ARRAY_RANK ? bit : 0;
        /* With three dimensions, repeating the first would leave the rows unevenly spaced. */
        all->repeated |=
            (array->rank == 2 || array->rank == ARRAY_RANK) && i == 0 && kind != ANY_INDEX ? bit
                                                                                           : 0;
        bool is_as_ruled =
            array->letters == array->rule->shape && array->dtype == trial_plain_dtype(&trial, kind);
        all->in_place |= traits & IN_PLACE && is_as_ruled ? bit : 0;
        all->spare_rows |= array->rank > 0;
        all->split_rows |= array->letters[0] == 'R';
    }
    if (all->skipped == choices.outputs && __builtin_popcount(all->skipped) == 1)
        all->skipped = 0;
    trial_free(&trial);
    return choices;
}

static void add(struct variations *out, const struct choices *choices, const char *name,
                const char *detail, struct variation variation)
{
    assert_true(out->count < MOST_VARIATIONS);
    snprintf(variation.name, sizeof variation.name, "%s%s%s", choices->prefix, name, detail);
    out->list[out->count++] = variation;
}

#define ADD(name, detail, ...) add(out, choices, name, detail, (struct variation){__VA_ARGS__})

static void add_for_operand(struct variations *out, const struct choices *choices, int operand)
{
    const struct variation *all = &choices->all;
    const char *name = choices->rule->operands[operand].name;
    uint32_t bit = 1U << operand;
    if (all->skipped & bit)
        ADD("skipped-", name, .skipped = bit);
    if (all->retyped & bit)
        ADD("retyped-", name, .retyped = bit);
    if (all->misaligned & bit)
        ADD("misaligned-", name, .misaligned = bit);
    if (all->repeated & bit)
        ADD("repeated-", name, .repeated = bit);
    for (int input = 0; all->in_place & choices->outputs & bit && input < operand; input++) {
        char pair[32];
        snprintf(pair, sizeof pair, "%s-%s", name, choices->rule->operands[input].name);
        if (has(all->in_place & ~choices->outputs, input))
            ADD("in-place-", pair, .in_place = bit | 1U << input);
    }
}

static void add_each_alone(struct variations *out, const struct choices *choices, int64_t rows)
{
    const struct variation *all = &choices->all;
    if (all->accumulated) {
        ADD("accumulated", "", .accumulated = all->accumulated);
        ADD("no-rows-accumulated", "", .accumulated = all->accumulated, .no_rows = true);
    }
    if (all->padded) {
        ADD("padded", "", .padded = all->padded, .padding = ALIGNED_PADDING);
        ADD("padded-oddly", "", .padded = all->padded, .padding = ODD_PADDING);
    }
    if (all->permuted)
        ADD("permuted", "", .permuted = all->permuted);
    if (all->split_rows)
        ADD("split-rows", "", .split_rows = true);
    if (all->spare_rows)
        ADD("fewer-rows", "", .spare_rows = SPARE_ROWS);
    ADD("no-rows-planned", "", .no_rows = true);
    ADD("no-rows-run", "", .no_rows = true, .spare_rows = (int)rows);
    for (int i = 0; i < MOST_OPERANDS; i++)
        add_for_operand(out, choices, i);
}

static bool one_in(uint64_t *seed, int chances)
{
    return random_between(seed, 1, chances) == 1;
}

/* Empty but for one time in `chances`, so that the fast paths get their share. */
static uint32_t some_of(uint64_t *seed, uint32_t set, int chances)
{
    return one_in(seed, chances) ? (uint32_t)random_bits(seed) & set : 0;
}

static uint32_t one_of(uint64_t *seed, uint32_t set)
{
    for (int64_t passed = random_between(seed, 1, __builtin_popcount(set)); passed > 1; passed--)
        set &= set - 1;
    return set & -set;
}

static struct variation mixture(const struct choices *choices, uint64_t *seed)
{
    const struct variation *all = &choices->all;
    struct variation mixed = {0};
    mixed.skipped = some_of(seed, all->skipped, 3);
    if (mixed.skipped == choices->outputs)
        mixed.skipped = 0;
    mixed.accumulated = some_of(seed, all->accumulated & ~mixed.skipped, 1);
    mixed.retyped = some_of(seed, all->retyped, 2);
    mixed.misaligned = some_of(seed, all->misaligned, 4);
    mixed.padded = some_of(seed, all->padded, 2);
    mixed.padding = one_in(seed, 3) ? ODD_PADDING : ALIGNED_PADDING;
    mixed.permuted = some_of(seed, all->permuted, 2);
    mixed.repeated = some_of(seed, all->repeated, 6);
    mixed.spare_rows =
        one_in(seed, 3) && all->spare_rows ? (int)random_between(seed, 1, SPARE_ROWS) : 0;
    mixed.split_rows = all->split_rows && one_in(seed, 3);
    uint32_t inputs = all->in_place & ~choices->outputs & ~mixed.repeated;
    uint32_t outputs = all->in_place & choices->outputs & ~mixed.skipped & ~mixed.accumulated;
    if (inputs && outputs && one_in(seed, 2)) {
        mixed.in_place = one_of(seed, inputs);
        mixed.in_place |= one_of(seed, outputs);
        mixed.retyped &= ~mixed.in_place;
    }
    mixed.to_last_type = one_in(seed, 3);
    return mixed;
}

void variations_list(struct variations *out, const struct op_rule *rule,
                     const struct op_case *declared, sm86t_dtype dtype)
{
    const struct choices *choices = (struct choices[]){choices_of(rule, declared)};
    out->count = 0;
    ADD("plain", "", .run_twice = true);
    if (declared->effort == THOROUGH || (sweep_factor() > 1 && declared->effort != LARGE))
        add_each_alone(out, choices, declared->sizes[0]);

    uint64_t seed = seed_of(seed_of(dtype, rule->contract), declared->note);
    for (int i = 0; i < MOST_SIZES; i++)
        seed = random_bits(&seed) + (uint64_t)declared->sizes[i];
    int mixtures = declared->effort == LARGE ? 1 + sweep_factor()
                   : sweep_factor()          ? SWEEP_MIXTURES
                                             : MIXTURES;
    for (int i = 0; i < mixtures; i++)
        add(out, choices, "mixture-", (char[]){(char)('a' + i), 0}, mixture(choices, &seed));
}

void variation_explain(char *text, size_t room, const struct op_rule *rule,
                       const struct variation *variation)
{
    const struct {
        const char *name;
        uint32_t set;
    } sets[] = {
        {"skipped", variation->skipped},   {"accumulated", variation->accumulated},
        {"retyped", variation->retyped},   {"misaligned", variation->misaligned},
        {"padded", variation->padded},     {"permuted", variation->permuted},
        {"repeated", variation->repeated}, {"in place", variation->in_place},
    };
    FILE *stream = fmemopen(text, room, "w");
    for (int i = 0; i < LENGTH(sets); i++) {
        if (!sets[i].set)
            continue;
        fprintf(stream, "%s:", sets[i].name);
        for (int operand = 0; operand < MOST_OPERANDS; operand++) {
            if (has(sets[i].set, operand))
                fprintf(stream, " %s", rule->operands[operand].name);
        }
        fputs("; ", stream);
    }
    if (variation->padded)
        fprintf(stream, "padding: %d; ", variation->padding);
    if (variation->retyped && variation->to_last_type)
        fputs("to the last other type; ", stream);
    fprintf(stream, "spare rows: %d%s", variation->spare_rows,
            variation->split_rows ? "; split rows" : "");
    fclose(stream);
}
