/* The elementwise formulas, walks and chains in emitted kernels. */
#ifndef OPS_ELEMENTWISE_GPU_H
#define OPS_ELEMENTWISE_GPU_H

#include "ops/elementwise/chain.h"
#include "ops/gpu/operands.h"

/* One element of each output, from one of each input. */
void elementwise_apply(struct kb *b, enum elementwise_formula formula, const kb_val *in,
                       kb_val *out);

/* As variants spell it, such as "gelu-tanh-backward". */
const char *elementwise_formula_name(enum elementwise_formula formula);

void gpu_add_chain(struct gpu_planner *planner, const struct op_problem *problem,
                   const struct chain_pass *pass);

/* ---- Walks, whose sizes and strides are constants of the kernel, but for the first size ---- */

/* Lists an operand as the next, by what it is along the walk's runs. */
void gpu_list_walked(struct gpu_operands *operands, struct gpu_operand operand, const char *name,
                     const struct walk *walk, int index);

/* The place of an element, which is an I32 or an I64. */
struct gpu_tensor gpu_walk_to(struct kb *b, const struct walk *walk, int operand,
                              struct gpu_tensor tensor, kb_val element);

/* Elements that are `step` apart. Those of any type load as floats. */
kb_vec gpu_load_spaced(struct kb *b, kb_val condition, struct gpu_tensor tensor, int64_t step,
                       int pack);
void gpu_overwrite_spaced(struct kb *b, kb_val condition, struct gpu_tensor tensor, int64_t step,
                          kb_vec values);

/* A variant's name cannot spell a walk or a chain, so it has their hash. */
struct sha256;
void gpu_hash_walk(struct sha256 *hash, const struct walk *walk,
                   const struct gpu_operands *operands);

/* Adds a launch named sm86-KERNEL-TYPE-HASH-v1, with the type of its first operand. */
void gpu_add_hashed(struct gpu_planner *planner, const struct gpu_launch *launch,
                    const char *kernel, const struct gpu_operands *operands, struct sha256 *hash);

#endif
