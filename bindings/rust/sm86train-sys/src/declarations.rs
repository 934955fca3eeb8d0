//! `make bindings` writes this file from the headers, which hold each item's contract.
use core::ffi::{c_char, c_void};

pub const SM86T_OK: sm86t_status = 0;
pub const SM86T_ERROR_INVALID: sm86t_status = 1;
pub const SM86T_ERROR_UNSUPPORTED: sm86t_status = 2;
pub const SM86T_ERROR_OUT_OF_MEMORY: sm86t_status = 3;
pub const SM86T_ERROR_NO_DEVICE: sm86t_status = 4;
pub const SM86T_ERROR_DEVICE: sm86t_status = 5;
pub const SM86T_ERROR_EMIT: sm86t_status = 6;
pub const SM86T_ERROR_INDEX: sm86t_status = 7;
pub const SM86T_ERROR_IO: sm86t_status = 8;
pub const SM86T_ERROR_FORMAT: sm86t_status = 9;
pub const SM86T_ERROR_INTERNAL: sm86t_status = 10;
pub const SM86T_BACKEND_SM86: sm86t_backend = 1;
pub const SM86T_BACKEND_PTX: sm86t_backend = 2;
pub const SM86T_BACKEND_CUBLASLT: sm86t_backend = 4;
pub const SM86T_BACKEND_CPU: sm86t_backend = 8;
pub const SM86T_BACKEND_CALLER: sm86t_backend = 16;
pub const SM86T_VECTOR_PORTABLE: sm86t_vector_set = 0;
pub const SM86T_VECTOR_AVX2: sm86t_vector_set = 1;
pub const SM86T_VECTOR_AVX512: sm86t_vector_set = 2;
pub const SM86T_VECTOR_AVX512_BF16: sm86t_vector_set = 3;
pub const SM86T_FAILURE_NONE: sm86t_failure = 0;
pub const SM86T_FAILURE_ROWS_ZERO: sm86t_failure = 1;
pub const SM86T_FAILURE_GRADIENT_ROWS_MISMATCH: sm86t_failure = 2;
pub const SM86T_FAILURE_INSTRUCTION_COUNT_MISMATCH: sm86t_failure = 3;
pub const SM86T_FAILURE_ENCODING: sm86t_failure = 4;
pub const SM86T_FAILURE_ENCODED_BYTES_MISMATCH: sm86t_failure = 5;
pub const SM86T_FAILURE_IDENTITY_INVALID: sm86t_failure = 6;
pub const SM86T_DTYPE_DEFAULT: sm86t_dtype = 0;
pub const SM86T_F32: sm86t_dtype = 1;
pub const SM86T_BF16: sm86t_dtype = 2;
pub const SM86T_F16: sm86t_dtype = 3;
pub const SM86T_I32: sm86t_dtype = 4;
pub const SM86T_I64: sm86t_dtype = 5;
pub const SM86T_U8: sm86t_dtype = 6;
pub const SM86T_BOOL: sm86t_dtype = 7;
pub const SM86T_TENSOR_STRIDED: u32 = 1;
pub const SM86T_GELU_ERF: u32 = 0;
pub const SM86T_GELU_TANH: u32 = 1;
pub const SM86T_ACTIVATION_RELU: u32 = 1;
pub const SM86T_ACTIVATION_GELU: u32 = 2;
pub const SM86T_ACTIVATION_SILU: u32 = 3;
pub const SM86T_CAUSAL_NONE: u32 = 0;
pub const SM86T_CAUSAL_END: u32 = 1;
pub const SM86T_CAUSAL_START: u32 = 2;
pub const SM86T_ROPE_HALVES: u32 = 0;
pub const SM86T_ROPE_ADJACENT: u32 = 1;
pub const SM86T_DRAW_UNIFORM: u32 = 0;
pub const SM86T_DRAW_LOG_UNIFORM: u32 = 1;
pub const SM86T_PROVIDER_NONE: sm86t_provider = 0;
pub const SM86T_PROVIDER_BLASLT_EPILOGUE: sm86t_provider = 1;
pub const SM86T_PROVIDER_QKV_PROJECTION_GROUP: sm86t_provider = 2;
pub const SM86T_PROVIDER_GATED_FFN: sm86t_provider = 4;
pub const SM86T_PROVIDER_RESIDUAL_NORM: sm86t_provider = 8;
pub const SM86T_PROVIDER_ATTENTION: sm86t_provider = 16;
pub const SM86T_PROVIDER_HEAD_LOSS: sm86t_provider = 32;
pub const SM86T_PROVIDER_ELEMENTWISE: sm86t_provider = 64;
pub const SM86T_ALLOW_TF32: u32 = 1;
pub const SM86T_PARAMETER_FROZEN: u32 = 1;
pub const SM86T_PARAMETER_NO_DECAY: u32 = 2;
pub const SM86T_PARAMETER_UNSAVED: u32 = 4;
pub const SM86T_PART_VALUE: sm86t_store_part = 0;
pub const SM86T_PART_GRADIENT: sm86t_store_part = 1;
pub const SM86T_PART_FIRST_MOMENT: sm86t_store_part = 2;
pub const SM86T_PART_SECOND_MOMENT: sm86t_store_part = 3;
pub const SM86T_OPTIMIZER_ADAMW: sm86t_optimizer_kind = 0;
pub const SM86T_OPTIMIZER_SGD: sm86t_optimizer_kind = 1;
pub const SM86T_GRAPH_ACCUMULATE: sm86t_value = 1;
pub const SM86T_GRAPH_OWN_ARENA: sm86t_value = 2;
pub const SM86T_GRAPH_NO_REPLAY: sm86t_value = 4;
pub const SM86T_GRAPH_RECOMPUTE: sm86t_value = 8;
pub const SM86T_GRAPH_EVALUATION: sm86t_value = 16;
pub const SM86T_GRAPH_PLAN_ONLY: sm86t_value = 32;
pub const SM86T_PHASE_FORWARD: sm86t_phase = 1;
pub const SM86T_PHASE_BACKWARD: sm86t_phase = 2;
pub const SM86T_PHASE_UPDATE: sm86t_phase = 4;
pub const SM86T_PHASE_ALL: sm86t_phase = 7;
pub const SM86T_READINESS_EMITTER_ABSENT: sm86t_readiness = 0;
pub const SM86T_READINESS_EMITTER_PRESENT: sm86t_readiness = 1;
pub const SM86T_READINESS_EMULATOR_CORRECT: sm86t_readiness = 2;
pub const SM86T_READINESS_HARDWARE_CORRECT: sm86t_readiness = 3;
pub const SM86T_READINESS_PERFORMANCE_QUALIFIED: sm86t_readiness = 4;
pub const SM86T_LM_NO_TOKEN: i64 = -1;
pub const SM86T_LM_SPLIT_TRAINING: sm86t_lm_split = 0;
pub const SM86T_LM_SPLIT_VALIDATION: sm86t_lm_split = 1;
pub const SM86T_LM_PROGRESS_STEPPED: u32 = 1;
pub const SM86T_LM_PROGRESS_VALIDATED: u32 = 2;
pub const SM86T_LM_RUN_JOIN_RANKS: u32 = 1;
pub const SM86T_LM_FAMILY_QWEN2: sm86t_lm_family = 0;
pub const SM86T_LM_FAMILY_QWEN3: sm86t_lm_family = 1;
pub const SM86T_LM_FAMILY_LLAMA: sm86t_lm_family = 2;
pub const SM86T_LM_MODEL_TIED: u32 = 1;
pub const SM86T_LM_GGUF_AUTO: sm86t_lm_gguf_type = 0;
pub const SM86T_LM_GGUF_F32: sm86t_lm_gguf_type = 1;
pub const SM86T_LM_GGUF_BF16: sm86t_lm_gguf_type = 2;
pub const SM86T_LM_GGUF_F16: sm86t_lm_gguf_type = 3;
pub const SM86T_LM_GGUF_Q8_0: sm86t_lm_gguf_type = 4;
pub const SM86T_LM_GGUF_Q4_0: sm86t_lm_gguf_type = 5;
pub const SM86T_LM_CONVERT_MERGE: u32 = 1;
pub const SM86T_OUTCOME_UNAVAILABLE: sm86t_outcome = 0;
pub const SM86T_OUTCOME_PASSED: sm86t_outcome = 1;
pub const SM86T_OUTCOME_FAILED: sm86t_outcome = 2;
pub const SM86T_ALL_ROWS: i64 = -1;
pub const SM86T_IGNORE_LABEL: i64 = -100;
pub const SM86T_MAX_RANK: u32 = 8;
pub const SM86T_SHA256_BYTES: u32 = 32;
pub const SM86T_TRIAL_KERNELS: u32 = 8;
pub const SM86T_TRIAL_TEXT_BYTES: u32 = 256;
pub const SM86T_VARIANT_BYTES: u32 = 128;
pub const SM86T_VERSION: u32 = 1000000;
pub const SM86T_VERSION_MAJOR: u32 = 1;
pub const SM86T_VERSION_MINOR: u32 = 0;
pub const SM86T_VERSION_PATCH: u32 = 0;

