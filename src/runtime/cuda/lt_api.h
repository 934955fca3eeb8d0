/* The part of cuBLASLt that we use, declared here so that no toolkit is needed to build. A test
 * checks all of it against cublasLt.h. */
#ifndef RUNTIME_CUDA_LT_API_H
#define RUNTIME_CUDA_LT_API_H

#include "runtime/cublaslt.h"

enum {
    LT_SUCCESS = 0,
    LT_INVALID_VALUE = 7,
    LT_ARCH_MISMATCH = 8,
    LT_NOT_SUPPORTED = 15,

    LT_TYPE_F32 = 0,
    LT_TYPE_F16 = 2,
    LT_TYPE_BF16 = 14,
    LT_COMPUTE_F32 = 68,
    LT_COMPUTE_TF32 = 77, /* f32 inputs may be rounded to TF32 */
    LT_REDUCE_IN_COMPUTE_TYPE = 2,
    LT_PROPERTY_MAJOR = 0,
    LT_PROPERTY_MINOR = 1,

    LT_DESC_TRANSA = 3,
    LT_DESC_TRANSB = 4,
    LT_DESC_EPILOGUE = 7,
    LT_DESC_BIAS_POINTER = 8,
    LT_DESC_AUX_POINTER = 11,
    LT_DESC_AUX_LD = 12,

    LT_PREFERENCE_WORKSPACE = 1,
    LT_PREFERENCE_REDUCTION_MASK = 3,
    LT_PREFERENCE_ALIGNMENT_A = 5,
    LT_PREFERENCE_ALIGNMENT_B = 6,
    LT_PREFERENCE_ALIGNMENT_C = 7,
    LT_PREFERENCE_ALIGNMENT_D = 8,
};

/* Room for a descriptor, a layout or a preference of any version. They are built in place, so that
 * running allocates nothing and threads share nothing. */
struct lt_opaque {
    uint64_t words[64];
};

struct lt_heuristic {
    struct lt_algorithm algorithm;
    size_t workspace_bytes;
    int state;
    float waves;
    int reserved[4];
};

/* clang-format off */
#define LT_FUNCTIONS(F) \
    F(cublasLtGetProperty, (int property, int *value)) \
    F(cublasLtCreate, (void **handle)) \
    F(cublasLtDestroy, (void *handle)) \
    F(cublasLtMatmulDescInit_internal, (void *desc, size_t size, int compute, int scale_type)) \
    F(cublasLtMatmulDescSetAttribute, (void *desc, int attribute, const void *value, size_t size)) \
    F(cublasLtMatrixLayoutInit_internal, \
      (void *layout, size_t size, int type, uint64_t rows, uint64_t columns, int64_t ld)) \
    F(cublasLtMatmulPreferenceInit_internal, (void *preference, size_t size)) \
    F(cublasLtMatmulPreferenceSetAttribute, \
      (void *preference, int attribute, const void *value, size_t size)) \
    F(cublasLtMatmulAlgoGetHeuristic, \
      (void *handle, void *desc, void *a, void *b, void *c, void *d, void *preference, \
       int wanted, struct lt_heuristic *results, int *found)) \
    F(cublasLtMatmul, \
      (void *handle, void *desc, const void *alpha, const void *a, void *a_layout, const void *b, \
       void *b_layout, const void *beta, const void *c, void *c_layout, void *d, void *d_layout, \
       const struct lt_algorithm *algorithm, void *workspace, size_t workspace_bytes, void *stream))

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are a name and a parameter list */
#define LT_MEMBER(name, parameters) int (*name) parameters;
struct lt_api {
    LT_FUNCTIONS(LT_MEMBER)
};
#undef LT_MEMBER
/* clang-format on */

/* Fails with SM86T_ERROR_UNSUPPORTED if the library lacks a function, or is too old. */
sm86t_status lt_bind(struct lt_api *api, void *library);

struct lt_descriptors {
    struct lt_opaque operation;
    struct lt_opaque layouts[LT_D + 1];
};

/* Each gives cuBLASLt's status. Only the bias and aux pointers are looked at. */
int lt_describe(const struct lt_api *api, const struct lt_product *product,
                void *const operands[LT_OPERANDS], struct lt_descriptors *out);
int lt_describe_preference(const struct lt_api *api, const struct lt_product *product,
                           uint64_t workspace_bytes, struct lt_opaque *out);

/* A device's hold on the library. */
struct lt_link {
    struct lt_api api;
    void *handle; /* NULL if there is none */
    char absence[256];
};

/* Opens the library for a GPU whose context is retained, and tells its target. Not finding it is
 * no failure. */
sm86t_status lt_attach(sm86t_device *device);
void lt_detach(sm86t_device *device);

#endif
