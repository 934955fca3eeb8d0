#include "base/sha256.h"

#include <string.h>

/* The fractions of the cube roots of the first 64 primes, and of the square roots of the first 8.
 */
static const uint32_t round_constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};
static const uint32_t first_state[8] = {
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
};

static uint32_t rotate(uint32_t word, int by)
{
    return word >> by | word << (32 - by);
}

static void compress(uint32_t state[8], const uint8_t block[SHA256_BLOCK_BYTES])
{
    uint32_t w[64];
    for (int i = 0; i < 16; i++, block += 4)
        w[i] = (uint32_t)block[0] << 24 | block[1] << 16 | block[2] << 8 | block[3];
    for (int i = 16; i < 64; i++) {
        uint32_t s0 = rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3;
        uint32_t s1 = rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10;
        w[i] = w[i - 16] + s0 + w[i - 7] + s1;
    }

    /* The eight working variables stay where they are, and their names move instead. */
    uint32_t v[8];
    memcpy(v, state, sizeof v);
#pragma GCC unroll 8
    for (unsigned i = 0; i < 64; i++) {
        uint32_t a = v[(0 - i) % 8];
        uint32_t b = v[(1 - i) % 8];
        uint32_t c = v[(2 - i) % 8];
        uint32_t e = v[(4 - i) % 8];
        uint32_t choice = (e & v[(5 - i) % 8]) ^ (~e & v[(6 - i) % 8]);
        uint32_t majority = (a & b) ^ (a & c) ^ (b & c);
        uint32_t t = v[(7 - i) % 8] + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + choice +
                     round_constants[i] + w[i];
        v[(3 - i) % 8] += t;
        v[(7 - i) % 8] = t + (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + majority;
    }
    for (int i = 0; i < 8; i++)
        state[i] += v[i];
}

void sha256_start(struct sha256 *hash)
{
    memcpy(hash->state, first_state, sizeof first_state);
    hash->length = 0;
}

void sha256_add(struct sha256 *hash, const void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        size_t held = hash->length % SHA256_BLOCK_BYTES;
        size_t room = SHA256_BLOCK_BYTES - held;
        size_t taken = count - done < room ? count - done : room;
        memcpy(hash->block + held, (const uint8_t *)bytes + done, taken);
        hash->length += taken;
        done += taken;
        if (taken == room)
            compress(hash->state, hash->block);
    }
}

void sha256_finish(struct sha256 *hash, uint8_t digest[SHA256_BYTES])
{
    uint64_t bits = hash->length * 8;
    sha256_add(hash, &(uint8_t){0x80}, 1);
    while (hash->length % SHA256_BLOCK_BYTES != SHA256_BLOCK_BYTES - sizeof bits)
        sha256_add(hash, &(uint8_t){0}, 1);
    for (int shift = 56; shift >= 0; shift -= 8)
        sha256_add(hash, &(uint8_t){(uint8_t)(bits >> shift)}, 1);
    for (int i = 0; i < SHA256_BYTES; i++)
        digest[i] = (uint8_t)(hash->state[i / 4] >> (24 - 8 * (i % 4)));
}

void sha256_of(const void *bytes, size_t count, uint8_t digest[SHA256_BYTES])
{
    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, bytes, count);
    sha256_finish(&hash, digest);
}

uint64_t sha256_prefix_of(const void *bytes, size_t count)
{
    uint8_t digest[SHA256_BYTES];
    sha256_of(bytes, count, digest);
    uint64_t prefix = 0;
    for (size_t i = 0; i < sizeof prefix; i++)
        prefix = prefix << 8 | digest[i];
    return prefix;
}

struct sha256_text sha256_text(const uint8_t digest[SHA256_BYTES])
{
    static const char digits[] = "0123456789abcdef";
    struct sha256_text out = {{0}};
    for (size_t at = 0; at < SHA256_BYTES; at++) {
        out.text[2 * at] = digits[digest[at] >> 4];
        out.text[2 * at + 1] = digits[digest[at] & 0xf];
    }
    return out;
}
