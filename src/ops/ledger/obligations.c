/* The shapes are those of one model: 24 sequences of 256 tokens, a width of 1024 in 16 heads, and
 * 12288 classes. A number in a name is the row's width. Tensor cores take bf16. */
#include "ops/ledger/obligations.h"

/* clang-format off */
#define F32 SM86T_F32
#define BF16 SM86T_BF16

#define TOKENS      ".=6144 "
#define ACTIVATIONS ".=6144x1024 "
#define PARAMETERS  "N=4194304 "
#define DENSE       TOKENS "N=1024 K=1024"
#define HEADS       "B=24 Q=256 K=256 H=16 G=16 D=64"
#define ROTATED     "B=24 T=256 H=16 G=16 D=64 P=256"
#define SCORES      ".=24x16 Q=256 K=256", {.causal = SM86T_CAUSAL_END}
#define LOOKUP      TOKENS "V=12288 "
#define EXACT       TOKENS "V=12288"
#define NORM(width) TOKENS "C=" #width " bias:* "
#define D_INPUT     "-d_weight -d_bias"
#define CLIP        PARAMETERS "count:i64 "

#define SET_UP(name, ...)   {#name, "set-up", __VA_ARGS__}
#define FORWARD(name, ...)  {#name, "forward", __VA_ARGS__}
#define SAMPLED(name, ...)  {#name, "sampled loss", __VA_ARGS__}
#define BACKWARD(name, ...) {#name, "backward", __VA_ARGS__}
#define UPDATE(name, ...)   {#name, "update", __VA_ARGS__}
#define REST(name, ...)     {#name, "exact loss and the rest", __VA_ARGS__}

