/* Admission, and cards that are too old, too small or faulty. Each case must end in a working
 * device, or in a message that says what to do. */
#include "base/error.h"
#include "runtime/pose.h"
#include "support/test.h"

#include <sm86train/admission.h>
#include <sm86train/emu.h>

#include <stdlib.h>
#include <string.h>

static const uint64_t MEBIBYTE = 1 << 20;

static sm86t_status open_with(sm86t_device **device, const char *name, sm86t_requirements wanted)
{
    wanted.size = sizeof wanted;
    sm86t_device_options options = {sizeof options, 1, &wanted};
    return sm86t_device_open(device, name, &options);
}

static void assert_not_admitted(const char *name, sm86t_requirements wanted, const char *words)
{
    sm86t_device *device = NULL;
    assert_refused(open_with(&device, name, wanted), SM86T_ERROR_NO_DEVICE, words);
    assert_null(device);
}

static const sm86t_requirements ANY;

static void a_verdict_has_every_finding(void **state)
{
    (void)state;
    static const char *const names[] = {
        "compute-capability", "free-memory", "mapped-range-end", "grid-x",
        "unified-addressing", "submission",  "timestamps",       "host-fallbacks",
        "resource-manager",   "qmd",         "pushbuffer",       "gpfifo"};
    sm86t_verdict *verdict = NULL;
    sm86t_finding finding = SM86T_INIT(sm86t_finding);
    sm86emu_counters counters;
    sm86emu_reset_counters();
    assert_ok(sm86t_verdict_create(&verdict, "emu", NULL));
    assert_ok(sm86t_verdict_check(verdict));
    assert_int_equal(sm86t_verdict_count(verdict), COUNT_OF(names));
    for (uint32_t at = 0; at < COUNT_OF(names); at++) {
        assert_ok(sm86t_verdict_at(verdict, at, &finding));
        assert_string_equal(finding.requirement, names[at]);
        assert_true(finding.is_met && *finding.evidence);
        assert_true(at > 0 || (finding.wanted == 86 && finding.observed == 86));
    }
    assert_refused(sm86t_verdict_at(verdict, COUNT_OF(names), &finding), SM86T_ERROR_INVALID, "12");

    /* The self-check really ran, on the tensor cores too, and is not counted as the caller's. */
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    assert_ok(sm86t_verdict_describe_device(verdict, &info));
    sm86emu_read_counters(&counters);
    assert_true(counters.launches >= 4 && counters.hmmas > 0);
    assert_true(info.cubin_launches == 0 && !info.note);
    sm86t_verdict_free(verdict);
}

static void the_cpu_is_asked_only_for_memory(void **state)
{
    (void)state;
    sm86t_device *device = NULL;
    assert_ok(
        open_with(&device, "cpu", (sm86t_requirements){0, 999, MEBIBYTE, .grid_x = UINT64_MAX}));
    sm86t_device_free(device);
    assert_not_admitted("cpu", (sm86t_requirements){.mapped_range_end = MEBIBYTE << 40},
                        "cpu is refused for free-memory (wanted 1099511627776.0 MiB, observed ");
}

static void compute_7_5_is_refused(void **state)
{
    (void)state;
    pose_as((struct pose){.compute_capability = 75});
    assert_not_admitted("emu", ANY,
                        "emu is refused for compute-capability (wanted 8.0, observed 7.5): use "
                        "another GPU, or the cpu device");
}

static void compute_8_9_runs_our_cubins(void **state)
{
    (void)state;
    pose_as((struct pose){.compute_capability = 89});
    sm86t_device *device = NULL;
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    assert_ok(open_with(&device, "emu", (sm86t_requirements){.compute_capability = 89}));
    assert_ok(pose_add_vectors(device, 100));
    assert_ok(sm86t_device_describe(device, &info));
    assert_true(info.cubin_launches == 1 && info.ptx_launches == 0);
    sm86t_device_free(device);
}

