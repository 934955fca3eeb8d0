/* The cuBLASLt stand-in, for the emulator. */
#ifndef CUBLASLT_USE_H
#define CUBLASLT_USE_H

/* Builds it with nvcc, and sends it every product of the devices that are opened from now on. */
void stand_in_use(void);

/* Once it is in use: where it names the latest rule of cuBLASLt's that a call broke. */
extern const char **stand_in_broken_rule;

#endif
