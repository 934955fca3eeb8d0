/* No layer calls upward: the lint refuses the includes, and the objects have no such call. */
#include "support/test.h"

#include <stdlib.h>

static void assert_lint_gives(int wanted, const char *folder, const char *header)
{
    int status;
    char *output = run_command(&status,
                               "top=$PWD && cd '%s' && mkdir -p %s && echo '#include %s' >%s/a.c "
                               "&& awk -f \"$top/mk/layers.awk\" %s/a.c",
                               scratch_folder(), folder, header, folder, folder);
    if (status != wanted)
        fail_msg("%s in %s gave %d: %s", header, folder, status, output);
    free(output);
}

static void the_lint_refuses_each_upward_include(void **state)
{
    (void)state;
    assert_lint_gives(0, "src/ops/norm", "\"emit/kb.h\"");
    assert_lint_gives(1, "src/ops/norm", "\"graph/graph.h\"");
    assert_lint_gives(1, "src/ops", "<graph/graph.h>");
    assert_lint_gives(1, "src/ops", "\"./graph/graph.h\"");
    assert_lint_gives(1, "src/ops", "\"ops/../graph/graph.h\"");
    assert_lint_gives(1, "src/emit", "\"runtime/device.h\"");
    assert_lint_gives(1, "src/emu", "\"emit/sm86/latency.h\"");
    assert_lint_gives(1, "src/lm", "\"base/error.h\"");
    assert_lint_gives(1, "examples", "\"base/error.h\"");
    assert_lint_gives(1, "src/new", "<stdio.h>");
}

/* A public header can be included anywhere, so only the symbols show who calls whom. */
static void the_objects_call_only_downward(void **state)
{
    (void)state;
    int status;
    char *calls = run_command(
        &status,
        "nm -A -g $(find build/obj/src -name '*.o' ! -path '*/src/lm/*' ! -path '*/src/cli/*') | "
        "awk '{ split($1, path, \"/\") } $(NF - 1) == \"U\" { used[path[4] \" \" $NF]; next } "
        "{ home[$NF] = path[4] } END { for (use in used) { split(use, pair); "
        "if (pair[2] in home && home[pair[2]] != pair[1]) print pair[1] \">\" home[pair[2]] } }' | "
        "LC_ALL=C sort -u | xargs");
    assert_string_equal(calls, "emit>base emit>isa emu>base emu>isa graph>base graph>ops "
                               "graph>runtime isa>base ops>base ops>emit ops>isa ops>runtime "
                               "runtime>base\n");
    free(calls);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_lint_refuses_each_upward_include),
        cmocka_unit_test(the_objects_call_only_downward),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
