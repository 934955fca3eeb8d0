#include "graph/parts.h"

#include <stdio.h>
#include <string.h>

int parts_count(const struct op_contract *fused)
{
    int count = 0;
    while (count < OP_MAX_PARTS && fused->parts[count].contracts)
        count++;
    return count;
}

/* Takes the first word off a list. False if there is none. */
static bool next_word(const char **list, char word[PARTS_NAME_BYTES])
{
    size_t length = strcspn(*list, " ");
    snprintf(word, PARTS_NAME_BYTES, "%.*s", (int)length, *list);
    *list += length + strspn(*list + length, " ");
    return length > 0;
}

static bool has_word(const char *list, const char *wanted)
{
    for (char word[PARTS_NAME_BYTES]; next_word(&list, word);) {
        if (strcmp(word, wanted) == 0)
            return true;
    }
    return false;
}

static int binding_index(const struct match *match, const char *name)
{
    int index = 0;
    while (index < match->binding_count && strcmp(match->bindings[index].name, name) != 0)
        index++;
    return index;
}

/* Each name must be the view that it was before. An operand with no name must be left out. */
static bool bind_names(const sm86t_graph *graph, struct match *match, const char *names,
                       const sm86t_value *values, int count, bool written)
{
    for (int i = 0; i < count; i++) {
        char name[PARTS_NAME_BYTES];
        if (!next_word(&names, name)) {
            if (values[i])
                return false;
            continue;
        }
        struct binding *binding = &match->bindings[binding_index(match, name)];
        if (binding == &match->bindings[match->binding_count]) {
            match->binding_count++;
            *binding = (struct binding){.value = values[i]};
            memcpy(binding->name, name, sizeof name);
        }
        if (!values_are_same_view(&graph->values[binding->value], &graph->values[values[i]]))
            return false;
        *(written ? &binding->writers : &binding->readers) |= 1U << match->count;
    }
    return true;
}

bool match_extend(const sm86t_graph *graph, struct match *match, size_t index)
{
    const struct node *node = &graph->nodes[index];
    const struct op_contract *contract = node->contract;
    const struct op_part *part = &match->fused->parts[match->count];
    if (!contract || (match->count == 0 && !(contract->providers & match->fused->fused_by)) ||
        !has_word(part->contracts, contract->name) ||
        !bind_names(graph, match, part->inputs, node->inputs, OP_MAX_INPUTS, false) ||
        !bind_names(graph, match, part->outputs, node->outputs, OP_MAX_OUTPUTS, true) ||
        !attributes_copy(&match->attributes, &node->attributes, contract->attributes,
                         match->attribute_groups))
        return false;
    match->attribute_groups |= contract->attributes;
    if (contract->activation && (match->fused->attributes & ATTRIBUTE_ACTIVATION))
        match->attributes.activation = contract->activation;
    match->members[match->count++] = index;
    return true;
}

static sm86t_value bound_value(const struct match *match, const char *name)
{
    int index = binding_index(match, name);
    return index < match->binding_count ? match->bindings[index].value : 0;
}

/* The earliest part to write a value decides whether what was there is kept. */
static bool accumulates(const sm86t_graph *graph, const struct match *match, sm86t_value value)
{
    size_t earliest = graph->node_count;
    bool result = false;
    for (int part = 0; value && part < match->count; part++) {
        const struct node *node = &graph->nodes[match->members[part]];
        int output = node_output_in(graph, node, graph->values[value].storage);
        if (output >= 0 && match->members[part] < earliest) {
            earliest = match->members[part];
            result = node->accumulate >> output & 1;
        }
    }
    return result;
}

struct node match_node(const sm86t_graph *graph, const struct match *match)
{
    const struct op_contract *fused = match->fused;
    struct node node = {
        .contract = fused,
        .attributes = match->attributes,
        .in_backward = graph->nodes[match->members[0]].in_backward,
    };
    node.attributes.size = sizeof node.attributes;
    for (int i = 0; i < contract_input_count(fused); i++)
        node.inputs[i] = bound_value(match, fused->inputs[i].name);
    for (int i = 0; i < contract_output_count(fused); i++) {
        node.outputs[i] = bound_value(match, fused->outputs[i].name);
        node.accumulate |= (uint32_t)accumulates(graph, match, node.outputs[i]) << i;
    }
    return node;
}

static void look_up(const struct node *fused, const char *names, sm86t_value *values)
{
    for (char name[PARTS_NAME_BYTES]; next_word(&names, name); values++) {
        int input = contract_input_named(fused->contract, name);
        int output = contract_output_named(fused->contract, name);
        *values = input >= 0 ? fused->inputs[input] : fused->outputs[output];
    }
}

static bool suits(const struct op_contract *contract, const struct node *part, uint32_t activation)
{
    for (int i = 0; i < contract_input_count(contract); i++) {
        if (!part->inputs[i] && !(contract->inputs[i].flags & OPERAND_OPTIONAL))
            return false;
    }
    return !contract->activation || contract->activation == activation;
}

sm86t_status parts_record(sm86t_graph *graph, const struct node *fused)
{
    for (int i = 0; i < parts_count(fused->contract); i++) {
        const struct op_part *part = &fused->contract->parts[i];
        struct node node = {0};
        look_up(fused, part->inputs, node.inputs);
        look_up(fused, part->outputs, node.outputs);
        const char *choices = part->contracts;
        do {
            char name[PARTS_NAME_BYTES];
            next_word(&choices, name);
            TRY(contract_find(&node.contract, name));
        } while (!suits(node.contract, &node, fused->attributes.activation));
        attributes_copy(&node.attributes, &fused->attributes, node.contract->attributes, 0);
        TRY(graph_add_node(graph, &node));
    }
    return SM86T_OK;
}
