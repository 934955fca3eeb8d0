/* What a card is, and how fast its maker rates it. */
#include "base/error.h"
#include "runtime/cuda/gpu.h"
#include "runtime/open.h"

#include <stdio.h>
#include <string.h>

/* Multiply-adds a cycle in one SM; the tensor cores' are of 16-bit inputs with FP32 sums. A later
 * card is rated as the last row that it reaches. */
static const struct throughput {
    uint32_t capability;
    int f32, tensor, geforce_tensor;
} throughputs[] = {
    {80, 64, 1024, 1024},   {86, 128, 512, 256},  {90, 128, 2048, 2048},
    {100, 128, 4096, 4096}, {120, 128, 512, 256},
};

static const struct throughput *throughput_of(const struct cuda_device *gpu)
{
    const struct throughput *row = throughputs;
    while (row + 1 < throughputs + COUNT_OF(throughputs) &&
           row[1].capability <= gpu->common.target.compute_capability)
        row++;
    return row;
}

uint32_t cuda_tensor_rate(const struct cuda_device *gpu)
{
    const struct throughput *row = throughput_of(gpu);
    return strstr(gpu->card, "GeForce") ? row->geforce_tensor : row->tensor;
}

sm86t_status device_rate(sm86t_device *device, struct device_rating *rating)
{
    REQUIRE(device->kind == &cuda_kind, "%s is not a GPU", device->name);
    const struct cuda_device *gpu = (const struct cuda_device *)device;
    const sm86t_target *target = &device->target;
    char name[128] = "";
    int version;
    int kilohertz;
    int memory_kilohertz;
    int bus_bits;
    TRY(CUDA_CALL(gpu->driver, cuDeviceGetName, name, sizeof name - 1, gpu->handle));
    TRY(CUDA_CALL(gpu->driver, cuDriverGetVersion, &version));
    TRY(CUDA_CALL(gpu->driver, cuDeviceGetAttribute, &kilohertz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE,
                  gpu->handle));
    TRY(CUDA_CALL(gpu->driver, cuDeviceGetAttribute, &memory_kilohertz,
                  CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, gpu->handle));
    TRY(CUDA_CALL(gpu->driver, cuDeviceGetAttribute, &bus_bits,
                  CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, gpu->handle));

    double cycles = 1e3 * kilohertz * target->multiprocessors;
    *rating = (struct device_rating){
        .is_emulated = device->is_emulated,
        .bytes_per_second =
            2 * 1e3 * memory_kilohertz * bus_bits / 8, /* on both edges of the clock */
        .f32_flops = 2 * cycles * throughput_of(gpu)->f32,
        .tensor_flops = 2 * cycles * target->tensor_rate,
    };
    snprintf(rating->card, sizeof rating->card, "%s, compute %u.%u, %u SMs, driver %d", name,
             target->compute_capability / 10, target->compute_capability % 10,
             target->multiprocessors, version);
    return SM86T_OK;
}

void device_set_evidence(sm86t_device *device, const sm86t_evidence *evidence)
{
    device->target.evidence = evidence;
}
