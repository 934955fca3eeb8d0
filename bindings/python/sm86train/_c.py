"""The C API, for ctypes. `make bindings` writes this file from the headers."""

# fmt: off
# ruff: noqa: E501
import ctypes as c

from ._library import CORE, LM, Struct, declare

SM86T_OK = 0
SM86T_ERROR_INVALID = 1
SM86T_ERROR_UNSUPPORTED = 2
SM86T_ERROR_OUT_OF_MEMORY = 3
SM86T_ERROR_NO_DEVICE = 4
SM86T_ERROR_DEVICE = 5
SM86T_ERROR_EMIT = 6
SM86T_ERROR_INDEX = 7
SM86T_ERROR_IO = 8
SM86T_ERROR_FORMAT = 9
SM86T_ERROR_INTERNAL = 10
SM86T_BACKEND_SM86 = 1
SM86T_BACKEND_PTX = 2
SM86T_BACKEND_CUBLASLT = 4
SM86T_BACKEND_CPU = 8
SM86T_BACKEND_CALLER = 16
SM86T_VECTOR_PORTABLE = 0
SM86T_VECTOR_AVX2 = 1
SM86T_VECTOR_AVX512 = 2
SM86T_VECTOR_AVX512_BF16 = 3
SM86T_FAILURE_NONE = 0
SM86T_FAILURE_ROWS_ZERO = 1
SM86T_FAILURE_GRADIENT_ROWS_MISMATCH = 2
SM86T_FAILURE_INSTRUCTION_COUNT_MISMATCH = 3
SM86T_FAILURE_ENCODING = 4
SM86T_FAILURE_ENCODED_BYTES_MISMATCH = 5
SM86T_FAILURE_IDENTITY_INVALID = 6
SM86T_DTYPE_DEFAULT = 0
SM86T_F32 = 1
SM86T_BF16 = 2
SM86T_F16 = 3
SM86T_I32 = 4
SM86T_I64 = 5
SM86T_U8 = 6
SM86T_BOOL = 7
SM86T_TENSOR_STRIDED = 1
SM86T_GELU_ERF = 0
SM86T_GELU_TANH = 1
SM86T_ACTIVATION_RELU = 1
SM86T_ACTIVATION_GELU = 2
SM86T_ACTIVATION_SILU = 3
SM86T_CAUSAL_NONE = 0
SM86T_CAUSAL_END = 1
SM86T_CAUSAL_START = 2
SM86T_ROPE_HALVES = 0
SM86T_ROPE_ADJACENT = 1
SM86T_DRAW_UNIFORM = 0
SM86T_DRAW_LOG_UNIFORM = 1
SM86T_PROVIDER_NONE = 0
SM86T_PROVIDER_BLASLT_EPILOGUE = 1
SM86T_PROVIDER_QKV_PROJECTION_GROUP = 2
SM86T_PROVIDER_GATED_FFN = 4
SM86T_PROVIDER_RESIDUAL_NORM = 8
SM86T_PROVIDER_ATTENTION = 16
SM86T_PROVIDER_HEAD_LOSS = 32
SM86T_PROVIDER_ELEMENTWISE = 64
SM86T_ALLOW_TF32 = 1
SM86T_PARAMETER_FROZEN = 1
SM86T_PARAMETER_NO_DECAY = 2
SM86T_PARAMETER_UNSAVED = 4
SM86T_PART_VALUE = 0
SM86T_PART_GRADIENT = 1
SM86T_PART_FIRST_MOMENT = 2
SM86T_PART_SECOND_MOMENT = 3
SM86T_OPTIMIZER_ADAMW = 0
SM86T_OPTIMIZER_SGD = 1
SM86T_GRAPH_ACCUMULATE = 1
SM86T_GRAPH_OWN_ARENA = 2
SM86T_GRAPH_NO_REPLAY = 4
SM86T_GRAPH_RECOMPUTE = 8
SM86T_GRAPH_EVALUATION = 16
SM86T_GRAPH_PLAN_ONLY = 32
SM86T_PHASE_FORWARD = 1
SM86T_PHASE_BACKWARD = 2
SM86T_PHASE_UPDATE = 4
SM86T_PHASE_ALL = 7
SM86T_READINESS_EMITTER_ABSENT = 0
SM86T_READINESS_EMITTER_PRESENT = 1
SM86T_READINESS_EMULATOR_CORRECT = 2
SM86T_READINESS_HARDWARE_CORRECT = 3
SM86T_READINESS_PERFORMANCE_QUALIFIED = 4
SM86T_LM_NO_TOKEN = -1
SM86T_LM_SPLIT_TRAINING = 0
SM86T_LM_SPLIT_VALIDATION = 1
SM86T_LM_PROGRESS_STEPPED = 1
SM86T_LM_PROGRESS_VALIDATED = 2
SM86T_LM_RUN_JOIN_RANKS = 1
SM86T_LM_FAMILY_QWEN2 = 0
SM86T_LM_FAMILY_QWEN3 = 1
SM86T_LM_FAMILY_LLAMA = 2
SM86T_LM_MODEL_TIED = 1
SM86T_LM_GGUF_AUTO = 0
SM86T_LM_GGUF_F32 = 1
SM86T_LM_GGUF_BF16 = 2
SM86T_LM_GGUF_F16 = 3
SM86T_LM_GGUF_Q8_0 = 4
SM86T_LM_GGUF_Q4_0 = 5
SM86T_LM_CONVERT_MERGE = 1
SM86T_OUTCOME_UNAVAILABLE = 0
SM86T_OUTCOME_PASSED = 1
SM86T_OUTCOME_FAILED = 2
SM86T_ALL_ROWS = -1
SM86T_IGNORE_LABEL = -100
SM86T_MAX_RANK = 8
SM86T_SHA256_BYTES = 32
SM86T_TRIAL_KERNELS = 8
SM86T_TRIAL_TEXT_BYTES = 256
SM86T_VARIANT_BYTES = 128
SM86T_VERSION = 1000000
SM86T_VERSION_MAJOR = 1
SM86T_VERSION_MINOR = 0
SM86T_VERSION_PATCH = 0

