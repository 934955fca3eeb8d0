/* YAML output, through libyaml's emitter. */
#include "document.h"

#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* `made` is what the event's initialiser gave. */
static void emit(struct document *document, yaml_event_t *event, int made)
{
    if (made && yaml_emitter_emit(&document->emitter, event))
        return;
    bool is_io = document->emitter.error == YAML_WRITER_ERROR;
    const char *problem = is_io ? strerror(errno) : document->emitter.problem;
    cli_fail(CLI_EXIT_FAILED, "cannot write %s: %s", document->destination,
             problem ? problem : "out of memory");
}

static int make_scalar(yaml_event_t *event, const char *text, yaml_scalar_style_t style)
{
    return yaml_scalar_event_initialize(event, NULL, NULL, (yaml_char_t *)text, (int)strlen(text),
                                        true, true, style);
}

/* A message may quote a path that is not UTF-8, which YAML cannot hold. Then its ASCII is kept. */
static void scalar(struct document *document, const char *text, yaml_scalar_style_t style)
{
    yaml_event_t event;
    int made = make_scalar(&event, text, style);
    char *ascii = made ? NULL : strdup(text);
    for (char *at = ascii; at && *at; at++)
        *at = isascii(*at) ? *at : '?';
    made = ascii ? make_scalar(&event, ascii, style) : made;
    free(ascii);
    emit(document, &event, made);
}

static void write_key(struct document *document, const char *key)
{
    if (key)
        scalar(document, key, YAML_PLAIN_SCALAR_STYLE);
}

/* Left bare, a reader could take it for a number, a truth value or null. */
static bool needs_quotes(const char *text)
{
    static const char *const reserved[] = {"y",   "n",    "yes",   "no",  "on",
                                           "off", "true", "false", "null"};
    for (size_t at = 0; at < COUNT_OF(reserved); at++) {
        if (strcasecmp(text, reserved[at]) == 0)
            return true;
    }
    return !isalpha((unsigned char)text[0]);
}

void document_text(struct document *document, const char *key, const char *text)
{
    write_key(document, key);
    if (!text)
        scalar(document, "null", YAML_PLAIN_SCALAR_STYLE);
    else if (strchr(text, '\n'))
        scalar(document, text, YAML_LITERAL_SCALAR_STYLE);
    else
        scalar(document, text,
               needs_quotes(text) ? YAML_SINGLE_QUOTED_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE);
}

void document_number(struct document *document, const char *key, int64_t number)
{
    char text[sizeof "-9223372036854775808"];
    snprintf(text, sizeof text, "%lld", (long long)number);
    write_key(document, key);
    scalar(document, text, YAML_PLAIN_SCALAR_STYLE);
}

void document_truth(struct document *document, const char *key, bool truth)
{
    write_key(document, key);
    scalar(document, truth ? "true" : "false", YAML_PLAIN_SCALAR_STYLE);
}

void document_begin_map(struct document *document, const char *key, enum document_layout layout)
{
    yaml_mapping_style_t style =
        layout == DOCUMENT_LINES ? YAML_BLOCK_MAPPING_STYLE : YAML_FLOW_MAPPING_STYLE;
    yaml_event_t event;
    write_key(document, key);
    emit(document, &event, yaml_mapping_start_event_initialize(&event, NULL, NULL, true, style));
}

void document_end_map(struct document *document)
{
    yaml_event_t event;
    emit(document, &event, yaml_mapping_end_event_initialize(&event));
}

void document_begin_list(struct document *document, const char *key, enum document_layout layout)
{
    yaml_sequence_style_t style =
        layout == DOCUMENT_LINES ? YAML_BLOCK_SEQUENCE_STYLE : YAML_FLOW_SEQUENCE_STYLE;
    yaml_event_t event;
    write_key(document, key);
    emit(document, &event, yaml_sequence_start_event_initialize(&event, NULL, NULL, true, style));
}

void document_end_list(struct document *document)
{
    yaml_event_t event;
    emit(document, &event, yaml_sequence_end_event_initialize(&event));
}

static void start(struct document *document, FILE *stream, const char *destination, bool is_list)
{
    document->destination = destination;
    document->is_list = is_list;
    if (!yaml_emitter_initialize(&document->emitter))
        cli_fail(CLI_EXIT_FAILED, "cannot write %s: out of memory", destination);
    yaml_emitter_set_output_file(&document->emitter, stream);
    yaml_emitter_set_width(&document->emitter, -1); /* no folded lines, so that grep works */
    yaml_event_t event;
    emit(document, &event, yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING));
    emit(document, &event, yaml_document_start_event_initialize(&event, NULL, NULL, NULL, true));
}

void document_begin_as_list(struct document *document, FILE *stream, const char *destination)
{
    start(document, stream, destination, true);
    document_begin_list(document, NULL, DOCUMENT_LINES);
}

void document_begin(struct document *document, FILE *stream, const char *destination,
                    const char *format, int version)
{
    start(document, stream, destination, false);
    document_begin_map(document, NULL, DOCUMENT_LINES);
    document_text(document, "format", format);
    document_number(document, "format_version", version);
}

void document_end(struct document *document)
{
    yaml_event_t event;
    (document->is_list ? document_end_list : document_end_map)(document);
    emit(document, &event, yaml_document_end_event_initialize(&event, true));
    emit(document, &event, yaml_stream_end_event_initialize(&event));
    yaml_emitter_delete(&document->emitter);
}

void document_hash(struct document *document, const char *key, const uint8_t *sha256)
{
    char hex[2 * SM86T_SHA256_BYTES + 1];
    for (size_t at = 0; at < SM86T_SHA256_BYTES; at++)
        snprintf(hex + 2 * at, sizeof "ff", "%02x", sha256[at]);
    document_text(document, key, hex);
}
