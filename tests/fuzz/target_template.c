/* An input is a chat template, and then its variables as JSON. */
#include "fuzz/fuzz.h"
#include "lm/text_folder.h"
#include "lm/tokenizer/jinja.h"

#include <stdlib.h>
#include <string.h>

#define VARIABLES                                                                                  \
    FUZZ_NEXT "{\"messages\": [{\"role\": \"user\", \"content\": \" a,b \\u00e9\"},\n"             \
              "{\"role\": \"assistant\", \"content\": \"<think>x</think>y\", \"n\": -3}],\n"       \
              "\"tools\": [{\"f\": [1.5, null, true]}]}"

static void prepare(void)
{
    fuzz_seed_text(CHATML_TEMPLATE VARIABLES);
    fuzz_seed_text(
        "{%- set ns = namespace(last=0, list=[], text='') %}\n"
        "{# a comment -#}\n"
        "{%- for m in messages[::-1] + messages[1:] %}\n"
        "  {%- set ns.last = (ns.last + loop.index0 * 3) % 5 // -2 - m.n|default(1) %}\n"
        "  {%- set ns.list = ns.list + [m, {'a': loop.previtem|default(none)}] %}\n"
        "  {%- set ns.text = ns.text ~ m['content'].split('</think>')[-1].lstrip(' ') %}\n"
        "  {%- for key, value in m.items() %}{{ key }}{{ value|string|trim }}{% endfor %}\n"
        "{%- endfor %}\n"
        "{{ ns.list|tojson(indent=2) }}{{ ns.text|replace('a', \"\\u00e9\\n\")|length "
        "}}\n" VARIABLES);
    fuzz_seed_text(
        "{% if tools is not defined or 'x' in messages[0].content %}\n"
        "{{ raise_exception('no') }}\n"
        "{% elif tools|first is mapping and not (1 >= 2) %}\n"
        "{{ range(1, 9, 2)|join(', ') if tools[0].get('f', 0) != none else 'b' }}\n"
        "{{ strftime_now('%d %b %Y').endswith('0') }}{{ tools == messages }}\n"
        "{% else %}{% for key in tools|last %}{{ key }}{% endfor %}{% endif +%}\n" VARIABLES);
}

static sm86t_status read_input(struct fuzz_span input)
{
    char *source = fuzz_string(fuzz_part(&input));
    json_t *variables = json_loadb(input.bytes, input.size, JSON_ALLOW_NUL, NULL);
    if (!json_is_object(variables)) {
        json_decref(variables);
        variables = json_pack("{s[]}", "messages");
    }
    json_t *before = json_deep_copy(variables);
    struct jinja_template template = {0};
    struct lm_bytes text = {0};
    sm86t_status status = jinja_parse(&template, source);
    if (status == SM86T_OK)
        status = jinja_render(&template, variables, 0, &text);
    assert_true(json_equal(before, variables));
    lm_bytes_free(&text);
    jinja_free(&template);
    json_decref(before);
    json_decref(variables);
    free(source);
    return status;
}

const struct fuzz_target fuzz_template = {"template", prepare, read_input, true};
