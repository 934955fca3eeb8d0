/* Makes the contracts of an application's op, and keeps them. */
#include "base/fork.h"
#include "base/lock.h"
#include "base/memory.h"
#include "base/sized.h"
#include "ops/custom/custom.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define SEPARATORS " ,"

enum {
    CUSTOM_ATTRIBUTES = ATTRIBUTE_EPSILON | ATTRIBUTE_SCALE | ATTRIBUTE_VALUE | ATTRIBUTE_AXES
};

/* The list only grows, so it is read without a lock. */
static const struct custom_op *_Atomic registered;

const struct op_contract *custom_find(const char *name)
{
    for (const struct custom_op *op = atomic_load(&registered); op; op = op->next) {
        if (strcmp(op->name, name) == 0)
            return &op->forward;
        if (op->forward.backward && strcmp(op->backward_name, name) == 0)
            return &op->backward;
    }
    return NULL;
}

static const char *operand_name(const struct custom_op *op, int index)
{
    return op->gradient_names[index] + strlen(GRADIENT_PREFIX);
}

/* Adds to the `*count` operands that have names. */
static sm86t_status read_names(struct custom_op *op, const char *list, const char *what, int *count)
{
    REQUIRE(list && list[strspn(list, SEPARATORS)], "it needs the names of its %s", what);
    for (const char *at = list; *(at += strspn(at, SEPARATORS)); ++*count) {
        int length = (int)strcspn(at, SEPARATORS);
        REQUIRE(length < CUSTOM_OPERAND_NAME_BYTES, "the name %.*s must be shorter than %d bytes",
                length, at, CUSTOM_OPERAND_NAME_BYTES);
        REQUIRE(*count < OP_MAX_INPUTS, "it has more than %d operands", OP_MAX_INPUTS);
        snprintf(op->gradient_names[*count], sizeof op->gradient_names[0], GRADIENT_PREFIX "%.*s",
                 length, at);
        const char *name = operand_name(op, *count);
        REQUIRE(!contract_differentiated_name(name), "the name %s is kept for a gradient", name);
        for (int earlier = 0; earlier < *count; earlier++)
            REQUIRE(strcmp(operand_name(op, earlier), name) != 0, "two operands are named %s",
                    name);
        at += length;
    }
    return SM86T_OK;
}

static struct operand_rule dense(const char *name, uint32_t types, uint32_t flags)
{
    return (struct operand_rule){name, "", types, flags, LAYOUT_DENSE};
}

static sm86t_status make_contracts(struct custom_op *op)
{
    const sm86t_custom_op *given = &op->callbacks;
    int inputs = 0;
    TRY(read_names(op, given->inputs, "inputs", &inputs));
    int operands = inputs;
    TRY(read_names(op, given->outputs, "outputs", &operands));
    int outputs = operands - inputs;
    REQUIRE(operands + outputs <= OP_MAX_INPUTS,
            "it has %d inputs and %d outputs, but the inputs and twice the outputs may come to at "
            "most %d",
            inputs, outputs, OP_MAX_INPUTS);

    struct op_contract shared = {
        .version = given->version ? given->version : 1,
        .op_type = "custom",
        .attributes = CUSTOM_ATTRIBUTES,
        .shape_rule = custom_shape_rule,
        .custom = op,
    };
    op->forward = shared;
    op->forward.name = op->name;
    op->forward.backward = given->backward ? &op->backward : NULL;
    op->backward = shared;
    op->backward.name = op->backward_name;
    op->backward.is_backward = true;
    for (int i = 0; i < operands; i++) {
        struct operand_rule rule = dense(operand_name(op, i), TYPE_ANY, 0);
        struct operand_rule gradient = dense(op->gradient_names[i], TYPE_FLOAT, OPERAND_OPTIONAL);
        op->backward.inputs[i] = rule;
        if (i < inputs) {
            op->forward.inputs[i] = rule;
            op->backward.outputs[i] = gradient;
        } else {
            op->forward.outputs[i - inputs] = rule;
            op->backward.inputs[i + outputs] = gradient;
        }
    }
    return SM86T_OK;
}

static sm86t_status add(struct custom_op *op)
{
    REQUIRE(op->callbacks.forward, "its forward callback is NULL");
    REQUIRE(!contract_named(op->name), "there is an op of that name already");
    REQUIRE(!op->callbacks.backward || !contract_named(op->backward_name),
            "there is an op named %s already", op->backward_name);
    TRY(make_contracts(op));
    op->next = atomic_load(&registered);
    atomic_store(&registered, op);
    return SM86T_OK;
}

sm86t_status sm86t_custom_register(const sm86t_custom_op *op)
{
    sm86t_custom_op given;
    TRY(sized_check(op, "op"));
    TRY(SIZED_READ(given, op));
    REQUIRE(given.contract && *given.contract && strlen(given.contract) < CUSTOM_NAME_BYTES,
            "an op's contract must be a name of 1 to %d bytes", CUSTOM_NAME_BYTES - 1);
    struct custom_op *ours = MEMORY_NEW(struct custom_op, 1);
    if (!ours)
        return failure_out_of_memory();
    ours->callbacks = given;
    snprintf(ours->name, sizeof ours->name, "%s", given.contract);
    snprintf(ours->backward_name, sizeof ours->backward_name, "%s_backward", given.contract);

    lock_acquire(fork_safe_lock());
    sm86t_status status = add(ours);
    lock_release(fork_safe_lock());
    if (status == SM86T_OK)
        return SM86T_OK;
    memory_free(ours);
    return failure_within(status, "%s", given.contract);
}
