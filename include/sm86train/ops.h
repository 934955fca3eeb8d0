/* The ops: their attributes, the role table that lists them, and last, their contracts. */
#ifndef SM86TRAIN_OPS_H
#define SM86TRAIN_OPS_H

#include <sm86train/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SM86T_IGNORE_LABEL (-100)

/* The bit of an axis in `axes`. Axis -1 is the last, and -2 the one before it. */
#define SM86T_AXIS(axis) (1U << ((uint32_t)(axis)&31U))

enum {
    SM86T_GELU_ERF = 0,
    SM86T_GELU_TANH = 1
};

enum {
    SM86T_ACTIVATION_RELU = 1,
    SM86T_ACTIVATION_GELU = 2,
    SM86T_ACTIVATION_SILU = 3
};

enum {
    SM86T_CAUSAL_NONE = 0,
    SM86T_CAUSAL_END = 1,  /* query i sees keys 0 .. i + Tk - Tq, as decoding needs */
    SM86T_CAUSAL_START = 2 /* query i sees keys 0 .. i, as PyTorch's is_causal does */
};

enum {
    SM86T_ROPE_HALVES = 0,  /* element i pairs with i + D/2, as in Hugging Face models */
    SM86T_ROPE_ADJACENT = 1 /* element 2i pairs with 2i + 1 */
};

enum {
    SM86T_DRAW_UNIFORM = 0,
    SM86T_DRAW_LOG_UNIFORM = 1 /* for classes in order of falling frequency */
};

/* The attributes of every op. Setting one that the op does not read is an error. A backward op
 * takes the attributes of its forward op. */
typedef struct sm86t_attributes {
    uint32_t size;
    float epsilon;             /* default: 1e-6 for rms_norm, 1e-5 for layer_norm, 1e-8 for adamw */
    uint32_t gelu_form;        /* SM86T_GELU_* */
    uint32_t rope_pairing;     /* SM86T_ROPE_* */
    float scale;               /* default: 1 / sqrt(D) for attention, and 0 for the scale op */
    uint32_t causal;           /* SM86T_CAUSAL_* */
    int64_t window;            /* a causal query sees at most this many keys; default all */
    float dropout;             /* the share of elements that is dropped */
    uint32_t has_ignore_label; /* otherwise the ignored label is SM86T_IGNORE_LABEL */
    int64_t ignore_label;
    float beta1;         /* default 0.9 */
    float beta2;         /* default 0.999 */
    int64_t undecayed;   /* this many of the planned elements, at the end, get no weight decay */
    float weight_decay;  /* adamw multiplies a weight by 1 - rate * weight_decay */
    uint32_t activation; /* SM86T_ACTIVATION_*; it has no default */
    uint32_t axes;      /* SM86T_AXIS bits; default: all for sum and mean, and otherwise the last */
    uint32_t keep_axes; /* 1 leaves each summed axis in the shape, with size 1 */
    sm86t_dtype dtype;  /* of y, if not described; default: that of x, but for cast f32 */
    float delta;        /* where the Huber loss turns linear; default 1 */
    float label_smoothing; /* the share of each target that is spread over all classes */
    float value;           /* a number for an application's own op */
    uint32_t salt;         /* ops with different salts draw, or hash, independently */
    uint32_t distribution; /* SM86T_DRAW_* */
    int64_t classes;       /* how many classes or experts there are; it has no default */
    int64_t count;         /* how many are chosen or drawn; default 1 */
    uint8_t permutation[SM86T_MAX_RANK]; /* the dimension of x that each of y's is */
    int64_t chunk_rows; /* the most rows whose logits are held at once; default: the op chooses */
    float momentum;     /* the share of the velocity that a step keeps; default none */
    uint32_t nesterov;  /* 1 steps from where the velocity leads */
} sm86t_attributes;

