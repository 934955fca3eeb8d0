/* The emulator's cycle model, for `bench step --model`. */
#ifndef CLI_BENCH_MODEL_H
#define CLI_BENCH_MODEL_H

#include <sm86train/tensor.h>

/* Makes the emulator pose as this card, with memory for any step. Call it before the device opens.
 */
void bench_model_choose(const char *card);

/* From now on kernels are modelled, and not run. */
void bench_model_stop_running(void);

/* Adds up what is launched from now on. */
void bench_model_observe(void);

/* Prints each kernel's share, the device memory in use, and last the tokens per second. */
void bench_model_report(int64_t tokens, double flops_per_token, sm86t_dtype dtype);

#endif
