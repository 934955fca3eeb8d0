/* The catalogue: each contract's samples, in each float type, forward and backward, and then the
 * ops of the ledger's obligations. */
#include "ops/catalogue.h"

#include "base/numbers.h"
#include "ops/ledger/obligations.h"
#include "ops/operand.h"
#include "ops/plan.h"

#include <stdlib.h>
#include <string.h>

static const sm86t_dtype float_types[] = {SM86T_F32, SM86T_BF16, SM86T_F16};

struct entry {
    const struct op_contract *contract;
    const struct op_sample *sample;
    sm86t_dtype float_type;
    struct halvings halvings;
    bool keeps_width; /* because an obligation's name says it */
};

/* Each counts its entries, and gives the one at `wanted` on the way. */
static uint32_t list_samples(uint32_t wanted, struct entry *out)
{
    uint32_t count = 0;
    for (uint32_t row = 0; row < contract_count(); row++) {
        const struct op_contract *forward = contract_at(row);
        uint32_t ways = COUNT_OF(float_types) * (forward->backward ? 2 : 1);
        for (const struct op_sample *sample = forward->samples;
             forward->plan_gpu && sample && sample->operands; sample++) {
            for (uint32_t way = 0; way < ways; way++) {
                if (count++ == wanted)
                    *out = (struct entry){way < COUNT_OF(float_types) ? forward : forward->backward,
                                          sample, float_types[way % COUNT_OF(float_types)]};
            }
        }
    }
    return count;
}

static uint32_t list_entries(uint32_t wanted, struct entry *out)
{
    uint32_t count = list_samples(wanted, out);
    for (const struct obligation *row = obligations; row < obligations + OBLIGATION_COUNT; row++) {
        for (uint32_t op = 0; op < obligation_op_count(row); op++) {
            if (count++ != wanted)
                continue;
            *out = (struct entry){NULL, &row->sample, row->float_type, .keeps_width = true};
            contract_find(&out->contract, row->contracts[op]);
        }
    }
    return count;
}

uint32_t catalogue_first_obligation(void)
{
    struct entry unused;
    return list_samples(UINT32_MAX, &unused);
}

/* What follows `before`, `name` and `after` in the word that starts so; NULL if none does. */
static const char *find_word(const char *words, const char *before, const char *name,
                             const char *after)
{
    const char *parts[] = {before, name, after};
    for (; *words; words += strcspn(words, " "), words += strspn(words, " ")) {
        const char *at = words;
        size_t matched = 0;
        while (matched < COUNT_OF(parts) &&
               strncmp(at, parts[matched], strlen(parts[matched])) == 0)
            at += strlen(parts[matched++]);
        if (matched == COUNT_OF(parts) && (*after || *at == ' ' || !*at))
            return at;
    }
    return NULL;
}

static sm86t_dtype type_of(const struct entry *entry, const struct operand_rule *rule)
{
    const char *named = find_word(entry->sample->operands, "", rule->name, ":");
    for (sm86t_dtype dtype = SM86T_F32; named && sm86t_dtype_name(dtype); dtype++) {
        if (strncmp(named, sm86t_dtype_name(dtype), strlen(sm86t_dtype_name(dtype))) == 0)
            return dtype;
    }
    if (rule->types & TYPE_BIT(entry->float_type))
        return entry->float_type;
    return (sm86t_dtype)__builtin_ctz(rule->types);
}

