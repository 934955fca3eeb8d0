/* Faults that other training kernels have had. Each function runs its tests on every test device,
 * and returns the number that failed. */
#ifndef OPS_KNOWN_FAULTS_H
#define OPS_KNOWN_FAULTS_H

int known_faults_run(void);
int far_offsets_run(void);

#endif
