/* The shapes are those of one model: 24 sequences of 256 tokens, a width of 1024 in 16 heads, 8
 * experts, and 12288 classes, of which 256 are drawn. A number in a name is the row's width. Tensor
 * cores take bf16. Epsilons and decays are large, so that a kernel that mistakes one fails its
 * trial. */
#include "ops/ledger/obligations.h"

/* clang-format off */
#define F32 SM86T_F32
#define BF16 SM86T_BF16

#define TOKENS      ".=6144 "
#define ACTIVATIONS ".=6144x1024 "
#define PARAMETERS  "N=4194304 "
#define DENSE       TOKENS "N=1024 K=1024"
#define HEADS       "B=24 Q=256 K=256 H=16 G=16 D=64"
#define ROTATED     "B=24 T=256 H=32 D=64 P=256" /* the heads of q, and then of k */
#define SCORES      ".=24x16 Q=256 K=256", {.causal = SM86T_CAUSAL_END}
#define HEAD_MAJOR  "x=24x256x16x64 y=24x16x256x64", {.permutation = {0, 2, 1, 3}}
#define EXPERTS     DENSE " E=8"
#define ROUTED      TOKENS "K=1 C=1024"
#define CANDIDATES  TOKENS "S=256 W=257"
#define IGNORING    {.has_ignore_label = 1, .ignore_label = 3} /* a label that a trial draws */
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
    FORWARD(LayerNormForward1024, {"layer_norm"}, F32, {NORM(1024), {.epsilon = 0.25F}}),
    FORWARD(LayerNormForward64, {"layer_norm"}, F32, {NORM(64), {.epsilon = 0.25F}}),
    FORWARD(LayerNormForward256, {"layer_norm"}, F32, {NORM(256), {.epsilon = 0.25F}}),
    FORWARD(DenseHMMAForward, {"matmul_nt"}, BF16, {DENSE}),
    FORWARD(AttentionHMMAForward, {"attention_scores", "attention_values"}, BF16, {HEADS}),
    FORWARD(RoutedHMMAForward, {"grouped_matmul_nt"}, BF16, {EXPERTS}),
    FORWARD(QKVRoPEForward, {"rope"}, BF16, {ROTATED}),
    FORWARD(CausalSoftmaxForward256, {"softmax"}, BF16, {SCORES}),
    FORWARD(HeadMajorTokenPermutation, {"permute"}, BF16, {HEAD_MAJOR}),
    FORWARD(TokenHashRoute, {"hash_route"}, F32, {TOKENS "K=1", {.classes = 8}}),
    FORWARD(RoutingTelemetry, {"route"}, F32, {TOKENS "K=1 E=8", {.classes = 8}}),
    FORWARD(RoutedGather, {"route_gather"}, BF16, {ROUTED}),
    FORWARD(GELUForward, {"gelu"}, BF16, {ACTIVATIONS}),
    FORWARD(InverseRouteGather, {"route_combine"}, BF16, {ROUTED}),
    FORWARD(ResidualAdd, {"add"}, F32, {ACTIVATIONS}),

    SAMPLED(NegativeClassRNG, {"draw_classes"}, F32,
            {"Z=2 S=256", {.distribution = SM86T_DRAW_LOG_UNIFORM, .classes = 12288, .count = 256}}),
    SAMPLED(ClassRowGather256, {"embedding"}, F32, {LOOKUP "C=256"}),
    SAMPLED(PositiveClassDot, {"row_dot"}, F32, {TOKENS "C=256"}),
    SAMPLED(ImportanceCorrection, {"sampled_logits"}, F32, {CANDIDATES " log_expected:f32", IGNORING}),
    SAMPLED(CandidateConcatenate, {"sampled_logits"}, F32, {CANDIDATES, IGNORING}),
    SAMPLED(SampledCrossEntropy, {"cross_entropy"}, F32, {TOKENS "V=257", IGNORING}),
    SAMPLED(LossSeed, {"cross_entropy_backward"}, F32, {TOKENS "V=257 d_sum:f32 divisor:i64"}),
    SAMPLED(CachedCrossEntropyBackward, {"cross_entropy_backward"}, F32, {TOKENS "V=257", IGNORING}),
    SAMPLED(CandidateSplit, {"sampled_logits_backward"}, F32, {CANDIDATES, IGNORING}),

    BACKWARD(AdjointCopy, {"copy"}, F32, {ACTIVATIONS}),
    BACKWARD(DenseHMMAReverse, {"matmul_nt_backward"}, BF16, {DENSE " d_weight:f32"}),
    BACKWARD(LayerNormBackward1024, {"layer_norm_backward"}, F32, {NORM(1024) D_INPUT}),
    BACKWARD(LayerNormBackward64, {"layer_norm_backward"}, F32, {NORM(64) D_INPUT}),
    BACKWARD(LayerNormBackward256, {"layer_norm_backward"}, F32, {NORM(256) D_INPUT}),
    BACKWARD(LayerNormParameterGradient1024, {"layer_norm_backward"}, F32, {NORM(1024) "-d_x"}),
    BACKWARD(LayerNormParameterGradient64, {"layer_norm_backward"}, F32, {NORM(64) "-d_x"}),
    BACKWARD(LayerNormParameterGradient256, {"layer_norm_backward"}, F32, {NORM(256) "-d_x"}),
    BACKWARD(QKVRoPEBackward, {"rope_backward"}, BF16, {ROTATED}),
    BACKWARD(AttentionHMMAReverse, {"attention_values_backward", "attention_scores_backward"}, BF16,
             {HEADS}),
    BACKWARD(SoftmaxBackward256, {"softmax_backward"}, BF16, {SCORES}),
    BACKWARD(TokenHeadPermutationBackward, {"permute_backward"}, BF16, {HEAD_MAJOR}),
    BACKWARD(RoutedGatherBackward, {"route_gather_backward"}, BF16, {ROUTED}),
    BACKWARD(RoutedHMMAReverse, {"grouped_matmul_nt_backward"}, BF16, {EXPERTS " d_weight:f32"}),
    BACKWARD(GELUBackward, {"gelu_backward"}, BF16, {ACTIVATIONS}),
    BACKWARD(InverseRouteBackward, {"route_combine_backward"}, BF16, {ROUTED " -d_gates"}),
    BACKWARD(ResidualBackward, {"add_backward"}, F32, {ACTIVATIONS}),
    BACKWARD(PositiveClassDotBackward, {"row_dot_backward"}, F32, {TOKENS "C=256"}),
    BACKWARD(ClassRowScatter256, {"embedding_backward"}, F32, {LOOKUP "C=256 +d_table"}),
    BACKWARD(AdjointAccumulate, {"copy"}, BF16, {ACTIVATIONS "+y"}),
    BACKWARD(EmbeddingScatter1024, {"embedding_backward"}, F32, {LOOKUP "C=1024 +d_table"}),

    UPDATE(GradientAccumulate, {"copy"}, F32, {ACTIVATIONS "+y"}),
    UPDATE(ReductionScratchClear, {"clear"}, F32, {"N=1024"}),
    UPDATE(GradientSquareReduction, {"clip_gradients"}, F32, {CLIP "-clipped"}),
    UPDATE(GradientPartialReduction, {"clip_gradients"}, F32, {CLIP "-clipped"}),
    UPDATE(DeviceClipScale, {"clip_gradients"}, F32, {CLIP "-clipped"}),
    UPDATE(DeviceGradientScale, {"clip_gradients"}, F32, {CLIP}),
    UPDATE(AdamW, {"adamw"}, BF16, {PARAMETERS "scale:f32", {.epsilon = 0.25F, .weight_decay = 0.25F}}),

    REST(CrossEntropyRowsLaunch, {"cross_entropy"}, F32, {EXACT}),
    REST(CrossEntropyPartialLaunch, {"cross_entropy"}, F32, {EXACT " -losses"}),
    REST(CrossEntropyFinalizeLaunch, {"cross_entropy"}, F32, {EXACT " -losses +sum +count"}),
    REST(EmbeddingScatter512, {"embedding_backward"}, F32, {LOOKUP "C=512 +d_table"}),
};
/* clang-format on */
