/* How every row of the role table resolves on each kind of target, with cuBLASLt and without. */
#include "ops/catalogue.h"
#include "ops/contract.h"
#include "ops/operand.h"
#include "support/test.h"

#include <sm86train/sm86train.h>

#include <string.h>

enum {
    CUBINS = SM86T_BACKEND_SM86 | SM86T_BACKEND_PTX,
    ALL_BACKENDS = CUBINS | SM86T_BACKEND_CUBLASLT | SM86T_BACKEND_CPU,
    LARGE_PRODUCT = 1 << 28, /* multiply-adds */
};

static const struct kind {
    sm86t_target target;
    sm86t_backend own;
} kinds[] = {
    {{sizeof(sm86t_target), CUBINS, 86}, SM86T_BACKEND_SM86},
    {{sizeof(sm86t_target), CUBINS, 89, 128}, SM86T_BACKEND_SM86},
    {{sizeof(sm86t_target), SM86T_BACKEND_PTX, 80, 108, 166912}, SM86T_BACKEND_PTX},
    {{sizeof(sm86t_target), SM86T_BACKEND_PTX, 90, 132, 232448}, SM86T_BACKEND_PTX},
    {{sizeof(sm86t_target), SM86T_BACKEND_CPU}, SM86T_BACKEND_CPU},
};

static bool is_a_product(const char *contract)
{
    static const char *const products[] = {
        "matmul_nt",       "matmul_nt_backward", "linear",
        "linear_backward", "linear_activation",  "activation_linear_backward"};
    for (size_t i = 0; i < COUNT_OF(products); i++) {
        if (strcmp(contract, products[i]) == 0)
            return true;
    }
    return false;
}

/* The op's first entry in the catalogue. */
static struct op_problem sample_of(const char *contract)
{
    for (uint32_t i = 0;; i++) {
        const char *name;
        assert_ok(sm86t_catalogue_contract(i, &name));
        if (strcmp(name, contract) == 0) {
            struct op_request request;
            assert_ok(catalogue_request(&request, i, &(struct halvings){0}));
            return request.problem;
        }
    }
}

/* With `rows` in place of the problem's own, unless that is 0. */
static void list_operands(const struct operand *operands, const struct operand_rule *rules,
                          int count, int64_t rows, sm86t_tensor *tensors, const sm86t_tensor **list)
{
    for (int i = 0; i < count; i++) {
        tensors[i] = operand_tensor(&operands[i], NULL);
        if (rows && rules[i].shape[0] == '.')
            tensors[i].shape[0] = rows;
        list[i] = operand_present(&operands[i]) ? &tensors[i] : NULL;
    }
}

static sm86t_plan *plan_for(const struct op_problem *problem, const sm86t_target *target,
                            int64_t rows)
{
    const struct op_contract *contract = problem->contract;
    sm86t_tensor inputs[OP_MAX_INPUTS];
    sm86t_tensor outputs[OP_MAX_OUTPUTS];
    const sm86t_tensor *input_list[OP_MAX_INPUTS];
    const sm86t_tensor *output_list[OP_MAX_OUTPUTS];
    sm86t_attributes attributes = SM86T_INIT(sm86t_attributes);
    attributes_copy(&attributes, &problem->attributes, contract->attributes & ~ATTRIBUTE_LABELS, 0);
    sm86t_op op = {sizeof op,
                   0,
                   contract->name,
                   contract_input_count(contract),
                   contract_output_count(contract),
                   input_list,
                   output_list,
                   &attributes};
    list_operands(problem->inputs, contract->inputs, op.input_count, rows, inputs, input_list);
    list_operands(problem->outputs, contract->outputs, op.output_count, rows, outputs, output_list);
    sm86t_plan *plan;
    assert_ok(sm86t_plan_create(&plan, &op, target, NULL));
    return plan;
}

/* Every backend and provider that was not chosen must have been declined, with a reason. */
static void check_plan(sm86t_plan *plan, const sm86t_role *role, sm86t_backend wanted,
                       const char *why_not_cublaslt)
{
    sm86t_plan_info info = SM86T_INIT(sm86t_plan_info);
    assert_ok(sm86t_plan_describe(plan, &info));
    if (info.backend != wanted)
        fail_msg("%s went to %s, not %s", role->contract, sm86t_backend_name(info.backend),
                 sm86t_backend_name(wanted));
    sm86t_backend backends = info.backend;
    sm86t_provider providers = info.provider;
    for (uint32_t i = 0; i < info.declined_count; i++) {
        sm86t_declined declined = SM86T_INIT(sm86t_declined);
        assert_ok(sm86t_plan_declined(plan, i, &declined));
        assert_true(declined.reason && *declined.reason);
        backends |= declined.backend;
        providers |= declined.provider;
        if (why_not_cublaslt && declined.backend == SM86T_BACKEND_CUBLASLT &&
            !strstr(declined.reason, why_not_cublaslt))
            fail_msg("%s declined cuBLASLt because %s", role->contract, declined.reason);
    }
    assert_int_equal(backends, ALL_BACKENDS);
    assert_int_equal(providers, role->providers);
    sm86t_plan_free(plan);
}

static void check_role(const sm86t_role *role, const struct kind *kind)
{
    struct op_problem problem = sample_of(role->contract);
    sm86t_target with = kind->target;
    with.backends |= SM86T_BACKEND_CUBLASLT;
    bool is_gpu = kind->own != SM86T_BACKEND_CPU;
    if (!is_a_product(role->contract)) {
        check_plan(plan_for(&problem, &kind->target, 0), role, kind->own, "no such op");
        with.preferred_backends = SM86T_BACKEND_CUBLASLT;
        if (is_gpu)
            check_plan(plan_for(&problem, &with, 0), role, kind->own, "no such op");
        return;
    }
    int64_t large = (LARGE_PRODUCT - 1) / (problem.extents.width * problem.extents.depth) + 1;
    check_plan(plan_for(&problem, &kind->target, 0), role, kind->own, "cuBLASLt");
    check_plan(plan_for(&problem, &kind->target, large), role, kind->own, "cuBLASLt");
    if (!is_gpu)
        return;
    check_plan(plan_for(&problem, &with, large - 1), role, kind->own, "small");
    check_plan(plan_for(&problem, &with, large), role, SM86T_BACKEND_CUBLASLT, NULL);
    with.preferred_backends = SM86T_BACKEND_CUBLASLT;
    check_plan(plan_for(&problem, &with, 0), role, SM86T_BACKEND_CUBLASLT, NULL);
}

static void every_row_resolves_as_it_should(void **state)
{
    (void)state;
    for (uint32_t row = 0; row < sm86t_role_count(); row++) {
        sm86t_role role = SM86T_INIT(sm86t_role);
        assert_ok(sm86t_role_at(row, &role));
        for (size_t i = 0; i < COUNT_OF(kinds); i++)
            check_role(&role, &kinds[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_row_resolves_as_it_should)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
