/* The parameter store: its parameters, their first values, and the update. */
#include "graph/fixtures.h"

#include <string.h>

#define INVALID SM86T_ERROR_INVALID
#define FIVE_PLACES 1e-5

static void parameters_are_listed_as_they_were_added(void **state)
{
    (void)state;
    char name[] = "first";
    sm86t_parameter found = SM86T_INIT(sm86t_parameter);
    sm86t_store *store = store_new(0);
    assert_ok(sm86t_store_add(store, PARAMETER(.name = name, 2, .shape = {3, 5})));
    name[0] = 'w';
    assert_ok(sm86t_store_add(store, PARAMETER(SM86T_BF16, "alias", 1, .tied_to = "first")));
    assert_ok(sm86t_store_add(store, PARAMETER(.name = "alias of alias", .tied_to = "alias")));
    assert_ok(sm86t_store_add(store, PARAMETER(.name = "empty", 1)));
    assert_int_equal(sm86t_store_count(store), 4);

    assert_ok(sm86t_store_at(store, 0, &found));
    assert_string_equal(found.name, "first");
    assert_int_equal(found.dtype, SM86T_F32);
    assert_null(found.tied_to);
    assert_ok(sm86t_store_find(store, "alias", &found));
    assert_string_equal(found.tied_to, "first");
    assert_int_equal(found.dtype, SM86T_F32);
    assert_int_equal(found.shape[1], 5);

    store_write(store, "alias of alias", SM86T_PART_VALUE, VALUES(1, 2, 3));
    assert_part(store, "first", VALUE, VALUES(1, 2, 3), 0);
    assert_part(store, "first", GRADIENT, VALUES(0), 0);
    assert_part(store, "first", SECOND_MOMENT, VALUES(0), 0);
    assert_ok(sm86t_store_read(store, "empty", SM86T_PART_VALUE, NULL, 0, NULL));
    sm86t_store_free(store);
}

static void mistakes_are_refused_and_change_nothing(void **state)
{
    (void)state;
    float values[4];
    sm86t_tensor view = SM86T_INIT(sm86t_tensor);
    sm86t_store *store = store_new(0);
    assert_ok(sm86t_store_add(store, PARAMETER(.name = "w", 1, SM86T_PARAMETER_FROZEN, {4})));
    assert_refused(sm86t_store_add(store, PARAMETER(.name = "w")), INVALID, "already");
    assert_refused(sm86t_store_add(store, PARAMETER(.name = "")), INVALID, "name");
    assert_refused(sm86t_store_add(store, PARAMETER(.name = NULL)), INVALID, "name");
    assert_refused(sm86t_store_add(store, PARAMETER(.name = "a", .tied_to = "a")), INVALID,
                   "\"a\"");
    assert_refused(sm86t_store_add(store, PARAMETER(.name = "a", 9)), INVALID, "rank 9");
    assert_refused(sm86t_store_add(store, PARAMETER(.name = "a", 1, .shape = {-1})), INVALID,
                   "negative");
    assert_refused(sm86t_store_add(store, PARAMETER(.name = "a", .flags = 1 << 30)),
                   SM86T_ERROR_UNSUPPORTED, "flags");
    assert_refused(sm86t_store_add(store, PARAMETER(.name = "a", .initial_mean = NAN)), INVALID,
                   "initial_mean");
    assert_refused(sm86t_store_add(store, PARAMETER(.name = "a", .initial_deviation = -1)), INVALID,
                   "initial_deviation");
    assert_refused(sm86t_store_add(store, PARAMETER(SM86T_I32, "a")), INVALID, "i32");
    assert_refused(sm86t_store_add(store, NULL), INVALID, "NULL");
    assert_int_equal(sm86t_store_count(store), 1);

    assert_refused(sm86t_store_at(store, 1, PARAMETER(0)), INVALID, "no parameter 1");
    assert_refused(sm86t_store_read(store, "v", 0, values, 4, NULL), INVALID, "\"v\"");
    assert_refused(sm86t_store_read(store, "w", 0, values, 3, NULL), INVALID, "4 elements");
    assert_refused(sm86t_store_read(store, "w", 4, values, 4, NULL), SM86T_ERROR_UNSUPPORTED,
                   "part is 4");
    assert_refused(sm86t_store_write(store, "w", 0, NULL, 4, NULL), INVALID, "NULL");
    assert_refused(sm86t_store_view(store, "w", SM86T_PART_GRADIENT, &view), INVALID, "frozen");
    assert_refused(sm86t_store_update(store, NULL), INVALID, "optimizer");
    assert_refused(sm86t_store_set_optimizer(store, OPTIMIZER(.beta1 = 1)), INVALID, "beta1");
    assert_refused(sm86t_store_set_optimizer(store, OPTIMIZER(.max_norm = NAN)), INVALID,
                   "max_norm");
    assert_refused(sm86t_store_set_rate(store, -1, NULL), INVALID, "rate");
    assert_ok(sm86t_store_add(store, PARAMETER(.name = "still open")));

    assert_ok(sm86t_store_set_optimizer(store, NULL));
    assert_refused(sm86t_store_update(store, NULL), INVALID, "rate");
    store_read(store, "w", SM86T_PART_VALUE, values);
    assert_refused(sm86t_store_add(store, PARAMETER(.name = "late")), INVALID, "no more");
    sm86t_store_free(store);
    sm86t_store_free(NULL);
}