static void a_refusal_names_each_unmet_requirement(void **state)
{
    (void)state;
    pose_as((struct pose){
        .largest_grid_x = 65535, .lacks_unified_addressing = true, .lacks_timestamps = true});
    assert_not_admitted("emu", (sm86t_requirements){.compute_capability = 89},
                        "emu is refused for compute-capability (wanted 8.9, observed 8.6), "
                        "grid-x (wanted 2147483647, observed 65535), "
                        "unified-addressing (wanted yes, observed no), "
                        "timestamps (wanted yes, observed no): ");
}

static void too_little_memory_says_what_would_help(void **state)
{
    (void)state;
    uint64_t usual = sm86emu_set(SM86EMU_MEMORY_BYTES, 8 * MEBIBYTE);
    assert_not_admitted("emu", (sm86t_requirements){.free_memory_bytes = 16 * MEBIBYTE},
                        "free-memory (wanted 16.0 MiB, observed 8.0 MiB): close other programs");
    assert_not_admitted("emu", (sm86t_requirements){.mapped_range_end = 9 * MEBIBYTE},
                        "mapped-range-end (wanted 9.0 MiB, observed 0.0 MiB): close other");
    sm86t_device *device = NULL;
    void *memory;
    assert_ok(open_with(&device, "emu", (sm86t_requirements){.mapped_range_end = 7 * MEBIBYTE}));
    assert_refused(sm86t_device_allocate(device, &memory, 9 * MEBIBYTE), SM86T_ERROR_OUT_OF_MEMORY,
                   "only 7 MiB of its 8 are free: close other programs on it, or use a smaller");
    assert_ok(pose_add_vectors(device, 10));
    sm86t_device_free(device);
    sm86emu_set(SM86EMU_MEMORY_BYTES, usual);
}

static void wrong_results_with_no_ptx_compiler_give_both_reasons(void **state)
{
    (void)state;
    pose_as((struct pose){.cubins = CUBINS_MISS_A_BLOCK});
    assert_not_admitted("emu", ANY, "the machine code failed its self-check: rms_norm in f32 gave");
    assert_non_null(strstr(sm86t_last_error(), "submission (wanted yes, observed no)"));
    assert_non_null(strstr(sm86t_last_error(), "the driver's PTX compiler is not installed"));
}

static void a_fault_in_the_self_check_points_to_ptx(void **state)
{
    (void)state;
    pose_as((struct pose){.cubins = CUBINS_FAULT});
    assert_not_admitted("emu", ANY, "run again with SM86TRAIN_CODEGEN=ptx");
}

static void a_sticky_error_asks_for_a_restart(void **state)
{
    (void)state;
    static const char words[] = "a kernel used a bad address: restart the program";
    sm86t_device *device = NULL;
    sm86t_device *second = NULL;
    pose_as((struct pose){0});
    assert_ok(open_with(&device, "emu", ANY));
    pose_as((struct pose){.cubins = CUBINS_FAULT});
    assert_refused(pose_add_vectors(device, 10), SM86T_ERROR_DEVICE, words);
    assert_refused(sm86t_device_synchronize(device, NULL), SM86T_ERROR_DEVICE, words);
    assert_int_not_equal(open_with(&second, "emu", ANY), SM86T_OK);
    assert_non_null(strstr(sm86t_last_error(), words));
    sm86t_device_free(device);
}

int main(void)
{
    unsetenv("SM86TRAIN_CODEGEN");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_verdict_has_every_finding),
        cmocka_unit_test(the_cpu_is_asked_only_for_memory),
        cmocka_unit_test_teardown(compute_7_5_is_refused, pose_end),
        cmocka_unit_test_teardown(compute_8_9_runs_our_cubins, pose_end),
        cmocka_unit_test_teardown(a_refusal_names_each_unmet_requirement, pose_end),
        cmocka_unit_test(too_little_memory_says_what_would_help),
        cmocka_unit_test_teardown(wrong_results_with_no_ptx_compiler_give_both_reasons, pose_end),
        cmocka_unit_test_teardown(a_fault_in_the_self_check_points_to_ptx, pose_end),
        cmocka_unit_test_teardown(a_sticky_error_asks_for_a_restart, pose_end),
    };
    return cmocka_run_group_tests_name("admission", tests, NULL, NULL);
}
