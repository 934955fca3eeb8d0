/* Manifests, images and telemetry, over the whole catalogue; and each failure of an image. */
#include "ops/direct.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    INSTRUCTION_BYTES = 16,
    FIRST_PARAMETER = 0x160,
    MOST_LAUNCHES = 2048
};

static struct launch {
    sm86t_plan *plan;
    sm86t_plan_info info;
    sm86t_image_result image;
    bool is_first; /* of its plan */
} launches[MOST_LAUNCHES];
static int launch_count;

static int open_catalogue(void **state)
{
    (void)state;
    for (uint32_t entry = 0; entry < sm86t_catalogue_count(); entry++) {
        struct launch launch = {.info.size = sizeof launch.info, .image.size = sizeof launch.image};
        assert_ok(sm86t_catalogue_plan(&launch.plan, entry));
        assert_ok(sm86t_plan_describe(launch.plan, &launch.info));
        assert_in_range(launch.info.launch_count, 1, MOST_LAUNCHES - launch_count);
        for (uint32_t i = 0; i < launch.info.launch_count; i++) {
            assert_ok(sm86t_plan_image(launch.plan, i, &launch.image));
            launch.is_first = i == 0;
            launches[launch_count++] = launch;
        }
    }
    return 0;
}

static int close_catalogue(void **state)
{
    (void)state;
    for (int i = 0; i < launch_count; i++)
        sm86t_plan_free(launches[i].is_first ? launches[i].plan : NULL);
    return 0;
}

static uint32_t occurrences(const char *text, const char *word)
{
    uint32_t count = 0;
    for (; (text = strstr(text, word)); text++)
        count++;
    return count;
}

static void the_catalogue_covers_every_contract(void **state)
{
    (void)state;
    sm86t_plan *plan;
    for (uint32_t row = 0; row < sm86t_role_count(); row++) {
        sm86t_role role = SM86T_INIT(sm86t_role);
        assert_ok(sm86t_role_at(row, &role));
        int at = 0;
        while (at < launch_count && strcmp(launches[at].info.contract, role.contract) != 0)
            at++;
        if (at == launch_count)
            fail_msg("the catalogue has no %s", role.contract);
    }
    assert_refused(sm86t_catalogue_plan(&plan, sm86t_catalogue_count()), SM86T_ERROR_INVALID,
                   "no entry");
}

static void every_provider_is_chosen_or_has_a_reason(void **state)
{
    (void)state;
    for (const struct launch *launch = launches; launch < launches + launch_count; launch++) {
        sm86t_role role = SM86T_INIT(sm86t_role);
        sm86t_provider accounted = launch->info.provider;
        assert_ok(sm86t_role_find(launch->info.contract, &role));
        for (uint32_t i = 0; i < launch->info.declined_count; i++) {
            sm86t_declined declined = SM86T_INIT(sm86t_declined);
            assert_ok(sm86t_plan_declined(launch->plan, i, &declined));
            assert_true(strlen(declined.reason) > 0);
            accounted |= declined.provider;
        }
        assert_int_equal(accounted, role.providers);
    }
}

static void check_scalars(const sm86t_scalar_abi *abi)
{
    uint32_t end = FIRST_PARAMETER;
    assert_true(abi->count > 0);
    for (uint32_t i = 0; i < abi->count; i++) {
        const sm86t_scalar *scalar = abi->scalars[i];
        assert_true(scalar->bytes == 8 || (scalar->bytes == 4 && !scalar->is_pointer));
        assert_int_equal(scalar->offset, (end + scalar->bytes - 1) / scalar->bytes * scalar->bytes);
        assert_true(strlen(scalar->name) > 0);
        end = scalar->offset + scalar->bytes;
    }
}

