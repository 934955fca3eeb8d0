/* Running another program, on files in a folder that is made for it. */
#ifndef BASE_PROCESS_H
#define BASE_PROCESS_H

#include "base/buffer.h"

enum {
    PROCESS_MOST_OPTIONS = 8
};

/* Runs `program OPTIONS... -o OUTPUT INPUT`, where the file INPUT holds `text`. Gives the file
 * OUTPUT in `out`. If the program fails, the status is SM86T_ERROR_FORMAT and the message is what
 * it printed; if it cannot be run, SM86T_ERROR_IO. `options` ends with NULL. */
sm86t_status process_translate(const char *program, const char *const *options, const char *text,
                               struct buffer *out);

#endif