static sm86t_tensor tensor_of(const struct entry *entry, const struct operand_rule *rule)
{
    const char *words = entry->sample->operands;
    sm86t_tensor tensor = {.size = sizeof tensor, .dtype = type_of(entry, rule)};
    const char *owner = contract_differentiated_name(rule->name);
    const char *whole = find_word(words, "", owner ? owner : rule->name, "=");
    for (const char *letter = whole ? "." : rule->shape; *letter; letter++) {
        const char *size = whole ? whole : find_word(words, "", (char[]){*letter, '\0'}, "=");
        int halvings = entry->halvings.of[*letter == '.' ? CATALOGUE_LETTERS - 1 : *letter - 'A'];
        /* "." may be several dimensions, as in ".=8x128". */
        for (char *end; size; size = *end == 'x' ? end + 1 : NULL)
            tensor.shape[tensor.rank++] = max_i64(1, strtoll(size, &end, 10) >> halvings);
    }
    if (find_word(words, "~", rule->name, ""))
        tensor.data = (void *)(uintptr_t)sm86t_dtype_bytes(tensor.dtype);
    if (find_word(words, "_", rule->name, "")) {
        int64_t padded[SM86T_MAX_RANK];
        memcpy(padded, tensor.shape, sizeof padded);
        padded[tensor.rank - 1] += OP_VECTOR_BYTES / sm86t_dtype_bytes(tensor.dtype);
        shape_dense_strides(tensor.strides, padded, (int)tensor.rank);
        tensor.flags = SM86T_TENSOR_STRIDED;
    }
    return tensor;
}

static sm86t_status check_entry(struct op_request *out, const struct entry *entry)
{
    const struct op_contract *contract = entry->contract;
    const char *words = entry->sample->operands;
    sm86t_tensor inputs[OP_MAX_INPUTS];
    sm86t_tensor outputs[OP_MAX_OUTPUTS];
    const sm86t_tensor *input_list[OP_MAX_INPUTS] = {0};
    const sm86t_tensor *output_list[OP_MAX_OUTPUTS] = {0};
    sm86t_attributes attributes = entry->sample->attributes;
    attributes.size = sizeof attributes;
    sm86t_op op = {
        .size = sizeof op,
        .contract = contract->name,
        .input_count = contract_input_count(contract),
        .output_count = contract_output_count(contract),
        .inputs = input_list,
        .outputs = output_list,
        .attributes = &attributes,
    };
    for (uint32_t i = 0; i < op.input_count; i++) {
        const struct operand_rule *rule = &contract->inputs[i];
        inputs[i] = tensor_of(entry, rule);
        if (!(rule->flags & OPERAND_OPTIONAL) || find_word(words, "", rule->name, ":"))
            input_list[i] = &inputs[i];
    }
    for (uint32_t i = 0; i < op.output_count; i++) {
        const struct operand_rule *rule = &contract->outputs[i];
        outputs[i] = tensor_of(entry, rule);
        if (!find_word(words, "-", rule->name, ""))
            output_list[i] = &outputs[i];
        if (find_word(words, "+", rule->name, ""))
            op.accumulate |= 1U << i;
    }
    return op_check(out, &op, NULL);
}

uint32_t sm86t_catalogue_count(void)
{
    struct entry unused;
    return list_entries(UINT32_MAX, &unused);
}

static sm86t_status find_entry(struct entry *entry, uint32_t index)
{
    *entry = (struct entry){0};
    uint32_t count = list_entries(index, entry);
    REQUIRE(index < count, "there is no entry %u: the catalogue has %u", index, count);
    return entry->contract ? SM86T_OK : SM86T_ERROR_INTERNAL; /* with contract_find's message */
}

sm86t_status catalogue_request(struct op_request *out, uint32_t index,
                               const struct halvings *halvings)
{
    struct entry entry;
    TRY(find_entry(&entry, index));
    entry.halvings = *halvings;
    char width = entry.contract->extents.width;
    if (entry.keeps_width && width >= 'A')
        entry.halvings.of[width - 'A'] = 0;
    return check_entry(out, &entry);
}

sm86t_status sm86t_catalogue_contract(uint32_t index, const char **contract)
{
    struct entry entry;
    REQUIRE(contract, "contract is NULL");
    TRY(find_entry(&entry, index));
    *contract = entry.contract->name;
    return SM86T_OK;
}

sm86t_status sm86t_catalogue_plan(sm86t_plan **out, uint32_t index)
{
    struct op_request request;
    REQUIRE(out, "out is NULL");
    *out = NULL;
    TRY(catalogue_request(&request, index, &(struct halvings){0}));
    return plan_create_for(NULL, NULL, out, &request);
}
