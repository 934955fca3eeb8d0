/* sm86train generate: continues a text, or chats. Only the model's words go to standard output. */
#include "cli.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    OPTION_CHAT,
    OPTION_SYSTEM,
    OPTION_TOKENS,
    OPTION_TEMPERATURE,
    OPTION_TOP_K,
    OPTION_TOP_P,
    OPTION_SEED,
    OPTION_CONTEXT,
    OPTION_BASE,
    OPTION_DEVICE,
    OPTION_THREADS,
    OPTION_DTYPE
};

enum {
    DEFAULT_TOKENS = 256,
    MOST_TEMPERATURE = 100,
    MOST_MESSAGES = 4096,
    MOST_IDS_FOR_A_BYTE = 3
};

struct session {
    sm86t_lm_generator *generator;
    const sm86t_lm_tokenizer *tokenizer;
    int64_t most_tokens;
    const char *roles[MOST_MESSAGES];
    char *contents[MOST_MESSAGES];
    uint32_t messages;
};

static bool is_stop(const sm86t_lm_tokenizer *tokenizer, int32_t id)
{
    uint32_t at = 0;
    while (sm86t_lm_tokenizer_stop(tokenizer, at) != SM86T_LM_NO_TOKEN &&
           sm86t_lm_tokenizer_stop(tokenizer, at) != id)
        at++;
    return sm86t_lm_tokenizer_stop(tokenizer, at) == id;
}

/* Prints what follows `ids`, which it frees, and gives that text. */
static char *respond(const struct session *session, int32_t *ids, uint64_t count)
{
    char *reply = NULL;
    size_t size;
    FILE *copy = open_memstream(&reply, &size);
    if (!copy)
        cli_fail(CLI_EXIT_FAILED, "out of memory");
    cli_check(sm86t_lm_generator_prompt(session->generator, ids, count));
    free(ids);
    int32_t id = 0;
    int64_t made = 0;
    for (; made < session->most_tokens; made++) {
        const char *text;
        uint64_t bytes;
        cli_check(sm86t_lm_generator_next(session->generator, &id));
        if (id == SM86T_LM_NO_TOKEN || is_stop(session->tokenizer, id))
            break;
        cli_check(sm86t_lm_tokenizer_decode(session->tokenizer, id, &text, &bytes));
        fwrite(text, 1, bytes, copy);
        fwrite(text, 1, bytes, stdout);
        fflush(stdout);
    }
    putchar('\n');
    fflush(stdout);
    if (id == SM86T_LM_NO_TOKEN)
        fputs("sm86train: the context is full\n", stderr);
    else if (made == session->most_tokens && session->messages)
        fputs("sm86train: the reply was cut short: --tokens allows more\n", stderr);
    fclose(copy);
    return reply;
}

static void continue_text(const struct session *session, const char *prompt)
{
    uint64_t capacity = MOST_IDS_FOR_A_BYTE * strlen(prompt);
    int32_t *ids = cli_allocate(capacity + 1, sizeof *ids);
    uint64_t count;
    ids[0] = sm86t_lm_tokenizer_start(session->tokenizer);
    int start = ids[0] != SM86T_LM_NO_TOKEN;
    cli_check(sm86t_lm_tokenizer_encode(session->tokenizer, prompt, strlen(prompt), ids + start,
                                        capacity, &count));
    free(respond(session, ids, start + count));
}

/* Takes over `content`. */
static void add_message(struct session *session, const char *role, char *content)
{
    if (!content || session->messages == MOST_MESSAGES)
        cli_fail(CLI_EXIT_FAILED, content ? "the chat has too many turns" : "out of memory");
    session->roles[session->messages] = role;
    session->contents[session->messages++] = content;
}

/* A reply may end within a character, or hold bytes that make none. The next turn needs text. */
static char *without_stray_bytes(char *text)
{
    iconv_t checker = iconv_open("UTF-32", "UTF-8");
    if ((intptr_t)checker == -1 || !text)
        return text;
    char *from = text;
    for (size_t left = strlen(text); left;) {
        char ignored[256];
        char *to = ignored;
        size_t room = sizeof ignored;
        if (iconv(checker, &from, &left, &to, &room) == (size_t)-1 && errno != E2BIG)
            memmove(from, from + 1, left--);
    }
    iconv_close(checker);
    return text;
}

static void take_turn(struct session *session, const char *words)
{
    add_message(session, "user", strdup(words));
    const char *const *contents = (const char *const *)session->contents;
    uint64_t count;
    cli_check(sm86t_lm_tokenizer_encode_chat(session->tokenizer, session->roles, contents,
                                             session->messages, NULL, 0, &count));
    int32_t *ids = cli_allocate(count, sizeof *ids);
    cli_check(sm86t_lm_tokenizer_encode_chat(session->tokenizer, session->roles, contents,
                                             session->messages, ids, count, &count));
    add_message(session, "assistant", without_stray_bytes(respond(session, ids, count)));
}

