/* Loading a cubin: its data goes to device memory, and its relocations are applied. */
#include "base/memory.h"
#include "base/pages.h"
#include "emu/driver/capture.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    LARGEST_IMAGE = 1 << 30,
    OLDEST_SM = 80, /* a cubin runs on its own major version, from its minor version up */
    NEWEST_SM = 86,
    TEGRA_SM = 87
};

/* Code has addresses too, for calls through pointers, but no load can reach them. */
#define CODE_ADDRESS_STEP (UINT64_C(1) << 24)

void module_free(CUmodule module)
{
    for (size_t i = 0; module->functions && i < module->cubin.kernel_count; i++) {
        graphs_notice_free(module->functions[i].kernel, 1);
        kernel_free(module->functions[i].kernel);
    }
    address_space_remove_owned(&emu.machine.memory, module);
    list_remove(&module->context->modules, &module->link);
    cubin_free(&module->cubin);
    memory_free(module->functions);
    memory_free(module->section_addresses);
    memory_free(module->image);
    memory_free(module);
}

/* A kernel's bank 0 is made at each launch. */
static bool needs_memory(const struct cubin_section *section)
{
    return section->size > 0 && (section->kind == CUBIN_GLOBAL_DATA ||
                                 (section->kind == CUBIN_CONSTANTS && section->bank != 0));
}

static const struct region *region_of(CUmodule module, uint32_t section)
{
    return address_space_find(&emu.machine.memory, module->section_addresses[section]);
}

static CUresult place_sections(CUmodule module)
{
    for (size_t i = 0; i < module->cubin.section_count; i++) {
        const struct cubin_section *section = &module->cubin.sections[i];
        if (section->kind == CUBIN_CODE)
            module->section_addresses[i] = i * CODE_ADDRESS_STEP;
        if (!needs_memory(section))
            continue;
        if (section->size > device_memory_bytes())
            return refusal(CUDA_ERROR_INVALID_IMAGE,
                           "section %s is larger than the device's memory", section->name);
        const struct region *region =
            address_space_add(&emu.machine.memory, REGION_MODULE_DATA, section->size, NULL, module);
        if (!region)
            return CUDA_ERROR_OUT_OF_MEMORY;
        module->section_addresses[i] = region->address;
    }
    return CUDA_SUCCESS;
}

static uint64_t address_of(CUmodule module, const struct cubin_symbol *symbol)
{
    return module->section_addresses[symbol->section] + symbol->offset;
}

/* The bytes are those of our own copy of the image, so they can be changed in place. */
static void relocate(CUmodule module)
{
    const struct cubin *cubin = &module->cubin;
    for (size_t i = 0; i < cubin->relocation_count; i++) {
        const struct cubin_relocation *relocation = &cubin->relocations[i];
        const struct cubin_symbol *symbol = &cubin->symbols[relocation->symbol];
        bool by_offset = cubin->sections[symbol->section].kind == CUBIN_CONSTANTS &&
                         cubin->sections[relocation->section].kind == CUBIN_CODE;
        uint8_t *bytes = (uint8_t *)cubin->sections[relocation->section].bytes;
        if (bytes)
            cubin_relocate(relocation, by_offset ? symbol->offset : address_of(module, symbol),
                           bytes);
    }
}

static void upload_sections(CUmodule module)
{
    for (size_t i = 0; i < module->cubin.section_count; i++) {
        const struct cubin_section *section = &module->cubin.sections[i];
        if (!needs_memory(section))
            continue;
        const struct region *region = region_of(module, i);
        if (section->bytes)
            copy_flipped(region->storage, section->bytes, section->size, region->flip);
        else
            memset(region->storage, (uint8_t)region->flip, section->size);
    }
}

static void describe_function(CUmodule module, size_t index)
{
    const struct cubin_kernel *header = &module->cubin.kernels[index];
    CUfunction function = &module->functions[index];
    *function = (struct CUfunc_st){
        .module = module,
        .source = {header, header->code, module->section_addresses[header->section]},
        .dynamic_shared_limit =
            device_attribute(DEVICE_MAX_SHARED_MEMORY_PER_BLOCK) - (int)header->shared_bytes,
        .carveout = -1,
    };
    for (int bank = 1; bank < CUBIN_CONSTANT_BANKS; bank++) {
        const struct region *region = region_of(module, header->constant_banks[bank]);
        if (region)
            function->source.banks[bank] = *region;
    }
}

