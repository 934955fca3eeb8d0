/* The kinds of JSON Lines record: a text, a prompt with its completion, or a conversation. */
#include "examples.h"
#include "json.h"

#include <string.h>

/* The roles that templates know, and ShareGPT's spellings of them. */
static const struct {
    const char *spelling, *role;
} roles[] = {
    {"system", "system"}, {"user", "user"},  {LM_ASSISTANT, LM_ASSISTANT},
    {"tool", "tool"},     {"human", "user"}, {"gpt", LM_ASSISTANT},
};

/* Other trainers' keys for whether a message is learned. */
static const char *const weight_keys[] = {LM_WEIGHT, "train", "training", "loss"};

static json_t *either(const json_t *object, const char *key, const char *other_key)
{
    json_t *value = lm_json_given(object, key);
    return value ? value : lm_json_given(object, other_key);
}

static const char *role_spelled(const json_t *spelling)
{
    for (size_t at = 0; json_is_string(spelling) && at < COUNT_OF(roles); at++) {
        if (lm_json_is_named(spelling, roles[at].spelling))
            return roles[at].role;
    }
    return NULL;
}

static sm86t_status read_weight(const json_t *message, size_t number, bool *is_learned)
{
    *is_learned = true;
    for (size_t at = 0; at < COUNT_OF(weight_keys); at++) {
        const json_t *weight = lm_json_given(message, weight_keys[at]);
        if (!weight || lm_json_is(weight, "1") || json_is_true(weight))
            continue;
        LM_DEMAND(SM86T_ERROR_UNSUPPORTED, lm_json_is(weight, "0") || json_is_false(weight),
                  "the \"%s\" of message %zu is %s, which is not supported: it must be 0 or 1",
                  weight_keys[at], number, lm_json_quote(weight).text);
        *is_learned = false;
    }
    return SM86T_OK;
}

/* Appends a copy that has a "role" and a "content", and whatever else the template may want. */
static sm86t_status add_message(json_t **messages, json_t *given, size_t number)
{
    const json_t *spelling = either(given, "role", "from");
    json_t *content = either(given, "content", "value");
    const char *role = role_spelled(spelling);
    LM_DEMAND(SM86T_ERROR_FORMAT, role,
              "the role of message %zu is %s, but must be system, user (or human), assistant (or "
              "gpt) or tool",
              number, lm_json_quote(spelling).text);
    LM_DEMAND(SM86T_ERROR_FORMAT,
              json_is_string(content) || (!content && lm_json_given(given, "tool_calls")),
              "the content of message %zu is %s, but must be a string", number,
              lm_json_quote(content).text);
    bool is_learned;
    LM_TRY(read_weight(given, number, &is_learned));
    json_t *message = lm_json_with(json_copy(given), "role", json_string(role));
    message = lm_json_with(message, "content", content ? json_incref(content) : json_string(""));
    if (!is_learned)
        message = lm_json_with(message, LM_WEIGHT, json_integer(0));
    *messages = lm_json_and(*messages, message);
    return *messages ? SM86T_OK : lm_out_of_memory();
}

static sm86t_status add_messages(json_t **messages, const json_t *record, const char *key)
{
    const json_t *list = json_object_get(record, key);
    LM_DEMAND(SM86T_ERROR_FORMAT, json_array_size(list) > 0,
              "\"%s\" is %s, but must be a list of messages", key, lm_json_quote(list).text);
    for (size_t at = 0; at < json_array_size(list); at++)
        LM_TRY(add_message(messages, json_array_get(list, at), at + 1));
    return SM86T_OK;
}

/* `given_key`, which may be NULL, has the messages that come first and are not learned. */
static sm86t_status tokenize_messages(struct lm_examples *examples, const json_t *record,
                                      const char *given_key, const char *key, json_t **messages)
{
    json_t *system = lm_json_given(record, "system");
    json_t *tools = lm_json_given(record, "tools");
    LM_DEMAND(SM86T_ERROR_FORMAT, !tools || json_is_array(tools),
              "\"tools\" is %s, but must be a list", lm_json_quote(tools).text);
    LM_DEMAND(SM86T_ERROR_FORMAT, !system || json_is_string(system),
              "\"system\" is %s, but must be a string", lm_json_quote(system).text);
    if (given_key)
        LM_TRY(add_messages(messages, record, given_key));
    size_t given = json_array_size(*messages);
    LM_TRY(add_messages(messages, record, key));
    const json_t *first_role = json_object_get(json_array_get(*messages, 0), "role");
    if (json_string_length(system) && strcmp(json_string_value(first_role), "system") != 0) {
        json_t *message = json_pack("{ss sO}", "role", "system", "content", system);
        if (json_array_insert_new(*messages, 0, message) != 0)
            return lm_out_of_memory();
        given++;
    }
    struct lm_conversation conversation = {*messages, tools, examples->options->time};
    return lm_chat_tokenize(examples->options->tokenizer, &conversation, given, &examples->ids,
                            &examples->learned);
}