class sm86t_target(Struct): ...
class sm86t_device_options(Struct): ...
class sm86t_device_info(Struct): ...
class sm86t_requirements(Struct): ...
class sm86t_finding(Struct): ...
class sm86t_variant(Struct): ...
class sm86t_extents(Struct): ...
class sm86t_scalar(Struct): ...
class sm86t_scalar_abi(Struct): ...
class sm86t_telemetry(Struct): ...
class sm86t_manifest(Struct): ...
class sm86t_plan_result(Struct): ...
class sm86t_image_result(Struct): ...
class sm86t_tensor(Struct): ...
class sm86t_attributes(Struct): ...
class sm86t_role(Struct): ...
class sm86t_policy(Struct): ...
class sm86t_op(Struct): ...
class sm86t_plan_info(Struct): ...
class sm86t_step(Struct): ...
class sm86t_declined(Struct): ...
class sm86t_allocator(Struct): ...
class sm86t_store_options(Struct): ...
class sm86t_parameter(Struct): ...
class sm86t_optimizer(Struct): ...
class sm86t_store_report(Struct): ...
class sm86t_store_info(Struct): ...
class sm86t_graph_options(Struct): ...
class sm86t_graph_info(Struct): ...
class sm86t_fusion(Struct): ...
class sm86t_build_plan_options(Struct): ...
class sm86t_difference(Struct): ...
class sm86t_custom_call(Struct): ...
class sm86t_custom_op(Struct): ...
class sm86t_obligation(Struct): ...
class sm86t_lm_data_options(Struct): ...
class sm86t_lm_data_info(Struct): ...
class sm86t_lm_progress(Struct): ...
class sm86t_lm_run(Struct): ...
class sm86t_lm_needs(Struct): ...
class sm86t_lm_score(Struct): ...
class sm86t_lm_generator_options(Struct): ...
class sm86t_lm_model(Struct): ...
class sm86t_lm_source(Struct): ...
class sm86t_lm_convert_options(Struct): ...
class sm86t_trial(Struct): ...

