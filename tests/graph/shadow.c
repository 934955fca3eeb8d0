/* A second, plain implementation of graphs, over the op references. */
#include "graph/shadow.h"

#include "graph/fixtures.h"
#include "ops/elements.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct shadow *shadow_create(sm86t_dtype dtype)
{
    struct shadow *shadow = calloc(1, sizeof *shadow);
    shadow->dtype = dtype;
    assert_ok(sm86t_store_create(&shadow->store, this_device->handle, NULL));
    assert_ok(sm86t_graph_create(&shadow->graph, shadow->store));
    return shadow;
}

void shadow_free(struct shadow *shadow)
{
    sm86t_store_free(shadow->store);
    sm86t_graph_free(shadow->graph);
    free(shadow);
}

static struct view *add_view(struct shadow *shadow, struct storage *storage, struct shape shape)
{
    sm86t_tensor tensor = tensor_shaped(storage->dtype, shape);
    assert_true(shadow->view_count < MOST_VIEWS && tensor_count(&tensor) <= MOST_ELEMENTS);
    struct view *view = &shadow->views[shadow->view_count++];
    *view = (struct view){.storage = storage, shape, (int)tensor_count(&tensor)};
    return view;
}

static struct view *add_storage(struct shadow *shadow, enum origin origin, sm86t_dtype dtype,
                                struct shape shape)
{
    assert_true(shadow->storage_count < MOST_STORAGES);
    struct storage *storage = &shadow->storages[shadow->storage_count];
    *storage = (struct storage){origin, dtype};
    snprintf(storage->name, sizeof storage->name, "s%d", shadow->storage_count++);
    storage->whole = add_view(shadow, storage, shape);
    for (int i = 0; i < storage->whole->count; i++)
        storage->whole->elements[i] = i;
    return storage->whole;
}

struct view *shadow_leaf(struct shadow *shadow, enum origin origin, sm86t_dtype dtype,
                         struct shape shape, const double *values)
{
    struct view *view = add_storage(shadow, origin, dtype, shape);
    sm86t_tensor tensor = tensor_shaped(dtype, shape);
    if (origin == FROM_INPUT) {
        assert_ok(sm86t_graph_input(shadow->graph, &view->value, &tensor));
    } else if (origin == FROM_CONSTANT) {
        int64_t bytes[MOST_ELEMENTS];
        for (int i = 0; i < view->count; i++) {
            element_put(bytes, dtype, i, values[i]);
            view->storage->values[i] = exact(round_to(dtype, values[i]));
        }
        tensor.data = bytes;
        assert_ok(sm86t_graph_constant(shadow->graph, &view->value, &tensor));
    } else {
        sm86t_parameter parameter = {sizeof parameter, dtype, view->storage->name, shape.rank,
                                     origin == FROM_FROZEN ? SM86T_PARAMETER_FROZEN : 0};
        memcpy(parameter.shape, shape.sizes, sizeof parameter.shape);
        assert_ok(sm86t_store_add(shadow->store, &parameter));
        assert_ok(sm86t_graph_parameter(shadow->graph, &view->value, parameter.name));
    }
    return view;
}

struct view *shadow_reshape(struct shadow *shadow, const struct view *view, struct shape shape)
{
    sm86t_value value;
    assert_ok(sm86t_graph_reshape(shadow->graph, &value, view->value, shape.sizes, shape.rank));
    bool has_gaps = view->elements[view->count - 1] - view->elements[0] >= view->count;
    if (has_gaps && !(view_of(shadow->graph, value)->flags & SM86T_TENSOR_STRIDED))
        return NULL; /* it is a copy */
    struct view *reshaped = add_view(shadow, view->storage, shape);
    reshaped->value = value;
    memcpy(reshaped->elements, view->elements, sizeof view->elements);
    return reshaped;
}

struct view *shadow_slice(struct shadow *shadow, const struct view *view, uint32_t axis,
                          int64_t start, int64_t count)
{
    struct shape shape = view->shape;
    shape.sizes[axis] = count;
    struct view *slice = add_view(shadow, view->storage, shape);
    assert_ok(sm86t_graph_slice(shadow->graph, &slice->value, view->value, axis, start, count));
    int64_t inner = 1;
    for (uint32_t later = axis + 1; later < shape.rank; later++)
        inner *= shape.sizes[later];
    for (int i = 0, taken = 0; i < view->count; i++) {
        int64_t place = i / inner % view->shape.sizes[axis];
        if (place >= start && place < start + count)
            slice->elements[taken++] = view->elements[i];
    }
    return slice;
}

static int input_count(const struct trial *trial)
{
    int count = 0;
    while (!(trial->arrays[count].rule->traits & OUT))
        count++;
    return count;
}

