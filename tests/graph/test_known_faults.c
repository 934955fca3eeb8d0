/* The known faults of whole steps, on the CPU and with our machine code. */
#include "graph/known_faults.h"

int main(int argc, char **argv)
{
    return argc > 1 ? step_faults_resume(argv[1]) : step_faults_run(argv[0]);
}
