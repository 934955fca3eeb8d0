#include "chat.h"

#include "json.h"
#include "text_file.h"
#include "tokenizer.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    HEADER_BYTES = 64
};

static const struct lm_chat_form forms[] = {
    {"<|im_start|>", "\n", "<|im_end|>", "\n"},                         /* ChatML */
    {"<|start_header_id|>", "<|end_header_id|>\n\n", "<|eot_id|>", ""}, /* Llama 3 */
};

static sm86t_status render(const struct lm_chat *chat, const struct lm_conversation *conversation,
                           struct lm_bytes *out)
{
    json_t *variables = json_pack("{sO sO? sn sb}", "messages", conversation->messages, "tools",
                                  conversation->tools, "documents", "add_generation_prompt",
                                  conversation->asks_for_reply);
    sm86t_status status = json_object_update(variables, chat->variables) == 0
                              ? jinja_render(&chat->template, variables, conversation->now, out)
                              : lm_out_of_memory();
    json_decref(variables);
    return status;
}

sm86t_status lm_chat_render(const struct lm_chat *chat, const struct lm_conversation *conversation,
                            struct lm_bytes *out)
{
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, chat->source,
              "the model has no chat template: put one in chat_template.jinja, in its folder");
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, chat->form,
              "the model's chat template cannot be reproduced: %s", chat->refusal);
    sm86t_status status = render(chat, conversation, out);
    if (status != SM86T_OK)
        return lm_fail(status, "the chat template fails on this conversation: %s",
                       sm86t_last_error());
    return SM86T_OK;
}

/* Finding the form. */

static int32_t added_token(const sm86t_lm_tokenizer *tokenizer, const char *text)
{
    int32_t id = lm_token_named(tokenizer, text);
    return id != LM_NO_TOKEN && tokenizer->tokens[id].kind != LM_TOKEN_NORMAL ? id : LM_NO_TOKEN;
}

static size_t write_reply_header(char header[HEADER_BYTES], const struct lm_chat_form *form)
{
    return snprintf(header, HEADER_BYTES, "%s%s%s", form->start, LM_ASSISTANT, form->after_role);
}

static sm86t_status find_form(sm86t_lm_tokenizer *tokenizer, const char *sample)
{
    for (const struct lm_chat_form *form = forms; form < forms + COUNT_OF(forms); form++) {
        char header[HEADER_BYTES];
        write_reply_header(header, form);
        const char *reply = strstr(sample, header);
        if (!reply || !strstr(reply, form->end))
            continue;
        int32_t end = added_token(tokenizer, form->end);
        LM_DEMAND(SM86T_ERROR_UNSUPPORTED,
                  end != LM_NO_TOKEN && added_token(tokenizer, form->start) != LM_NO_TOKEN,
                  "%s and %s are not both added tokens", form->start, form->end);
        tokenizer->chat.form = form;
        tokenizer->chat.end_of_turn = end;
        lm_tokenizer_add_stop(tokenizer, end);
        return SM86T_OK;
    }
    return lm_fail(SM86T_ERROR_UNSUPPORTED, "its turns are in neither the ChatML nor Llama 3 form");
}

static sm86t_status try_template(sm86t_lm_tokenizer *tokenizer)
{
    struct lm_chat *chat = &tokenizer->chat;
    LM_TRY(jinja_parse(&chat->template, chat->source));
    struct lm_conversation conversation = {json_pack("[{ss ss} {ss ss}]", "role", "user", "content",
                                                     "?", "role", LM_ASSISTANT, "content", "!")};
    struct lm_bytes sample = {0};
    sm86t_status status = render(chat, &conversation, &sample);
    if (status == SM86T_OK)
        status = find_form(tokenizer, sample.data);
    lm_bytes_free(&sample);
    json_decref(conversation.messages);
    return status;
}

sm86t_status lm_chat_prepare(sm86t_lm_tokenizer *tokenizer)
{
    sm86t_status status = tokenizer->chat.source ? try_template(tokenizer) : SM86T_OK;
    if (status == SM86T_OK || status == SM86T_ERROR_OUT_OF_MEMORY)
        return status;
    tokenizer->chat.refusal = strdup(sm86t_last_error());
    return tokenizer->chat.refusal ? SM86T_OK : lm_out_of_memory();
}

int64_t lm_chat_now(void)
{
    time_t now = time(NULL);
    struct tm local;
    return localtime_r(&now, &local) ? now + local.tm_gmtoff : now;
}

void lm_chat_free(struct lm_chat *chat)
{
    free(chat->source);
    free(chat->refusal);
    json_decref(chat->variables);
    jinja_free(&chat->template);
}

/* Finding the assistant's turns. A message may itself spell a marker, so they are looked for in an
 * outline: the same rendering, but with every "<|" in the messages made "<!". */

static bool is_reply(const json_t *message)
{
    return strcmp(json_string_value(json_object_get(message, "role")), LM_ASSISTANT) == 0;
}

static bool is_weightless(const json_t *message)
{
    const json_t *weight = json_object_get(message, LM_WEIGHT);
    return json_is_integer(weight) && json_integer_value(weight) == 0;
}

/* The text to tokenize, and where the turns are marked in it. */
struct rendering {
    struct lm_bytes text;
    struct lm_bytes outline; /* empty, if the text will do */
};

