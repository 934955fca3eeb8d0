/* The probes, as our cubins. */
#include "emit/probes.h"

int main(void)
{
    return probes_run(NULL);
}
