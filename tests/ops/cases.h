/* Runs the cases of the op families. */
#ifndef OPS_CASES_H
#define OPS_CASES_H

/* Runs one of several equal shares of the cases that the filter admits. Returns an exit status. */
int cases_run(int share, int shares);

#endif
