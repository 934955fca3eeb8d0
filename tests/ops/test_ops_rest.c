/* The op cases that test_ops leaves. */
#include "ops/cases.h"
#include "ops/devices.h"

int main(void)
{
    return filter_is_set() ? 0 : cases_run(1, 2);
}
