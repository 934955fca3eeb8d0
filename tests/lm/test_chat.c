/* Chat templates. interop_tokenizer.py compares them with transformers. */
#include "lm/text_folder.h"
#include "support/test.h"

#include <stdio.h>
#include <string.h>

enum {
    ROOM = 2048
};

static const char *const ROLES[] = {"user"};
static const char *const CONTENTS[] = {" é?\n"};

/* `*text` lasts until the next call. */
static sm86t_status render(const char *template, const char **text)
{
    sm86t_lm_tokenizer *tokenizer;
    assert_ok(text_tokenizer(&tokenizer, text_document(), template));
    int32_t ids[ROOM];
    uint64_t count = 0;
    sm86t_status status =
        sm86t_lm_tokenizer_encode_chat(tokenizer, ROLES, CONTENTS, 1, ids, ROOM, &count);
    *text = text_decoded(tokenizer, ids, count);
    sm86t_lm_tokenizer_free(tokenizer);
    return status;
}

/* The snippet goes after what makes the template one of ChatML. */
static sm86t_status render_snippet(const char *snippet, const char **text)
{
    static const char turn[] = "<|im_start|>assistant\n<|im_end|>";
    char template[ROOM];
    snprintf(template, sizeof template, "%s%s", turn, snippet);
    sm86t_status status = render(template, text);
    *text += status == SM86T_OK ? strlen(turn) : 0;
    return status;
}

static void a_conversation_gets_the_default_system_prompt(void **state)
{
    (void)state;
    const char *text;
    assert_ok(render(CHATML_TEMPLATE, &text));
    assert_string_equal(text, "<|im_start|>system\nBe kind.<|im_end|>\n<|im_start|>user\n é?\n"
                              "<|im_end|>\n<|im_start|>assistant\n");
}

static void templates_mean_what_they_do_in_jinja(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a \n  {% if true %}\nb {%- endif -%} \n c{# }} #}\nd\n", "a \nbcd"},
        {"\n  {%+ if 1 +%}\n{% endif %}  {{ 1 }}\n {{- 2 }}", "\n  \n  12"},
        {"{{ 'a' + messages[0].content | trim + \"\\t\\u00e9\" }}", "aé?\té"},
        {"{{ messages[-1]['content'] | length }}{{ messages[3] is defined }}", "4False"},
        {"{{ 1 + 2 * 3 ~ '' == 7 if 0 else -7 // 2 }} {{ -7 % 3 }} {{ 2 <= 2 }}", "-4 2 True"},
        {"{{ not 1 in [1] }} {{ '' or 'x' }} {{ 0 and nothing.at.all }} {{ none }}{{ no }}",
         "False x 0 None"},
        {"{% set x = 1 %}{% for i in range(3) %}{% set x = x + i %}{{ x }}{% endfor %}{{ x }}",
         "1231"},
        {"{% set n = namespace(s=0) %}{% for i in [4, 5] %}{% set n.s = n.s + i * loop.index %}"
         "{% endfor %}{{ n.s }}",
         "14"},
        {"{{ [1, 2, 3][::-1] | join('-') }} {{ [1, 2, 3][1:] | join }} {{ [1, 2][:-5] | length }}",
         "3-2-1 23 0"},
        {"{{ 'a,b,'.split(',') | tojson }} {{ 'xxaxx'.lstrip('x').replace('a', 'bb') }}",
         "[\"a\", \"b\", \"\"] bbxx"},
        {"{% if tools %}a{% elif 'role' not in messages[0] %}b{% else %}{{ {'k': {'j': 1}}.k.j }}"
         "{% endif %}",
         "1"},
        {"{% for key, value in {'b': 1, 'a': 2} | items %}{{ key ~ value }}{% endfor %}", "b1a2"},
        {"{{ 1 == true }} {{ 2 == true }} {{ false in [0] }}", "True False True"},
        {"{{ {'a': [], 'b': [1, none]} | tojson(indent=1) }}",
         "{\n \"a\": [],\n \"b\": [\n  1,\n  null\n ]\n}"},
        {"{% if false %}{{ x | never_reached }}{% endif %}{{ y | default('d') }}", "d"},
    };
    for (size_t at = 0; at < sizeof cases / sizeof cases[0]; at++) {
        const char *text;
        assert_ok(render_snippet(cases[at][0], &text));
        assert_string_equal(text, cases[at][1]);
    }
}

static void a_template_that_cannot_be_reproduced_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{% macro m() %}{% endmacro %}", "\"macro\""},
        {"{{ 'a' | wordwrap }}", "\"wordwrap\""},
        {"{{ 'a'.split() }}", "\"split\""},
        {"{% for a in x if a %}{% endfor %}", "\"if\""},
        {"{{ 1.5 }}", "1.5"},
        {"{{ messages }}", "printing"},
        {"{{ 1 < 2 < 3 }}", "\"<\""},
        {"{% if true %}", "the end"},
        {"{{ 'a", "inside a string"},
        {"{# a", "inside a tag"},
        {"{% set n = namespace() %}{% set n.a = n %}", "hold itself"},
        {"{{ range(65536 * 65536) }}", "\"range\""},
    };
    const char *text;
    for (size_t at = 0; at < sizeof cases / sizeof cases[0]; at++)
        assert_refused(render_snippet(cases[at][0], &text), SM86T_ERROR_UNSUPPORTED, cases[at][1]);
    char deep[ROOM / 2] = "{{ ";
    memset(deep + strlen(deep), '(', 500);
    memcpy(deep + strlen(deep), "}}", sizeof "}}");
    assert_refused(render_snippet(deep, &text), SM86T_ERROR_UNSUPPORTED, "nested");
    assert_refused(render("[INST] {{ messages[0].content }} [/INST]", &text),
                   SM86T_ERROR_UNSUPPORTED, "neither the ChatML nor Llama 3 form");
    assert_refused(render_snippet("{% set m = messages[0] %}{% set m.role = 1 %}", &text),
                   SM86T_ERROR_UNSUPPORTED, "no namespace");
    assert_refused(render(NULL, &text), SM86T_ERROR_UNSUPPORTED, "no chat template");
    assert_refused(render_snippet("{{ raise_exception('Alone!') if not messages[1] }}", &text),
                   SM86T_ERROR_INVALID, "Alone!");
    assert_refused(render_snippet("{{ raise_exception('') if not messages[1] }}", &text),
                   SM86T_ERROR_INVALID, "gives no reason");
}

static void a_template_that_is_cut_anywhere_is_run_or_refused(void **state)
{
    (void)state;
    for (size_t size = 0; size < sizeof CHATML_TEMPLATE; size++) {
        char template[] = CHATML_TEMPLATE;
        template[size] = '\0';
        const char *text;
        sm86t_status status = render(template, &text);
        assert_true(status == SM86T_OK || status == SM86T_ERROR_UNSUPPORTED);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_conversation_gets_the_default_system_prompt),
        cmocka_unit_test(templates_mean_what_they_do_in_jinja),
        cmocka_unit_test(a_template_that_cannot_be_reproduced_is_refused),
        cmocka_unit_test(a_template_that_is_cut_anywhere_is_run_or_refused),
    };
    return cmocka_run_group_tests_name("chat templates", tests, NULL, NULL);
}
