/* SHA-256, as FIPS 180-4 defines it. */
#ifndef BASE_SHA256_H
#define BASE_SHA256_H

#include <stddef.h>
#include <stdint.h>

enum {
    SHA256_BYTES = 32,
    SHA256_BLOCK_BYTES = 64
};

struct sha256 {
    uint32_t state[8];
    uint64_t length;
    uint8_t block[SHA256_BLOCK_BYTES];
};

void sha256_start(struct sha256 *hash);
void sha256_add(struct sha256 *hash, const void *bytes, size_t count);
void sha256_finish(struct sha256 *hash, uint8_t digest[SHA256_BYTES]);

void sha256_of(const void *bytes, size_t count, uint8_t digest[SHA256_BYTES]);

/* In lower-case hexadecimal. */
struct sha256_text {
    char text[2 * SHA256_BYTES + 1];
};

struct sha256_text sha256_text(const uint8_t digest[SHA256_BYTES]);

/* The digest's first 8 bytes, big-endian. */
uint64_t sha256_prefix_of(const void *bytes, size_t count);

#endif