/* A family of fused kernels that an op may join. Each is one bit. */
typedef uint64_t sm86t_provider;
enum {
    SM86T_PROVIDER_NONE = 0,
    SM86T_PROVIDER_BLASLT_EPILOGUE = 1,
    SM86T_PROVIDER_QKV_PROJECTION_GROUP = 2,
    SM86T_PROVIDER_GATED_FFN = 4,
    SM86T_PROVIDER_RESIDUAL_NORM = 8,
    SM86T_PROVIDER_ATTENTION = 16,
    SM86T_PROVIDER_HEAD_LOSS = 32,
    SM86T_PROVIDER_ELEMENTWISE = 64 /* open to every elementwise op, and so in no row's mask */
};

/* A row of the role table. Its pointers are to static strings. */
typedef struct sm86t_role {
    uint32_t size;
    uint32_t version;
    const char *contract;
    uint64_t signature_hash; /* the first 8 bytes of the signature's SHA-256, big-endian */
    const char *op_type;     /* such as "matmul" */
    const char *epilogue;    /* "none" or "bias" */
    int32_t epilogue_input;  /* the input that the epilogue needs, or -1 */
    uint32_t input_count;
    uint32_t output_count;
    uint32_t reserved;
    sm86t_provider providers;
    const char *backward; /* the contract of its gradient, or NULL */
    char signature[256];  /* such as "rms_norm/1(x, weight) -> (y, rstd?)" */
} sm86t_role;

/* How many rows the role table has. A later version may add rows anywhere, so find one by name. */
SM86T_API uint32_t sm86t_role_count(void);

/* The row at an index below that count. */
SM86T_API sm86t_status sm86t_role_at(uint32_t index, sm86t_role *role);

/* The row of that contract. Fails with SM86T_ERROR_INVALID if there is none. */
SM86T_API sm86t_status sm86t_role_find(const char *contract, sm86t_role *role);

/* Such as "gated-ffn", and "none" for 0; NULL for anything but one provider. */
SM86T_API const char *sm86t_provider_name(sm86t_provider provider);

/* Fills `table`, positions * head_size floats on the host, for the rope op. Pair i at position p
 * turns by p * theta^(-2i / head_size), worked out in double precision. */
SM86T_API sm86t_status sm86t_rope_table(float *table, int64_t positions, int64_t head_size,
                                        double theta);

#ifdef __cplusplus
}
#endif