static void manifests_describe_a_launch_that_an_sm86_allows(void **state)
{
    (void)state;
    for (int i = 0; i < launch_count; i++) {
        const sm86t_manifest *manifest = launches[i].image.manifest;
        const char *name = manifest->variant->name;
        uint32_t threads = manifest->block[0] * manifest->block[1] * manifest->block[2];
        assert_int_equal(strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-"), strlen(name));
        assert_memory_equal(name, "sm86-", strlen("sm86-"));
        assert_memory_equal(strrchr(name, '-'), "-v", strlen("-v"));
        assert_in_range(threads, 1, 1024);
        assert_in_range(manifest->registers, 1, 255);
        assert_in_range(threads * ((manifest->registers + 7) / 8 * 8), 1, 65536);
        assert_in_range(manifest->shared_bytes, manifest->dynamic_shared_bytes, 101376);
        assert_in_range(manifest->shared_bytes - manifest->dynamic_shared_bytes, 0, 49152);
        assert_int_equal(manifest->extents->rows, launches[i].info.rows);
        assert_int_equal(manifest->extents->elements,
                         manifest->extents->rows * manifest->extents->width);
        assert_non_null(strstr(manifest->ptx, manifest->variant->entry));
        check_scalars(manifest->scalar_abi);
    }
}

/* The telemetry is counted from the bytes, so the program's text is a second witness. */
static void telemetry_agrees_with_the_listing(void **state)
{
    (void)state;
    for (int i = 0; i < launch_count; i++) {
        const sm86t_image_result *image = &launches[i].image;
        const sm86t_telemetry *telemetry = image->telemetry;
        const char *program = image->manifest->program;
        assert_string_equal(image->code, "none");
        assert_int_equal(image->instruction, -1);
        assert_string_equal(telemetry->variant, image->manifest->variant->name);
        assert_int_equal(telemetry->actual_instructions, occurrences(program, "\n"));
        assert_int_equal(telemetry->actual_instructions, image->manifest->expected_instructions);
        assert_int_equal(telemetry->actual_bytes,
                         INSTRUCTION_BYTES * telemetry->actual_instructions);
        assert_int_equal(telemetry->expected_bytes, telemetry->actual_bytes);
        assert_int_equal(telemetry->global_loads,
                         occurrences(program, "LDG.") + occurrences(program, "LDGSTS"));
        assert_int_equal(telemetry->global_stores, occurrences(program, "STG.") +
                                                       occurrences(program, "RED.E") +
                                                       occurrences(program, "ATOMG."));
        assert_int_equal(telemetry->barriers, occurrences(program, " BAR."));
        assert_int_equal(telemetry->constant_loads, occurrences(program, "c[0x"));
        assert_int_equal(telemetry->host_fallbacks, 0);
        assert_int_equal(telemetry->registers, image->manifest->registers);
        assert_memory_equal(telemetry->grid, image->manifest->grid, sizeof telemetry->grid);
        assert_in_range(telemetry->highest_bit, 1, 128);
        assert_in_range(telemetry->encoded_bits, telemetry->encoded_fields,
                        128 * telemetry->actual_instructions);
        assert_true(telemetry->encoded_fields > telemetry->actual_instructions);
    }
}

static void a_name_has_one_image(void **state)
{
    (void)state;
    for (int i = 0; i < launch_count; i++) {
        for (int j = 0; j < i; j++) {
            const sm86t_image_result *a = &launches[i].image;
            const sm86t_image_result *b = &launches[j].image;
            assert_int_equal(!strcmp(a->manifest->variant->name, b->manifest->variant->name),
                             !memcmp(a->sha256, b->sha256, sizeof a->sha256));
        }
    }
}

static bool program_has(const char *contract, struct tensors inputs, const char *word)
{
    sm86t_plan *plan;
    sm86t_plan_result result = SM86T_INIT(sm86t_plan_result);
    sm86t_op op = op_of(contract, &inputs, NULL, NULL);
    assert_ok(sm86t_plan_create(&plan, &op, NULL, NULL));
    assert_ok(sm86t_plan_manifest(plan, 0, &result));
    bool found = strstr(result.manifest->program, word);
    sm86t_plan_free(plan);
    return found;
}

static void only_bf16_products_use_the_tensor_cores(void **state)
{
    (void)state;
    for (sm86t_dtype dtype = SM86T_F32; dtype <= SM86T_BF16; dtype++) {
        sm86t_tensor even = tensor_shaped(dtype, SHAPE(256, 256));
        sm86t_tensor odd = tensor_shaped(dtype, SHAPE(37, 37));
        sm86t_tensor heads = tensor_shaped(dtype, SHAPE(2, 64, 4, 32));
        bool wanted = dtype == SM86T_BF16;
        assert_int_equal(program_has("matmul_nt", TENSORS(&even, &even), "HMMA"), wanted);
        assert_int_equal(program_has("matmul_nt", TENSORS(&odd, &odd), "HMMA"), wanted);
        assert_int_equal(program_has("matmul_nt_backward", TENSORS(&even, &even, &even), "HMMA"),
                         wanted);
        assert_int_equal(program_has("sdpa", TENSORS(&heads, &heads, &heads), "HMMA"), wanted);
    }
}

static void aligned_rows_are_loaded_128_bits_at_a_time(void **state)
{
    (void)state;
    static const char wide[] = "LDG.E.128";
    for (sm86t_dtype dtype = SM86T_F32; dtype <= SM86T_BF16; dtype++) {
        sm86t_tensor x = tensor_shaped(dtype, SHAPE(64, 1024));
        sm86t_tensor weight = tensor_shaped(dtype, SHAPE(1024));
        sm86t_tensor each_row = tensor_shaped(SM86T_F32, SHAPE(64));
        sm86t_tensor ids = tensor_shaped(SM86T_I32, SHAPE(64));
        assert_true(program_has("add", TENSORS(&x, &x), wide));
        assert_true(program_has("swiglu_backward", TENSORS(&x, &x, &x), wide));
        assert_true(program_has("rms_norm", TENSORS(&x, &weight), wide));
        assert_true(program_has("layer_norm_backward",
                                TENSORS(&x, &x, &weight, &each_row, &each_row), wide));
        assert_true(program_has("embedding", TENSORS(&x, &ids), wide));
        assert_true(program_has("cross_entropy", TENSORS(&x, &ids), wide));
        assert_true(program_has("argmax", TENSORS(&x), wide));
        x.data = (void *)(uintptr_t)sm86t_dtype_bytes(dtype);
        assert_false(program_has("relu", TENSORS(&x), wide));
    }
}

static void zero_rows_have_no_manifest(void **state)
{
    (void)state;
    sm86t_tensor x = tensor_shaped(SM86T_F32, SHAPE(0, 64));
    sm86t_tensor weight = tensor_shaped(SM86T_F32, SHAPE(64));
    sm86t_op op = op_of("layer_norm", &(struct tensors){2, {&x, &weight}}, NULL, NULL);
    sm86t_plan *plan;
    sm86t_plan_result result = SM86T_INIT(sm86t_plan_result);
    sm86t_image_result image = SM86T_INIT(sm86t_image_result);
    assert_ok(sm86t_plan_create(&plan, &op, NULL, NULL));
    assert_refused(sm86t_plan_manifest(plan, 0, &result), SM86T_ERROR_EMIT, "zero rows");
    assert_int_equal(result.failure, SM86T_FAILURE_ROWS_ZERO);
    assert_int_equal(result.telemetry->failure, SM86T_FAILURE_ROWS_ZERO);
    assert_non_null(strstr(result.telemetry->variant, "layer-norm-forward-f32-64"));
    assert_null(result.manifest);
    assert_refused(sm86t_plan_image(plan, 0, &image), SM86T_ERROR_EMIT, "zero rows");
    assert_string_equal(image.code, "rows-zero");
    assert_null(image.bytes);
    assert_refused(sm86t_plan_manifest(plan, 1, &result), SM86T_ERROR_INVALID, "no launch 1");
    sm86t_plan_free(plan);
}

static void the_hash_is_that_of_the_whole_cubin(void **state)
{
    (void)state;
    const sm86t_image_result *image = &launches[launch_count - 1].image;
    char path[4096];
    char digits[2 * SM86T_SHA256_BYTES + 1];
    snprintf(path, sizeof path, "%s/kernel.cubin", scratch_folder());
    write_whole_file(path, image->bytes, image->byte_count);
    for (int i = 0; i < SM86T_SHA256_BYTES; i++)
        snprintf(digits + 2 * i, sizeof "ff", "%02x", image->sha256[i]);
    int status;
    char *output = run_command(&status, "sha256sum '%s'", path);
    assert_memory_equal(output, digits, strlen(digits));
    free(output);
}

static size_t code_offset(const uint8_t *cubin)
{
    Elf64_Ehdr header;
    memcpy(&header, cubin, sizeof header);
    for (int i = 0; i < header.e_shnum; i++) {
        Elf64_Shdr section;
        memcpy(&section, cubin + header.e_shoff + i * sizeof section, sizeof section);
        if (section.sh_flags & SHF_EXECINSTR)
            return section.sh_offset;
    }
    fail_msg("the cubin has no code");
    return 0;
}

static sm86t_telemetry rejection_of(const sm86t_manifest *manifest, const uint8_t *bytes,
                                    uint64_t byte_count, sm86t_failure wanted)
{
    sm86t_telemetry telemetry = SM86T_INIT(sm86t_telemetry);
    assert_refused(
        sm86t_image_verify(manifest, bytes, byte_count, launches[0].image.sha256, &telemetry),
        SM86T_ERROR_EMIT, sm86t_failure_code(wanted));
    assert_int_equal(telemetry.failure, wanted);
    assert_string_equal(telemetry.variant, manifest->variant->name);
    return telemetry;
}

static void each_alteration_has_its_failure(void **state)
{
    (void)state;
    const sm86t_image_result *image = &launches[0].image;
    const sm86t_manifest *manifest = image->manifest;
    size_t size = image->byte_count;
    uint8_t *bytes = malloc(size);
    uint8_t *code = bytes + code_offset(image->bytes);
    uint8_t *padding = code + manifest->expected_bytes;
    assert_ok(sm86t_image_verify(manifest, image->bytes, size, image->sha256, NULL));

    memcpy(bytes, image->bytes, size); /* the closing branch comes one instruction early */
    memcpy(padding - INSTRUCTION_BYTES, padding, INSTRUCTION_BYTES);
    assert_int_equal(rejection_of(manifest, bytes, size, SM86T_FAILURE_INSTRUCTION_COUNT_MISMATCH)
                         .offending_value,
                     manifest->expected_instructions - 1);

    memcpy(bytes, image->bytes, size);
    memset(code + 2 * INSTRUCTION_BYTES, 0xff, INSTRUCTION_BYTES);
    assert_int_equal(rejection_of(manifest, bytes, size, SM86T_FAILURE_ENCODING).offending_value,
                     2);

    memcpy(bytes, image->bytes, size); /* an instruction hides in the padding */
    memcpy(padding + INSTRUCTION_BYTES, code, INSTRUCTION_BYTES);
    assert_int_equal(
        rejection_of(manifest, bytes, size, SM86T_FAILURE_ENCODED_BYTES_MISMATCH).offending_value,
        manifest->expected_bytes + 2 * INSTRUCTION_BYTES);

    memcpy(bytes, image->bytes, size); /* good code, but other code */
    memcpy(code + INSTRUCTION_BYTES, code, INSTRUCTION_BYTES);
    rejection_of(manifest, bytes, size, SM86T_FAILURE_IDENTITY_INVALID);

    sm86t_manifest other = *manifest;
    other.expected_instructions++;
    rejection_of(&other, image->bytes, size, SM86T_FAILURE_INSTRUCTION_COUNT_MISMATCH);
    assert_refused(sm86t_image_verify(manifest, NULL, size, image->sha256, NULL),
                   SM86T_ERROR_INVALID, "NULL");
    assert_refused(sm86t_image_verify(NULL, bytes, size, image->sha256, NULL), SM86T_ERROR_INVALID,
                   "NULL");
    free(bytes);
}

static void no_damaged_image_passes(void **state)
{
    (void)state;
    const sm86t_image_result *image = &launches[0].image;
    uint64_t seed = 1;
    for (int round = 0; round < 1000; round++) {
        size_t at = (size_t)random_between(&seed, 1, (int64_t)image->byte_count - 1);
        size_t size = round % 4 ? image->byte_count : at;
        uint8_t *bytes = memcpy(malloc(size), image->bytes, size);
        if (at < size)
            bytes[at] ^= 1 << random_bits(&seed) % 8;
        assert_refused(sm86t_image_verify(image->manifest, bytes, size, image->sha256, NULL),
                       SM86T_ERROR_EMIT, "");
        free(bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_catalogue_covers_every_contract),
        cmocka_unit_test(every_provider_is_chosen_or_has_a_reason),
        cmocka_unit_test(manifests_describe_a_launch_that_an_sm86_allows),
        cmocka_unit_test(telemetry_agrees_with_the_listing),
        cmocka_unit_test(a_name_has_one_image),
        cmocka_unit_test(only_bf16_products_use_the_tensor_cores),
        cmocka_unit_test(aligned_rows_are_loaded_128_bits_at_a_time),
        cmocka_unit_test(zero_rows_have_no_manifest),
        cmocka_unit_test(the_hash_is_that_of_the_whole_cubin),
        cmocka_unit_test(each_alteration_has_its_failure),
        cmocka_unit_test(no_damaged_image_passes),
    };
    return cmocka_run_group_tests(tests, open_catalogue, close_catalogue);
}