/* Tegra's 8.7 is outside NVIDIA's promise, and takes no cubin for another minor version. */
static CUresult check_posed_card(const struct cubin *cubin)
{
    uint64_t capability = emu.machine.settings[SM86EMU_CAPABILITY];
    if (emu.machine.settings[SM86EMU_REFUSE_CUBINS])
        return refusal(CUDA_ERROR_INVALID_IMAGE, "cubins are refused, as was asked");
    if (cubin->sm / 10 != capability / 10 || cubin->sm > capability || capability == TEGRA_SM)
        return refusal(CUDA_ERROR_NO_BINARY_FOR_GPU, "the cubin is for sm_%u, not sm_%d", cubin->sm,
                       (int)capability);
    return CUDA_SUCCESS;
}

static CUresult check_kernels(const struct cubin *cubin)
{
    if (cubin->sm < OLDEST_SM || cubin->sm > NEWEST_SM)
        return refusal(CUDA_ERROR_NO_BINARY_FOR_GPU, "the cubin is for sm_%u, not sm_86",
                       cubin->sm);
    for (size_t i = 0; i < cubin->kernel_count; i++) {
        const struct cubin_kernel *kernel = &cubin->kernels[i];
        if (kernel->shared_bytes > (uint32_t)device_attribute(DEVICE_MAX_SHARED_MEMORY_PER_BLOCK))
            return refusal(
                CUDA_ERROR_INVALID_IMAGE,
                "kernel %s declares %u bytes of static shared memory, and %d is the most",
                kernel->name, kernel->shared_bytes,
                device_attribute(DEVICE_MAX_SHARED_MEMORY_PER_BLOCK));
        if (kernel->code_bytes > CODE_ADDRESS_STEP || kernel->local_bytes > WINDOW_BYTES / 2)
            return refusal(CUDA_ERROR_INVALID_IMAGE, "kernel %s has too much code or stack",
                           kernel->name);
    }
    return CUDA_SUCCESS;
}

static CUresult link_module(CUmodule module, size_t size, bool from_ptx)
{
    sm86t_status status = cubin_read(&module->cubin, module->image, size);
    if (status != SM86T_OK) {
        module->cubin = (struct cubin){0};
        return refusal(status == SM86T_ERROR_OUT_OF_MEMORY ? CUDA_ERROR_OUT_OF_MEMORY
                                                           : CUDA_ERROR_INVALID_IMAGE,
                       "the image was refused: %s", sm86t_last_error());
    }
    if (!from_ptx)
        TRY_DRIVER(check_posed_card(&module->cubin));
    TRY_DRIVER(check_kernels(&module->cubin));
    module->section_addresses = MEMORY_NEW(uint64_t, module->cubin.section_count);
    module->functions = MEMORY_NEW(struct CUfunc_st, module->cubin.kernel_count);
    if (!module->section_addresses || !module->functions)
        return CUDA_ERROR_OUT_OF_MEMORY;
    TRY_DRIVER(place_sections(module));
    relocate(module);
    upload_sections(module);
    for (size_t i = 0; i < module->cubin.kernel_count; i++)
        describe_function(module, i);
    return CUDA_SUCCESS;
}

/* Takes `image`. */
static CUresult load(CUmodule *out, uint8_t *image, size_t size, bool from_ptx)
{
    CUmodule module = MEMORY_NEW(struct CUmod_st, 1);
    if (!module) {
        memory_free(image);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    module->context = context_current();
    module->image = image;
    list_add(&module->context->modules, &module->link);
    CUresult result = link_module(module, size, from_ptx);
    if (result == CUDA_SUCCESS)
        *out = module;
    else
        module_free(module);
    return result;
}

static CUresult load_ptx(CUmodule *module, const char *ptx)
{
    struct buffer cubin = {0};
    CUresult result = jit_compile(ptx, &cubin);
    if (result == CUDA_SUCCESS)
        return load(module, (uint8_t *)cubin.data, cubin.size, true);
    buffer_free(&cubin);
    return result;
}

/* Only `size` bytes are known to be there, unless they are the start of PTX, which ends in NUL. */
static CUresult load_other_format(CUmodule *module, const char *start, size_t size)
{
    size_t blanks = 0;
    while (blanks < size && start[blanks] && strchr(" \t\r\n", start[blanks]))
        blanks++;
    if (blanks < size && (start[blanks] == '/' || start[blanks] == '.'))
        return load_ptx(module, start);
    return refusal(CUDA_ERROR_INVALID_IMAGE, "the image is not a cubin");
}

/* The call gives no size, so the image's own claim is believed only as far as memory goes. */
static CUresult load_from_memory(CUmodule *module, const void *image)
{
    char header[sizeof(Elf64_Ehdr)];
    if (!pages_copy_if_readable(header, image, sizeof header))
        return refusal(CUDA_ERROR_INVALID_IMAGE, "the image ends within its header");
    size_t size = cubin_claimed_size(header);
    if (size == 0 || size > LARGEST_IMAGE)
        return load_other_format(module, image, sizeof header);
    uint8_t *copy = memory_allocate(size, 1);
    if (!copy)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (pages_copy_if_readable(copy, image, size))
        return load(module, copy, size, false);
    memory_free(copy);
    return refusal(CUDA_ERROR_INVALID_IMAGE, "the image ends before the %zu bytes that it claims",
                   size);
}

static CUresult load_from_file(CUmodule *module, FILE *file)
{
    struct stat facts;
    if (fstat(fileno(file), &facts) != 0 || !S_ISREG(facts.st_mode))
        return CUDA_ERROR_FILE_NOT_FOUND;
    size_t size = facts.st_size;
    if (size > LARGEST_IMAGE)
        return refusal(CUDA_ERROR_INVALID_IMAGE, "the image is larger than the limit of %d MiB",
                       LARGEST_IMAGE >> 20);
    char *image = memory_allocate(size + 1, 1);
    if (!image)
        return CUDA_ERROR_OUT_OF_MEMORY;
    size_t got = fread(image, 1, size, file);
    if (got >= SELFMAG && memcmp(image, ELFMAG, SELFMAG) == 0)
        return load(module, (uint8_t *)image, got, false);
    CUresult result = load_other_format(module, image, got);
    memory_free(image);
    return result;
}

CUresult cuModuleLoad(CUmodule *module, const char *path)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(capture_forbid_unsafe(__func__));
    if (!module || !path)
        return CUDA_ERROR_INVALID_VALUE;
    FILE *file = fopen(path, "rbe");
    if (!file)
        return CUDA_ERROR_FILE_NOT_FOUND;
    CUresult result = load_from_file(module, file);
    fclose(file);
    return result;
}

