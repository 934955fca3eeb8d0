/* An input is an index, and then the header and the data of each of two files. The header's length
 * is put before it, unless the header does not start as JSON does. */
#include "fuzz/fuzz.h"
#include "lm/abi.h"
#include "lm/model/safetensors.h"
#include "lm/subject.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HEADER(name, dtype, shape, bytes)                                                          \
    "{\n\"" name "\": {\n\"dtype\": \"" dtype "\",\n\"shape\": " shape                             \
    ",\n\"data_offsets\": [0, " bytes "]\n}\n}"

static void prepare(void)
{
    fuzz_seed_text(
        "{\"weight_map\": {\n\"a\": \"one\",\n\"c\": \"one\",\n\"b\": \"two\"\n}}" FUZZ_NEXT HEADER(
            "a", "BF16", "[2, 2]", "8") FUZZ_NEXT "12345678" FUZZ_NEXT HEADER("b", "F16", "[]", "2")
            FUZZ_NEXT "12");
    fuzz_seed_text(FUZZ_NEXT HEADER("a", "I8", "[3]", "3") FUZZ_NEXT "123");
    struct subject subject = subject_create(0);
    assert_ok(sm86t_lm_save_safetensors(subject.store, SM86T_PART_VALUE, "seed", NULL));
    fuzz_seed_files((const char *[]){"none", "seed", NULL});
    subject_free(&subject);
}

static void write_shard(const char *path, struct fuzz_span *rest)
{
    struct fuzz_span header = fuzz_part(rest);
    struct fuzz_span data = fuzz_part(rest);
    uint64_t length = header.size;
    unlink(path);
    FILE *stream = fopen(path, "wb");
    assert_non_null(stream);
    if (header.size && header.bytes[0] == '{')
        fwrite(&length, sizeof length, 1, stream);
    fwrite(header.bytes, 1, header.size, stream);
    fwrite(data.bytes, 1, data.size, stream);
    assert_int_equal(fclose(stream), 0);
}

static void read_tensor(const struct lm_tensors *tensors, const struct lm_tensor *tensor)
{
    assert_ptr_equal(lm_tensors_find(tensors, tensor->name), tensor);
    lm_tensor_check(tensor, (const int64_t[]){2, 2}, 2);
    if (lm_tensor_check(tensor, tensor->shape, tensor->rank) != SM86T_OK)
        return;
    float *values = malloc(tensor->elements * sizeof *values + 1);
    assert_ok(lm_tensor_read(tensor, 0, tensor->elements, values));
    free(values);
}

static sm86t_status read_input(struct fuzz_span input)
{
    struct fuzz_span index = fuzz_part(&input);
    fuzz_write("model.safetensors.index.json", index);
    unlink("model.safetensors");
    write_shard(index.size ? "one" : "model.safetensors", &input);
    write_shard("two", &input);
    struct lm_tensors tensors;
    sm86t_status status = lm_tensors_open(&tensors, ".", "model");
    for (size_t at = 0; status == SM86T_OK && at < tensors.count; at++)
        read_tensor(&tensors, &tensors.tensors[at]);
    lm_tensors_close(&tensors);
    return status;
}

const struct fuzz_target fuzz_safetensors = {"safetensors", prepare, read_input, true};
