/* Asks the processor what it is and what it can run. */
#include "runtime/cpu/cpu.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#if defined(__x86_64__)

#include <cpuid.h>

enum {
    LEAF_FEATURES = 1,
    LEAF_EXTENDED_FEATURES = 7,
    BRAND_LEAVES = 3,
    /* The register files that the operating system saves, as bits of XCR0. */
    SAVES_XMM_AND_YMM = 0x06,
    SAVES_MASKS_AND_ZMM = 0xe0
};

static const uint32_t LEAF_FIRST_BRAND = 0x80000002U;

struct answer {
    uint32_t eax, ebx, ecx, edx;
};

/* All zeros if the processor lacks the leaf. */
static struct answer ask_part(uint32_t leaf, uint32_t part)
{
    struct answer answer = {0};
    __get_cpuid_count(leaf, part, &answer.eax, &answer.ebx, &answer.ecx, &answer.edx);
    return answer;
}

static struct answer ask(uint32_t leaf)
{
    return ask_part(leaf, 0);
}

static uint32_t saved_register_files(void)
{
    uint32_t low;
    uint32_t high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

static bool has_all(uint32_t bits, uint32_t wanted)
{
    return (bits & wanted) == wanted;
}

sm86t_vector_set cpu_widest_vector_set(void)
{
    /* XGETBV itself faults without OSXSAVE. */
    if (!has_all(ask(LEAF_FEATURES).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return SM86T_VECTOR_PORTABLE;
    uint32_t saved = saved_register_files();
    uint32_t features = ask(LEAF_EXTENDED_FEATURES).ebx;
    if (!has_all(saved, SAVES_XMM_AND_YMM) || !has_all(features, bit_AVX2))
        return SM86T_VECTOR_PORTABLE;
    if (!has_all(saved, SAVES_MASKS_AND_ZMM) ||
        !has_all(features, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL))
        return SM86T_VECTOR_AVX2;
    if (!has_all(ask_part(LEAF_EXTENDED_FEATURES, 1).eax, bit_AVX512BF16))
        return SM86T_VECTOR_AVX512;
    return SM86T_VECTOR_AVX512_BF16;
}

static void read_padded_brand(char text[CPU_BRAND_BYTES])
{
    for (uint32_t part = 0; part < BRAND_LEAVES; part++) {
        struct answer answer = ask(LEAF_FIRST_BRAND + part);
        memcpy(text + part * sizeof answer, &answer, sizeof answer);
    }
}

#else

sm86t_vector_set cpu_widest_vector_set(void)
{
    return SM86T_VECTOR_PORTABLE;
}

static void read_padded_brand(char text[CPU_BRAND_BYTES])
{
    text[0] = '\0';
}

#endif

void cpu_brand(char brand[CPU_BRAND_BYTES])
{
    char text[CPU_BRAND_BYTES] = "";
    read_padded_brand(text);
    for (size_t end = strlen(text); end > 0 && text[end - 1] == ' '; end--)
        text[end - 1] = '\0';
    snprintf(brand, CPU_BRAND_BYTES, "%s", text[0] ? text + strspn(text, " ") : "CPU");
}
