/* Which card a device is, as its driver knows it. */
#ifndef LM_CARD_H
#define LM_CARD_H

#include "library.h"

#include <sm86train/device.h>

#include <stdbool.h>

/* As lm_library_bind, from the driver that the open device has loaded. */
sm86t_status lm_card_bind(void *pointers, const sm86t_device_info *device,
                          const struct lm_symbol *symbols, size_t count);

/* Its number among the cards that this process sees. */
int lm_card_ordinal(const sm86t_device_info *device);

/* Adds the card's UUID to a hash. An ordinal will not do: Slurm shows each rank its own card as
 * number 0. False for the emulator, which any number may use, and for drivers before CUDA 11.4. */
bool lm_card_hash(const sm86t_device_info *device, uint64_t *hash);

#endif