/* A log is two options, a buffer and then its size, which comes back as the length written. */
static void write_log(unsigned count, const CUjit_option *options, void **values,
                      CUjit_option buffer_option, const char *text)
{
    char *buffer = NULL;
    void **size = NULL;
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == buffer_option)
            buffer = values[i];
        if (options[i] == buffer_option + 1)
            size = &values[i];
    }
    if (!buffer || !size || (unsigned)(uintptr_t)*size == 0)
        return;
    snprintf(buffer, (unsigned)(uintptr_t)*size, "%s", text);
    *size = (void *)(uintptr_t)strlen(buffer);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(capture_forbid_unsafe(__func__));
    if (!module || !image || (count && (!options || !values)))
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = load_from_memory(module, image);
    bool explained = result != CUDA_SUCCESS && result != CUDA_ERROR_OUT_OF_MEMORY;
    write_log(count, options, values, CU_JIT_INFO_LOG_BUFFER, "");
    write_log(count, options, values, CU_JIT_ERROR_LOG_BUFFER, explained ? emu.message : "");
    return result;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    return cuModuleLoadDataEx(module, image, 0, NULL, NULL);
}

static CUresult check_module(CUmodule module)
{
    return list_holds(context_current()->modules, module) ? CUDA_SUCCESS
                                                          : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuModuleUnload(CUmodule module)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(capture_forbid_unsafe(__func__));
    TRY_DRIVER(check_module(module));
    for (struct link *context = emu.contexts; context; context = context->next)
        queue_run_context((CUcontext)context);
    module_free(module);
    return context_current()->sticky_error;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(check_module(module));
    if (!function || !name)
        return CUDA_ERROR_INVALID_VALUE;
    const struct cubin_kernel *header = cubin_find_kernel(&module->cubin, name);
    if (!header)
        return CUDA_ERROR_NOT_FOUND;
    CUfunction found = &module->functions[header - module->cubin.kernels];
    if (!found->kernel)
        found->kernel = kernel_create(&found->source, emu.machine.settings[SM86EMU_PORTABLE]);
    if (!found->kernel)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *function = found;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr *address, size_t *bytes, CUmodule module,
                              const char *name)
{
    ENTER(NEED_CONTEXT);
    TRY_DRIVER(check_module(module));
    if (!name)
        return CUDA_ERROR_INVALID_VALUE;
    const struct cubin_symbol *symbol = cubin_find_symbol(&module->cubin, name);
    if (!symbol || !symbol->is_variable || !needs_memory(&module->cubin.sections[symbol->section]))
        return CUDA_ERROR_NOT_FOUND;
    if (address)
        *address = address_of(module, symbol);
    if (bytes)
        *bytes = symbol->size;
    return CUDA_SUCCESS;
}

bool function_is_valid(CUfunction function)
{
    for (struct link *link = context_current()->modules; link; link = link->next) {
        CUmodule module = (CUmodule)link;
        uintptr_t offset = (uintptr_t)function - (uintptr_t)module->functions;
        if (offset < module->cubin.kernel_count * sizeof *function)
            return offset % sizeof *function == 0 && function->kernel;
    }
    return false;
}
