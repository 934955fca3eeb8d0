/* Half of the op cases, so that test_ops_rest can run beside it; or all that a filter admits. */
#include "ops/cases.h"
#include "ops/devices.h"

int main(void)
{
    return cases_run(0, filter_is_set() ? 1 : 2);
}
