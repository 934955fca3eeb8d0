/* Feeds the cubin reader damaged copies of a good image. */
#ifndef ISA_DAMAGE_H
#define ISA_DAMAGE_H

#include <stddef.h>

/* Every truncation must be refused. Each seeded corruption must be refused, or give a cubin that
 * is safe to use. The copies end at an unmapped page, so a read past the end crashes the test. */
void assert_reader_survives_damage(const void *image, size_t size, int corruptions);

#endif
