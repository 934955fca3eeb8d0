/* Writes one YAML document, a mapping that starts with its format and version. A failure ends the
 * program. Each call that takes a key wants NULL for an item of a list. */
#ifndef CLI_DOCUMENT_H
#define CLI_DOCUMENT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <yaml.h>

struct document {
    yaml_emitter_t emitter;
    const char *destination; /* for messages */
    bool is_list;
};

enum document_layout {
    DOCUMENT_LINES,
    DOCUMENT_ONE_LINE
};

void document_begin(struct document *document, FILE *stream, const char *destination,
                    const char *format, int version);

/* A list has no place for a format, so each of its items should have a format_version. */
void document_begin_as_list(struct document *document, FILE *stream, const char *destination);
void document_end(struct document *document);

void document_begin_map(struct document *document, const char *key, enum document_layout layout);
void document_end_map(struct document *document);
void document_begin_list(struct document *document, const char *key, enum document_layout layout);
void document_end_list(struct document *document);

/* NULL is written as null. */
void document_text(struct document *document, const char *key, const char *text);
void document_number(struct document *document, const char *key, int64_t number);
void document_hash(struct document *document, const char *key, const uint8_t *sha256);
void document_truth(struct document *document, const char *key, bool truth);

#endif
