/* SHA-256 against the published answers, and against sha256sum around every padding boundary. */
#include "base/sha256.h"
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void assert_digest(const uint8_t digest[SHA256_BYTES], const char *wanted)
{
    char digits[2 * SHA256_BYTES + 1];
    for (int i = 0; i < SHA256_BYTES; i++)
        snprintf(digits + 2 * i, sizeof "ff", "%02x", digest[i]);
    assert_memory_equal(digits, wanted, strlen(digits));
}

static void the_standards_examples(void **state)
{
    (void)state;
    static const char *const examples[][2] = {
        {"", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},
        {"abc", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"},
        {"abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq",
         "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1"},
    };
    for (size_t i = 0; i < sizeof examples / sizeof examples[0]; i++) {
        uint8_t digest[SHA256_BYTES];
        sha256_of(examples[i][0], strlen(examples[i][0]), digest);
        assert_digest(digest, examples[i][1]);
    }
    assert_int_equal(sha256_prefix_of("abc", 3), 0xba7816bf8f01cfeaU);
}

static void a_million_bytes_in_uneven_pieces(void **state)
{
    (void)state;
    char piece[200];
    struct sha256 hash;
    uint8_t digest[SHA256_BYTES];
    uint64_t seed = 1;
    memset(piece, 'a', sizeof piece);
    sha256_start(&hash);
    for (int64_t left = 1000000, count; left; left -= count) {
        count =
            random_between(&seed, 0, left < (int64_t)sizeof piece ? left : (int64_t)sizeof piece);
        sha256_add(&hash, piece, (size_t)count);
    }
    sha256_finish(&hash, digest);
    assert_digest(digest, "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
}

static void every_length_up_to_two_blocks(void **state)
{
    (void)state;
    uint8_t bytes[2 * SHA256_BLOCK_BYTES + 1];
    uint64_t seed = 2;
    for (size_t length = 0; length < sizeof bytes; length++) {
        char path[4096];
        bytes[length] = (uint8_t)random_bits(&seed);
        snprintf(path, sizeof path, "%s/%03zu", scratch_folder(), length);
        write_whole_file(path, bytes, length);
    }
    int status;
    char *output = run_command(&status, "cd '%s' && sha256sum *", scratch_folder());
    const char *line = output;
    assert_int_equal(status, 0);
    for (size_t length = 0; length < sizeof bytes; length++, line += strcspn(line, "\n") + 1) {
        uint8_t digest[SHA256_BYTES];
        sha256_of(bytes, length, digest);
        assert_digest(digest, line);
    }
    free(output);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_standards_examples),
        cmocka_unit_test(a_million_bytes_in_uneven_pieces),
        cmocka_unit_test(every_length_up_to_two_blocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
