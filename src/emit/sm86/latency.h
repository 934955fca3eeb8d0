/* How far apart instructions must be, and how long they are expected to take.
 *
 * A distance is the sum of the stalls from the first instruction up to the second. The hardware
 * checks none of them. Each is the larger of NVIDIA's published figure, as Mesa's NAK has it, and
 * the least that ptxas is seen to leave. Results of variable latency need a scoreboard instead, so
 * their distances are 0. */
#ifndef EMIT_SM86_LATENCY_H
#define EMIT_SM86_LATENCY_H

#include "isa/isa.h"

enum {
    SM86_LONGEST_DISTANCE = 24,
    SM86_SCOREBOARD_DISTANCE = 2, /* from raising a scoreboard to waiting on it */
    SM86_TENSOR_DISTANCE = 8,     /* between any two HMMAs */
    SM86_LONGEST_STALL_KEPT = 2   /* a warp that must wait longer lets another go first */
};

enum sm86_storage {
    SM86_REGISTER,          /* uniform ones too */
    SM86_PREDICATE,         /* as an operand of arithmetic */
    SM86_STEERING_PREDICATE /* as a guard, or an operand of a branch, a vote or a memory access */
};

/* TENSOR stands for HMMA.16816 and HMMA.1688.TF32, the only ones emitted. */
int sm86_read_after_write(enum isa_class writer, enum isa_class reader, enum sm86_storage storage);
int sm86_write_after_write(enum isa_class first, enum isa_class second, enum sm86_storage storage);
int sm86_write_after_read(enum isa_class reader, enum isa_class writer);

/* No distance from such an instruction is longer. */
int sm86_longest_distance_from(enum isa_class first, bool writes_predicate);

/* The stall that an instruction needs whatever follows it. */
int sm86_least_stall(enum isa_opcode opcode);

/* Estimates, which steer the scheduler and decide nothing about correctness. */
struct sm86_cost {
    int result;  /* cycles until a result of variable latency lands */
    int release; /* until its sources have been read */
    int pipe;    /* the class whose pipe it takes, and for how long */
    int busy;
};

struct sm86_cost sm86_cost_of(enum isa_opcode opcode, enum isa_class class);

#endif
