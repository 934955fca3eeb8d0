#include "cublaslt/use.h"

#include "base/system.h"
#include "support/test.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

const char **stand_in_broken_rule;

void stand_in_use(void)
{
    if (stand_in_broken_rule)
        return;
    char path[PATH_MAX];
    int status;
    snprintf(path, sizeof path, "%s/libstand_in.so", scratch_folder());
    char *output = run_command(
        &status,
        "%s -x c -O2 -shared --cudart none -Xcompiler -fPIC,-Wall,-Werror -Iinclude -Isrc "
        "tests/cublaslt/stand_in.cu -o %s -Llib -lsm86emu -lm -Xlinker -rpath,\"$PWD/lib\"",
        require_tool("cuda", "nvcc"), path);
    if (status != 0)
        fail_msg("%s", output);
    free(output);
    void *library = system_library_open(path);
    assert_non_null(library);
    system_library_symbol(library, "stand_in_broken_rule", &stand_in_broken_rule);
    setenv("SM86TRAIN_CUBLASLT", path, 1);
    setenv("SM86TRAIN_MATMUL", "cublaslt", 1);
    setenv("SM86TRAIN_TEST_CUBLASLT", "1", 1);
}
