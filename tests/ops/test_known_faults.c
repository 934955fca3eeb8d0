/* The known faults, on the CPU and with our machine code. */
#include "ops/known_faults.h"

int main(void)
{
    return known_faults_run() + far_offsets_run();
}
