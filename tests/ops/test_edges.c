/* Every op with sizes of 0 and 1, and with its operands on top of one another; and views with any
 * strides, which must be refused just when they share memory. */
#include "ops/direct.h"
#include "ops/stage.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INVALID SM86T_ERROR_INVALID
#define UNSUPPORTED SM86T_ERROR_UNSUPPORTED

static int failures;

/* Every size is `size`, but for that of letter number `odd_letter`. */
static struct op_case case_of(const struct op_rule *forward, int64_t size, int odd_letter,
                              int64_t odd_size)
{
    const struct op_family *family = rule_family(forward);
    struct op_case drawn = {forward->contract};
    uint64_t seed = seed_of((uint64_t)odd_letter, forward->contract);
    for (int letter = 0; family->letters[letter]; letter++)
        drawn.sizes[letter] = size;
    if (family->finish_random)
        family->finish_random(&drawn, &seed);
    if (odd_letter >= 0)
        drawn.sizes[odd_letter] = odd_size;
    return drawn;
}

typedef void rule_test(const struct op_rule *forward, const struct op_rule *rule);

static void for_each_rule(rule_test *test)
{
    failures = 0;
    for (const struct op_family *const *family = op_families; *family; family++) {
        for (const struct op_rule *forward = (*family)->rules;
             forward < (*family)->rules + (*family)->rule_count; forward++) {
            bool is_first = !rule_has_forward(forward) && *forward->operands[0].shape;
            for (const struct op_rule *rule = forward; is_first && rule; rule = rule_backward(rule))
                test(forward, rule);
        }
    }
    assert_int_equal(failures, 0);
}

static bool is_planned(const struct op_rule *rule, const struct op_case *declared,
                       const struct variation *variation, sm86t_status refusal)
{
    struct trial trial;
    struct description description;
    sm86t_plan *plan;
    trial_shape(&trial, rule, declared, SM86T_F32, variation);
    trial_describe(&trial, &description);
    sm86t_status status = sm86t_plan_create(
        &plan, &description.op, &(sm86t_target){sizeof(sm86t_target), SM86T_BACKEND_CPU}, NULL);
    assert_true(status == SM86T_OK || status == refusal);
    sm86t_plan_free(plan);
    trial_free(&trial);
    return status == SM86T_OK;
}

static void run_everywhere(const struct op_rule *rule, const struct op_case *declared,
                           sm86t_dtype dtype, const struct variation *variation)
{
    struct trial trial;
    struct stage stage;
    char name[CASE_NAME_BYTES];
    case_name(name, declared);
    trial_make(&trial, rule, declared, dtype, variation);
    for (struct test_device *device = test_devices(); device->handle; device++) {
        if (stage_perform(&stage, &trial, device))
            continue;
        print_error("%s, for %s on %s: %s\n", rule->contract, name, device->name, stage.fault);
        failures++;
    }
    trial_free(&trial);
}

/* The others are attributes, or belong to other ops of the family. */
static bool is_an_input_size(const struct op_rule *rule, char letter)
{
    for (int i = 0; !(rule->operands[i].traits & OUT); i++) {
        if (strchr(rule->operands[i].shape, letter))
            return true;
    }
    return false;
}

static void try_small_sizes(const struct op_rule *forward, const struct op_rule *rule)
{
    struct op_case declared = case_of(forward, 1, -1, 0);
    run_everywhere(rule, &declared, SM86T_F32, NULL);
    for (int letter = 0; rule_family(rule)->letters[letter]; letter++) {
        declared = case_of(forward, 2, letter, 0);
        if (is_an_input_size(forward, rule_family(rule)->letters[letter]) &&
            is_planned(forward, &declared, NULL, INVALID))
            run_everywhere(rule, &declared, SM86T_BF16, NULL);
    }
}

static void any_size_may_be_one_and_an_empty_op_is_right_or_refused(void **state)
{
    (void)state;
    for_each_rule(try_small_sizes);
}

/* An input's rows may all be one row, as those of an expanded tensor are. */
static void try_repeated_rows(const struct op_rule *forward, const struct op_rule *rule)
{
    struct op_case declared = case_of(forward, 3, -1, 0);
    for (int i = 0; !(rule->operands[i].traits & OUT); i++) {
        const struct operand_rule *input = &rule->operands[i];
        struct variation repeated = {.repeated = 1U << i};
        bool is_drawn = !(input->traits & (SAVED | OPTIONAL));
        if (*input->shape && is_drawn && is_planned(rule, &declared, &repeated, UNSUPPORTED))
            run_everywhere(rule, &declared, SM86T_BF16, &repeated);
    }
}

static void an_input_with_a_stride_of_zero_is_right_or_refused(void **state)
{
    (void)state;
    for_each_rule(try_repeated_rows);
}

static bool may_be_one_view(const struct trial *trial, int first, int second)
{
    const struct operand_rule *input = trial->arrays[first].rule;
    const struct operand_rule *output = trial->arrays[second].rule;
    if (strncmp(trial->rule->contract, "rope_qk", strlen("rope_qk")) == 0)
        return first < 2 && second == trial->count - 2 + first;
    return !(input->traits & OUT) && input->traits & output->traits & IN_PLACE;
}

static bool is_never_read(const struct op_rule *rule, int operand)
{
    static const char *const patterns[] = {"embedding_backward table", "top_k_backward x",
                                           "sum_backward x",           "mean_backward x",
                                           "concat_backward x?",       "clear x",
                                           "route_gather places",      "route_combine sources"};
    char name[CASE_NAME_BYTES];
    snprintf(name, sizeof name, "%s %s", rule->contract, rule->operands[operand].name);
    for (int i = 0; i < LENGTH(patterns); i++) {
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    }
    return false;
}