pub type sm86t_status = i32;
pub type sm86t_stream = *mut c_void;
pub type sm86t_backend = u32;
pub type sm86t_vector_set = u32;
pub type sm86t_failure = u32;
pub type sm86t_dtype = u32;
pub type sm86t_provider = u64;
pub type sm86t_store_part = u32;
pub type sm86t_optimizer_kind = u32;
pub type sm86t_moment_source = Option<unsafe extern "C" fn(context: *mut c_void, part: sm86t_store_part, first: i64, count: i64, values: *mut f32) -> sm86t_status>;
pub type sm86t_value = u32;
pub type sm86t_phase = u32;
pub type sm86t_gradient_notice = Option<unsafe extern "C" fn(context: *mut c_void, first: i64, count: i64) -> sm86t_status>;
pub type sm86t_readiness = u32;
pub type sm86t_lm_split = u32;
pub type sm86t_lm_family = u32;
pub type sm86t_lm_gguf_type = u32;
pub type sm86t_outcome = u32;

handle!(sm86t_device);
handle!(sm86t_evidence);
handle!(sm86t_verdict);
handle!(sm86t_plan);
handle!(sm86t_store);
handle!(sm86t_graph);
handle!(sm86t_build_plan);
handle!(sm86t_ledger);
handle!(sm86t_lm_tokenizer);
handle!(sm86t_lm_data);
handle!(sm86t_lm_generator);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_target {
    pub size: u32,
    pub backends: sm86t_backend,
    pub compute_capability: u32,
    pub multiprocessors: u32,
    pub shared_bytes: u32,
    pub threads: u32,
    pub vector_set: sm86t_vector_set,
    pub preferred_backends: sm86t_backend,
    pub evidence: *const sm86t_evidence,
    pub tensor_rate: u32,
    pub reserved: u32,
}
sized!(sm86t_target);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_device_options {
    pub size: u32,
    pub threads: u32,
    pub requirements: *const sm86t_requirements,
    pub evidence: *const c_char,
}
sized!(sm86t_device_options);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_device_info {
    pub size: u32,
    pub is_emulated: u32,
    pub name: *const c_char,
    pub description: *const c_char,
    pub target: *const sm86t_target,
    pub memory_bytes: u64,
    pub cubin_launches: u64,
    pub ptx_launches: u64,
    pub cpu_kernels: u64,
    pub replays: u64,
    pub cublaslt_calls: u64,
    pub note: *const c_char,
    pub driver_version: u32,
    pub reserved: u32,
}
sized!(sm86t_device_info);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_requirements {
    pub size: u32,
    pub compute_capability: u32,
    pub free_memory_bytes: u64,
    pub mapped_range_end: u64,
    pub grid_x: u64,
}
sized!(sm86t_requirements);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_finding {
    pub size: u32,
    pub is_met: u32,
    pub requirement: *const c_char,
    pub wanted: u64,
    pub observed: u64,
    pub summary: *const c_char,
    pub evidence: *const c_char,
}
sized!(sm86t_finding);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_variant {
    pub size: u32,
    pub reserved: u32,
    pub name: *const c_char,
    pub entry: *const c_char,
}
sized!(sm86t_variant);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_extents {
    pub size: u32,
    pub reserved: u32,
    pub rows: i64,
    pub width: i64,
    pub elements: i64,
    pub depth: i64,
    pub heads: i64,
    pub queries: i64,
    pub keys: i64,
}
sized!(sm86t_extents);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_scalar {
    pub size: u32,
    pub offset: u32,
    pub bytes: u32,
    pub is_pointer: u32,
    pub name: *const c_char,
}
sized!(sm86t_scalar);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_scalar_abi {
    pub size: u32,
    pub count: u32,
    pub scalars: *const *const sm86t_scalar,
}
sized!(sm86t_scalar_abi);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_telemetry {
    pub size: u32,
    pub failure: sm86t_failure,
    pub offending_value: i64,
    pub variant: [c_char; 128],
    pub extents: *const sm86t_extents,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub registers: u32,
    pub shared_bytes: u32,
    pub reduction_passes: u32,
    pub algorithm_passes: u32,
    pub host_fallbacks: u32,
    pub expected_instructions: u32,
    pub expected_bytes: u32,
    pub actual_instructions: u32,
    pub actual_bytes: u32,
    pub constant_loads: u32,
    pub global_loads: u32,
    pub global_stores: u32,
    pub barriers: u32,
    pub encoded_fields: u32,
    pub encoded_bits: u32,
    pub highest_bit: u32,
}
sized!(sm86t_telemetry);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_manifest {
    pub size: u32,
    pub registers: u32,
    pub variant: *const sm86t_variant,
    pub extents: *const sm86t_extents,
    pub scalar_abi: *const sm86t_scalar_abi,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub dynamic_shared_bytes: u32,
    pub expected_instructions: u32,
    pub expected_bytes: u32,
    pub program: *const c_char,
    pub ptx: *const c_char,
    pub telemetry: *const sm86t_telemetry,
}
sized!(sm86t_manifest);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_plan_result {
    pub size: u32,
    pub failure: sm86t_failure,
    pub manifest: *const sm86t_manifest,
    pub telemetry: *const sm86t_telemetry,
}
sized!(sm86t_plan_result);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_image_result {
    pub size: u32,
    pub failure: sm86t_failure,
    pub instruction: i64,
    pub code: *const c_char,
    pub bytes: *const u8,
    pub byte_count: u64,
    pub sha256: [u8; 32],
    pub manifest: *const sm86t_manifest,
    pub telemetry: *const sm86t_telemetry,
}
sized!(sm86t_image_result);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_tensor {
    pub size: u32,
    pub dtype: sm86t_dtype,
    pub data: *mut c_void,
    pub rank: u32,
    pub flags: u32,
    pub shape: [i64; 8],
    pub strides: [i64; 8],
}
sized!(sm86t_tensor);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_attributes {
    pub size: u32,
    pub epsilon: f32,
    pub gelu_form: u32,
    pub rope_pairing: u32,
    pub scale: f32,
    pub causal: u32,
    pub window: i64,
    pub dropout: f32,
    pub has_ignore_label: u32,
    pub ignore_label: i64,
    pub beta1: f32,
    pub beta2: f32,
    pub undecayed: i64,
    pub weight_decay: f32,
    pub activation: u32,
    pub axes: u32,
    pub keep_axes: u32,
    pub dtype: sm86t_dtype,
    pub delta: f32,
    pub label_smoothing: f32,
    pub value: f32,
    pub salt: u32,
    pub distribution: u32,
    pub classes: i64,
    pub count: i64,
    pub permutation: [u8; 8],
    pub chunk_rows: i64,
    pub momentum: f32,
    pub nesterov: u32,
}
sized!(sm86t_attributes);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_role {
    pub size: u32,
    pub version: u32,
    pub contract: *const c_char,
    pub signature_hash: u64,
    pub op_type: *const c_char,
    pub epilogue: *const c_char,
    pub epilogue_input: i32,
    pub input_count: u32,
    pub output_count: u32,
    pub reserved: u32,
    pub providers: sm86t_provider,
    pub backward: *const c_char,
    pub signature: [c_char; 256],
}
sized!(sm86t_role);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_policy {
    pub size: u32,
    pub forbidden_backends: sm86t_backend,
    pub forbidden_providers: sm86t_provider,
    pub allowed: u64,
}
sized!(sm86t_policy);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_op {
    pub size: u32,
    pub accumulate: u32,
    pub contract: *const c_char,
    pub input_count: u32,
    pub output_count: u32,
    pub inputs: *const *const sm86t_tensor,
    pub outputs: *const *const sm86t_tensor,
    pub attributes: *const sm86t_attributes,
    pub policy: *const sm86t_policy,
}
sized!(sm86t_op);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_plan_info {
    pub size: u32,
    pub backend: sm86t_backend,
    pub provider: sm86t_provider,
    pub contract: *const c_char,
    pub rows: i64,
    pub workspace_bytes: u64,
    pub launch_count: u32,
    pub declined_count: u32,
    pub step_count: u32,
    pub reserved: u32,
}
sized!(sm86t_plan_info);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_step {
    pub size: u32,
    pub backend: sm86t_backend,
    pub name: *const c_char,
    pub launch: i32,
    pub reserved: u32,
}
sized!(sm86t_step);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_declined {
    pub size: u32,
    pub backend: sm86t_backend,
    pub provider: sm86t_provider,
    pub reason: *const c_char,
}
sized!(sm86t_declined);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_allocator {
    pub size: u32,
    pub reserved: u32,
    pub context: *mut c_void,
    pub allocate: Option<unsafe extern "C" fn(context: *mut c_void, bytes: u64) -> *mut c_void>,
    pub release: Option<unsafe extern "C" fn(context: *mut c_void, memory: *mut c_void)>,
}
sized!(sm86t_allocator);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_store_options {
    pub size: u32,
    pub reserved: u32,
    pub seed: u64,
    pub allocator: *const sm86t_allocator,
    pub shard: u32,
    pub shard_count: u32,
}
sized!(sm86t_store_options);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_parameter {
    pub size: u32,
    pub dtype: sm86t_dtype,
    pub name: *const c_char,
    pub rank: u32,
    pub flags: u32,
    pub shape: [i64; 8],
    pub initial_mean: f32,
    pub initial_deviation: f32,
    pub initial_bound: f32,
    pub reserved: u32,
    pub tied_to: *const c_char,
}
sized!(sm86t_parameter);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_optimizer {
    pub size: u32,
    pub beta1: f32,
    pub beta2: f32,
    pub epsilon: f32,
    pub weight_decay: f32,
    pub max_norm: f32,
    pub kind: sm86t_optimizer_kind,
    pub momentum: f32,
    pub nesterov: u32,
}
sized!(sm86t_optimizer);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_store_report {
    pub size: u32,
    pub skipped: u32,
    pub steps: i64,
    pub count: i64,
    pub loss: f32,
    pub gradient_norm: f32,
}
sized!(sm86t_store_report);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_store_info {
    pub size: u32,
    pub copy_dtype: sm86t_dtype,
    pub elements: i64,
    pub undecayed: i64,
    pub shard_elements: i64,
    pub values: *mut f32,
    pub copies: *mut c_void,
    pub gradients: *mut f32,
    pub loss_sum: *mut f32,
    pub count: *mut i64,
    pub first_moments: *mut f32,
    pub second_moments: *mut f32,
    pub shard_norms: *mut f32,
}
sized!(sm86t_store_info);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_graph_options {
    pub size: u32,
    pub flags: u32,
    pub policy: *const sm86t_policy,
}
sized!(sm86t_graph_options);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_graph_info {
    pub size: u32,
    pub plan_count: u32,
    pub arena_bytes: u64,
    pub unshared_bytes: u64,
    pub fusion_count: u32,
    pub reserved: u32,
}
sized!(sm86t_graph_info);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_fusion {
    pub size: u32,
    pub backend: sm86t_backend,
    pub provider: sm86t_provider,
    pub contract: *const c_char,
    pub parts: *const c_char,
    pub reason: *const c_char,
    pub plan: *const sm86t_plan,
}
sized!(sm86t_fusion);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_build_plan_options {
    pub size: u32,
    pub reserved: u32,
    pub system: *const c_char,
    pub model: *const c_char,
    pub objective: *const c_char,
    pub checkpoint: *const c_char,
    pub request_protocol: *const c_char,
    pub realizations: *const *const c_char,
}
sized!(sm86t_build_plan_options);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_difference {
    pub size: u32,
    pub reserved: u32,
    pub entry: *const c_char,
    pub path: *const c_char,
    pub recorded: *const c_char,
    pub current: *const c_char,
}
sized!(sm86t_difference);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_custom_call {
    pub size: u32,
    pub is_backward: u32,
    pub context: *mut c_void,
    pub attributes: *const sm86t_attributes,
    pub inputs: *const *const sm86t_tensor,
    pub outputs: *const *const sm86t_tensor,
    pub output_gradients: *const *const sm86t_tensor,
    pub input_gradients: *const *const sm86t_tensor,
    pub target: *const sm86t_target,
    pub device: *mut sm86t_device,
    pub workspace: *mut c_void,
    pub stream: sm86t_stream,
}
sized!(sm86t_custom_call);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_custom_op {
    pub size: u32,
    pub version: u32,
    pub contract: *const c_char,
    pub inputs: *const c_char,
    pub outputs: *const c_char,
    pub context: *mut c_void,
    pub shape: Option<unsafe extern "C" fn(call: *const sm86t_custom_call, outputs: *const *mut sm86t_tensor) -> sm86t_status>,
    pub workspace: Option<unsafe extern "C" fn(call: *const sm86t_custom_call, bytes: *mut u64) -> sm86t_status>,
    pub forward: Option<unsafe extern "C" fn(call: *const sm86t_custom_call) -> sm86t_status>,
    pub backward: Option<unsafe extern "C" fn(call: *const sm86t_custom_call) -> sm86t_status>,
}
sized!(sm86t_custom_op);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_obligation {
    pub size: u32,
    pub readiness: sm86t_readiness,
    pub name: *const c_char,
    pub stage: *const c_char,
    pub reason: *const c_char,
    pub first_entry: u32,
    pub op_count: u32,
}
sized!(sm86t_obligation);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_lm_data_options {
    pub size: u32,
    pub path_count: u32,
    pub paths: *const *const c_char,
    pub tokenizer: *const sm86t_lm_tokenizer,
    pub context: i64,
    pub seed: u64,
    pub validation_share: f64,
    pub scratch_folder: *const c_char,
    pub time: i64,
}
sized!(sm86t_lm_data_options);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_lm_data_info {
    pub size: u32,
    pub reserved: u32,
    pub documents: i64,
    pub cut_short: i64,
    pub left_out: i64,
    pub rows: [i64; 2],
    pub positions: [i64; 2],
    pub counted: [i64; 2],
    pub fingerprint: u64,
}
sized!(sm86t_lm_data_info);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_lm_progress {
    pub size: u32,
    pub flags: u32,
    pub step: i64,
    pub steps: i64,
    pub epoch: f64,
    pub validation_loss: f64,
    pub tokens: i64,
    pub loss: f64,
    pub rate: f64,
    pub gradient_norm: f64,
    pub seconds: f64,
    pub positions: i64,
    pub rank: u32,
    pub ranks: u32,
}
sized!(sm86t_lm_progress);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_lm_run {
    pub size: u32,
    pub setting_count: u32,
    pub file: *const c_char,
    pub settings: *const *const c_char,
    pub context: *mut c_void,
    pub note: Option<unsafe extern "C" fn(context: *mut c_void, line: *const c_char)>,
    pub progress: Option<unsafe extern "C" fn(context: *mut c_void, progress: *const sm86t_lm_progress) -> u32>,
    pub flags: u64,
}
sized!(sm86t_lm_run);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_lm_needs {
    pub size: u32,
    pub reserved: u32,
    pub bytes: u64,
    pub free_bytes: u64,
}
sized!(sm86t_lm_needs);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_lm_score {
    pub size: u32,
    pub reserved: u32,
    pub tokens: i64,
    pub loss: f64,
}
sized!(sm86t_lm_score);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_lm_generator_options {
    pub size: u32,
    pub dtype: sm86t_dtype,
    pub base: *const c_char,
    pub context: i64,
    pub seed: u64,
    pub temperature: f64,
    pub top_p: f64,
    pub top_k: i64,
}
sized!(sm86t_lm_generator_options);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_lm_model {
    pub size: u32,
    pub family: sm86t_lm_family,
    pub flags: u64,
    pub vocabulary: i64,
    pub width: i64,
    pub layers: i64,
    pub heads: i64,
    pub kv_heads: i64,
    pub ffn_width: i64,
    pub context: i64,
    pub epsilon: f64,
    pub rope_theta: f64,
    pub head_size: i64,
    pub initial_deviation: f64,
    pub rope_factor: f64,
    pub rope_low_turns: f64,
    pub rope_high_turns: f64,
    pub rope_original_context: i64,
}
sized!(sm86t_lm_model);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_lm_source {
    pub size: u32,
    pub reserved: u32,
    pub store: *mut sm86t_store,
    pub model: *const sm86t_lm_model,
    pub tokenizer: *const sm86t_lm_tokenizer,
    pub name: *const c_char,
}
sized!(sm86t_lm_source);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_lm_convert_options {
    pub size: u32,
    pub r#type: sm86t_lm_gguf_type,
    pub flags: u64,
    pub base: *const c_char,
}
sized!(sm86t_lm_convert_options);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct sm86t_trial {
    pub size: u32,
    pub outcome: sm86t_outcome,
    pub message: [c_char; 256],
    pub card: [c_char; 256],
    pub contract: [c_char; 128],
    pub operands: [c_char; 256],
    pub error: f64,
    pub seconds: f64,
    pub work: f64,
    pub roofline_seconds: f64,
    pub kernel_count: u32,
    pub is_emulated: u32,
    pub variants: [[c_char; 128]; 8],
    pub sha256: [[u8; 32]; 8],
    pub images: [u8; 32],
    pub multiprocessors: u32,
    pub reserved: u32,
}
sized!(sm86t_trial);

