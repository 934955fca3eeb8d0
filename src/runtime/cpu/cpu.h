/* The CPU device, and what it knows of the processor. */
#ifndef RUNTIME_CPU_CPU_H
#define RUNTIME_CPU_CPU_H

#include <sm86train/device.h>

enum {
    CPU_MOST_THREADS = 1024,
    CPU_BRAND_BYTES = 49
};

/* Zero threads means the cores that this process may use. */
sm86t_status cpu_open(sm86t_device **out, uint32_t threads);

/* The widest set that the processor has and the operating system saves the registers of. */
sm86t_vector_set cpu_widest_vector_set(void);

/* The processor's name for itself, or "CPU". */
void cpu_brand(char brand[CPU_BRAND_BYTES]);

#endif
