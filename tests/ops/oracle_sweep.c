/* What is too slow for every run: all the op trials on the emulator. */
#include "ops/cases.h"

#include <stdlib.h>

int main(void)
{
    setenv("SM86TRAIN_TEST_SWEEP", "1", 0);
    return cases_run(0, 1);
}
