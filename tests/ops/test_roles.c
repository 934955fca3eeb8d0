/* The role table, against the specification and against the ops that the tests know. */
#include "ops/direct.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static sm86t_role role_named(const char *contract)
{
    sm86t_role role = SM86T_INIT(sm86t_role);
    assert_ok(sm86t_role_find(contract, &role));
    return role;
}

static sm86t_role role_at(uint32_t index)
{
    sm86t_role role = SM86T_INIT(sm86t_role);
    assert_ok(sm86t_role_at(index, &role));
    return role;
}

static void the_specified_rows_are_there(void **state)
{
    (void)state;
    static const char *const rows[] = {
        "add: add, none -1, residual-norm",
        "mul: multiply, none -1, gated-ffn",
        "matmul_nt: matmul, none -1, blaslt-epilogue qkv-projection-group gated-ffn",
        "linear: matmul, bias 2, blaslt-epilogue qkv-projection-group gated-ffn",
        "rms_norm: rms-norm, none -1, residual-norm",
        "gelu: gelu, none -1, blaslt-epilogue",
        "silu: silu, none -1, blaslt-epilogue gated-ffn",
        "relu: relu, none -1, blaslt-epilogue",
        "swiglu: gated-multiply, none -1, gated-ffn",
        "sdpa: attention, none -1, attention",
    };
    for (int i = 0; i < LENGTH(rows); i++) {
        char text[256];
        snprintf(text, sizeof text, "%.*s", (int)strcspn(rows[i], ":"), rows[i]);
        sm86t_role role = role_named(text);
        FILE *stream = fmemopen(text, sizeof text, "w");
        fprintf(stream, "%s: %s, %s %d,", role.contract, role.op_type, role.epilogue,
                role.epilogue_input);
        for (sm86t_provider provider = 1; provider; provider <<= 1) {
            if (role.providers & provider)
                fprintf(stream, " %s", sm86t_provider_name(provider));
        }
        fclose(stream);
        assert_string_equal(text, rows[i]);
    }
}

static void every_row_has_a_thorough_case(void **state)
{
    (void)state;
    for (uint32_t row = 0; row < sm86t_role_count(); row++) {
        const struct op_rule *rule = rule_named(role_at(row).contract);
        bool found = false;
        for (const struct op_family *const *family = op_families; rule && *family; family++) {
            for (int i = 0; i < (*family)->case_count; i++) {
                const struct op_rule *forward = rule_named((*family)->cases[i].contract);
                found |= (*family)->cases[i].effort == THOROUGH &&
                         (forward == rule || rule_backward(forward) == rule);
            }
        }
        if (!found)
            fail_msg("%s has no thorough case in tests/ops", role_at(row).contract);
    }
}

static void write_operands(FILE *stream, const struct op_rule *rule, unsigned side)
{
    const char *separator = "";
    for (int i = 0; i < rule_operand_count(rule); i++) {
        unsigned traits = rule->operands[i].traits;
        if ((traits & OUT) != side)
            continue;
        bool is_state = traits & UPDATED && !(traits & OPTIONAL);
        fprintf(stream, "%s%s%s%s%s", separator, rule->operands[i].name,
                traits & OPTIONAL ? "?" : "", traits & ADDS ? "+" : "", is_state ? "!" : "");
        separator = ", ";
    }
}

static void signatures_are_those_of_the_header(void **state)
{
    (void)state;
    for (uint32_t row = 0; row < sm86t_role_count(); row++) {
        sm86t_role role = role_at(row);
        const struct op_rule *rule = rule_named(role.contract);
        assert_non_null(rule);
        char text[sizeof role.signature];
        FILE *stream = fmemopen(text, sizeof text, "w");
        fprintf(stream, "%s/%u(", role.contract, role.version);
        write_operands(stream, rule, 0);
        fputs(") -> (", stream);
        write_operands(stream, rule, OUT);
        fputs(")", stream);
        fclose(stream);
        assert_string_equal(role.signature, text);
        assert_int_equal(role.input_count + role.output_count, rule_operand_count(rule));

        const struct op_rule *backward = rule_backward(rule);
        if (role.backward || !rule->parts[0].contract) /* a fused op's gradient is its parts' */
            assert_string_equal(role.backward ? role.backward : "",
                                backward ? backward->contract : "");
        assert_string_equal(role_named(role.contract).signature, role.signature);
    }
}

