/* Reading a contract: its operands by name, its signature, and its public form. */
#include "ops/contract.h"

#include "base/sha256.h"
#include "base/sized.h"

#include <stdio.h>
#include <string.h>

static int count_rules(const struct operand_rule *rules, int most)
{
    int count = 0;
    while (count < most && rules[count].name)
        count++;
    return count;
}

static int find_rule(const struct operand_rule *rules, int count, const char *name)
{
    for (int i = 0; name && i < count; i++) {
        if (strcmp(rules[i].name, name) == 0)
            return i;
    }
    return -1;
}

int contract_input_count(const struct op_contract *contract)
{
    return count_rules(contract->inputs, OP_MAX_INPUTS);
}

int contract_output_count(const struct op_contract *contract)
{
    return count_rules(contract->outputs, OP_MAX_OUTPUTS);
}

int contract_input_named(const struct op_contract *contract, const char *name)
{
    return find_rule(contract->inputs, contract_input_count(contract), name);
}

int contract_output_named(const struct op_contract *contract, const char *name)
{
    return find_rule(contract->outputs, contract_output_count(contract), name);
}

const char *contract_differentiated_name(const char *name)
{
    size_t prefix = strlen(GRADIENT_PREFIX);
    return strncmp(name, GRADIENT_PREFIX, prefix) == 0 ? name + prefix : NULL;
}

bool contract_follows_rows(const struct op_contract *contract, const struct operand_rule *rule)
{
    return rule->shape[0] == (contract->extents.rows == '*' ? '.' : contract->extents.rows);
}

sm86t_status contract_require_width(struct op_problem *problem)
{
    REQUIRE(problem->extents.width > 0, "the last dimension is 0, and must be at least 1");
    return SM86T_OK;
}

static void append_operands(char *text, size_t room, const struct operand_rule *rules, int count)
{
    for (int i = 0; i < count; i++) {
        size_t used = strlen(text);
        uint32_t flags = rules[i].flags;
        snprintf(text + used, room - used, "%s%s%s%s%s", i ? ", " : "", rules[i].name,
                 flags & OPERAND_OPTIONAL ? "?" : "", flags & OPERAND_ACCUMULATES ? "+" : "",
                 flags & OPERAND_UPDATED ? "!" : "");
    }
}

/* Types are left out, so that accepting another one does not change a contract's hash. */
static void write_signature(char *text, size_t room, const struct op_contract *contract)
{
    snprintf(text, room, "%s/%u(", contract->name, contract->version);
    append_operands(text, room, contract->inputs, contract_input_count(contract));
    strncat(text, ") -> (", room - strlen(text) - 1);
    append_operands(text, room, contract->outputs, contract_output_count(contract));
    strncat(text, ")", room - strlen(text) - 1);
}

static sm86t_status describe(const struct op_contract *contract, sm86t_role *role)
{
    sm86t_role row = {
        .version = contract->version,
        .contract = contract->name,
        .op_type = contract->op_type,
        .epilogue = contract->epilogue ? contract->epilogue : "none",
        .epilogue_input = contract_input_named(contract, contract->epilogue),
        .input_count = contract_input_count(contract),
        .output_count = contract_output_count(contract),
        .providers = contract->providers,
        .backward = contract->backward ? contract->backward->name : NULL,
    };
    write_signature(row.signature, sizeof row.signature, contract);
    row.signature_hash = sha256_prefix_of(row.signature, strlen(row.signature));
    return SIZED_WRITE(role, row);
}

uint32_t sm86t_role_count(void)
{
    return contract_count();
}

sm86t_status sm86t_role_at(uint32_t index, sm86t_role *role)
{
    REQUIRE(index < contract_count(), "there is no row %u: the role table has %u", index,
            contract_count());
    return describe(contract_at(index), role);
}

sm86t_status sm86t_role_find(const char *contract, sm86t_role *role)
{
    const struct op_contract *found;
    TRY(contract_find(&found, contract));
    return describe(found, role);
}