void shadow_record(struct shadow *shadow, const struct trial *trial, struct view **operands)
{
    sm86t_value values[MOST_OPERANDS] = {0};
    int inputs = input_count(trial);
    for (int i = 0; i < inputs; i++)
        values[i] = operands[i] ? operands[i]->value : 0;
    assert_ok(sm86t_graph_op(shadow->graph, values + inputs, (uint32_t)(trial->count - inputs),
                             trial->rule->contract, values, (uint32_t)inputs,
                             &trial->declared.attributes));
    for (int i = inputs; i < trial->count; i++)
        operands[i]->value = values[i];
}

struct view *shadow_op(struct shadow *shadow, struct step step)
{
    struct trial trial;
    trial_draw(&trial, rule_named(step.declared.contract), &step.declared, shadow->dtype, NULL);
    int inputs = input_count(&trial);
    for (int i = inputs; i < trial.count; i++)
        step.operands[i] =
            add_storage(shadow, FROM_OP, trial.arrays[i].dtype, shape_of(&trial.arrays[i]));
    if (!shadow->on_host_only)
        shadow_record(shadow, &trial, step.operands);
    trial_free(&trial);
    assert_true(shadow->step_count < MOST_STEPS);
    shadow->steps[shadow->step_count++] = step;
    return step.operands[inputs];
}

/* The step's view for an operand of either direction. `d_NAME` gives that of NAME. */
static const struct view *view_named(const struct step *step, const char *name, bool *is_gradient)
{
    const struct op_rule *forward = rule_named(step->declared.contract);
    *is_gradient = strncmp(name, "d_", strlen("d_")) == 0;
    for (int i = 0; i < rule_operand_count(forward); i++) {
        if (strcmp(forward->operands[i].name, name + (*is_gradient ? strlen("d_") : 0)) == 0)
            return step->operands[i];
    }
    return NULL;
}

void shadow_add_gradient(const struct view *view, const real *contribution)
{
    for (int i = 0; i < view->count; i++) {
        real *gradient = &view->storage->gradient[view->elements[i]];
        sm86t_dtype dtype = view->storage->dtype;
        real terms[] = {*gradient, stored(dtype, contribution[i])};
        bool is_first = gradient->value == 0 && gradient->slack == 0;
        *gradient = is_first ? terms[1] : stored(dtype, total_of(terms, 1, LENGTH(terms)));
    }
}

static void evaluate(const struct shadow *shadow, const struct step *step,
                     const struct op_rule *rule)
{
    struct trial trial;
    bool is_gradient;
    trial_draw(&trial, rule, &step->declared, shadow->dtype, NULL);
    for (struct array *array = trial.arrays; array < trial.arrays + trial.count; array++) {
        const struct view *view = view_named(step, array->rule->name, &is_gradient);
        array->present = view != NULL;
        for (int i = 0; view && !(array->rule->traits & OUT) && i < view->count; i++)
            array->values[i] =
                (is_gradient ? view->storage->gradient : view->storage->values)[view->elements[i]];
    }
    trial_solve(&trial);
    for (struct array *array = trial.arrays; array < trial.arrays + trial.count; array++) {
        const struct view *view = view_named(step, array->rule->name, &is_gradient);
        if (!view || !(array->rule->traits & OUT))
            continue;
        if (is_gradient)
            shadow_add_gradient(view, array->values);
        for (int i = 0; !is_gradient && i < view->count; i++)
            view->storage->values[i] = stored(array->dtype, array->values[i]);
    }
    trial_free(&trial);
}

void shadow_forward(struct shadow *shadow)
{
    for (int i = 0; i < shadow->step_count; i++)
        evaluate(shadow, &shadow->steps[i], rule_named(shadow->steps[i].declared.contract));
}

void shadow_backward(struct shadow *shadow)
{
    for (int i = shadow->step_count - 1; i >= 0; i--)
        evaluate(shadow, &shadow->steps[i],
                 rule_backward(rule_named(shadow->steps[i].declared.contract)));
}

void shadow_print(const struct shadow *shadow)
{
    static const char *const origins[] = {"input", "parameter", "frozen", "constant", "computed"};
    for (const struct step *step = shadow->steps; step < shadow->steps + shadow->step_count;
         step++) {
        const struct op_rule *rule = rule_named(step->declared.contract);
        print_error("  %s", rule->contract);
        for (int i = 0; i < rule_operand_count(rule); i++) {
            const struct view *view = step->operands[i];
            if (view)
                print_error(" %s=(%s %s, %d from %d)", rule->operands[i].name,
                            origins[view->storage->origin], view->storage->name, view->count,
                            view->elements[0]);
        }
        print_error("\n");
    }
}