sm86t_target._fields_ = [
    ("size", c.c_uint32),
    ("backends", c.c_uint32),
    ("compute_capability", c.c_uint32),
    ("multiprocessors", c.c_uint32),
    ("shared_bytes", c.c_uint32),
    ("threads", c.c_uint32),
    ("vector_set", c.c_uint32),
    ("preferred_backends", c.c_uint32),
    ("evidence", c.c_void_p),
    ("tensor_rate", c.c_uint32),
    ("reserved", c.c_uint32),
]
sm86t_device_options._fields_ = [
    ("size", c.c_uint32),
    ("threads", c.c_uint32),
    ("requirements", c.POINTER(sm86t_requirements)),
    ("evidence", c.c_char_p),
]
sm86t_device_info._fields_ = [
    ("size", c.c_uint32),
    ("is_emulated", c.c_uint32),
    ("name", c.c_char_p),
    ("description", c.c_char_p),
    ("target", c.POINTER(sm86t_target)),
    ("memory_bytes", c.c_uint64),
    ("cubin_launches", c.c_uint64),
    ("ptx_launches", c.c_uint64),
    ("cpu_kernels", c.c_uint64),
    ("replays", c.c_uint64),
    ("cublaslt_calls", c.c_uint64),
    ("note", c.c_char_p),
    ("driver_version", c.c_uint32),
    ("reserved", c.c_uint32),
]
sm86t_requirements._fields_ = [
    ("size", c.c_uint32),
    ("compute_capability", c.c_uint32),
    ("free_memory_bytes", c.c_uint64),
    ("mapped_range_end", c.c_uint64),
    ("grid_x", c.c_uint64),
]
sm86t_finding._fields_ = [
    ("size", c.c_uint32),
    ("is_met", c.c_uint32),
    ("requirement", c.c_char_p),
    ("wanted", c.c_uint64),
    ("observed", c.c_uint64),
    ("summary", c.c_char_p),
    ("evidence", c.c_char_p),
]
sm86t_variant._fields_ = [
    ("size", c.c_uint32),
    ("reserved", c.c_uint32),
    ("name", c.c_char_p),
    ("entry", c.c_char_p),
]
sm86t_extents._fields_ = [
    ("size", c.c_uint32),
    ("reserved", c.c_uint32),
    ("rows", c.c_int64),
    ("width", c.c_int64),
    ("elements", c.c_int64),
    ("depth", c.c_int64),
    ("heads", c.c_int64),
    ("queries", c.c_int64),
    ("keys", c.c_int64),
]
sm86t_scalar._fields_ = [
    ("size", c.c_uint32),
    ("offset", c.c_uint32),
    ("bytes", c.c_uint32),
    ("is_pointer", c.c_uint32),
    ("name", c.c_char_p),
]
sm86t_scalar_abi._fields_ = [
    ("size", c.c_uint32),
    ("count", c.c_uint32),
    ("scalars", c.POINTER(c.POINTER(sm86t_scalar))),
]
sm86t_telemetry._fields_ = [
    ("size", c.c_uint32),
    ("failure", c.c_uint32),
    ("offending_value", c.c_int64),
    ("variant", c.c_char * 128),
    ("extents", c.POINTER(sm86t_extents)),
    ("grid", c.c_uint32 * 3),
    ("block", c.c_uint32 * 3),
    ("registers", c.c_uint32),
    ("shared_bytes", c.c_uint32),
    ("reduction_passes", c.c_uint32),
    ("algorithm_passes", c.c_uint32),
    ("host_fallbacks", c.c_uint32),
    ("expected_instructions", c.c_uint32),
    ("expected_bytes", c.c_uint32),
    ("actual_instructions", c.c_uint32),
    ("actual_bytes", c.c_uint32),
    ("constant_loads", c.c_uint32),
    ("global_loads", c.c_uint32),
    ("global_stores", c.c_uint32),
    ("barriers", c.c_uint32),
    ("encoded_fields", c.c_uint32),
    ("encoded_bits", c.c_uint32),
    ("highest_bit", c.c_uint32),
]
sm86t_manifest._fields_ = [
    ("size", c.c_uint32),
    ("registers", c.c_uint32),
    ("variant", c.POINTER(sm86t_variant)),
    ("extents", c.POINTER(sm86t_extents)),
    ("scalar_abi", c.POINTER(sm86t_scalar_abi)),
    ("grid", c.c_uint32 * 3),
    ("block", c.c_uint32 * 3),
    ("shared_bytes", c.c_uint32),
    ("dynamic_shared_bytes", c.c_uint32),
    ("expected_instructions", c.c_uint32),
    ("expected_bytes", c.c_uint32),
    ("program", c.c_char_p),
    ("ptx", c.c_char_p),
    ("telemetry", c.POINTER(sm86t_telemetry)),
]
sm86t_plan_result._fields_ = [
    ("size", c.c_uint32),
    ("failure", c.c_uint32),
    ("manifest", c.POINTER(sm86t_manifest)),
    ("telemetry", c.POINTER(sm86t_telemetry)),
]
sm86t_image_result._fields_ = [
    ("size", c.c_uint32),
    ("failure", c.c_uint32),
    ("instruction", c.c_int64),
    ("code", c.c_char_p),
    ("bytes", c.c_void_p),
    ("byte_count", c.c_uint64),
    ("sha256", c.c_uint8 * 32),
    ("manifest", c.POINTER(sm86t_manifest)),
    ("telemetry", c.POINTER(sm86t_telemetry)),
]
sm86t_tensor._fields_ = [
    ("size", c.c_uint32),
    ("dtype", c.c_uint32),
    ("data", c.c_void_p),
    ("rank", c.c_uint32),
    ("flags", c.c_uint32),
    ("shape", c.c_int64 * 8),
    ("strides", c.c_int64 * 8),
]
sm86t_attributes._fields_ = [
    ("size", c.c_uint32),
    ("epsilon", c.c_float),
    ("gelu_form", c.c_uint32),
    ("rope_pairing", c.c_uint32),
    ("scale", c.c_float),
    ("causal", c.c_uint32),
    ("window", c.c_int64),
    ("dropout", c.c_float),
    ("has_ignore_label", c.c_uint32),
    ("ignore_label", c.c_int64),
    ("beta1", c.c_float),
    ("beta2", c.c_float),
    ("undecayed", c.c_int64),
    ("weight_decay", c.c_float),
    ("activation", c.c_uint32),
    ("axes", c.c_uint32),
    ("keep_axes", c.c_uint32),
    ("dtype", c.c_uint32),
    ("delta", c.c_float),
    ("label_smoothing", c.c_float),
    ("value", c.c_float),
    ("salt", c.c_uint32),
    ("distribution", c.c_uint32),
    ("classes", c.c_int64),
    ("count", c.c_int64),
    ("permutation", c.c_uint8 * 8),
    ("chunk_rows", c.c_int64),
    ("momentum", c.c_float),
    ("nesterov", c.c_uint32),
]
sm86t_role._fields_ = [
    ("size", c.c_uint32),
    ("version", c.c_uint32),
    ("contract", c.c_char_p),
    ("signature_hash", c.c_uint64),
    ("op_type", c.c_char_p),
    ("epilogue", c.c_char_p),
    ("epilogue_input", c.c_int32),
    ("input_count", c.c_uint32),
    ("output_count", c.c_uint32),
    ("reserved", c.c_uint32),
    ("providers", c.c_uint64),
    ("backward", c.c_char_p),
    ("signature", c.c_char * 256),
]
sm86t_policy._fields_ = [
    ("size", c.c_uint32),
    ("forbidden_backends", c.c_uint32),
    ("forbidden_providers", c.c_uint64),
    ("allowed", c.c_uint64),
]
sm86t_op._fields_ = [
    ("size", c.c_uint32),
    ("accumulate", c.c_uint32),
    ("contract", c.c_char_p),
    ("input_count", c.c_uint32),
    ("output_count", c.c_uint32),
    ("inputs", c.POINTER(c.POINTER(sm86t_tensor))),
    ("outputs", c.POINTER(c.POINTER(sm86t_tensor))),
    ("attributes", c.POINTER(sm86t_attributes)),
    ("policy", c.POINTER(sm86t_policy)),
]
sm86t_plan_info._fields_ = [
    ("size", c.c_uint32),
    ("backend", c.c_uint32),
    ("provider", c.c_uint64),
    ("contract", c.c_char_p),
    ("rows", c.c_int64),
    ("workspace_bytes", c.c_uint64),
    ("launch_count", c.c_uint32),
    ("declined_count", c.c_uint32),
    ("step_count", c.c_uint32),
    ("reserved", c.c_uint32),
]
sm86t_step._fields_ = [
    ("size", c.c_uint32),
    ("backend", c.c_uint32),
    ("name", c.c_char_p),
    ("launch", c.c_int32),
    ("reserved", c.c_uint32),
]
sm86t_declined._fields_ = [
    ("size", c.c_uint32),
    ("backend", c.c_uint32),
    ("provider", c.c_uint64),
    ("reason", c.c_char_p),
]
sm86t_allocator._fields_ = [
    ("size", c.c_uint32),
    ("reserved", c.c_uint32),
    ("context", c.c_void_p),
    ("allocate", c.CFUNCTYPE(c.c_void_p, c.c_void_p, c.c_uint64)),
    ("release", c.CFUNCTYPE(None, c.c_void_p, c.c_void_p)),
]
sm86t_store_options._fields_ = [
    ("size", c.c_uint32),
    ("reserved", c.c_uint32),
    ("seed", c.c_uint64),
    ("allocator", c.POINTER(sm86t_allocator)),
    ("shard", c.c_uint32),
    ("shard_count", c.c_uint32),
]
sm86t_parameter._fields_ = [
    ("size", c.c_uint32),
    ("dtype", c.c_uint32),
    ("name", c.c_char_p),
    ("rank", c.c_uint32),
    ("flags", c.c_uint32),
    ("shape", c.c_int64 * 8),
    ("initial_mean", c.c_float),
    ("initial_deviation", c.c_float),
    ("initial_bound", c.c_float),
    ("reserved", c.c_uint32),
    ("tied_to", c.c_char_p),
]
sm86t_optimizer._fields_ = [
    ("size", c.c_uint32),
    ("beta1", c.c_float),
    ("beta2", c.c_float),
    ("epsilon", c.c_float),
    ("weight_decay", c.c_float),
    ("max_norm", c.c_float),
    ("kind", c.c_uint32),
    ("momentum", c.c_float),
    ("nesterov", c.c_uint32),
]
sm86t_store_report._fields_ = [
    ("size", c.c_uint32),
    ("skipped", c.c_uint32),
    ("steps", c.c_int64),
    ("count", c.c_int64),
    ("loss", c.c_float),
    ("gradient_norm", c.c_float),
]
sm86t_store_info._fields_ = [
    ("size", c.c_uint32),
    ("copy_dtype", c.c_uint32),
    ("elements", c.c_int64),
    ("undecayed", c.c_int64),
    ("shard_elements", c.c_int64),
    ("values", c.c_void_p),
    ("copies", c.c_void_p),
    ("gradients", c.c_void_p),
    ("loss_sum", c.c_void_p),
    ("count", c.c_void_p),
    ("first_moments", c.c_void_p),
    ("second_moments", c.c_void_p),
    ("shard_norms", c.c_void_p),
]
sm86t_graph_options._fields_ = [
    ("size", c.c_uint32),
    ("flags", c.c_uint32),
    ("policy", c.POINTER(sm86t_policy)),
]
sm86t_graph_info._fields_ = [
    ("size", c.c_uint32),
    ("plan_count", c.c_uint32),
    ("arena_bytes", c.c_uint64),
    ("unshared_bytes", c.c_uint64),
    ("fusion_count", c.c_uint32),
    ("reserved", c.c_uint32),
]
sm86t_fusion._fields_ = [
    ("size", c.c_uint32),
    ("backend", c.c_uint32),
    ("provider", c.c_uint64),
    ("contract", c.c_char_p),
    ("parts", c.c_char_p),
    ("reason", c.c_char_p),
    ("plan", c.c_void_p),
]
sm86t_build_plan_options._fields_ = [
    ("size", c.c_uint32),
    ("reserved", c.c_uint32),
    ("system", c.c_char_p),
    ("model", c.c_char_p),
    ("objective", c.c_char_p),
    ("checkpoint", c.c_char_p),
    ("request_protocol", c.c_char_p),
    ("realizations", c.POINTER(c.c_char_p)),
]
sm86t_difference._fields_ = [
    ("size", c.c_uint32),
    ("reserved", c.c_uint32),
    ("entry", c.c_char_p),
    ("path", c.c_char_p),
    ("recorded", c.c_char_p),
    ("current", c.c_char_p),
]
sm86t_custom_call._fields_ = [
    ("size", c.c_uint32),
    ("is_backward", c.c_uint32),
    ("context", c.c_void_p),
    ("attributes", c.POINTER(sm86t_attributes)),
    ("inputs", c.POINTER(c.POINTER(sm86t_tensor))),
    ("outputs", c.POINTER(c.POINTER(sm86t_tensor))),
    ("output_gradients", c.POINTER(c.POINTER(sm86t_tensor))),
    ("input_gradients", c.POINTER(c.POINTER(sm86t_tensor))),
    ("target", c.POINTER(sm86t_target)),
    ("device", c.c_void_p),
    ("workspace", c.c_void_p),
    ("stream", c.c_void_p),
]
sm86t_custom_op._fields_ = [
    ("size", c.c_uint32),
    ("version", c.c_uint32),
    ("contract", c.c_char_p),
    ("inputs", c.c_char_p),
    ("outputs", c.c_char_p),
    ("context", c.c_void_p),
    ("shape", c.CFUNCTYPE(c.c_int32, c.POINTER(sm86t_custom_call), c.POINTER(c.POINTER(sm86t_tensor)))),
    ("workspace", c.CFUNCTYPE(c.c_int32, c.POINTER(sm86t_custom_call), c.c_void_p)),
    ("forward", c.CFUNCTYPE(c.c_int32, c.POINTER(sm86t_custom_call))),
    ("backward", c.CFUNCTYPE(c.c_int32, c.POINTER(sm86t_custom_call))),
]
sm86t_obligation._fields_ = [
    ("size", c.c_uint32),
    ("readiness", c.c_uint32),
    ("name", c.c_char_p),
    ("stage", c.c_char_p),
    ("reason", c.c_char_p),
    ("first_entry", c.c_uint32),
    ("op_count", c.c_uint32),
]
sm86t_lm_data_options._fields_ = [
    ("size", c.c_uint32),
    ("path_count", c.c_uint32),
    ("paths", c.POINTER(c.c_char_p)),
    ("tokenizer", c.c_void_p),
    ("context", c.c_int64),
    ("seed", c.c_uint64),
    ("validation_share", c.c_double),
    ("scratch_folder", c.c_char_p),
    ("time", c.c_int64),
]
sm86t_lm_data_info._fields_ = [
    ("size", c.c_uint32),
    ("reserved", c.c_uint32),
    ("documents", c.c_int64),
    ("cut_short", c.c_int64),
    ("left_out", c.c_int64),
    ("rows", c.c_int64 * 2),
    ("positions", c.c_int64 * 2),
    ("counted", c.c_int64 * 2),
    ("fingerprint", c.c_uint64),
]
sm86t_lm_progress._fields_ = [
    ("size", c.c_uint32),
    ("flags", c.c_uint32),
    ("step", c.c_int64),
    ("steps", c.c_int64),
    ("epoch", c.c_double),
    ("validation_loss", c.c_double),
    ("tokens", c.c_int64),
    ("loss", c.c_double),
    ("rate", c.c_double),
    ("gradient_norm", c.c_double),
    ("seconds", c.c_double),
    ("positions", c.c_int64),
    ("rank", c.c_uint32),
    ("ranks", c.c_uint32),
]
sm86t_lm_run._fields_ = [
    ("size", c.c_uint32),
    ("setting_count", c.c_uint32),
    ("file", c.c_char_p),
    ("settings", c.POINTER(c.c_char_p)),
    ("context", c.c_void_p),
    ("note", c.CFUNCTYPE(None, c.c_void_p, c.c_char_p)),
    ("progress", c.CFUNCTYPE(c.c_uint32, c.c_void_p, c.POINTER(sm86t_lm_progress))),
    ("flags", c.c_uint64),
]
sm86t_lm_needs._fields_ = [
    ("size", c.c_uint32),
    ("reserved", c.c_uint32),
    ("bytes", c.c_uint64),
    ("free_bytes", c.c_uint64),
]
sm86t_lm_score._fields_ = [
    ("size", c.c_uint32),
    ("reserved", c.c_uint32),
    ("tokens", c.c_int64),
    ("loss", c.c_double),
]
sm86t_lm_generator_options._fields_ = [
    ("size", c.c_uint32),
    ("dtype", c.c_uint32),
    ("base", c.c_char_p),
    ("context", c.c_int64),
    ("seed", c.c_uint64),
    ("temperature", c.c_double),
    ("top_p", c.c_double),
    ("top_k", c.c_int64),
]
sm86t_lm_model._fields_ = [
    ("size", c.c_uint32),
    ("family", c.c_uint32),
    ("flags", c.c_uint64),
    ("vocabulary", c.c_int64),
    ("width", c.c_int64),
    ("layers", c.c_int64),
    ("heads", c.c_int64),
    ("kv_heads", c.c_int64),
    ("ffn_width", c.c_int64),
    ("context", c.c_int64),
    ("epsilon", c.c_double),
    ("rope_theta", c.c_double),
    ("head_size", c.c_int64),
    ("initial_deviation", c.c_double),
    ("rope_factor", c.c_double),
    ("rope_low_turns", c.c_double),
    ("rope_high_turns", c.c_double),
    ("rope_original_context", c.c_int64),
]
sm86t_lm_source._fields_ = [
    ("size", c.c_uint32),
    ("reserved", c.c_uint32),
    ("store", c.c_void_p),
    ("model", c.POINTER(sm86t_lm_model)),
    ("tokenizer", c.c_void_p),
    ("name", c.c_char_p),
]
sm86t_lm_convert_options._fields_ = [
    ("size", c.c_uint32),
    ("type", c.c_uint32),
    ("flags", c.c_uint64),
    ("base", c.c_char_p),
]
sm86t_trial._fields_ = [
    ("size", c.c_uint32),
    ("outcome", c.c_uint32),
    ("message", c.c_char * 256),
    ("card", c.c_char * 256),
    ("contract", c.c_char * 128),
    ("operands", c.c_char * 256),
    ("error", c.c_double),
    ("seconds", c.c_double),
    ("work", c.c_double),
    ("roofline_seconds", c.c_double),
    ("kernel_count", c.c_uint32),
    ("is_emulated", c.c_uint32),
    ("variants", c.c_char * 128 * 8),
    ("sha256", c.c_uint8 * 32 * 8),
    ("images", c.c_uint8 * 32),
    ("multiprocessors", c.c_uint32),
    ("reserved", c.c_uint32),
]

