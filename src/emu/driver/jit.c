/* PTX, which a driver compiles. The emulator has no compiler, so it calls a ptxas that it is told
 * of. */
#include "base/process.h"
#include "base/system.h"
#include "emu/driver/driver.h"

#include <stdlib.h>
#include <string.h>

enum {
    PTX_MAJOR_BEHIND_CUDA = 4 /* PTX 7.1 came with CUDA 11.1, and 8.0 with 12.0 */
};

static CUresult check_directives(const char *ptx)
{
    const char *version = strstr(ptx, ".version ");
    const char *target = strstr(ptx, ".target sm_");
    if (!version || !target)
        return refusal(CUDA_ERROR_INVALID_PTX, "the PTX has no .version or no .target");
    char *dot;
    uint64_t major = strtoul(version + strlen(".version "), &dot, 10);
    uint64_t minor = *dot == '.' ? strtoul(dot + 1, NULL, 10) : 0;
    if ((major + PTX_MAJOR_BEHIND_CUDA) * 1000 + minor * 10 >
        emu.machine.settings[SM86EMU_DRIVER_VERSION])
        return refusal(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "PTX %d.%d is newer than the driver",
                       (int)major, (int)minor);
    uint64_t sm = strtoul(target + strlen(".target sm_"), NULL, 10);
    if (sm > emu.machine.settings[SM86EMU_CAPABILITY])
        return refusal(CUDA_ERROR_INVALID_PTX,
                       "the PTX is for sm_%d, which is newer than the device", (int)sm);
    return CUDA_SUCCESS;
}

CUresult jit_compile(const char *ptx, struct buffer *cubin)
{
    const char *ptxas = system_environment("SM86EMU_PTXAS");
    const char *disabled = system_environment("CUDA_DISABLE_JIT");
    if (disabled && strcmp(disabled, "0") != 0)
        return refusal(CUDA_ERROR_JIT_COMPILATION_DISABLED, "CUDA_DISABLE_JIT is set");
    if (!ptxas) {
        static bool was_told; /* a program may well try every kernel that it has */
        if (!was_told)
            driver_report("the image looks like PTX: set SM86EMU_PTXAS to a ptxas, or compile it "
                          "with ptxas -arch=sm_86");
        was_told = true;
        return CUDA_ERROR_JIT_COMPILER_NOT_FOUND;
    }
    TRY_DRIVER(check_directives(ptx));

    /* Whatever card it poses as, the machine is an SM86. */
    sm86t_status status =
        process_translate(ptxas, (const char *[]){"-arch=sm_86", NULL}, ptx, cubin);
    if (status == SM86T_OK)
        return CUDA_SUCCESS;
    return refusal(status == SM86T_ERROR_FORMAT ? CUDA_ERROR_INVALID_PTX
                                                : CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
                   "%s", sm86t_last_error());
}