static void hashes_are_those_that_sha256sum_gives(void **state)
{
    (void)state;
    for (uint32_t row = 0; row < sm86t_role_count(); row++) {
        sm86t_role role = role_at(row);
        int status;
        char *digits =
            run_command(&status, "printf %%s '%s' | sha256sum | cut -c 1-16", role.signature);
        assert_int_equal(role.signature_hash, strtoull(digits, NULL, 16));
        free(digits);
    }
}

static void unknown_rows_are_refused(void **state)
{
    (void)state;
    sm86t_role role = SM86T_INIT(sm86t_role);
    assert_refused(sm86t_role_find("rms-norm", &role), SM86T_ERROR_INVALID, "rms-norm");
    assert_refused(sm86t_role_find(NULL, &role), SM86T_ERROR_INVALID, "NULL");
    assert_refused(sm86t_role_at(sm86t_role_count(), &role), SM86T_ERROR_INVALID, "no row");
    assert_refused(sm86t_role_at(0, NULL), SM86T_ERROR_INVALID, "NULL");
    assert_null(role.contract);
}

static void names_are_stable(void **state)
{
    (void)state;
    static const char *const dtypes[] = {"f32", "bf16", "f16", "i32", "i64", "u8", "bool"};
    static const uint32_t bytes[] = {4, 2, 2, 4, 8, 1, 1};
    static const char *const backends[] = {"sm86", "ptx", "cublaslt", "cpu", "caller"};
    static const char *const failures[] = {"none",
                                           "rows-zero",
                                           "gradient-rows-mismatch",
                                           "instruction-count-mismatch",
                                           "encoding-failed",
                                           "encoded-bytes-mismatch",
                                           "identity-invalid"};
    for (int i = 0; i < LENGTH(dtypes); i++) {
        assert_string_equal(sm86t_dtype_name(i + 1), dtypes[i]);
        assert_int_equal(sm86t_dtype_bytes(i + 1), bytes[i]);
    }
    for (int i = 0; i < LENGTH(backends); i++)
        assert_string_equal(sm86t_backend_name(1U << i), backends[i]);
    for (int i = 0; i < LENGTH(failures); i++)
        assert_string_equal(sm86t_failure_code(i), failures[i]);
    assert_string_equal(sm86t_provider_name(0), "none");
    assert_null(sm86t_provider_name(SM86T_PROVIDER_GATED_FFN | SM86T_PROVIDER_ATTENTION));
    assert_null(sm86t_backend_name(SM86T_BACKEND_SM86 | SM86T_BACKEND_PTX));
    assert_null(sm86t_dtype_name(SM86T_DTYPE_DEFAULT));
    assert_null(sm86t_dtype_name(UINT32_MAX));
    assert_int_equal(sm86t_dtype_bytes(UINT32_MAX), 0);
    assert_null(sm86t_failure_code(UINT32_MAX));
}

static void the_rope_table_holds_cosines_then_sines(void **state)
{
    (void)state;
    float table[3][4];
    assert_ok(sm86t_rope_table(&table[0][0], 3, 4, 100));
    for (int position = 0; position < 3; position++) {
        const double wanted[] = {cos(position), cos(position / 10.0), sin(position),
                                 sin(position / 10.0)};
        for (int i = 0; i < LENGTH(wanted); i++)
            assert_near(table[position][i], (float)wanted[i], 0);
    }
    assert_refused(sm86t_rope_table(&table[0][0], 3, 3, 100), SM86T_ERROR_INVALID, "even");
    assert_refused(sm86t_rope_table(&table[0][0], -1, 4, 100), SM86T_ERROR_INVALID, "positions");
    assert_refused(sm86t_rope_table(&table[0][0], 3, 4, NAN), SM86T_ERROR_INVALID, "theta");
    assert_refused(sm86t_rope_table(NULL, 3, 4, 100), SM86T_ERROR_INVALID, "NULL");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_specified_rows_are_there),
        cmocka_unit_test(every_row_has_a_thorough_case),
        cmocka_unit_test(signatures_are_those_of_the_header),
        cmocka_unit_test(hashes_are_those_that_sha256sum_gives),
        cmocka_unit_test(unknown_rows_are_refused),
        cmocka_unit_test(names_are_stable),
        cmocka_unit_test(the_rope_table_holds_cosines_then_sines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
