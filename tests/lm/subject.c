/* Makes the small models of subject.h. */
#include "lm/subject.h"

#include "support/test.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

sm86t_store *subject_empty_store(void)
{
    sm86t_device *device = NULL;
    sm86t_store *store = NULL;
    sm86t_device_options options = {sizeof options, .threads = 1};
    assert_ok(sm86t_device_open(&device, "cpu", &options));
    assert_ok(sm86t_store_create(&store, device, NULL));
    sm86t_device_free(device);
    return store;
}

float *subject_values(sm86t_store *store, const char *name, int64_t *count)
{
    sm86t_parameter parameter = SM86T_INIT(sm86t_parameter);
    assert_ok(sm86t_store_find(store, name, &parameter));
    *count = 1;
    for (uint32_t axis = 0; axis < parameter.rank; axis++)
        *count *= parameter.shape[axis];
    float *values = calloc(*count + 1, sizeof *values);
    assert_ok(sm86t_store_read(store, name, SM86T_PART_VALUE, values, *count, NULL));
    return values;
}

static void randomize(sm86t_store *store, uint64_t *seed)
{
    for (uint32_t index = 0; index < sm86t_store_count(store); index++) {
        sm86t_parameter parameter = SM86T_INIT(sm86t_parameter);
        assert_ok(sm86t_store_at(store, index, &parameter));
        int64_t count;
        float *values = subject_values(store, parameter.name, &count);
        for (int64_t at = 0; at < count; at++)
            values[at] = (float)random_uniform(seed, -1, 1);
        assert_ok(sm86t_store_write(store, parameter.name, SM86T_PART_VALUE, values, count, NULL));
        free(values);
    }
}

struct subject subject_create(uint64_t seed)
{
    static const char text[] = "a \"\\\n\0\x7f\xad\xff";
    struct subject subject = {{sizeof subject.model, .flags = seed & 1 ? SM86T_LM_MODEL_TIED : 0}};
    if (seed & 2)
        assert_ok(sm86t_lm_tokenizer_of_bytes(&subject.tokenizer));
    else
        assert_ok(sm86t_lm_tokenizer_of_characters(&subject.tokenizer, text, sizeof text - 1));
    sm86t_dtype dtype = seed & 4 ? SM86T_BF16 : SM86T_F32;
    sm86t_lm_model *model = &subject.model;
    model->vocabulary = sm86t_lm_tokenizer_size(subject.tokenizer);
    model->kv_heads = random_between(&seed, 1, 2);
    model->heads = model->kv_heads * random_between(&seed, 1, 2);
    model->width = model->heads * 2 * random_between(&seed, 1, 3);
    model->layers = random_between(&seed, 1, 2);
    model->ffn_width = random_between(&seed, 1, 7);
    model->context = random_between(&seed, 8, 99);
    model->epsilon = 0x1p-15;
    model->rope_theta = 500;
    model->head_size = model->width / model->heads;
    model->initial_deviation = 0.02;
    subject.store = subject_empty_store();
    assert_ok(sm86t_lm_add_parameters(subject.store, model, dtype));
    randomize(subject.store, &seed);
    return subject;
}

void subject_free(struct subject *subject)
{
    sm86t_lm_tokenizer_free(subject->tokenizer);
    sm86t_store_free(subject->store);
}

sm86t_lm_source subject_export(const struct subject *subject)
{
    return (sm86t_lm_source){sizeof(sm86t_lm_source), .store = subject->store,
                             .model = &subject->model, .tokenizer = subject->tokenizer};
}

const char *subject_path(const char *name)
{
    static char paths[4][PATH_MAX];
    static unsigned calls;
    char *path = paths[calls++ % 4];
    snprintf(path, PATH_MAX, "%s/%s", scratch_folder(), name);
    return path;
}
