/* The known faults of whole steps, for a program to run on the backends of its choice. */
#ifndef GRAPH_KNOWN_FAULTS_H
#define GRAPH_KNOWN_FAULTS_H

/* Gives the number that failed. One of them runs the program again, with a file's path. */
int step_faults_run(const char *this_program);

/* What the program must then do. */
int step_faults_resume(const char *path);

#endif
