/* Runs the built programs as a user would, in the scratch folder. */
#ifndef CLI_PROGRAMS_H
#define CLI_PROGRAMS_H

/* `command` starts with a program's name, and must exit with `status`. The caller frees its
 * standard output. */
char *program_output(const char *command, int status);

/* It must exit with `status`, print nothing, and write one line to stderr that has `words`. */
void assert_program_refuses(const char *command, int status, const char *words);

void assert_contains(const char *text, const char *words);

/* The number that fills the rest of the last line, after `prefix`. */
double last_line_number(const char *output, const char *prefix);

#endif
