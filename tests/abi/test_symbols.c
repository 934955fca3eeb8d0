/* What the libraries export and need, and that each header stands alone in C11 and in C++. */
#include "support/test.h"

#include <sm86train/sm86train.h>

#include <stdlib.h>

static void assert_prints(const char *command, const char *wanted)
{
    int status;
    char *output = run_command(&status, "export LC_ALL=C; %s", command);
    assert_string_equal(output, wanted);
    assert_int_equal(status, 0);
    free(output);
}

/* Each function that the headers declare must be exported with this version, and nothing else. */
static void check_exports(const char *library, const char *headers, const char *version)
{
    int status;
    char *declared =
        run_command(&status,
                    "cat %s | tr '\\n' ' ' | grep -o 'SM86T_API [^(;#]*sm86t_[a-z0-9_]*(' | grep "
                    "-o 'sm86t_[a-z0-9_]*($' | sed 's/($/@@%s/' | LC_ALL=C sort",
                    headers, version);
    char *exported = run_command(&status,
                                 "nm -D --defined-only --with-symbol-versions %s | awk '$2 != "
                                 "\"A\" {print $3}' | LC_ALL=C sort",
                                 library);
    assert_true(*declared);
    assert_string_equal(exported, declared);
    free(declared);
    free(exported);
}

static void the_libraries_export_what_their_headers_declare(void **state)
{
    (void)state;
    check_exports("lib/libsm86train.so",
                  "$(sed -n 's|^#include <\\(.*\\)>|include/\\1|p' include/sm86train/sm86train.h)",
                  "SM86TRAIN_1.0");
    check_exports("lib/libsm86train-lm.so", "include/sm86train/lm*.h", "SM86TRAIN_LM_1.0");
}

static void sonames_carry_the_major_version(void **state)
{
    (void)state;
    assert_int_equal(sm86t_version(), SM86T_VERSION);
    assert_prints(
        "readelf -d lib/libsm86train.so lib/libsm86train-lm.so | sed -n 's/.*soname: //p'",
        "[libsm86train.so.1]\n[libsm86train-lm.so.1]\n");
}

static void the_core_needs_only_the_c_library_and_libyaml(void **state)
{
    (void)state;
    assert_prints("readelf -d lib/libsm86train.so | grep NEEDED | grep -Ev "
                  "'\\[(lib(c|m|dl|pthread|yaml-0|[a-z]*san)\\.so|ld-linux)' | cat",
                  "");
}

static void the_libraries_cannot_abort_exit_or_print(void **state)
{
    (void)state;
    if (IS_SANITIZED)
        SKIP("this build's instruments are linked in, and they do print and exit");
    assert_prints(
        "nm -Du lib/libsm86train.so lib/libsm86train-lm.so | grep -Ew "
        "'abort|_?exit|__assert_fail|(__)?v?printf(_chk)?|puts|perror|stdout|stderr' | cat",
        "");
}

static void each_header_compiles_alone(void **state)
{
    (void)state;
    static const char *const compilers[][2] = {{"cc", "-x c -std=c11"},
                                               {"c++", "-x c++ -std=c++11"}};
    for (size_t i = 0; i < sizeof compilers / sizeof compilers[0]; i++) {
        int status;
        char *output = run_command(
            &status,
            "set -e; for header in include/sm86train/*.h; do "
            "(printf '#include \"%%s\"\\n' $header $header; echo '#ifdef SM86T_INIT\n"
            "typedef struct { uint32_t size, more; } t; t made = SM86T_INIT(t);\n#endif') | "
            "'%s' %s -Iinclude -Wall -Wextra -Wpedantic -Wconversion -Werror -fsyntax-only -; done",
            require_tool("lint", compilers[i][0]), compilers[i][1]);
        assert_string_equal(output, "");
        assert_int_equal(status, 0);
        free(output);
    }
}

static void names_are_not_mangled_in_cpp(void **state)
{
    (void)state;
    int status;
    char *output =
        run_command(&status,
                    "echo '#include <sm86train/sm86train.h>\n"
                    "int main() { sm86t_role role = SM86T_INIT(sm86t_role); "
                    "return sm86t_role_find(\"add\", &role) || !sm86t_catalogue_count(); }' | "
                    "'%s' -x c++ -c -Iinclude -o '%s/main.o' - && nm -u '%s/main.o' | grep -o "
                    "'[_A-Z0-9a-z]*sm86t.*'",
                    require_tool("lint", "c++"), scratch_folder(), scratch_folder());
    assert_string_equal(output, "sm86t_catalogue_count\nsm86t_role_find\n");
    free(output);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_libraries_export_what_their_headers_declare),
        cmocka_unit_test(sonames_carry_the_major_version),
        cmocka_unit_test(the_core_needs_only_the_c_library_and_libyaml),
        cmocka_unit_test(the_libraries_cannot_abort_exit_or_print),
        cmocka_unit_test(each_header_compiles_alone),
        cmocka_unit_test(names_are_not_mangled_in_cpp),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
