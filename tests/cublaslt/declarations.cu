/* Compiles, as C++, only if our declarations of cuBLASLt agree with NVIDIA's. */
#include <cublasLt.h>

#include "runtime/cuda/lt_api.h"

#include <cstddef>
#include <type_traits>

#define SAME(ours, theirs) static_assert((long)(ours) == (long)(theirs), #ours " differs")

SAME(LT_SUCCESS, CUBLAS_STATUS_SUCCESS);
SAME(LT_INVALID_VALUE, CUBLAS_STATUS_INVALID_VALUE);
SAME(LT_ARCH_MISMATCH, CUBLAS_STATUS_ARCH_MISMATCH);
SAME(LT_NOT_SUPPORTED, CUBLAS_STATUS_NOT_SUPPORTED);
SAME(LT_TYPE_F32, CUDA_R_32F);
SAME(LT_TYPE_F16, CUDA_R_16F);
SAME(LT_TYPE_BF16, CUDA_R_16BF);
SAME(LT_COMPUTE_F32, CUBLAS_COMPUTE_32F);
SAME(LT_COMPUTE_TF32, CUBLAS_COMPUTE_32F_FAST_TF32);
SAME(LT_REDUCE_IN_COMPUTE_TYPE, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
SAME(LT_PROPERTY_MAJOR, MAJOR_VERSION);
SAME(LT_PROPERTY_MINOR, MINOR_VERSION);
SAME(false, CUBLAS_OP_N);
SAME(true, CUBLAS_OP_T);

SAME(LT_DESC_TRANSA, CUBLASLT_MATMUL_DESC_TRANSA);
SAME(LT_DESC_TRANSB, CUBLASLT_MATMUL_DESC_TRANSB);
SAME(LT_DESC_EPILOGUE, CUBLASLT_MATMUL_DESC_EPILOGUE);
SAME(LT_DESC_BIAS_POINTER, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
SAME(LT_DESC_AUX_POINTER, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER);
SAME(LT_DESC_AUX_LD, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD);

SAME(LT_PREFERENCE_WORKSPACE, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
SAME(LT_PREFERENCE_REDUCTION_MASK, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
SAME(LT_PREFERENCE_ALIGNMENT_A, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
SAME(LT_PREFERENCE_ALIGNMENT_B, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES);
SAME(LT_PREFERENCE_ALIGNMENT_C, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES);
SAME(LT_PREFERENCE_ALIGNMENT_D, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);

#define EPILOGUE(name) SAME(LT_##name, CUBLASLT_EPILOGUE_##name)
EPILOGUE(DEFAULT);
EPILOGUE(RELU);
EPILOGUE(BIAS);
EPILOGUE(RELU_BIAS);
EPILOGUE(GELU);
EPILOGUE(GELU_BIAS);
EPILOGUE(DRELU);
EPILOGUE(GELU_AUX);
EPILOGUE(GELU_AUX_BIAS);
EPILOGUE(DGELU);
EPILOGUE(BGRADB);

SAME(sizeof(lt_algorithm), sizeof(cublasLtMatmulAlgo_t));
SAME(sizeof(lt_heuristic), sizeof(cublasLtMatmulHeuristicResult_t));
SAME(sizeof(lt_opaque) >= sizeof(cublasLtMatmulDescOpaque_t), true);
SAME(sizeof(lt_opaque) >= sizeof(cublasLtMatrixLayoutOpaque_t), true);
SAME(sizeof(lt_opaque) >= sizeof(cublasLtMatmulPreferenceOpaque_t), true);

#define FIELD(ours, theirs)                                                                        \
    SAME(offsetof(lt_heuristic, ours), offsetof(cublasLtMatmulHeuristicResult_t, theirs));         \
    SAME(sizeof(lt_heuristic::ours), sizeof(cublasLtMatmulHeuristicResult_t::theirs))
FIELD(algorithm, algo);
FIELD(workspace_bytes, workspaceSize);
FIELD(state, state);
FIELD(waves, wavesCount);

/* We write void * for handles and int for enums, so types need only be passed in the same way. */
template <class Ours, class Theirs>
constexpr bool passed_alike =
    sizeof(Ours) == sizeof(Theirs) &&
    std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> &&std::is_floating_point_v<Ours> ==
        std::is_floating_point_v<Theirs>;

template <class Result, class... Ours, class Status, class... Theirs>
constexpr bool called_alike(Result (*)(Ours...), Status (*)(Theirs...))
{
    if constexpr (sizeof...(Ours) == sizeof...(Theirs))
        return passed_alike<Result, Status> && (passed_alike<Ours, Theirs> && ...);
    return false;
}

#define FUNCTION(name, parameters)                                                                 \
    static_assert(called_alike(decltype(lt_api::name){}, &name), #name " differs");
LT_FUNCTIONS(FUNCTION)
