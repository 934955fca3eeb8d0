/* Our declarations of cuBLASLt against NVIDIA's header, and our descriptors as the real library
 * reads them. Neither needs a GPU. */
#include "base/error.h"
#include "base/system.h"
#include "runtime/cuda/lt_api.h"
#include "support/test.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Attributes that we set only by initialising, as cublasLt.h numbers them. */
enum {
    DESC_COMPUTE_TYPE = 0,
    DESC_SCALE_TYPE = 1,
    LAYOUT_TYPE = 0,
    LAYOUT_ORDER = 1,
    LAYOUT_ROWS = 2,
    LAYOUT_COLUMNS = 3,
    LAYOUT_LD = 4,
    COLUMN_ORDER = 0,
};

/* Whether lt_api.h passes, once sed has made this edit to it. */
static bool passes_with(const char *edit)
{
    const char *folder = scratch_folder();
    int status;
    char *output = run_command(&status,
                               "mkdir -p %s/runtime/cuda && sed '%s' src/runtime/cuda/lt_api.h > "
                               "%s/runtime/cuda/lt_api.h && "
                               "%s -x c++ -std=c++17 -I%s -Iinclude -Isrc -c "
                               "tests/cublaslt/declarations.cu -o %s/checks.o",
                               folder, edit, folder, require_tool("cuda", "nvcc"), folder, folder);
    if (status != 0 && (!*edit || !strstr(output, "differs")))
        fail_msg("%s", output);
    free(output);
    return status == 0;
}

static void the_declarations_agree_with_the_header(void **state)
{
    (void)state;
    assert_true(passes_with(""));
}

static void a_wrong_declaration_would_be_caught(void **state)
{
    (void)state;
    assert_false(passes_with("s/AUX_LD = 12/AUX_LD = 13/"));
    assert_false(passes_with("s/int64_t ld/int ld/"));
    assert_false(passes_with("s/reserved.4./reserved[2]/"));
}

/* The copy that goes with nvcc. */
static void *open_real_library(void)
{
    static const char *const folders[] = {"lib", "lib64", "targets/x86_64-linux/lib"};
    const char *nvcc = require_tool("cuda", "nvcc");
    int bin = (int)(strrchr(nvcc, '/') - nvcc);
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/../%s/libcublasLt.so", bin, nvcc, folders[i]);
        void *library = system_library_open(path);
        if (library)
            return library;
    }
    fail_msg("there is no libcublasLt.so beside %s", nvcc);
    return NULL;
}

typedef int getter(const void *object, int attribute, void *value, size_t size, size_t *written);

static uint64_t get(getter *function, const struct lt_opaque *object, int attribute, size_t size)
{
    uint64_t value = 0;
    size_t written = 0;
    assert_int_equal(function(object, attribute, &value, size, &written), LT_SUCCESS);
    assert_int_equal(written, size);
    return value;
}

#define WORD(object, attribute) get(read, object, attribute, sizeof(uint32_t))
#define LONG_WORD(object, attribute) get(read, object, attribute, sizeof(uint64_t))

/* The layouts are each a type, then the rows, columns and ld as stored. */
static const struct sample {
    struct lt_product product;
    uint64_t layouts[LT_D + 1][4];
} samples[] = {
    {{.m = 24,
      .n = 7,
      .k = 40,
      .transpose_a = true,
      .input_type = SM86T_BF16,
      .output_type = SM86T_BF16,
      .epilogue = LT_GELU_AUX_BIAS,
      .leading = {48, 41, 25, 0, 32},
      .alignment = {16, 2, 4, 8, 16}},
     {{LT_TYPE_BF16, 40, 24, 48}, {LT_TYPE_BF16, 40, 7, 41}, {LT_TYPE_BF16, 24, 7, 25}}},
    {{.m = 128,
      .n = 7,
      .k = 24,
      .input_type = SM86T_F32,
      .output_type = SM86T_F32,
      .epilogue = LT_DRELU,
      .leading = {128, 24, 130, 0, 128},
      .alignment = {4, 16, 8, 0, 16}},
     {{LT_TYPE_F32, 128, 24, 128}, {LT_TYPE_F32, 24, 7, 24}, {LT_TYPE_F32, 128, 7, 130}}},
    {{.m = 40,
      .n = 24,
      .k = 7,
      .transpose_b = true,
      .accumulate = true,
      .input_type = SM86T_F16,
      .output_type = SM86T_F32,
      .epilogue = LT_BGRADB,
      .leading = {40, 26, 44},
      .alignment = {16, 4, 8, 4}},
     {{LT_TYPE_F16, 40, 7, 40}, {LT_TYPE_F16, 24, 7, 26}, {LT_TYPE_F32, 40, 24, 44}}},
};

