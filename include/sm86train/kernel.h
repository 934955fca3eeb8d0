/* What is known of each emitted kernel: its manifest, its image and its telemetry.
 *
 * Every pointer here leads to memory that belongs to the plan that gave it. Instruction and byte
 * counts cover the code without its padding, at 16 bytes an instruction. */
#ifndef SM86TRAIN_KERNEL_H
#define SM86TRAIN_KERNEL_H

#include <sm86train/status.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SM86T_VARIANT_BYTES 128
#define SM86T_SHA256_BYTES 32

typedef uint32_t sm86t_failure;
enum {
    SM86T_FAILURE_NONE = 0,
    SM86T_FAILURE_ROWS_ZERO = 1,
    SM86T_FAILURE_GRADIENT_ROWS_MISMATCH = 2, /* against the rows of the saved inputs */
    SM86T_FAILURE_INSTRUCTION_COUNT_MISMATCH = 3,
    SM86T_FAILURE_ENCODING = 4,
    SM86T_FAILURE_ENCODED_BYTES_MISMATCH = 5,
    SM86T_FAILURE_IDENTITY_INVALID = 6 /* the hash is not that of the bytes */
};

/* Which specialisation of an op a kernel is. In one version of the library, a name has one image.
 */
typedef struct sm86t_variant {
    uint32_t size;
    uint32_t reserved;
    const char *name;  /* such as "sm86-layer-norm-forward-f32-1024-v1" */
    const char *entry; /* the kernel's symbol in the cubin and in the PTX */
} sm86t_variant;

/* The sizes of an op. One that the op does not have is 0. */
typedef struct sm86t_extents {
    uint32_t size;
    uint32_t reserved;
    int64_t rows;
    int64_t width;    /* elements in a row */
    int64_t elements; /* rows * width */
    int64_t depth;    /* a product's K, a head's size, or the rows of a lookup table */
    int64_t heads;
    int64_t queries;
    int64_t keys;
} sm86t_extents;

/* One parameter of a kernel. */
typedef struct sm86t_scalar {
    uint32_t size;
    uint32_t offset; /* in constant bank 0, from 0x160 */
    uint32_t bytes;
    uint32_t is_pointer;
    const char *name;
} sm86t_scalar;

typedef struct sm86t_scalar_abi {
    uint32_t size;
    uint32_t count;
    const sm86t_scalar *const *scalars;
} sm86t_scalar_abi;

/* "Expected" is what the program holds. Everything from `actual_instructions` on is counted by
 * decoding the finished bytes, and is of the code as written, not as run. */
typedef struct sm86t_telemetry {
    uint32_t size;
    sm86t_failure failure;
    int64_t offending_value;
    char variant[SM86T_VARIANT_BYTES]; /* or the contract, if no variant had been chosen */
    const sm86t_extents *extents;      /* NULL if no plan was made */
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t registers;
    uint32_t shared_bytes;
    uint32_t reduction_passes; /* sums or maxima across threads, for each row or tile */
    uint32_t algorithm_passes; /* times that the main input is read */
    uint32_t host_fallbacks;   /* always 0: an op never moves to another device */
    uint32_t expected_instructions;
    uint32_t expected_bytes;
    uint32_t actual_instructions;
    uint32_t actual_bytes;
    uint32_t constant_loads; /* instructions that read a constant bank */
    uint32_t global_loads;
    uint32_t global_stores;
    uint32_t barriers;
    uint32_t encoded_fields;
    uint32_t encoded_bits;
    uint32_t highest_bit; /* the highest exclusive bit that any field uses */
} sm86t_telemetry;

typedef struct sm86t_manifest {
    uint32_t size;
    uint32_t registers;
    const sm86t_variant *variant;
    const sm86t_extents *extents;
    const sm86t_scalar_abi *scalar_abi;
    uint32_t grid[3]; /* at the planned rows */
    uint32_t block[3];
    uint32_t shared_bytes;         /* static and dynamic */
    uint32_t dynamic_shared_bytes; /* the part that a launch must ask for */
    uint32_t expected_instructions;
    uint32_t expected_bytes;
    const char *program; /* the machine code as text, an instruction a line */
    const char *ptx;     /* the same kernel as PTX */
    const sm86t_telemetry *telemetry;
} sm86t_manifest;

/* Ready, with a manifest; or failed, with none. There is telemetry either way. */
typedef struct sm86t_plan_result {
    uint32_t size;
    sm86t_failure failure;
    const sm86t_manifest *manifest;
    const sm86t_telemetry *telemetry;
} sm86t_plan_result;

/* Ready, with the cubin and its manifest; or failed, with neither. */
typedef struct sm86t_image_result {
    uint32_t size;
    sm86t_failure failure;
    int64_t instruction; /* the index of the one at fault, or -1 */
    const char *code;    /* as sm86t_failure_code gives */
    const uint8_t *bytes;
    uint64_t byte_count;
    uint8_t sha256[SM86T_SHA256_BYTES]; /* of the whole cubin */
    const sm86t_manifest *manifest;
    const sm86t_telemetry *telemetry;
} sm86t_image_result;

/* A stable string, such as "rows-zero", and "none" for 0; NULL for an unknown value. */
SM86T_API const char *sm86t_failure_code(sm86t_failure failure);

/* Checks a cubin, such as one read back from a file, against a manifest and a hash. Fails with
 * SM86T_ERROR_EMIT, and then `telemetry` names the failure. `telemetry` may be NULL. */
SM86T_API sm86t_status sm86t_image_verify(const sm86t_manifest *manifest, const uint8_t *bytes,
                                          uint64_t byte_count, const uint8_t *sha256,
                                          sm86t_telemetry *telemetry);

#ifdef __cplusplus
}
#endif

#endif