sm86t_version = declare(CORE, "sm86t_version", c.c_uint32)
sm86t_status_name = declare(CORE, "sm86t_status_name", c.c_char_p, c.c_int32)
sm86t_last_error = declare(CORE, "sm86t_last_error", c.c_char_p)
sm86t_set_last_error = declare(CORE, "sm86t_set_last_error", "status", c.c_int32, c.c_char_p)
sm86t_device_open = declare(CORE, "sm86t_device_open", "status", c.c_void_p, c.c_char_p, c.POINTER(sm86t_device_options))
sm86t_device_free = declare(CORE, "sm86t_device_free", None, c.c_void_p)
sm86t_device_describe = declare(CORE, "sm86t_device_describe", "status", c.c_void_p, c.POINTER(sm86t_device_info))
sm86t_device_allocate = declare(CORE, "sm86t_device_allocate", "status", c.c_void_p, c.c_void_p, c.c_uint64)
sm86t_device_release = declare(CORE, "sm86t_device_release", None, c.c_void_p, c.c_void_p)
sm86t_device_upload = declare(CORE, "sm86t_device_upload", "status", c.c_void_p, c.c_void_p, c.c_void_p, c.c_uint64, c.c_void_p)
sm86t_device_download = declare(CORE, "sm86t_device_download", "status", c.c_void_p, c.c_void_p, c.c_void_p, c.c_uint64, c.c_void_p)
sm86t_device_synchronize = declare(CORE, "sm86t_device_synchronize", "status", c.c_void_p, c.c_void_p)
sm86t_backend_name = declare(CORE, "sm86t_backend_name", c.c_char_p, c.c_uint32)
sm86t_vector_set_name = declare(CORE, "sm86t_vector_set_name", c.c_char_p, c.c_uint32)
sm86t_gpu_count = declare(CORE, "sm86t_gpu_count", "status", c.c_void_p)
sm86t_verdict_create = declare(CORE, "sm86t_verdict_create", "status", c.c_void_p, c.c_char_p, c.POINTER(sm86t_device_options))
sm86t_verdict_free = declare(CORE, "sm86t_verdict_free", None, c.c_void_p)
sm86t_verdict_check = declare(CORE, "sm86t_verdict_check", "status", c.c_void_p)
sm86t_verdict_describe_device = declare(CORE, "sm86t_verdict_describe_device", "status", c.c_void_p, c.POINTER(sm86t_device_info))
sm86t_verdict_count = declare(CORE, "sm86t_verdict_count", c.c_uint32, c.c_void_p)
sm86t_verdict_at = declare(CORE, "sm86t_verdict_at", "status", c.c_void_p, c.c_uint32, c.POINTER(sm86t_finding))
sm86t_failure_code = declare(CORE, "sm86t_failure_code", c.c_char_p, c.c_uint32)
sm86t_image_verify = declare(CORE, "sm86t_image_verify", "status", c.POINTER(sm86t_manifest), c.c_void_p, c.c_uint64, c.c_void_p, c.POINTER(sm86t_telemetry))
sm86t_dtype_name = declare(CORE, "sm86t_dtype_name", c.c_char_p, c.c_uint32)
sm86t_dtype_bytes = declare(CORE, "sm86t_dtype_bytes", c.c_uint32, c.c_uint32)
sm86t_role_count = declare(CORE, "sm86t_role_count", c.c_uint32)
sm86t_role_at = declare(CORE, "sm86t_role_at", "status", c.c_uint32, c.POINTER(sm86t_role))
sm86t_role_find = declare(CORE, "sm86t_role_find", "status", c.c_char_p, c.POINTER(sm86t_role))
sm86t_provider_name = declare(CORE, "sm86t_provider_name", c.c_char_p, c.c_uint64)
sm86t_rope_table = declare(CORE, "sm86t_rope_table", "status", c.c_void_p, c.c_int64, c.c_int64, c.c_double)
sm86t_plan_create = declare(CORE, "sm86t_plan_create", "status", c.c_void_p, c.POINTER(sm86t_op), c.POINTER(sm86t_target), c.POINTER(sm86t_telemetry))
sm86t_plan_free = declare(CORE, "sm86t_plan_free", None, c.c_void_p)
sm86t_plan_describe = declare(CORE, "sm86t_plan_describe", "status", c.c_void_p, c.POINTER(sm86t_plan_info))
sm86t_plan_output = declare(CORE, "sm86t_plan_output", "status", c.c_void_p, c.c_uint32, c.POINTER(sm86t_tensor))
sm86t_plan_step = declare(CORE, "sm86t_plan_step", "status", c.c_void_p, c.c_uint32, c.POINTER(sm86t_step))
sm86t_plan_declined = declare(CORE, "sm86t_plan_declined", "status", c.c_void_p, c.c_uint32, c.POINTER(sm86t_declined))
sm86t_plan_manifest = declare(CORE, "sm86t_plan_manifest", "status", c.c_void_p, c.c_uint32, c.POINTER(sm86t_plan_result))
sm86t_plan_image = declare(CORE, "sm86t_plan_image", "status", c.c_void_p, c.c_uint32, c.POINTER(sm86t_image_result))
sm86t_plan_save_image = declare(CORE, "sm86t_plan_save_image", "status", c.c_void_p, c.c_uint32, c.c_char_p)
sm86t_plan_prepare = declare(CORE, "sm86t_plan_prepare", "status", c.c_void_p, c.c_void_p)
sm86t_plan_run = declare(CORE, "sm86t_plan_run", "status", c.c_void_p, c.c_void_p, c.c_void_p, c.c_int64, c.c_void_p, c.c_void_p)
sm86t_catalogue_count = declare(CORE, "sm86t_catalogue_count", c.c_uint32)
sm86t_catalogue_contract = declare(CORE, "sm86t_catalogue_contract", "status", c.c_uint32, c.POINTER(c.c_char_p))
sm86t_catalogue_plan = declare(CORE, "sm86t_catalogue_plan", "status", c.c_void_p, c.c_uint32)
sm86t_store_create = declare(CORE, "sm86t_store_create", "status", c.c_void_p, c.c_void_p, c.POINTER(sm86t_store_options))
sm86t_store_free = declare(CORE, "sm86t_store_free", None, c.c_void_p)
sm86t_store_add = declare(CORE, "sm86t_store_add", "status", c.c_void_p, c.POINTER(sm86t_parameter))
sm86t_store_count = declare(CORE, "sm86t_store_count", c.c_uint32, c.c_void_p)
sm86t_store_at = declare(CORE, "sm86t_store_at", "status", c.c_void_p, c.c_uint32, c.POINTER(sm86t_parameter))
sm86t_store_find = declare(CORE, "sm86t_store_find", "status", c.c_void_p, c.c_char_p, c.POINTER(sm86t_parameter))
sm86t_store_read = declare(CORE, "sm86t_store_read", "status", c.c_void_p, c.c_char_p, c.c_uint32, c.c_void_p, c.c_uint64, c.c_void_p)
sm86t_store_write = declare(CORE, "sm86t_store_write", "status", c.c_void_p, c.c_char_p, c.c_uint32, c.c_void_p, c.c_uint64, c.c_void_p)
sm86t_store_view = declare(CORE, "sm86t_store_view", "status", c.c_void_p, c.c_char_p, c.c_uint32, c.POINTER(sm86t_tensor))
sm86t_store_describe = declare(CORE, "sm86t_store_describe", "status", c.c_void_p, c.POINTER(sm86t_store_info))
sm86t_store_set_optimizer = declare(CORE, "sm86t_store_set_optimizer", "status", c.c_void_p, c.POINTER(sm86t_optimizer))
sm86t_store_set_rate = declare(CORE, "sm86t_store_set_rate", "status", c.c_void_p, c.c_float, c.c_void_p)
sm86t_store_update = declare(CORE, "sm86t_store_update", "status", c.c_void_p, c.c_void_p)
sm86t_store_measure_shard = declare(CORE, "sm86t_store_measure_shard", "status", c.c_void_p, c.c_void_p)
sm86t_store_clear_gradients = declare(CORE, "sm86t_store_clear_gradients", "status", c.c_void_p, c.c_void_p)
sm86t_store_observe = declare(CORE, "sm86t_store_observe", "status", c.c_void_p, c.POINTER(sm86t_store_report), c.c_void_p)
sm86t_store_save = declare(CORE, "sm86t_store_save", "status", c.c_void_p, c.c_char_p, c.c_void_p)
sm86t_store_save_shards = declare(CORE, "sm86t_store_save_shards", "status", c.c_void_p, c.c_char_p, c.CFUNCTYPE(c.c_int32, c.c_void_p, c.c_uint32, c.c_int64, c.c_int64, c.c_void_p), c.c_void_p, c.c_void_p)
sm86t_store_load = declare(CORE, "sm86t_store_load", "status", c.c_void_p, c.c_char_p, c.c_void_p)
sm86t_graph_create = declare(CORE, "sm86t_graph_create", "status", c.c_void_p, c.c_void_p)
sm86t_graph_free = declare(CORE, "sm86t_graph_free", None, c.c_void_p)
sm86t_graph_input = declare(CORE, "sm86t_graph_input", "status", c.c_void_p, c.c_void_p, c.POINTER(sm86t_tensor))
sm86t_graph_constant = declare(CORE, "sm86t_graph_constant", "status", c.c_void_p, c.c_void_p, c.POINTER(sm86t_tensor))
sm86t_graph_parameter = declare(CORE, "sm86t_graph_parameter", "status", c.c_void_p, c.c_void_p, c.c_char_p)
sm86t_graph_random = declare(CORE, "sm86t_graph_random", "status", c.c_void_p, c.c_void_p)
sm86t_graph_op = declare(CORE, "sm86t_graph_op", "status", c.c_void_p, c.c_void_p, c.c_uint32, c.c_char_p, c.c_void_p, c.c_uint32, c.POINTER(sm86t_attributes))
sm86t_graph_reshape = declare(CORE, "sm86t_graph_reshape", "status", c.c_void_p, c.c_void_p, c.c_uint32, c.c_void_p, c.c_uint32)
sm86t_graph_slice = declare(CORE, "sm86t_graph_slice", "status", c.c_void_p, c.c_void_p, c.c_uint32, c.c_int32, c.c_int64, c.c_int64)
sm86t_graph_keep = declare(CORE, "sm86t_graph_keep", "status", c.c_void_p, c.c_uint32)
sm86t_graph_loss = declare(CORE, "sm86t_graph_loss", "status", c.c_void_p, c.c_uint32, c.c_uint32)
sm86t_graph_seed = declare(CORE, "sm86t_graph_seed", "status", c.c_void_p, c.c_void_p, c.c_uint32)
sm86t_graph_gradient = declare(CORE, "sm86t_graph_gradient", "status", c.c_void_p, c.c_void_p, c.c_uint32)
sm86t_graph_compile = declare(CORE, "sm86t_graph_compile", "status", c.c_void_p, c.POINTER(sm86t_graph_options))
sm86t_graph_set_arena = declare(CORE, "sm86t_graph_set_arena", "status", c.c_void_p, c.c_void_p, c.c_uint64)
sm86t_graph_describe = declare(CORE, "sm86t_graph_describe", "status", c.c_void_p, c.POINTER(sm86t_graph_info))
sm86t_graph_plan = declare(CORE, "sm86t_graph_plan", "status", c.c_void_p, c.c_uint32, c.c_void_p)
sm86t_graph_fusion = declare(CORE, "sm86t_graph_fusion", "status", c.c_void_p, c.c_uint32, c.POINTER(sm86t_fusion))
sm86t_graph_view = declare(CORE, "sm86t_graph_view", "status", c.c_void_p, c.c_uint32, c.POINTER(sm86t_tensor))
sm86t_graph_write = declare(CORE, "sm86t_graph_write", "status", c.c_void_p, c.c_uint32, c.c_void_p, c.c_uint64, c.c_void_p)
sm86t_graph_run = declare(CORE, "sm86t_graph_run", "status", c.c_void_p, c.c_uint32, c.c_void_p)
sm86t_graph_run_and_notify = declare(CORE, "sm86t_graph_run_and_notify", "status", c.c_void_p, c.c_uint32, c.CFUNCTYPE(c.c_int32, c.c_void_p, c.c_int64, c.c_int64), c.c_void_p, c.c_void_p)
sm86t_graph_read = declare(CORE, "sm86t_graph_read", "status", c.c_void_p, c.c_uint32, c.c_void_p, c.c_uint64, c.c_void_p)
sm86t_build_plan_create = declare(CORE, "sm86t_build_plan_create", "status", c.c_void_p, c.c_void_p, c.POINTER(sm86t_build_plan_options))
sm86t_build_plan_load = declare(CORE, "sm86t_build_plan_load", "status", c.c_void_p, c.c_char_p)
sm86t_build_plan_free = declare(CORE, "sm86t_build_plan_free", None, c.c_void_p)
sm86t_build_plan_save = declare(CORE, "sm86t_build_plan_save", "status", c.c_void_p, c.c_char_p)
sm86t_build_plan_text = declare(CORE, "sm86t_build_plan_text", c.c_char_p, c.c_void_p)
sm86t_build_plan_check = declare(CORE, "sm86t_build_plan_check", "status", c.c_void_p, c.c_void_p, c.POINTER(sm86t_build_plan_options), c.c_void_p)
sm86t_build_plan_difference = declare(CORE, "sm86t_build_plan_difference", "status", c.c_void_p, c.c_uint32, c.POINTER(sm86t_difference))
sm86t_call = declare(CORE, "sm86t_call", "status", c.c_void_p, c.POINTER(sm86t_op), c.c_void_p)
sm86t_add = declare(CORE, "sm86t_add", "status", c.c_void_p, c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.c_void_p)
sm86t_mul = declare(CORE, "sm86t_mul", "status", c.c_void_p, c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.c_void_p)
sm86t_swiglu = declare(CORE, "sm86t_swiglu", "status", c.c_void_p, c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.c_void_p)
sm86t_silu = declare(CORE, "sm86t_silu", "status", c.c_void_p, c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.c_void_p)
sm86t_relu = declare(CORE, "sm86t_relu", "status", c.c_void_p, c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.c_void_p)
sm86t_gelu = declare(CORE, "sm86t_gelu", "status", c.c_void_p, c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_attributes), c.c_void_p)
sm86t_linear = declare(CORE, "sm86t_linear", "status", c.c_void_p, c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.c_void_p)
sm86t_rms_norm = declare(CORE, "sm86t_rms_norm", "status", c.c_void_p, c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_attributes), c.c_void_p)
sm86t_layer_norm = declare(CORE, "sm86t_layer_norm", "status", c.c_void_p, c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_attributes), c.c_void_p)
sm86t_sdpa = declare(CORE, "sm86t_sdpa", "status", c.c_void_p, c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_attributes), c.c_void_p)
sm86t_embedding = declare(CORE, "sm86t_embedding", "status", c.c_void_p, c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.c_void_p)
sm86t_cross_entropy = declare(CORE, "sm86t_cross_entropy", "status", c.c_void_p, c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_tensor), c.POINTER(sm86t_attributes), c.c_void_p)
sm86t_custom_register = declare(CORE, "sm86t_custom_register", "status", c.POINTER(sm86t_custom_op))
sm86t_ledger_create = declare(CORE, "sm86t_ledger_create", "status", c.c_void_p, c.c_char_p)
sm86t_ledger_free = declare(CORE, "sm86t_ledger_free", None, c.c_void_p)
sm86t_ledger_count = declare(CORE, "sm86t_ledger_count", c.c_uint32, c.c_void_p)
sm86t_ledger_at = declare(CORE, "sm86t_ledger_at", "status", c.c_void_p, c.c_uint32, c.POINTER(sm86t_obligation))
sm86t_ledger_plan = declare(CORE, "sm86t_ledger_plan", "status", c.c_void_p, c.c_uint32, c.c_uint32, c.c_void_p)
sm86t_readiness_name = declare(CORE, "sm86t_readiness_name", c.c_char_p, c.c_uint32)
sm86t_lm_tokenizer_of_bytes = declare(LM, "sm86t_lm_tokenizer_of_bytes", "status", c.c_void_p)
sm86t_lm_tokenizer_of_characters = declare(LM, "sm86t_lm_tokenizer_of_characters", "status", c.c_void_p, c.c_char_p, c.c_uint64)
sm86t_lm_tokenizer_load = declare(LM, "sm86t_lm_tokenizer_load", "status", c.c_void_p, c.c_char_p)
sm86t_lm_tokenizer_free = declare(LM, "sm86t_lm_tokenizer_free", None, c.c_void_p)
sm86t_lm_tokenizer_size = declare(LM, "sm86t_lm_tokenizer_size", c.c_int64, c.c_void_p)
sm86t_lm_tokenizer_start = declare(LM, "sm86t_lm_tokenizer_start", c.c_int32, c.c_void_p)
sm86t_lm_tokenizer_stop = declare(LM, "sm86t_lm_tokenizer_stop", c.c_int32, c.c_void_p, c.c_uint32)
sm86t_lm_tokenizer_encode = declare(LM, "sm86t_lm_tokenizer_encode", "status", c.c_void_p, c.c_char_p, c.c_uint64, c.c_void_p, c.c_uint64, c.c_void_p)
sm86t_lm_tokenizer_decode = declare(LM, "sm86t_lm_tokenizer_decode", "status", c.c_void_p, c.c_int32, c.POINTER(c.c_char_p), c.c_void_p)
sm86t_lm_tokenizer_encode_chat = declare(LM, "sm86t_lm_tokenizer_encode_chat", "status", c.c_void_p, c.POINTER(c.c_char_p), c.POINTER(c.c_char_p), c.c_uint32, c.c_void_p, c.c_uint64, c.c_void_p)
sm86t_lm_data_open = declare(LM, "sm86t_lm_data_open", "status", c.c_void_p, c.POINTER(sm86t_lm_data_options))
sm86t_lm_data_free = declare(LM, "sm86t_lm_data_free", None, c.c_void_p)
sm86t_lm_data_describe = declare(LM, "sm86t_lm_data_describe", "status", c.c_void_p, c.POINTER(sm86t_lm_data_info))
sm86t_lm_data_rows = declare(LM, "sm86t_lm_data_rows", "status", c.c_void_p, c.c_uint32, c.c_int64, c.c_int64, c.c_void_p, c.c_void_p, c.c_void_p, c.c_void_p)
sm86t_lm_train = declare(LM, "sm86t_lm_train", "status", c.POINTER(sm86t_lm_run), c.POINTER(sm86t_lm_progress))
sm86t_lm_dry_run = declare(LM, "sm86t_lm_dry_run", "status", c.POINTER(sm86t_lm_run), c.POINTER(sm86t_lm_needs))
sm86t_lm_evaluate = declare(LM, "sm86t_lm_evaluate", "status", c.POINTER(sm86t_lm_run), c.POINTER(sm86t_lm_score))
sm86t_lm_generator_open = declare(LM, "sm86t_lm_generator_open", "status", c.c_void_p, c.c_void_p, c.c_char_p, c.POINTER(sm86t_lm_generator_options))
sm86t_lm_generator_free = declare(LM, "sm86t_lm_generator_free", None, c.c_void_p)
sm86t_lm_generator_tokenizer = declare(LM, "sm86t_lm_generator_tokenizer", c.c_void_p, c.c_void_p)
sm86t_lm_generator_prompt = declare(LM, "sm86t_lm_generator_prompt", "status", c.c_void_p, c.c_void_p, c.c_uint64)
sm86t_lm_generator_next = declare(LM, "sm86t_lm_generator_next", "status", c.c_void_p, c.c_void_p)
sm86t_lm_shape_name = declare(LM, "sm86t_lm_shape_name", c.c_char_p, c.c_uint32)
sm86t_lm_shape = declare(LM, "sm86t_lm_shape", "status", c.c_char_p, c.POINTER(sm86t_lm_model), c.c_void_p)
sm86t_lm_add_parameters = declare(LM, "sm86t_lm_add_parameters", "status", c.c_void_p, c.POINTER(sm86t_lm_model), c.c_uint32)
sm86t_lm_record = declare(LM, "sm86t_lm_record", "status", c.c_void_p, c.c_void_p, c.POINTER(sm86t_lm_model), c.c_uint32)
sm86t_lm_prepare_folder = declare(LM, "sm86t_lm_prepare_folder", "status", c.c_char_p)
sm86t_lm_save_folder = declare(LM, "sm86t_lm_save_folder", "status", c.POINTER(sm86t_lm_source), c.c_char_p, c.c_void_p)
sm86t_lm_save_gguf = declare(LM, "sm86t_lm_save_gguf", "status", c.POINTER(sm86t_lm_source), c.c_char_p, c.c_void_p)
sm86t_lm_save_safetensors = declare(LM, "sm86t_lm_save_safetensors", "status", c.c_void_p, c.c_uint32, c.c_char_p, c.c_void_p)
sm86t_lm_gguf_type_name = declare(LM, "sm86t_lm_gguf_type_name", c.c_char_p, c.c_uint32)
sm86t_lm_convert = declare(LM, "sm86t_lm_convert", "status", c.c_char_p, c.c_char_p, c.POINTER(sm86t_lm_convert_options), c.POINTER(c.c_char_p))
sm86t_lm_load_gguf = declare(LM, "sm86t_lm_load_gguf", "status", c.c_void_p, c.POINTER(sm86t_lm_model), c.c_void_p, c.c_char_p, c.c_void_p)
sm86t_trial_run = declare(CORE, "sm86t_trial_run", "status", c.c_void_p, c.c_uint32, c.c_uint32, c.POINTER(sm86t_trial))
sm86t_trial_describe = declare(CORE, "sm86t_trial_describe", "status", c.c_void_p, c.c_uint32, c.POINTER(sm86t_trial))
