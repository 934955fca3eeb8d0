/* Kernels for the mutation tests, written with our builder. emu/mutation.h has their contract. */
#ifndef EMU_SUBJECTS_H
#define EMU_SUBJECTS_H

#include "emit/program.h"

enum {
    NORM_ROWS = 2,
    NORM_WIDTH = 512,
    GRADIENT_ROWS = 1024 /* one column of dy, and then one of the normalised x */
};

/* LayerNorm's forward pass. Its second stage reads the sums of `warps_read` warps; there are 4. */
struct program *subject_layer_norm(int warps_read);

/* One column of its weight's gradient. Threads step by `stride` rows; there are 128 of them. */
struct program *subject_weight_gradient(int stride);

/* A pipeline of async copies, ldmatrix and mma, with a divergent loop and conversions after it. */
struct program *subject_pipeline(void);

#endif
