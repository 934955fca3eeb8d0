/* The Modelfile from which Ollama makes a model of a GGUF file. Ollama's templates are in Go's
 * syntax, so ours is built from the chat's form and from what the model's own template prints. */
#include "gguf_write.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_LINE "# Written by sm86train export, which replaces it unless this line is removed.\n"
#define SYSTEM "{{ .System }}"
#define QUOTES "\"\"\""

static const char *const names[] = {"Modelfile", "Modelfile.sm86train"};

/* Appends each of the texts, which end in NULL. */
static void put(struct lm_bytes *out, const char *const *texts)
{
    for (; *texts; texts++)
        lm_bytes_append_text(out, *texts);
}

#define PUT(out, ...) put(out, (const char *const[]){__VA_ARGS__, NULL})

/* What the template prints before the user's first turn, less a start token, which Ollama adds.
 * False if it fails, or prints what a Modelfile cannot quote. */
static bool put_opening(struct lm_bytes *out, const sm86t_lm_tokenizer *tokenizer, bool has_system)
{
    json_t *messages = json_pack("[{ss ss} {ss ss}]", "role", "system", "content", SYSTEM, "role",
                                 "user", "content", "?");
    if (!has_system)
        json_array_remove(messages, 0);
    struct lm_bytes text = {0};
    struct lm_bytes turn = {0};
    PUT(&turn, tokenizer->chat.form->start, "user", tokenizer->chat.form->after_role, "?");
    struct lm_conversation conversation = {messages, .now = lm_chat_now()};
    sm86t_status status = lm_bytes_status(&turn);
    if (status == SM86T_OK)
        status = lm_chat_render(&tokenizer->chat, &conversation, &text);
    out->out_of_memory |= status == SM86T_ERROR_OUT_OF_MEMORY;
    char *end = status == SM86T_OK && turn.data ? strstr(text.data, turn.data) : NULL;
    bool is_usable = end && !strstr(text.data, QUOTES) && (has_system || !strstr(text.data, "{{"));
    if (is_usable) {
        *end = '\0';
        const char *start =
            tokenizer->start == LM_NO_TOKEN ? "" : lm_token_bytes(tokenizer, tokenizer->start);
        PUT(out, text.data + (strncmp(text.data, start, strlen(start)) == 0 ? strlen(start) : 0));
    }
    lm_bytes_free(&turn);
    lm_bytes_free(&text);
    json_decref(messages);
    return is_usable;
}

/* Without one, Ollama chooses a template by the one in the GGUF file. */
static void put_template(struct lm_bytes *out, const sm86t_lm_tokenizer *tokenizer)
{
    const struct lm_chat_form *form = tokenizer->chat.form;
    size_t size_before = out->size;
    PUT(out, "TEMPLATE " QUOTES "{{ if .System }}");
    bool is_usable = put_opening(out, tokenizer, true);
    PUT(out, "{{ else }}");
    is_usable &= put_opening(out, tokenizer, false);
    PUT(out, "{{ end }}{{ range .Messages }}{{ if ne .Role \"system\" }}", form->start,
        "{{ .Role }}", form->after_role, "{{ .Content }}", form->end, form->after_end,
        "{{ end }}{{ end }}", form->start, LM_ASSISTANT, form->after_role, QUOTES, "\n");
    if (!is_usable)
        out->size = size_before;
}

/* A Modelfile has no escapes, so a quote or a line end in a value would start other commands. */
static bool can_be_said(const char *text)
{
    return !strpbrk(text, "\"\r\n");
}

static void put_modelfile(struct lm_bytes *out, const char *file,
                          const sm86t_lm_tokenizer *tokenizer, const char *base)
{
    PUT(out, FIRST_LINE);
    if (base)
        PUT(out, "# FROM may also name a GGUF file of the base model.\nFROM ", base, "\nADAPTER ./",
            file, "\n");
    else
        PUT(out, "FROM ./", file, "\n");
    if (tokenizer->chat.form)
        put_template(out, tokenizer);
    for (uint32_t at = 0; at < tokenizer->stop_count; at++) {
        int32_t id = tokenizer->stops[at];
        if (tokenizer->tokens[id].kind >= LM_TOKEN_ADDED &&
            can_be_said(lm_token_bytes(tokenizer, id)))
            PUT(out, "PARAMETER stop \"", lm_token_bytes(tokenizer, id), "\"\n");
    }
}

sm86t_status lm_modelfile_write(struct lm_output *output, const char **name, const char *path,
                                const sm86t_lm_tokenizer *tokenizer, const char *base)
{
    const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    char copy[PATH_MAX];
    char usual[PATH_MAX];
    char whole[PATH_MAX];
    base = base && realpath(base, whole) ? whole : base;
    LM_REQUIRE(can_be_said(file) && (!base || can_be_said(base)),
               "a Modelfile cannot name %s, which has a quote or a line end in it",
               can_be_said(file) ? base : file);
    LM_TRY(lm_path_join(copy, NULL, path));
    const char *folder = dirname(copy);
    LM_TRY(lm_path_join(usual, folder, names[0]));
    *name = names[lm_file_is_foreign(usual, FIRST_LINE) || strcmp(file, names[0]) == 0];
    LM_TRY(lm_output_open(output, folder, *name));

    struct lm_bytes text = {0};
    put_modelfile(&text, file, tokenizer, base);
    sm86t_status status = lm_bytes_status(&text);
    if (status == SM86T_OK)
        lm_output_write(output, text.data, text.size);
    lm_bytes_free(&text);
    return status;
}
