/* Text files as people save them. UTF-8, or UTF-16 or UTF-32 with a byte order mark, comes out as
 * checked UTF-8 with no mark, and with every line end made an LF. A failure names the file and
 * line. */
#ifndef LM_TEXT_FILE_H
#define LM_TEXT_FILE_H

#include "bytes.h"

#include <iconv.h>
#include <stdio.h>

#define LM_BYTE_ORDER_MARK "\xef\xbb\xbf"

struct lm_text_file {
    const char *path; /* the caller's */
    FILE *stream;
    const char *encoding;
    iconv_t converter;
    bool has_converter;
    bool after_return;   /* so that an LF would be the rest of a CRLF */
    bool at_end;         /* all of the file is in `text`, or has been dropped from it */
    long long lines;     /* the LFs decoded so far */
    struct lm_bytes raw; /* read, and not yet decoded */
    struct lm_bytes text;
};

/* Call lm_text_close afterwards, whether or not it succeeds. */
sm86t_status lm_text_open(struct lm_text_file *file, const char *path);
void lm_text_close(struct lm_text_file *file);

/* Appends the next block of whole characters to `text`, from which the caller may drop a start. */
sm86t_status lm_text_more(struct lm_text_file *file);

/* A whole file, with a NUL after it. The caller frees `*text`. */
sm86t_status lm_text_read(const char *path, size_t most_bytes, char **text, size_t *size);

/* How many bytes at the start of `text` are whole, valid UTF-8 characters. */
size_t lm_utf8_prefix(const char *text, size_t size);

#endif