static sm86t_status render_outline(const struct lm_chat *chat, struct lm_conversation conversation,
                                   struct rendering *rendering)
{
    char *dump = lm_json_text(json_incref(conversation.messages), JSON_COMPACT);
    if (!dump)
        return lm_out_of_memory();
    sm86t_status status = SM86T_OK;
    if (strstr(dump, "<|")) {
        for (char *at = dump; (at = strstr(at, "<|"));)
            *++at = '!';
        json_error_t error;
        conversation.messages = NULL;
        status = lm_json_parse(&conversation.messages, dump, strlen(dump), JSON_ALLOW_NUL, &error);
        if (status == SM86T_OK)
            status = lm_chat_render(chat, &conversation, &rendering->outline);
        json_decref(conversation.messages);
        if (status == SM86T_OK && rendering->outline.size != rendering->text.size)
            status = lm_fail(SM86T_ERROR_UNSUPPORTED,
                             "a message spells a marker that the chat template acts on");
    }
    free(dump);
    return status;
}

/* Tokens that lie wholly within the first `unlearned` bytes are not learned. */
static sm86t_status tokenize_part(const sm86t_lm_tokenizer *tokenizer, const char *text,
                                  size_t size, size_t unlearned, struct lm_bytes *ids,
                                  struct lm_bytes *learned)
{
    size_t at = ids->size / sizeof(int32_t);
    LM_TRY(lm_tokenize(tokenizer, text, size, ids));
    for (size_t covered = 0; at < ids->size / sizeof(int32_t); at++) {
        covered += tokenizer->tokens[((const int32_t *)ids->data)[at]].size;
        lm_bytes_append(learned, &(bool){covered > unlearned}, sizeof(bool));
    }
    return lm_bytes_status(learned);
}

/* Each cut is beside an added token, so the parts give the ids that the whole would. */
static sm86t_status tokenize_turns(const sm86t_lm_tokenizer *tokenizer, const json_t *messages,
                                   size_t given, const struct rendering *rendering,
                                   struct lm_bytes *ids, struct lm_bytes *learned)
{
    const char *end_of_turn = tokenizer->chat.form->end;
    char header[HEADER_BYTES];
    size_t header_size = write_reply_header(header, tokenizer->chat.form);
    const char *text = rendering->text.data;
    const char *outline = rendering->outline.size ? rendering->outline.data : text;
    size_t size = rendering->text.size;
    size_t done = 0;
    for (size_t at = 0; at < json_array_size(messages); at++) {
        if (!is_reply(json_array_get(messages, at)))
            continue;
        const char *turn = memmem(outline + done, size - done, header, header_size);
        const char *marker =
            turn ? memmem(turn, outline + size - turn, end_of_turn, strlen(end_of_turn)) : NULL;
        LM_DEMAND(SM86T_ERROR_UNSUPPORTED, marker,
                  "the chat template does not give each of the assistant's messages a turn");
        size_t begin = turn - outline;
        size_t end = marker - outline + strlen(end_of_turn);
        bool is_learned = at >= given && !is_weightless(json_array_get(messages, at));
        LM_TRY(tokenize_part(tokenizer, text + done, begin - done, SIZE_MAX, ids, learned));
        LM_TRY(tokenize_part(tokenizer, text + begin, end - begin,
                             is_learned ? header_size : SIZE_MAX, ids, learned));
        done = end;
    }
    return tokenize_part(tokenizer, text + done, size - done, SIZE_MAX, ids, learned);
}

sm86t_status lm_chat_tokenize(const sm86t_lm_tokenizer *tokenizer,
                              const struct lm_conversation *conversation, size_t given,
                              struct lm_bytes *ids, struct lm_bytes *learned)
{
    struct rendering rendering = {0};
    sm86t_status status = lm_chat_render(&tokenizer->chat, conversation, &rendering.text);
    if (status == SM86T_OK)
        status = render_outline(&tokenizer->chat, *conversation, &rendering);
    if (status == SM86T_OK)
        status = tokenize_turns(tokenizer, conversation->messages, given, &rendering, ids, learned);
    lm_bytes_free(&rendering.text);
    lm_bytes_free(&rendering.outline);
    return status;
}

static bool is_utf8(const char *text)
{
    return text && lm_utf8_prefix(text, strlen(text)) == strlen(text);
}

static sm86t_status list_messages(json_t **list, const char *const *roles,
                                  const char *const *contents, uint32_t count)
{
    for (uint32_t at = 0; at < count; at++) {
        LM_REQUIRE(is_utf8(roles[at]) && is_utf8(contents[at]),
                   "the role or the content of message %u is NULL, or is not UTF-8", at);
        *list =
            lm_json_and(*list, json_pack("{ss ss}", "role", roles[at], "content", contents[at]));
    }
    return *list ? SM86T_OK : lm_out_of_memory();
}

sm86t_status sm86t_lm_tokenizer_encode_chat(const sm86t_lm_tokenizer *tokenizer,
                                            const char *const *roles, const char *const *contents,
                                            uint32_t messages, int32_t *ids, uint64_t capacity,
                                            uint64_t *count)
{
    LM_REQUIRE(tokenizer && count, "the tokenizer or the count is NULL");
    LM_REQUIRE(roles && contents && messages, "a conversation needs a message");
    struct lm_conversation conversation = {json_array(), .now = lm_chat_now(),
                                           .asks_for_reply = true};
    struct lm_bytes text = {0};
    struct lm_bytes ours = {0};
    sm86t_status status = list_messages(&conversation.messages, roles, contents, messages);
    if (status == SM86T_OK)
        status = lm_chat_render(&tokenizer->chat, &conversation, &text);
    if (status == SM86T_OK)
        status = lm_tokenize(tokenizer, text.data, text.size, &ours);
    if (status == SM86T_OK)
        status = lm_ids_give(&ours, ids, capacity, count);
    lm_bytes_free(&ours);
    lm_bytes_free(&text);
    json_decref(conversation.messages);
    return status;
}
