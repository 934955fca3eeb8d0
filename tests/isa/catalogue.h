/* The cubins of the library's catalogue, straight from the public calls. */
#ifndef ISA_CATALOGUE_H
#define ISA_CATALOGUE_H

#include <stddef.h>

typedef void image_visitor(const void *image, size_t size, void *context);

/* Visits the image of each launch of every `stride`th plan. */
void visit_catalogue(unsigned stride, image_visitor *visit, void *context);

#endif
