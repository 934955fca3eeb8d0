/* The objective is the sum of the forward op's outputs, each weighted by its gradient. */
#include "ops/differences.h"

#include "ops/stage.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In double precision, a step of 1e-6 leaves errors of about 1e-10 of the terms' magnitude. */
#define REFERENCE_STEP 1e-6
#define REFERENCE_TOLERANCE 1e-8
#define DEVICE_STEP 0x1p-5

struct probe {
    struct trial backward;
    struct test_device *device; /* NULL for the references alone */
    struct stage stage;
    /* The objective's change less the gradient's prediction of it. */
    double reference_gap;
    double device_gap;
    double slack;     /* how far the device's gap may be from the reference's */
    double magnitude; /* of the objective's terms, and of the slope's */
};

/* The forward op's operand that `gradient` belongs to; NULL if it is no gradient. */
static struct array *owner_of(struct trial *forward, const struct array *gradient)
{
    const char *name = gradient->rule->name;
    return strncmp(name, "d_", strlen("d_")) == 0 ? trial_array(forward, name + strlen("d_"))
                                                  : NULL;
}

static void add_term(struct probe *probe, double factor, real wanted, double got)
{
    probe->reference_gap += factor * wanted.value;
    probe->device_gap += factor * got;
    probe->slack += fabs(factor) * (wanted.slack + F32_ULP * fabs(wanted.value));
}

static void add_objective(struct probe *probe, struct trial *forward, double sign)
{
    const real *divisor = trial_values(&probe->backward, "divisor");
    double factor = divisor && divisor->value > 0 ? sign / divisor->value : sign;
    for (const struct array *weights = probe->backward.arrays; !(weights->rule->traits & OUT);
         weights++) {
        const struct array *output = owner_of(forward, weights);
        for (int64_t i = 0; output && i < output->count; i++) {
            double weight = factor * (weights->present ? weights->values[i].value : 1);
            add_term(probe, weight, output->values[i], output->got[i]);
            probe->magnitude += fabs(weight * output->values[i].value);
        }
    }
}

/* Adds one side of the difference, with the input moved by `sign` steps. */
static bool add_side(struct probe *probe, const struct array *gradient, double sign)
{
    struct trial forward;
    const struct op_case *declared = &probe->backward.declared;
    trial_draw(&forward, rule_named(declared->contract), declared, SM86T_F32, NULL);
    struct array *input = owner_of(&forward, gradient);
    uint64_t seed = 1;
    for (int64_t i = 0; input->present && i < input->count; i++) {
        double start = input->before[i];
        double direction = sign * random_uniform(&seed, -1, 1);
        if (probe->device)
            array_set(input, i, start + DEVICE_STEP * direction);
        else
            input->values[i].value += REFERENCE_STEP * direction;
        add_term(probe, -sign * (input->values[i].value - start), gradient->values[i],
                 gradient->got[i]);
        probe->magnitude += fabs(gradient->values[i].value);
    }
    trial_solve(&forward);
    bool good = !probe->device || stage_perform(&probe->stage, &forward, probe->device);
    add_objective(probe, &forward, sign);
    trial_free(&forward);
    return good;
}

static bool check_gradient(struct probe *probe, const struct array *gradient)
{
    probe->reference_gap = probe->device_gap = probe->slack = probe->magnitude = 0;
    if (!add_side(probe, gradient, 1) || !add_side(probe, gradient, -1))
        return false;
    /* At the device's large step, the reference's gap is the error of the method itself. */
    double gap = probe->device ? probe->device_gap : probe->reference_gap;
    double limit = probe->device ? fabs(probe->reference_gap) + probe->slack
                                 : REFERENCE_STEP * REFERENCE_TOLERANCE * probe->magnitude;
    snprintf(probe->stage.fault, sizeof probe->stage.fault,
             "%s misses the finite difference by %.3g, of %.3g allowed", gradient->rule->name, gap,
             limit);
    return fabs(gap) <= limit;
}

bool differences_match_device(const struct op_case *declared, struct test_device *device,
                              char *fault, size_t room)
{
    struct probe probe = {.device = device};
    struct trial *backward = &probe.backward;
    trial_draw(backward, rule_backward(rule_named(declared->contract)), declared, SM86T_F32, NULL);
    trial_save_forward(backward, device != NULL);
    trial_solve(backward);
    bool good = !device || stage_perform(&probe.stage, backward, device);
    for (int i = 0; good && i < backward->count; i++) {
        const struct operand_rule *rule = backward->arrays[i].rule;
        if (rule->traits & OUT && strncmp(rule->name, "d_", strlen("d_")) == 0)
            good = check_gradient(&probe, &backward->arrays[i]);
    }
    snprintf(fault, room, "%s", probe.stage.fault);
    trial_free(backward);
    return good;
}

bool differences_match_reference(const struct op_case *declared, char *fault, size_t room)
{
    return differences_match_device(declared, NULL, fault, room);
}
