/* Trains a small Qwen2 language model, from raw bytes to a file that llama.cpp runs.
 *
 *     train_qwen2_tiny TEXT --out DIR    learns the bytes of a file
 *     train_qwen2_tiny --gate            checks a whole training run on one short passage
 *
 * Read it from the top: the model, then training, then the gate, then the command line. In shapes,
 * B is the batch, T the length of a sequence, V the vocabulary, C the width, H the query heads,
 * G the key and value heads, D = C / H the size of a head, and F the feed-forward width. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): so that it builds with -std=c11 */
#endif

#include <sm86train/lm.h>
#include <sm86train/sm86train.h>

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

enum {
    BATCH = 12,
    CONTEXT = 64,
    BYTE_VALUES = 256,
    EXIT_USAGE = 2
};

struct settings {
    const char *text, *passage, *device, *out, *trace;
    bool gate;
    sm86t_dtype dtype;
    int64_t steps, threads, seed, val_windows, sample_bytes;
};

/* ---- Errors. The library returns a status and keeps a message; this program prints it. ------- */

__attribute__((format(printf, 2, 3))) static _Noreturn void die(int status, const char *format, ...)
{
    va_list values;
    fflush(stdout);
    va_start(values, format);
    fputs("train_qwen2_tiny: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
    exit(status);
}

static void check(sm86t_status status)
{
    if (status != SM86T_OK)
        die(EXIT_FAILURE, "%s", sm86t_last_error());
}

static void *allocated(void *memory)
{
    if (!memory)
        die(EXIT_FAILURE, "out of memory");
    return memory;
}

/* ---- The model. A store holds its weights, and a graph records the ops that use them. -------- */

struct model {
    sm86t_lm_model shape;
    sm86t_dtype dtype; /* of weights and activations; sums and master weights are always f32 */
    float deviation;   /* of the matrices' first values */
    sm86t_store *store;
};

/* The model at one batch size and length. Any number of passes share a model's weights. */
struct pass {
    const struct model *model;
    int64_t batch, length;
    sm86t_graph *graph;
    char scope[32];          /* what the names of the weights now being recorded start with */
    sm86t_value rope_table;  /* [T, D] */
    sm86t_value ids, labels; /* [B, T] */
    sm86t_value logits;      /* [B, T, V] */
    sm86t_value predictions; /* [B, T] */
    sm86t_value loss[2];     /* the sum over the labels, and their count */
};

/* Records one op of ops.h, on up to three inputs, and gives its output. */
#define OP(p, contract, attributes, ...) op(p, contract, attributes, (sm86t_value[4]){__VA_ARGS__})

static sm86t_value op(struct pass *p, const char *contract, const sm86t_attributes *attributes,
                      const sm86t_value inputs[4])
{
    uint32_t count = 0;
    while (inputs[count])
        count++;
    sm86t_value y;
    check(sm86t_graph_op(p->graph, &y, 1, contract, inputs, count, attributes));
    return y;
}

static sm86t_value reshape(struct pass *p, sm86t_value x, uint32_t rank, const int64_t *shape)
{
    check(sm86t_graph_reshape(p->graph, &x, x, shape, rank));
    return x;
}

/* A weight, under its Hugging Face name. The first pass to use it adds it to the store. */
static sm86t_value weight(struct pass *p, const char *name, const char *suffix, sm86t_parameter how)
{
    char full_name[128];
    snprintf(full_name, sizeof full_name, "%s.%s.%s", p->scope, name, suffix);
    how.size = sizeof how;
    how.name = full_name;
    how.dtype = p->model->dtype;
    how.flags = how.rank == 1 ? SM86T_PARAMETER_NO_DECAY : 0;
    sm86t_parameter known = SM86T_INIT(sm86t_parameter);
    if (sm86t_store_find(p->model->store, full_name, &known) != SM86T_OK)
        check(sm86t_store_add(p->model->store, &how));
    sm86t_value value;
    check(sm86t_graph_parameter(p->graph, &value, full_name));
    return value;
}

static sm86t_value matrix(struct pass *p, const char *name, int64_t rows, int64_t columns)
{
    sm86t_parameter normal = {.rank = 2, .shape = {rows, columns}};
    normal.initial_deviation = p->model->deviation;
    return weight(p, name, "weight", normal);
}

/* [B, T, C] -> [B, T, C]: x / sqrt(mean(x^2)), times a weight that starts as ones. */
static sm86t_value norm(struct pass *p, const char *name, sm86t_value x)
{
    const sm86t_lm_model *shape = &p->model->shape;
    sm86t_parameter ones = {.rank = 1, .shape = {shape->width}, .initial_mean = 1};
    sm86t_attributes attributes = {sizeof attributes, .epsilon = (float)shape->epsilon};
    return OP(p, "rms_norm", &attributes, x, weight(p, name, "weight", ones));
}

/* [B, T, C] -> [B, T, heads, D]: x W^T + bias, seen as heads. */
static sm86t_value project_to_heads(struct pass *p, const char *name, sm86t_value x, int64_t heads)
{
    const int64_t C = p->model->shape.width;
    const int64_t D = C / p->model->shape.heads;
    sm86t_value w = matrix(p, name, heads * D, C);
    sm86t_value bias = weight(p, name, "bias", (sm86t_parameter){.rank = 1, .shape = {heads * D}});
    sm86t_value y = OP(p, "linear", NULL, x, w, bias);
    return reshape(p, y, 4, (int64_t[]){p->batch, p->length, heads, D});
}

/* [B, T, C] -> [B, T, C]: each position gathers from itself and those before it. */
static sm86t_value attention(struct pass *p, sm86t_value x)
{
    const int64_t C = p->model->shape.width;
    const int64_t H = p->model->shape.heads;
    const int64_t G = p->model->shape.kv_heads;
    sm86t_value q = project_to_heads(p, "self_attn.q_proj", x, H); /* [B, T, H, D] */
    sm86t_value k = project_to_heads(p, "self_attn.k_proj", x, G); /* [B, T, G, D] */
    sm86t_value v = project_to_heads(p, "self_attn.v_proj", x, G); /* [B, T, G, D] */

    /* Turning q and k by their positions makes q . k depend on how far apart they are. */
    q = OP(p, "rope", NULL, q, p->rope_table);
    k = OP(p, "rope", NULL, k, p->rope_table);

    sm86t_attributes causal = {sizeof causal, .causal = SM86T_CAUSAL_END};
    sm86t_value y = OP(p, "sdpa", &causal, q, k, v); /* softmax(q k^T / sqrt(D)) v: [B, T, H, D] */
    y = reshape(p, y, 3, (int64_t[]){p->batch, p->length, C});
    return OP(p, "matmul_nt", NULL, y, matrix(p, "self_attn.o_proj", C, C));
}

/* [B, T, C] -> [B, T, C]: each position on its own, through [B, T, F]. */
static sm86t_value feed_forward(struct pass *p, sm86t_value x)
{
    const int64_t C = p->model->shape.width;
    const int64_t F = p->model->shape.ffn_width;
    sm86t_value gate = OP(p, "matmul_nt", NULL, x, matrix(p, "mlp.gate_proj", F, C));
    sm86t_value up = OP(p, "matmul_nt", NULL, x, matrix(p, "mlp.up_proj", F, C));
    sm86t_value hidden = OP(p, "swiglu", NULL, gate, up); /* silu(gate) * up */
    return OP(p, "matmul_nt", NULL, hidden, matrix(p, "mlp.down_proj", C, F));
}

/* ids [B, T] -> logits [B, T, V]: a score for each token that could come next. */
static sm86t_value qwen2(struct pass *p, sm86t_value ids)
{
    const sm86t_lm_model *shape = &p->model->shape;
    snprintf(p->scope, sizeof p->scope, "model");
    sm86t_value table = matrix(p, "embed_tokens", shape->vocabulary, shape->width);
    sm86t_value x = OP(p, "embedding", NULL, table, ids); /* [B, T, C] */
    for (int layer = 0; layer < shape->layers; layer++) {
        snprintf(p->scope, sizeof p->scope, "model.layers.%d", layer);
        x = OP(p, "add", NULL, x, attention(p, norm(p, "input_layernorm", x)));
        x = OP(p, "add", NULL, x, feed_forward(p, norm(p, "post_attention_layernorm", x)));
    }
    snprintf(p->scope, sizeof p->scope, "model");
    return OP(p, "matmul_nt", NULL, norm(p, "norm", x), table); /* tied: the same table again */
}

static void record_rope_table(struct pass *p)
{
    const int64_t D = p->model->shape.width / p->model->shape.heads;
    sm86t_tensor table = {sizeof table, SM86T_F32, .rank = 2, .shape = {p->length, D}};
    table.data = allocated(calloc(p->length * D, sizeof(float)));
    check(sm86t_rope_table(table.data, p->length, D, p->model->shape.rope_theta));
    check(sm86t_graph_constant(p->graph, &p->rope_table, &table));
    free(table.data);
}

enum purpose {
    TO_TRAIN = 1,
    TO_SCORE = 2,
    TO_PREDICT = 4,
    TO_SAMPLE = 8
};

/* Only the forward pass is written down. Compiling derives the backward pass from it, drops what
 * the purpose does not need, emits the kernels and lays out all the memory. */
static struct pass compile_pass(const struct model *model, int64_t batch, int64_t length,
                                unsigned purpose)
{
    struct pass p = {model, batch, length};
    sm86t_tensor tokens = {sizeof tokens, SM86T_I32, .rank = 2, .shape = {batch, length}};
    check(sm86t_graph_create(&p.graph, model->store));
    check(sm86t_graph_input(p.graph, &p.ids, &tokens));
    check(sm86t_graph_input(p.graph, &p.labels, &tokens));
    record_rope_table(&p);
    p.logits = qwen2(&p, p.ids);
    p.predictions = OP(&p, "argmax", NULL, p.logits);
    sm86t_value scored[] = {p.logits, p.labels};
    check(sm86t_graph_op(p.graph, p.loss, 2, "cross_entropy", scored, 2, NULL));

    if (purpose & TO_TRAIN)
        check(sm86t_graph_loss(p.graph, p.loss[0], p.loss[1]));
    if (purpose & TO_SCORE)
        check(sm86t_graph_keep(p.graph, p.loss[0]));
    if (purpose & TO_PREDICT)
        check(sm86t_graph_keep(p.graph, p.predictions));
    if (purpose & TO_SAMPLE)
        check(sm86t_graph_keep(p.graph, p.logits));
    check(sm86t_graph_compile(p.graph, NULL));
    return p;
}

/* Both are [B, T]. */
static void write_batch(const struct pass *p, const void *ids, const void *labels)
{
    uint64_t bytes = p->batch * p->length * sizeof(int32_t);
    check(sm86t_graph_write(p->graph, p->ids, ids, bytes, NULL));
    check(sm86t_graph_write(p->graph, p->labels, labels, bytes, NULL));
}

/* Runs the batch forward, and gives the sum of its losses, in nats. */
static double summed_loss(const struct pass *p)
{
    float sum;
    check(sm86t_graph_run(p->graph, SM86T_PHASE_FORWARD, NULL));
    check(sm86t_graph_read(p->graph, p->loss[0], &sum, sizeof sum, NULL));
    return sum;
}

static void create_store(struct model *model, sm86t_device *device, uint64_t seed)
{
    sm86t_store_options options = {sizeof options, .seed = seed};
    check(sm86t_store_create(&model->store, device, &options));
}

/* A folder that cannot be written should be found now, and not after training. */
static sm86t_device *prepare_device_and_folders(const struct settings *settings)
{
    sm86t_device *device;
    sm86t_device_options options = {sizeof options, .threads = (uint32_t)settings->threads};
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    check(sm86t_device_open(&device, settings->device, &options));
    check(sm86t_device_describe(device, &info));
    if (settings->out)
        check(sm86t_lm_prepare_folder(settings->out));
    if (settings->trace)
        check(sm86t_lm_prepare_folder(settings->trace));
    printf("device: %s (%s)\n", info.name, info.description);
    if (info.note)
        printf("note: %s\n", info.note);
    return device;
}

/* The result lasts until the next call. */
static const char *path_in(const char *folder, const char *name)
{
    static char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

static sm86t_lm_source export_of(const struct model *model, const sm86t_lm_tokenizer *tokenizer)
{
    return (sm86t_lm_source){
        .size = sizeof(sm86t_lm_source),
        .store = model->store,
        .model = &model->shape,
        .tokenizer = tokenizer,
        .name = "qwen2-tiny",
    };
}

static void save(sm86t_lm_source source, const char *folder)
{
    check(sm86t_lm_save_folder(&source, folder, NULL));
    check(sm86t_lm_save_gguf(&source, path_in(folder, "model.gguf"), NULL));
    printf("wrote a Hugging Face model and model.gguf to %s\n", folder);
}

/* ---- Training on a text. A token is a byte. -------------------------------------------------- */

static const sm86t_lm_model TINY = {
    .size = sizeof TINY,
    .flags = SM86T_LM_MODEL_TIED,
    .vocabulary = BYTE_VALUES,
    .width = 128,
    .layers = 4,
    .heads = 4,
    .kv_heads = 2,
    .ffn_width = 384,
    .context = CONTEXT,
    .epsilon = 1e-6,
    .rope_theta = 10000,
};

struct text {
    unsigned char *bytes;
    int64_t size;
    int64_t split; /* training sees only what is before this; the last tenth is held out */
};

static struct text read_text(const char *path)
{
    struct text text = {0};
    FILE *file = fopen(path, "rb");
    for (int64_t room = 1 << 16; file && !feof(file) && !ferror(file); room *= 2) {
        text.bytes = allocated(realloc(text.bytes, room));
        text.size += (int64_t)fread(text.bytes + text.size, 1, room - text.size, file);
    }
    if (!file || ferror(file))
        die(EXIT_FAILURE, "cannot read %s: %s", path, strerror(errno));
    fclose(file);
    text.split = text.size * 9 / 10;
    if (text.size == 0)
        die(EXIT_FAILURE, "%s is empty", path);
    if (text.size - text.split <= CONTEXT)
        die(EXIT_FAILURE, "%s is too short: it has %d bytes, and training needs at least %d", path,
            (int)text.size, 10 * CONTEXT + 1);
    return text;
}

/* SplitMix64, as a number in [0, 1). It is the same on every machine, which rand() is not. */
static double random_fraction(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return ldexp((double)((z ^ z >> 31) >> 11), -53);
}

/* Each row is the window of text at its start, and each byte's label is the byte after it. Rows
 * past `count` are padding, which the loss ignores. */
static void write_windows(const struct pass *p, const struct text *text, const int64_t *starts,
                          int64_t count)
{
    int32_t ids[BATCH][CONTEXT];
    int32_t labels[BATCH][CONTEXT];
    for (int64_t row = 0; row < BATCH; row++) {
        for (int t = 0; t < CONTEXT; t++) {
            ids[row][t] = row < count ? text->bytes[starts[row] + t] : 0;
            labels[row][t] = row < count ? text->bytes[starts[row] + t + 1] : SM86T_IGNORE_LABEL;
        }
    }
    write_batch(p, ids, labels);
}

/* A straight climb over the first steps, and then half a cosine down. Steps count from 1. */
static float learning_rate(int64_t step, int64_t steps)
{
    const double peak = 1e-3;
    const double last = 1e-4;
    const int64_t warm_up = 100;
    if (step <= warm_up)
        return (float)(peak * (double)step / (double)warm_up);
    double progress = (double)(step - warm_up) / (double)(steps - warm_up);
    return (float)(last + (peak - last) * (1 + cos(M_PI * progress)) / 2);
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

struct progress {
    double started, shown; /* in seconds */
    double loss_sum;       /* of the steps since it was last shown */
    int loss_count;
};

/* A terminal gets one line that is redrawn, and keeps one for every 100 steps. A log gets those
 * that are kept, and one more whenever it has been silent for a while. */
static void show_progress(struct progress *progress, int64_t step, int64_t steps, float loss)
{
    const bool is_terminal = isatty(STDOUT_FILENO);
    const bool is_kept = step == 1 || step % 100 == 0 || step == steps;
    const double now = seconds_now();
    progress->loss_sum += loss;
    progress->loss_count++;
    if (!is_kept && now - progress->shown < (is_terminal ? 0.2 : 15))
        return;
    double step_seconds = (now - progress->started) / (double)step;
    long left = lround(step_seconds * (double)(steps - step));
    printf("%sstep %5lld/%lld  loss %.4f  %7.0f tokens/s  %ld:%02ld left%s",
           is_terminal ? "\r\033[K" : "", (long long)step, (long long)steps,
           progress->loss_sum / progress->loss_count, BATCH * CONTEXT / step_seconds, left / 60,
           left % 60, is_terminal && !is_kept ? "" : "\n");
    fflush(stdout);
    *progress = (struct progress){progress->started, now};
}

/* Writes down enough to compare two devices: each step's exact loss, and the first gradients. */
static void trace_step(const struct model *model, const char *folder, int64_t step, float loss)
{
    if (step == 1)
        check(sm86t_lm_save_safetensors(model->store, SM86T_PART_GRADIENT,
                                        path_in(folder, "gradients.safetensors"), NULL));
    const char *path = path_in(folder, "losses.txt");
    FILE *file = fopen(path, step == 1 ? "w" : "a");
    if (!file || fprintf(file, "%.9g\n", loss) < 0 || fclose(file) != 0)
        die(EXIT_FAILURE, "cannot write %s: %s", path, strerror(errno));
}

static void train(const struct model *model, const struct text *text,
                  const struct settings *settings)
{
    struct pass pass = compile_pass(model, BATCH, CONTEXT, TO_TRAIN);
    sm86t_optimizer adamw = {sizeof adamw, .beta2 = 0.99F, .weight_decay = 0.1F, .max_norm = 1};
    check(sm86t_store_set_optimizer(model->store, &adamw));

    uint64_t random = settings->seed;
    struct progress progress = {.started = seconds_now()};
    sm86t_store_report report = SM86T_INIT(sm86t_store_report);
    for (int64_t step = 1; step <= settings->steps; step++) {
        int64_t starts[BATCH];
        for (int row = 0; row < BATCH; row++)
            starts[row] = (int64_t)(random_fraction(&random) * (double)(text->split - CONTEXT));

        write_windows(&pass, text, starts, BATCH);
        check(sm86t_store_set_rate(model->store, learning_rate(step, settings->steps), NULL));
        check(
            sm86t_graph_run(pass.graph, SM86T_PHASE_ALL, NULL)); /* forward, backward and update */
        check(sm86t_store_observe(model->store, &report, NULL));

        if (settings->trace)
            trace_step(model, settings->trace, step, report.loss);
        show_progress(&progress, step, settings->steps, report.loss);
    }
    if (report.steps < settings->steps)
        printf("%lld steps were skipped, since their gradients were not finite\n",
               (long long)(settings->steps - report.steps));
    sm86t_graph_free(pass.graph);
}

/* The mean loss over the whole windows of the held-out text, or over the first `most` of them. */
static double validate(const struct model *model, const struct text *text, int64_t most)
{
    int64_t windows = (text->size - text->split - 1) / CONTEXT;
    windows = most < windows ? most : windows;
    printf("validating on %lld windows from byte %lld\n", (long long)windows,
           (long long)text->split);
    struct pass pass = compile_pass(model, windows < BATCH ? windows : BATCH, CONTEXT, TO_SCORE);
    double sum = 0;
    for (int64_t first = 0; first < windows; first += BATCH) {
        int64_t starts[BATCH];
        for (int row = 0; row < BATCH; row++)
            starts[row] = text->split + (first + row) * CONTEXT;
        write_windows(&pass, text, starts, windows - first);
        sum += summed_loss(&pass);
    }
    sm86t_graph_free(pass.graph);
    return sum / (double)(windows * CONTEXT);
}

/* Draws from the softmax of one position's logits. Adding Gumbel noise to each and taking the
 * largest does that, with no sum to normalise by. */
static unsigned char draw_byte(const struct pass *p, int64_t position, uint64_t *random)
{
    const double temperature = 0.8;
    static unsigned char logits[sizeof(float[CONTEXT][BYTE_VALUES])];
    const size_t width = sm86t_dtype_bytes(p->model->dtype);
    check(sm86t_graph_read(p->graph, p->logits, logits, width * CONTEXT * BYTE_VALUES, NULL));
    int best = 0;
    double best_score = -INFINITY;
    for (int byte = 0; byte < BYTE_VALUES; byte++) {
        float logit = 0; /* a bf16 is the upper half of a float */
        memcpy((char *)&logit + sizeof logit - width,
               logits + width * (position * BYTE_VALUES + byte), width);
        double score = logit / temperature - log(-log(random_fraction(random)));
        best = score > best_score ? byte : best;
        best_score = fmax(score, best_score);
    }
    return (unsigned char)best;
}

/* A young model writes any bytes at all, and a terminal would obey some of them. */
static void print_visibly(const char *bytes, size_t count)
{
    for (size_t at = 0, length; at < count; at += length) {
        wchar_t c = 0;
        length = mbrtowc(&c, bytes + at, count - at, &(mbstate_t){0});
        bool is_visible = length <= count && (iswprint(c) || c == '\n' || c == '\t');
        length = is_visible ? length : 1;
        fwrite(is_visible ? bytes + at : "?", 1, length, stdout);
    }
}

/* Carries on from the first bytes of the held-out text. */
static void print_sample(const struct model *model, const struct text *text,
                         const struct settings *settings)
{
    const int64_t prompt = 8;
    const int64_t size = prompt + settings->sample_bytes;
    struct text sample = {allocated(calloc(size + CONTEXT, 1)), size};
    memcpy(sample.bytes, text->bytes + text->split, prompt);
    struct pass pass = compile_pass(model, 1, CONTEXT, TO_SAMPLE);
    uint64_t random = settings->seed;
    for (int64_t next = prompt; next < size; next++) {
        /* Attention is causal, so what the window holds from `next` on changes nothing. */
        int64_t start = next > CONTEXT ? next - CONTEXT : 0;
        write_windows(&pass, &sample, &start, 1);
        check(sm86t_graph_run(pass.graph, SM86T_PHASE_FORWARD, NULL));
        sample.bytes[next] = draw_byte(&pass, next - 1 - start, &random);
    }
    puts("---- sample");
    print_visibly((char *)sample.bytes, size);
    puts("\n----");
    sm86t_graph_free(pass.graph);
    free(sample.bytes);
}

static void run_training(const struct settings *settings)
{
    struct text text = read_text(settings->text);
    sm86t_device *device = prepare_device_and_folders(settings);
    struct model model = {TINY, settings->dtype, .deviation = 0.02F};
    create_store(&model, device, settings->seed);
    printf("training in %s on %lld bytes of %s\n", sm86t_dtype_name(model.dtype),
           (long long)text.split, settings->text);
    train(&model, &text, settings);

    if (settings->out) {
        sm86t_lm_tokenizer *tokenizer;
        check(sm86t_lm_tokenizer_of_bytes(&tokenizer));
        save(export_of(&model, tokenizer), settings->out);
        sm86t_lm_tokenizer_free(tokenizer);
    }
    if (settings->sample_bytes)
        print_sample(&model, &text, settings);
    printf("val_loss %.6f\n", validate(&model, &text, settings->val_windows));
    sm86t_store_free(model.store);
    sm86t_device_free(device);
    free(text.bytes);
}

/* ---- The gate: a model that can learn one passage by heart has every part working. ----------- */

static const sm86t_lm_model GATE = {
    .size = sizeof GATE,
    .flags = SM86T_LM_MODEL_TIED,
    .width = 16,
    .layers = 2,
    .heads = 1,
    .kv_heads = 1,
    .head_size = 16,
    .ffn_width = 32,
    .context = CONTEXT,
    .epsilon = 1e-6,
    .rope_theta = 10000,
};

struct gate {
    const struct settings *settings;
    sm86t_device *device;
    sm86t_lm_tokenizer *tokenizer;
    int32_t tokens[CONTEXT + 1];
    struct model model;
    struct pass pass;
    bool failed;
};

/* Starts a row of the report, which the caller finishes. */
static void print_verdict(struct gate *gate, bool passed)
{
    fputs(passed ? "PASS  " : "FAIL  ", stdout);
    gate->failed |= !passed;
}

/* One part of one parameter, on the host. The caller frees `values`. */
struct copy {
    const char *name;
    int64_t count;
    float *values;
};

static struct copy copy_out(sm86t_store *store, const char *name, sm86t_store_part part)
{
    sm86t_parameter parameter = SM86T_INIT(sm86t_parameter);
    check(sm86t_store_find(store, name, &parameter));
    struct copy copy = {name, parameter.shape[0] * (parameter.rank == 2 ? parameter.shape[1] : 1)};
    copy.values = allocated(calloc(copy.count, sizeof(float)));
    check(sm86t_store_read(store, name, part, copy.values, copy.count, NULL));
    return copy;
}

static const char *name_at(const sm86t_store *store, uint32_t index)
{
    sm86t_parameter parameter = SM86T_INIT(sm86t_parameter);
    check(sm86t_store_at(store, index, &parameter));
    return parameter.name;
}

static void set_weight(const struct pass *p, struct copy weights, int64_t at, float value)
{
    weights.values[at] = value;
    check(sm86t_store_write(p->model->store, weights.name, SM86T_PART_VALUE, weights.values,
                            weights.count, NULL));
}

/* The slope of the loss along one weight. */
static double finite_difference(const struct pass *p, struct copy weights, int64_t at)
{
    const float h = 1.0F / 256;
    const float w = weights.values[at];
    set_weight(p, weights, at, w + h);
    double above = summed_loss(p);
    set_weight(p, weights, at, w - h);
    double below = summed_loss(p);
    set_weight(p, weights, at, w);
    return (above - below) / (2 * h);
}

/* The relative L2 error over a tensor's largest gradient and a few more at random. */
static double gradient_error(const struct pass *probe, struct copy gradient, uint64_t *random)
{
    int64_t at = 0;
    for (int64_t other = 1; other < gradient.count; other++)
        at = fabsf(gradient.values[other]) > fabsf(gradient.values[at]) ? other : at;
    struct copy weights = copy_out(probe->model->store, gradient.name, SM86T_PART_VALUE);
    double error = 0;
    double size = 0;
    for (int sample = 0; sample < 4; sample++) {
        double slope = finite_difference(probe, weights, at);
        error = hypot(error, gradient.values[at] - slope);
        size = hypot(size, slope);
        at = (int64_t)(random_fraction(random) * (double)gradient.count);
    }
    free(weights.values);
    return size > 0 && isfinite(error) ? error / size : INFINITY;
}

/* bf16 would round a small change of a weight away, so the differences come from a twin in f32,
 * to which the same seed gives the same weights. */
static void check_gradients(struct gate *gate)
{
    struct model twin = {gate->model.shape, SM86T_F32, gate->model.deviation};
    create_store(&twin, gate->device, gate->settings->seed);
    struct pass probe = compile_pass(&twin, 1, gate->pass.length, TO_SCORE);
    write_batch(&probe, gate->tokens, gate->tokens + 1);
    check(sm86t_graph_run(gate->pass.graph, SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD, NULL));

    uint64_t random = gate->settings->seed;
    uint32_t tensors = sm86t_store_count(twin.store);
    double worst = -1;
    const char *worst_name = "";
    for (uint32_t index = 0; index < tensors; index++) {
        const char *name = name_at(twin.store, index);
        struct copy gradient = copy_out(gate->model.store, name, SM86T_PART_GRADIENT);
        double error = gradient_error(&probe, gradient, &random);
        worst_name = error > worst ? name : worst_name;
        worst = fmax(error, worst);
        free(gradient.values);
    }
    const double limit = gate->model.dtype == SM86T_F32 ? 0.01 : 0.1;
    print_verdict(gate, worst < limit);
    printf("gradients of %u tensors are within %g of finite differences: at worst %.2g, in %s\n",
           tensors, limit, worst, worst_name);
    sm86t_graph_free(probe.graph);
    sm86t_store_free(twin.store);
}

static int count_right_predictions(const struct gate *gate)
{
    int32_t predicted[CONTEXT];
    const struct pass *p = &gate->pass;
    check(
        sm86t_graph_read(p->graph, p->predictions, predicted, p->length * sizeof *predicted, NULL));
    int right = 0;
    for (int t = 0; t < p->length; t++)
        right += predicted[t] == gate->tokens[t + 1];
    return right;
}

static void check_learning(struct gate *gate)
{
    const double limit = 0.05;
    const int length = (int)gate->pass.length;
    check(sm86t_store_set_optimizer(gate->model.store, NULL)); /* plain Adam */
    check(sm86t_store_set_rate(gate->model.store, 0.01F, NULL));
    double loss;
    int right;
    int64_t epochs = 0;
    for (;; epochs++) {
        loss = summed_loss(&gate->pass) / length;
        right = count_right_predictions(gate);
        if ((loss < limit && right == length) || epochs == gate->settings->steps)
            break;
        check(sm86t_graph_run(gate->pass.graph, SM86T_PHASE_BACKWARD | SM86T_PHASE_UPDATE, NULL));
    }
    print_verdict(gate, loss < limit);
    printf("the loss falls below %g: %.4f after %lld epochs\n", limit, loss, (long long)epochs);
    print_verdict(gate, right == length);
    printf("argmax gives every next character: %d of %d\n", right, length);
}

static bool same_bits(const void *a, const void *b, size_t bytes)
{
    return memcmp(a, b, bytes) == 0;
}

static bool same_weights(sm86t_store *ours, sm86t_store *theirs)
{
    bool same = sm86t_store_count(ours) == sm86t_store_count(theirs);
    for (uint32_t index = 0; same && index < sm86t_store_count(ours); index++) {
        struct copy a = copy_out(ours, name_at(ours, index), SM86T_PART_VALUE);
        struct copy b = copy_out(theirs, a.name, SM86T_PART_VALUE);
        same = a.count == b.count && same_bits(a.values, b.values, a.count * sizeof(float));
        free(a.values);
        free(b.values);
    }
    return same;
}

static int64_t encode_passage(const struct gate *gate, const sm86t_lm_tokenizer *tokenizer,
                              int32_t tokens[CONTEXT + 1])
{
    const char *passage = gate->settings->passage;
    uint64_t count;
    check(sm86t_lm_tokenizer_encode(tokenizer, passage, strlen(passage), tokens, CONTEXT + 1,
                                    &count));
    return (int64_t)count;
}

/* Without --out, the file is a temporary one. */
static sm86t_status write_and_read_gguf(struct gate *gate, struct model *read,
                                        sm86t_lm_tokenizer **tokenizer)
{
    sm86t_lm_source source = export_of(&gate->model, gate->tokenizer);
    if (gate->settings->out) {
        save(source, gate->settings->out);
        const char *saved = path_in(gate->settings->out, "model.gguf");
        return sm86t_lm_load_gguf(read->store, &read->shape, tokenizer, saved, NULL);
    }
    const char *parent = getenv("TMPDIR");
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/qwen2-gate-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(folder))
        die(EXIT_FAILURE, "cannot make the folder %s: %s", folder, strerror(errno));
    const char *path = path_in(folder, "model.gguf");
    sm86t_status status = sm86t_lm_save_gguf(&source, path, NULL);
    if (status == SM86T_OK)
        status = sm86t_lm_load_gguf(read->store, &read->shape, tokenizer, path, NULL);
    unlink(path);
    rmdir(folder);
    return status;
}

static void check_export(struct gate *gate)
{
    struct model read = {SM86T_INIT(sm86t_lm_model)};
    sm86t_lm_tokenizer *tokenizer = NULL;
    create_store(&read, gate->device, 0);
    bool was_read = write_and_read_gguf(gate, &read, &tokenizer) == SM86T_OK;
    int32_t tokens[CONTEXT + 1] = {0};
    if (was_read)
        encode_passage(gate, tokenizer, tokens);
    sm86t_lm_model shape = gate->model.shape;
    shape.epsilon = (float)shape.epsilon;                   /* as the file holds it */
    shape.initial_deviation = read.shape.initial_deviation; /* which it does not hold */
    print_verdict(gate, was_read && same_bits(&shape, &read.shape, sizeof shape) &&
                            same_bits(tokens, gate->tokens, sizeof tokens) &&
                            same_weights(gate->model.store, read.store));
    printf("the GGUF reads back the same: %s\n",
           was_read ? "its shape, its tokens and every weight" : sm86t_last_error());
    sm86t_lm_tokenizer_free(tokenizer);
    sm86t_store_free(read.store);
}

/* A GPU that cannot run SM86 machine code is held to our PTX instead. */
static void check_launches(struct gate *gate)
{
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    check(sm86t_device_describe(gate->device, &info));
    if (info.target->backends & SM86T_BACKEND_CPU)
        return;
    bool wants_cubins = info.target->backends & SM86T_BACKEND_SM86;
    unsigned long long wanted = wants_cubins ? info.cubin_launches : info.ptx_launches;
    unsigned long long all = info.cubin_launches + info.ptx_launches;
    print_verdict(gate, wanted > 0 && wanted == all && info.cpu_kernels == 0);
    printf("every launch is our %s: %llu of %llu, host fallbacks %llu",
           wants_cubins ? "cubin" : "PTX", wanted, all, (unsigned long long)info.cpu_kernels);
    if (info.cublaslt_calls > 0)
        printf(", besides %llu cuBLASLt calls", (unsigned long long)info.cublaslt_calls);
    printf("\n");
}

static bool run_gate(const struct settings *settings)
{
    struct gate gate = {settings, prepare_device_and_folders(settings)};
    const char *passage = settings->passage;
    printf("learning \"%s\" in %s\n", passage, sm86t_dtype_name(settings->dtype));
    check(sm86t_lm_tokenizer_of_characters(&gate.tokenizer, passage, strlen(passage)));
    int64_t length = encode_passage(&gate, gate.tokenizer, gate.tokens) - 1;

    /* Weights of 1 / sqrt(C) give every tensor a gradient that differences can resolve. */
    gate.model = (struct model){GATE, settings->dtype, .deviation = 0.25F};
    gate.model.shape.vocabulary = sm86t_lm_tokenizer_size(gate.tokenizer);
    create_store(&gate.model, gate.device, settings->seed);
    gate.pass = compile_pass(&gate.model, 1, length, TO_TRAIN | TO_PREDICT);
    write_batch(&gate.pass, gate.tokens, gate.tokens + 1);

    check_gradients(&gate);
    check_learning(&gate);
    check_export(&gate);
    check_launches(&gate);

    sm86t_graph_free(gate.pass.graph);
    sm86t_store_free(gate.model.store);
    sm86t_lm_tokenizer_free(gate.tokenizer);
    sm86t_device_free(gate.device);
    return !gate.failed;
}

/* ---- The command line. ----------------------------------------------------------------------- */

static const char HELP[] =
    "Usage: train_qwen2_tiny TEXT [OPTION...]    trains on a file, holding out its last tenth\n"
    "       train_qwen2_tiny --gate [OPTION...]  checks a whole run on one short passage\n\n"
    "  --device D       auto (the default), cpu, emu or cuda:N\n"
    "  --dtype T        f32 (the default) or bf16\n"
    "  --steps N        default 2000; for the gate, the most epochs: default 1800\n"
    "  --threads N      for the cpu device; default: every core\n"
    "  --seed N         fixes the first weights, the batches and the sample; default 1\n"
    "  --out DIR        writes config.json, model.safetensors and model.gguf\n"
    "With TEXT:\n"
    "  --val-windows N  validates on the first N held-out windows only\n"
    "  --sample N       bytes of sample to print; default 300\n"
    "  --trace DIR      writes each step's exact loss, and the first step's gradients\n"
    "With --gate:\n"
    "  --passage WORDS  learns these 3 to 65 bytes instead\n";

/* clang-format off */
static const struct option OPTIONS[] = {
    {"device",      required_argument, NULL, 'd'},
    {"dtype",       required_argument, NULL, 'y'},
    {"steps",       required_argument, NULL, 'n'},
    {"threads",     required_argument, NULL, 'j'},
    {"seed",        required_argument, NULL, 's'},
    {"out",         required_argument, NULL, 'o'},
    {"val-windows", required_argument, NULL, 'v'},
    {"sample",      required_argument, NULL, 'm'},
    {"trace",       required_argument, NULL, 't'},
    {"passage",     required_argument, NULL, 'p'},
    {"gate",        no_argument,       NULL, 'g'},
    {"help",        no_argument,       NULL, 'h'},
    {NULL},
};
/* clang-format on */

static int64_t number(const struct option *option, long long least, long long most)
{
    char *end;
    errno = 0;
    long long value = strtoll(optarg, &end, 10);
    if (errno || *end || value < least || value > most)
        die(EXIT_USAGE, "--%s is \"%s\", but must be a whole number from %lld to %lld",
            option->name, optarg, least, most);
    return value;
}

static sm86t_dtype dtype_named(const char *name)
{
    if (strcmp(name, "f32") != 0 && strcmp(name, "bf16") != 0)
        die(EXIT_USAGE, "--dtype is \"%s\", but must be f32 or bf16", name);
    return strcmp(name, "f32") == 0 ? SM86T_F32 : SM86T_BF16;
}

static void apply_option(struct settings *settings, const struct option *option)
{
    if (option->has_arg && (!*optarg || strncmp(optarg, "--", 2) == 0))
        die(EXIT_USAGE, "--%s needs a value", option->name);
    /* clang-format off */
    switch (option->val) {
    case 'd': settings->device = optarg; break;
    case 'y': settings->dtype = dtype_named(optarg); break;
    case 'n': settings->steps = number(option, 1, INT32_MAX); break;
    case 'j': settings->threads = number(option, 1, 1024); break;
    case 's': settings->seed = number(option, 0, INT64_MAX); break;
    case 'o': settings->out = optarg; break;
    case 'v': settings->val_windows = number(option, 1, INT32_MAX); break;
    case 'm': settings->sample_bytes = number(option, 0, 1000000); break;
    case 't': settings->trace = optarg; break;
    case 'p': settings->passage = optarg; break;
    default: settings->gate = true; break;
    }
    /* clang-format on */
}

static struct settings read_arguments(int argc, char **argv)
{
    struct settings s = {
        .dtype = SM86T_F32, .seed = 1, .val_windows = INT64_MAX, .sample_bytes = 300};
    const char *text_option = NULL; /* one that the gate has no use for */
    const int operand = 1;          /* what getopt gives for a word that is no option */
    int index = 0;
    for (int key, at = 1; (key = getopt_long(argc, argv, "-:h", OPTIONS, &index)) != -1;
         at = optind) {
        if (key == 'h')
            exit(fputs(HELP, stdout) < 0);
        if (key == ':')
            die(EXIT_USAGE, "%s needs a value", argv[at]);
        if (key == '?')
            die(EXIT_USAGE, "unknown option %s: see --help", argv[at]);
        if (key == operand && s.text)
            die(EXIT_USAGE, "give one TEXT, not both %s and %s", s.text, optarg);
        if (key == operand)
            s.text = optarg;
        else
            apply_option(&s, &OPTIONS[index]);
        if (key == 'v' || key == 'm' || key == 't')
            text_option = OPTIONS[index].name;
    }
    if (!s.text && optind < argc) /* after "--" */
        s.text = argv[optind++];
    if (optind < argc || s.gate == (s.text != NULL))
        die(EXIT_USAGE, "give either one TEXT to train on or --gate: see --help");
    if (s.gate && text_option)
        die(EXIT_USAGE, "--%s is only for training on a TEXT", text_option);
    if (s.passage && (!s.gate || strlen(s.passage) < 3 || strlen(s.passage) > CONTEXT + 1))
        die(EXIT_USAGE, "--passage needs --gate, and from 3 to %d bytes", CONTEXT + 1);
    return s;
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "");
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct settings settings = read_arguments(argc, argv);
    if (!settings.passage)
        settings.passage = "It was the best of times, it was the worst of times.";
    if (!settings.steps)
        settings.steps = settings.gate ? 1800 : 2000;
    if (settings.gate)
        return run_gate(&settings) ? EXIT_SUCCESS : EXIT_FAILURE;
    run_training(&settings);
    return EXIT_SUCCESS;
}