static void chat_by_lines(struct session *session)
{
    char *line = NULL;
    size_t room = 0;
    while (true) {
        if (isatty(STDIN_FILENO))
            fputs("> ", stderr);
        if (getline(&line, &room, stdin) < 0)
            break;
        line[strcspn(line, "\r\n")] = '\0';
        if (*line)
            take_turn(session, line);
    }
    free(line);
}

static void continue_input(const struct session *session)
{
    char *text = NULL;
    size_t room = 0;
    continue_text(session, getdelim(&text, &room, '\0', stdin) < 0 ? "" : text);
    free(text);
}

static sm86t_lm_generator *open_generator(const struct cli_arguments *arguments)
{
    sm86t_lm_generator_options options = {
        .size = sizeof options,
        .dtype = cli_dtype(arguments, OPTION_DTYPE, SM86T_DTYPE_DEFAULT),
        .base = arguments->values[OPTION_BASE],
        .context = cli_number(arguments, OPTION_CONTEXT, 0),
        .seed = (uint64_t)cli_number(arguments, OPTION_SEED, 0),
        .top_p = cli_real(arguments, OPTION_TOP_P, 1e-6, 1, 0),
        .top_k = cli_number(arguments, OPTION_TOP_K, 0),
    };
    bool draws = options.top_p > 0 || options.top_k;
    options.temperature =
        cli_real(arguments, OPTION_TEMPERATURE, 0, MOST_TEMPERATURE, draws ? 1 : 0);

    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    sm86t_device *device = cli_open_device(arguments->values[OPTION_DEVICE],
                                           cli_number(arguments, OPTION_THREADS, 0), &info);
    sm86t_lm_generator *generator;
    cli_check(sm86t_lm_generator_open(&generator, device, arguments->operand, &options));
    fprintf(stderr, "device: %s (%s)\n", info.name, info.description);
    sm86t_device_free(device);
    return generator;
}

static void run(const struct cli_arguments *arguments)
{
    static struct session session;
    bool is_chat = arguments->values[OPTION_CHAT];
    const char *system = arguments->values[OPTION_SYSTEM];
    const char *prompt = arguments->more_count ? arguments->more[0] : NULL;
    if (arguments->more_count > 1)
        cli_fail(CLI_EXIT_USAGE, "the prompt is one argument: put it in quotes");
    if (system && !is_chat)
        cli_fail(CLI_EXIT_USAGE, "--system needs --chat");
    session.most_tokens = cli_number(arguments, OPTION_TOKENS, DEFAULT_TOKENS);
    session.generator = open_generator(arguments);
    session.tokenizer = sm86t_lm_generator_tokenizer(session.generator);
    if (system)
        add_message(&session, "system", strdup(system));

    if (is_chat && prompt)
        take_turn(&session, prompt);
    else if (is_chat)
        chat_by_lines(&session);
    else if (prompt)
        continue_text(&session, prompt);
    else
        continue_input(&session);
    while (session.messages)
        free(session.contents[--session.messages]);
    sm86t_lm_generator_free(session.generator);
}

const struct cli_command cli_generate = {
    .name = "generate",
    .operand = "MODEL",
    .more = "[PROMPT]",
    .summary = "Continues PROMPT, or standard input; with --chat, replies to it.",
    .options =
        {
            [OPTION_CHAT] = {"chat", NULL,
                             "use the chat template; with no PROMPT, each line read is a turn"},
            [OPTION_SYSTEM] = {"system", "TEXT",
                               "the chat's system prompt; default: the template's"},
            [OPTION_TOKENS] = {"tokens", "N", "the most to generate; default 256", 'n', .least = 1,
                               .most = INT32_MAX},
            [OPTION_TEMPERATURE] = {"temperature", "X",
                                    "default 0, the likeliest token; 1 with --top-k or --top-p"},
            [OPTION_TOP_K] = {"top-k", "N", "draw from the N likeliest tokens", .most = INT32_MAX},
            [OPTION_TOP_P] = {"top-p", "X", "draw from the fewest that have this probability"},
            [OPTION_SEED] = {"seed", "N", "of the draws; default 0", .most = INT64_MAX},
            [OPTION_CONTEXT] = {"context", "N",
                                "the longest text; default: the model's, up to 4096", .least = 2,
                                .most = INT32_MAX},
            [OPTION_BASE] = CLI_BASE_OPTION,
            [OPTION_DEVICE] = CLI_DEVICE_OPTION,
            [OPTION_THREADS] = CLI_THREADS_OPTION,
            [OPTION_DTYPE] = CLI_DTYPE_OPTION,
        },
    .run = run,
};