static void draw_first_values(uint64_t seed, const char *name, bool after_another, float *values)
{
    sm86t_store *store = store_new(seed);
    if (after_another)
        assert_ok(sm86t_store_add(store, PARAMETER(.name = "another", 1, 0, {77}, 0, 1)));
    assert_ok(sm86t_store_add(store, PARAMETER(.name = name, 1, 0, {MOST_READ}, 3, 2)));
    store_read(store, name, SM86T_PART_VALUE, values);
    sm86t_store_free(store);
}

/* The mean of the products of two lists, in standard units. */
static double correlation(const float *a, const float *b, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += (a[i] - 3) / 2 * (b[i] - 3) / 2;
    return sum / count;
}

static void first_values_are_normal_and_fixed_by_seed_and_name(void **state)
{
    (void)state;
    static float on_first_device[MOST_READ], values[MOST_READ], others[MOST_READ];
    const double noise = 4 / sqrt(MOST_READ); /* four standard errors of a unit variance */
    draw_first_values(1, "w", false, values);
    double mean = 0;
    double within_one = 0;
    for (int i = 0; i < MOST_READ; i++) {
        mean += (double)values[i] / MOST_READ;
        within_one += (fabs(values[i] - 3.0) < 2) / (double)MOST_READ;
    }
    assert_near(mean, 3, 2 * noise);
    assert_near(within_one, 0.6827, noise / 2);
    assert_near(correlation(values, values, MOST_READ), 1, M_SQRT2 * noise);
    assert_near(correlation(values, values + 1, MOST_READ - 1), 0, noise);

    draw_first_values(2, "w", false, others);
    assert_near(correlation(values, others, MOST_READ), 0, noise);
    draw_first_values(1, "x", false, others);
    assert_near(correlation(values, others, MOST_READ), 0, noise);
    draw_first_values(1, "w", true, others);
    assert_memory_equal(values, others, sizeof values);
    if (this_device == test_devices())
        memcpy(on_first_device, values, sizeof values);
    assert_memory_equal(values, on_first_device, sizeof values);
}

static const sm86t_tensor *value_view(sm86t_store *store, const char *name)
{
    static sm86t_tensor view = SM86T_INIT(sm86t_tensor);
    assert_ok(sm86t_store_view(store, name, SM86T_PART_VALUE, &view));
    return &view;
}

static sm86t_store *store_of_ones(sm86t_dtype dtype, const sm86t_optimizer *optimizer, float rate)
{
    sm86t_store *store = store_new(0);
    assert_ok(sm86t_store_add(store, PARAMETER(dtype, "w", 1, 0, {2}, 1)));
    assert_ok(sm86t_store_set_optimizer(store, optimizer));
    assert_ok(sm86t_store_set_rate(store, rate, NULL));
    store_write(store, "w", SM86T_PART_GRADIENT, VALUES(1));
    return store;
}

static void bf16_values_follow_an_f32_master(void **state)
{
    (void)state;
    sm86t_store *store = store_of_ones(SM86T_BF16, NULL, 1e-4F);
    for (int step = 0; step < 100; step++)
        assert_ok(sm86t_store_update(store, NULL));
    assert_part(store, "w", VALUE, VALUES(0.99), FIVE_PLACES);
    assert_int_equal(value_view(store, "w")->dtype, SM86T_BF16);
    assert_holds(value_view(store, "w"), VALUES(0.98828125), 0);

    store_write(store, "w", SM86T_PART_VALUE, VALUES(2 + 0x1p-20));
    assert_part(store, "w", VALUE, VALUES(2 + 0x1p-20), 0);
    assert_holds(value_view(store, "w"), VALUES(2), 0);
    sm86t_store_free(store);
}

/* Nothing waits between the steps, so each must get the rate that was queued for it. */
static void queued_rates_reach_their_own_steps(void **state)
{
    (void)state;
    sm86t_store *store = store_of_ones(SM86T_F32, NULL, 0);
    const float rates[] = {0.1F, 0.01F, 0.001F};
    for (int step = 0; step < LENGTH(rates); step++) {
        assert_ok(sm86t_store_set_rate(store, rates[step], NULL));
        assert_ok(sm86t_store_update(store, NULL));
    }
    assert_part(store, "w", VALUE, VALUES(0.889), FIVE_PLACES);
    assert_int_equal(store_report(store).steps, 3);
    sm86t_store_free(store);
}