static sm86t_status tokenize_chat(struct lm_examples *examples, const json_t *record,
                                  const char *given_key, const char *key)
{
    json_t *messages = json_array();
    sm86t_status status = tokenize_messages(examples, record, given_key, key, &messages);
    json_decref(messages);
    return status;
}

static sm86t_status tokenize_conversation(struct lm_examples *examples, const json_t *record,
                                          const char *key)
{
    return tokenize_chat(examples, record, NULL, key);
}

static sm86t_status tokenize_string(struct lm_examples *examples, const json_t *record,
                                    const char *key)
{
    const json_t *text = json_object_get(record, key);
    LM_DEMAND(SM86T_ERROR_FORMAT, json_is_string(text), "\"%s\" is %s, but must be a string", key,
              lm_json_quote(text).text);
    return lm_tokenize(examples->options->tokenizer, json_string_value(text),
                       json_string_length(text), &examples->ids);
}

/* The start token, and then a string, unless that spells the start token itself. */
static sm86t_status tokenize_opening(struct lm_examples *examples, const json_t *record,
                                     const char *key)
{
    int32_t start = examples->options->tokenizer->start;
    lm_examples_put(examples, start);
    LM_TRY(tokenize_string(examples, record, key));
    const int32_t *ids = (const int32_t *)examples->ids.data;
    if (examples->ids.size > sizeof *ids && ids[1] == start)
        lm_bytes_drop(&examples->ids, sizeof *ids);
    return SM86T_OK;
}

/* Likewise, the end of text. */
static sm86t_status put_end(struct lm_examples *examples, size_t since)
{
    int32_t end = examples->options->tokenizer->end_of_text;
    const int32_t *ids = (const int32_t *)examples->ids.data;
    size_t count = examples->ids.size / sizeof *ids;
    if (count == since || ids[count - 1] != end)
        lm_examples_put(examples, end);
    return lm_bytes_status(&examples->ids);
}

static sm86t_status tokenize_text(struct lm_examples *examples, const json_t *record,
                                  const char *key)
{
    LM_TRY(tokenize_opening(examples, record, key));
    return json_string_length(json_object_get(record, key)) ? put_end(examples, 0) : SM86T_OK;
}

/* The two are tokenized apart, since a prompt is all there is when the model is used. */
static sm86t_status tokenize_completion(struct lm_examples *examples, const json_t *record,
                                        const char *key)
{
    if (json_is_array(json_object_get(record, "prompt")))
        return tokenize_chat(examples, record, "prompt", key);
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, !json_string_length(json_object_get(record, "system")),
              "\"system\" needs a conversation, but this prompt is a string: give \"messages\"");
    LM_TRY(tokenize_opening(examples, record, "prompt"));
    size_t given = examples->ids.size / sizeof(int32_t);
    LM_TRY(tokenize_string(examples, record, key));
    LM_TRY(put_end(examples, given));
    for (size_t at = 0; at < examples->ids.size / sizeof(int32_t); at++)
        lm_bytes_append(&examples->learned, &(bool){at >= given}, sizeof(bool));
    return lm_bytes_status(&examples->learned);
}

/* A record that has several of the keys is of the first kind. */
static const struct kind {
    const char *key;
    sm86t_status (*tokenize)(struct lm_examples *examples, const json_t *record, const char *key);
} kinds[] = {
    {"messages", tokenize_conversation},
    {"conversations", tokenize_conversation},
    {"completion", tokenize_completion},
    {"text", tokenize_text},
};

static const struct kind *kind_of(const json_t *record)
{
    for (const struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        if (lm_json_given(record, kind->key))
            return kind;
    }
    return NULL;
}

sm86t_status lm_record_tokenize(struct lm_examples *examples, json_t *record)
{
    const struct kind *kind = kind_of(record);
    LM_DEMAND(SM86T_ERROR_FORMAT, kind,
              "a record needs \"text\", \"prompt\" and \"completion\", \"messages\" or "
              "\"conversations\", but this is %s",
              lm_json_quote(record).text);
    return kind->tokenize(examples, record, kind->key);
}