static void check_descriptors(void *library, const struct lt_api *api, const struct sample *sample)
{
    static char memory[LT_OPERANDS];
    void *const operands[] = {memory, memory + 1, memory + 2, memory + 3, memory + 4};
    const struct lt_product *product = &sample->product;
    bool has_bias = product->epilogue != LT_DRELU;
    bool has_aux = product->epilogue != LT_BGRADB;
    struct lt_descriptors all;
    getter *read;
    assert_int_equal(lt_describe(api, product, operands, &all), LT_SUCCESS);
    system_library_symbol(library, "cublasLtMatmulDescGetAttribute", &read);
    assert_int_equal(WORD(&all.operation, DESC_COMPUTE_TYPE), LT_COMPUTE_F32);
    assert_int_equal(WORD(&all.operation, DESC_SCALE_TYPE), LT_TYPE_F32);
    assert_int_equal(WORD(&all.operation, LT_DESC_TRANSA), product->transpose_a);
    assert_int_equal(WORD(&all.operation, LT_DESC_TRANSB), product->transpose_b);
    assert_int_equal(WORD(&all.operation, LT_DESC_EPILOGUE), product->epilogue);
    assert_ptr_equal(LONG_WORD(&all.operation, LT_DESC_BIAS_POINTER),
                     has_bias ? operands[LT_BIAS_VECTOR] : NULL);
    assert_ptr_equal(LONG_WORD(&all.operation, LT_DESC_AUX_POINTER),
                     has_aux ? operands[LT_AUX] : NULL);
    assert_int_equal(LONG_WORD(&all.operation, LT_DESC_AUX_LD), product->leading[LT_AUX]);
    system_library_symbol(library, "cublasLtMatrixLayoutGetAttribute", &read);
    for (int i = LT_A; i <= LT_D; i++) {
        assert_int_equal(WORD(&all.layouts[i], LAYOUT_ORDER), COLUMN_ORDER);
        assert_int_equal(WORD(&all.layouts[i], LAYOUT_TYPE), sample->layouts[i][0]);
        assert_int_equal(LONG_WORD(&all.layouts[i], LAYOUT_ROWS), sample->layouts[i][1]);
        assert_int_equal(LONG_WORD(&all.layouts[i], LAYOUT_COLUMNS), sample->layouts[i][2]);
        assert_int_equal(LONG_WORD(&all.layouts[i], LAYOUT_LD), sample->layouts[i][3]);
    }
}

static void check_preference(void *library, const struct lt_api *api,
                             const struct lt_product *product)
{
    const uint64_t workspace_bytes = 12345678;
    struct lt_opaque preference;
    getter *read;
    assert_int_equal(lt_describe_preference(api, product, workspace_bytes, &preference),
                     LT_SUCCESS);
    system_library_symbol(library, "cublasLtMatmulPreferenceGetAttribute", &read);
    assert_int_equal(LONG_WORD(&preference, LT_PREFERENCE_WORKSPACE), workspace_bytes);
    assert_int_equal(WORD(&preference, LT_PREFERENCE_REDUCTION_MASK), LT_REDUCE_IN_COMPUTE_TYPE);
    assert_int_equal(WORD(&preference, LT_PREFERENCE_ALIGNMENT_A), product->alignment[LT_A]);
    assert_int_equal(WORD(&preference, LT_PREFERENCE_ALIGNMENT_B), product->alignment[LT_B]);
    assert_int_equal(WORD(&preference, LT_PREFERENCE_ALIGNMENT_C), product->alignment[LT_D]);
    assert_int_equal(WORD(&preference, LT_PREFERENCE_ALIGNMENT_D), product->alignment[LT_D]);
}

static void the_real_library_reads_back_what_we_describe(void **state)
{
    (void)state;
    void *library = open_real_library();
    struct lt_api api;
    assert_ok(lt_bind(&api, library));
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        check_descriptors(library, &api, &samples[i]);
        check_preference(library, &api, &samples[i].product);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_declarations_agree_with_the_header),
        cmocka_unit_test(a_wrong_declaration_would_be_caught),
        cmocka_unit_test(the_real_library_reads_back_what_we_describe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