static void a_step_with_no_finite_norm_is_skipped_and_reported(void **state)
{
    (void)state;
    const double faults[] = {INFINITY, NAN};
    sm86t_store *store =
        store_of_ones(SM86T_BF16, OPTIMIZER(.weight_decay = 1, .max_norm = 1), 0.1F);
    for (int i = 0; i < LENGTH(faults); i++) {
        uint64_t before = store_digest(store);
        store_write(store, "w", SM86T_PART_GRADIENT, VALUES(3, faults[i]));
        assert_ok(sm86t_store_update(store, NULL));
        assert_int_equal(store_report(store).skipped, 1);
        assert_near(store_report(store).gradient_norm, faults[i], 0);
        assert_int_equal(store_digest(store), before);

        store_write(store, "w", SM86T_PART_GRADIENT, VALUES(3, 4));
        assert_ok(sm86t_store_update(store, NULL));
        assert_int_equal(store_report(store).skipped, 0);
        assert_int_equal(store_report(store).steps, i + 1);
    }
    sm86t_store_free(store);
}

/* Every kind of parameter side by side, with odd sizes: one norm and one step count serve all. */
static void one_update_treats_each_kind_of_parameter_rightly(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        sm86t_dtype dtype;
        uint32_t flags;
        int64_t elements;
        double wanted;
    } kinds[] = {
        {"a", SM86T_F32, SM86T_PARAMETER_NO_DECAY, 3, 1.75},
        {"b", SM86T_BF16, 0, 5, 1.5},
        {"c", SM86T_F32, SM86T_PARAMETER_FROZEN, 7, 2},
        {"d", SM86T_F32, 0, 51, 1.5},
        {"e", SM86T_BF16, SM86T_PARAMETER_FROZEN, 9, 2},
        {"f", SM86T_BF16, SM86T_PARAMETER_NO_DECAY, 13, 1.75},
        {"g", SM86T_F32, 0, 17, 1.5},
        {"h", SM86T_F32, SM86T_PARAMETER_NO_DECAY, 11, 1.75},
        {"i", SM86T_F16, SM86T_PARAMETER_FROZEN, 3, 2},
    };
    sm86t_store *store = store_new(0);
    for (int i = 0; i < LENGTH(kinds); i++)
        assert_ok(sm86t_store_add(store, PARAMETER(kinds[i].dtype, kinds[i].name, 1, kinds[i].flags,
                                                   {kinds[i].elements}, 2)));
    assert_refused(sm86t_store_add(store, PARAMETER(SM86T_F16, "j")), SM86T_ERROR_UNSUPPORTED,
                   "one 16-bit type");
    assert_ok(sm86t_store_add(store, PARAMETER(.name = "tied", .tied_to = "d")));
    assert_ok(sm86t_store_set_optimizer(
        store, OPTIMIZER(0.5F, 0.75F, .weight_decay = 0.5F, .max_norm = 10)));
    assert_ok(sm86t_store_set_rate(store, 0.25F, NULL));
    for (int i = 0; i < LENGTH(kinds); i++) {
        if (kinds[i].flags != SM86T_PARAMETER_FROZEN)
            store_write(store, kinds[i].name, SM86T_PART_GRADIENT, VALUES(4));
    }
    assert_ok(sm86t_store_update(store, NULL));

    assert_near(store_report(store).gradient_norm, 40, FIVE_PLACES); /* 100 elements of 4 */
    assert_int_equal(store_report(store).steps, 1);
    assert_ok(sm86t_store_set_optimizer(store, NULL));
    for (int i = 0; i < LENGTH(kinds); i++) {
        assert_part(store, kinds[i].name, VALUE, VALUES(kinds[i].wanted), FIVE_PLACES);
        assert_holds(value_view(store, kinds[i].name), VALUES(kinds[i].wanted), FIVE_PLACES);
        if (kinds[i].flags == SM86T_PARAMETER_FROZEN)
            continue;
        assert_part(store, kinds[i].name, GRADIENT, VALUES(4), 0);
        assert_part(store, kinds[i].name, FIRST_MOMENT, VALUES(0.5), FIVE_PLACES);
        assert_part(store, kinds[i].name, SECOND_MOMENT, VALUES(0.25), FIVE_PLACES);
    }
    assert_ok(sm86t_store_clear_gradients(store, NULL));
    assert_part(store, "f", GRADIENT, VALUES(0), 0);
    assert_part(store, "f", FIRST_MOMENT, VALUES(0.5), FIVE_PLACES);
    sm86t_store_free(store);
}