/* clang-format off */
/* The contracts.
 *
 * An op is named by its contract. Below, `?` marks an operand that may be left out, `+` an output
 * that may be accumulated into, and `!` one that is read and updated in place. "..." is any number
 * of leading dimensions, whose product is the op's rows. Those dimensions must have one stride
 * between them, and the last dimension of every operand must be contiguous. Indices, statistics
 * for each row and the rope table are dense. Rows and widths are below 2^31; offsets are 64-bit.
 *
 * A float operand is f32, bf16 or f16, each on its own unless the contract says otherwise.
 * Arithmetic and sums are FP32, and an output is rounded once. Equal inputs give equal bits on one
 * device. An output overlaps no other operand, except where the contract says "in place": there it
 * may be the very same view as an input.
 *
 * A backward op's d_NAME has the shape of NAME. Each of its outputs is `?+`.
 *
 * Elementwise, with any strides, and in place. Inputs broadcast as NumPy's do: their last dimensions
 * line up, and one of size 1, or one that is missing, repeats. Here alone, every gradient has the
 * shape of y. That of an input which was broadcast must then be summed, as a graph does by itself.
 *   copy(x) -> y+, which converts its type    copy_backward(d_y) -> d_x
 *   cast(x) -> y, from any type to a float    cast_backward(d_y) -> d_x          [dtype]
 *   scale(x) -> y = scale x                   scale_backward(d_y) -> d_x         [scale]
 *   add(a, b) -> y                            add_backward(d_y) -> d_a, d_b
 *   sub(a, b) -> y                            sub_backward(d_y) -> d_a, d_b
 *   mul(a, b) -> y                            mul_backward(d_y, a, b) -> d_a, d_b
 *   div(a, b) -> y                            div_backward(d_y, a, b) -> d_a, d_b
 *   exp(x) -> y                               exp_backward(d_y, x) -> d_x
 *   log(x) -> y                               log_backward(d_y, x) -> d_x
 *   sqrt(x) -> y                              sqrt_backward(d_y, x) -> d_x
 *   tanh(x) -> y                              tanh_backward(d_y, x) -> d_x
 *   sigmoid(x) -> y                           sigmoid_backward(d_y, x) -> d_x
 *   gelu(x) -> y                              gelu_backward(d_y, x) -> d_x       [gelu_form]
 *   silu(x) -> y                              silu_backward(d_y, x) -> d_x
 *   relu(x) -> y, which keeps NaN             relu_backward(d_y, x) -> d_x
 *                                             which is d_y unless x <= 0, so also at NaN
 *   swiglu(gate, up) -> y = silu(gate) * up   swiglu_backward(d_y, gate, up) -> d_gate, d_up
 *   dropout(x, random?) -> y                  dropout_backward(d_y, random?) -> d_x
 *       [dropout, salt] Element i, in row-major order, is 0 if the high 24 bits of word i of the
 *       draws (below) are under dropout * 2^24, and otherwise x / (1 - dropout). With no `random`,
 *       y = x. A graph gives it the store's state when it trains, and none when it evaluates.
 *
 * Along axes [axes], with any strides. The rows of these are their first dimension. Their backward
 * ops use only the shape of x, or of the pieces.
 *   sum(x) -> y+                              sum_backward(d_y, x) -> d_x   [keep_axes, dtype]
 *   mean(x) -> y+, which is 0 for no terms    mean_backward(d_y, x) -> d_x  [keep_axes, dtype]
 *   concat(x0, x1, x2?, ..., x7?) -> y        concat_backward(d_y, x0, ...) -> d_x0, ..., d_x7
 *       Joins them along one axis. They must agree on the others.
 *
 * Softmax along one axis [axes, causal]. Its rows are the dimensions before that axis and before the
 * last two. A causal one takes x as [..., Tq, Tk]. Where all is hidden or -infinity, y is 0.
 *   softmax(x) -> y                           softmax_backward(d_y, y) -> d_x
 *
 * Products. x [..., K], weight [N, K], bias [N], y [..., N]. x, weight and d_y share a type.
 *   matmul_nt(x, weight) -> y+                y = x weight^T
 *   matmul_nt_backward(d_y, x, weight) -> d_x, d_weight
 *   linear(x, weight, bias) -> y+             y = x weight^T + bias
 *   linear_backward(d_y, x, weight) -> d_x, d_weight, d_bias
 *
 * Products for experts, whose rows come in E groups, one after another. weight is [E, N, K], and
 * counts, i32 or i64 [E], gives each group's rows; any may be 0. Rows after the last group give
 * zeros. A count that is negative, or runs past the rows, is an index out of range, and is cut.
 *   grouped_matmul_nt(x, weight, counts) -> y+            y = x weight[e]^T, for a row of group e
 *   grouped_matmul_nt_backward(d_y, x, weight, counts) -> d_x, d_weight
 *
 * Norms over the last dimension [epsilon]. x [..., C]; weight, bias [C]; mean, rstd f32 [...].
 *   rms_norm(x, weight) -> y, rstd?           y = x rstd weight; rstd = (mean(x^2) + epsilon)^-1/2
 *   rms_norm_backward(d_y, x, weight, rstd) -> d_x, d_weight
 *   layer_norm(x, weight, bias?) -> y, mean?, rstd?        y = (x - mean) rstd weight + bias
 *   layer_norm_backward(d_y, x, weight, mean, rstd) -> d_x, d_weight, d_bias
 *
 * Attention [scale, causal, window]. Its rows are the batch, B. q and y [B, Tq, H, D];
 * k and v [B, Tk, G, D], where G divides H and query head h reads head h / (H / G). The first three
 * strides are free. These and their gradients share a type, and D is at most 256. lse, f32
 * [B, H, Tq], is the log of each softmax's denominator. mask is [B, H, Tq, Tk] with any strides,
 * and any of its dimensions may be 1: a bool mask is true where a key is seen, and a float mask is
 * added to the scaled scores. A query that sees no key gives y = 0 and lse = -infinity.
 * In a 16-bit type, the softmax's weights and the scores' gradients may be rounded to that type.
 * documents, i32 or i64 [B, Tq], packs several into a row, and needs Tk = Tq: each run of equal
 * values is a document, and a query sees no key outside its own. To start each document's rotary
 * positions from 0, give rope its `positions`. A window needs a causal mask, and leaves a query the
 * last `window` keys of those that the causal mask does. What these hide costs next to no time.
 * Dropout of the weights is not built, and fails with SM86T_ERROR_UNSUPPORTED.
 *   sdpa(q, k, v, mask?, documents?) -> y, lse?            y = softmax(scale q k^T + mask) v
 *   sdpa_backward(d_y, q, k, v, y, lse, mask?, documents?) -> d_q, d_k, d_v
 *
 * Attention in parts, which a graph joins into sdpa where nothing else needs the scores or weights.
 * The products' operands are as above, with scores and weights [B, H, Tq, Tk] of the same type.
 * Between them, weights = softmax(scores).
 *   attention_scores(q, k) -> scores          scores = scale q k^T               [scale]
 *   attention_scores_backward(d_scores, q, k) -> d_q, d_k
 *   attention_values(weights, v) -> y         y = weights v
 *   attention_values_backward(d_y, weights, v) -> d_weights, d_v
 *
 * Rotary positions [rope_pairing], in place. Its rows are the batch. x [B, T, H, D] with D even
 * and the first three strides free. table, f32 [P, D], holds each position's D/2 cosines and then
 * its D/2 sines: see sm86t_rope_table. positions, i32 or i64 [B, T], defaults to 0 .. T-1; one out
 * of range gives zeros. The pair (a, b) becomes (a cos - b sin, b cos + a sin).
 *   rope(x, table, positions?) -> y           rope_backward(d_y, table, positions?) -> d_x
 *
 * Lookup. table [V, C], ids i32 or i64 [...], y [..., C]. An id out of range gives a row of zeros.
 * The backward op uses only the shape of `table`, and gives no gradient to the row that is named by
 * [ignore_label], as with PyTorch's padding_idx. If that is set and names no row, it is no error.
 *   embedding(table, ids) -> y                embedding_backward(d_y, table, ids) -> d_table
 *
 * Loss [ignore_label, label_smoothing]. logits [..., V], labels i32 or i64 [...]. sum, an f32
 * scalar, adds up lse - logits[label] over the counted rows, and count, an i64 scalar, counts them.
 * lse and losses are f32 [...]. A row whose label is ignored or out of range is not counted: its
 * loss and gradient are 0. d_sum is an f32 scalar, by default 1; the gradient is divided by
 * `divisor`, an i64 scalar, if that is above 0. d_logits works in place on logits.
 *   cross_entropy(logits, labels) -> sum+, count?+, lse?, losses?
 *   cross_entropy_backward(d_sum?, logits, labels, lse, divisor?) -> d_logits
 *       With label_smoothing = s, logits[label] above is (1 - s) logits[label] + s mean(logits).
 *
 * Elementwise losses, with any strides. Both inputs have one shape, since these do not broadcast.
 * sum, an f32 scalar, adds up each element's loss, and count, an i64 scalar, counts the elements.
 * With e = prediction - target, and d_sum an f32 scalar:
 *   mse(prediction, target) -> sum+, count?+          e^2
 *   huber(prediction, target) -> sum+, count?+        e^2 / 2 up to |e| = delta, then linear [delta]
 *   binary_cross_entropy(logits, target) -> sum+, count?+      log(1 + exp(logits)) - target logits
 *   mse_backward(d_sum, prediction, target) -> d_prediction, d_target, and so for the others
 *
 * A model's head with its loss: cross_entropy of linear(x, weight, bias), or of matmul_nt, with the
 * operands and attributes of those. The logits have the type of x. They are made in the workspace,
 * some rows at a time [chunk_rows], in at most 512 MiB or one row. The backward op needs nothing
 * from the forward one and gives the same loss, so a step runs it alone, and makes each logit once.
 *   linear_cross_entropy(x, weight, labels, bias?) -> sum+, count?+, lse?, losses?
 *   linear_cross_entropy_backward(d_sum?, x, weight, labels, bias?, divisor?)
 *       -> d_x, d_weight, d_bias, sum?+, count?+, lse?, losses?
 *
 * Updates. Tensors are dense f32 [n], whose rows are their elements. Scalars are on the device, so
 * that a captured step can change them: step and count are i64, and the others f32.
 *   clip_gradients(gradient, max_norm, count?) -> clipped?, norm, scale
 *       With c = max(count, 1): norm = |gradient| / c, and clipped = gradient * scale, in place,
 *       where scale = min(1, max_norm / (norm + 1e-6)) / c. A max_norm of 0 means no limit. If the
 *       norm is not finite, scale is NaN and clipped is a copy of gradient.
 *   adamw(gradient, rate, scale?) -> master!, first_moment!, second_moment!, step!, weight?
 *       [beta1, beta2, epsilon, weight_decay, undecayed]
 *       Step number step + 1 of AdamW on gradient * scale, which then adds 1 to step. weight gets
 *       a bf16 or f16 copy of master. If scale is not finite, nothing is written.
 *   sgd(gradient, rate, scale?) -> master!, velocity!, step!, weight?
 *       [momentum, nesterov, weight_decay, undecayed]
 *       With g = gradient * scale + weight_decay * master: velocity = momentum * velocity + g, and
 *       master loses rate * velocity, or with nesterov rate * (g + momentum * velocity). The rest is
 *       as for adamw.
 *   clear(x) -> y
 *       Zeros, of any float type. It uses only the shape of x, which may be y itself.
 *   tally(sum, count?) -> total_sum+, total_count+
 *       Passes on a loss, an f32 and an i64 scalar, as its one row. With no count, it counts as 1.
 *
 * Selection. x [..., V], index i32 or i64 [...]. The first of equal values wins; NaN is greatest.
 *   argmax(x) -> index
 *   pack_signs(x) -> mask       x [..., 8], mask u8 [...]. Bit i is set unless x[..., i] <= 0.
 *
 * Reordering dimensions [permutation], with any strides. Its rows are the first dimension of y.
 * Dimension i of y is dimension permutation[i] of x; by default they are reversed.
 *   permute(x) -> y                           permute_backward(d_y) -> d_x
 *
 * Random draws [salt]. `random`, i64 [2], is a seed and a counter. Word i of an op's draws is word
 * i % 4 of Philox4x32-10, whose 128-bit counter is i / 4 and then that counter, and whose key is
 * seed + salt * 0x9e3779b97f4a7c15. So every backend draws the same bits.
 *   next_random(state) -> random, next
 *       random = state, and next, in place, is that with 1 added to the counter.
 *
 * Routing tokens to experts. ids are [...]. experts, places and sources are [..., K], for the K
 * experts of each token, and these and counts [E] are i32 or i64. Their elements, in order, are the
 * assignments. No token is dropped, and nothing needs the host.
 *   hash_route(ids) -> experts                                [classes = E, count = K, salt]
 *       A token's first expert is floor(E w / 2^32), where w is word 4 * id of the draws with a
 *       seed and a counter of 0. Its others are the next, round from E - 1 to 0.
 *   top_k(x) -> values, indices                               [count = K]
 *       The K greatest of each row of x [..., V], greatest first, ordered as argmax orders them.
 *   top_k_backward(d_values, x, indices) -> d_x               which uses only the shape of x
 *   route(experts) -> counts, places, sources, imbalance?     [classes = E, at most 65536]
 *       Sorts the assignments by expert, and otherwise keeps their order: number a goes to
 *       places[a], and sources is the inverse. counts has each expert's assignments. imbalance, an
 *       f32 scalar, is the greatest count over the mean count: from 1 to E, or 0 with no tokens.
 *       Assignments that are out of range go last, and are not counted.
 * A sorted tensor is [..., K, C], with a row for each place, as grouped_matmul_nt takes it. Tokens
 * are [..., C], and gates [..., K]. An entry that is out of range stands for a row of zeros.
 *   route_gather(x, places, sources) -> y                     y[p] = x[sources[p] / K]
 *   route_gather_backward(d_y, places) -> d_x
 *   route_combine(x, places, sources, gates?) -> y            y[t] = sum gates[t, k] x[places[t, k]]
 *   route_combine_backward(d_y, x, places, sources, gates?) -> d_x, d_gates
 *
 * A sampled softmax over V classes, with S negatives that every row shares.
 *   draw_classes(random) -> classes, log_expected?     [classes = V, count = S, distribution, salt]
 *       Draws with replacement. Words 4i and 4i + 1 are the low and high halves of a fraction u, and
 *       classes[i], i32 or i64, is floor(V u), or if log-uniform floor((V + 1)^u) - 1. log_expected,
 *       f32 [S], is the log of S times the chance of that class.
 *   row_dot(a, b) -> y                        a and b [..., C], y [...]
 *   row_dot_backward(d_y, a, b) -> d_a, d_b
 *   sampled_logits(positive, negative, labels, classes, log_expected?) -> logits, targets
 *       [ignore_label]. positive [...] has the logit of each row's label, and negative [..., S]
 *       those of the classes. logits [..., 1 + S] is the first and then negative - log_expected, but
 *       -infinity where a class is the row's label. targets [...] are its labels for cross_entropy:
 *       0, or SM86T_IGNORE_LABEL where the label is ignored.
 *   sampled_logits_backward(d_logits, labels, classes) -> d_positive, d_negative
 *
 * Fused ops. Each computes what its parts do one after another, and has their operands and rules;
 * a graph joins them by itself. A value that passes between parts is rounded to the type of x (for
 * `sum`, of a) before it is used, whether or not it is written, and as an output has that type.
 *   add_rms_norm(a, b, weight) -> y, sum?, rstd?                 the norm of sum = a + b [epsilon]
 *   add_layer_norm(a, b, weight, bias?) -> y, sum?, mean?, rstd?
 *   rope_qk(q, k, table, positions?) -> y_q, y_k                 k may have fewer heads than q
 *   rope_qk_backward(d_y_q, d_y_k, table, positions?) -> d_q, d_k
 *   rope_sdpa(q, k, v, mask?, documents?, table, positions?) -> y, lse?, y_q, y_k
 *       sdpa of y_q = rope(q), y_k = rope(k) and v, which all share a type and a length.
 *   rope_sdpa_backward(d_y, y_q, y_k, v, y, lse, mask?, documents?, table, positions?)
 *       -> d_q, d_k, d_v                                         of which only d_v may accumulate
 *   qkv_projection(x, q_weight, k_weight, v_weight, q_bias?, k_bias?, v_bias?) -> q, k, v
 *   qkv_projection_backward(d_q, d_k, d_v, x, q_weight, k_weight, v_weight)
 *       -> d_x, d_q_weight, d_k_weight, d_v_weight, d_q_bias, d_k_bias, d_v_bias
 *   gated_linear(x, gate_weight, up_weight, gate_bias?, up_bias?) -> y, gate?, up?
 *       Two products, and y = swiglu(gate, up).
 *   gate_up_backward(d_gate, d_up, x, gate_weight, up_weight)
 *       -> d_x, d_gate_weight, d_up_weight, d_gate_bias, d_up_bias
 *   swiglu_linear_backward(d_y, x, weight, gate, up) -> d_gate, d_up, d_weight, d_bias
 *       The backward op of a product whose x was swiglu(gate, up).
 *   linear_activation(x, weight, bias?) -> y, pre?               y = f(pre) [activation, gelu_form]
 *   activation_linear_backward(d_y, x, weight, pre) -> d_pre, d_weight, d_bias
 *       The backward op of a product whose x was f(pre).
 *   linear_residual(x, weight, bias?, residual) -> y, pre?       y = residual + pre, in place too
 *       A graph keeps these parts apart, so that the add may join the norm that follows it.
 * Where several products give d_x, it is one FP32 sum, rounded once.
 *
 * cuBLASLt, where it serves a product, orders its sums in its own way. In its epilogues `pre` is
 * not rounded before it is used, and ReLU turns NaN into 0.
 */
/* clang-format on */

#endif
