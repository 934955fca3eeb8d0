/* The probes, as their PTX twins compiled by ptxas. */
#include "emit/probes.h"

static const char *find_ptxas(void)
{
    return require_tool("cuda12", "ptxas");
}

int main(void)
{
    return probes_run(find_ptxas);
}