const struct obligation obligations[OBLIGATION_COUNT] = {
    SET_UP(GradientAccumulatorClear, {"clear"}, F32, {PARAMETERS}),
    SET_UP(IncomingGradientClear, {"clear"}, BF16, {"N=6291456"}),
    SET_UP(InputTransfer, .is_transfer = true),

    FORWARD(EmbeddingGather1024, {"embedding"}, F32, {LOOKUP "C=1024"}),
    FORWARD(LayerNormForward1024, {"layer_norm"}, F32, {NORM(1024)}),
    FORWARD(LayerNormForward64, {"layer_norm"}, F32, {NORM(64)}),
    FORWARD(LayerNormForward256, {"layer_norm"}, F32, {NORM(256)}),
    FORWARD(DenseHMMAForward, {"matmul_nt"}, BF16, {DENSE}),
    FORWARD(AttentionHMMAForward, {"attention_scores", "attention_values"}, BF16, {HEADS}),
    FORWARD(RoutedHMMAForward, {NULL}, BF16, {""}), /* TODO: its op */
    FORWARD(QKVRoPEForward, {"rope_qk"}, BF16, {ROTATED}),
    FORWARD(CausalSoftmaxForward256, {"softmax"}, BF16, {SCORES}),
    FORWARD(HeadMajorTokenPermutation, {NULL}, BF16, {""}), /* TODO: its op */
    FORWARD(TokenHashRoute, {NULL}, F32, {""}), /* TODO: its op */
    FORWARD(RoutingTelemetry, {NULL}, F32, {""}), /* TODO: its op */
    FORWARD(RoutedGather, {NULL}, BF16, {""}), /* TODO: its op */
    FORWARD(GELUForward, {"gelu"}, BF16, {ACTIVATIONS}),
    FORWARD(InverseRouteGather, {NULL}, BF16, {""}), /* TODO: its op */
    FORWARD(ResidualAdd, {"add"}, F32, {ACTIVATIONS}),

    SAMPLED(NegativeClassRNG, {NULL}, F32, {""}), /* TODO: its op */
    SAMPLED(ClassRowGather256, {"embedding"}, F32, {LOOKUP "C=256"}),
    SAMPLED(PositiveClassDot, {NULL}, F32, {""}), /* TODO: its op */
    SAMPLED(ImportanceCorrection, {NULL}, F32, {""}), /* TODO: its op */
    SAMPLED(CandidateConcatenate, {NULL}, F32, {""}), /* TODO: its op */
    SAMPLED(SampledCrossEntropy, {"cross_entropy"}, F32, {TOKENS "V=257"}),
    SAMPLED(LossSeed, {"cross_entropy_backward"}, F32, {TOKENS "V=257 d_sum:f32 divisor:i64"}),
    SAMPLED(CachedCrossEntropyBackward, {"cross_entropy_backward"}, F32, {TOKENS "V=257"}),
    SAMPLED(CandidateSplit, {NULL}, F32, {""}), /* TODO: its op */

    BACKWARD(AdjointCopy, {"copy"}, F32, {ACTIVATIONS}),
    BACKWARD(DenseHMMAReverse, {"matmul_nt_backward"}, BF16, {DENSE " d_weight:f32"}),
    BACKWARD(LayerNormBackward1024, {"layer_norm_backward"}, F32, {NORM(1024) D_INPUT}),
    BACKWARD(LayerNormBackward64, {"layer_norm_backward"}, F32, {NORM(64) D_INPUT}),
    BACKWARD(LayerNormBackward256, {"layer_norm_backward"}, F32, {NORM(256) D_INPUT}),
    BACKWARD(LayerNormParameterGradient1024, {"layer_norm_backward"}, F32, {NORM(1024) "-d_x"}),
    BACKWARD(LayerNormParameterGradient64, {"layer_norm_backward"}, F32, {NORM(64) "-d_x"}),
    BACKWARD(LayerNormParameterGradient256, {"layer_norm_backward"}, F32, {NORM(256) "-d_x"}),
    BACKWARD(QKVRoPEBackward, {"rope_qk_backward"}, BF16, {ROTATED}),
    BACKWARD(AttentionHMMAReverse, {"attention_values_backward", "attention_scores_backward"}, BF16,
             {HEADS}),
    BACKWARD(SoftmaxBackward256, {"softmax_backward"}, BF16, {SCORES}),
    BACKWARD(TokenHeadPermutationBackward, {NULL}, BF16, {""}), /* TODO: its op */
    BACKWARD(RoutedGatherBackward, {NULL}, BF16, {""}), /* TODO: its op */
    BACKWARD(RoutedHMMAReverse, {NULL}, BF16, {""}), /* TODO: its op */
    BACKWARD(GELUBackward, {"gelu_backward"}, BF16, {ACTIVATIONS}),
    BACKWARD(InverseRouteBackward, {NULL}, BF16, {""}), /* TODO: its op */
    BACKWARD(ResidualBackward, {"add_backward"}, F32, {ACTIVATIONS}),
    BACKWARD(PositiveClassDotBackward, {NULL}, F32, {""}), /* TODO: its op */
    BACKWARD(ClassRowScatter256, {"embedding_backward"}, F32, {LOOKUP "C=256 +d_table"}),
    BACKWARD(AdjointAccumulate, {"copy"}, BF16, {ACTIVATIONS "+y"}),
    BACKWARD(EmbeddingScatter1024, {"embedding_backward"}, F32, {LOOKUP "C=1024 +d_table"}),

    UPDATE(GradientAccumulate, {"copy"}, F32, {ACTIVATIONS "+y"}),
    UPDATE(ReductionScratchClear, {"clear"}, F32, {"N=1024"}),
    UPDATE(GradientSquareReduction, {"clip_gradients"}, F32, {CLIP "-clipped"}),
    UPDATE(GradientPartialReduction, {"clip_gradients"}, F32, {CLIP "-clipped"}),
    UPDATE(DeviceClipScale, {"clip_gradients"}, F32, {CLIP "-clipped"}),
    UPDATE(DeviceGradientScale, {"clip_gradients"}, F32, {CLIP}),
    UPDATE(AdamW, {"adamw"}, BF16, {PARAMETERS "scale:f32"}),

    REST(CrossEntropyRowsLaunch, {"cross_entropy"}, F32, {EXACT}),
    REST(CrossEntropyPartialLaunch, {"cross_entropy"}, F32, {EXACT " -losses"}),
    REST(CrossEntropyFinalizeLaunch, {"cross_entropy"}, F32, {EXACT " -losses +sum +count"}),
    REST(EmbeddingScatter512, {"embedding_backward"}, F32, {LOOKUP "C=512 +d_table"}),
};
/* clang-format on */
