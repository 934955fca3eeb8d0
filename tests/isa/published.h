/* NVIDIA's least distances between dependent instructions, as Mesa's NAK compiler has them. A
 * distance is the sum of the stalls from the first instruction up to the second. */
#ifndef ISA_PUBLISHED_H
#define ISA_PUBLISHED_H

#include "emit/sm86/latency.h"

enum {
    STORAGES = SM86_STEERING_PREDICATE + 1
};

/* By storage, writer and reader. Zero where there is no figure. */
struct distances {
    int least[STORAGES][ISA_CLASS_COUNT][ISA_CLASS_COUNT];
};

/* From a write to a read, for the classes that our back end uses. */
extern const struct distances published;

enum sm86_storage storage_of(const struct isa_instruction *reader, const struct isa_access *access);

/* For two uses of one register, of which at least one is a write. The first has a fixed latency.
 * Where no figure is known, it is longer than any that is. */
int published_distance(const struct isa_instruction *first, const struct isa_access *before,
                       const struct isa_instruction *second, const struct isa_access *after);

#endif