extern "C" {
    pub fn sm86t_version() -> u32;
    pub fn sm86t_status_name(status: sm86t_status) -> *const c_char;
    pub fn sm86t_last_error() -> *const c_char;
    pub fn sm86t_set_last_error(status: sm86t_status, message: *const c_char) -> sm86t_status;
    pub fn sm86t_device_open(out: *mut *mut sm86t_device, name: *const c_char, options: *const sm86t_device_options) -> sm86t_status;
    pub fn sm86t_device_free(device: *mut sm86t_device);
    pub fn sm86t_device_describe(device: *const sm86t_device, info: *mut sm86t_device_info) -> sm86t_status;
    pub fn sm86t_device_allocate(device: *mut sm86t_device, out: *mut *mut c_void, bytes: u64) -> sm86t_status;
    pub fn sm86t_device_release(device: *mut sm86t_device, memory: *mut c_void);
    pub fn sm86t_device_upload(device: *mut sm86t_device, destination: *mut c_void, source: *const c_void, bytes: u64, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_device_download(device: *mut sm86t_device, destination: *mut c_void, source: *const c_void, bytes: u64, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_device_synchronize(device: *mut sm86t_device, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_backend_name(backend: sm86t_backend) -> *const c_char;
    pub fn sm86t_vector_set_name(set: sm86t_vector_set) -> *const c_char;
    pub fn sm86t_gpu_count(count: *mut u32) -> sm86t_status;
    pub fn sm86t_verdict_create(out: *mut *mut sm86t_verdict, name: *const c_char, options: *const sm86t_device_options) -> sm86t_status;
    pub fn sm86t_verdict_free(verdict: *mut sm86t_verdict);
    pub fn sm86t_verdict_check(verdict: *const sm86t_verdict) -> sm86t_status;
    pub fn sm86t_verdict_describe_device(verdict: *const sm86t_verdict, info: *mut sm86t_device_info) -> sm86t_status;
    pub fn sm86t_verdict_count(verdict: *const sm86t_verdict) -> u32;
    pub fn sm86t_verdict_at(verdict: *const sm86t_verdict, index: u32, finding: *mut sm86t_finding) -> sm86t_status;
    pub fn sm86t_failure_code(failure: sm86t_failure) -> *const c_char;
    pub fn sm86t_image_verify(manifest: *const sm86t_manifest, bytes: *const u8, byte_count: u64, sha256: *const u8, telemetry: *mut sm86t_telemetry) -> sm86t_status;
    pub fn sm86t_dtype_name(dtype: sm86t_dtype) -> *const c_char;
    pub fn sm86t_dtype_bytes(dtype: sm86t_dtype) -> u32;
    pub fn sm86t_role_count() -> u32;
    pub fn sm86t_role_at(index: u32, role: *mut sm86t_role) -> sm86t_status;
    pub fn sm86t_role_find(contract: *const c_char, role: *mut sm86t_role) -> sm86t_status;
    pub fn sm86t_provider_name(provider: sm86t_provider) -> *const c_char;
    pub fn sm86t_rope_table(table: *mut f32, positions: i64, head_size: i64, theta: f64) -> sm86t_status;
    pub fn sm86t_plan_create(out: *mut *mut sm86t_plan, op: *const sm86t_op, target: *const sm86t_target, rejection: *mut sm86t_telemetry) -> sm86t_status;
    pub fn sm86t_plan_free(plan: *mut sm86t_plan);
    pub fn sm86t_plan_describe(plan: *const sm86t_plan, info: *mut sm86t_plan_info) -> sm86t_status;
    pub fn sm86t_plan_output(plan: *const sm86t_plan, index: u32, output: *mut sm86t_tensor) -> sm86t_status;
    pub fn sm86t_plan_step(plan: *const sm86t_plan, index: u32, step: *mut sm86t_step) -> sm86t_status;
    pub fn sm86t_plan_declined(plan: *const sm86t_plan, index: u32, declined: *mut sm86t_declined) -> sm86t_status;
    pub fn sm86t_plan_manifest(plan: *const sm86t_plan, launch: u32, result: *mut sm86t_plan_result) -> sm86t_status;
    pub fn sm86t_plan_image(plan: *const sm86t_plan, launch: u32, result: *mut sm86t_image_result) -> sm86t_status;
    pub fn sm86t_plan_save_image(plan: *const sm86t_plan, launch: u32, folder: *const c_char) -> sm86t_status;
    pub fn sm86t_plan_prepare(plan: *mut sm86t_plan, device: *mut sm86t_device) -> sm86t_status;
    pub fn sm86t_plan_run(plan: *const sm86t_plan, inputs: *const *const c_void, outputs: *const *mut c_void, rows: i64, workspace: *mut c_void, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_catalogue_count() -> u32;
    pub fn sm86t_catalogue_contract(index: u32, contract: *mut *const c_char) -> sm86t_status;
    pub fn sm86t_catalogue_plan(out: *mut *mut sm86t_plan, index: u32) -> sm86t_status;
    pub fn sm86t_store_create(out: *mut *mut sm86t_store, device: *mut sm86t_device, options: *const sm86t_store_options) -> sm86t_status;
    pub fn sm86t_store_free(store: *mut sm86t_store);
    pub fn sm86t_store_add(store: *mut sm86t_store, parameter: *const sm86t_parameter) -> sm86t_status;
    pub fn sm86t_store_count(store: *const sm86t_store) -> u32;
    pub fn sm86t_store_at(store: *const sm86t_store, index: u32, parameter: *mut sm86t_parameter) -> sm86t_status;
    pub fn sm86t_store_find(store: *const sm86t_store, name: *const c_char, parameter: *mut sm86t_parameter) -> sm86t_status;
    pub fn sm86t_store_read(store: *mut sm86t_store, name: *const c_char, part: sm86t_store_part, values: *mut f32, count: u64, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_store_write(store: *mut sm86t_store, name: *const c_char, part: sm86t_store_part, values: *const f32, count: u64, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_store_view(store: *mut sm86t_store, name: *const c_char, part: sm86t_store_part, view: *mut sm86t_tensor) -> sm86t_status;
    pub fn sm86t_store_describe(store: *mut sm86t_store, info: *mut sm86t_store_info) -> sm86t_status;
    pub fn sm86t_store_set_optimizer(store: *mut sm86t_store, optimizer: *const sm86t_optimizer) -> sm86t_status;
    pub fn sm86t_store_set_rate(store: *mut sm86t_store, rate: f32, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_store_update(store: *mut sm86t_store, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_store_measure_shard(store: *mut sm86t_store, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_store_clear_gradients(store: *mut sm86t_store, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_store_observe(store: *mut sm86t_store, report: *mut sm86t_store_report, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_store_save(store: *mut sm86t_store, path: *const c_char, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_store_save_shards(store: *mut sm86t_store, path: *const c_char, source: sm86t_moment_source, context: *mut c_void, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_store_load(store: *mut sm86t_store, path: *const c_char, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_graph_create(out: *mut *mut sm86t_graph, store: *mut sm86t_store) -> sm86t_status;
    pub fn sm86t_graph_free(graph: *mut sm86t_graph);
    pub fn sm86t_graph_input(graph: *mut sm86t_graph, out: *mut sm86t_value, description: *const sm86t_tensor) -> sm86t_status;
    pub fn sm86t_graph_constant(graph: *mut sm86t_graph, out: *mut sm86t_value, host: *const sm86t_tensor) -> sm86t_status;
    pub fn sm86t_graph_parameter(graph: *mut sm86t_graph, out: *mut sm86t_value, name: *const c_char) -> sm86t_status;
    pub fn sm86t_graph_random(graph: *mut sm86t_graph, out: *mut sm86t_value) -> sm86t_status;
    pub fn sm86t_graph_op(graph: *mut sm86t_graph, outputs: *mut sm86t_value, output_count: u32, contract: *const c_char, inputs: *const sm86t_value, input_count: u32, attributes: *const sm86t_attributes) -> sm86t_status;
    pub fn sm86t_graph_reshape(graph: *mut sm86t_graph, out: *mut sm86t_value, value: sm86t_value, shape: *const i64, rank: u32) -> sm86t_status;
    pub fn sm86t_graph_slice(graph: *mut sm86t_graph, out: *mut sm86t_value, value: sm86t_value, axis: i32, start: i64, count: i64) -> sm86t_status;
    pub fn sm86t_graph_keep(graph: *mut sm86t_graph, value: sm86t_value) -> sm86t_status;
    pub fn sm86t_graph_loss(graph: *mut sm86t_graph, sum: sm86t_value, count: sm86t_value) -> sm86t_status;
    pub fn sm86t_graph_seed(graph: *mut sm86t_graph, out: *mut sm86t_value, value: sm86t_value) -> sm86t_status;
    pub fn sm86t_graph_gradient(graph: *mut sm86t_graph, out: *mut sm86t_value, value: sm86t_value) -> sm86t_status;
    pub fn sm86t_graph_compile(graph: *mut sm86t_graph, options: *const sm86t_graph_options) -> sm86t_status;
    pub fn sm86t_graph_set_arena(graph: *mut sm86t_graph, arena: *mut c_void, bytes: u64) -> sm86t_status;
    pub fn sm86t_graph_describe(graph: *const sm86t_graph, info: *mut sm86t_graph_info) -> sm86t_status;
    pub fn sm86t_graph_plan(graph: *const sm86t_graph, index: u32, plan: *mut *const sm86t_plan) -> sm86t_status;
    pub fn sm86t_graph_fusion(graph: *const sm86t_graph, index: u32, fusion: *mut sm86t_fusion) -> sm86t_status;
    pub fn sm86t_graph_view(graph: *const sm86t_graph, value: sm86t_value, view: *mut sm86t_tensor) -> sm86t_status;
    pub fn sm86t_graph_write(graph: *mut sm86t_graph, input: sm86t_value, source: *const c_void, bytes: u64, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_graph_run(graph: *mut sm86t_graph, phases: sm86t_phase, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_graph_run_and_notify(graph: *mut sm86t_graph, phases: sm86t_phase, notice: sm86t_gradient_notice, context: *mut c_void, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_graph_read(graph: *mut sm86t_graph, value: sm86t_value, destination: *mut c_void, bytes: u64, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_build_plan_create(out: *mut *mut sm86t_build_plan, graph: *const sm86t_graph, options: *const sm86t_build_plan_options) -> sm86t_status;
    pub fn sm86t_build_plan_load(out: *mut *mut sm86t_build_plan, path: *const c_char) -> sm86t_status;
    pub fn sm86t_build_plan_free(plan: *mut sm86t_build_plan);
    pub fn sm86t_build_plan_save(plan: *const sm86t_build_plan, path: *const c_char) -> sm86t_status;
    pub fn sm86t_build_plan_text(plan: *const sm86t_build_plan) -> *const c_char;
    pub fn sm86t_build_plan_check(plan: *mut sm86t_build_plan, graph: *const sm86t_graph, options: *const sm86t_build_plan_options, difference_count: *mut u32) -> sm86t_status;
    pub fn sm86t_build_plan_difference(plan: *const sm86t_build_plan, index: u32, difference: *mut sm86t_difference) -> sm86t_status;
    pub fn sm86t_call(device: *mut sm86t_device, op: *const sm86t_op, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_add(device: *mut sm86t_device, y: *const sm86t_tensor, a: *const sm86t_tensor, b: *const sm86t_tensor, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_mul(device: *mut sm86t_device, y: *const sm86t_tensor, a: *const sm86t_tensor, b: *const sm86t_tensor, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_swiglu(device: *mut sm86t_device, y: *const sm86t_tensor, gate: *const sm86t_tensor, up: *const sm86t_tensor, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_silu(device: *mut sm86t_device, y: *const sm86t_tensor, x: *const sm86t_tensor, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_relu(device: *mut sm86t_device, y: *const sm86t_tensor, x: *const sm86t_tensor, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_gelu(device: *mut sm86t_device, y: *const sm86t_tensor, x: *const sm86t_tensor, attributes: *const sm86t_attributes, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_linear(device: *mut sm86t_device, y: *const sm86t_tensor, x: *const sm86t_tensor, weight: *const sm86t_tensor, bias: *const sm86t_tensor, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_rms_norm(device: *mut sm86t_device, y: *const sm86t_tensor, x: *const sm86t_tensor, weight: *const sm86t_tensor, attributes: *const sm86t_attributes, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_layer_norm(device: *mut sm86t_device, y: *const sm86t_tensor, x: *const sm86t_tensor, weight: *const sm86t_tensor, bias: *const sm86t_tensor, attributes: *const sm86t_attributes, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_sdpa(device: *mut sm86t_device, y: *const sm86t_tensor, q: *const sm86t_tensor, k: *const sm86t_tensor, v: *const sm86t_tensor, mask: *const sm86t_tensor, attributes: *const sm86t_attributes, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_embedding(device: *mut sm86t_device, y: *const sm86t_tensor, table: *const sm86t_tensor, ids: *const sm86t_tensor, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_cross_entropy(device: *mut sm86t_device, sum: *const sm86t_tensor, count: *const sm86t_tensor, logits: *const sm86t_tensor, labels: *const sm86t_tensor, attributes: *const sm86t_attributes, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_custom_register(op: *const sm86t_custom_op) -> sm86t_status;
    pub fn sm86t_ledger_create(out: *mut *mut sm86t_ledger, evidence: *const c_char) -> sm86t_status;
    pub fn sm86t_ledger_free(ledger: *mut sm86t_ledger);
    pub fn sm86t_ledger_count(ledger: *const sm86t_ledger) -> u32;
    pub fn sm86t_ledger_at(ledger: *const sm86t_ledger, index: u32, obligation: *mut sm86t_obligation) -> sm86t_status;
    pub fn sm86t_ledger_plan(ledger: *const sm86t_ledger, index: u32, op: u32, plan: *mut *const sm86t_plan) -> sm86t_status;
    pub fn sm86t_readiness_name(readiness: sm86t_readiness) -> *const c_char;
    pub fn sm86t_trial_run(device: *mut sm86t_device, entry: u32, backend: sm86t_backend, trial: *mut sm86t_trial) -> sm86t_status;
    pub fn sm86t_trial_describe(device: *mut sm86t_device, entry: u32, trial: *mut sm86t_trial) -> sm86t_status;
}

#[cfg(feature = "lm")]
extern "C" {
    pub fn sm86t_lm_tokenizer_of_bytes(out: *mut *mut sm86t_lm_tokenizer) -> sm86t_status;
    pub fn sm86t_lm_tokenizer_of_characters(out: *mut *mut sm86t_lm_tokenizer, text: *const c_char, bytes: u64) -> sm86t_status;
    pub fn sm86t_lm_tokenizer_load(out: *mut *mut sm86t_lm_tokenizer, folder: *const c_char) -> sm86t_status;
    pub fn sm86t_lm_tokenizer_free(tokenizer: *mut sm86t_lm_tokenizer);
    pub fn sm86t_lm_tokenizer_size(tokenizer: *const sm86t_lm_tokenizer) -> i64;
    pub fn sm86t_lm_tokenizer_start(tokenizer: *const sm86t_lm_tokenizer) -> i32;
    pub fn sm86t_lm_tokenizer_stop(tokenizer: *const sm86t_lm_tokenizer, index: u32) -> i32;
    pub fn sm86t_lm_tokenizer_encode(tokenizer: *const sm86t_lm_tokenizer, text: *const c_char, bytes: u64, ids: *mut i32, capacity: u64, count: *mut u64) -> sm86t_status;
    pub fn sm86t_lm_tokenizer_decode(tokenizer: *const sm86t_lm_tokenizer, id: i32, text: *mut *const c_char, bytes: *mut u64) -> sm86t_status;
    pub fn sm86t_lm_tokenizer_encode_chat(tokenizer: *const sm86t_lm_tokenizer, roles: *const *const c_char, contents: *const *const c_char, messages: u32, ids: *mut i32, capacity: u64, count: *mut u64) -> sm86t_status;
    pub fn sm86t_lm_data_open(out: *mut *mut sm86t_lm_data, options: *const sm86t_lm_data_options) -> sm86t_status;
    pub fn sm86t_lm_data_free(data: *mut sm86t_lm_data);
    pub fn sm86t_lm_data_describe(data: *const sm86t_lm_data, info: *mut sm86t_lm_data_info) -> sm86t_status;
    pub fn sm86t_lm_data_rows(data: *const sm86t_lm_data, split: sm86t_lm_split, first: i64, count: i64, ids: *mut i32, labels: *mut i32, positions: *mut i32, counted: *mut i64) -> sm86t_status;
    pub fn sm86t_lm_train(run: *const sm86t_lm_run, last: *mut sm86t_lm_progress) -> sm86t_status;
    pub fn sm86t_lm_dry_run(run: *const sm86t_lm_run, needs: *mut sm86t_lm_needs) -> sm86t_status;
    pub fn sm86t_lm_evaluate(run: *const sm86t_lm_run, score: *mut sm86t_lm_score) -> sm86t_status;
    pub fn sm86t_lm_generator_open(out: *mut *mut sm86t_lm_generator, device: *mut sm86t_device, model: *const c_char, options: *const sm86t_lm_generator_options) -> sm86t_status;
    pub fn sm86t_lm_generator_free(generator: *mut sm86t_lm_generator);
    pub fn sm86t_lm_generator_tokenizer(generator: *const sm86t_lm_generator) -> *const sm86t_lm_tokenizer;
    pub fn sm86t_lm_generator_prompt(generator: *mut sm86t_lm_generator, ids: *const i32, count: u64) -> sm86t_status;
    pub fn sm86t_lm_generator_next(generator: *mut sm86t_lm_generator, id: *mut i32) -> sm86t_status;
    pub fn sm86t_lm_shape_name(index: u32) -> *const c_char;
    pub fn sm86t_lm_shape(name: *const c_char, model: *mut sm86t_lm_model, batch: *mut i64) -> sm86t_status;
    pub fn sm86t_lm_add_parameters(store: *mut sm86t_store, model: *const sm86t_lm_model, dtype: sm86t_dtype) -> sm86t_status;
    pub fn sm86t_lm_record(graph: *mut sm86t_graph, logits: *mut sm86t_value, model: *const sm86t_lm_model, ids: sm86t_value) -> sm86t_status;
    pub fn sm86t_lm_prepare_folder(path: *const c_char) -> sm86t_status;
    pub fn sm86t_lm_save_folder(source: *const sm86t_lm_source, path: *const c_char, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_lm_save_gguf(source: *const sm86t_lm_source, path: *const c_char, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_lm_save_safetensors(store: *mut sm86t_store, part: sm86t_store_part, path: *const c_char, stream: sm86t_stream) -> sm86t_status;
    pub fn sm86t_lm_gguf_type_name(r#type: sm86t_lm_gguf_type) -> *const c_char;
    pub fn sm86t_lm_convert(folder: *const c_char, path: *const c_char, options: *const sm86t_lm_convert_options, modelfile: *mut *const c_char) -> sm86t_status;
    pub fn sm86t_lm_load_gguf(store: *mut sm86t_store, model: *mut sm86t_lm_model, tokenizer: *mut *mut sm86t_lm_tokenizer, path: *const c_char, stream: sm86t_stream) -> sm86t_status;
}