static sm86t_status run_on_top(struct stage *stage, int first, int second)
{
    void *pointers[MOST_OPERANDS];
    for (int i = 0; i < stage->trial->count; i++)
        pointers[i] = stage->description.tensors[i == second ? first : i].data;
    const struct block *workspace = &stage->blocks[MOST_OPERANDS];
    return sm86t_plan_run(stage->plan, (const void *const *)pointers,
                          pointers + stage->description.op.input_count, SM86T_ALL_ROWS,
                          workspace->memory + workspace->start, NULL);
}

/* With every size 1, most of an op's operands could be the very same view. */
static void try_each_pair(const struct op_rule *forward, const struct op_rule *rule)
{
    struct op_case declared = case_of(forward, 1, -1, 0);
    struct trial trial;
    struct stage stage;
    trial_make(&trial, rule, &declared, SM86T_F32, NULL);
    assert_true(stage_open(&stage, &trial, test_devices()));
    for (int second = (int)stage.description.op.input_count; second < trial.count; second++) {
        for (int first = 0; first < second && trial.arrays[second].count; first++) {
            if (!trial.arrays[first].present || !trial.arrays[first].count ||
                is_never_read(rule, first))
                continue;
            if (may_be_one_view(&trial, first, second)) {
                struct op_case larger = case_of(forward, 3, -1, 0);
                run_everywhere(rule, &larger, SM86T_F32,
                               &(struct variation){.in_place = 1U << first | 1U << second});
            } else if (run_on_top(&stage, first, second) != INVALID ||
                       !strstr(sm86t_last_error(), "overlaps")) {
                print_error("%s takes %s on top of %s\n", rule->contract,
                            rule->operands[second].name, rule->operands[first].name);
                failures++;
            }
        }
    }
    stage_close(&stage);
    trial_free(&trial);
}

static void an_output_is_in_place_where_that_is_allowed_and_else_refused(void **state)
{
    (void)state;
    for_each_rule(try_each_pair);
}

enum {
    VIEW_RANK = 3,
    LONGEST_SIDE = 4,
    MEMORY_FLOATS = 2048
};

/* The axes lie in any order, with gaps of any size. An input's may also repeat or interleave. */
static sm86t_tensor draw_view(uint64_t *seed, struct shape shape, float *memory, bool is_output)
{
    sm86t_tensor view = tensor_shaped(SM86T_F32, shape);
    view.data = memory + random_between(seed, 0, 24);
    view.flags = SM86T_TENSOR_STRIDED;
    int64_t first = random_between(seed, 0, VIEW_RANK - 1);
    int64_t span = 1;
    for (int i = 0; i < VIEW_RANK; i++) {
        int64_t axis = (first + i) % VIEW_RANK;
        view.strides[axis] = random_between(seed, is_output ? span : 0, span + 5);
        span += (shape.sizes[axis] - 1) * view.strides[axis];
    }
    return view;
}

static int64_t place_of(const sm86t_tensor *view, const float *memory, int64_t index)
{
    int64_t place = (const float *)view->data - memory;
    for (int axis = VIEW_RANK - 1; axis >= 0; index /= view->shape[axis--])
        place += index % view->shape[axis] * view->strides[axis];
    return place;
}

/* Doubles one view of some memory into another. Gives whether they were apart. */
static bool try_two_views(uint64_t *seed, const sm86t_tensor *memory)
{
    struct shape shape = {VIEW_RANK};
    for (int axis = 0; axis < VIEW_RANK; axis++)
        shape.sizes[axis] = random_between(seed, 1, LONGEST_SIDE);
    sm86t_tensor x = draw_view(seed, shape, memory->data, false);
    sm86t_tensor y = draw_view(seed, shape, memory->data, true);
    double before[MEMORY_FLOATS];
    double after[MEMORY_FLOATS];
    for (int i = 0; i < MEMORY_FLOATS; i++)
        before[i] = after[i] = i;
    bool are_apart = true;
    bool are_one = true;
    for (int64_t i = 0; i < tensor_count(&x); i++) {
        int64_t to = place_of(&y, memory->data, i);
        after[to] = 2 * before[place_of(&x, memory->data, i)];
        are_one &= to == place_of(&x, memory->data, i);
        for (int64_t j = 0; j < tensor_count(&x); j++)
            are_apart &= to != place_of(&x, memory->data, j);
    }
    tensor_write(memory, (struct values){MEMORY_FLOATS, before});
    sm86t_status status = sm86t_add(this_device->handle, &y, &x, &x, NULL);
    bool runs = are_apart || are_one;
    assert_refused(status, runs ? SM86T_OK : INVALID, runs ? "" : "overlaps");
    assert_holds(memory, ((struct values){MEMORY_FLOATS, runs ? after : before}), 0);
    return are_apart;
}

static void strided_views_are_refused_just_when_they_share_memory(void **state)
{
    (void)state;
    enum {
        PAIRS = 200
    };
    for (this_device = test_devices(); this_device->handle; this_device++) {
        sm86t_tensor *memory = f32(SHAPE(MEMORY_FLOATS), UNWRITTEN);
        uint64_t seed = seed_of(0, this_device->name);
        int apart = 0;
        for (int i = 0; i < PAIRS; i++)
            apart += try_two_views(&seed, memory);
        assert_in_range(apart, PAIRS / 5, PAIRS * 4 / 5);
        tensors_release();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_size_may_be_one_and_an_empty_op_is_right_or_refused),
        cmocka_unit_test(an_input_with_a_stride_of_zero_is_right_or_refused),
        cmocka_unit_test(an_output_is_in_place_where_that_is_allowed_and_else_refused),
        cmocka_unit_test(strided_views_are_refused_just_when_they_share_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