static void a_store_with_nothing_to_train_still_steps(void **state)
{
    (void)state;
    sm86t_store *store = store_new(0);
    assert_ok(model_set_optimizer(store));
    assert_ok(sm86t_store_update(store, NULL));
    assert_int_equal(store_report(store).steps, 1);
    assert_near(store_report(store).gradient_norm, 0, 0);
    sm86t_store_free(store);
}

static void uniform_values_fill_their_bounds_evenly(void **state)
{
    (void)state;
    enum {
        BINS = 8
    };
    static float values[2][MOST_READ];
    for (int seed = 0; seed < 2; seed++) {
        sm86t_store *store = store_new(seed);
        assert_refused(sm86t_store_add(store, PARAMETER(.name = "w", .initial_deviation = 1,
                                                        .initial_bound = 1)),
                       SM86T_ERROR_INVALID, "only one");
        assert_refused(sm86t_store_add(store, PARAMETER(.name = "w", .initial_bound = -1)),
                       SM86T_ERROR_INVALID, "initial_bound is -1");
        assert_ok(sm86t_store_add(store, PARAMETER(.name = "w", .rank = 1, .shape = {MOST_READ},
                                                   .initial_mean = 3, .initial_bound = 2)));
        store_read(store, "w", SM86T_PART_VALUE, values[seed]);
        sm86t_store_free(store);
    }
    int counts[BINS + 1] = {0};
    for (int i = 0; i < MOST_READ; i++) {
        assert_true(values[0][i] >= 1 && values[0][i] <= 5);
        counts[(int)((values[0][i] - 1) / 4 * BINS)]++;
    }
    for (int bin = 0; bin < BINS; bin++) /* within four deviations */
        assert_in_range(counts[bin], MOST_READ / BINS - 120, MOST_READ / BINS + 120);
    assert_memory_not_equal(values[0], values[1], sizeof values[0]);
}

/* With g = 1 + w / 2, the velocity is 1.5 and then 1.96875. */
static void sgd_steps_as_pytorch_does(void **state)
{
    (void)state;
    sm86t_store *store = store_new(0);
    assert_ok(sm86t_store_add(store, PARAMETER(SM86T_BF16, "w", .initial_mean = 1)));
    assert_ok(sm86t_store_add(
        store, PARAMETER(.name = "b", .flags = SM86T_PARAMETER_NO_DECAY, .initial_mean = 1)));
    assert_refused(sm86t_store_set_optimizer(store, OPTIMIZER(.momentum = 0.5F)),
                   SM86T_ERROR_INVALID, "adamw: the attribute momentum");
    assert_refused(
        sm86t_store_set_optimizer(store, OPTIMIZER(.beta1 = 0.5F, .kind = SM86T_OPTIMIZER_SGD)),
        SM86T_ERROR_INVALID, "sgd: the attribute beta1");
    assert_refused(sm86t_store_set_optimizer(store, OPTIMIZER(.kind = 9)), SM86T_ERROR_UNSUPPORTED,
                   "kind is 9");
    assert_ok(sm86t_store_set_optimizer(store,
                                        OPTIMIZER(.weight_decay = 0.5F, .kind = SM86T_OPTIMIZER_SGD,
                                                  .momentum = 0.5F, .nesterov = 1)));
    assert_ok(sm86t_store_set_rate(store, 0.25F, NULL));
    store_write(store, "w", SM86T_PART_GRADIENT, VALUES(1));
    store_write(store, "b", SM86T_PART_GRADIENT, VALUES(1));
    for (int step = 0; step < 2; step++)
        assert_ok(sm86t_store_update(store, NULL));
    assert_part(store, "w", FIRST_MOMENT, VALUES(1.96875), 0);
    assert_part(store, "w", VALUE, VALUES(-0.11328125), 0);
    assert_part(store, "b", VALUE, VALUES(0.1875), 0);
    assert_int_equal(store_report(store).steps, 2);
    sm86t_store_free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parameters_are_listed_as_they_were_added),
        cmocka_unit_test(mistakes_are_refused_and_change_nothing),
        cmocka_unit_test(first_values_are_normal_and_fixed_by_seed_and_name),
        cmocka_unit_test(bf16_values_follow_an_f32_master),
        cmocka_unit_test(queued_rates_reach_their_own_steps),
        cmocka_unit_test(a_step_with_no_finite_norm_is_skipped_and_reported),
        cmocka_unit_test(one_update_treats_each_kind_of_parameter_rightly),
        cmocka_unit_test(a_store_with_nothing_to_train_still_steps),
        cmocka_unit_test(uniform_values_fill_their_bounds_evenly),
        cmocka_unit_test(sgd_steps_as_pytorch_does),
    };
    return run_on_each_device(tests, LENGTH(tests));
}
