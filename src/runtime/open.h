/* Opening a device and looking it over, for the layer that decides whether to admit it. */
#ifndef RUNTIME_OPEN_H
#define RUNTIME_OPEN_H

#include "runtime/device.h"

/* Opens "cpu", "emu:N" or "cuda:N". A GPU too old for our kernels has a target without PTX. */
sm86t_status device_open(sm86t_device **out, const char *name, uint32_t threads);

struct device_facts {
    uint64_t free_bytes;
    uint32_t largest_grid_x; /* this and the next are of GPUs */
    uint32_t has_unified_addressing;
};

sm86t_status device_observe(sm86t_device *device, struct device_facts *facts);

/* GPUs only. Waits for the work, and gives its time by the device's own clock. */
sm86t_status device_time(sm86t_device *device, double *seconds, device_work *queue, void *context,
                         sm86t_stream stream);

struct device_rating {
    char card[256]; /* its name, its size and its driver */
    bool is_emulated;
    double bytes_per_second;
    double f32_flops, tensor_flops; /* a second */
};

/* GPUs only. */
sm86t_status device_rate(sm86t_device *device, struct device_rating *rating);

/* These change what a device says of itself, so they come before it is shared. */

/* The GPU will run PTX. */
void device_give_up_cubins(sm86t_device *device);
void device_set_note(sm86t_device *device, const char *note);
void device_set_evidence(sm86t_device *device, const sm86t_evidence *evidence);
void device_reset_counts(sm86t_device *device);

#endif
